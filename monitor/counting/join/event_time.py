"""The join for a replay, in which each row of a batch arrives at its own timestamp."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from heapq import heappop, heappush
from typing import Any

import numpy as np

from monitor.core.clock import Clock
from monitor.counting.counts.changes import Changes
from monitor.counting.join import payload
from monitor.counting.join.joined import Joined
from monitor.counting.join.joiner import Joiner
from monitor.counting.join.matcher import Entry, Matcher

ARRIVAL = "arrival"
"""The column of `Changes.optional` with the time at which a live service would make each change."""


class _TimedMatcher(Matcher):
    """A matcher whose clock is set for each event, and which notes when each change was made."""

    def __init__(self, joiner: Joiner) -> None:
        super().__init__(
            joiner.horizon, joiner.assumption, Clock(), joiner.hidden_slices, joiner.precedence
        )
        self._keep_ids = joiner.keep_ids
        self._events: list[tuple[float, str, int]] = []

    def begin(self, time: float, id: str) -> None:
        """Set the time, and the id that the changes from here on are about."""
        self._now = self._arrival = time
        self._events.append((time, id, len(self.changes)))

    def joined(self) -> Joined:
        """All that it has collected, with the `ARRIVAL` of each change."""
        joined = Joined.of(self)
        if changes := joined.changes:
            times, ids, starts = zip(*self._events, strict=True)
            sizes = np.diff(starts, append=len(changes))
            changes.optional[ARRIVAL] = np.repeat(times, sizes)
            if self._keep_ids:
                changes.optional["id"] = np.array(ids, object).repeat(sizes)
        return joined


class EventTimeJoiner(Joiner):
    """A joiner for rows that come oldest first. It holds its ids in memory, not in the store.

    A batch gives the changes that `Joiner` makes of the same rows one at a time, in the same order.
    They include the assumptions and expiries that fall due between the rows.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._entries: dict[str, Entry] = {}
        self._deadlines: list[tuple[float, float, str]] = [(math.inf, 0, "")]
        """A heap of each deadline, with the time of the row that set it, and that row's id."""
        self._fallen_due = _TimedMatcher(self)
        self._due_sequence = 0
        """Numbers what falls due. It counts down from 0, to keep clear of the rows' numbers."""

    def join_batch(self, ids: Sequence[str | None], rows: Changes, clock: Clock) -> Joined:
        joined = super().join_batch(ids, rows, clock)
        of_rows = joined.changes or rows.take(slice(0))
        arrivals = of_rows.optional.get(ARRIVAL, of_rows.time)
        arrivals = np.where(np.isnan(arrivals), of_rows.time, arrivals)  # rows with no id
        of_rows = replace(of_rows, optional=of_rows.optional | {ARRIVAL: arrivals})
        due, _ = self.sweep(clock, 0, 0)
        if changes := Changes.together([due.changes, of_rows]):
            changes = changes.take(changes.optional[ARRIVAL].argsort(kind="stable"))
        totals = Counter(joined.totals)
        totals.update(due.totals)
        return replace(joined, changes=changes, totals=dict(totals), of_rows=of_rows)

    def join(self, ids: Sequence[str], rows: Changes, clock: Clock) -> Joined:
        matcher, entries, deadlines = _TimedMatcher(self), self._entries, self._deadlines
        for id, time, record in zip(ids, rows.time.tolist(), payload.records(rows), strict=True):
            if deadlines[0][0] <= time:
                self._settle(time)
            matcher.begin(time, id)
            if (before := entries.get(id)) is None:
                heappush(deadlines, (time + self.horizon, time, id))
            entries[id] = matcher.observe(before, record)
            if self.assumption and matcher.awaits_assumption(record):
                heappush(deadlines, (math.ceil(time) + self.assumption.after, time, id))
        return matcher.joined()

    def next_due(self) -> float:
        return self._deadlines[0][0]

    def sweep(self, clock: Clock, sequence: int, max_ids: int) -> tuple[Joined, int]:
        """Settle every id that is due, each at its own deadline. `sequence` is left as it is."""
        self._settle(clock.confirmed)
        matcher, self._fallen_due = self._fallen_due, _TimedMatcher(self)
        return matcher.joined(), sequence

    def _settle(self, now: float) -> None:
        while self._deadlines[0][0] <= now:
            deadline, _, id = heappop(self._deadlines)
            if (entry := self._entries.get(id)) is not None:
                self._due_sequence -= 2
                self._fallen_due.begin(deadline, id)
                if self._fallen_due.settle(entry, self._due_sequence) is None:
                    del self._entries[id]
