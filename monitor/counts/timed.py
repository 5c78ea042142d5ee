"""The window of a span of time."""

import math
from collections.abc import Iterable

import numpy as np

from monitor.clock import MAX_STEP, Clock
from monitor.counts.ages import Bucket, prediction_times
from monitor.counts.aggregator import Aggregator, Chunks
from monitor.counts.cells import Counts, RunningSum, total
from monitor.counts.changes import Changes
from monitor.counts.windows import Contents


class TimeWindow(Aggregator):
    """Every bucket that overlaps the `duration` before now minus `offset`.

    Bucket b covers b * resolution up to (b + 1) * resolution, and is one chunk. Buckets newer than
    the window wait their turn. Older ones are dropped once the time is confirmed, and changes to
    them are then ignored. With `with_ages`, a snapshot says how old its predictions are.
    """

    def __init__(
        self,
        duration: float,
        resolution: float,
        offset: float,
        by_outcome: bool,
        now: float,
        with_ages: bool = False,
    ) -> None:
        self._duration, self._resolution, self._offset = duration, resolution, offset
        self._by_outcome, self._with_ages = by_outcome, with_ages
        self._buckets: dict[int, RunningSum] = {}
        self._changed: set[int] = set()
        self._inside = RunningSum()
        self._now = now
        self._first, self._last = self._oldest_kept, self._oldest_open = self._span(now)

    def _span(self, now: float) -> tuple[int, int]:
        end = now - self._offset
        first = math.floor((end - self._duration) / self._resolution)
        return first, math.floor(end / self._resolution)

    def apply(self, changes: Changes) -> None:
        if self._by_outcome:
            changes = changes.pairs
        times = changes.outcome_time if self._by_outcome else changes.time
        buckets = np.floor(times / self._resolution).clip(min=self._oldest_kept - 1)
        for number, part in changes.grouped(buckets):
            if number < self._oldest_kept:
                continue
            delta, width = part.delta, self._resolution
            if self._with_ages:
                delta = total([delta, prediction_times(part, number * width, width)])
            self._buckets.setdefault(number, RunningSum()).add(delta)
            self._changed.add(number)
            if self._first <= number <= self._last:
                self._inside.add(delta)

    def advance(self, clock: Clock) -> list[Counts]:
        self._now = clock.now
        old, new = (self._first, self._last), self._span(clock.now)
        if new != old:
            for number in self._only_in(new, old):
                self._inside.add(self._whole(number))
            for number in self._only_in(old, new):
                self._inside.add(-self._whole(number))
            self._first, self._last = new
        kept, opened = (
            (self._span(clock.confirmed)[0], self._span(clock.steady)[1]) if clock.doubt else new
        )
        complete = [self._whole(number) for number in self._held(self._oldest_open, opened)]
        for number in self._held(self._oldest_kept, kept):
            self._changed.add(number)
            del self._buckets[number]
        # A small step back must not complete a bucket twice.
        stepped_back = 0 < self._oldest_open - opened <= math.ceil(MAX_STEP / self._resolution)
        self._oldest_kept, self._oldest_open = kept, self._oldest_open if stepped_back else opened
        return complete

    def _only_in(self, span: tuple[int, int], other: tuple[int, int]) -> list[int]:
        before = self._held(span[0], min(span[1] + 1, other[0]))
        return [*before, *self._held(max(span[0], other[1] + 1), span[1] + 1)]

    def _held(self, start: int, stop: int) -> Iterable[int]:
        """The buckets in a range, at a cost that does not grow with idle time."""
        if stop - start <= len(self._buckets):
            return [number for number in range(start, stop) if number in self._buckets]
        return sorted(number for number in self._buckets if start <= number < stop)

    def _whole(self, number: int) -> Counts:
        self._changed.add(number)
        return self._buckets[number].compact()

    def snapshot(self) -> Contents:
        width, stop = self._resolution, self._last + 1
        held = self._held(self._first, stop) if self._with_ages else ()
        buckets = tuple(Bucket(n * width, (n + 1) * width, self._buckets[n].parts) for n in held)
        end = min(stop * width, self._now)
        return Contents(self._inside.parts, self._first * width, end, buckets)

    def store(self, chunks: Chunks) -> None:
        changed, self._changed = self._changed, set()
        chunks.write({n: self._buckets[n].parts if n in self._buckets else () for n in changed})

    def restore(self, chunks: Chunks) -> None:
        self._buckets = {number: RunningSum(parts) for number, parts in chunks.read(Counts).items()}
        self._oldest_kept = min([self._first, *self._buckets])
        for number in self._held(self._first, self._last + 1):
            for part in self._buckets[number].parts:
                self._inside.add(part)
