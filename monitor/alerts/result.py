"""The result of evaluating a rule on one slice, and the slices that a rule covers."""

import math
from dataclasses import dataclass

from monitor.config.alerts import AlertConfig
from monitor.events.vocabulary import OVERALL
from monitor.snapshot import ModelSnapshot


@dataclass(frozen=True)
class RuleResult:
    """One rule on one slice. Without `enough` data it is neither `bad` nor `recovered`."""

    slice: dict[str, str]
    value: float | None = None
    enough: bool = False
    bad: bool = False
    recovered: bool = False
    cases: int = 0
    usual: float | None = None
    """What the value has moved from, where the rule itself knows that."""
    slack: int = 0
    """How many rows may enter or leave its windows with no effect on `bad` and `recovered`."""
    due: float = math.inf
    """When the passing of time alone will change the result."""
    evidence: float | None = None
    design_effect: float | None = None
    floor: float | None = None


def class_of(rule: AlertConfig, model: ModelSnapshot) -> str | None:
    """The class that a per-class rule is about, if that is known yet."""
    return (rule.class_ and model.config.class_named(rule.class_)) or model.classes.positive


def slices_of(
    rule: AlertConfig, model: ModelSnapshot, version: str
) -> list[tuple[int | None, dict[str, str]]]:
    """Each slice's code and labels. A segment that has no values yet has one, with no code."""
    labels = {"model": model.name, "version": version}
    if rule.window:
        labels["window"] = rule.window
    if rule.measured.per_class:
        labels["class"] = class_of(rule, model) or ""
    if not rule.segment:
        return [(OVERALL, labels)]
    labels["segment"] = rule.segment
    values = model.slices[rule.segment].items()
    return [(code, labels | {"value": value}) for value, code in values] or [(None, labels)]


def within(rule: AlertConfig, value: float) -> bool:
    """Whether a firing alert may resolve at this value."""
    low, high = rule.limits
    if rule.resolve_at is not None:
        low, high = (low, rule.resolve_at) if rule.below is None else (rule.resolve_at, high)
    return low <= value <= high
