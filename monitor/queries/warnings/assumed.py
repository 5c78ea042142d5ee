"""The doubt that acting on a prediction prevents the outcome that would have shown it right."""

import numpy as np

from monitor.core.errors import quoted
from monitor.metrics.corrections import readings
from monitor.metrics.window_stats import Doubt, WindowStats
from monitor.queries.warnings.scope import Scope

_MIN_ASSUMED, _MAX_REAL = 30, 0.01


def assumed_all_wrong(scope: Scope) -> Doubt | None:
    """Whether a predicted class hardly ever has a real outcome, and is assumed to be wrong.

    A payment that is blocked gets no chargeback, so silence about it says nothing.
    """
    if not scope.model or not scope.model.config.outcomes.assume or scope.stats.multilabel:
        return None
    lifetime_stats = scope.lifetime_stats
    pairs = lifetime_stats.paired
    wrong = lifetime_stats.by_cell(pairs.count * (pairs.assumed & (pairs.actual != pairs.column)))[
        0
    ].sum(0)
    real = lifetime_stats.by_cell(pairs.count * ~pairs.assumed)[0].sum(axis=0)
    if not (never_confirmed := (wrong >= _MIN_ASSUMED) & (real < _MAX_REAL * wrong)).any():
        return None
    name = quoted(lifetime_stats.classes.names[int(np.argmax(never_confirmed))])
    message = (
        f"Hardly any prediction of {name} has had a real outcome, so `outcomes.assume` counts them "
        "all as wrong. If acting on them prevents their outcomes, as blocking a payment does, list "
        "only the other classes under `assume.when_predicted`, and review some of these."
    )

    def read(stats: WindowStats) -> list[WindowStats]:
        right = readings.all_right(np.nan_to_num(stats.predicted) * never_confirmed)
        return [stats, readings.with_outcomes(stats, right, kept=1.0 - never_confirmed)]

    return Doubt("assumed_all_wrong", message, read)
