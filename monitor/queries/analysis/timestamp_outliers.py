"""Timestamps that lie far from all the others."""

import numpy as np

from monitor.metrics.margins import Floats

_FAR, _MIN_KEPT, _MAX_CUTS = 10, 5, 20


def main_run(times: Floats, sizes: Floats) -> slice:
    """Of some rising times, all but strays, such as 1970, that would squeeze a chart to nothing.

    What is kept has at least half of `sizes`, and is ten times its length from anything else.

    >>> main_run(np.array([0, 1000, 1001, 1002, 1003, 1005]), np.ones(6))
    slice(1, 6, None)
    """
    found = kept = slice(0, len(times))
    # Strays on one side can hide those on the other, so it looks past a gap that is not enough.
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
