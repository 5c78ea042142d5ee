"""The events of a backfill, gathered so that detectors can learn from them in order of time.

A backfill is a load of past events. Its files may come in any order, with the outcomes in other
files than the predictions, so nothing is passed on until the load is over.
"""

import math
from dataclasses import replace

import numpy as np

from monitor.counting.counts.changes import PREDICTION, Changes
from monitor.counting.counts.forgotten import Forgotten
from monitor.counting.counts.multilabel import SETS
from monitor.events.vocabulary import FIRST_CLASS

QUIET = 5.0
"""A backfill is taken to be over once no batch has come for this many seconds."""
# Detectors learn from at most this many of the latest predictions.
_MAX_ROWS = 500_000
# How many seconds predictions that have no outcomes wait for a file of outcomes.
_MAX_WAIT = 86400.0


class OldPredictions:
    """Holds the latest predictions of a backfill, with their outcomes, until the backfill is over.

    `parts` has the changes received so far. `changed` is set whenever they need storing again.
    """

    def __init__(self, parts: list[Changes] | None = None) -> None:
        self.parts, self.changed = parts or [], False
        self._rows = sum(map(len, self.parts))
        self._has_outcomes = any(map(_any_real_outcome, self.parts))
        self._now = self._last_batch_at = math.nan

    def add(self, changes: Changes) -> None:
        """Take in a batch's changes."""
        self._last_batch_at = self._now
        if not len(changes):
            return
        # Detectors read no scores, and of the optional columns only weights and label sets.
        columns = {
            name: column for name, column in changes.optional.items() if name in ("weight", *SETS)
        }
        part = replace(changes, class_bins=changes.class_bins[:, :0].copy(), optional=columns)
        self.parts, self.changed = [*self.parts, part], True
        self._rows += len(part)
        self._has_outcomes = self._has_outcomes or _any_real_outcome(part)
        if self._rows > 2 * _MAX_ROWS:
            self.parts = [self._current_predictions()]
            self._rows = len(self.parts[0])

    def forget(self, gone: Forgotten) -> None:
        """Remove what refers to forgotten classes or segment values."""
        self.parts, self.changed = [gone.changes(part) for part in self.parts], True
        self._rows = sum(map(len, self.parts))

    @property
    def arriving(self) -> bool:
        """Whether a backfill is under way."""
        return bool(self.parts) and abs(self._now - self._last_batch_at) < QUIET

    def advance(self, now: float) -> Changes | None:
        """Move the clock. If the backfill is now over, return its predictions, oldest first.

        If none of them has an outcome, they wait a day for a file of outcomes, and are then
        dropped.
        """
        self._now = now
        if math.isnan(self._last_batch_at):
            self._last_batch_at = now
        wait = QUIET if self._has_outcomes else _MAX_WAIT
        if not self.parts or abs(now - self._last_batch_at) < wait:
            return None
        predictions = self._current_predictions() if self._has_outcomes else None
        self.parts, self.changed, self._rows, self._has_outcomes = [], True, 0, False
        return predictions

    def _current_predictions(self) -> Changes:
        """The last change to each prediction, in order of time, leaving out those retracted."""
        rows = Changes.concatenate(self.parts)
        last_changes = len(rows) - 1 - np.unique(rows.sequence[::-1], return_index=True)[1]
        last_changes = last_changes[rows.sign[last_changes] > 0]
        rows = rows.take(last_changes[rows.time[last_changes].argsort(kind="stable")][-_MAX_ROWS:])
        return replace(rows, cause=np.full_like(rows.cause, PREDICTION))


def _any_real_outcome(changes: Changes) -> bool:
    return bool(((changes.actual >= FIRST_CLASS) & ~changes.assumed.astype(bool)).any())
