"""The cells of the confusion matrix that took a larger share of their actual class."""

from statistics import NormalDist

import numpy as np

from monitor.metrics.margins import ratio
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis.contrast import MIN_CASES, LogOdds, signed_root_g
from monitor.queries.analysis.explanation import Confusion
from monitor.queries.analysis.measure import Measure

MAX_CONFUSIONS = 5
# The chance of listing any confusion that did not really grow.
_ALPHA = 0.025


def grown(before: WindowStats, after: WindowStats, measure: Measure) -> tuple[Confusion, ...]:
    """The confusions that grew significantly, ordered by the extra errors that they caused.

    A confusion is an off-diagonal cell of the confusion matrix, as a share of its actual class.
    Only those that the measure counts as errors are considered. `before` and `after` hold one slice
    each.
    """
    names, matrices = before.classes.names, (before.matrix(), after.matrix())
    cases = [matrix.sum(axis=1) for matrix in matrices]
    actual, predicted = np.nonzero(matrices[1])
    wanted = (actual != predicted) & (np.minimum(*cases)[actual] >= MIN_CASES)
    if measure.metric.per_class:
        class_index, errors = before.classes.index(measure.class_name), measure.errors
        is_miss = (actual == class_index) & errors.of_actual
        is_false_positive = (predicted == class_index) & errors.of_predicted
        wanted &= is_miss | is_false_positive
    actual, predicted = actual[wanted], predicted[wanted]

    shares = [ratio(m[actual, predicted], m.sum(axis=1)[actual]) for m in matrices]
    growth = signed_root_g(
        *(LogOdds.of(1 - s, n[actual]) for s, n in zip(shares, cases, strict=True))
    )
    extra = (shares[1] - shares[0]) * after.support[0, actual]
    beyond_chance = growth > -NormalDist().inv_cdf(_ALPHA / max(len(actual), 1))
    ranked = [i for i in np.argsort(-extra, kind="stable") if beyond_chance[i] and extra[i] > 0]
    return tuple(
        Confusion(
            names[actual[i]],
            names[predicted[i]],
            float(shares[0][i]),
            float(shares[1][i]),
            round(extra[i]),
        )
        for i in ranked[:MAX_CONFUSIONS]
    )
