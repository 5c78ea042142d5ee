"""Prometheus rules for a config: its alerts forwarded, the monitor's health, pooled figures.

Alertmanager routes by target labels such as `namespace`, so no rule lists the labels that it keeps.
"""

import math

import yaml

from monitor.config.schema import Config
from monitor.config.sections.labels import FIGURE_WITHHELD, OUTCOMES_UNMATCHED
from monitor.output.prometheus import names, promql, rule_text
from monitor.output.prometheus.health_rules import Rule, alert_rule, health_rules
from monitor.output.prometheus.promql import equal, select

HELD = f"instance:{names.ALERT_FIRING.name}:held"
_HELD_VALUE = f"instance:{names.ALERT_VALUE.name}:held"
_BUILT_IN = {
    FIGURE_WITHHELD: "A rule cannot judge, because its figure is withheld",
    OUTCOMES_UNMATCHED: "Outcomes are finding no prediction",
}


def document(config: Config, job: str, runbook_url: str | None = None, forward: bool = True) -> str:
    """A rule file for the instances that Prometheus scrapes as `job`."""
    ours, served = equal(job=job), f"{rule_text.service_url(config)}/page/runbooks"
    runbooks = rule_text.escape(runbook_url) if runbook_url else served
    groups = {
        "evalmon-alerts": _forwarded(config, ours, runbooks) if forward else [],
        "evalmon-health": health_rules(config, ours, runbooks),
        "evalmon-pooled": _pooled(ours),
    }
    data = {"groups": [{"name": name, "rules": rules} for name, rules in groups.items() if rules]}
    return "# Made by `evalmon generate rules`. Run it again when the config changes.\n" + (
        yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=100)
    )


def _held_rules(ours: str) -> list[Rule]:
    """The alerts that fire, and those that fired when their instance was last heard from.

    Prometheus resolves an alert whose series vanishes, so this rule reads its own last result.
    That stands while the instance is silent. It ends only if the instance has also been out of
    service discovery for 15 minutes and another one reports on the model.

    The second rule has the same series, with each alert's figure or NaN as its value.
    """
    firing, last = select(names.ALERT_FIRING, ours), select(HELD, ours)
    silent = f"({last} unless on (job, instance) {select(names.BUILD, ours)})"
    listed = f"present_over_time({select('up', ours)}[15m])"
    replaced = f"on (job, namespace, model) {select(names.EVENTS, ours)}"
    stands = f"({silent} and on (job, instance) {listed}) or ({silent} unless {replaced})"
    values = f"{select(names.ALERT_VALUE, ours)} or ({select(_HELD_VALUE, ours)} unless {firing})"
    return [
        {"record": HELD, "expr": f"{firing} == 1 or {stands}"},
        {"record": _HELD_VALUE, "expr": f"(({values}) and {last}) or {last} * NaN"},
    ]


def _forwarded(config: Config, ours: str, runbooks: str) -> list[Rule]:
    rules, known = _held_rules(ours), []
    for alert in config.alerts:
        matchers = ours, equal(alert=alert.name, model=config.model_of(alert))
        known.append(select(HELD, *matchers))
        worst = "bottomk" if alert.sequential or math.isfinite(alert.limits[0]) else "topk"
        labels = {name: rule_text.escape(value) for name, value in alert.labels.items()}
        firing = f"{worst} without (instance) (1, {select(_HELD_VALUE, *matchers)})"
        words = names.ALERT_WORDS if alert.metric else ()
        # There is no `for`: evalmon has already waited.
        rules.append(
            {
                "alert": alert.name,
                "expr": _with_words(firing, matchers) if words else firing,
                # An empty label is removed from the alert, and the annotations can still read it.
                "labels": dict.fromkeys(("alert", "instance", *words), "") | labels,
                "annotations": rule_text.annotations(config, alert, runbooks),
            }
        )
    for name, summary in _BUILT_IN.items():
        matchers = ours, equal(alert=name)
        known.append(select(HELD, *matchers))
        firing = f"topk without (instance) (1, {select(_HELD_VALUE, *matchers)})"
        summary = f"{summary}: {rule_text.SLICE}"
        rule = alert_rule(name, _with_words(firing, matchers), "0s", "ticket", summary, runbooks)
        rule["labels"] |= dict.fromkeys(("alert", "instance", *names.ALERT_WORDS), "")
        rule["annotations"] |= {
            "description": "{{ $labels.explanation }}",
            "dashboard_url": rule_text.page_url(config),
        }
        rules.append(rule)
    others = " unless ".join([select(_HELD_VALUE, ours), *known])
    summary = f"{{{{ $labels.alert }}}} is firing and these rules do not know it: {rule_text.SLICE}"
    expression = f"topk without (instance) (1, {others})"
    unknown = alert_rule("EvalmonUnknownAlert", expression, "0s", "page", summary, runbooks)
    unknown["labels"]["instance"] = ""
    unknown["annotations"] |= {
        "description": '{{ if eq $value $value }}It is {{ printf "%.4g" $value }}.{{ end }}',
        "dashboard_url": rule_text.page_url(config),
    }
    return [*rules, unknown]


def _with_words(firing: str, matchers: tuple[str, ...]) -> str:
    """The same series, with the explanation's labels on each that has one."""
    words = ", ".join(names.ALERT_WORDS)
    # As the words change, two series may overlap, and that would make the join fail.
    info = f"topk without ({words}) (1, {select(names.ALERT_INFO, *matchers)})"
    joined = f"{firing} * ignoring ({words}) group_left ({words}) {info}"
    return f"{joined} or ignoring ({words}) {firing}"


def _pooled(ours: str) -> list[Rule]:
    return [
        {
            "record": f"job:evalmon_{name}:ratio",
            "expr": promql.pooled(name, ("instance", "pod"), ours, clause="without"),
        }
        for name in (*promql.POOLED, "accuracy")
    ]
