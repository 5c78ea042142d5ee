"""The window of a span of time."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import MAX_STEP, Clock
from monitor.counting.aggregators.aggregator import Aggregator, Chunks
from monitor.counting.aggregators.history import HistorySnapshot
from monitor.counting.aggregators.windows import Contents, WindowBucket
from monitor.counting.counts.cells import Counts, RunningSum
from monitor.counting.counts.changes import Changes
from monitor.counting.counts.forgotten import Forgotten
from monitor.counting.counts.tiers import MINUTE, WIDTHS

_FILLED = 1 << 61  # the number of the chunk that stores `_filled`, above any bucket's
_MAX_BUCKETS_LISTED = 1000


class TimeWindow(Aggregator):
    """Every bucket that overlaps the `duration` that ends `offset` before now.

    Bucket b covers the times from b * resolution up to (b + 1) * resolution, and is stored as one
    chunk. Buckets newer than the window are kept until it reaches them. Older ones are dropped once
    the clock's time is confirmed, and later changes to them are ignored.

    A new window may be filled from history. Each of history's buckets then goes whole into the
    window's bucket in which it begins, and so does every later change to it.
    """

    def __init__(
        self, duration: float, resolution: float, offset: float, by_outcome: bool, now: float
    ) -> None:
        self._duration, self._resolution, self._offset = duration, resolution, offset
        self._by_outcome = by_outcome
        self._buckets: dict[int, RunningSum] = {}
        self._changed: set[int] = set()
        self._inside = RunningSum()
        self._now = now
        self._filled: tuple[int, int] | None = None
        """If the window was filled from history: up to what time, and from buckets how wide."""
        self._first, self._last = self._oldest_kept, self._oldest_open = self._span(now)

    def _span(self, now: float) -> tuple[int, int]:
        """The numbers of the first and the last bucket in the window at a given time."""
        end = now - self._offset
        first = math.floor((end - self._duration) / self._resolution)
        return first, math.floor(end / self._resolution)

    def fill(self, history: HistorySnapshot) -> bool:
        """Fill the window from history if its buckets are fine enough, and say whether it was."""
        start, tiers = self._oldest_kept * self._resolution, history.tiers
        widths = [w for w in WIDTHS if w <= self._resolution and tiers.begin(w) <= start]
        if self._by_outcome or not widths:
            return False
        # Prefer hours to minutes, which have no scores. Then prefer a width that divides the
        # resolution, since any other blurs the edges. Then prefer the widest.
        width = min(widths, key=lambda w: (w == MINUTE, self._resolution % w > 0, -w))
        edges = range(tiers.ceil(start, width), tiers.floor(history.now, width) + width + 1, width)
        for time, counts in zip(edges, history.between(edges, None, width > MINUTE), strict=False):
            if len(counts):
                self._add(math.floor(time / self._resolution), counts)
        self._filled = edges[-1], width
        self._changed.add(_FILLED)
        return True

    def _as_filled(self, changes: Changes, until: int, width: int) -> Changes:
        """Make changes to the filled span as coarse as its history was, in time and in score."""
        if not (old := changes.time < until).any():
            return changes
        changes = replace(changes, time=np.where(old, changes.time // width * width, changes.time))
        if width > MINUTE:
            return changes
        return replace(
            changes, bin=changes.bin * ~old, class_bins=changes.class_bins * ~old[:, None]
        )

    def _edge(self, number: int) -> float:
        """The time of the earliest prediction that a bucket, or a later one, can hold."""
        time = number * self._resolution
        if self._filled and time < self._filled[0]:
            return math.ceil(time / self._filled[1]) * self._filled[1]
        return time

    def apply(self, changes: Changes) -> None:
        if self._filled:
            changes = self._as_filled(changes, *self._filled)
        if self._by_outcome:
            changes = changes.with_outcomes
        if len(changes) and self._times(changes).min() / self._resolution < self._oldest_kept:
            changes = changes.take(self._times(changes) / self._resolution >= self._oldest_kept)
        if not len(changes):
            return
        by_bucket = changes.by_time(self._resolution, self._by_outcome)
        # If every bucket is inside the window, its sum takes the changes as one part.
        all_inside = bool(
            ((by_bucket.numbers >= self._first) & (by_bucket.numbers <= self._last)).all()
        )
        for number, counts in by_bucket:
            self._add(number, counts, inside_too=not all_inside)
        if all_inside:
            self._inside.add(changes.delta)

    def _times(self, changes: Changes) -> NDArray[np.float64]:
        return changes.outcome_time if self._by_outcome else changes.time

    def _add(self, number: int, counts: Counts, inside_too: bool = True) -> None:
        self._buckets.setdefault(number, RunningSum()).add(counts)
        self._changed.add(number)
        if inside_too and self._first <= number <= self._last:
            self._inside.add(counts)

    def advance(self, clock: Clock) -> list[Counts]:
        self._now = clock.now
        old, new = (self._first, self._last), self._span(clock.now)
        if new != old:
            for number in self._only_in(new, old):
                self._inside.add(self._bucket_total(number))
            for number in self._only_in(old, new):
                self._inside.add(-self._bucket_total(number))
            self._first, self._last = new
        kept, opened = (
            (self._span(clock.confirmed)[0], self._span(clock.steady)[1]) if clock.doubt else new
        )
        complete = [
            self._bucket_total(number) for number in self._buckets_in(self._oldest_open, opened)
        ]
        for number in self._buckets_in(self._oldest_kept, kept):
            self._changed.add(number)
            del self._buckets[number]
        # A small step back must not complete a bucket twice.
        stepped_back = 0 < self._oldest_open - opened <= math.ceil(MAX_STEP / self._resolution)
        self._oldest_kept, self._oldest_open = kept, self._oldest_open if stepped_back else opened
        return complete

    def _only_in(self, span: tuple[int, int], other: tuple[int, int]) -> list[int]:
        """The buckets held that are in one span of bucket numbers, and not in the other."""
        before = self._buckets_in(span[0], min(span[1] + 1, other[0]))
        return [*before, *self._buckets_in(max(span[0], other[1] + 1), span[1] + 1)]

    def _buckets_in(self, start: int, stop: int) -> Iterable[int]:
        """The buckets in a range, at a cost that does not grow with idle time."""
        if stop - start <= len(self._buckets):
            return [number for number in range(start, stop) if number in self._buckets]
        return sorted(number for number in self._buckets if start <= number < stop)

    def _bucket_total(self, number: int) -> Counts:
        self._changed.add(number)
        return self._buckets[number].compact()

    def forget(self, gone: Forgotten) -> None:
        self._buckets = {
            number: gone.running_sum(bucket) for number, bucket in self._buckets.items()
        }
        self._inside = gone.running_sum(self._inside)
        self._changed.update(self._buckets)

    def snapshot(self) -> Contents:
        edge, stop = self._edge, self._last + 1
        listed = not self._by_outcome and len(self._buckets) <= _MAX_BUCKETS_LISTED
        held = self._buckets_in(self._first, stop) if listed else ()
        buckets = tuple(WindowBucket(edge(n), edge(n + 1), self._buckets[n].parts) for n in held)
        end = min(edge(stop), self._now)
        return Contents(self._inside.parts, edge(self._first), end, buckets)

    def store(self, chunks: Chunks) -> None:
        changed, self._changed = self._changed, set()
        if _FILLED in changed:
            changed.remove(_FILLED)
            chunks.put({(_FILLED, 0): self._filled})
        chunks.write({n: self._buckets[n].parts if n in self._buckets else () for n in changed})

    def restore(self, chunks: Chunks) -> None:
        self._filled = chunks.load(tuple[int, int], _FILLED).get(_FILLED, {}).get(0)
        stored = chunks.read(Counts, last=_FILLED - 1)
        self._buckets = {number: RunningSum(parts) for number, parts in stored.items()}
        self._oldest_kept = min([self._first, *self._buckets])
        for number in self._buckets_in(self._first, self._last + 1):
            for part in self._buckets[number].parts:
                self._inside.add(part)
