"""The usual range of a figure.

An interval says how far sampling alone could move a figure. Real figures also move with the day and
the season, and only their past shows by how much. Incidents are no part of what is usual.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from monitor.metrics.margins import Floats
from monitor.metrics.metric import Metric

PAST_WINDOWS = 20
"""The range is estimated from this many of the latest windows that were in no incident."""
MIN_WINDOWS = 5
WINDOWS_READ = 120
"""How many windows back those are looked for. A fall that lasts about this long becomes usual."""
# A window is part of an incident if it is this many standard deviations worse than the healthy
# level. With fewer windows than `_MIN_TO_TELL`, the level and the spread are too uncertain to tell.
_INCIDENT, _MIN_TO_TELL = 4, 10


def usual_range(
    past: Sequence[float | None] | Floats, metric: Metric, cases: Floats | None = None
) -> tuple[float, float] | None:
    """A 95% prediction interval for the next window's figure, from the last 20 in no incident.

    `past` has the figure in equal windows that do not overlap, oldest first, without the one to be
    judged. Undefined figures are skipped, and the result is None if fewer than 5 remain. `cases`
    has the number of cases in each window, so that sampling error in a small window is not taken
    for an incident.

    >>> from monitor.metrics.catalog import find
    >>> [round(end, 2) for end in usual_range([0.80, 0.82, None, 0.78, 0.81, 0.79], find("recall"))]
    [0.75, 0.85]
    """
    from scipy.special import stdtrit

    values = np.array(past, float)
    defined = ~np.isnan(values)
    sizes = np.full(len(values), np.inf) if cases is None else cases.clip(1)
    values, sizes = values[defined][-WINDOWS_READ:], sizes[defined][-WINDOWS_READ:]
    values = values[~_in_incident(values, sizes, metric)][-PAST_WINDOWS:]
    if (n := len(values)) < MIN_WINDOWS:
        return None
    mean = float(values.mean())
    radius = float(stdtrit(n - 1, 0.975) * values.std(ddof=1)) * math.sqrt(1 + 1 / n)
    least = -1.0 if metric.name in ("mcc", "kappa") else 0.0
    most = 1.0 if metric.unit == "ratio" or least < 0 else math.inf
    return max(mean - radius, least), min(mean + radius, most)


def _in_incident(values: Floats, sizes: Floats, metric: Metric) -> NDArray[np.bool_]:
    """The windows that are far worse than the healthy level, and those on each side of them."""
    if len(values) < _MIN_TO_TELL or metric.better == "neither":
        return np.zeros(len(values), bool)
    quality = values if metric.better == "higher" else -values
    level, oldest = np.median(quality), np.median(quality[:_MIN_TO_TELL])
    # The healthy level is normally the median. But an incident may fill most of the windows, and
    # then the oldest ones show the healthy level. Unlike a cycle or a drift, an incident begins
    # with one step down that is about as large as the whole gap.
    if 0 < oldest - level < 1.2 * (quality[:-2] - quality[2:]).max():
        level = oldest
    # The spread is the largest of three estimates, none of which an incident inflates, however deep
    # or long it is: from the better windows, from neighbouring windows, and from sampling error.
    of_better_windows = np.sqrt(np.mean((quality[quality >= level] - level) ** 2))
    of_neighbours = 1.05 * np.median(np.abs(np.diff(quality)))
    rate = min(abs(level), 1)
    of_sampling = np.sqrt((rate * (1 - rate) + 1 / sizes) / sizes)
    spread = np.maximum(of_sampling, max(of_better_windows, of_neighbours))
    low = quality < level - _INCIDENT * spread
    return np.asarray(np.convolve(low, np.ones(3), "same") > 0)
