"""What a window holds, and the window of everything."""

from dataclasses import dataclass
from functools import cached_property

from monitor.counts import cells
from monitor.counts.ages import Bucket
from monitor.counts.aggregator import Aggregator, Chunks
from monitor.counts.cells import Counts, RunningSum
from monitor.counts.changes import Changes, Rows
from monitor.events.vocabulary import FIRST_CLASS


@dataclass(frozen=True)
class Contents:
    """A window at one moment. The parts are summed by the reader, not by the writer."""

    parts: tuple[Counts | Rows, ...]
    start: float | None = None
    end: float | None = None
    buckets: tuple[Bucket, ...] = ()
    """Oldest first. Only a window that is adjusted for delay has them."""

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

    def snapshot(self) -> Contents:
        return Contents(self._sum.parts)

    def store(self, chunks: Chunks) -> None:
        if self._changed:
            chunks.write({0: self._sum.parts})
            self._changed = False

    def restore(self, chunks: Chunks) -> None:
        self._sum = RunningSum(chunks.read(Counts).get(0, ()))
