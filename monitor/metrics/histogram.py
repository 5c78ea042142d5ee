"""Score histograms, many at once: one for each slice, or for each class in each slice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.caching import cached_property
from monitor.counting.counts.bins import BINS, EDGES, NO_SCORE
from monitor.counting.counts.cells import CLASS_SCORES, Cells, Ints
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import WindowStats, cached_on_stats

_EPSILON = float(np.finfo(np.float64).eps)
_TINY = float(np.finfo(np.float64).tiny)
# The score that stands for each bin. At 0 and 1 it is clipped as scikit-learn's log loss clips.
MIDDLES = np.concatenate([[np.nan, _EPSILON], (EDGES[1:-1] + EDGES[2:]) / 2, [1 - _EPSILON]])
_LOSS_IF_POSITIVE, _LOSS_IF_NEGATIVE = -np.log(MIDDLES), -np.log1p(-MIDDLES)


@dataclass(frozen=True, eq=False)
class Histograms:
    """Sparse histograms of the scores of actual positives and negatives, for several groups.

    A group is a slice, or one class in one slice. The arrays have an entry for each bin in use,
    sorted by group and then from the highest score down. The metrics have an entry for each group.
    """

    groups: int
    group: Ints
    bin: Ints
    positive: Floats
    negative: Floats
    moments: Floats | None = None
    """Only for weighted pairs. Its axes are the bin, positives or negatives, and count or Σw²."""

    @classmethod
    def of(
        cls, groups: int, group: Ints, scored: Cells, hit: Any, weights: Sequence[NDArray[Any]]
    ) -> "Histograms":
        """Build histograms from cells in any order. `hit` marks the cells of actual positives.

        `weights` has each cell's Σw and Σw², or is empty if pairs are only counted.
        """
        keys = group * BINS + (BINS - 1 - scored.bin)
        if groups * BINS <= 16 * len(keys):
            taken = np.bincount(keys) > 0
            used, place = taken.nonzero()[0], (taken.cumsum() - 1)[keys]
        else:
            used, place = np.unique(keys, return_inverse=True)

        def sides(values: NDArray[Any]) -> list[Floats]:
            hits = values * hit
            return [
                np.bincount(place, side, len(used)).astype(float) for side in (hits, values - hits)
            ]

        positive, negative = sides(weights[0] if weights else scored.count)
        moments = np.array([sides(scored.count), sides(weights[1])]).T if weights else None
        return cls(groups, used // BINS, BINS - 1 - used % BINS, positive, negative, moments)

    def _take(self, wanted: Any) -> "Histograms":
        arrays = (self.group, self.bin, self.positive, self.negative)
        group, bins, positive, negative = (array[wanted] for array in arrays)
        moments = None if self.moments is None else self.moments[wanted]
        return Histograms(self.groups, group, bins, positive, negative, moments)

    def only(self, group: int) -> "Histograms":
        """One group by itself."""
        selected = self._take(slice(*self.group.searchsorted([group, group + 1])))
        return replace(selected, groups=1, group=selected.group - group)

    def mirrored(self) -> "Histograms":
        """The histograms with the classes swapped and the order of the scores reversed.

        The bins are not symmetric, so this is valid only for metrics that depend on the order
        alone.
        """
        flipped = self._take(np.argsort(-self.group, kind="stable")[::-1])
        moments = None if flipped.moments is None else flipped.moments[:, ::-1]
        return Histograms(
            flipped.groups,
            flipped.group,
            BINS - flipped.bin,
            flipped.negative,
            flipped.positive,
            moments,
        )

    @property
    def counts(self) -> tuple[Floats, Floats]:
        """The unweighted numbers of positives and of negatives in each bin."""
        if self.moments is None:
            return self.positive, self.negative
        return self.moments[:, 0, 0], self.moments[:, 1, 0]

    def sum(self, values: Floats) -> Floats:
        """The total of a per-bin value in each group."""
        return np.bincount(self.group, values, self.groups).astype(np.float64)

    @cached_property
    def positives(self) -> Floats:
        """Actual positives."""
        return self.sum(self.positive)

    @cached_property
    def negatives(self) -> Floats:
        """Actual negatives."""
        return self.sum(self.negative)

    @cached_property
    def cases(self) -> Floats:
        """Pairs that have a score."""
        return self.positives + self.negatives

    @cached_property
    def minority(self) -> Floats:
        """The smaller of the positives and the negatives: a ranking metric's sample size."""
        return np.minimum(self.positives, self.negatives)

    @cached_property
    def tp(self) -> Floats:
        """For each bin, the true positives with its lower edge as the threshold."""
        return self._running(self.positive, self.positives)

    @cached_property
    def fp(self) -> Floats:
        """For each bin, the false positives with its lower edge as the threshold."""
        return self._running(self.negative, self.negatives)

    def _running(self, values: Floats, totals: Floats) -> Floats:
        """A cumulative sum that starts again in each group."""
        return np.asarray(values.cumsum() - (totals.cumsum() - totals)[self.group])

    @cached_property
    def roc_auc(self) -> Floats:
        """The area under the ROC curve. A positive and a negative in one bin count as a tie."""
        wins = self.sum(self.negative * (self.tp - self.positive / 2))
        return ratio(wins, self.positives * self.negatives)

    @cached_property
    def roc_auc_error_bound(self) -> Floats:
        """The most that counting the pairs within one bin as ties can have moved `roc_auc`."""
        return ratio(self.sum(self.positive * self.negative), 2 * self.positives * self.negatives)

    @cached_property
    def average_precision(self) -> Floats:
        """The area under the precision-recall curve.

        A bin's positives get the precision halfway through the bin, or at its end if its scores are
        tied.
        """
        spread = ~self._tied
        tp = self.tp - spread * (self.positive - self.positive / self.counts[0].clip(1)) / 2
        fp = self.fp - spread * self.negative / 2
        return ratio(self.sum(self.positive * tp / (tp + fp)), self.positives)

    @cached_property
    def average_precision_error_bound(self) -> Floats:
        """The most that the order of the pairs within their bins can move `average_precision`."""
        best = self.tp / (self.tp + self.fp - self.negative).clip(_TINY)
        # With its negatives first, a bin's precision rises along a curve that is above its chord.
        before = self.tp - self.positive * (self.counts[0] > 1)
        first = 1 - self.fp / (before + self.fp).clip(_TINY)
        worst = (first + self.tp / (self.tp + self.fp)) / 2
        high, low = (
            ratio(self.sum(self.positive * precision), self.positives)
            for precision in (best, worst)
        )
        return np.maximum(high - self.average_precision, self.average_precision - low).round(12)

    @property
    def _tied(self) -> NDArray[np.bool_]:
        """Which bins seem to hold a single repeated score."""
        # A bin that towers over both its neighbours holds one repeated score, as from a tree or
        # from rounding. No threshold can split it, so its middle would flatter the model.
        size = np.add(*self.counts)
        touching = np.diff(self.group * 2 * BINS - self.bin) == 1
        beside = np.zeros(len(size))
        beside[1:] += size[:-1] * touching
        beside[:-1] += size[1:] * touching
        return np.asarray((size > 20 * beside + 2) | (self.bin == BINS - 1))

    @cached_property
    def squared_error(self) -> Floats:
        """The sum behind the Brier score."""
        score = MIDDLES[self.bin]
        return self.sum(self.positive * (1 - score) ** 2 + self.negative * score**2)

    @cached_property
    def positive_loss(self) -> Floats:
        """The summed log loss of the actual positives."""
        return self.sum(self.positive * _LOSS_IF_POSITIVE[self.bin])

    @cached_property
    def negative_loss(self) -> Floats:
        """The summed log loss of the actual negatives."""
        return self.sum(self.negative * _LOSS_IF_NEGATIVE[self.bin])


def positive_code(stats: WindowStats) -> int | None:
    """The positive class's code in the counts."""
    column = stats.classes.positive_index
    return None if column is None else stats.classes.codes[column]


@cached_on_stats
def of_score(stats: WindowStats) -> Histograms | None:
    """The histogram of `score` in each slice, or None if no pair has one."""
    pairs = stats.paired
    if not pairs.bin.any() or (positive := positive_code(stats)) is None:
        return None
    wanted = pairs.bin != NO_SCORE
    weights = [stats.weights(1), stats.weights(2)] if stats.adjusted_by else []
    if weights:
        # A slice in which some cell's factor is unknown is left out, as its histogram is
        # incomplete.
        wanted &= (weights[0] > 0) & ~np.isnan(stats.support.sum(axis=1))[pairs.slice]
    if not wanted.any():
        return None
    scored, weights = pairs.take(wanted), [each[wanted] for each in weights]
    return Histograms.of(
        len(stats.slices), scored.slice, scored, scored.actual == positive, weights
    )


@cached_on_stats
def of_class_scores(stats: WindowStats) -> Histograms | None:
    """The histogram of each class's score in each slice, or None if no pair has any."""
    # These cells do not say what was predicted, so no factor can be found for them.
    is_scaled = stats.strata or (stats.scale and (stats.scale.factor != 1).any())
    if is_scaled or not len((score_cells := stats.cells(CLASS_SCORES)).count):
        return None
    # A class that has since left the config has scores but no column.
    shown = np.isin(score_cells.column, stats.classes.codes) & (stats.sums(score_cells) > 0)
    if not shown.any():
        return None
    shown_cells, (rows, width) = score_cells.take(shown), stats.shape
    weights = [stats.sums(shown_cells, 1), stats.sums(shown_cells, 2)] if stats.adjusted_by else []
    group = shown_cells.slice * width + stats.column_of[shown_cells.column]
    return Histograms.of(rows * width, group, shown_cells, shown_cells.actual, weights)


def of_class(stats: WindowStats, name: str | None) -> Histograms | None:
    """One class against the rest in the first slice, or None if it has no scores there."""
    histograms, group = of_class_scores(stats), stats.classes.index(name)
    if name == stats.classes.positive and (score := of_score(stats)):
        histograms, group = score, 0
    if histograms is None or group is None or not histograms.cases[group]:
        return None
    return histograms.only(group)
