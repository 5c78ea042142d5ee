"""The annotations of generated Prometheus alerts, which are Go templates."""

from monitor.config.schema import Config
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.conditions import condition
from monitor.config.sections.labels import SLICE_LABELS
from monitor.output.prometheus import promql

# A job with no target has no instance. The Helm chart replaces this text with its Service's name.
_SCRAPED_ADDRESS = 'http://{{ or $labels.instance "127.0.0.1:8750" }}'
# For each kind of rule, the anchor of its section in the runbooks.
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
# A template that lists the labels that name an alert's slice, such as "model fraud, version v7".
SLICE = "".join(
    f"{{{{ with $labels.{name} }}}}{', ' * bool(index)}{name} {{{{ . }}}}{{{{ end }}}}"
    for index, name in enumerate(SLICE_LABELS)
)


def escape(text: str) -> str:
    """A user's text, quoted if need be, so that Prometheus does not run it as a template."""
    return f"{{{{ {promql.literal(text)} }}}}" if "{" in text else text


def service_url(config: Config) -> str:
    """Where people reach evalmon: `external_url`, or else where Prometheus scrapes it."""
    return escape(config.external_url) if config.external_url else _SCRAPED_ADDRESS


def page_url(config: Config, alert: AlertConfig | None = None) -> str:
    """A template for the live page's address, opened at the slice that the alert's labels name."""
    keys = SLICE_LABELS[1:] if alert is None or alert.segment else SLICE_LABELS[1:-2]
    parameters = {
        k: f"{{{{ with $labels.{k} }}}}&{k}={{{{ urlquery . }}}}{{{{ end }}}}" for k in keys
    }
    if alert and alert.metric:
        # Prometheus drops the unnamed version's empty label, but the page must be told of it.
        parameters["version"] = "&version={{ urlquery $labels.version }}"
    query = f"model={{{{ urlquery $labels.model }}}}{''.join(parameters.values())}"
    if alert and alert.metric:
        # An alert that has been explained brings a more exact query in its label `page_query`.
        query = f"{{{{ with $labels.page_query }}}}{{{{ . }}}}{{{{ else }}}}{query}{{{{ end }}}}"
    return f"{service_url(config)}/?{query}"


def annotations(config: Config, alert: AlertConfig, runbooks: str) -> dict[str, str]:
    """The annotations of the Prometheus alert that forwards one of the config's rules.

    The rule's own annotations replace these. If it has a `description`, the generated one, which
    gives the figure, is kept as `details`.
    """
    summary = escape(condition(alert))
    # NaN, which stands for no figure, is not equal to itself.
    figure = f"{{{{ if eq $value $value }}}} {_value_sentence(alert)}.{{{{ end }}}}"
    explanation = "{{ with $labels.explanation }}{{ . }} {{ end }}" * bool(alert.metric)
    return {
        "summary": summary,
        "details" if "description" in alert.annotations else "description": (
            f"{explanation}{summary}: {SLICE}.{figure}"
        ),
        "dashboard_url": page_url(config, alert),
        "runbook_url": f"{runbooks}#{_runbook(alert)}",
    } | {name: escape(text) for name, text in alert.annotations.items()}


def _value_sentence(alert: AlertConfig) -> str:
    if alert.metric is None and alert.kind != "rejected":
        return "It has been {{ humanizeDuration $value }}"
    digits = "%.0f" if alert.metric and alert.catalog_metric.unit == "count" else "%.4g"
    subject = "The difference" if alert.worse_than else "It"
    return f'{subject} is {{{{ printf "{digits}" $value }}}}'


def _runbook(alert: AlertConfig) -> str:
    return "coverage-is-low" if alert.metric == "coverage" else _RUNBOOKS[alert.kind]
