"""Metrics in which each case is weighted by its amount, such as the money at stake."""

from dataclasses import replace

import numpy as np

from monitor.metrics.formulas.averages import Pair, Split
from monitor.metrics.formulas.counted import PRECISION, RECALL
from monitor.metrics.intervals import moments, weighted_wilson
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import WindowStats, cached_on_stats


@cached_on_stats
def _by_amount(stats: WindowStats) -> WindowStats:
    return stats.with_same_cells(summed="amount")


def _absent(stats: WindowStats) -> Floats:
    return np.full(stats.shape, np.nan)


def _missed(stats: WindowStats) -> Floats:
    """The total amount of each class's false negatives."""
    # Pairs that all lack an amount must not read as nothing missed.
    lacking = (stats.support.sum(axis=1) == 0) & (stats.pairs > 0)
    return np.where(lacking[:, None], np.nan, stats.fn)


def _share_interval(successes: Floats, failures: Floats) -> Pair:
    """The 95% interval of a share of amounts, from the moments that `weighted_wilson` takes.

    Amounts are so skewed that a total which has not yet had a large case looks both smaller and
    more certain than it is. So each end of the interval allows for one more large case that counts
    against it, as Fay and Feuer's interval for weighted counts does. The size of a large case is
    the size-weighted mean amount, Σw² / Σw.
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
    """A per-class metric with each pair weighted by its amount.

    For a proportion, `split` gives the successes and failures from which its interval is found.
    """

    def formula(stats: WindowStats) -> Floats:
        return metric.formula(_by_amount(stats)) if stats.has_amount else _absent(stats)

    def interval(stats: WindowStats) -> Pair:
        assert split
        if not stats.has_amount:
            return _absent(stats), _absent(stats)
        return _share_interval(*split(moments(_by_amount(stats))))

    ends = interval if split else None
    return replace(metric, name=name, help=text, formula=formula, interval=ends, needs="amount")


METRICS = [
    _of_amounts(
        RECALL,
        "amount_recall",
        "Share of the class's actual amount that was found.",
        lambda margins: (margins.tp, margins.fn),
    ),
    _of_amounts(
        PRECISION,
        "amount_precision",
        "Share of the amount predicted as the class that was of it.",
        lambda margins: (margins.tp, margins.fp),
    ),
    _of_amounts(
        replace(RECALL, formula=_missed, better="lower", unit="total"),
        "amount_missed",
        "Total amount of the class's cases that were predicted otherwise.",
    ),
]
