"""A range of time that a reader asks for, rounded to the boundaries of history's buckets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

from monitor.config.times import moment
from monitor.core.caching import cached_property
from monitor.core.errors import InputError
from monitor.counting.aggregators.history import HistorySnapshot
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import cells
from monitor.counting.counts.cells import SLICE_BIT, Counts
from monitor.counting.counts.tiers import WIDTHS
from monitor.events.values import iso
from monitor.events.vocabulary import OVERALL
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis.timeline import Bucket
from monitor.queries.snapshot import HISTORY, ModelSnapshot

Time = str | float | datetime | None
"""ISO 8601, Unix seconds, a duration ago such as `7d`, or a datetime."""


def seconds(time: Time, now: float, name: str) -> float | None:
    """A time as Unix seconds. `name` is for the error."""
    if time is None:
        return None
    return moment(time.isoformat() if isinstance(time, datetime) else str(time), now, name)


@dataclass(frozen=True)
class Range:
    """The buckets of one version's history that overlap a range. By default, all of them."""

    model: ModelSnapshot
    version: str
    asked_start: Time = None
    asked_end: Time = None

    @cached_property
    def history(self) -> HistorySnapshot:
        """The version's history."""
        return self.model.history(self.version)

    @cached_property
    def _asked(self) -> tuple[float | None, float | None]:
        now = self.model.time
        start, end = seconds(self.asked_start, now, "from"), seconds(self.asked_end, now, "to")
        if start is not None and end is not None and start >= end:
            raise InputError(f"from ({iso(start)}) must be before to ({iso(end)})")
        if start is not None and start > now:
            raise InputError(f"from ({iso(start)}) is in the future")
        return start, end

    @cached_property
    def end(self) -> int:
        """The boundary at which the range ends, at most just after the present."""
        tiers, asked = self.history.tiers, self._asked[1]
        present = tiers.floor(self.model.time) + tiers.finest(self.model.time)
        return present if asked is None else min(tiers.ceil(asked), present)

    @cached_property
    def start(self) -> int:
        """The boundary at which the range starts. By default, the last before any prediction."""
        tiers, asked = self.history.tiers, self._asked[0]
        if asked is not None:
            return min(tiers.floor(asked), self.end)
        start, end = tiers.days, self.end
        for width in reversed(WIDTHS):
            edges = self.edges(start, end, width)
            found = self.history.between(edges, OVERALL, scores=False)
            spans = (
                span for span, counts in zip(pairwise(edges), found, strict=True) if len(counts)
            )
            start, end = next(spans, (tiers.floor(self.end - 1), self.end))
        return start

    def edges(self, start: int, end: int, width: int) -> list[int]:
        """`start`, `end`, and the multiples of `width` between them that are bucket boundaries."""
        multiples = range((start // width + 1) * width, end, width)
        finest = self.history.tiers.finest
        return [start, *(time for time in multiples if time % finest(time) == 0), end]

    def buckets(self, edges: Sequence[int], scores: bool, code: int | None = None) -> list[Bucket]:
        """A bucket between each boundary and the next, of all slices or of the slice `code`."""
        found = map(self._known, self.history.between(edges, code, scores))
        return [Bucket(*span, counts) for span, counts in zip(pairwise(edges), found, strict=True)]

    def stats(self, edges: Sequence[int], code: int, scores: bool) -> WindowStats:
        """One slice, with a row for the time between each boundary and the next."""
        rows = [
            Counts(counts.keys + (row - code << SLICE_BIT), counts.values, counts.sums)
            for row, counts in enumerate(self.history.between(edges, code, scores))
        ]
        contents = Contents((self._known(cells.concatenate(rows)),), edges[0], edges[-1])
        contents = replace(contents, row_edges=edges, row_slice=code)
        return self.model.stats_of(contents, self.version, range(len(rows)))

    def total(self, code: int, scores: bool) -> WindowStats:
        """One slice over the whole range, as one row."""
        return self.stats([self.start, self.end], code, scores)

    def _known(self, counts: Counts) -> Counts:
        """The counts without classes that the snapshot does not know.

        A bucket is read from the store after the snapshot was taken, so it may have newer classes.
        """
        classes = self.model.classes
        codes = (classes.label_set, *classes.codes, *self.model.undeclared.values())
        known = cells.highest_class(counts.keys) <= max(codes)
        return counts if known.all() else counts.take(known)

    def about(self) -> dict[str, str | None]:
        """The JSON keys with which every answer describes its range."""
        began = self.model.started.get(HISTORY)
        return {
            "model": self.model.name,
            "version": self.version,
            "start": iso(self.start),
            "end": iso(self.end),
            "history_start": iso(max(self.history.tiers.days, began or -1e18)),
        }

    def warnings(self) -> list[dict[str, str]]:
        """A warning if the range reaches back past what history has."""
        began, kept = self.model.started.get(HISTORY), self.history.tiers.days
        asked = min((time for time in self._asked if time is not None), default=kept)
        if began is not None and began > kept and self.start < self.history.tiers.floor(began):
            message = (
                f"history begins at {iso(began)}, when it was turned on. Earlier predictions "
                "are in it only if they were sent since: add them with `evalmon send --backfill`"
            )
        elif asked < kept:
            message = f"history begins at {iso(kept)}: to have more, raise `history.keep`"
        else:
            return []
        return [{"code": "before_history", "message": message}]
