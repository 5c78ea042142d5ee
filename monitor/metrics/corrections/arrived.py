"""What share of a version's outcomes has arrived, given when its predictions were made.

A kind is a cell of the confusion matrix, or a group of rare cells, that has one delay curve.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.caching import cached_property
from monitor.counting.aggregators.cohorts import Cohorts
from monitor.counting.counts.cohort_cells import MAX_CLASSES_KEPT_APART
from monitor.counting.counts.tiers import DAY
from monitor.metrics.corrections.delay_curves import ArrivedShare, DelayCurves
from monitor.metrics.corrections.slice_delays import slice_stretches
from monitor.metrics.formulas.assumed import Assumption
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import Classes, WindowStats

# A kind of outcome has stalled if this many should have come since its last one.
_MISSED_ARRIVALS = 10
# A cohort is used to measure drift once this share of a cell's outcomes should have arrived.
_MIN_SHARE_FOR_DRIFT = 0.5
# A count is never scaled up by more than the inverse of this share.
_MIN_ARRIVED_SHARE = 0.01
# Predictions from before the cohorts began are spread over this long, if their rate is unknown.
_UNKNOWN_PAST = 30 * DAY


def is_correctable(stats: WindowStats) -> bool:
    """Whether a model can be corrected for delay: it is not multilabel, and has few classes.

    Any other model has its figures withheld where delay matters.
    """
    return not stats.multilabel and stats.shape[1] <= MAX_CLASSES_KEPT_APART


class Timing(NamedTuple):
    """An alternative to the learned delays for some kinds: they have stalled, or changed speed."""

    kinds: tuple[int, ...]
    as_of: float
    """The time up to which these kinds' outcomes have been reported."""
    stretch: float = 1.0
    """The ratio of their present delays to the learned ones."""
    since: float = -math.inf
    """The time of the first prediction that the stretch applies to."""


@dataclass(frozen=True, eq=False)
class Arrived:
    """Delay curves applied to the ages of one version's predictions.

    The curves may have been learned from other versions too.
    """

    curves: DelayCurves
    cohorts: Cohorts
    predictions: float
    """How many predictions the version has made. Cohorts that began in mid-stream hold fewer."""
    classes: Classes
    assumption: Assumption | None

    @cached_property
    def is_assumed(self) -> NDArray[np.bool_]:
        """By actual and predicted class, whether assumed outcomes count there."""
        names = self.classes.names
        return (
            self.assumption.cells(names) if self.assumption else np.zeros((len(names),) * 2, bool)
        )

    @cached_property
    def kinds(self) -> NDArray[np.intp]:
        """By actual and predicted class, the index of the delay curve that the cell follows."""
        return self.curves.kinds(np.array(self.classes.codes, np.int64), self.is_assumed)

    @cached_property
    def _cumulative_predictions(self) -> tuple[Floats, Floats]:
        """Increasing times, and how many predictions had been made by each of them."""
        times, made = self.cohorts.bounds, np.append(0, self.cohorts.sizes.clip(min=0).cumsum())
        times, first = np.unique(times, return_index=True)
        made = np.append(made[first][:-1], made[-1])
        if (earlier := self.predictions - made[-1]) <= 0:
            return times, made
        # Predictions from before the cohorts began are taken to have come at the same rate.
        duration = (times[-1] - times[0]) * earlier / made[-1] if made[-1] > 100 else _UNKNOWN_PAST
        return np.append(times[0] - duration, times), np.append(0, made + earlier)

    @property
    def first_and_last(self) -> Floats:
        """The times of the first prediction and of the last."""
        return self._cumulative_predictions[0][[0, -1]]

    def shares(self, edges: Floats, timing: Timing | None = None) -> ArrivedShare:
        """The share that has arrived, by span of prediction time and by kind.

        Each two neighbouring `edges` bound a span. A `timing` replaces the learned delays of its
        kinds.
        """
        share, error = self._shares_at(edges, self.curves.as_of)
        if self.assumption:  # assumptions are made on time, even if real outcomes have stopped
            share[:, -1] = self._shares_at(edges, self.curves.now).share[:, -1]
        if timing:
            other = self._shares_at(edges, timing.as_of, timing.stretch, timing.since).share
            share[:, timing.kinds] = other[:, timing.kinds]
        return ArrivedShare(share, error)

    @cached_property
    def by_cohort(self) -> Floats:
        """The share that has arrived, by cohort, actual class and predicted class."""
        return self.shares(self.cohorts.bounds).share[:, self.kinds]

    @cached_property
    def so_far(self) -> Floats:
        """The share that has arrived of all the version's predictions, by kind."""
        return np.asarray(self.shares(self.first_and_last).share[0])

    def final_pairs(self, lifetime_stats: WindowStats) -> Floats:
        """The pairs expected once all outcomes have come, by slice, actual and predicted class.

        `lifetime_stats` has all the version's predictions, with no correction.
        """
        arrived_share = self.so_far[self.kinds].clip(min=_MIN_ARRIVED_SHARE)
        return np.asarray(lifetime_stats.by_cell(lifetime_stats.paired.count) / arrived_share)

    @cached_property
    def _slice_stretches(self) -> dict[tuple[int, int], float]:
        return slice_stretches(self.cohorts, self.curves)

    def stretches_of(self, slices: Sequence[int]) -> Floats:
        """The ratio of each slice's delays to the overall ones, by actual and predicted class."""
        stretches = np.ones((len(slices), *self.kinds.shape))
        for (code, kind), stretch in self._slice_stretches.items() if any(slices) else ():
            stretches[np.equal(slices, code)[:, None, None] & (self.kinds == kind)] = stretch
        return stretches

    def stretched(self, edges: Floats, stretch: float) -> Floats:
        """The shares by span and kind, if every delay were `stretch` times as long."""
        return self._shares_at(edges, self.curves.as_of, stretch).share

    def since(self, time: float) -> Floats:
        """By kind, the share of all the version's outcomes that has arrived since a time."""
        return np.asarray(self.so_far - self._shares_at(self.first_and_last, time).share[0])

    def _shares_at(
        self, edges: Floats, time: float, stretch: float = 1.0, since: float = -math.inf
    ) -> ArrivedShare:
        """The shares as they stood at `time`. Predictions after `since` have stretched delays.

        The spans are cut further at the cohorts' edges, and each piece is weighted by its
        predictions. So the result stays right when traffic rises or falls.
        """
        times, made = self._cumulative_predictions
        edges = np.minimum(edges, times[-1])
        fine_edges = np.union1d(edges, times[(times > edges[0]) & (times < edges[-1])])
        if len(fine_edges) < 2:
            fine_edges = np.array([fine_edges[0] - 1e-3, fine_edges[0]])
        # The small second term spreads a span's predictions evenly, if the cohorts know of none.
        predictions = np.diff(np.interp(fine_edges, times, made)) + 1e-6 * np.diff(fine_edges) / (
            fine_edges[-1] - fine_edges[0]
        )
        ages = (time - fine_edges).clip(min=-1 if time < self.curves.as_of else 0)
        stretches = np.where(fine_edges[1:] > since, stretch, 1)
        starts = fine_edges.searchsorted(edges[:-1]).clip(max=len(predictions) - 1)
        share, error = (
            np.add.reduceat(values * predictions[:, None], starts)
            / np.add.reduceat(predictions, starts)[:, None]
            for values in self.curves.arrived(ages[1:] / stretches, ages[:-1] / stretches)
        )
        return ArrivedShare(share, error)

    @cached_property
    def drift(self) -> Floats:
        """How much each cell's share of its predicted class varies over time, beyond chance.

        This is the variance between cohorts, less the binomial variance, over the squared mean. The
        predictions whose outcomes are still to come may differ by this much from those that have
        had theirs.
        """
        codes, (cohort, predicted) = np.array(self.classes.codes), self.cohorts.predictions
        column_of = np.full(
            max(codes.max(), predicted.actual.max(initial=0), predicted.column.max(initial=0)) + 1,
            len(codes),
        )
        column_of[codes] = np.arange(len(codes))
        counts = np.zeros((len(self.cohorts.sizes), len(codes) + 1, len(codes) + 1))
        np.add.at(
            counts,
            (cohort, column_of[predicted.actual], column_of[predicted.column]),
            predicted.count,
        )
        share = self.by_cohort
        due = counts.sum(axis=1, keepdims=True)[..., :-1] * share * (share >= _MIN_SHARE_FOR_DRIFT)
        seen, total = counts[:, :-1, :-1] * (due > 0), due.sum(axis=0)
        rate = np.nan_to_num(ratio(seen.sum(axis=0), total))
        squares = ((seen - rate * due) ** 2 / due.clip(min=1)).sum(axis=0)
        by_chance = rate * (1 - rate).clip(min=0) * (due >= 1).sum(axis=0)
        # Take off the expected chi-squared sum and two of its standard deviations.
        excess = squares - by_chance - 2 * np.sqrt(2 * by_chance * rate)
        return np.nan_to_num(ratio(excess.clip(min=0), total * rate**2))

    @cached_property
    def other_timings(self) -> list[Timing]:
        """A `Timing` for each kind whose outcomes have stalled, or have lately changed speed."""
        curves = self.curves
        timings = [
            Timing((kind,), curves.as_of, *change) for kind, change in curves.stretches.items()
        ]
        silent = curves.as_of - curves.last_arrivals
        usual_gap = (curves.as_of - self.first_and_last[0]) / curves.pairs.clip(min=1)
        for kind in np.flatnonzero(silent > usual_gap).tolist():
            last = float(curves.last_arrivals[kind])
            share_at_last = self._shares_at(self.first_and_last, last).share[0, kind]
            if (
                curves.pairs[kind] * (self.so_far[kind] - share_at_last)
                >= _MISSED_ARRIVALS * share_at_last
                > 0
            ):
                timings.append(Timing((kind,), last))
        return timings
