"""Merging files' buckets into the periods that a chart has points for."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from monitor.counting.counts import cells
from monitor.queries.analysis.timeline import Bucket
from monitor.runners.files.buckets import WIDTHS

_LONG_GAP = 2.5


def periods(buckets: Sequence[Bucket], most: int) -> list[Bucket]:
    """Buckets of one width, merged into about `most` round periods or fewer.

    An unusually long gap gets an empty period, at which a chart's line breaks.
    """
    width = buckets[0].end - buckets[0].start
    least = max(width, (buckets[-1].end - buckets[0].start) / most)
    unit = max(width, WIDTHS[-1])
    step = next((wide for wide in WIDTHS if wide >= least), math.ceil(least / unit) * unit)
    found = [
        Bucket(number * step, (number + 1) * step, cells.total([part.counts for part in run]))
        for number, run in groupby(buckets, lambda bucket: bucket.start // step)
    ]
    usual = np.median(np.diff([period.start for period in found])) if len(found) > 1 else 0
    gaps = [
        Bucket(before.end, after.start, cells.EMPTY)
        for before, after in pairwise(found)
        if after.start - before.start > _LONG_GAP * usual
    ]
    return sorted(found + gaps, key=lambda bucket: bucket.start)
