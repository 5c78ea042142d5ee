"""What a window holds at one moment, and the lifetime window, which holds everything."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.caching import cached_property
from monitor.counting.aggregators.aggregator import Aggregator, Chunks
from monitor.counting.counts import cells
from monitor.counting.counts.cells import Counts, RunningSum
from monitor.counting.counts.changes import Changes, Rows
from monitor.counting.counts.forgotten import Forgotten
from monitor.counting.counts.multilabel import members
from monitor.events.vocabulary import FIRST_CLASS, OVERALL


@dataclass(frozen=True)
class ScoredPairs:
    """Individual pairs with their exact scores. Classes are codes, and a missing score is NaN."""

    actual: NDArray[Any]
    predicted: NDArray[Any]
    weight: NDArray[Any] | None
    score: NDArray[Any]
    class_scores: Mapping[int, NDArray[Any]]
    actual_sets: NDArray[Any] | None = None
    """For a multilabel model."""

    def are_of(self, code: int) -> NDArray[np.bool_]:
        """Which pairs have a class as their actual one."""
        if self.actual_sets is None:
            return np.asarray(self.actual == code)
        rows, codes = self._members
        return np.bincount(rows[codes == code], minlength=len(self.actual)) > 0

    @cached_property
    def _members(self) -> tuple[NDArray[Any], NDArray[Any]]:
        assert self.actual_sets is not None
        return members(self.actual_sets)


class WindowBucket(NamedTuple):
    """One bucket of a time window."""

    start: float
    end: float
    parts: tuple[Counts, ...]


@dataclass(frozen=True)
class Contents:
    """A window at one moment. The parts are summed by the reader, not by the writer."""

    parts: tuple[Counts | Rows, ...]
    start: float | None = None
    end: float | None = None
    buckets: tuple[WindowBucket, ...] = ()
    """The buckets, oldest first. Only a window by prediction time lists them, if not too many."""
    pairs: Callable[[int], ScoredPairs | None] | None = None
    """The scored pairs of a slice, where they were kept: only a report on files keeps them."""
    row_edges: Sequence[float] = ()
    """If the counts use slice numbers for successive spans of time, the edges of those spans."""
    row_slice: int = OVERALL
    """With `row_edges`, the code of the real slice that all those spans belong to."""

    @cached_property
    def counts(self) -> Counts:
        """The window's counts."""
        if parts := [part for part in self.parts if isinstance(part, Rows)]:
            rows = Rows.concatenate(parts)
            return rows.take(rows.actual >= FIRST_CLASS).count()
        return cells.total([part for part in self.parts if isinstance(part, Counts)])


class LifetimeWindow(Aggregator):
    """Every prediction."""

    def __init__(self) -> None:
        self._sum, self._changed = RunningSum(), False

    def apply(self, changes: Changes) -> None:
        self._sum.add(changes.delta)
        self._changed = True

    def forget(self, gone: Forgotten) -> None:
        self._sum, self._changed = gone.running_sum(self._sum), True

    def snapshot(self) -> Contents:
        return Contents(self._sum.parts)

    def store(self, chunks: Chunks) -> None:
        if self._changed:
            chunks.write({0: self._sum.parts})
            self._changed = False

    def restore(self, chunks: Chunks) -> None:
        self._sum = RunningSum(chunks.read(Counts).get(0, ()))
