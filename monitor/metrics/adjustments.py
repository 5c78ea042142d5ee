"""Corrections for outcomes that are a biased sample: a factor for each cell of the matrix."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

import numpy as np

from monitor.metrics.margins import Floats, ratio

if TYPE_CHECKING:
    from monitor.metrics.window_stats import WindowStats


class Scale(NamedTuple):
    """Two arrays with axes for slice, actual class and predicted class. Any may have length 1."""

    factor: Floats
    """How many predictions each pair stands for. NaN makes every figure that needs the cell NaN."""
    variance: Floats | None = None
    """The factor's variance over its square, where the factor is itself an estimate."""

    def times(self, other: "Scale") -> "Scale":
        """Both scales at once, with their errors taken as independent."""
        known = [own.variance for own in (self, other) if own.variance is not None]
        return Scale(self.factor * other.factor, sum(known[1:], known[0]) if known else None)


class Adjustment(Protocol):
    """One correction. A `WindowStats` multiplies the scales of those that it is given."""

    name: ClassVar[str]
    """As `adjusted_by` lists it."""

    def scale(self, stats: "WindowStats") -> Scale:
        """The scale for `stats`, which has only the earlier adjustments."""


@dataclass(frozen=True)
class Sampling:
    """Outcomes exist for a random sample of each predicted class.

    It goes last, since it scales each class's pairs, as corrected so far, up to its predictions.
    """

    name: ClassVar[str] = "sampling"
    complete: frozenset[str] = frozenset()
    """Predicted classes that are not sampled, because all their outcomes come or are assumed."""
    in_weights: bool = False
    """Whether the pairs' weights are inverse review rates already, which must not count twice."""

    def scale(self, stats: "WindowStats") -> Scale:
        """Predictions over pairs, unknown for a class that has predictions and no pair."""
        own = stats
        if stats.lifetime:
            if stats.strata:  # the lifetime's rates may no longer hold, and these are recent
                return Scale(np.ones((1, 1, 1)))
            earlier = stats.lifetime.adjustments[:-1]
            own = stats.lifetime.with_same_cells(adjustments=earlier, unanswered_are_errors=False)
        if not self.in_weights:
            own = own.with_same_cells(summed="count")
        factor = ratio(own.prediction_counts, own.predicted)
        sampled = np.array([name not in self.complete for name in stats.classes.names], bool)
        return Scale(np.where(sampled & (own.prediction_counts > 0), factor, 1)[:, None, :])
