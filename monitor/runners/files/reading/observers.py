"""Observers follow the changes while files are counted, for answers that totals cannot give."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from monitor.config.times import moment
from monitor.core.errors import InputError
from monitor.counting.counts.changes import Changes
from monitor.engine.model import Model
from monitor.engine.pipeline import Validated
from monitor.events.batch import Batch
from monitor.events.values import iso
from monitor.formats.files import Chunk

Rereading = Callable[[], Iterable[tuple[Chunk, Validated]]]


class Observer:
    """Sees each model's changes after the join, and before they are counted."""

    def start(self, now: float) -> None:
        """Begin, or begin again, at the files' start. A row with no timestamp will have `now`."""
        self.now = now

    def before(self, model: Model, batch: Batch, first_row: int) -> None:
        """See the batch that a model is about to count, and the `Changes.row` of its first row."""

    def apply(self, model: str, changes: Changes) -> Changes:
        """Take in changes, and return those that are to count."""
        return changes

    def finish(self, reread: Rereading) -> None:
        """Every change has been seen. `reread` gives the files' rows once more."""


class TimeSpan(Observer):
    """Notes the times of the first and the last prediction that is counted."""

    def start(self, now: float) -> None:
        super().start(now)
        self.first, self.last = math.inf, -math.inf

    def apply(self, model: str, changes: Changes) -> Changes:
        timed = changes.time < self.now
        self.first = changes.time.min(initial=self.first, where=timed)
        self.last = changes.time.max(initial=self.last, where=timed)
        return changes


@dataclass
class TimeRange(Observer):
    """Keeps the predictions made from `first` up to `end`, whenever their outcomes came."""

    first: float = -math.inf
    end: float = math.inf

    @classmethod
    def parse(cls, start: str | None, end: str | None, now: float) -> "TimeRange | None":
        """The range that `--from` and `--to` give, or None if neither is given."""
        if start is None and end is None:
            return None
        return cls(
            -math.inf if start is None else moment(start, now, "--from"),
            math.inf if end is None else moment(end, now, "--to"),
        )

    def __str__(self) -> str:
        words = zip(("from", "before"), self.to_dict().values(), strict=True)
        return " and ".join(f"{word} {time}" for word, time in words if time)

    def __post_init__(self) -> None:
        if self.first >= self.end:
            raise InputError(f"--from {iso(self.first)} is not before --to {iso(self.end)}")

    def start(self, now: float) -> None:
        super().start(now)
        self.untimed = self._kept = 0
        self._all = TimeSpan()
        self._all.start(now)

    def apply(self, model: str, changes: Changes) -> Changes:
        timed = changes.time < self.now
        self.untimed += int(changes.sign[~timed].sum())
        self._all.apply(model, changes)
        kept = changes.take(timed & (changes.time >= self.first) & (changes.time < self.end))
        self._kept += len(kept)
        return kept

    def check(self) -> None:
        """Raise `InputError` if nothing was kept."""
        if self._all.first > self._all.last:
            raise InputError(f"--from and --to need times: {NO_TIMESTAMPS}")
        if not self._kept:
            span = f"{iso(self._all.first)} to {iso(self._all.last)}"
            raise InputError(f"no prediction is in that range: they run from {span}")

    def to_dict(self) -> dict[str, str | None]:
        """The range's keys in a report. An open end is null."""
        ends = {"start": self.first, "end": self.end}
        return {key: iso(time) if math.isfinite(time) else None for key, time in ends.items()}


NO_TIMESTAMPS = "no prediction has a timestamp. Name its column with --field timestamp=COLUMN"


def left_out(untimed: int) -> str:
    """The warning for predictions that a question about time cannot place."""
    return f"left out {untimed:,} predictions that have no timestamp"
