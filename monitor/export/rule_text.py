"""The annotations of generated Prometheus alerts, which are Go templates."""

import math

from monitor.config.alerts import AlertConfig
from monitor.config.labels import SLICE_LABELS
from monitor.config.schema import Config
from monitor.config.types import duration_text
from monitor.export import promql

# A job with no target has no instance. The Helm chart replaces this text with its Service's name.
_SCRAPED_ADDRESS = 'http://{{ or $labels.instance "127.0.0.1:8750" }}'
_RUNBOOKS = {
    "threshold": "a-figure-is-past-its-limit",
    "shift": "a-figure-has-shifted",
    "falls_below": "a-figure-is-falling",
    "detector": "a-figure-is-falling",
    "worse_than": "a-version-is-worse-than-its-baseline",
    "no_predictions": "predictions-have-stopped",
    "no_outcomes": "outcomes-have-stopped",
    "rejected": "rows-are-being-rejected",
    "new_class": "a-new-class-has-appeared",
}
SLICE = "".join(
    f"{{{{ with $labels.{name} }}}}{', ' * bool(index)}{name} {{{{ . }}}}{{{{ end }}}}"
    for index, name in enumerate(SLICE_LABELS)
)


def escape(text: str) -> str:
    """A user's text where Prometheus expects a template."""
    return f"{{{{ {promql.literal(text)} }}}}" if "{" in text else text


def service_url(config: Config) -> str:
    """Where people reach evalmon: `external_url`, or else where Prometheus scrapes it."""
    return escape(config.external_url) if config.external_url else _SCRAPED_ADDRESS


def page_url(config: Config, alert: AlertConfig | None = None) -> str:
    """The live page, opened at the slice that the alert's labels name."""
    keys = SLICE_LABELS[1:] if alert is None or alert.segment else SLICE_LABELS[1:-2]
    query = {k: f"{{{{ with $labels.{k} }}}}&{k}={{{{ urlquery . }}}}{{{{ end }}}}" for k in keys}
    if alert and alert.metric:
        # Prometheus drops the unnamed version's empty label, but the page must be told of it.
        query["version"] = "&version={{ urlquery $labels.version }}"
    own = f"model={{{{ urlquery $labels.model }}}}{''.join(query.values())}"
    if alert and alert.metric:
        own = f"{{{{ with $labels.page_query }}}}{{{{ . }}}}{{{{ else }}}}{own}{{{{ end }}}}"
    return f"{service_url(config)}/?{own}"


def annotations(config: Config, alert: AlertConfig, runbooks: str) -> dict[str, str]:
    """A forwarded alert's annotations. The rule's own win, and never displace the figure."""
    condition = escape(_condition(alert))
    # NaN, which stands for no figure, is not equal to itself.
    figure = f"{{{{ if eq $value $value }}}} {_figure(alert)}.{{{{ end }}}}"
    explanation = "{{ with $labels.explanation }}{{ . }} {{ end }}" * bool(alert.metric)
    return {
        "summary": condition,
        "details" if "description" in alert.annotations else "description": (
            f"{explanation}{condition}: {SLICE}.{figure}"
        ),
        "dashboard_url": page_url(config, alert),
        "runbook_url": f"{runbooks}#{_runbook(alert)}",
    } | {name: escape(text) for name, text in alert.annotations.items()}


def _figure(alert: AlertConfig) -> str:
    if alert.metric is None and alert.kind != "rejected":
        return "It has been {{ humanizeDuration $value }}"
    digits = "%.0f" if alert.metric and alert.measured.unit == "count" else "%.4g"
    subject = "The difference" if alert.worse_than else "It"
    return f'{subject} is {{{{ printf "{digits}" $value }}}}'


def _runbook(alert: AlertConfig) -> str:
    return "coverage-is-low" if alert.metric == "coverage" else _RUNBOOKS[alert.kind]


def _condition(alert: AlertConfig) -> str:
    low, high = alert.limits
    if silence := alert.no_predictions_for or alert.no_outcomes_for:
        return f"{alert.kind.replace('_', ' ').capitalize()} for {duration_text(silence)}"
    if alert.kind == "rejected":
        return f"The share of rows rejected over {duration_text(alert.over)} is above {high:g}"
    if alert.kind == "new_class":
        return "A class has appeared for the first time"
    figure = alert.measured.key
    if alert.kind == "shift":
        return f"{figure} is more than {high:g} from that of the window {alert.compared_with}"
    if alert.worse_than:
        margin = f" by over {alert.margin:g}" * bool(alert.margin)
        return f"{figure} is worse than that of version {alert.worse_than}{margin}"
    if alert.detector:
        return f"{alert.detector} has found a fall in {figure}"
    if alert.falls_below:
        floor = "its baseline" if alert.falls_below == "baseline" else alert.falls_below
        return f"{figure} has fallen below {floor}"
    sides = (("below", low), ("above", high))
    return f"{figure} is " + " or ".join(f"{w} {x:.15g}" for w, x in sides if math.isfinite(x))
