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
    """By slice: expected true and actual positives, predicted positives, and all predictions."""

    tp: Floats
    support: Floats
    predicted: Floats
    cases: Floats
    settled_pairs: int


def isotonic(hits: Floats, trials: Floats) -> Floats:
    """The rates nearest to `hits / trials` that never fall: pool adjacent violators."""
    starts = np.arange(len(hits))
    while True:
        rates = np.add.reduceat(hits, starts) / np.add.reduceat(trials, starts)
        rises = rates[1:] > rates[:-1]
        if rises.all():
            return np.repeat(rates, np.diff(starts, append=len(hits)))
        starts = starts[np.append(True, rises)]


@cached_on_stats
def _expected(s: WindowStats) -> _Expected | None:
    found = s.with_unpaired.predictions
    if s.settled is None or not found.bin.any():
        return None
    waiting = (found.actual == AWAITING) & (found.bin != NO_SCORE)
    if not waiting.any() or not (past := of_score(s.settled)) or not past.minority[0]:
        return None
    rates = isotonic(past.positive[::-1], (past.positive + past.negative)[::-1])
    own = found.take(waiting)
    row, column, bins, weight = own.slice, own.column, own.bin, s.sums(own)
    positives = weight * np.interp(MIDDLES[bins], MIDDLES[past.bin[::-1]], rates)
    flagged = column == positive_code(s)
    tp, support, predicted, cases = (
        np.bincount(row, weights, len(s.slices)).astype(np.float64)
        for weights in (positives * flagged, positives, weight * flagged, own.count)
    )
    return _Expected(tp, support, predicted, cases, int(np.sum(past.counts)))


def estimate_basis(stats: WindowStats) -> dict[str, Any] | None:
    """What the first slice's estimates rest on, or None if it has none."""
    if not (found := _expected(stats)) or not found.cases[0]:
        return None
    return {
        "predictions": int(found.cases[0]),
        "settled_pairs": found.settled_pairs,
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
        lambda s: ratio(*fraction(found)) if (found := _expected(s)) else all_nan(s),
        per_class=False,
        cases=lambda s: trials(found) if (found := _expected(s)) else np.zeros(len(s.slices)),
        scored=True,
        of_positive=True,
        learns_from_settled_pairs=True,
    )


METRICS = [
    _estimate("precision", lambda x: (x.tp, x.predicted), lambda x: x.predicted),
    _estimate("recall", lambda x: (x.tp, x.support), lambda x: x.support),
    _estimate(
        "f1",
        lambda x: (2 * x.tp, x.support + x.predicted),
        lambda x: x.support + x.predicted - x.tp,
    ),
]
