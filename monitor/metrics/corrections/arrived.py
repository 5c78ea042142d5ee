"""What share of the outcomes of a version's predictions has arrived, by when they were made."""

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
from monitor.metrics.corrections.delay_curves import DelayCurves
from monitor.metrics.corrections.slice_delays import slice_stretches
from monitor.metrics.formulas.assumed import Assumption
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import Classes, WindowStats

# A kind of outcome has stalled if this many should have come since its last one.
_MISSED_ARRIVALS = 10
_TELLING_SHARE = 0.5
# A count is never scaled up by more than the inverse of this share.
_MIN_ARRIVED_SHARE = 0.01
_UNKNOWN_PAST = 30 * DAY


def is_correctable(stats: WindowStats) -> bool:
    """Whether a model's kind and number of classes allow a correction for delay."""
    return not stats.multilabel and stats.shape[1] <= MAX_CLASSES_KEPT_APART


class Timing(NamedTuple):
    """One account of how some kinds' outcomes come now, other than as they were learned."""

    kinds: tuple[int, ...]
    as_of: float
    """The time up to which they have been reported."""
    stretch: float = 1.0
    """Their delays over the learned ones."""
    since: float = -math.inf
    """The time of the first prediction that the stretch applies to."""


@dataclass(frozen=True, eq=False)
class Arrived:
    """The delay curves, applied to one version's predictions. They may be other versions' too."""

    curves: DelayCurves
    cohorts: Cohorts
    predictions: float
    """How many the version has made. The cohorts may have begun later."""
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
        """The curve of each cell of the matrix."""
        return self.curves.kinds(np.array(self.classes.codes, np.int64), self.is_assumed)

    @cached_property
    def _made(self) -> tuple[Floats, Floats]:
        """Some times, and how many predictions had been made by each."""
        times, made = self.cohorts.bounds, np.append(0, self.cohorts.sizes.clip(min=0).cumsum())
        times, first = np.unique(times, return_index=True)
        made = np.append(made[first][:-1], made[-1])
        if (earlier := self.predictions - made[-1]) <= 0:
            return times, made
        took = (times[-1] - times[0]) * earlier / made[-1] if made[-1] > 100 else _UNKNOWN_PAST
        return np.append(times[0] - took, times), np.append(0, made + earlier)

    @property
    def ever(self) -> Floats:
        """The times of the first prediction and of the last."""
        return self._made[0][[0, -1]]

    def shares(self, edges: Floats, timing: Timing | None = None) -> tuple[Floats, Floats]:
        """By kind, for the predictions between each two `edges`: the share, and its error."""
        share, error = self._as_of(edges, self.curves.as_of)
        if self.assumption:  # which is made by the clock
            share[:, -1] = self._as_of(edges, self.curves.now)[0][:, -1]
        if timing:
            other = self._as_of(edges, timing.as_of, timing.stretch, timing.since)[0]
            share[:, timing.kinds] = other[:, timing.kinds]
        return share, error

    @cached_property
    def by_cohort(self) -> Floats:
        """The share that has arrived, by cohort, actual class and predicted class."""
        return self.shares(self.cohorts.bounds)[0][:, self.kinds]

    @cached_property
    def so_far(self) -> Floats:
        """The share that has arrived of all the version's predictions, by kind."""
        return np.asarray(self.shares(self.ever)[0][0])

    def final_pairs(self, ever: WindowStats) -> Floats:
        """The pairs expected once all outcomes have come, by slice, actual and predicted class.

        `ever` has all the version's predictions, with no correction.
        """
        arrived_share = self.so_far[self.kinds].clip(min=_MIN_ARRIVED_SHARE)
        return np.asarray(ever.by_cell(ever.paired.count) / arrived_share)

    @cached_property
    def _slice_stretches(self) -> dict[tuple[int, int], float]:
        return slice_stretches(self.cohorts, self.curves)

    def stretches_of(self, slices: Sequence[int]) -> Floats:
        """By slice code, actual and predicted class, its delays over the whole stream's."""
        found = np.ones((len(slices), *self.kinds.shape))
        for (code, kind), by in self._slice_stretches.items() if any(slices) else ():
            found[np.equal(slices, code)[:, None, None] & (self.kinds == kind)] = by
        return found

    def stretched(self, edges: Floats, by: float) -> Floats:
        """The `shares` if every delay were so many times as long."""
        return self._as_of(edges, self.curves.as_of, by)[0]

    def since(self, time: float) -> Floats:
        """By kind, the share of all the version's outcomes that has arrived since a time."""
        return np.asarray(self.so_far - self._as_of(self.ever, time)[0][0])

    def _as_of(
        self, edges: Floats, time: float, stretch: float = 1.0, since: float = -math.inf
    ) -> tuple[Floats, Floats]:
        times, made = self._made
        edges = np.minimum(edges, times[-1])
        fine = np.union1d(edges, times[(times > edges[0]) & (times < edges[-1])])
        if len(fine) < 2:
            fine = np.array([fine[0] - 1e-3, fine[0]])
        # Where the cohorts know of no prediction, any that a span has are spread evenly.
        mass = np.diff(np.interp(fine, times, made)) + 1e-6 * np.diff(fine) / (fine[-1] - fine[0])
        ages = (time - fine).clip(min=-1 if time < self.curves.as_of else 0)
        by = np.where(fine[1:] > since, stretch, 1)
        starts = fine.searchsorted(edges[:-1]).clip(max=len(mass) - 1)
        share, error = (
            np.add.reduceat(own * mass[:, None], starts) / np.add.reduceat(mass, starts)[:, None]
            for own in self.curves.arrived(ages[1:] / by, ages[:-1] / by)
        )
        return share, error

    @cached_property
    def drift(self) -> Floats:
        """How much each cell's share of its predicted class varies over time, beyond chance.

        It is the variance between cohorts over the squared mean. The predictions whose outcomes
        are still to come may differ by as much from those that have had theirs.
        """
        codes, (cohort, some) = np.array(self.classes.codes), self.cohorts.predictions
        column_of = np.full(
            max(codes.max(), some.actual.max(initial=0), some.column.max(initial=0)) + 1, len(codes)
        )
        column_of[codes] = np.arange(len(codes))
        counts = np.zeros((len(self.cohorts.sizes), len(codes) + 1, len(codes) + 1))
        np.add.at(counts, (cohort, column_of[some.actual], column_of[some.column]), some.count)
        share = self.by_cohort
        due = counts.sum(axis=1, keepdims=True)[..., :-1] * share * (share >= _TELLING_SHARE)
        seen, total = counts[:, :-1, :-1] * (due > 0), due.sum(axis=0)
        rate = np.nan_to_num(ratio(seen.sum(axis=0), total))
        squares = ((seen - rate * due) ** 2 / due.clip(min=1)).sum(axis=0)
        by_chance = rate * (1 - rate).clip(min=0) * (due >= 1).sum(axis=0)
        excess = squares - by_chance - 2 * np.sqrt(2 * by_chance * rate)
        return np.nan_to_num(ratio(excess.clip(min=0), total * rate**2))

    @cached_property
    def other_timings(self) -> list[Timing]:
        """An account for each kind whose outcomes have stalled, or come sooner or later of late."""
        curves = self.curves
        found = [Timing((kind,), curves.as_of, *own) for kind, own in curves.stretches.items()]
        silent = curves.as_of - curves.last_arrivals
        usual_gap = (curves.as_of - self.ever[0]) / curves.pairs.clip(min=1)
        for kind in np.flatnonzero(silent > usual_gap).tolist():
            last = float(curves.last_arrivals[kind])
            then = self._as_of(self.ever, last)[0][0, kind]
            if curves.pairs[kind] * (self.so_far[kind] - then) >= _MISSED_ARRIVALS * then > 0:
                found.append(Timing((kind,), last))
        return found
