"""What a check for a warning may look at."""

from dataclasses import dataclass
from typing import Protocol

from monitor.config.sections.models import ModelConfig
from monitor.counting.counts.activity import Activity
from monitor.metrics.catalog import top_k_metrics
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import WindowStats
from monitor.queries.corrections import Corrections


class CheckedModel(Protocol):
    """What the checks read of a model's snapshot."""

    @property
    def config(self) -> ModelConfig:
        """The model's config."""

    @property
    def activity(self) -> Activity:
        """Its totals of events, rejections and joins."""

    @property
    def time(self) -> float:
        """The time of the snapshot."""

    def corrections(self, version: str) -> Corrections:
        """What is known about the outcomes that a version lacks."""


@dataclass(frozen=True)
class Scope:
    """What a check is given: counts, in the first slice of `stats`, and where they come from."""

    stats: WindowStats
    model: CheckedModel | None = None
    """None for a `ConfusionMatrix`, which has no config."""
    version: str = ""
    window: str | None = None
    """None where the counts are not those of a configured window."""
    fixed_classes: bool = False
    """Whether a `ConfusionMatrix` was given its classes."""

    @property
    def declared(self) -> bool:
        """Whether the classes are declared, and not learned."""
        return bool(self.model.config.classes) if self.model else self.fixed_classes

    @property
    def top_k(self) -> list[Metric]:
        """Top-k accuracy for each k that the model asks for."""
        return top_k_metrics(self.model.config.top_k if self.model else ())

    @property
    def lifetime_stats(self) -> WindowStats:
        """All that the version has counted, in every slice."""
        source = (
            self.model.corrections(self.version).lifetime_stats.source
            if self.model
            else self.stats.source
        )
        return type(self.stats)(source, self.stats.classes)
