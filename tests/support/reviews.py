"""Simulated windows with a known truth, many at once: each trial is a slice of one window."""

import numpy as np

from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import cells
from monitor.events.vocabulary import AWAITING, FIRST_CLASS
from monitor.metrics.corrections.sampling import Sampling
from monitor.metrics.window_stats import Classes, WindowStats


def confusions(shares, recalls):
    """The probability of each cell. A class's errors go to the others by their shares."""
    shares, recalls = np.broadcast_arrays(np.divide(shares, np.sum(shares)), recalls)
    others = shares * (1 - np.eye(len(shares)))
    errors = others / others.sum(axis=1, keepdims=True) * (1 - recalls)[:, None]
    return (errors + np.diag(recalls)) * shares[:, None]


def _stats(size, trials, trial, actual, predicted, counts, sums=None, **options):
    keys = cells.cell(actual, predicted + FIRST_CLASS) | trial << cells.SLICE_BIT
    classes = Classes(tuple(map(str, range(size))), tuple(range(FIRST_CLASS, FIRST_CLASS + size)))
    contents = Contents((cells.gather(keys, counts, sums),))
    return WindowStats(contents, classes, range(trials), **options)


def of_matrices(matrices, awaiting=None):
    """Counted matrices. With `awaiting` by trial and predicted class, they are a review sample."""
    trials, size, _ = matrices.shape
    codes, options = np.arange(size) + FIRST_CLASS, {}
    if awaiting is not None:
        matrices, codes = np.hstack([matrices, awaiting[:, None]]), np.append(codes, AWAITING)
        options = {"adjustments": (Sampling(),)}
    trial, actual, predicted = index = matrices.nonzero()
    return _stats(size, trials, trial, codes[actual], predicted, matrices[index], **options)


def drawn(random, truth, predictions, trials):
    """A matrix for each trial."""
    return random.multinomial(predictions, truth.ravel(), trials).reshape(trials, *truth.shape)


def reviewed(random, truth, predictions, rates, trials):
    """Each predicted class is reviewed at its own rate, and the model has `sampled_by`."""
    made = drawn(random, truth, predictions, trials)
    seen = random.binomial(made, rates)
    return of_matrices(seen, (made - seen).sum(axis=1))


def of_rows(trials, trial, actual, predicted, **values):
    """Pairs of the classes 0 and 1, each with a `weight`, an `amount` or both."""
    options = {"summed": "weight" if "weight" in values else "count"}
    rows = (trial, actual + FIRST_CLASS, predicted, np.ones(len(trial), np.int64))
    return _stats(2, trials, *rows, cells.terms(values), has_amount="amount" in values, **options)


def true_value(metric, truth):
    """The metric of the whole population."""
    return metric.formula(of_matrices(np.rint(truth * 1e12).astype(np.int64)[None]))[0]


def coverage(metric, stats, true):
    """The share of trials whose interval holds the truth, of those that have an interval.

    Also its mean width, over that of the middle 95% of the figures. Per class, it is class 1's.
    """
    found = np.array([metric.formula(stats), *metric.interval(stats)])
    if metric.per_class:
        found, true = found[..., 1], true[1] if np.ndim(true) else true
    value, low, high = found[:, ~np.isnan(found[0])]
    spread = np.ptp(np.quantile(value, [0.025, 0.975]))
    return np.mean((low <= true) & (true <= high)), np.mean(high - low) / spread
