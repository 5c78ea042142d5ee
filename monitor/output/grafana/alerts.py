"""The quality dashboard's panels about alerts and warnings."""

import math

from monitor.config.schema import Config
from monitor.config.sections.alerts import AlertConfig
from monitor.output.grafana import panels
from monitor.output.grafana.board import MODEL, VERSION, page_url
from monitor.output.grafana.panels import ChartQuery, Panel, TableQuery
from monitor.output.prometheus import names
from monitor.output.prometheus.promql import select, total
from monitor.output.prometheus.shared_rules import shared_rules

_WRAPPED_TEXT = {"custom.minWidth": 600, "custom.wrapText": True}


def firing(config: Config) -> Panel:
    """A table of the firing alerts, each with its explanation and a link to the live page."""
    labels = ("alert", "version", "class", "value", *names.ALERT_WORDS)
    is_firing = f"{select(names.ALERT_FIRING, MODEL)} == 1"
    explained = select(names.ALERT_INFO, MODEL)
    # The `or` gives a row to each firing alert that has no explanation.
    all_firing = f"{explained} or on ({', '.join(names.ALERT_LABELS)}) {is_firing}"
    about = "On any slice of the model: since when the figure fell, and where."
    rows = TableQuery("", total(labels, all_firing, "group"))
    link_text = {"type": "regex", "options": {"pattern": ".+", "result": {"text": "Show"}}}
    link = panels.link("Show on the live page", page_url(config, "${__value.raw:raw}"))
    link = {**link, "displayName": "live page", "mappings": [link_text]}
    return (
        panels.listing("Firing alerts", about, labels, [rows], 19)
        .height(5)
        .override_by_name("page_query", panels.properties(link))
        .override_by_name("explanation", panels.properties(_WRAPPED_TEXT))
    )


def warnings() -> Panel:
    """A table of the warnings that any of the model's windows has."""
    rows = TableQuery("", total(["code"], select(names.WARNING, MODEL), "group"))
    about = f"{names.WARNING.help} The live page gives the remedy."
    return panels.listing("Warnings", about, ["code"], [rows], 5).height(5).no_value("none")


def difference(config: Config, rule: AlertConfig, of_rule: str) -> Panel:
    """A chart of the difference that a `worse_than` rule judges, with its interval and margin."""
    legend = "{{version}} {{class}}"
    lines = [ChartQuery(select(names.ALERT_VALUE, VERSION, of_rule), legend)]
    for end, bound in (("lower", names.ALERT_LOWER), ("upper", names.ALERT_UPPER)):
        lines.append(
            ChartQuery(select(bound, VERSION, of_rule), f"95% {end} {legend}", panels.FAINT)
        )
    margin = next(filter(math.isfinite, rule.limits))
    alert = total(("alert",), select(names.ALERT_VALUE, VERSION, of_rule), "group")
    lines.append(ChartQuery(f"{alert} * {margin!r}", "margin", panels.LIMIT))
    about = "Each version minus the baseline. It fires once the interval is past the margin."
    title = f"Difference in {rule.catalog_metric.key}: {rule.name}"
    return panels.chart(title, about, lines, "short", 12)


def states(config: Config) -> list[Panel]:
    """A table of the alerts that are not ok, and a chart of how near detectors are to firing."""
    labels = ("alert", "state", *names.ALERT_LABELS[2:])
    not_ok = select(names.ALERT_STATE, MODEL, 'state!="ok"')
    rows = TableQuery("", total(labels, not_ok, "group"))
    result: list[Panel] = [
        panels.listing("Alerts that are not ok", "On any slice of the model.", labels, [rows])
    ]
    if any(rule.falls_below for rule, _ in shared_rules(config)):
        highest = total(("alert", "version"), select(names.ALERT_EVIDENCE, VERSION), "max")
        about = f"{names.ALERT_EVIDENCE.help} Of a rule's segment values, the highest."
        lines = [ChartQuery(highest, "{{alert}} {{version}}")]
        result.append(panels.chart("Evidence of a fall", about, lines, width=12).min(0).max(1))
    return result
