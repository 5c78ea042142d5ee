"""Prometheus rules for a config: its alerts forwarded, the monitor's health, pooled figures."""

import math
from typing import Any

import yaml

from monitor.config.alerts import SLICE_LABELS, AlertConfig
from monitor.config.schema import Config
from monitor.config.types import duration_text
from monitor.export import names, promql
from monitor.export.promql import equal, select, total

Rule = dict[str, Any]
HELD = f"instance:{names.ALERT_FIRING.name}:held"
_RUNBOOKS = {
    "threshold": "a-figure-is-past-its-limit",
    "shift": "a-figure-has-shifted",
    "falls_below": "a-figure-is-falling",
    "detector": "a-figure-is-falling",
    "no_predictions": "predictions-have-stopped",
    "no_outcomes": "outcomes-have-stopped",
    "rejected": "rows-are-being-rejected",
}
_SLICE = "".join(
    f"{{{{ with $labels.{name} }}}}{', ' * bool(index)}{name} {{{{ . }}}}{{{{ end }}}}"
    for index, name in enumerate(SLICE_LABELS)
)


def document(config: Config, job: str, runbook_url: str, forward: bool = True) -> str:
    """A rule file for the instances that Prometheus scrapes as `job`."""
    ours, runbooks = equal(job=job), _escape(runbook_url)
    groups = {
        "evalmon-alerts": _forwarded(config, ours, runbooks) if forward else [],
        "evalmon-health": _health(config, ours, runbooks),
        "evalmon-pooled": _pooled(ours),
    }
    data = {"groups": [{"name": name, "rules": rules} for name, rules in groups.items() if rules]}
    return "# Made by `evalmon generate rules`. Run it again when the config changes.\n" + (
        yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=100)
    )


def _escape(text: str) -> str:
    """A user's text where Prometheus expects a Go template."""
    return f"{{{{ {promql.literal(text)} }}}}" if "{" in text else text


def _held_rule(ours: str) -> Rule:
    """The alerts that fire, and those that fired when their instance was last heard from.

    Prometheus resolves an alert whose series vanishes, so this rule reads its own last result.
    That stands while the instance is silent. It ends only if the instance has also been out of
    service discovery for 15 minutes and another one reports on the model.
    """
    firing, last = select(names.ALERT_FIRING, ours), select(HELD, ours)
    silent = f"({last} unless on (job, instance) {select(names.BUILD, ours)})"
    listed = f"present_over_time({select('up', ours)}[15m])"
    return {
        "record": HELD,
        "expr": f"{firing} == 1 or ({silent} and on (job, instance) {listed})"
        f" or ({silent} unless on (job, model) {select(names.EVENTS, ours)})",
    }


def _forwarded(config: Config, ours: str, runbooks: str) -> list[Rule]:
    rules, known = [_held_rule(ours)], []
    for alert in config.alerts:
        known.append(select(HELD, ours, equal(alert=alert.name, model=config.model_of(alert))))
        annotations = {
            "summary": _escape(_condition(alert)),
            "description": f"{_escape(_condition(alert))}: {_SLICE}.",
            "runbook_url": f"{runbooks}#{_runbook(alert)}",
        }
        # There is no `for`: evalmon has already waited.
        rules.append(
            {
                "alert": alert.name,
                "expr": total(("job", *SLICE_LABELS), known[-1], "max"),
                "labels": {name: _escape(value) for name, value in alert.labels.items()},
                "annotations": annotations | {k: _escape(v) for k, v in alert.annotations.items()},
            }
        )
    others = " unless ".join([select(HELD, ours), *known])
    summary = f"{{{{ $labels.alert }}}} is firing and these rules do not know it: {_SLICE}"
    expression = total(("job", *names.ALERT_LABELS), others, "max")
    return [*rules, _alert("EvalmonUnknownAlert", expression, "0s", "page", summary, runbooks)]


def _runbook(alert: AlertConfig) -> str:
    return "coverage-is-low" if alert.metric == "coverage" else _RUNBOOKS[alert.kind]


def _condition(alert: AlertConfig) -> str:
    low, high = alert.limits
    if silence := alert.no_predictions_for or alert.no_outcomes_for:
        return f"{alert.kind.replace('_', ' ').capitalize()} for {duration_text(silence)}"
    if alert.kind == "rejected":
        return f"The share of rows rejected over {duration_text(alert.over)} is above {high:g}"
    figure = alert.measured.key
    if alert.kind == "shift":
        return f"{figure} is more than {high:g} from that of the window {alert.compared_with}"
    if alert.detector:
        return f"{alert.detector} has found a fall in {figure}"
    if alert.falls_below:
        floor = "its baseline" if alert.falls_below == "baseline" else alert.falls_below
        return f"{figure} has fallen below {floor}"
    sides = (("below", low), ("above", high))
    return f"{figure} is " + " or ".join(f"{w} {x:.15g}" for w, x in sides if math.isfinite(x))


def _alert(
    name: str, expression: str, wait: str, severity: str, summary: str, runbooks: str
) -> Rule:
    return {
        "alert": name,
        "expr": expression,
        "for": wait,
        "labels": {"severity": severity},
        "annotations": {"summary": summary, "runbook_url": f"{runbooks}#{name.lower()}"},
    }


def _health(config: Config, ours: str, runbooks: str) -> list[Rule]:
    def zero(family: names.Family | str) -> str:
        return f"{select(family, ours)} == 0"

    def rising(family: names.Family) -> str:
        return f"increase({select(family, ours)}[15m]) > 0"

    def happened(family: names.Family) -> str:
        # A loss found on starting, after a long outage, has no earlier sample to rise from.
        counter = select(family, ours)
        return f"{rising(family)} or ({counter} > 0 unless {counter} offset 15m)"

    refusals = select(names.REQUESTS, ours, 'code=~"429|5.."')
    alerts = [
        (
            "EvalmonDown",
            f"{zero('up')} or absent({select('up', ours)})",
            "2m",
            "page",
            "Prometheus cannot scrape {{ or $labels.instance $labels.job }}",
        ),
        (
            "EvalmonStorageFailing",
            zero(names.STORAGE_OK),
            "1m",
            "page",
            "{{ $labels.instance }} cannot write its data directory, and counts nothing",
        ),
        (
            "EvalmonReloadFailed",
            zero(names.RELOAD_OK),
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
            f"{rising(names.NOTIFICATIONS_FAILED)} unless {rising(names.NOTIFICATIONS_SENT)}",
            "5m",
            "page",
            "{{ $labels.instance }} cannot deliver alerts to {{ $labels.receiver }}",
        ),
        (
            "EvalmonNotificationsDropped",
            happened(names.NOTIFICATIONS_DROPPED),
            "0s",
            "ticket",
            "{{ $labels.instance }} gave up on notifications to {{ $labels.receiver }}",
        ),
    ]
    if config.sources:
        alerts += [
            (
                "EvalmonKafkaDown",
                zero(names.KAFKA_UP),
                "5m",
                "page",
                "{{ $labels.instance }} cannot reach the brokers of {{ $labels.source }}",
            ),
            (
                "EvalmonKafkaRecordsLost",
                happened(names.KAFKA_LOST),
                "0s",
                "ticket",
                "Retention removed records of {{ $labels.topic }} before they were counted",
            ),
        ]
    return [_alert(*alert, runbooks) for alert in alerts]


def _pooled(ours: str) -> list[Rule]:
    window = ("job", *names.WINDOW_LABELS)
    groupings = {**dict.fromkeys(promql.POOLED, (*window, "class")), "accuracy": window}
    return [
        {"record": f"job:evalmon_{name}:ratio", "expr": promql.pooled(name, by, ours)}
        for name, by in groupings.items()
    ]
