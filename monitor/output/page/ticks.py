"""Ticks for a chart's axes: round numbers and round times, with their labels."""

import math
from datetime import UTC, datetime

_DAY = 86400
# The distances between ticks to choose from.
_SECOND_STEPS = (1, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_DAY_STEPS = (1, 2, 4, 7, 14)
_MONTH_STEPS = (1, 2, 3, 6, 12, 24, 60, 120, 600, 1200)
_MAX_TIME_STEPS = 4.5  # across the axis, which makes at most five ticks


def of_numbers(low: float, high: float) -> dict[float, str]:
    """At most six multiples of a round step.

    >>> list(of_numbers(0.55, 0.85).values())
    ['0.6', '0.7', '0.8']
    """
    least_step = (high - low) / 5
    unit = 10.0 ** math.floor(math.log10(least_step))
    step = next(n * unit for n in (1, 2, 2.5, 5, 10) if n * unit >= least_step)
    return {place: f"{place:,.10g}" for place in _multiples(low, high, step)}


def of_times(start: float, end: float) -> dict[float, str]:
    """Round times between two Unix times, labelled in UTC. Midnight has its date.

    >>> list(of_times(60_000, 130_000).values())
    ['18:00', 'Jan 2', '06:00', '12:00']
    """
    least_step = (end - start) / _MAX_TIME_STEPS
    steps = (*_SECOND_STEPS, *(days * _DAY for days in _DAY_STEPS))
    step = next((seconds for seconds in steps if seconds >= least_step), None)
    if step:
        return {time: _label(time, step) for time in _multiples(start, end, step)}
    months = next((n for n in _MONTH_STEPS if n * 30.5 * _DAY >= least_step), _MONTH_STEPS[-1])
    # Months differ in length, so these ticks are counted in months since the year 0.
    first, last = (12 * utc(time).year + utc(time).month - 1 for time in (start, end))
    numbers = range((first // months + 1) * months, last + 1, months)
    dates = (datetime(n // 12, n % 12 + 1, 1, tzinfo=UTC) for n in numbers)
    return {date.timestamp(): f"{date:%b %Y}" for date in dates}


def utc(time: float) -> datetime:
    """Unix seconds as a date."""
    return datetime.fromtimestamp(time, UTC)


def time_text(time: float) -> str:
    """A moment in UTC, without the zeros that it ends in.

    >>> time_text(86400), time_text(90_000)
    ('1970-01-02', '1970-01-02 01:00')
    """
    text = f"{utc(time):%Y-%m-%d %H:%M:%S}".removesuffix(":00")
    return text.removesuffix(" 00:00")


def _multiples(low: float, high: float, step: float) -> list[float]:
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _label(time: float, step: int) -> str:
    date = utc(time)
    if time % _DAY == 0:
        return f"{date:%b} {date.day}"
    return f"{date:%H:%M:%S}" if step < 60 else f"{date:%H:%M}"
