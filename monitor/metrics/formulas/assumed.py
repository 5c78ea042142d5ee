"""What `outcomes.assume` says, and how much of a window rests on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.counting.counts.changes import AS_PREDICTED
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import WindowStats


class Assumption(NamedTuple):
    """A prediction that has had no outcome for `after` seconds is assumed to be `actual`."""

    actual: str
    after: float
    when_predicted: list[str]
    """The predicted classes for which the assumption is made. Empty means all of them."""

    def covers(self, classes: Sequence[str]) -> NDArray[np.bool_]:
        """For each of the given predicted classes, whether the assumption is made."""
        return np.isin(classes, self.when_predicted or classes)

    def cells(self, classes: Sequence[str]) -> NDArray[np.bool_]:
        """By actual and predicted class, whether assumed outcomes count there."""
        if self.actual == AS_PREDICTED:
            return np.diag(self.covers(classes))
        return np.outer(np.isin(classes, self.actual), self.covers(classes))


def _assumed_share(stats: WindowStats) -> Floats:
    pairs = stats.paired
    return ratio(np.bincount(pairs.slice, pairs.count * pairs.assumed, stats.shape[0]), stats.pairs)


METRICS = [
    Metric(
        "assumed_share",
        "Share of pairs whose outcome is assumed from silence.",
        _assumed_share,
        per_class=False,
        better="neither",
        can_be_withheld=False,
    )
]
