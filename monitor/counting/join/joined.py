"""The join's result."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from monitor.counting.counts.changes import Changes
from monitor.counting.counts.unmatched import HeldChange
from monitor.counting.join import payload
from monitor.counting.join.matcher import Matcher


@dataclass(frozen=True)
class Joined:
    """What the join made of a batch, or of the ids that fell due."""

    changes: Changes | None
    totals: dict[str, int]
    delays: list[float] | NDArray[np.float64]
    events: dict[str, int] = field(default_factory=dict)
    """The accepted rows, by kind."""
    rejected: dict[str, int] = field(default_factory=dict)
    held: list[HeldChange] = field(default_factory=list)
    of_rows: Changes | None = None
    """The changes that the rows made, where `changes` also has those that fell due between them."""

    @classmethod
    def of(cls, matcher: Matcher) -> "Joined":
        """What a matcher has collected."""
        changes = payload.unpack(matcher) if matcher.changes else None
        held = [(*key, change) for key, change in matcher.held.items() if change]
        return cls(changes, dict(matcher.totals), matcher.delays, held=held)
