"""Metrics of the money or size at stake, beside those that count cases."""

from dataclasses import replace

import numpy as np

from monitor.metrics.counted import PRECISION, RECALL
from monitor.metrics.margins import Floats
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import WindowStats, cached_on_stats


@cached_on_stats
def _by_amount(s: WindowStats) -> WindowStats:
    return s.with_same_cells(summed="amount")


def _absent(s: WindowStats) -> Floats:
    return np.full(s.shape, np.nan)


def _missed(s: WindowStats) -> Floats:
    # Pairs that all lack an amount must not read as nothing missed.
    lacking = (s.support.sum(axis=1) == 0) & (s.pairs > 0)
    return np.where(lacking[:, None], np.nan, s.fn)


def _of_amounts(metric: Metric, name: str, text: str) -> Metric:
    """A per-class metric with each pair weighed by its amount."""

    def formula(s: WindowStats) -> Floats:
        return metric.formula(_by_amount(s)) if s.has_amount else _absent(s)

    def interval(s: WindowStats) -> tuple[Floats, Floats]:
        assert metric.interval
        return metric.interval(_by_amount(s)) if s.has_amount else (_absent(s), _absent(s))

    ends = metric.interval and interval
    return replace(metric, name=name, help=text, formula=formula, interval=ends, needs="amount")


METRICS = [
    _of_amounts(RECALL, "amount_recall", "Share of the class's actual amount that was found."),
    _of_amounts(
        PRECISION, "amount_precision", "Share of the amount predicted as the class that was of it."
    ),
    _of_amounts(
        replace(RECALL, formula=_missed, better="lower", unit="total", interval=None),
        "amount_missed",
        "Total amount of the class's cases that were predicted otherwise.",
    ),
]
