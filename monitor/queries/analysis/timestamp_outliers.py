"""Timestamps that lie far from all the others."""

import numpy as np

from monitor.metrics.margins import Floats

# Times are outliers if the gap to them is this many times the length of the main run.
_FAR = 10
# The main run has at least `_MIN_KEPT` times, and is looked for by at most `_MAX_CUTS` cuts.
_MIN_KEPT, _MAX_CUTS = 5, 20


def main_run(times: Floats, sizes: Floats) -> slice:
    """The slice of some ascending times that leaves out far outliers, such as a date in 1970.

    Such outliers would squeeze the rest of a chart to nothing. `sizes` has the amount of data at
    each time. What is kept has at least half of the data, and the gap that parts it from an outlier
    is at least ten times its length.

    >>> main_run(np.array([0, 1000, 1001, 1002, 1003, 1005]), np.ones(6))
    slice(1, 6, None)
    """
    found = kept = slice(0, len(times))
    # Cut at the widest gap, and keep the larger side. Outliers on one side can hide those on the
    # other, so the cutting goes on even after a gap that was not wide enough.
    for _ in range(_MAX_CUTS if len(times) > _MIN_KEPT else 0):
        gaps = np.diff(times[kept])
        cut = kept.start + int(gaps.argmax()) + 1
        sides = slice(kept.start, cut), slice(cut, kept.stop)
        kept = max(sides, key=lambda side: sizes[side].sum())
        if len(times[kept]) < _MIN_KEPT or sizes[kept].sum() < sizes.sum() / 2:
            break
        if gaps.max() >= _FAR * np.ptp(times[kept]):
            found = kept
    return found
