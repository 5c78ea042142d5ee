"""The `alerts` section."""

import math
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from monitor.config.sections.labels import BUILT_IN_ALERTS, checked_label, checked_name
from monitor.config.sections.models import ModelConfig
from monitor.config.types import BadKeyError, ClassName, Duration, Name, Names, Section, Span, Text
from monitor.core.errors import ConfigError
from monitor.metrics import catalog
from monitor.metrics.metric import Metric

# The metrics that can be read as a sequence of successes and failures, as a detector needs.
TRIAL_METRICS = ("recall", "precision", "f1", "specificity", "accuracy")

EACH = "each"

Kind = Literal[
    "threshold",
    "shift",
    "falls_below",
    "detector",
    "worse_than",
    "no_predictions",
    "no_outcomes",
    "rejected",
    "new_class",
]
_SLICE_KEYS = ("metric", "window", "class_", "segment", "min_support", "versions")
_WINDOW_KEYS = (*_SLICE_KEYS, "average", "confidence", "resolve_at")


class _RuleKeys(NamedTuple):
    """The keys of one kind of rule."""

    defining: tuple[str, ...]
    """Any of these makes a rule this kind."""
    others: tuple[str, ...] = ()
    """The other keys that it accepts, besides `_COMMON_KEYS`."""


_KINDS: dict[Kind, _RuleKeys] = {
    "threshold": _RuleKeys(("below", "above"), _WINDOW_KEYS),
    "shift": _RuleKeys(("shifts_by",), (*_WINDOW_KEYS, "compared_with")),
    "falls_below": _RuleKeys(
        ("falls_below",), (*_SLICE_KEYS, "false_alarm_every", "design_effect")
    ),
    "detector": _RuleKeys(("detector",), (*_SLICE_KEYS, "delta", "threshold")),
    "worse_than": _RuleKeys(
        ("worse_than",),
        ("metric", "window", "class_", "average", "min_support", "versions", "margin"),
    ),
    "no_predictions": _RuleKeys(("no_predictions_for",)),
    "no_outcomes": _RuleKeys(("no_outcomes_for",)),
    "rejected": _RuleKeys(("rejected_above",), ("over", "min_support", "resolve_at")),
    "new_class": _RuleKeys(("new_class_after",), ("over", "versions")),
}
_COMMON_KEYS = ("name", "model", "for_", "labels", "annotations", "notify")
_find = lru_cache(1024)(catalog.find)  # each evaluation asks many times


def _number_or(word: str, low: float, high: float, expected: str) -> BeforeValidator:
    """A validator that accepts `word`, or a number from `low` to `high`."""

    def read(value: Any) -> Any:
        try:
            if value == word or low <= (value := float(value)) <= high:
                return value
        except (TypeError, ValueError):
            pass
        raise ValueError(f"expected `{word}` or {expected}")

    return BeforeValidator(read)


Floor = Annotated[
    float | Literal["baseline"],
    _number_or("baseline", 0.001, 0.99999, "a number between 0.001 and 0.99999, such as 0.8"),
]
DesignEffect = Annotated[
    float | Literal["auto"], _number_or("auto", 1, 1e6, "a number that is at least 1")
]

_SPAN = TypeAdapter(Span)
# Checked as the one that is meant, or an error would be given for each.
Silence = Annotated[
    Span | Literal["usual"],
    BeforeValidator(lambda given: given if given == "usual" else _SPAN.validate_python(given)),
]


class AlertConfig(Section):
    """One rule. A rule on a metric judges each live version by itself."""

    name: Name
    """What the alert is called."""
    model: Names | None = None
    """The model, a pattern such as `risk_*`, or a list of those.

    It is optional when the file has only one entry under `models`.
    """
    metric: str | None = None
    """A metric from the catalog."""
    window: Name | None = None
    """The window to judge. Without one, a detector takes pairs as they are matched."""
    class_: ClassName | None = Field(None, alias="class")
    """The class, or `each` to judge each by itself. The default is the model's positive class."""
    average: Literal["macro", "micro", "weighted"] | None = None
    """Judge this average over classes, in place of one class."""
    segment: Name | None = None
    """Judge each value of this segment by itself."""
    versions: list[Name] | None = Field(None, min_length=1)
    """Judge only these versions. The default is every live one."""
    below: float | None = None
    """Fire when the metric is below this."""
    above: float | None = None
    """Fire when the metric is above this."""
    shifts_by: float | None = Field(None, gt=0)
    """Fire when the metric is further than this, either way, from that of `compared_with`."""
    compared_with: Name | None = None
    """The window that `shifts_by` takes as normal."""
    falls_below: Floor | None = None
    """Fire on enough evidence that the metric is under this floor, or under its own `baseline`."""
    false_alarm_every: int = Field(100_000, ge=100, le=10**15)
    """The mean number of healthy trials between false alarms, on each slice."""
    design_effect: DesignEffect = "auto"
    """How many trials count as one, because errors come in clusters. `auto` learns it."""
    detector: Literal["adwin", "page_hinkley"] | None = None
    """Fire when this detector of river's finds a change for the worse."""
    delta: float | None = Field(None, gt=0, lt=1)
    """The detector's `delta`. The default is river's."""
    threshold: float | None = Field(None, gt=0)
    """The `threshold` of `page_hinkley`. The default is river's."""
    worse_than: Name | None = None
    """Fire when a version is surely worse than this one, by more than `margin`."""
    margin: float = Field(0.0, ge=0, lt=1)
    """A loss too small to matter."""
    no_predictions_for: Silence | None = None
    """Fire when the model has had no prediction for this long, or for far longer than `usual`."""
    no_outcomes_for: Silence | None = None
    """Fire when the model has had no outcome for this long, or for far longer than `usual`."""
    rejected_above: float | None = Field(None, ge=0, lt=1)
    """Fire when more than this share of the rows were rejected."""
    new_class_after: Duration | None = None
    """Learn the classes for this long, and then fire when one appears for the first time."""
    over: Span = 900.0
    """The span that `rejected_above` and `new_class_after` look back over."""
    for_: Duration = Field(0.0, alias="for")
    """How long the condition must hold before the alert fires."""
    min_support: int | None = Field(None, ge=0)
    """With fewer cases than this, the state is `no_data`.

    If it is not set, a figure from under 30 cases fires only when its whole interval is past the
    limit.
    """
    confidence: bool = False
    """Fire only when the whole 95% interval is past the limit."""
    resolve_at: float | None = None
    """Once firing, resolve only when the figure is back at this."""
    labels: dict[str, Text] = {}
    """Labels to route the alert by."""
    annotations: dict[str, Text] = {}
    """Text to pass on with the alert."""
    notify: bool = True
    """With false the alert goes to no receiver. It is still logged, shown and exported."""

    @property
    def kind(self) -> Kind:
        """Which kind of rule this is. Only the first five kinds in `Kind` have a `metric`."""
        given = self.model_fields_set
        return next(kind for kind, keys in _KINDS.items() if given.intersection(keys.defining))

    @property
    def sequential(self) -> bool:
        """Whether the rule is a detector, which gathers evidence case by case."""
        return self.falls_below is not None or self.detector is not None

    @property
    def silence(self) -> float | Literal["usual"] | None:
        """The silence that the rule allows, if it is a rule on silence."""
        return self.no_predictions_for or self.no_outcomes_for

    @property
    def covered_by(self) -> str | None:
        """The name of a broader rule whose page makes this one's needless, if there is one."""
        return None

    def applies(self, positive: str | None) -> bool:
        """Whether the rule is evaluated, given the positive class that the model now has."""
        return True

    @property
    def catalog_metric(self) -> Metric:
        """The catalog's entry for a rule that has a `metric`."""
        for_class = self.class_ is not None
        return _find(self.metric or "", for_class=for_class, average=self.average)

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and highest figure that do not fire. For a shift, they bound its size."""
        if self.worse_than:
            higher = self.catalog_metric.better == "higher"
            return (0 - self.margin, math.inf) if higher else (-math.inf, self.margin)
        ceilings = self.above, self.shifts_by, self.rejected_above
        high = next((limit for limit in ceilings if limit is not None), math.inf)
        return -math.inf if self.below is None else self.below, high

    def each_class(self, model: ModelConfig) -> bool:
        """Whether the rule judges every class. A declared class named `each` is just that class."""
        return self.class_ == EACH and EACH not in (model.classes or ())

    def named_class(self, model: ModelConfig) -> str | None:
        """The one class that the rule names, in its declared spelling."""
        return None if self.each_class(model) else model.class_named(self.class_)

    def covers(self, version: str | None) -> bool:
        """Whether the rule judges a version."""
        wanted = self.versions is None or version in self.versions
        return wanted and (self.worse_than is None or version != self.worse_than)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.name in BUILT_IN_ALERTS:
            raise BadKeyError("a built-in alert has this name: choose another", "name")
        self._check_keys()
        if "metric" in _KINDS[self.kind].others:
            self._check_metric()
        self._check_limits()
        for key, check in (("labels", checked_label), ("annotations", checked_name)):
            for name in getattr(self, key):
                try:
                    check(name)
                except ValueError as error:
                    raise BadKeyError(str(error), key, name) from None
        return self

    def _check_keys(self) -> None:
        given = self.model_fields_set
        conditions = [key for keys in _KINDS.values() for key in keys.defining]
        if not (found := [key for key in conditions if key in given]):
            raise ValueError(f"an alert needs a condition: add one of {', '.join(conditions)}")
        defining, others = _KINDS[self.kind]
        for name in sorted(given - {*defining, *others, *_COMMON_KEYS}):
            key = name.rstrip("_")
            fix = "make two alerts" if name in conditions else "remove it"
            raise BadKeyError(f"`{key}` does not go with `{found[0]}`: {fix}", key)
        needed = {"metric", "compared_with"} | (set() if self.sequential else {"window"})
        for key in others:
            if key in needed - given:
                raise ValueError(f"`{found[0]}` needs `{key}`: add it")
        if self.detector == "adwin" and self.threshold is not None:
            raise BadKeyError("adwin has no `threshold`: remove it, or set `delta`", "threshold")
        if self.compared_with and self.compared_with == self.window:
            raise BadKeyError("name a window other than the one being judged", "compared_with")

    def _check_metric(self) -> None:
        if self.class_ and self.average:
            raise BadKeyError("give `class` or `average`, not both", "average")
        try:
            metric = self.catalog_metric
        except ConfigError as error:
            raise BadKeyError(str(error), "metric") from None
        if self.sequential and metric.needs == "amount":
            message = "amounts differ from case to case, and a detector needs trials that are alike"
            raise BadKeyError(f"{message}: use `below`, with `confidence: true`", "metric")
        if self.sequential and metric.key not in TRIAL_METRICS:
            choices = ", ".join(TRIAL_METRICS)
            raise BadKeyError(f"a detector watches one of {choices}: or use `below`", "metric")
        if self.worse_than and (reason := catalog.refusal(metric)):
            raise BadKeyError(f"{metric.key} cannot be compared: {reason}", "metric")
        if self.versions and self.worse_than in self.versions:
            raise BadKeyError("a version cannot be worse than itself: remove it here", "versions")
        for key in ("below", "above", "shifts_by", "resolve_at"):
            if metric.unit == "ratio" and not 0 <= (getattr(self, key) or 0) <= 1:
                raise BadKeyError(f"{metric.name} is between 0 and 1: write 70% as 0.7", key)
        if self.confidence and not metric.interval:
            raise BadKeyError(f"{metric.key} has no interval: remove `confidence`", "confidence")

    def _check_limits(self) -> None:
        low, high = self.limits
        if low >= high:
            raise BadKeyError("this would always fire: `below` must be the smaller", "below")
        if self.resolve_at is None:
            return
        if math.isfinite(high - low):
            raise BadKeyError("`resolve_at` needs just one of `below` and `above`", "resolve_at")
        if self.resolve_at < low:
            raise BadKeyError("`resolve_at` must be at least `below`", "resolve_at")
        key = _KINDS[self.kind].defining[-1]
        if self.resolve_at > high:
            raise BadKeyError(f"`resolve_at` must be at most `{key}`", "resolve_at")
        if self.resolve_at < 0 and self.kind != "threshold":
            raise BadKeyError("this would never resolve: it must be at least 0", "resolve_at")
