"""The `alerts` section."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from monitor.config.models import ModelConfig
from monitor.config.types import ClassName, Duration, Misplaced, Name, Section, Text
from monitor.errors import ConfigError, quoted, suggestion
from monitor.metrics import catalog
from monitor.metrics.metric import Metric

# The labels that evalmon gives an alert to say which slice it is about.
SLICE_LABELS = ("model", "version", "window", "class", "segment", "value")


class AlertConfig(Section):
    """One rule. It judges each live version by itself."""

    name: Name
    """What the alert is called."""
    model: Name | None = None
    """The model. Optional when there is only one."""
    metric: str
    """A metric from the catalog."""
    window: Name
    """The window to judge."""
    class_: ClassName | None = Field(None, alias="class")
    """The class. The default is the model's positive class."""
    average: Literal["macro", "micro", "weighted"] | None = None
    """Judge this average over classes, in place of one class."""
    segment: Name | None = None
    """Judge each value of this segment by itself."""
    below: float | None = None
    """Fire when the metric is below this."""
    above: float | None = None
    """Fire when the metric is above this."""
    for_: Duration = Field(0.0, alias="for")
    """How long the limit must be passed before the alert fires."""
    min_support: int | None = Field(None, ge=0)
    """With fewer cases the state is `no_data`. The default is 1, or 0 for a rule on volume."""
    confidence: bool = False
    """Fire only when the whole 95% interval is past the limit."""
    resolve_at: float | None = None
    """Once firing, resolve only when the metric is back at this."""
    labels: dict[str, Text] = {}
    """Labels to route the alert by."""
    annotations: dict[str, Text] = {}
    """Text to pass on with the alert."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.class_ and self.average:
            raise Misplaced("give `class` or `average`, not both", "average")
        try:
            metric = self.measured
        except ConfigError as error:
            raise Misplaced(str(error), "metric") from None
        if self.below is None and self.above is None:
            raise ValueError("an alert needs a limit: add `below` or `above`")
        for key in ("below", "above", "resolve_at"):
            if metric.unit == "ratio" and not 0 <= (getattr(self, key) or 0) <= 1:
                raise Misplaced(f"{metric.name} is between 0 and 1: write 70% as 0.7", key)
        if self.confidence and not metric.interval:
            raise Misplaced(f"{metric.key} has no interval: remove `confidence`", "confidence")
        self._check_limits()
        for key in ("labels", "annotations"):
            for name in getattr(self, key):
                if not re.fullmatch(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*", name):
                    raise Misplaced("use only letters, digits and _ in this name", key, name)
        for name in {*SLICE_LABELS, "alert", "alertname"} & set(self.labels):
            raise Misplaced("evalmon sets this label itself: choose another name", "labels", name)
        return self

    def _check_limits(self) -> None:
        if self.below is not None and self.above is not None:
            if self.below >= self.above:
                raise Misplaced("this would always fire: `below` must be the smaller", "below")
            if self.resolve_at is not None:
                raise Misplaced("`resolve_at` needs just one of `below` and `above`", "resolve_at")
        elif self.resolve_at is not None:
            if self.below is not None and self.resolve_at < self.below:
                raise Misplaced("`resolve_at` must be at least `below`", "resolve_at")
            if self.above is not None and self.resolve_at > self.above:
                raise Misplaced("`resolve_at` must be at most `above`", "resolve_at")

    @property
    def measured(self) -> Metric:
        """The catalog's entry for this rule."""
        return catalog.find(self.metric, for_class=self.class_ is not None, average=self.average)

    def check_against(self, model: ModelConfig) -> None:
        """Refuse a rule that names what its model doesn't have."""
        for key, choices in (("window", list(model.windows)), ("segment", model.segments)):
            if (name := getattr(self, key)) is not None and name not in choices:
                hint = suggestion(name, choices)
                raise Misplaced(f"the model has no {key} {quoted(name)}: {hint}", key)
        model.check_class(self.class_, "class")
        if self.measured.per_class and not (self.class_ or model.positive_class) and model.classes:
            message = "which class? Add `class` or `average` here, or `positive` to the model"
            raise Misplaced(message, "metric")
