"""Macro and weighted averages of per-class proportions, and their 95% intervals."""

from collections.abc import Callable, Sequence

import numpy as np

from monitor.metrics.intervals import Z, cell_variances, moments, next_weights
from monitor.metrics.margins import Floats, Margins, ratio
from monitor.metrics.window_stats import WindowStats

Pair = tuple[Floats, Floats]
Split = Callable[[Margins], Pair]
"""The successes and the failures of a proportion, each a sum of margins."""
# Arrays below have the last of these axes: a pair's role for a class (TP, FP, FN or TN), whether
# the average is weighted, the proportion, the slice and the class.
_ROLES = Margins(*np.eye(4)[:, :, None, None, None, None])
_WEIGHTED = np.array([False, True])[:, None, None, None]
_ADDS_WEIGHT = (_ROLES.tp + _ROLES.fn) * _WEIGHTED
_CELLS_AT_ONCE = 1 << 14  # 1,000 classes have a million, and each has a term in every average
# Classes with a single case, or with no hit, show none of their bias, so its estimate falls short.
_BIAS_ALLOWANCE = 1.5


def mean(values: Floats, weights: Floats | float = 1.0) -> Floats:
    """The weighted mean over classes, leaving out those that are undefined."""
    own = _weights(values, weights)
    return ratio(np.where(own == 0, 0, values * own).sum(axis=-1), own.sum(axis=-1))


def _weights(values: Floats, given: Floats | float) -> Floats:
    # Where the defined classes have no weight between them, they count equally, as in sklearn.
    defined = ~np.isnan(values)
    return np.where((defined * given).sum(axis=-1, keepdims=True) == 0, defined, defined * given)


def intervals(s: WindowStats, splits: Sequence[Split]) -> Pair:
    """The ends for the macro and then the weighted averages, by proportion and slice.

    The variance is the delta method's, summed over cells, since one error counts against two
    classes. It knows only errors that were seen, so the interval is then shifted and widened as
    Wilson's is, by what a further pair would do in the cells where it mattered most. Last, it is
    stretched to the side on which the average's own bias puts the truth.
    """

    def sides(margins: Margins) -> Floats:
        return np.array([split(margins) for split in splits]).swapaxes(0, 1)

    hits, misses = sides(s.margins)
    more_hits, more_misses = np.concatenate([split(_ROLES) for split in splits], axis=3)
    whole, in_proportion = hits + misses, more_hits + more_misses > 0
    cases = (np.array(s.counted.margins)[:, None, None] * in_proportion).sum(axis=0)
    value = ratio(hits, whole)
    weights = _weights(value, np.where(_WEIGHTED, s.support, 1))
    average, total = mean(value, weights), weights.sum(axis=-1, keepdims=True)
    slope = more_hits * (1 - value) - more_misses * value

    def effects(step: Floats | float) -> Floats:
        """What each role does to the average for each unit of weight, over a step of this size."""
        on_value = (weights + step * _ADDS_WEIGHT) * slope
        on_value = ratio(on_value, whole + step * (more_hits + more_misses))
        found = ratio(on_value + _ADDS_WEIGHT * (value - average[..., None]), total)
        return np.where(np.isnan(found), 0, found)

    # Dividing by n - 1 for n matters where there are many classes, each with a few cases.
    small_sample = 1 + 1 / (cases - 1).clip(1)
    tp, fp, fn, tn = _beyond_tn(effects(0) * np.sqrt(small_sample))
    (index, variances), variance = cell_variances(s), np.zeros(average.size)
    for start in range(0, len(variances), _CELLS_AT_ONCE):
        part = slice(start, start + _CELLS_AT_ONCE)
        row, actual, predicted = (own[part] for own in index)
        errors = fn[..., row, actual] + fp[..., row, predicted]
        terms = (tn[..., row] + np.where(actual == predicted, tp[..., row, actual], errors)) ** 2
        owner = np.arange(average.size).reshape(average.shape)[..., row]
        variance += np.bincount(owner.ravel(), (terms * variances[part]).ravel(), average.size)
    # A class with one case shows no variance, yet has the most. It gets that of the average, drawn
    # towards a half as Wilson's centre is. A weighted average counts it through the class's weight.
    lone = ((cases == 1) & ~_WEIGHTED).sum(axis=-1)
    rate = (average * lone + Z**2 / 2) / (lone + Z**2)
    of_lone = ratio(lone * rate * (1 - rate), total[..., 0] ** 2)
    # A class with few cases might have had none, and then a macro average would be without it.
    by_luck = np.exp(-cases) * (value - average[..., None]) ** 2 * ~_WEIGHTED
    of_presence = ratio(np.nansum(by_luck, axis=-1), total[..., 0] ** 2)
    plain = Z * np.sqrt(variance.reshape(average.shape) + of_lone + of_presence)

    weight = np.nan_to_num(next_weights(s))[:, None, None]
    further = Z**2 / 2 * weight * effects(Z**2 * weight)
    down, up = (_largest(*_beyond_tn(sign * further)) for sign in (-1, 1))
    half = np.hypot(plain, up + down) + 0 * whole.sum(axis=-1)  # unknown if any class is
    # Where a few heavy pairs make the figure, the shift must not leave less than the plain width.
    low, high = (np.maximum(half + by, plain) for by in (down - up, up - down))

    # F1 from a few cases reads low, and a precision weighted by those same cases reads high.
    # Averaging over many classes shrinks the variance but not this bias, which is the second-order
    # term of the delta method.
    growth = ratio(more_hits + more_misses, whole)
    curvature = ratio(slope, whole) * (_ADDS_WEIGHT - weights * growth)
    class_bias = (_role_variances(s)[:, None, None] * curvature).sum(axis=0) * small_sample
    bias = _BIAS_ALLOWANCE * ratio(np.nansum(class_bias, axis=-1), total[..., 0])
    return (average - low - bias.clip(0)).clip(0), (average + high - bias.clip(max=0)).clip(max=1)


def _role_variances(s: WindowStats) -> Floats:
    """The variance of each class's TP, FP, FN and TN, along the first axis."""
    return np.array(moments(s))[..., 1] if s.adjusted_by else np.array(s.margins)


def _beyond_tn(effects: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """What each role adds to a pair's effect as a true negative of every class, and that effect."""
    tp, fp, fn, tn = effects
    return tp - tn, fp - tn, fn - tn, tn.sum(axis=-1)


def _largest(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    """The largest effect of any cell, without building the matrix."""
    best = tp.max(axis=-1, initial=-np.inf)
    for first, second in ((fp, fn), (fn, fp)) if tp.size else ():
        taken = np.arange(tp.shape[-1]) == first.argmax(axis=-1)[..., None]
        others = np.where(taken, -np.inf, second)
        best = np.maximum(best, first.max(axis=-1) + others.max(axis=-1))
    return np.asarray(tn + best).clip(0)
