"""ROC AUC and average precision from the scores themselves, where a window has kept them."""

import numpy as np
from numpy.typing import NDArray

from monitor.counting.aggregators.windows import ScoredPairs
from monitor.metrics.histogram import of_class_scores, of_score
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import WindowStats, cached_on_stats

_BLOCK = 1 << 16


def areas(scores: Floats, hit: NDArray[np.bool_], weights: Floats | None = None) -> Floats:
    """ROC AUC and average precision: one row for the positives, and one for the negatives.

    The negatives are ranked from the lowest score up. No score may be below zero. A pair whose
    score is NaN, or whose weight is 0, is left out.

    >>> areas(np.array([0.1, 0.4, 0.35, 0.8]), np.array([0, 0, 1, 1], bool)).round(3).tolist()
    [[0.75, 0.833], [0.75, 0.833]]
    """
    wanted = ~np.isnan(scores) if weights is None else ~np.isnan(scores) & (weights > 0)
    # Non-negative floats sort as their bit patterns do, and their sign bit is unused. So shifting
    # them left makes room for the label in the lowest bit, and one plain sort orders both.
    keys, hit = scores[wanted].view(np.uint64), hit[wanted]
    keys <<= 1
    keys |= hit
    if weights is None:
        keys.sort()
        totals = np.array([(hits := np.count_nonzero(hit)), len(hit) - hits], float)
    else:
        order, weights = keys.argsort(), weights[wanted]
        totals = np.array([weights[hit].sum(), weights[~hit].sum()])
        keys, weights = keys[order], weights[order]
    # Go through the scores in blocks, from the lowest. A run of tied scores is never divided.
    sums, below, start = np.zeros(3), np.zeros((2, 1)), 0
    while start < len(keys):
        stop = keys.searchsorted(keys[start : start + _BLOCK][-1] | 1, "right")
        at_score = _by_score(keys[start:stop], None if weights is None else weights[start:stop])
        (positive, negative), (fn, tn) = at_score, (up_to_score := below + at_score.cumsum(axis=1))
        tp, fp = (totals[:, None] - up_to_score).clip(0) + at_score
        sums += [
            (positive * (tn - negative / 2)).sum(),
            (positive * tp / (tp + fp)).sum(),
            (negative * tn / (tn + fn)).sum(),
        ]
        below, start = up_to_score[:, -1:], int(stop)
    auc, precision, mirrored = ratio(sums, np.array([totals.prod(), *totals])).clip(0, 1)
    return np.array([[auc, precision], [auc, mirrored]])


def _by_score(keys: NDArray[np.uint64], weights: Floats | None) -> Floats:
    """The positives and the negatives at each distinct score."""
    ends = np.flatnonzero(np.append((keys[1:] ^ keys[:-1]) > 1, True))
    hits = (keys & 1).view(np.int64)
    if weights is None:
        positive = np.diff(hits.cumsum()[ends], prepend=0)
        return np.array([positive, np.diff(ends, prepend=-1) - positive], float)
    starts = np.append(0, ends[:-1] + 1)
    return np.array([np.add.reduceat(weights * side, starts) for side in (hits, 1 - hits)])


@cached_on_stats
def exact_figures(stats: WindowStats) -> dict[str, Floats]:
    """Each ranking metric by slice and class, or nothing if the scores were not kept."""
    by_class = np.full((*stats.shape, 2), np.nan)
    for row, code in enumerate(stats.slices):
        if not stats.source.pairs or (pairs := stats.source.pairs(code)) is None:
            return {}
        weights = _weights(stats, row, pairs)
        for column, class_code in enumerate(stats.classes.codes) if of_class_scores(stats) else ():
            if class_code in pairs.class_scores:
                by_class[row, column] = areas(
                    pairs.class_scores[class_code], pairs.are_of(class_code), weights
                )[0]
        if of_score(stats) and (positive := stats.classes.positive_index) is not None:
            hit = pairs.actual == stats.classes.codes[positive]
            by_class[row, positive], mirrored = areas(pairs.score, hit, weights)
            if not of_class_scores(stats) and stats.shape[1] == 2:
                by_class[row, 1 - positive] = mirrored
    figures = {"roc_auc": by_class[..., 0], "average_precision": by_class[..., 1]}
    return figures | {f"{name}_error_bound": values * 0 for name, values in figures.items()}


def _weights(stats: WindowStats, row: int, pairs: ScoredPairs) -> Floats | None:
    """Each pair's weight times the factor of its cell, or None if all pairs count equally."""
    if not stats.scale:
        return pairs.weight
    factors = np.broadcast_to(stats.scale.factor, (*stats.shape, stats.shape[1]))[row]
    pair_factors = factors[stats.column_of[pairs.actual], stats.column_of[pairs.predicted]]
    return np.asarray(pair_factors if pairs.weight is None else pair_factors * pairs.weight)
