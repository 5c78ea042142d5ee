"""An alert's description: what moved, from what to what, and on how many cases."""

import math
from dataclasses import dataclass, replace

from monitor.alerts import threshold
from monitor.alerts.result import RuleResult
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.conditions import how_to_accept
from monitor.config.types import duration_text
from monitor.core.errors import quoted
from monitor.core.figure_text import percent_text, significant_text
from monitor.counting.aggregators.windows import Contents
from monitor.events.vocabulary import OVERALL
from monitor.queries.snapshot import ModelSnapshot


@dataclass(frozen=True)
class SliceFigure:
    """A segment value, the metric's value within it, and the number of cases behind that."""

    segment: str
    value: str
    figure: float
    cases: int


@dataclass(frozen=True)
class Finding:
    """An alert's text, the value that it moved from, and the slice that `explanation` names."""

    description: str
    usual: float | None = None
    cases: int = 0
    segments: tuple[SliceFigure, ...] = ()
    explanation: str | None = None
    """When the fall began and in which slice, if that is known. The description begins with it."""


GONE = Finding("The rule has changed, or what it watched has been retired or forgotten.")
ACCEPTED = Finding("Its present level has been accepted as the new normal.")


def explain(
    rule: AlertConfig,
    result: RuleResult,
    model: ModelSnapshot,
    firing: bool,
    explanation: str | None = None,
) -> Finding:
    """Describe a rule's result in sentences. An `explanation` of the fall goes in front of them."""
    if result.problem:
        return Finding(result.problem)
    if comparison := result.comparison:
        warnings = "".join(f" Warning: {warning['message']}." for warning in comparison.warnings)
        return Finding(
            f"In {_slice_text(result)}: {comparison.describe()}{warnings}", cases=result.cases
        )
    if result.range:
        low, high = map(significant_text, result.range)
        text = (
            f"In {_slice_text(result)}, {_metric_text(rule, result)} is withheld, and lies between "
            f"{low} and {high}, on {result.cases:,} cases. {_condition_text(rule, result)}"
        )
        return Finding(text, cases=result.cases)
    if result.value is None or rule.worse_than:
        return Finding(f"There is too little data from {_slice_text(result)} to show a recovery.")
    if rule.metric is None:
        return Finding(_intake_text(rule, result, firing), cases=result.cases)
    usual = result.usual
    if rule.kind == "threshold":
        usual = _outside_window(rule, result, model)
    metric = _metric_text(rule, result)
    current, cases = (
        significant_text(result.value),
        f"on {result.cases:,} case{'s' * (result.cases != 1)}",
    )
    if not firing:
        text = f"In {_slice_text(result)}, {metric} is back at {current}, {cases}."
        return Finding(text, usual, result.cases)
    move = f"is {current}"
    rose = _too_high(rule, result.value, usual)
    moved = (
        usual is not None and significant_text(usual) != current and (result.value > usual) == rose
    )
    if usual is not None and moved and not explanation:
        move = f"{'rose' if rose else 'fell'} from {significant_text(usual)} to {current}"
    text = f"In {_slice_text(result)}, {metric} {move}, {cases}. {_condition_text(rule, result)}"
    text += how_to_accept(rule, model.name)
    text = f"{explanation} {text}" if explanation else text
    return Finding(text, usual, result.cases, explanation=explanation)


def _metric_text(rule: AlertConfig, result: RuleResult) -> str:
    name = result.slice.get("class")
    return f"{rule.catalog_metric.key} of {quoted(name)}" if name else rule.catalog_metric.key


def _too_high(rule: AlertConfig, value: float, usual: float | None) -> bool:
    """Whether the value is on the high side of what the rule allows, and not on the low side."""
    if rule.shifts_by:
        return value > (usual or 0)
    low, high = rule.limits
    return abs(value - high) < abs(value - low)


def _slice_text(result: RuleResult) -> str:
    labels = result.slice
    parts = [
        f"{key} {quoted(labels[key])}" for key in ("model", "version", "window") if labels.get(key)
    ]
    if "value" in labels:
        parts.append(f"{labels['segment']} {quoted(labels['value'])}")
    return ", ".join(parts)


def _intake_text(rule: AlertConfig, result: RuleResult, firing: bool) -> str:
    """The text for a rule about incoming data: rejected rows, a new class, or silence."""
    where = _slice_text(result)
    if rule.rejected_above is not None:
        return (
            f"In {where}, {percent_text(result.value)} of {result.cases:,} rows were rejected "
            f"in the last {duration_text(rule.over)}. The limit is {rule.rejected_above * 100:g}%."
        )
    if rule.kind == "new_class":
        name = quoted(result.slice.get("class"))
        news = "has appeared for the first time" if firing else "now counts as known"
        return f"In {where}, the class {name} {news}."
    what = "predictions" if rule.no_predictions_for else "outcomes"
    if not firing:
        return f"In {where}, {what} are arriving again."
    seconds = result.value or 0
    span = seconds // 60 * 60 if seconds >= 60 else round(seconds, 1)
    unusual = ", which is far longer than usual" * (rule.silence == "usual")
    if unusual:  # to the nearest hour, which is easier to read
        span = round(seconds / 3600) * 3600
    return f"In {where}, no {what} have arrived for {duration_text(span)}{unusual}."


def _condition_text(rule: AlertConfig, result: RuleResult) -> str:
    """The sentence that states the rule's limit."""
    if rule.detector:
        return f"The {rule.detector} detector found the change."
    if rule.falls_below:
        word = "baseline" if rule.falls_below == "baseline" else "floor"
        return f"The {word} is {significant_text(result.floor or 0)}."
    if rule.shifts_by:
        return (
            f"The limit is a shift of {rule.shifts_by:g} from window {quoted(rule.compared_with)}."
        )
    limits = [f"{limit:g}" for limit in rule.limits if math.isfinite(limit)]
    return f"The limit{' is' if len(limits) == 1 else 's are'} {' and '.join(limits)}."


def _outside_window(rule: AlertConfig, result: RuleResult, model: ModelSnapshot) -> float | None:
    """The figure over the version's whole lifetime, leaving out the rule's window."""
    if rule.catalog_metric.unit in ("count", "total"):
        return None
    version = result.slice["version"]
    code = model.slices[rule.segment][result.slice["value"]] if rule.segment else OVERALL
    stats = model.stats(version, rule.window or "", [code])
    rest = Contents((model.versions[version].lifetime.counts, -stats.source.counts))
    (figure,) = threshold.figures(rule, replace(stats, source=rest), [result.slice.get("class")])
    return None if math.isnan(figure.value) else figure.value
