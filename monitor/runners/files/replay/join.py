"""The join on event time: rows that are applied together each arrive at their own time."""

import math
from dataclasses import replace
from heapq import heappop, heappush

import numpy as np

from monitor.counting.counts.changes import Changes
from monitor.counting.join import payload
from monitor.counting.join.joined import Joined
from monitor.counting.join.matcher import Assumption, Entry, Matcher
from monitor.engine.encode import encode_batch
from monitor.engine.engine import Engine
from monitor.engine.joining import accept
from monitor.engine.model import LOCAL
from monitor.events.batch import Batch

ARRIVAL = "arrival"
"""The column of `Changes.optional` that says when each change is first to be seen."""


class _TimedMatcher(Matcher):
    """A matcher whose clock is set for each event, and which notes when each change was made."""

    def __init__(self, horizon: float, assumption: Assumption | None, engine: Engine) -> None:
        (model,) = engine.models.values()
        super().__init__(horizon, assumption, engine.clock, model.joiner.hidden_slices)
        self._events: list[tuple[float, str, int]] = []

    def begin(self, time: float, id: str) -> None:
        """The changes from here on are this id's, at this time."""
        self._now = self._arrival = time
        self._events.append((time, id, len(self.changes)))

    def joined(self, keep_ids: bool) -> Joined:
        """All that it has collected."""
        if not (changes := (found := Joined.of(self)).changes):
            return found
        times, ids, starts = zip(*self._events, strict=True)
        sizes = np.diff(starts, append=len(changes))
        changes.optional[ARRIVAL] = np.repeat(times, sizes)
        if keep_ids:
            changes.optional["id"] = np.array(ids, object).repeat(sizes)
        return found


class EventTimeJoin:
    """Counts rows, oldest first, in an engine that has one model. It holds that model's ids.

    The changes are those that the engine makes of one row at a time, and in the same order.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, (self._model,) = engine, engine.models.values()
        self._horizon = self._model.config.outcomes.horizon
        self._assumption = self._model.joiner.assumption
        self._entries: dict[str, Entry] = {}
        self._deadlines: list[tuple[float, float, str]] = [(math.inf, 0, "")]
        self._fallen_due = self._new_matcher()
        self._sequence = 0
        """Of what fell due. It counts down, to keep clear of the rows' numbers."""

    def _new_matcher(self) -> _TimedMatcher:
        return _TimedMatcher(self._horizon, self._assumption, self._engine)

    def advance(self, now: float) -> None:
        """Count what has fallen due by now. Call it before the engine's clock is moved."""
        if self._deadlines[0][0] <= now:
            self._model.count(self._due_by(now))

    def count(self, batch: Batch) -> Changes | None:
        """Count rows, with all that falls due among them. Returns the rows' own changes."""
        engine, model, last = self._engine, self._model, float(batch.time[-1])
        self.advance(float(batch.time[0]))
        engine.advance(last)
        first = model.record.next_sequences.get(LOCAL, 0)
        model.record.next_sequences[LOCAL] = first + 2 * len(batch)
        names, limits, scores = model.vocabulary, model.limits, model.config.scores
        rows = encode_batch(
            batch, names, limits, model.admit_version, scores, first, model.note_traffic
        )
        accepted, ids = accept(batch, rows, model.joiner)
        if not (own := accepted.changes):
            model.count(accepted)
            return None
        named = np.array(ids, bool) if ids else np.zeros(len(own), bool)
        joined = self._join(list(filter(None, ids)), own.take(named))
        own = replace(own, optional=own.optional | {ARRIVAL: own.time}).take(~named)
        own = (Changes.together([joined.changes, own]) or own).in_matched_order()
        due = self._due_by(last)
        changes = Changes.together([due.changes, own]) or own
        changes = changes.take(changes.optional[ARRIVAL].argsort(kind="stable"))
        model.count(replace(due, changes=None))
        totals = accepted.totals | joined.totals
        accepted = replace(accepted, totals=totals, delays=joined.delays, held=joined.held)
        model.count(replace(accepted, changes=changes))
        for version in np.unique(own.version).tolist():
            model.note_activity(version)
        return own

    def _join(self, ids: list[str], rows: Changes) -> Joined:
        matcher, entries, deadlines = self._new_matcher(), self._entries, self._deadlines
        for id, time, record in zip(ids, rows.time.tolist(), payload.records(rows), strict=True):
            if deadlines[0][0] <= time:
                self._settle(time)
            matcher.begin(time, id)
            if (before := entries.get(id)) is None:
                heappush(deadlines, (time + self._horizon, time, id))
            entries[id] = matcher.observe(before, record)
            if self._assumption and matcher.awaits_assumption(record):
                heappush(deadlines, (math.ceil(time) + self._assumption.after, time, id))
        return matcher.joined(self._model.joiner.keep_ids)

    def _settle(self, now: float) -> None:
        while self._deadlines[0][0] <= now:
            due, _, id = heappop(self._deadlines)
            if (entry := self._entries.get(id)) is not None:
                self._sequence -= 2
                self._fallen_due.begin(due, id)
                if self._fallen_due.settle(entry, self._sequence) is None:
                    del self._entries[id]

    def _due_by(self, now: float) -> Joined:
        self._settle(now)
        matcher, self._fallen_due = self._fallen_due, self._new_matcher()
        return matcher.joined(self._model.joiner.keep_ids)
