"""The quality dashboard's panels about alerts and warnings."""

import math

from monitor.config.schema import Config
from monitor.config.sections.alerts import AlertConfig
from monitor.output.grafana import panels
from monitor.output.grafana.board import MODEL, VERSION, page_url
from monitor.output.grafana.panels import ChartQuery, Panel, TableQuery
from monitor.output.prometheus import names
from monitor.output.prometheus.promql import equal, select, total

_SENTENCES = {"custom.minWidth": 600, "custom.wrapText": True}


def firing(config: Config) -> Panel:
    """The firing alerts, each with its explanation and a link."""
    labels = ("alert", "version", "class", "value", *names.ALERT_WORDS)
    # An alert that has no explanation has a row too.
    firing = f"{select(names.ALERT_FIRING, MODEL)} == 1"
    both = f"{select(names.ALERT_INFO, MODEL)} or on ({', '.join(names.ALERT_LABELS)}) {firing}"
    about = "On any slice of the model: since when the figure fell, and where."
    rows = TableQuery("", total(labels, both, "group"))
    words = {"type": "regex", "options": {"pattern": ".+", "result": {"text": "Show"}}}
    link = panels.link("Show on the live page", page_url(config, "${__value.raw:raw}"))
    link = {**link, "displayName": "live page", "mappings": [words]}
    return (
        panels.listing("Firing alerts", about, labels, [rows], 19)
        .height(5)
        .override_by_name("page_query", panels.properties(link))
        .override_by_name("explanation", panels.properties(_SENTENCES))
    )


def warnings() -> Panel:
    """The warnings of any of the model's windows."""
    rows = TableQuery("", total(["code"], select(names.WARNING, MODEL), "group"))
    about = f"{names.WARNING.help} The live page gives the remedy."
    return panels.listing("Warnings", about, ["code"], [rows], 5).height(5).no_value("none")


def difference(config: Config, rule: AlertConfig) -> Panel:
    """A worse_than rule's difference, with its interval and margin."""
    ours, legend = equal(alert=rule.name, model=config.model_of(rule)), "{{version}} {{class}}"
    lines = [ChartQuery(select(names.ALERT_VALUE, VERSION, ours), legend)]
    for end, bound in (("lower", names.ALERT_LOWER), ("upper", names.ALERT_UPPER)):
        lines.append(ChartQuery(select(bound, VERSION, ours), f"95% {end} {legend}", panels.FAINT))
    limit = next(filter(math.isfinite, rule.limits))
    alert = total(("alert",), select(names.ALERT_VALUE, VERSION, ours), "group")
    lines.append(ChartQuery(f"{alert} * {limit!r}", "margin", panels.LIMIT))
    about = "Each version minus the baseline. It fires once the interval is past the margin."
    title = f"Difference in {rule.measured.key}: {rule.name}"
    return panels.chart(title, about, lines, "short", 12)


def states(config: Config) -> list[Panel]:
    """The rules that are not ok, and how near the detectors are to firing."""
    labels = ("alert", "state", *names.ALERT_LABELS[2:])
    states = TableQuery("", total(labels, select(names.ALERT_STATE, MODEL, 'state!="ok"'), "group"))
    result: list[Panel] = [
        panels.listing("Alerts that are not ok", "On any slice of the model.", labels, [states])
    ]
    if any(rule.falls_below for rule in config.alerts):
        most = total(("alert", "version"), select(names.ALERT_EVIDENCE, VERSION), "max")
        about = f"{names.ALERT_EVIDENCE.help} Of a rule's segment values, the highest."
        lines = [ChartQuery(most, "{{alert}} {{version}}")]
        result.append(panels.chart("Evidence of a fall", about, lines, width=12).min(0).max(1))
    return result
