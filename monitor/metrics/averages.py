"""Macro and weighted averages of a per-class proportion, and their 95% intervals."""

from collections.abc import Callable

import numpy as np

from monitor.metrics.intervals import Z, cell_variances, next_weights
from monitor.metrics.margins import Floats, Margins, ratio
from monitor.metrics.window_stats import WindowStats

Pair = tuple[Floats, Floats]
Split = Callable[[Margins], Pair]
"""The successes and the failures of a proportion, each a sum of margins."""
_ONE_OF_EACH = Margins(*np.eye(4)[:, :, None, None])
_IN_SUPPORT = _ONE_OF_EACH.tp + _ONE_OF_EACH.fn


def mean(values: Floats, weights: Floats | float = 1.0) -> Floats:
    """The weighted mean over classes, leaving out those that are undefined."""
    defined = ~np.isnan(values)
    return ratio(
        np.where(defined, values * weights, 0).sum(axis=1), (defined * weights).sum(axis=1)
    )


def by_support(values: Floats, support: Floats) -> Floats:
    """The mean in which each class counts by its support."""
    # Where the defined classes have no support between them, they count equally, as in sklearn.
    found = mean(values, support)
    return np.where(np.isnan(found) & ~np.isnan(support).any(axis=1), mean(values), found)


def interval(s: WindowStats, split: Split, average: Floats, weighted: bool) -> Pair:
    """The interval of the `average` of a proportion over classes.

    The variance is the delta method's, summed over cells, since one error counts against two
    classes. It knows only errors that were seen, so the interval is then shifted and widened as
    Wilson's is, by what a further pair would do in the cells where it mattered most.
    """
    hits, misses = split(s.margins)
    whole, (more_hits, more_misses) = hits + misses, split(_ONE_OF_EACH)
    value = ratio(hits, whole)
    weights = np.where(whole > 0, s.support if weighted else 1, 0)
    share = ratio(1, weights.sum(axis=1, keepdims=True))
    # These have a first axis for TP, FP, FN and TN: what one more of each does to the average.
    change = weights * share * (more_hits * (1 - value) - more_misses * value)
    reweighing = _IN_SUPPORT * share * (value - average[:, None]) if weighted else 0

    # Dividing by n - 1 for n matters where there are many classes, each with a few cases.
    cases = np.add(*split(s.counted.margins)).clip(2)
    tp, fp, fn, tn = _beyond_tn(ratio(change, whole) * np.sqrt(cases / (cases - 1)) + reweighing)
    (row, actual, predicted), variances = cell_variances(s)
    slopes = tn[row] + np.where(
        actual == predicted, tp[row, actual], fn[row, actual] + fp[row, predicted]
    )
    variance = np.bincount(row, slopes**2 * variances, len(average))

    weight = next_weights(s)
    grown = whole + Z**2 * weight * (more_hits + more_misses)
    further = weight * (ratio(change, grown) + reweighing)
    down, up = (_largest(*_beyond_tn(sign * further)) * Z**2 / 2 for sign in (-1, 1))
    half = np.sqrt(Z**2 * variance + (up + down) ** 2)
    # Where a few heavy pairs make the figure, the shift must not leave less than the plain width.
    low, high = (np.maximum(half + by, Z * np.sqrt(variance)) for by in (down - up, up - down))
    return (average - low).clip(0), (average + high).clip(max=1)


def _beyond_tn(effects: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """A pair's effect as a true negative of every class, last, and what each other role adds."""
    tp, fp, fn, tn = np.where(np.isnan(effects), 0, effects)
    return tp - tn, fp - tn, fn - tn, tn.sum(axis=1)


def _largest(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    """The largest effect of any cell, without building the matrix."""
    best = tp.max(axis=1, initial=-np.inf)
    for first, second in ((fp, fn), (fn, fp)) if tp.size else ():
        taken = np.arange(tp.shape[1]) == first.argmax(axis=1)[:, None]
        best = np.maximum(best, first.max(axis=1) + np.where(taken, -np.inf, second).max(axis=1))
    return np.asarray(tn + best).clip(0)
