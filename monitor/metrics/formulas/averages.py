"""Macro and weighted averages of per-class proportions, and their 95% intervals."""

from collections.abc import Callable, Sequence

import numpy as np

from monitor.metrics.intervals import Z, cell_variances, moments, next_weights
from monitor.metrics.margins import Floats, Margins, ratio
from monitor.metrics.window_stats import WindowStats

Pair = tuple[Floats, Floats]
Split = Callable[[Margins], Pair]
"""A function that gives a proportion's successes and failures, each a sum of TP, FP, FN or TN."""
# A pair's role for a class is TP, FP, FN or TN. Arrays below have up to five axes, in this order:
# role, macro or weighted average, proportion (such as recall), slice and class. An array with fewer
# axes lacks the first ones.
_ROLES = Margins(*np.eye(4)[:, :, None, None, None, None])
_WEIGHTED = np.array([False, True])[:, None, None, None]
# In a weighted average, a TP or an FN also adds to its class's weight, which is its support.
_ADDS_WEIGHT = (_ROLES.tp + _ROLES.fn) * _WEIGHTED
_CELLS_AT_ONCE = 1 << 14  # 1,000 classes have a million, and each has a term in every average
# Classes with a single case, or with no hit, show none of their bias, so its estimate falls short.
_BIAS_ALLOWANCE = 1.5


def mean(values: Floats, weights: Floats | float = 1.0) -> Floats:
    """The weighted mean over classes, leaving out those that are undefined."""
    used = _weights(values, weights)
    return ratio(np.where(used == 0, 0, values * used).sum(axis=-1), used.sum(axis=-1))


def _weights(values: Floats, given: Floats | float) -> Floats:
    """Each class's weight in an average: the given one, or 0 if its value is undefined."""
    # Where the defined classes have no weight between them, they count equally, as in sklearn.
    defined = ~np.isnan(values)
    return np.where((defined * given).sum(axis=-1, keepdims=True) == 0, defined, defined * given)


def intervals(stats: WindowStats, splits: Sequence[Split]) -> Pair:
    """The lower and upper ends of the 95% intervals of the macro and weighted averages.

    Each end has axes for the kind of average (macro, then weighted), the proportion and the slice.
    There are three steps:

    1. The variance is the delta method's. It is summed over the cells of the confusion matrix and
       not over classes, since one error counts against two classes.

    2. That variance knows only of errors that were seen. So the interval is shifted and widened as
       Wilson's is, by the effect of further pairs in the cells where they would matter most.

    3. The average is biased in small samples, so the interval is extended on the side where that
       bias puts the truth.
    """

    def sides(margins: Margins) -> Floats:
        return np.array([split(margins) for split in splits]).swapaxes(0, 1)

    hits, misses = sides(stats.margins)
    adds_hit, adds_miss = np.concatenate([split(_ROLES) for split in splits], axis=3)
    trials, in_proportion = hits + misses, adds_hit + adds_miss > 0
    cases = (np.array(stats.counted.margins)[:, None, None] * in_proportion).sum(axis=0)
    value = ratio(hits, trials)
    weights = _weights(value, np.where(_WEIGHTED, stats.support, 1))
    average, total = mean(value, weights), weights.sum(axis=-1, keepdims=True)
    slope = adds_hit * (1 - value) - adds_miss * value

    def effects(step: Floats | float) -> Floats:
        """The change in the average per unit of weight added in each role.

        It is measured over a step of the given size. A step of 0 gives the derivative.
        """
        on_value = (weights + step * _ADDS_WEIGHT) * slope
        on_value = ratio(on_value, trials + step * (adds_hit + adds_miss))
        effect = ratio(on_value + _ADDS_WEIGHT * (value - average[..., None]), total)
        return np.where(np.isnan(effect), 0, effect)

    # Step 1. Dividing by n - 1 and not n matters where many classes each have a few cases.
    small_sample = 1 + 1 / (cases - 1).clip(1)
    tp, fp, fn, tn = _beyond_tn(effects(0) * np.sqrt(small_sample))
    (index, variances), variance = cell_variances(stats), np.zeros(average.size)
    for start in range(0, len(variances), _CELLS_AT_ONCE):
        part = slice(start, start + _CELLS_AT_ONCE)
        row, actual, predicted = (axis[part] for axis in index)
        errors = fn[..., row, actual] + fp[..., row, predicted]
        terms = (tn[..., row] + np.where(actual == predicted, tp[..., row, actual], errors)) ** 2
        average_index = np.arange(average.size).reshape(average.shape)[..., row]
        variance += np.bincount(
            average_index.ravel(), (terms * variances[part]).ravel(), average.size
        )
    # A class with one case shows no variance, yet is the least certain. It gets the binomial
    # variance of the average, which is drawn towards a half as Wilson's centre is. A weighted
    # average already allows for it, through the variance of the class's weight.
    single_cases = ((cases == 1) & ~_WEIGHTED).sum(axis=-1)
    rate = (average * single_cases + Z**2 / 2) / (single_cases + Z**2)
    single_case_variance = ratio(single_cases * rate * (1 - rate), total[..., 0] ** 2)
    # A class with few cases might have had none, and then a macro average would be without it.
    by_luck = np.exp(-cases) * (value - average[..., None]) ** 2 * ~_WEIGHTED
    presence_variance = ratio(np.nansum(by_luck, axis=-1), total[..., 0] ** 2)
    wald_half_width = Z * np.sqrt(
        variance.reshape(average.shape) + single_case_variance + presence_variance
    )

    # Step 2. Wilson's interval in effect adds Z² / 2 cases on each side.
    weight = np.nan_to_num(next_weights(stats))[:, None, None]
    further = Z**2 / 2 * weight * effects(Z**2 * weight)
    down, up = (_largest(*_beyond_tn(sign * further)) for sign in (-1, 1))
    half_width = np.hypot(wald_half_width, up + down) + 0 * trials.sum(
        axis=-1
    )  # unknown if any class is
    # Where a few heavy pairs make the figure, the shift must not leave less than the plain width.
    low, high = (
        np.maximum(half_width + shift, wald_half_width) for shift in (down - up, up - down)
    )

    # Step 3. F1 from a few cases is biased low, and a precision that is weighted by those same
    # cases is biased high. Averaging over many classes shrinks the variance but not this bias,
    # which is the second-order term of the delta method.
    growth = ratio(adds_hit + adds_miss, trials)
    curvature = ratio(slope, trials) * (_ADDS_WEIGHT - weights * growth)
    class_bias = (_role_variances(stats)[:, None, None] * curvature).sum(axis=0) * small_sample
    bias = _BIAS_ALLOWANCE * ratio(np.nansum(class_bias, axis=-1), total[..., 0])
    return (average - low - bias.clip(0)).clip(0), (average + high - bias.clip(max=0)).clip(max=1)


def _role_variances(stats: WindowStats) -> Floats:
    """The variance of each class's TP, FP, FN and TN, along the first axis."""
    return np.array(moments(stats))[..., 1] if stats.adjusted_by else np.array(stats.margins)


def _beyond_tn(effects: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Rewrite the effects of the four roles so that a cell's effect is a short sum.

    A pair is a true negative of all classes but one or two. Returns the effects of TP, FP and FN in
    excess of a TN's, and then the effect of being a TN of every class.
    """
    tp, fp, fn, tn = effects
    return tp - tn, fp - tn, fn - tn, tn.sum(axis=-1)


def _largest(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    """The largest effect of any cell, from the result of `_beyond_tn`, and at least 0.

    An error is an FP of one class and an FN of another, so no matrix of all cells is needed.
    """
    best = tp.max(axis=-1, initial=-np.inf)
    for first, second in ((fp, fn), (fn, fp)) if tp.size else ():
        taken = np.arange(tp.shape[-1]) == first.argmax(axis=-1)[..., None]
        others = np.where(taken, -np.inf, second)
        best = np.maximum(best, first.max(axis=-1) + others.max(axis=-1))
    return np.asarray(tn + best).clip(0)
