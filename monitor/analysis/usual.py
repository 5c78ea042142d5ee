"""The usual range of a figure.

An interval says how far sampling alone could move a figure. Real figures also move with the day and
the season, and only their past shows by how much.
"""

import math
from collections.abc import Iterable
from statistics import fmean, stdev

from monitor.metrics.metric import Metric

PAST_WINDOWS = 20
MIN_WINDOWS = 5


def usual_range(past: Iterable[float | None], metric: Metric) -> tuple[float, float] | None:
    """Where the next window's figure lies 95 times in 100, judging by the last 20.

    `past` has the figure in equal windows that do not overlap, oldest first, without the one
    to be judged. Undefined figures are passed over, and fewer than 5 give None.

    >>> from monitor.metrics.catalog import find
    >>> [round(end, 2) for end in usual_range([0.80, 0.82, None, 0.78, 0.81, 0.79], find("recall"))]
    [0.75, 0.85]
    """
    from scipy.special import stdtrit

    values = [value for value in past if value is not None and not math.isnan(value)]
    values = values[-PAST_WINDOWS:]
    if (n := len(values)) < MIN_WINDOWS:
        return None
    radius = float(stdtrit(n - 1, 0.975)) * stdev(values) * math.sqrt(1 + 1 / n)
    least = -1.0 if metric.name in ("mcc", "kappa") else 0.0
    most = 1.0 if metric.unit == "ratio" or least < 0 else math.inf
    return max(fmean(values) - radius, least), min(fmean(values) + radius, most)
