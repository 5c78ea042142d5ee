"""Metrics of the money or size at stake, beside those that count cases."""

from dataclasses import replace

import numpy as np

from monitor.metrics.formulas.averages import Pair, Split
from monitor.metrics.formulas.counted import PRECISION, RECALL
from monitor.metrics.intervals import moments, weighted_wilson
from monitor.metrics.margins import Floats, ratio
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


def _share_interval(successes: Floats, failures: Floats) -> Pair:
    """The 95% interval of a share of amounts, from the moments that `weighted_wilson` takes.

    Amounts are so skewed that a side which has not yet had a large one looks both smaller and surer
    than it is. So each end allows for one more large case against it, as Fay and Feuer's interval
    for weighted counts does. A large case is the mean amount, with each weighed by itself.
    """
    both = successes + failures
    large = np.nan_to_num(ratio(both[..., 1], both[..., 0]))
    one_more = np.stack([large, large**2, 0 * large, 0 * large], axis=-1)
    low, high = weighted_wilson(successes, failures)
    return (
        np.minimum(low, weighted_wilson(successes, failures + one_more)[0]),
        np.maximum(high, weighted_wilson(successes + one_more, failures)[1]),
    )


def _of_amounts(metric: Metric, name: str, text: str, split: Split | None = None) -> Metric:
    """A per-class metric with each pair weighed by its amount. A share has a `split`."""

    def formula(s: WindowStats) -> Floats:
        return metric.formula(_by_amount(s)) if s.has_amount else _absent(s)

    def interval(s: WindowStats) -> Pair:
        assert split
        if not s.has_amount:
            return _absent(s), _absent(s)
        return _share_interval(*split(moments(_by_amount(s))))

    ends = interval if split else None
    return replace(metric, name=name, help=text, formula=formula, interval=ends, needs="amount")


METRICS = [
    _of_amounts(
        RECALL,
        "amount_recall",
        "Share of the class's actual amount that was found.",
        lambda m: (m.tp, m.fn),
    ),
    _of_amounts(
        PRECISION,
        "amount_precision",
        "Share of the amount predicted as the class that was of it.",
        lambda m: (m.tp, m.fp),
    ),
    _of_amounts(
        replace(RECALL, formula=_missed, better="lower", unit="total"),
        "amount_missed",
        "Total amount of the class's cases that were predicted otherwise.",
    ),
]
