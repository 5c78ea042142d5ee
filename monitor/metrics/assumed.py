"""How much of a window rests on `outcomes.assume`."""

import numpy as np

from monitor.metrics.margins import Floats, ratio
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import WindowStats


def _assumed_share(s: WindowStats) -> Floats:
    found = s.paired
    return ratio(np.bincount(found.slice, found.count * found.assumed, s.shape[0]), s.pairs)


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
