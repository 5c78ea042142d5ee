"""How old a time window's predictions are, which says how many of their outcomes can have come."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from monitor.counts import cells
from monitor.counts.cells import PREDICTION_TIMES, Counts
from monitor.counts.changes import PREDICTION, Changes

_STEPS = 256
_MAX_GROUPS = 240  # neighbouring buckets of a finer window are taken together
_INSTANT = 1e-6
_TIMES = PREDICTION_TIMES << cells.PLANE_BIT


class Bucket(NamedTuple):
    """One bucket of a time window."""

    start: float
    end: float
    parts: tuple[Counts, ...]

    def span(self) -> tuple[float, float]:
        """From its first prediction to its last, as far as `prediction_times` has noted them."""
        found = [_between(part, _TIMES, _TIMES + _STEPS).keys for part in self.parts]
        if not len(steps := np.concatenate([cells.EMPTY.keys, *found]) - _TIMES):
            return self.start, self.end
        step = (self.end - self.start) / _STEPS
        return self.start + step * steps.min(), self.start + step * (steps.max() + 1)


def _between(counts: Counts, start: int, stop: int) -> Counts:
    rows = slice(*counts.keys.searchsorted([start, stop]))
    return Counts(counts.keys[rows], counts.values[rows])


def prediction_times(changes: Changes, start: float, width: float) -> Counts:
    """New predictions by when in a bucket they were made. A nightly batch fills little of one."""
    times = changes.time[changes.cause == PREDICTION]
    return cells.count(((times - start) / width * _STEPS).astype(int).clip(0, _STEPS - 1) | _TIMES)


class Ages(NamedTuple):
    """Predictions in groups. Each group's ages are spread evenly from `youngest` to `oldest`."""

    youngest: NDArray[np.float64]
    oldest: NDArray[np.float64]
    predictions: NDArray[np.float64]
    """By slice, the code of the predicted class, and group."""

    @classmethod
    def of(cls, buckets: Sequence[Bucket], now: float, slices: Sequence[int], codes: int) -> Self:
        """The ages in some slices of a window whose class codes are less than `codes`."""
        size = len(buckets) // _MAX_GROUPS + 1
        groups = [buckets[index : index + size] for index in range(0, len(buckets), size)]
        first, last = min(slices, default=0), max(slices, default=0)
        start, stop = first << cells.SLICE_BIT, last << cells.SLICE_BIT | 1 << cells.PLANE_BIT
        predictions = np.zeros((last - first + 1, codes, len(groups)))
        for index, group in enumerate(groups):
            parts = [_between(part, start, stop) for bucket in group for part in bucket.parts]
            found = cells.total(parts).plane(cells.PREDICTIONS, first, last)
            np.add.at(predictions[..., index], (found.slice - first, found.column), found.count)
        times = [(group[-1].span()[1], group[0].span()[0]) for group in groups]
        youngest, oldest = (now - np.reshape(times, (-1, 2))).clip(min=0).T
        return cls(youngest, oldest, predictions[np.array(slices, int) - first])

    def at_least(self, seconds: NDArray[np.float64]) -> NDArray[np.float64]:
        """The share of predictions that are at least so old, by slice, class code and `seconds`."""
        over = self.oldest[:, None] - seconds + _INSTANT
        shares = (over / (self.oldest - self.youngest + _INSTANT)[:, None]).clip(0, 1)
        total = self.predictions.sum(axis=2, keepdims=True)
        return np.asarray(self.predictions / np.maximum(total, 1) @ shares)
