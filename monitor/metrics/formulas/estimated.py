"""Estimated metrics of predictions with no outcome yet, from scores calibrated on past pairs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from monitor.counting.counts.bins import NO_SCORE
from monitor.events.vocabulary import AWAITING
from monitor.metrics.formulas.scored import all_nan
from monitor.metrics.histogram import MIDDLES, of_score, positive_code
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import WindowStats, cached_on_stats

BLIND_SPOT = (
    "It follows a shift in the inputs, but is blind to a change in how inputs relate to outcomes."
)


class _Expected(NamedTuple):
    """What the scores lead one to expect of the predictions that await an outcome, by slice."""

    tp: Floats
    """The expected true positives."""
    support: Floats
    """The expected actual positives."""
    predicted: Floats
    """The predicted positives."""
    cases: Floats
    """The number of predictions."""
    settled_pairs: int
    """How many past pairs the scores were calibrated on."""


def isotonic(hits: Floats, trials: Floats) -> Floats:
    """Isotonic regression: the non-decreasing rates that are nearest to `hits / trials`.

    This is the pool-adjacent-violators algorithm.
    """
    starts = np.arange(len(hits))
    while True:
        rates = np.add.reduceat(hits, starts) / np.add.reduceat(trials, starts)
        rises = rates[1:] > rates[:-1]
        if rises.all():
            return np.repeat(rates, np.diff(starts, append=len(hits)))
        starts = starts[np.append(True, rises)]


@cached_on_stats
def _expected(stats: WindowStats) -> _Expected | None:
    """Calibrate the scores on settled pairs, and apply that to the waiting predictions.

    Returns None if no scored prediction is waiting, or the settled pairs lack positives or
    negatives.
    """
    predictions = stats.with_unpaired.predictions
    if stats.settled is None or not predictions.bin.any():
        return None
    waiting = (predictions.actual == AWAITING) & (predictions.bin != NO_SCORE)
    if not waiting.any() or not (past := of_score(stats.settled)) or not past.minority[0]:
        return None
    rates = isotonic(past.positive[::-1], (past.positive + past.negative)[::-1])
    awaited = predictions.take(waiting)
    row, column, bins, weight = awaited.slice, awaited.column, awaited.bin, stats.sums(awaited)
    positives = weight * np.interp(MIDDLES[bins], MIDDLES[past.bin[::-1]], rates)
    flagged = column == positive_code(stats)
    tp, support, predicted, cases = (
        np.bincount(row, weights, len(stats.slices)).astype(np.float64)
        for weights in (positives * flagged, positives, weight * flagged, awaited.count)
    )
    return _Expected(tp, support, predicted, cases, int(np.sum(past.counts)))


def estimate_basis(stats: WindowStats) -> dict[str, Any] | None:
    """What the first slice's estimates rest on, or None if it has none."""
    if not (expected := _expected(stats)) or not expected.cases[0]:
        return None
    return {
        "predictions": int(expected.cases[0]),
        "settled_pairs": expected.settled_pairs,
        "blind_spot": BLIND_SPOT,
    }


def _estimate(
    name: str,
    fraction: Callable[[_Expected], tuple[Floats, Floats]],
    trials: Callable[[_Expected], Floats],
) -> Metric:
    return Metric(
        f"estimated_{name}",
        f"Estimated {name} of the predictions that await an outcome. {BLIND_SPOT}",
        lambda stats: (
            ratio(*fraction(expected)) if (expected := _expected(stats)) else all_nan(stats)
        ),
        per_class=False,
        cases=lambda stats: (
            trials(expected) if (expected := _expected(stats)) else np.zeros(len(stats.slices))
        ),
        scored=True,
        of_positive=True,
        learns_from_settled_pairs=True,
    )


METRICS = [
    _estimate(
        "precision",
        lambda expected: (expected.tp, expected.predicted),
        lambda expected: expected.predicted,
    ),
    _estimate(
        "recall",
        lambda expected: (expected.tp, expected.support),
        lambda expected: expected.support,
    ),
    _estimate(
        "f1",
        lambda expected: (2 * expected.tp, expected.support + expected.predicted),
        lambda expected: expected.support + expected.predicted - expected.tp,
    ),
]
