"""When a feed of predictions or outcomes has had events, and so how long it may stay silent.

Time is cut into quarter hours, which are called slots here and are numbered from 1970. A gap is the
time from one slot that had events to the next.
"""

from functools import lru_cache

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from monitor.counting.counts.tiers import DAY, HOUR

SLOT = 900
"""In seconds. Stored calendars depend on it."""
MIN_SILENCE = float(HOUR)
"""No shorter silence is ever unusual."""
# The next three are in slots. A feed that is younger than `_LEARNING` may not have shown its
# weekend, or its second weekly batch, so it may be silent until it would have reached that age.
_WEEK, _LEARNING, _KEPT = 7 * DAY // SLOT, 10 * DAY // SLOT, 100 * DAY // SLOT
# A silence is unusual at this many times the usual longest gap.
_FACTOR = 2.5
# A few hours of each past week hold few gaps, and their longest may be short by chance. So a limit
# that rests on them is raised by this many times the feed's median gap.
_MEDIAN_GAPS = 15
# The usual longest gap is this quantile over the past weeks, so that one outage is not learned.
_QUANTILE = 0.8
# A backfill's rhythm is used once live events have come in this many slots.
_TRIAL_SLOTS = 4

Slots = NDArray[np.int64]


def slots_of(times: NDArray[np.float64]) -> Slots:
    """The distinct slots of some times, in order."""
    return np.unique(times // SLOT).astype(np.int64)


class Calendar(Struct, frozen=True, array_like=True):
    """The slots that had events, in the 100 days up to the latest of them."""

    last: int = 0
    bits: bytes = b""
    """One bit for each slot, going back from `last`."""

    @staticmethod
    def of(slots: Slots) -> "Calendar":
        """The calendar of some slots, which must be in order."""
        if not len(slots):
            return Calendar()
        ages = slots[-1] - slots[slots.searchsorted(slots[-1] - _KEPT) :]
        return Calendar(int(slots[-1]), np.packbits(np.bincount(ages) > 0).tobytes())

    @property
    def slots(self) -> Slots:
        """The slots that had events, in order."""
        ages = np.flatnonzero(np.unpackbits(np.frombuffer(self.bits, np.uint8)))
        return self.last - ages[::-1].astype(np.int64)


class Rhythm(Struct, frozen=True):
    """When one feed's events came."""

    live: Calendar = Calendar()
    """By their time of arrival."""
    backfilled: Calendar = Calendar()
    """By their own timestamps."""

    def with_arrival(self, now: float) -> "Rhythm":
        """The rhythm after a live event. Later slots, from a clock that was ahead, are dropped."""
        if (slot := int(now // SLOT)) == self.live.last and self.live.bits:
            return self
        earlier = self.live.slots
        return Rhythm(Calendar.of(np.append(earlier[earlier < slot], slot)), self.backfilled)

    def with_backfill(self, times: NDArray[np.float64]) -> "Rhythm":
        """The rhythm after some past events, which may come in any order."""
        return Rhythm(self.live, Calendar.of(np.union1d(self.backfilled.slots, slots_of(times))))

    def allowed_silence(self, start: float) -> float:
        """After how many seconds a silence that begins at `start` is far longer than usual."""
        return _allowed_silence(self, int(start // SLOT))


@lru_cache(1024)  # every evaluation during a silence asks the same
def _allowed_silence(rhythm: Rhythm, start: int) -> float:
    live, past = rhythm.live.slots, rhythm.backfilled.slots
    limit = _limit(live, start)
    # Events that were made all day long may be delivered in one nightly batch. So a backfill
    # stands in for a young live feed only while that feed behaves as the backfill would.
    if len(past) and len(live) >= _TRIAL_SLOTS and live[-1] - live[0] < _LEARNING:
        longest = int((gaps := np.diff(live)).argmax())
        if 2 * gaps[longest] <= _limit(past, int(live[longest])):
            limit = min(limit, _limit(past, start))
    return limit * SLOT


def _limit(slots: Slots, start: int) -> float:
    """How many slots of silence a feed is allowed, from the slot `start` on.

    The limit comes from the gaps that the same stretch of the week has had before. If it reaches
    into a night or a weekend, that gap raises it, but never above the limit for the whole week.
    """
    if len(slots) < 2:
        return _LEARNING
    first, last, gaps = int(slots[0]), int(slots[-1]), np.diff(slots)

    def usual_longest_gap(starts: range, length: float) -> float:
        """Over some stretches of time, the usual value of the longest gap that overlaps one."""
        begins = np.maximum(slots.searchsorted(starts) - 1, 0)
        ends = slots.searchsorted(np.array(starts) + length, "right")
        longest = [gaps[begin:end].max() for begin, end in zip(begins, ends, strict=True)]
        return float(np.quantile(longest, _QUANTILE, method="higher"))

    weeks = range(last - _WEEK, first - _WEEK, -_WEEK)
    whole_week = _FACTOR * usual_longest_gap(weeks, _WEEK)
    margin, limit = _MEDIAN_GAPS * float(np.median(gaps)), MIN_SILENCE / SLOT
    while limit < whole_week:
        same_times = range(first + (start - first) % _WEEK, last - int(limit), _WEEK)
        needed = _FACTOR * usual_longest_gap(same_times, limit) + margin if same_times else np.inf
        if needed <= limit:
            break
        limit = min(needed, whole_week)
    return max(limit, _LEARNING - (last - first))
