"""ROC AUC and average precision from the scores themselves, where a window has kept them."""

import numpy as np
from numpy.typing import NDArray

from monitor.counting.aggregators.windows import ScoredPairs
from monitor.metrics.histogram import of_class_scores, of_score
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import WindowStats, cached_on_stats

_BLOCK = 1 << 16


def areas(scores: Floats, hit: NDArray[np.bool_], weights: Floats | None = None) -> Floats:
    """ROC AUC and average precision, and the same for the negatives ranked from the lowest score.

    Scores are not negative. A pair whose score is NaN, or whose weight is 0, is left out.

    >>> areas(np.array([0.1, 0.4, 0.35, 0.8]), np.array([0, 0, 1, 1], bool)).round(3).tolist()
    [[0.75, 0.833], [0.75, 0.833]]
    """
    wanted = ~np.isnan(scores) if weights is None else ~np.isnan(scores) & (weights > 0)
    # Such floats sort as their bits do, so the label can go in the place that the sign frees.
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
    sums, below, start = np.zeros(3), np.zeros((2, 1)), 0
    while start < len(keys):
        stop = keys.searchsorted(keys[start : start + _BLOCK][-1] | 1, "right")
        own = _by_score(keys[start:stop], None if weights is None else weights[start:stop])
        (positive, negative), (fn, tn) = own, (upto := below + own.cumsum(axis=1))
        tp, fp = (totals[:, None] - upto).clip(0) + own
        sums += [
            (positive * (tn - negative / 2)).sum(),
            (positive * tp / (tp + fp)).sum(),
            (negative * tn / (tn + fn)).sum(),
        ]
        below, start = upto[:, -1:], int(stop)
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
    found = np.full((*stats.shape, 2), np.nan)
    for row, code in enumerate(stats.slices):
        if not stats.source.pairs or (pairs := stats.source.pairs(code)) is None:
            return {}
        weights = _weights(stats, row, pairs)
        for column, own in enumerate(stats.classes.codes) if of_class_scores(stats) else ():
            if own in pairs.class_scores:
                found[row, column] = areas(pairs.class_scores[own], pairs.are_of(own), weights)[0]
        if of_score(stats) and (positive := stats.classes.positive_index) is not None:
            hit = pairs.actual == stats.classes.codes[positive]
            found[row, positive], mirrored = areas(pairs.score, hit, weights)
            if not of_class_scores(stats) and stats.shape[1] == 2:
                found[row, 1 - positive] = mirrored
    figures = {"roc_auc": found[..., 0], "average_precision": found[..., 1]}
    return figures | {f"{name}_error_bound": own * 0 for name, own in figures.items()}


def _weights(stats: WindowStats, row: int, pairs: ScoredPairs) -> Floats | None:
    if not stats.scale:
        return pairs.weight
    factors = np.broadcast_to(stats.scale.factor, (*stats.shape, stats.shape[1]))[row]
    own = factors[stats.column_of[pairs.actual], stats.column_of[pairs.predicted]]
    return np.asarray(own if pairs.weight is None else own * pairs.weight)
