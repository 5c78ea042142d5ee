"""The one list of metrics behind the scrape, the reports, alert rules, dashboards and docs."""

from collections.abc import Container

from monitor.core.errors import ConfigError, quoted, suggestion
from monitor.metrics.formulas import (
    amounts,
    assumed,
    counted,
    estimated,
    multilabel,
    scored,
    top_k,
    unanswered,
)
from monitor.metrics.metric import Metric
from monitor.metrics.withholding import guarded

_METRICS = [
    *counted.METRICS,
    *assumed.METRICS,
    *unanswered.METRICS,
    *scored.METRICS,
    *estimated.METRICS,
    *amounts.METRICS,
]
CATALOG = [guarded(m) for m in (*map(multilabel.adapted, _METRICS), multilabel.HAMMING_LOSS)]
TOP_K = [guarded(metric) for metric in top_k.METRICS]
"""Top-k accuracy for every k. A model has only those that it asks for."""
AVERAGES = ("macro", "micro", "weighted")


def top_k_metrics(wanted: Container[int | None]) -> list[Metric]:
    """Top-k accuracy for some values of k, the lowest first."""
    return [metric for metric in TOP_K if metric.k in wanted]


def find(name: str, *, for_class: bool = False, average: str | None = None) -> Metric:
    """Look up a metric by name. Where a name is both overall and per class, `for_class` chooses."""
    named = [metric for metric in (*CATALOG, *TOP_K) if name in (metric.name, metric.key)]
    if not named and name.startswith("top"):
        hint = f"write top_3_accuracy for a k of 3, and so on up to {len(TOP_K)}"
        raise ConfigError(f"there is no metric {quoted(name)}: {hint}")
    if not named:
        hint = suggestion(name, (metric.name for metric in CATALOG))
        raise ConfigError(f"there is no metric {quoted(name)}: {hint}")
    if average:
        matching = [metric for metric in named if metric.average == average]
        if not matching:
            raise ConfigError(f"{name} has no {average} average: remove `average`")
        return matching[0]
    matching = sorted(
        (candidate for candidate in named if candidate.key == name),
        key=lambda candidate: candidate.per_class != for_class,
    )
    if for_class and not matching[0].per_class:
        raise ConfigError(f"{name} is not measured per class: remove `class`")
    return matching[0]


def refusal(metric: Metric) -> str | None:
    """Why a change in a metric cannot be explained or compared, or None if it can."""
    if metric.better == "neither":
        return "neither a rise nor a fall in it is worse. Choose one such as recall or accuracy"
    if metric.unit in ("count", "total"):
        return "a count moves with the traffic. Choose a ratio, such as recall or precision"
    if metric.name == "coverage":
        return "it is always lower of late, while outcomes arrive. Report it by segment"
    if metric.name.startswith("estimated_"):
        return f"it rests on no outcomes. Choose {metric.name.removeprefix('estimated_')}"
    return None
