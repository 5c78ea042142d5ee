"""Files' counts by prediction time, in buckets that widen as the span turns out longer.

A live model has `History` for this, whose buckets widen with their age. That does not suit a file,
which may cover three days of last year or ten seconds of a test, or have no times at all.
"""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from monitor.counting.counts.cells import RunningSum, run_starts
from monitor.counting.counts.changes import Changes
from monitor.queries.analysis.timeline import Bucket
from monitor.runners.files.reading.observers import Observer, Rereading

MAX_BUCKETS = 400
# Each divides the next, so buckets can be merged. After a day they double.
WIDTHS = (1, 5, 15, 60, 300, 900, 3600, 10800, 21600, 86400)
# Rows in no order touch every bucket, however few they are. So this many are gathered first.
_ROWS_AT_ONCE = 400_000


class TimeBuckets:
    """One version's counts in buckets of one width, of which `MAX_BUCKETS` at most are in use."""

    def __init__(self, origin: float) -> None:
        self._origin, self._width = origin, WIDTHS[0]
        self._sums: defaultdict[int, RunningSum] = defaultdict(RunningSum)
        self.untimed = RunningSum()
        """The counts of the predictions that have no timestamp."""
        self.first, self.last = math.inf, -math.inf
        """The earliest and the latest time."""

    def add(self, changes: Changes) -> None:
        """Count changes that have timestamps."""
        self.first = changes.time.min(initial=self.first)
        self.last = changes.time.max(initial=self.last)
        numbers = np.floor(changes.time - self._origin).astype(np.int64) // self._width
        # Sorted once: `np.unique` hashes, which is far slower for many distinct values.
        used, factor = np.sort(np.append(numbers, np.array(list(self._sums), np.int64))), 1
        while len(run_starts(used // factor)) > MAX_BUCKETS:
            width = self._width * factor
            factor = next((wider for wider in WIDTHS if wider > width), 2 * width) // self._width
        if factor > 1:
            narrow, self._sums = self._sums, defaultdict(RunningSum)
            self._width *= factor
            for number, counts in narrow.items():
                self._sums[number // factor].add(counts.compact())
        for number, part in changes.grouped(numbers // factor):
            self._sums[number].add(part.delta)

    def timed(self) -> list[Bucket]:
        """The buckets that hold something, oldest first."""
        starts = (
            (self._origin + n * self._width, counts) for n, counts in sorted(self._sums.items())
        )
        return [Bucket(start, start + self._width, counts.compact()) for start, counts in starts]

    def with_untimed(self) -> list[Bucket]:
        """The same buckets, and then one more for the predictions that have no timestamp."""
        return [*self.timed(), Bucket(0, 1, self.untimed.compact())]


class BucketObserver(Observer):
    """Fills `TimeBuckets` for each model and version code, with one boundary at `origin`.

    Scores are kept only with `scores`. With `rows`, predictions that have no timestamp are also
    counted in `by_row`, where their row numbers stand in for times.
    """

    def __init__(self, origin: float, scores: bool, rows: bool = False) -> None:
        self._origin, self._scores, self._rows = origin, scores, rows

    def start(self, now: float) -> None:
        super().start(now)
        self.buckets: defaultdict[tuple[str, int], TimeBuckets] = defaultdict(
            lambda: TimeBuckets(self._origin)
        )
        self.by_row = self.buckets.copy()
        self._pending: defaultdict[str, list[Changes]] = defaultdict(list)

    def apply(self, model: str, changes: Changes) -> Changes:
        kept = changes if self._scores else changes.without_scores()
        self._pending[model].append(kept)
        if sum(map(len, self._pending[model])) * (1 + kept.class_bins.shape[1]) >= _ROWS_AT_ONCE:
            self._flush(model)
        return changes

    def finish(self, reread: Rereading) -> None:
        for model in list(self._pending):
            self._flush(model)

    def _flush(self, model: str) -> None:
        changes = Changes.concatenate(self._pending.pop(model))
        for version, of_version in changes.grouped(changes.version):
            buckets, timed = self.buckets[model, version], of_version.time < self.now
            buckets.add(of_version.take(timed))
            buckets.untimed.add((untimed := of_version.take(~timed)).delta)
            if self._rows:
                self.by_row[model, version].add(replace(untimed, time=untimed.row.astype(float)))
