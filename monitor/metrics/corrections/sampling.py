"""The corrections for outcomes that are a random sample of each predicted class."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from monitor.counting.review.draw import class_factors
from monitor.events.vocabulary import FIRST_CLASS
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import Scale, WindowStats


@dataclass(frozen=True)
class Sampling:
    """The adjustment for a model whose outcomes are a random sample of each predicted class.

    It must be the last adjustment, since it scales each class's pairs, as corrected so far, up to
    the number of its predictions.
    """

    name: ClassVar[str] = "sampling"
    complete: frozenset[str] = frozenset()
    """Predicted classes that are not sampled, because all their outcomes come or are assumed."""
    in_weights: bool = False
    """Whether the pairs' weights are inverse review rates already, which must not count twice."""

    def scale(self, stats: WindowStats) -> Scale:
        """Each class's predictions divided by its pairs. NaN if it has predictions but no pair."""
        basis = stats
        if stats.lifetime:
            if stats.strata:  # they have recent review rates, while the lifetime's may be stale
                return Scale(np.ones((1, 1, 1)))
            earlier = stats.lifetime.adjustments[:-1]
            basis = stats.lifetime.with_same_cells(adjustments=earlier, unanswered_are_errors=False)
        if not self.in_weights:
            basis = basis.with_same_cells(summed="count")
        factor = self._factors(basis)
        sampled = np.array([name not in self.complete for name in stats.classes.names], bool)
        return Scale(np.where(sampled & (basis.prediction_counts > 0), factor, 1)[:, None, :])

    def _factors(self, stats: WindowStats) -> Floats:
        return ratio(stats.prediction_counts, stats.predicted)


@dataclass(frozen=True)
class Review(Sampling):
    """The adjustment for a model whose cases are drawn for review, each with a known weight.

    Scaling each class up to its predictions makes up for reviews that are left undone.
    """

    name: ClassVar[str] = "review"
    in_weights: bool = True
    counts_all: bool = True
    """Whether each prediction was counted once. Files may hold only the drawn ones, or hold them
    twice, so there the weights of the drawn cases say how many predictions there were."""

    def _factors(self, stats: WindowStats) -> Floats:
        totals = stats.prediction_counts
        if not self.counts_all:
            totals = stats.by_predicted_class(stats.predictions.sum("weight"))
        is_review = (stats.predictions.actual >= FIRST_CLASS) & (
            stats.predictions.sum("weight") > 0
        )
        reviews = stats.by_predicted_class(stats.predictions.count, is_review)
        return class_factors(totals, stats.predicted, reviews)
