"""The widths of history's buckets, and how a span of time is made of them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

MINUTE, HOUR, DAY = WIDTHS = 60, 3600, 86400
MAX_KEEP = 36500.0 * DAY


class Tiers(NamedTuple):
    """The Unix second from which history has buckets of each width, up to the present."""

    minutes: int
    hours: int
    days: int

    @classmethod
    def at(cls, now: float, keep: float) -> "Tiers":
        """The tiers of a history that is kept for `keep` seconds."""
        days = _floor(now - keep, DAY)
        return cls(
            max(_floor(now - 2 * DAY, HOUR), days), max(_floor(now - 35 * DAY, DAY), days), days
        )

    def begin(self, width: int) -> int:
        """From when there are buckets of one width."""
        return self[WIDTHS.index(width)]

    def finest(self, time: float) -> int:
        """The width of the finest bucket that holds a time."""
        return MINUTE if time >= self.minutes else HOUR if time >= self.hours else DAY

    def floor(self, time: float, width: int = MINUTE) -> int:
        """The last boundary at or before a time, of buckets at least `width` wide."""
        return max(_floor(time, max(width, self.finest(time))), self.days)

    def ceil(self, time: float, width: int = MINUTE) -> int:
        """The first boundary at or after a time."""
        return max(-_floor(-time, max(width, self.finest(time))), self.days)


def cover(start: int, end: int, tier: int = 2) -> Iterator[tuple[int, range]]:
    """Cover the time between two bucket edges with the fewest buckets.

    Yields a width and a range of bucket numbers for each run. `tier` indexes the widest of `WIDTHS`
    to use.
    """
    width = WIDTHS[tier]
    first, last = -(-start // width), end // width
    if first < last:
        yield width, range(first, last)
    rest = [(start, first * width), (last * width, end)] if first < last else [(start, end)]
    for span in rest:
        if span[0] < span[1]:
            yield from cover(*span, tier - 1)


def _floor(time: float, width: int) -> int:
    return math.floor(time / width) * width
