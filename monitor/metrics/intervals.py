"""95% intervals of a proportion, from counted or from weighted cases."""

import numpy as np

from monitor.counting.counts.cells import run_starts
from monitor.metrics import margins
from monitor.metrics.margins import CellIndex, Floats, Margins, ratio
from monitor.metrics.multilabel_stats import MultilabelStats
from monitor.metrics.window_stats import WindowStats, cached_on_stats

Z = 1.959963984540054


def wilson(hits: Floats, trials: Floats) -> tuple[Floats, Floats]:
    """The 95% Wilson interval of a proportion."""
    share, size = ratio(hits, trials), trials + Z**2
    centre = (hits + Z**2 / 2) / size
    half = Z * np.sqrt(trials * share * (1 - share) + Z**2 / 4) / size
    return np.where(share == 0, 0, centre - half), np.where(share == 1, 1, centre + half)


def weighted_wilson(successes: Floats, failures: Floats) -> tuple[Floats, Floats]:
    """Wilson's interval for weighted cases. With every weight 1 it is `wilson`.

    The last axis of each side holds Σw, the variance of Σw, and then Σw and Σw² over the cases that
    a further one would be drawn from. Each side is counted in units of its own typical weight: one
    effective sample size for both is far too large when a rare miss weighs as much as many hits.
    """
    (hits, hit_unit), (misses, miss_unit) = _in_units(successes), _in_units(failures)
    low, high = (
        ratio(end * hit_unit, end * hit_unit + (1 - end) * miss_unit)
        for end in wilson(hits, hits + misses)
    )
    return low, high


def _in_units(moments: Floats) -> tuple[Floats, Floats]:
    total, variance, pool, pool_squares = np.moveaxis(moments, -1, 0)
    # One imagined case gives a side that has had none the weight that its first would have.
    imagined = ratio(pool_squares, pool)
    unit = ratio(variance + imagined**2, total + imagined)
    return ratio(total, unit), unit


@cached_on_stats
def moments(s: WindowStats) -> Margins:
    """TP, FP, FN and TN, each with the last axis that `weighted_wilson` takes."""
    if isinstance(s, MultilabelStats):
        parts = s.moments
    else:
        variances = s.plus_unanswered(margins.of_cells(*cell_variances(s), s.shape), power=2)
        parts = [s.margins, variances, *_pools(s)]
    return Margins(*(np.stack(own, axis=-1) for own in zip(*parts, strict=True)))


@cached_on_stats
def next_weights(s: WindowStats) -> Floats:
    """The weight that a further TP, FP, FN or TN would have, along the first axis."""
    if not s.adjusted_by:
        return np.ones((4, 1, 1))
    own = np.array(moments(s))
    return ratio(own[..., 3], own[..., 2])


@cached_on_stats
def cell_variances(s: WindowStats) -> tuple[CellIndex, Floats]:
    """The cells of the matrix that are in use, and the variance of each one's total."""
    # The score bins of one cell lie together.
    flat = (s.index.row * s.shape[1] + s.index.actual) * s.shape[1] + s.index.predicted
    starts = run_starts(flat)
    variance = np.add.reduceat(s.weights(2), starts).astype(np.float64)
    if s.scale and s.scale.variance is not None:
        variance += np.add.reduceat(s.weights(), starts) ** 2 * s.at_cells(s.scale.variance)[starts]
    unscored = len(starts) == len(flat)
    return s.index if unscored else CellIndex(*(own[starts] for own in s.index)), variance


def _pools(s: WindowStats) -> list[Margins]:
    """Σw and Σw² of the predicted classes that a margin's cells lie in, at the cells' factors."""
    columns = CellIndex(s.index.row, s.index.predicted, s.index.predicted)
    factor = np.nan_to_num(s.scale.factor) if s.scale else np.ones((1, 1, 1))
    sums, squares = (margins.of_cells(columns, s.pair_sums(n), s.shape).tp for n in (1, 2))
    # A class that was never predicted borrows a trace of the others' weights.
    return [
        margins.of_matrices((own + 1e-9 * own.sum(axis=1, keepdims=True))[:, None] * by, s.shape)
        for own, by in ((sums, factor), (squares, factor**2))
    ]
