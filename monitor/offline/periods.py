"""Equal periods of time, or runs of rows, for a chart of how the figures moved."""

import math

import numpy as np
from numpy.typing import NDArray

from monitor.events import values
from monitor.offline.options import MAX_PERIODS

_DAY = 86400
_ROUND_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200)
_FEWEST_ROWS = 20


class Periods:
    """One model's periods. Show it every prediction with `note`, then again with `labels`."""

    def __init__(self) -> None:
        self._first, self._last = math.inf, -math.inf
        self._rows = self._labelled = 0

    def note(self, times: NDArray[np.float64]) -> None:
        """Take in the times of some predictions, NaN for those that have none."""
        self._rows += len(times)
        self._first = float(np.fmin.reduce(times, initial=self._first))
        self._last = float(np.fmax.reduce(times, initial=self._last))

    def labels(self, times: NDArray[np.float64]) -> list[str | None]:
        """Where the period of each of the next predictions begins."""
        if self._first > self._last:
            run = max(_FEWEST_ROWS, math.ceil(self._rows / MAX_PERIODS))
            places = np.arange(self._labelled, self._labelled + len(times)) // run
            self._labelled += len(times)
            names = [str(place * run + 1) for place in range(MAX_PERIODS)]
        else:
            # Periods begin at round times, so the first may be partly before the data.
            least = (self._last - self._first) / (MAX_PERIODS - 1)
            width = next((s for s in _ROUND_SECONDS if s > least), (least // _DAY + 1) * _DAY)
            unit = min(width, _DAY)
            start = self._first // unit * unit
            places = np.nan_to_num((times - start) // width, nan=MAX_PERIODS).astype(np.intp)
            names = [values.iso(start + place * width) for place in range(MAX_PERIODS)]
        return list(np.array([*names, None], object).take(places).tolist())
