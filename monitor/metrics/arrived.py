"""What share of the outcomes of a version's predictions has arrived, by when they were made."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.caching import cached_property
from monitor.counts.cohorts import Cohorts
from monitor.counts.tiers import DAY
from monitor.metrics.assumed import Assumption
from monitor.metrics.delay_curves import DelayCurves
from monitor.metrics.margins import Floats
from monitor.metrics.window_stats import Classes

MAX_CLASSES = 50
"""A model with more is not corrected for delay. Its figures are withheld where that matters."""
# A kind of outcome has stalled if this many should have come since its last one.
_MISSED_ARRIVALS = 10
_UNKNOWN_PAST = 30 * DAY


class Timing(NamedTuple):
    """One account of how some kinds' outcomes come now, other than as they were learned."""

    kinds: tuple[int, ...]
    as_of: float
    """The time up to which they have been reported."""
    stretch: float = 1.0
    """Their delays over the learned ones."""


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
            other = self._as_of(edges, timing.as_of, timing.stretch)[0]
            share[:, timing.kinds] = other[:, timing.kinds]
        return share, error

    def since(self, time: float) -> Floats:
        """By kind, the share of all the version's outcomes that has arrived since a time."""
        return np.asarray(self.shares(self.ever)[0][0] - self._as_of(self.ever, time)[0][0])

    def _as_of(self, edges: Floats, time: float, stretch: float = 1.0) -> tuple[Floats, Floats]:
        times, made = self._made
        edges = np.minimum(edges, times[-1])
        fine = np.union1d(edges, times[(times > edges[0]) & (times < edges[-1])])
        if len(fine) < 2:
            fine = np.array([fine[0] - 1e-3, fine[0]])
        # Where the cohorts know of no prediction, any that a span has are spread evenly.
        mass = np.diff(np.interp(fine, times, made)) + 1e-6 * np.diff(fine) / (fine[-1] - fine[0])
        ages = ((time - fine) / stretch).clip(min=-1 if time < self.curves.as_of else 0)
        starts = fine.searchsorted(edges[:-1]).clip(max=len(mass) - 1)
        share, error = (
            np.add.reduceat(own * mass[:, None], starts) / np.add.reduceat(mass, starts)[:, None]
            for own in self.curves.arrived(ages[1:], ages[:-1])
        )
        return share, error

    @cached_property
    def other_timings(self) -> list[Timing]:
        """An account for each kind whose outcomes have stalled, or come sooner or later of late."""
        curves = self.curves
        found = [Timing((kind,), curves.as_of, by) for kind, by in curves.stretches.items()]
        so_far = self.shares(self.ever)[0][0]
        silent = curves.as_of - curves.last_arrivals
        usual_gap = (curves.as_of - self.ever[0]) / curves.pairs.clip(min=1)
        for kind in np.flatnonzero(silent > usual_gap).tolist():
            last = float(curves.last_arrivals[kind])
            then = self._as_of(self.ever, last)[0][0, kind]
            if curves.pairs[kind] * (so_far[kind] - then) >= _MISSED_ARRIVALS * then > 0:
                found.append(Timing((kind,), last))
        return found
