"""The search for the moment at which a fall began.

It follows every slice as well as the whole, since a fall in a small slice hardly shows overall.
"""

from itertools import pairwise

import numpy as np

from monitor.metrics.margins import Floats
from monitor.queries.analysis.contrast import Falls, falls
from monitor.queries.analysis.measure import Figures, Measure
from monitor.queries.analysis.timeline import Timeline, evenly

_STEPS = 20
# What is usual cannot be learned from less.
_MIN_EARLIER_BUCKETS = 5
# The mean of a squared normal variable, without the highest tenth of its values.
_TRIMMED_MEAN = 0.63
# In standard errors. Less could not pass the test, wherever its onset were put.
_WORTH_A_LOOK = 2.0


def search(timeline: Timeline, measure: Measure) -> tuple[list[int], int]:
    """The likeliest boundary for the whole, for a single value and for a cross, without repeats.

    Also gives the number of boundaries that were tried, which a test must allow for.
    """
    first, end = min(_MIN_EARLIER_BUCKETS, len(timeline) // 2), len(timeline)
    # A fresh fall is near the end, so the steps shorten there.
    recent = (end - 2**power for power in range((end // _STEPS).bit_length()))
    tried = sorted({max(first, b) for b in (*evenly(0, end, _STEPS)[1:-1], *recent)})
    found = _falls_at(timeline, measure, tried)
    strength = np.where(found.candidate, found.beyond_rest, 0)
    merit = strength.max(axis=0) / np.sqrt(_unsteadiness(timeline, measure))
    leaders = [int(np.where(timeline.slices.level == level, merit, 0).argmax()) for level in (1, 2)]

    def closed_in(row: int) -> int:
        near, along, low, high = tried, strength[:, row], first - 1, end
        while True:
            best = int(along.argmax())
            low, boundary, high = [low, *near, high][best : best + 3]
            if high - low <= 2 or merit[row] < _WORTH_A_LOOK:
                return boundary
            near = sorted({boundary, *evenly(low, high, _STEPS // 2)[1:-1]})
            closer = _falls_at(timeline, measure, near)
            along = np.where(closer.candidate, closer.beyond_rest, 0)[:, row]

    rows = {0, *(row for row in leaders if merit[row] >= _WORTH_A_LOOK)}
    return sorted(set(map(closed_in, rows))), len(tried)


def _falls_at(timeline: Timeline, measure: Measure, boundaries: list[int]) -> Falls:
    before = timeline.over(measure, [(0, boundary) for boundary in boundaries])
    after = timeline.over(measure, [(boundary, len(timeline)) for boundary in boundaries])
    return falls(before, after, timeline.slices)


def _unsteadiness(timeline: Timeline, measure: Measure) -> Floats:
    """How many times the sampling variance each slice moves by, from one block to the next.

    The two largest moves are left out, for they may be the fall.
    """
    blocks = timeline.over(measure, list(pairwise(evenly(0, len(timeline), _STEPS))))
    if len(blocks.value) <= _MIN_EARLIER_BUCKETS:
        return np.ones(len(timeline.slices))
    earlier, later = (Figures(*(a[part] for a in blocks)) for part in (np.s_[:-1], np.s_[1:]))
    moves = np.sort(falls(earlier, later, timeline.slices).beyond_rest ** 2, axis=0)
    return np.asarray(np.maximum(moves[:-2].mean(axis=0) / _TRIMMED_MEAN, 1))
