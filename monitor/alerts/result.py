"""The result of evaluating a rule on one slice, and the slices that a rule covers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from monitor.config.sections.alerts import AlertConfig
from monitor.core.figure_text import significant_text
from monitor.events.fields.booleans import spelling
from monitor.events.vocabulary import OVERALL
from monitor.metrics.window_stats import Doubt
from monitor.queries.comparison.comparison import Comparison
from monitor.queries.snapshot import ModelSnapshot


@dataclass(frozen=True)
class RuleResult:
    """What one rule says of one slice.

    `bad` means that the alert should fire, and `recovered` that a firing alert may resolve. Without
    `enough` data the result is neither.
    """

    slice: dict[str, str]
    value: float | None = None
    enough: bool = False
    bad: bool = False
    recovered: bool = False
    cases: int = 0
    usual: float | None = None
    """What the value has moved from, where the rule itself knows that."""
    rows_until_change: int = 0
    """How many rows may enter or leave its windows with no effect on `bad` and `recovered`."""
    due: float = math.inf
    """When the passing of time alone will change the result."""
    evidence: float | None = None
    design_effect: float | None = None
    floor: float | None = None
    observed: float = 0
    """How much a detector or a rule on silence has seen. One more unit lets it judge afresh."""
    lately_bad: bool = False
    """Whether the latest such unit, taken alone, would be `bad` too."""
    accepted_at: float | None = None
    """For a `baseline` rule, the time from which its accepted new normal holds."""
    comparison: Comparison | None = None
    """For a `worse_than` rule, the comparison of the versions. `value` is their difference."""
    problem: str | None = None
    """Why the rule cannot judge, where more data would not help."""
    withheld: bool = False
    """Whether a withheld figure is the only thing that keeps the rule from judging."""
    range: tuple[float, float] | None = None
    """Where a withheld figure lies. It then has no `value`."""
    drifts: bool = False
    """Whether the figure is corrected for delay or is in doubt.

    Such a figure moves with the clock, so `rows_until_change` and `due` say nothing of when it
    will change.
    """


class RuleSlice(NamedTuple):
    """One slice and class that a rule judges. A segment that has no values yet has no `code`."""

    code: int | None
    class_: str | None
    labels: dict[str, str]


def classes_of(rule: AlertConfig, model: ModelSnapshot) -> list[str | None]:
    """The classes that a rule is about. None stands for all together, or for one not yet known."""
    if not rule.catalog_metric.per_class:
        return [None]
    if rule.each_class(model.config):
        return list(model.classes.names) or [None]
    named = rule.named_class(model.config)
    return [spelling(named, model.classes.names) if named else model.classes.positive]


def slices_of(rule: AlertConfig, model: ModelSnapshot, version: str) -> list[RuleSlice]:
    """What a rule judges in one version: each class within each slice."""
    labels = {"model": model.name, "version": version}
    if rule.window:
        labels["window"] = rule.window
    slices: list[tuple[int | None, dict[str, str]]] = [(OVERALL, {})]
    if rule.segment:
        segment, values = {"segment": rule.segment}, model.slices[rule.segment].items()
        slices = [(code, segment | {"value": value}) for value, code in values] or [(None, segment)]
    per_class = rule.catalog_metric.per_class
    classes = [(c, {"class": c or ""} if per_class else {}) for c in classes_of(rule, model)]
    return [
        RuleSlice(code, class_, labels | class_labels | slice_labels)
        for code, slice_labels in slices
        for class_, class_labels in classes
    ]


def withheld_text(doubts: Iterable[Doubt], range_: tuple[float, float] | None = None) -> str:
    """Why a rule's figure is withheld, and what would settle it."""
    where = ": it lies between " + " and ".join(map(significant_text, range_)) if range_ else ""
    return " ".join([f"The figure is withheld{where}.", *dict.fromkeys(d.message for d in doubts)])


def within(rule: AlertConfig, value: float) -> bool:
    """Whether a firing alert may resolve at this value."""
    low, high = rule.limits
    if rule.resolve_at is not None:
        low, high = (low, rule.resolve_at) if rule.below is None else (rule.resolve_at, high)
    return (low <= value) & (value <= high)
