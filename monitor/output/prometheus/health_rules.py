"""Prometheus alerts on the monitor itself."""

from typing import Any

from monitor.config.schema import Config
from monitor.output.prometheus import names
from monitor.output.prometheus.promql import select

Rule = dict[str, Any]
"""A recording or alerting rule, as a Prometheus rule file has it."""
# A recorded copy of `up` that keeps its series when a job loses all its targets.
_KNOWN_TARGETS = "instance:evalmon_up:held"
# By default evalmon serves the runbooks, so the link to them fails while it is down.
_DOWN_DESCRIPTION = (
    "No new alert on a model can arrive. Check that the job has a target, then the error on "
    "Prometheus's targets page (401 is the read token), then evalmon's log."
)


def alert_rule(
    name: str, expression: str, wait: str, severity: str, summary: str, runbooks: str
) -> Rule:
    """One of evalmon's built-in alerts. Its section of the runbooks has the same name.

    `wait` is the rule's `for`, and `runbooks` is the address of the runbooks.
    """
    steps = {"description": _DOWN_DESCRIPTION} if name == "EvalmonDown" else {}
    return {
        "alert": name,
        "expr": expression,
        "for": wait,
        "labels": {"severity": severity},
        "annotations": {"summary": summary, **steps, "runbook_url": f"{runbooks}#{name.lower()}"},
    }


def health_rules(config: Config, job_matcher: str, runbooks: str) -> list[Rule]:
    """The rules that watch evalmon itself and the kinds of source that the config has."""

    def is_zero(family: names.Family | str) -> str:
        return f"{select(family, job_matcher)} == 0"

    def increased(family: names.Family) -> str:
        # A loss found on starting, after a long outage, has no earlier sample to rise from.
        counter = select(family, job_matcher)
        return f"increase({counter}[15m]) > 0 or ({counter} > 0 unless {counter} offset 15m)"

    refusals = select(names.REQUESTS, job_matcher, 'code=~"429|5.."')
    up, targets = select("up", job_matcher), select(_KNOWN_TARGETS, job_matcher)
    # `absent` alone would give an alert with no `namespace`, or any other label to route it by.
    vanished = f"({targets} unless on (job) {up})"
    alerts = [
        (
            "EvalmonDown",
            f"{up} == 0 or {vanished} or absent({targets})",
            "2m",
            "page",
            "Prometheus cannot scrape {{ or $labels.instance $labels.job }}",
        ),
        (
            "EvalmonClockJumped",
            increased(names.CLOCK_JUMPS),
            "0s",
            "warning",
            "The clock of {{ $labels.instance }} has jumped",
        ),
        (
            "EvalmonStorageFailing",
            is_zero(names.STORAGE_OK),
            "1m",
            "page",
            "{{ $labels.instance }} counts nothing: its data is corrupt or cannot be written",
        ),
        (
            "EvalmonReloadFailed",
            is_zero(names.RELOAD_OK),
            "5m",
            "ticket",
            "{{ $labels.instance }} refused a new config, and still runs the old one",
        ),
        (
            "EvalmonRefusingEvents",
            f"increase({refusals}[5m]) > 0",
            "10m",
            "ticket",
            "{{ $labels.instance }} keeps answering events with {{ $labels.code }}",
        ),
        (
            "EvalmonDeliveryFailing",
            f"{select(names.NOTIFICATIONS_FAILING, job_matcher)} == 1",
            "5m",
            "page",
            "{{ $labels.instance }} cannot deliver alerts to {{ $labels.receiver }}",
        ),
        (
            "EvalmonNotificationsDropped",
            increased(names.NOTIFICATIONS_DROPPED),
            "0s",
            "ticket",
            "{{ $labels.instance }} gave up on notifications to {{ $labels.receiver }}",
        ),
        (
            "EvalmonSeriesLeftOut",
            f"sum without (detail) ({select(names.SERIES_LEFT_OUT, job_matcher)}) > 0",
            "15m",
            "ticket",
            "{{ $labels.instance }} leaves detail of model {{ $labels.model }} out of its scrape",
        ),
    ]
    if any(source.sql for source in config.sources):
        alerts += [
            (
                "EvalmonSqlDown",
                is_zero(names.SQL_UP),
                "5m",
                "page",
                "{{ $labels.instance }} cannot read the rows of {{ $labels.source }}",
            ),
            (
                "EvalmonSqlRowsSkipped",
                f"{select(names.SQL_WITHOUT_CURSOR, job_matcher)} > 0",
                "15m",
                "ticket",
                "Rows of {{ $labels.source }} have no cursor, and are not counted",
            ),
        ]
    if any(source.kafka for source in config.sources):
        alerts += [
            (
                "EvalmonKafkaDown",
                is_zero(names.KAFKA_UP),
                "5m",
                "page",
                "{{ $labels.instance }} cannot read every topic of {{ $labels.source }}",
            ),
            (
                "EvalmonKafkaOffsetsReset",
                increased(names.KAFKA_RESETS),
                "0s",
                "ticket",
                "{{ $labels.topic }} was recreated or truncated, or is on another cluster",
            ),
            (
                "EvalmonKafkaRecordsLost",
                increased(names.KAFKA_LOST),
                "0s",
                "ticket",
                "Retention removed records of {{ $labels.topic }} before they were counted",
            ),
            (
                "EvalmonWorkerStateDamaged",
                increased(names.KAFKA_DAMAGED),
                "0s",
                "ticket",
                "A worker of {{ $labels.source }} restored wrong state: some ids may be miscounted",
            ),
        ]
    held = {"record": _KNOWN_TARGETS, "expr": f"{up} or {vanished}"}
    return [held, *(alert_rule(*alert, runbooks) for alert in alerts)]
