"""From files' buckets to the periods of a chart."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from monitor.analysis.timeline import Bucket
from monitor.counts import cells
from monitor.metrics.window_stats import Floats
from monitor.offline.buckets import WIDTHS

_FAR, _FEWEST_KEPT, _LONG_GAP = 10, 5, 2.5


def main_run(times: Floats, sizes: Floats) -> slice:
    """Of some rising times, all but strays, such as 1970, that would squeeze a chart to nothing.

    A gap cuts off its smaller side, by `sizes`, if it is ten times as long as all the rest.

    >>> main_run(np.array([0, 1000, 1001, 1002, 1003, 1005]), np.ones(6))
    slice(1, 6, None)
    """
    first, end = 0, len(times)
    while end - first > _FEWEST_KEPT:
        gaps = np.diff(times[first:end])
        cut = first + int(gaps.argmax()) + 1
        earlier = sizes[first:cut].sum() > sizes[cut:end].sum()
        kept = (first, cut) if earlier else (cut, end)
        if kept[1] - kept[0] < _FEWEST_KEPT:
            break
        if gaps.max() < _FAR * (times[kept[1] - 1] - times[kept[0]]):
            break
        first, end = kept
    return slice(first, end)


def periods(buckets: Sequence[Bucket], most: int) -> list[Bucket]:
    """Buckets of one width, merged into about `most` round periods or fewer.

    An unusually long gap gets an empty period, at which a chart's line breaks.
    """
    width = buckets[0].end - buckets[0].start
    least = max(width, (buckets[-1].end - buckets[0].start) / most)
    unit = max(width, WIDTHS[-1])
    step = next((own for own in WIDTHS if own >= least), math.ceil(least / unit) * unit)
    found = [
        Bucket(number * step, (number + 1) * step, cells.total([own.counts for own in run]))
        for number, run in groupby(buckets, lambda bucket: bucket.start // step)
    ]
    usual = np.median(np.diff([own.start for own in found])) if len(found) > 1 else 0
    gaps = [
        Bucket(before.end, after.start, cells.EMPTY)
        for before, after in pairwise(found)
        if after.start - before.start > _LONG_GAP * usual
    ]
    return sorted(found + gaps, key=lambda bucket: bucket.start)
