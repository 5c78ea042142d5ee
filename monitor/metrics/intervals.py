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
    """Wilson's interval for weighted cases. With every weight 1 it equals `wilson`.

    The last axis of each argument holds four numbers: Σw, the variance of Σw, and then Σw and Σw²
    of the pool of cases that a further one would be drawn from.

    Successes and failures are each counted in units of their typical weight. One effective sample
    size for both would be far too large when a rare miss weighs as much as many hits.
    """
    (hits, hit_unit), (misses, miss_unit) = _in_units(successes), _in_units(failures)
    low, high = (
        ratio(end * hit_unit, end * hit_unit + (1 - end) * miss_unit)
        for end in wilson(hits, hits + misses)
    )
    return low, high


def _in_units(moments: Floats) -> tuple[Floats, Floats]:
    """The effective number of successes or of failures, and the typical weight of one."""
    total, variance, pool, pool_squares = np.moveaxis(moments, -1, 0)
    # One imagined case gives a side that has had none the weight that its first would have.
    imagined = ratio(pool_squares, pool)
    unit = ratio(variance + imagined**2, total + imagined)
    return ratio(total, unit), unit


@cached_on_stats
def moments(stats: WindowStats) -> Margins:
    """TP, FP, FN and TN, each with the last axis that `weighted_wilson` takes."""
    if isinstance(stats, MultilabelStats):
        parts = stats.moments
    else:
        variances = stats.plus_unanswered(
            margins.of_cells(*cell_variances(stats), stats.shape), power=2
        )
        parts = [stats.margins, variances, *_pools(stats)]
    return Margins(*(np.stack(margin, axis=-1) for margin in zip(*parts, strict=True)))


@cached_on_stats
def next_weights(stats: WindowStats) -> Floats:
    """The weight that a further TP, FP, FN or TN would have, along the first axis."""
    if not stats.adjusted_by:
        return np.ones((4, 1, 1))
    by_role = np.array(moments(stats))
    return ratio(by_role[..., 3], by_role[..., 2])


@cached_on_stats
def cell_variances(stats: WindowStats) -> tuple[CellIndex, Floats]:
    """The cells of the matrix that are in use, and the variance of each one's total."""
    # The score bins of one cell lie together.
    flat = (stats.index.row * stats.shape[1] + stats.index.actual) * stats.shape[
        1
    ] + stats.index.predicted
    starts = run_starts(flat)
    variance = np.add.reduceat(stats.weights(2), starts).astype(np.float64)
    if stats.scale and stats.scale.variance is not None:
        variance += (
            np.add.reduceat(stats.weights(), starts) ** 2
            * stats.at_cells(stats.scale.variance)[starts]
        )
    unscored = len(starts) == len(flat)
    return stats.index if unscored else CellIndex(*(axis[starts] for axis in stats.index)), variance


def _pools(stats: WindowStats) -> list[Margins]:
    """For each margin, Σw and Σw² of the pool of pairs that a further case would be drawn from.

    The pool is all pairs of the predicted classes that the margin's cells lie in, each scaled by
    the factor of that cell.
    """
    columns = CellIndex(stats.index.row, stats.index.predicted, stats.index.predicted)
    factor = np.nan_to_num(stats.scale.factor) if stats.scale else np.ones((1, 1, 1))
    sums, squares = (margins.of_cells(columns, stats.pair_sums(n), stats.shape).tp for n in (1, 2))
    # A class that was never predicted borrows a trace of the others' weights.
    return [
        margins.of_matrices(
            (totals + 1e-9 * totals.sum(axis=1, keepdims=True))[:, None] * multiplier, stats.shape
        )
        for totals, multiplier in ((sums, factor), (squares, factor**2))
    ]
