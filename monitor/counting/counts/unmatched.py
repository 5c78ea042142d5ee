"""A record over time of how many outcomes arrived, and how many found no prediction.

An outcome that comes before its prediction is held until that comes or the horizon passes.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

# A period is as long as this share of its age at most, so years of them number under a hundred.
_WIDTH_BY_AGE = 0.25
_SHORTEST_PERIOD = 60.0

HeldChange = tuple[float, int, int]
"""When some outcomes arrived, their class's code, and the change in how many of them are held."""


class Period(NamedTuple):
    """The outcomes that arrived from `start` to `end`."""

    start: float
    end: float
    outcomes: int
    """How many ids got their first outcome, whether or not it found a prediction."""
    unmatched: dict[int, int]
    """By class code, the outcomes that are still held or were dropped at the horizon."""
    early: int = 0
    """How many outcomes were held and then matched, when their prediction came."""
    early_seconds: float = 0.0
    """How long those were held, in all."""

    @property
    def unmatched_by_class(self) -> dict[int, int]:
        """The counts of `unmatched` that are above zero.

        A count goes below zero when an outcome matches that was held before periods were recorded.
        """
        return {code: count for code, count in self.unmatched.items() if count > 0}

    def plus(self, later: "Period") -> "Period":
        """This period and a later one together."""
        unmatched = Counter(self.unmatched)
        unmatched.update(later.unmatched)
        return Period(
            self.start,
            max(self.end, later.end),
            self.outcomes + later.outcomes,
            {code: count for code, count in unmatched.items() if count},
            self.early + later.early,
            self.early_seconds + later.early_seconds,
        )


def record(periods: list[Period], now: float, outcomes: int, held: Sequence[HeldChange]) -> None:
    """Add a batch's outcomes, and its changes to the held ones, to `periods` in place."""
    if not periods or now >= periods[-1].start + _SHORTEST_PERIOD:
        periods[:] = [*_coarsened(periods, now), Period(now, now, 0, {})]
    last = periods[-1]
    periods[-1] = last._replace(end=max(last.end, now), outcomes=last.outcomes + outcomes)
    by_arrival: dict[float, Counter[int]] = {}
    for arrived, code, change in held:
        by_arrival.setdefault(arrived, Counter())[code] += change
    for arrived, changes in by_arrival.items():
        index = max(0, bisect_right(periods, arrived, key=attrgetter("start")) - 1)
        early = max(0, -changes.total())
        change_to_period = Period(arrived, arrived, 0, changes, early, early * (now - arrived))
        periods[index] = periods[index].plus(change_to_period)


def _coarsened(periods: Sequence[Period], now: float) -> list[Period]:
    """Merge neighbouring periods that are short for their age."""
    merged: list[Period] = []
    for period in periods:
        if merged and period.end - merged[-1].start < _WIDTH_BY_AGE * (now - period.end):
            merged[-1] = merged[-1].plus(period)
        else:
            merged.append(period)
    return merged
