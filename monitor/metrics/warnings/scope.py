"""What a check for a warning may look at."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from monitor.metrics.window_stats import WindowStats

if TYPE_CHECKING:
    from monitor.snapshot import ModelSnapshot


@dataclass(frozen=True)
class Scope:
    """The counts of one report, in the first slice of `stats`, and where they come from."""

    stats: WindowStats
    model: "ModelSnapshot | None" = None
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
    def ever(self) -> WindowStats:
        """All that the version has counted, in every slice."""
        source = self.model.versions[self.version].lifetime if self.model else self.stats.source
        return type(self.stats)(source, self.stats.classes)
