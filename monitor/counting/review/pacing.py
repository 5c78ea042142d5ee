"""Shares a day's reviews among its periods, which are spans of one or more whole hours in UTC.

A period's share of the reviews is its share of the day's traffic, as far as that can be foreseen
from the week before. However wrong the forecast, the day's running total stays within a tenth of
the budget of what the usual traffic would have drawn by that hour. So the day ends within a tenth
of its budget too.
"""

import math
from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from monitor.counting.counts.cells import EMPTY, Counts
from monitor.counting.counts.tiers import MINUTE
from monitor.counting.review.design import Design, Floats

LEEWAY = 0.1
DAYS_FORESEEN_FROM = 7
# With fewer cases in a period, priority sampling loses precision, and with one it has no bound.
_USUAL_SIZE, _LEAST_SIZE = 8, 2
_BATCH_SECONDS = 10 * MINUTE


class Period(Struct):
    """The predictions of one period, and how they are drawn."""

    design: Design
    arrived: float = 0.0
    """When its last prediction reached the monitor."""
    first: float = math.inf
    last: float = -math.inf
    """The times of its first and last predictions."""
    predictions: int = 0
    traffic: Counts = EMPTY
    """Its predictions by stratum, for as long as later periods learn from them."""
    drawn: int = 0
    cutoff: float = math.inf
    kept_below: float = math.inf
    """The rank below which its cases are kept. The cutoff can never rise above this."""


def hours_in_period(per_day: int) -> int:
    """How long a period is."""
    return next((n for n in (1, 2, 3, 4, 6, 8, 12) if per_day * n >= _USUAL_SIZE * 24), 24)


def size_of(periods: Mapping[int, Period], start: int, until: int, per_day: int) -> int:
    """How many cases to draw from the period that begins at the hour `start`.

    `periods` are by their first hour, counted from 1970. The period also gets the reviews of the
    silent hours after it, up to the hour `until`, so a daily batch gets the whole day's.
    """
    period, midnight = periods[start], start - start % 24
    earlier = [periods[hour] for hour in range(midnight, start) if hour in periods]
    spent, passed = sum(each.drawn for each in earlier), min(until - midnight, 24)
    if (usual := _usual_traffic(periods, midnight)) is None:
        first = min(hour for hour in range(midnight, start + 1) if hour in periods)
        # A first few minutes may be the day's only batch.
        is_batch = max(periods) == first and period.last - period.first < _BATCH_SECONDS
        size = per_day * (1 if is_batch else (midnight + passed - first) / 24) - spent
    else:
        foreseen = period.predictions + sum(e.predictions for e in earlier) + usual[passed:].sum()
        planned = per_day * usual[:passed].sum() / usual.sum() - spent
        leeway = LEEWAY * per_day
        size = np.clip(per_day * period.predictions / foreseen, planned - leeway, planned + leeway)
    return max(round(size), _LEAST_SIZE)


def _usual_traffic(periods: Mapping[int, Period], midnight: int) -> Floats | None:
    """The mean predictions in each hour of the day in the week before, if there were any."""
    hours = np.arange(midnight - 24 * DAYS_FORESEEN_FROM, midnight)
    made = np.array([periods[h].predictions if h in periods else 0 for h in hours.tolist()], float)
    if not made.any():
        return None
    # Nothing is known of the hours before the first prediction. They are taken to be average.
    days_seen = (hours >= min(periods)).reshape(-1, 24).sum(axis=0)
    usual = made.reshape(-1, 24).sum(axis=0) / days_seen.clip(min=1)
    return np.asarray(np.where(days_seen, usual, usual[days_seen > 0].mean()))
