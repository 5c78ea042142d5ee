"""Top-k accuracy: how often the actual class is among the k that the model ranks highest.

Corrections give their factors to the cells of the confusion matrix. So a ranked pair gets the
factor of its cell, and top-k accuracy is weighted and corrected just as accuracy is.
"""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from monitor.counting.counts.cells import RANKS, Cells, Ints
from monitor.counting.counts.ranks import NO_RANKING, NOT_RANKED
from monitor.events.fields.rankings import MAX_K
from monitor.metrics.corrections.readings import pair_factors
from monitor.metrics.intervals import weighted_wilson, wilson
from monitor.metrics.margins import Floats, Margins, ratio
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import WindowStats, cached_on_stats

NAME = "top_k_accuracy"
HELP = "Share of ranked pairs whose actual class is among the k that the model ranks highest."
_POWERS: tuple[Literal[1, 2], ...] = (1, 2)


class _ByRank(NamedTuple):
    """Totals of the pairs that have a ranking. Each has a row for a slice and a column by rank."""

    pairs: Floats
    weight: Floats
    variance: Floats


def _by_slice_and_rank(stats: WindowStats, row: Ints, rank: Ints, values: Floats) -> Floats:
    rows, width = len(stats.slices), NOT_RANKED + 1
    totals = np.bincount(row * width + rank, values * (rank != NO_RANKING), rows * width)
    return totals.astype(np.float64).reshape(rows, width)


@cached_on_stats
def _by_rank(stats: WindowStats) -> _ByRank:
    ranked = stats.cells(RANKS)
    count = _by_slice_and_rank(stats, ranked.slice, ranked.bin, ranked.count.astype(np.float64))
    if not count.any():
        return _ByRank(count, count, count)
    weight, variance = _adjusted(stats, ranked)
    # A blank prediction that counts as an error misses at every k. The pairs with no ranking are
    # left out, so an equal share of the blanks is too.
    ranked_share, zeros = (
        np.nan_to_num(ratio(count.sum(axis=1), stats.pairs)),
        np.zeros(stats.shape),
    )
    nothing = Margins(zeros, zeros, zeros, zeros)
    weight[:, NOT_RANKED] += stats.plus_unanswered(nothing).fn.sum(axis=1) * ranked_share
    variance[:, NOT_RANKED] += stats.plus_unanswered(nothing, 2).fn.sum(axis=1) * ranked_share
    weight[np.isnan(stats.support.sum(axis=1)) | ~count.any(axis=1)] = np.nan
    return _ByRank(count, weight, variance)


def _adjusted(stats: WindowStats, ranked: Cells) -> list[Floats]:
    """The adjusted weights by slice and rank, and then their variances."""
    pairs = stats.paired
    keys = [each.slice << 32 | each.actual << 16 | each.column for each in (pairs, ranked)]
    distinct, index = np.unique(np.concatenate(keys), return_inverse=True)
    of_pairs, of_ranked = (
        partial(np.bincount, part, minlength=len(distinct))
        for part in np.split(index, [len(pairs.count)])
    )
    # Pairs from before `top_k` was set are in the matrix, but have no cell among the ranks.
    covered = ratio(of_ranked(ranked.count), of_pairs(pairs.count))
    # An outcome that a reading imagines has a weight but no count. If it is an error, it may be
    # anywhere in the ranking, so it is taken at its worst.
    is_real = pairs.count != 0
    imagined_rank = np.where(pairs.actual == pairs.column, 1, NOT_RANKED)
    totals = []
    for power, pair_factor in zip(_POWERS, pair_factors(stats), strict=True):
        adjusted, plain = stats.sums(pairs, power) * pair_factor, stats.sums(ranked, power)
        factor = np.nan_to_num(covered * ratio(of_pairs(adjusted * is_real), of_ranked(plain)))
        real = plain * factor[index[len(pairs.count) :]]
        totals.append(
            _by_slice_and_rank(stats, ranked.slice, ranked.bin, real)
            + _by_slice_and_rank(stats, pairs.slice, imagined_rank, adjusted * ~is_real)
        )
    return totals


def _up_to(k: int, by_rank: Floats) -> tuple[Floats, Floats]:
    return by_rank[:, : k + 1].sum(axis=1), by_rank[:, k + 1 :].sum(axis=1)


def hits_and_misses(k: int, stats: WindowStats) -> tuple[Floats, Floats]:
    """By slice, the weight of the pairs whose actual class is in the top k, and of the others."""
    return _up_to(k, _by_rank(stats).weight)


def ranked_pairs(stats: WindowStats) -> Floats:
    """By slice, how many pairs have a ranking."""
    return np.asarray(_by_rank(stats).pairs.sum(axis=1))


def _accuracy(k: int, stats: WindowStats) -> Floats:
    hits, misses = hits_and_misses(k, stats)
    return ratio(hits, hits + misses)


def _interval(k: int, stats: WindowStats) -> tuple[Floats, Floats]:
    hits, misses = hits_and_misses(k, stats)
    if not stats.adjusted_by:
        return wilson(hits, hits + misses)
    variances = _up_to(k, _by_rank(stats).variance)
    pool = hits + misses, np.add(*variances)
    sides = zip((hits, misses), variances, strict=True)
    return weighted_wilson(*(np.stack([*side, *pool], axis=-1) for side in sides))


METRICS = [
    Metric(
        f"top_{k}_accuracy",
        HELP,
        partial(_accuracy, k),
        per_class=False,
        interval=partial(_interval, k),
        cases=ranked_pairs,
        by_segment=True,
        needs="top_k",
        multilabel=False,
        k=k,
    )
    for k in range(1, MAX_K + 1)
]
