"""The score histogram's bins. Stored counts depend on these edges, so they never change."""

import numpy as np
from numpy.typing import NDArray

NO_SCORE = 0


def _edges() -> NDArray[np.float64]:
    # Rare-event models crowd their scores near 0 and 1, where even steps would see one bin.
    tail = np.array([float(f"{10 ** (-2 - step / 32):.6e}") for step in range(13 * 32 + 1)])
    return np.unique(np.concatenate([np.arange(1001) / 1000, tail, 1 - tail[1:]]))


# Bin b, from 1, holds EDGES[b - 1] <= score < EDGES[b]. The last holds a score of exactly 1.
EDGES = _edges()
BINS = len(EDGES) + 1

_STEPS = 1 << 16
_AT_STEP = np.searchsorted(EDGES, np.arange(_STEPS + 1) / _STEPS, "right").astype(np.uint16)
_EDGE_IN_STEP = np.append(np.diff(_AT_STEP) > 0, False)


def bins_of(scores: NDArray[np.float64]) -> NDArray[np.uint16]:
    """Each score's bin, and `NO_SCORE` for NaN."""
    # Multiplying by a power of two is exact, so a table answers for every score but the few
    # that share a step with an edge. Only those are searched for.
    absent = np.isnan(scores)
    step = (np.where(absent, 0, scores) * _STEPS).astype(np.intp)
    bins = _AT_STEP.take(step)
    close = np.flatnonzero(_EDGE_IN_STEP.take(step))
    bins[close] = np.searchsorted(EDGES, scores[close], "right")
    bins[absent] = NO_SCORE
    return bins
