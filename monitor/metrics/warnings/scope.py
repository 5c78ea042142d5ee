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
