"""What every window does, and the simplest of them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from monitor.counts import cells
from monitor.counts.cells import Counts, RunningSum
from monitor.counts.changes import Changes, Rows

Part = Counts | Rows


@dataclass(frozen=True)
class Contents:
    """A window at one moment. The parts are summed by the reader, not by the writer."""

    parts: tuple[Part, ...]
    start: float | None = None
    end: float | None = None

    @cached_property
    def counts(self) -> Counts:
        """The window's counts."""
        rows = [part for part in self.parts if isinstance(part, Rows)]
        if rows:
            return Rows.concatenate(rows).count()
        return cells.total([part for part in self.parts if isinstance(part, Counts)])


class Window(ABC):
    """The counts of one version over some span.

    Its state is immutable parts in numbered shelves, which is all that a store needs to know.
    """

    def __init__(self) -> None:
        self._touched: set[int] = set()

    @abstractmethod
    def apply(self, changes: Changes) -> None:
        """Count changes."""

    def advance(self, now: float) -> list[Counts]:
        """Move the clock. Returns the buckets that have just become complete, oldest first."""
        return []

    @abstractmethod
    def contents(self) -> Contents:
        """What the window holds now."""

    @abstractmethod
    def shelf(self, number: int) -> Sequence[Part]:
        """The parts on one shelf."""

    @abstractmethod
    def restore(self, shelves: Mapping[int, Sequence[Part]]) -> None:
        """Take back stored shelves."""

    def take_touched(self) -> dict[int, Sequence[Part]]:
        """The shelves that have changed since the last call."""
        touched, self._touched = self._touched, set()
        return {number: self.shelf(number) for number in touched}


def tally_of(parts: Sequence[Part]) -> RunningSum:
    """A tally from a stored shelf."""
    return RunningSum([part for part in parts if isinstance(part, Counts)])


class LifetimeWindow(Window):
    """Everything."""

    def __init__(self) -> None:
        super().__init__()
        self._tally = RunningSum()

    def apply(self, changes: Changes) -> None:
        self._tally.add(changes.delta)
        self._touched.add(0)

    def contents(self) -> Contents:
        return Contents(self._tally.parts)

    def shelf(self, number: int) -> Sequence[Part]:
        return self._tally.parts

    def restore(self, shelves: Mapping[int, Sequence[Part]]) -> None:
        self._tally = tally_of(shelves.get(0, ()))
