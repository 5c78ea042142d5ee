"""The events of a backfill, gathered so that detectors can learn from them in order of time."""

import math
from dataclasses import replace

import numpy as np

from monitor.counting.counts.changes import PREDICTION, Changes
from monitor.counting.counts.forgotten import Forgotten
from monitor.counting.counts.multilabel import SETS
from monitor.events.vocabulary import FIRST_CLASS

QUIET = 5.0
"""A backfill is taken to be over once no batch has come for this many seconds."""
_MAX_ROWS, _MAX_WAIT = 500_000, 86400.0


class OldPredictions:
    """The latest predictions of a backfill. Files may come in any order, outcomes apart."""

    def __init__(self, parts: list[Changes] | None = None) -> None:
        self.parts, self.changed = parts or [], False
        self._rows = sum(map(len, self.parts))
        self._answered = any(map(_has_outcomes, self.parts))
        self._now = self._last = math.nan

    def add(self, changes: Changes) -> None:
        """Take in a batch's changes."""
        self._last = self._now
        if not len(changes):
            return
        kept = {name: own for name, own in changes.optional.items() if name in ("weight", *SETS)}
        own = replace(changes, class_bins=changes.class_bins[:, :0].copy(), optional=kept)
        self.parts, self.changed = [*self.parts, own], True
        self._rows, self._answered = self._rows + len(own), self._answered or _has_outcomes(own)
        if self._rows > 2 * _MAX_ROWS:
            self.parts = [self._as_they_stand()]
            self._rows = len(self.parts[0])

    def forget(self, gone: Forgotten) -> None:
        """Take out what has some codes."""
        self.parts, self.changed = [gone.changes(own) for own in self.parts], True
        self._rows = sum(map(len, self.parts))

    @property
    def arriving(self) -> bool:
        """Whether a backfill is under way."""
        return bool(self.parts) and abs(self._now - self._last) < QUIET

    def advance(self, now: float) -> Changes | None:
        """Once the backfill is over, hand over its predictions, oldest first.

        If none has an outcome, they wait a day for a file of outcomes, and are then dropped.
        """
        self._now, self._last = now, now if math.isnan(self._last) else self._last
        if not self.parts or abs(now - self._last) < (QUIET if self._answered else _MAX_WAIT):
            return None
        found = self._as_they_stand() if self._answered else None
        self.parts, self.changed, self._rows, self._answered = [], True, 0, False
        return found

    def _as_they_stand(self) -> Changes:
        rows = Changes.concatenate(self.parts)
        last = len(rows) - 1 - np.unique(rows.sequence[::-1], return_index=True)[1]
        last = last[rows.sign[last] > 0]
        rows = rows.take(last[rows.time[last].argsort(kind="stable")][-_MAX_ROWS:])
        return replace(rows, cause=np.full_like(rows.cause, PREDICTION))


def _has_outcomes(changes: Changes) -> bool:
    return bool(((changes.actual >= FIRST_CLASS) & ~changes.assumed.astype(bool)).any())
