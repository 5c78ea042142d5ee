"""How old a time window's predictions are, which says how many of their outcomes can have come."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from monitor.counts import cells
from monitor.counts.cells import ACTUAL_BIT, COLUMN_BIT, PLANE_BIT, SLICE_BIT, Counts, Ints
from monitor.counts.changes import PREDICTION, Changes

_STEPS = 256
_MAX_GROUPS = 240  # neighbouring buckets of a finer window are taken together
_INSTANT = 1e-6
_TIMES = cells.PREDICTION_TIMES << PLANE_BIT


class WindowBucket(NamedTuple):
    """One bucket of a time window."""

    start: float
    end: float
    parts: tuple[Counts, ...]


def prediction_times(changes: Changes, start: float, width: float) -> Counts:
    """New predictions by when in a bucket they were made. A nightly batch fills little of one."""
    times = changes.time[changes.cause == PREDICTION]
    return cells.count(((times - start) / width * _STEPS).astype(int).clip(0, _STEPS - 1) | _TIMES)


def _cells(buckets: Sequence[WindowBucket], start: int, stop: int) -> tuple[Ints, Ints, Ints]:
    """The cells with keys in a range, unmerged: each one's bucket, key and count."""
    parts = [(0, cells.EMPTY), *((n, part) for n, own in enumerate(buckets) for part in own.parts)]
    bounds = np.array([start, stop])
    rows = [(part, slice(*part.keys.searchsorted(bounds).tolist())) for _, part in parts]
    return (
        np.repeat([number for number, _ in parts], [own.stop - own.start for _, own in rows]),
        np.concatenate([part.keys[own] for part, own in rows]),
        np.concatenate([part.values[own] for part, own in rows]),
    )


def _spans(buckets: Sequence[WindowBucket]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The time of each bucket's first and last prediction or, with none noted, its own ends."""
    start, end = np.reshape([own[:2] for own in buckets], (-1, 2)).T
    bucket, keys, _ = _cells(buckets, _TIMES, _TIMES + _STEPS)
    used = np.zeros((len(buckets), _STEPS), bool)
    used[bucket, keys - _TIMES] = True
    step = (end - start) / _STEPS
    return start + step * used.argmax(axis=1), end - step * used[:, ::-1].argmax(axis=1)


class Ages(NamedTuple):
    """Predictions in groups. Each group's ages are spread evenly from `youngest` to `oldest`."""

    youngest: NDArray[np.float64]
    oldest: NDArray[np.float64]
    predictions: NDArray[np.float64]
    """By slice, the code of the predicted class, and group."""

    @classmethod
    def of(
        cls, buckets: Sequence[WindowBucket], now: float, slices: Sequence[int], codes: int
    ) -> Self:
        """The ages in some slices of a window whose class codes are less than `codes`."""
        first, last = min(slices, default=0), max(slices, default=0)
        bucket, keys, values = _cells(buckets, first << SLICE_BIT, last + 1 << SLICE_BIT)
        size = len(buckets) // _MAX_GROUPS + 1
        groups = np.arange(0, len(buckets), size)
        shape = (last - first + 1, codes, len(groups))
        wanted = (keys >> PLANE_BIT) & 3 == cells.PREDICTIONS
        keys, group = keys[wanted], bucket[wanted] // size
        place = (keys >> SLICE_BIT) - first, (keys & (1 << ACTUAL_BIT) - 1) >> COLUMN_BIT, group
        predictions = np.zeros(shape)
        np.add.at(predictions, place, values[wanted])
        earliest, latest = _spans(buckets)
        youngest = now - latest[(groups + size).clip(max=len(buckets)) - 1]
        own = predictions[np.array(slices, int) - first]
        return cls(youngest.clip(min=0), (now - earliest[groups]).clip(min=0), own)

    def at_least(self, seconds: NDArray[np.float64]) -> NDArray[np.float64]:
        """The share of predictions that are at least so old, by slice, class code and `seconds`."""
        over = self.oldest[:, None] - seconds + _INSTANT
        shares = (over / (self.oldest - self.youngest + _INSTANT)[:, None]).clip(0, 1)
        total = self.predictions.sum(axis=2, keepdims=True)
        return np.asarray(self.predictions / np.maximum(total, 1) @ shares)
