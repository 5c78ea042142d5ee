"""The correction for outcomes that are a random sample of each predicted class."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from monitor.metrics.margins import ratio
from monitor.metrics.window_stats import Scale, WindowStats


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

    def scale(self, stats: WindowStats) -> Scale:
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
