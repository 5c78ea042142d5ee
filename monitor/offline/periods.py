"""Equal periods of time, or runs of rows, for a chart of how the figures moved."""

import math

import numpy as np
from numpy.typing import NDArray

from monitor.events import values
from monitor.events.columns import Coded
from monitor.offline.options import MAX_PERIODS

_DAY = 86400
_ROUND_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200)
_FEWEST_ROWS = 20


class Periods:
    """One model's periods. Show it every prediction with `add`, then again with `labels`."""

    def __init__(self) -> None:
        self._first, self._last = math.inf, -math.inf
        self._rows = self._labelled = 0

    def add(self, times: NDArray[np.float64]) -> None:
        """Take in the times of some predictions, infinite for those that have none."""
        self._rows += len(times)
        self._first = float(times.min(initial=self._first, where=np.isfinite(times)))
        self._last = float(times.max(initial=self._last, where=np.isfinite(times)))

    def merge(self, other: "Periods") -> None:
        """Take in all that another has been shown."""
        self._rows += other._rows
        self._first, self._last = min(self._first, other._first), max(self._last, other._last)

    def labels(self, times: NDArray[np.float64], predicts: NDArray[np.bool_]) -> Coded:
        """Where the period of each of the next rows begins, if it is a prediction."""
        if self._first > self._last:
            run = max(_FEWEST_ROWS, math.ceil(self._rows / MAX_PERIODS))
            places = (self._labelled + predicts.cumsum() - 1) // run
            self._labelled += int(predicts.sum())
            names = [str(place * run + 1) for place in range(MAX_PERIODS)]
        else:
            # Periods begin at round times, so the first may be partly before the data.
            least = (self._last - self._first) / (MAX_PERIODS - 1)
            width = next((s for s in _ROUND_SECONDS if s > least), (least // _DAY + 1) * _DAY)
            unit = min(width, _DAY)
            start = self._first // unit * unit
            predicts = predicts & np.isfinite(times)
            places = ((np.where(predicts, times, start) - start) // width).astype(np.intp)
            names = [values.iso(start + place * width) for place in range(MAX_PERIODS)]
        return Coded(
            np.where(predicts, places.clip(0, MAX_PERIODS - 1), MAX_PERIODS), [*names, None]
        )
