"""How often the model gave no answer."""

import numpy as np

from monitor.counting.counts.changes import UNANSWERED
from monitor.metrics.intervals import wilson
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import WindowStats


def unanswered_and_all(stats: WindowStats) -> tuple[Floats, Floats]:
    """By slice: the number of blank predictions, and of all predictions including the blank."""
    answered = stats.whole.prediction_counts.sum(axis=1)
    if stats.multilabel:
        return answered * np.nan, answered
    blank = stats.cells(UNANSWERED)
    unanswered = np.bincount(blank.slice, blank.count, stats.shape[0]).astype(np.float64)
    return unanswered, unanswered + answered


METRICS = [
    Metric(
        "unanswered_share",
        "Share of predictions that the model left blank.",
        lambda stats: ratio(*unanswered_and_all(stats)),
        per_class=False,
        better="lower",
        interval=lambda stats: wilson(*unanswered_and_all(stats)),
        cases=lambda stats: unanswered_and_all(stats)[1],
        multilabel=False,
        can_be_withheld=False,
    )
]
