"""Prometheus rules for a config: its alerts forwarded, the monitor's health, and pooled figures.

Alertmanager routes by target labels such as `namespace`. So a rule names the labels that it drops,
and never those that it keeps.
"""

import math

import yaml

from monitor.config.schema import Config
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.labels import FIGURE_WITHHELD, OUTCOMES_UNMATCHED
from monitor.output.prometheus import names, promql, rule_text
from monitor.output.prometheus.health_rules import Rule, alert_rule, health_rules
from monitor.output.prometheus.promql import equal, select
from monitor.output.prometheus.shared_rules import models_by, shared_rules

HELD = f"instance:{names.ALERT_FIRING.name}:held"
_HELD_VALUE = f"instance:{names.ALERT_VALUE.name}:held"
_BUILT_IN = {
    FIGURE_WITHHELD: "A rule cannot judge, because its figure is withheld",
    OUTCOMES_UNMATCHED: "Outcomes are finding no prediction",
}


def document(config: Config, job: str, runbook_url: str | None = None, forward: bool = True) -> str:
    """A rule file for the instances that Prometheus scrapes as `job`."""
    job_matcher = equal(job=job)
    served = f"{rule_text.service_url(config)}/page/runbooks"
    runbooks = rule_text.escape(runbook_url) if runbook_url else served
    groups = {
        "evalmon-alerts": _forwarded(config, job_matcher, runbooks) if forward else [],
        "evalmon-health": health_rules(config, job_matcher, runbooks),
        "evalmon-pooled": _pooled(config, job_matcher),
    }
    data = {"groups": [{"name": name, "rules": rules} for name, rules in groups.items() if rules]}
    return "# Made by `evalmon generate rules`. Run it again when the config changes.\n" + (
        yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=100)
    )


def _held_rules(job_matcher: str) -> list[Rule]:
    """Two recording rules that keep an alert firing while its instance cannot be scraped.

    Prometheus resolves an alert whose series vanishes. So the first rule records the alerts that
    fire, and repeats its own last result for an instance that is silent. It stops only when that
    instance has also been out of service discovery for 15 minutes and another one reports on the
    model.

    The second rule has the same series, with each alert's figure or NaN as its value.
    """
    firing, held = select(names.ALERT_FIRING, job_matcher), select(HELD, job_matcher)
    silent = f"({held} unless on (job, instance) {select(names.BUILD, job_matcher)})"
    discovered = f"present_over_time({select('up', job_matcher)}[15m])"
    replaced = f"on (job, namespace, model) {select(names.EVENTS, job_matcher)}"
    still_discovered = f"({silent} and on (job, instance) {discovered})"
    still_held = f"{still_discovered} or ({silent} unless {replaced})"
    last_value = f"({select(_HELD_VALUE, job_matcher)} unless {firing})"
    values = f"{select(names.ALERT_VALUE, job_matcher)} or {last_value}"
    return [
        {"record": HELD, "expr": f"{firing} == 1 or {still_held}"},
        {"record": _HELD_VALUE, "expr": f"(({values}) and {held}) or {held} * NaN"},
    ]


def _forwarded(config: Config, job_matcher: str, runbooks: str) -> list[Rule]:
    """A Prometheus alert for each of evalmon's alerts, and one for any that is not among them."""
    rules, known = _held_rules(job_matcher), []
    for alert, of_rule in shared_rules(config):
        known.append(select(HELD, job_matcher, of_rule))
        rules.append(_configured_alert(config, alert, (job_matcher, of_rule), runbooks))
    labelled = models_by(config, lambda model: tuple(model.labels.items()))
    for name in _BUILT_IN:
        matchers = job_matcher, equal(alert=name)
        known.append(select(HELD, *matchers))
        if not any(labels for labels, _ in labelled):
            rules.append(_built_in_alert(config, name, matchers, runbooks))
            continue
        for labels, of_models in labelled:
            rules.append(rule := _built_in_alert(config, name, (*matchers, of_models), runbooks))
            rule["labels"] |= {label: rule_text.escape(value) for label, value in labels}
    others = " unless ".join([select(_HELD_VALUE, job_matcher), *known])
    return [*rules, _unknown_alert(config, others, runbooks)]


def _configured_alert(
    config: Config, alert: AlertConfig, matchers: tuple[str, ...], runbooks: str
) -> Rule:
    """One of the config's rules. If several instances fire, it has the worst one's figure."""
    worst = "bottomk" if alert.sequential or math.isfinite(alert.limits[0]) else "topk"
    labels = {name: rule_text.escape(value) for name, value in alert.labels.items()}
    firing = f"{worst} without (instance) (1, {select(_HELD_VALUE, *matchers)})"
    text_labels = names.ALERT_WORDS if alert.metric else ()
    # There is no `for`: evalmon has already waited.
    return {
        "alert": alert.name,
        "expr": _with_explanation(firing, matchers) if text_labels else firing,
        # An empty label is removed from the alert, and the annotations can still read it.
        "labels": dict.fromkeys(("alert", "instance", *text_labels), "") | labels,
        "annotations": rule_text.annotations(config, alert, runbooks),
    }


def _built_in_alert(config: Config, name: str, matchers: tuple[str, ...], runbooks: str) -> Rule:
    """An alert that evalmon raises about a model without a rule in the config."""
    firing = f"topk without (instance) (1, {select(_HELD_VALUE, *matchers)})"
    summary = f"{_BUILT_IN[name]}: {rule_text.SLICE}"
    rule = alert_rule(name, _with_explanation(firing, matchers), "0s", "ticket", summary, runbooks)
    rule["labels"] |= dict.fromkeys(("alert", "instance", *names.ALERT_WORDS), "")
    rule["annotations"] |= {
        "description": "{{ $labels.explanation }}",
        "dashboard_url": rule_text.page_url(config),
    }
    return rule


def _unknown_alert(config: Config, others: str, runbooks: str) -> Rule:
    """Pages for an alert that was added to the config after this rule file was generated."""
    summary = f"{{{{ $labels.alert }}}} is firing and these rules do not know it: {rule_text.SLICE}"
    expression = f"topk without (instance) (1, {others})"
    rule = alert_rule("EvalmonUnknownAlert", expression, "0s", "page", summary, runbooks)
    rule["labels"]["instance"] = ""
    rule["annotations"] |= {
        "description": '{{ if eq $value $value }}It is {{ printf "%.4g" $value }}.{{ end }}',
        "dashboard_url": rule_text.page_url(config),
    }
    return rule


def _with_explanation(firing: str, matchers: tuple[str, ...]) -> str:
    """The series of `firing`, with the explanation's labels added to each that has one."""
    labels = ", ".join(names.ALERT_WORDS)
    # When an explanation changes, two series may overlap, and that would make the join fail.
    info = f"topk without ({labels}) (1, {select(names.ALERT_INFO, *matchers)})"
    joined = f"{firing} * ignoring ({labels}) group_left ({labels}) {info}"
    return f"{joined} or ignoring ({labels}) {firing}"


def _pooled(config: Config, job_matcher: str) -> list[Rule]:
    rules: list[Rule] = [
        {
            "record": f"job:evalmon_{name}:ratio",
            "expr": promql.pooled(name, ("instance", "pod"), job_matcher, clause="without"),
        }
        for name in (*promql.POOLED, "accuracy")
    ]
    if any(model.top_k for model in config.all_settings):
        expression = promql.pooled_top_k(("instance", "pod"), job_matcher)
        rules.append({"record": "job:evalmon_top_k_accuracy:ratio", "expr": expression})
    return rules
