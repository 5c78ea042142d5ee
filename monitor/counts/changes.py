"""Signed changes to counts, by column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from monitor.counts import cells
from monitor.counts.cells import Counts
from monitor.events.vocabulary import AWAITING, FIRST_CLASS, UNSEEN

# A mark names the event that caused a change: its source above this bit (0 for this process) and
# a number that rises within the source below it.
SOURCE_BIT = 48


@dataclass(frozen=True, eq=False)
class Rows:
    """Predictions, each with its actual class. All fields are arrays with one row for each."""

    actual: NDArray[Any]
    predicted: NDArray[Any]
    bin: NDArray[Any]
    slices: NDArray[Any]
    class_bins: NDArray[Any]
    matched: NDArray[Any]
    """The mark of the event that made it a pair: unique in a version, so corrections find it."""

    def __len__(self) -> int:
        return len(self.actual)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        """Some of the rows."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            if rows.all():
                return self
            rows = rows.nonzero()[0]
        return type(self)(*(getattr(self, name)[rows] for name in self.__dataclass_fields__))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The parts' rows, one after another."""
        return cls(
            *(_stack([getattr(part, name) for part in parts]) for name in cls.__dataclass_fields__)
        )

    def count(self) -> Counts:
        """One count for each row."""
        return cells.count(self.actual, self.predicted, self.bin, self.slices, self.class_bins)


def _stack(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    if len(widths := {array.shape[1:] for array in arrays}) > 1:
        arrays = [np.pad(array, ((0, 0), (0, max(widths)[0] - array.shape[1]))) for array in arrays]
    return np.concatenate(arrays)


@dataclass(frozen=True, eq=False)
class Changes(Rows):
    """Each row moves one prediction from `before` to `actual`: a -1 and a +1.

    `before` is `UNSEEN` for a new prediction, which has no -1.
    """

    before: NDArray[Any]
    version: NDArray[Any]
    time: NDArray[Any]
    outcome_time: NDArray[Any]
    mark: NDArray[Any]
    """The mark of the prediction's own event."""

    @cached_property
    def delta(self) -> Counts:
        """The net change to the counts."""
        seen = self.before != UNSEEN
        if not seen.any():
            return self.count()
        old = Rows(
            self.before, self.predicted, self.bin, self.slices, self.class_bins, self.matched
        )
        return cells.total([self.count(), -old.take(seen).count()])

    @property
    def new_pairs(self) -> "Changes":
        """The predictions that get their first outcome here, in the order they were matched."""
        return self if self._new_pairs is None else self._new_pairs

    @cached_property
    def _new_pairs(self) -> "Changes | None":
        # Never `self`: that cycle would keep whole batches in memory until a garbage collection.
        new = (self.before < FIRST_CLASS) & (self.actual >= FIRST_CLASS)
        return None if new.all() else self.take(new)

    @property
    def of_pairs(self) -> "Changes":
        """These changes as seen by a window that holds no prediction before its outcome."""
        pairs = self.take(self.actual >= FIRST_CLASS)
        return pairs._unseen(pairs.before == AWAITING)

    def since(self, born: Mapping[int, int]) -> "Changes":
        """These changes as seen by a window that missed each source's marks below `born`."""

        def missed(marks: NDArray[Any]) -> NDArray[np.bool_]:
            result = np.zeros(len(marks), bool)
            for source, first in born.items():
                result |= (marks >= source << SOURCE_BIT) & (marks < first)
            return result

        if not born:
            return self
        never_awaited = (self.before == AWAITING) & missed(self.mark)
        never_paired = (self.before >= FIRST_CLASS) & missed(self.matched)
        dropped = never_paired | (never_awaited & (self.actual < FIRST_CLASS))
        return self._unseen(never_awaited).take(~dropped)

    def _unseen(self, rows: NDArray[np.bool_]) -> "Changes":
        return replace(self, before=np.where(rows, UNSEEN, self.before)) if rows.any() else self

    def grouped(self, keys: NDArray[Any]) -> Iterator[tuple[int, "Changes"]]:
        """The rows of each key, in their order."""
        if not len(keys):
            return
        if keys.min() == keys.max():
            yield int(keys[0]), self
            return
        order = keys.argsort(kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield int(keys[rows[0]]), self.take(rows)
