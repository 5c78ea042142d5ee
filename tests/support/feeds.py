"""The times of events, for feeds with different rhythms."""

import numpy as np

from monitor.counting.counts.tiers import DAY, HOUR

WEEK = 7 * DAY
MONDAY = 2811.0 * WEEK + 4 * DAY  # midnight, a few days after `alerting.START`


def every(seconds, weeks):
    return MONDAY + np.arange(0, weeks * WEEK, seconds)


def is_office_hours(times):
    """From 9 to 17 on weekdays."""
    return ((times - MONDAY) // DAY % 7 < 5) & (times % DAY >= 9 * HOUR) & (times % DAY < 17 * HOUR)


def in_office_hours(times):
    return times[is_office_hours(times)]
