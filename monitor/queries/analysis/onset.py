"""The search for the moment at which a fall began.

It follows every slice as well as the whole, since a fall in a small slice hardly shows overall.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monitor.metrics.margins import Floats
from monitor.queries.analysis.contrast import Falls, falls
from monitor.queries.analysis.measure import Figures, Measure
from monitor.queries.analysis.timeline import Timeline, evenly, finer_at_end

# The first pass cuts the time into this many equal steps.
_STEPS = 20
# The usual level cannot be learned from fewer buckets than this before the onset.
_MIN_EARLIER_BUCKETS = 5
# The mean of a squared standard normal variable, without the highest tenth of its values.
_TRIMMED_MEAN = 0.63
# A slice with a lower z-score than this could not pass the test, wherever its onset were put.
_WORTH_A_LOOK = 2.0


class Candidates(NamedTuple):
    """The boundaries at which a fall may have begun."""

    boundaries: list[int]
    tried: int
    """How many boundaries they were chosen from, which a test must be corrected for."""


def search(timeline: Timeline, measure: Measure) -> Candidates:
    """The likeliest onsets for the whole stream, for the best single value and for the best cross.

    A first pass tests every slice on a coarse grid of boundaries. The best boundary of each of
    those three is then refined on ever finer grids.
    """
    first, end = min(_MIN_EARLIER_BUCKETS, len(timeline) // 2), len(timeline)
    tried = sorted({max(first, boundary) for boundary in finer_at_end(end, _STEPS)[1:-1]})
    evidence = _falls_at(timeline, measure, tried)
    strength = np.where(evidence.candidate, evidence.beyond_rest, 0)
    best_z = strength.max(axis=0) / np.sqrt(_design_effects(timeline, measure))
    leaders = [
        int(np.where(timeline.slices.level == level, best_z, 0).argmax()) for level in (1, 2)
    ]

    def refined_onset(row: int) -> int:
        grid, z_on_grid, low, high = tried, strength[:, row], first - 1, end
        while True:
            best = int(z_on_grid.argmax())
            # The next grid lies between the best boundary's two neighbours.
            low, boundary, high = [low, *grid, high][best : best + 3]
            if high - low <= 2 or best_z[row] < _WORTH_A_LOOK:
                return boundary
            grid = sorted({boundary, *evenly(low, high, _STEPS // 2)[1:-1]})
            closer = _falls_at(timeline, measure, grid)
            z_on_grid = np.where(closer.candidate, closer.beyond_rest, 0)[:, row]

    rows = {0, *(row for row in leaders if best_z[row] >= _WORTH_A_LOOK)}
    return Candidates(sorted(set(map(refined_onset, rows))), len(tried))


def _falls_at(timeline: Timeline, measure: Measure, boundaries: list[int]) -> Falls:
    before = timeline.over(measure, [(0, boundary) for boundary in boundaries])
    after = timeline.over(measure, [(boundary, len(timeline)) for boundary in boundaries])
    return falls(before, after, timeline.slices)


def _design_effects(timeline: Timeline, measure: Measure) -> Floats:
    """For each slice, the variance of its moves between blocks over their sampling variance.

    It is at least 1. The two largest moves are left out, since they may be the fall itself.
    """
    blocks = timeline.over(measure, list(pairwise(evenly(0, len(timeline), _STEPS))))
    if len(blocks.value) <= _MIN_EARLIER_BUCKETS:
        return np.ones(len(timeline.slices))
    earlier, later = (Figures(*(a[part] for a in blocks)) for part in (np.s_[:-1], np.s_[1:]))
    moves = np.sort(falls(earlier, later, timeline.slices).beyond_rest ** 2, axis=0)
    return np.asarray(np.maximum(moves[:-2].mean(axis=0) / _TRIMMED_MEAN, 1))
