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
    """What to add to the join's counters, such as `duplicate_outcomes` and `corrections`."""
    delays: list[float] | NDArray[np.float64]
    """The seconds from each prediction to its first outcome."""
    events: dict[str, int] = field(default_factory=dict)
    """The accepted rows, by kind."""
    rejected: dict[str, int] = field(default_factory=dict)
    """The rejected rows, by the code of their error."""
    held: list[HeldChange] = field(default_factory=list)
    """The changes in the number of outcomes that are waiting for their predictions."""
    of_rows: Changes | None = None
    """The changes that the rows made, where `changes` also has those that fell due between them."""

    @classmethod
    def of(cls, matcher: Matcher) -> "Joined":
        """What a matcher has collected."""
        changes = payload.unpack(matcher) if matcher.changes else None
        held = [(*key, change) for key, change in matcher.held.items() if change]
        return cls(changes, dict(matcher.totals), matcher.delays, held=held)
