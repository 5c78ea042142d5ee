"""The window of the last N pairs."""

from dataclasses import replace

import numpy as np

from monitor.counting.aggregators.aggregator import Aggregator, Chunks
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts.cells import Ints
from monitor.counting.counts.changes import EFFECTIVE_TIME, OUTCOME, Changes, Rows
from monitor.counting.counts.forgotten import Forgotten
from monitor.events.vocabulary import AWAITING, FIRST_CLASS

_FULL_CHUNK = 4096
_MAX_SMALL_CHUNKS = 16


class LastWindow(Aggregator):
    """Exactly the last `size` pairs, in the order they were matched.

    Pairs are kept in immutable chunks, oldest first. The oldest chunk may reach back past the
    window, and is cut when read.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._chunks: dict[int, Rows] = {}
        self._changed: set[int] = set()
        self._held = self._next = self._small_chunks = 0

    def apply(self, changes: Changes) -> None:
        new = changes.new_pairs
        if new is not changes and len(gone := changes.matched[changes.replaces_assumption]):
            self._drop(gone)
            new = new.take(~np.isin(new.matched, gone))
        if len(new):
            self._append(_compact(new.take(slice(-self._size, None))))
        if new is not changes:
            revised = (changes.actual >= FIRST_CLASS) & (changes.cause > OUTCOME)
            if revised.any():
                self._revise(changes.take(revised))

    def backfill(self, changes: Changes, after_live: bool) -> None:
        # Old pairs must not push out live ones.
        self.apply(changes.take(changes.cause > OUTCOME) if after_live else changes)

    def _append(self, chunk: Rows) -> None:
        """Add a chunk, merge a long run of small ones, and drop those that have left the window."""
        self._small_chunks = self._small_chunks + 1 if len(chunk) < _FULL_CHUNK else 0
        if self._small_chunks > _MAX_SMALL_CHUNKS:
            parts, self._small_chunks = [chunk], 0
            while self._chunks and len(self._chunks[last := max(self._chunks)]) < _FULL_CHUNK:
                parts.insert(0, self._pop(last))
            chunk = Rows.concatenate(parts)
        self._chunks[self._next] = chunk
        self._changed.add(self._next)
        self._held, self._next = self._held + len(chunk), self._next + 1
        while self._held - len(self._chunks[oldest := next(iter(self._chunks))]) >= self._size:
            self._pop(oldest)

    def _drop(self, matched: Ints) -> None:
        """Take out assumed pairs. Each comes back as the newest, with its real outcome."""
        for number, chunk in list(self._chunks.items()):
            if (gone := np.isin(chunk.matched, matched)).any():
                self._chunks[number] = chunk.take(~gone)
                self._held -= int(gone.sum())
                self._changed.add(number)

    def _revise(self, changes: Changes) -> None:
        """Apply corrections and retractions to the pairs held. Each pair's last change wins.

        A pair that is retracted keeps its place in the window, but is not counted.
        """
        matched, index = np.unique(changes.matched[::-1], return_index=True)
        last = changes.take(len(changes) - 1 - index)
        revised = _compact(replace(last, actual=np.where(last.sign > 0, last.actual, AWAITING)))
        for number, chunk in list(self._chunks.items()):
            place = matched.searchsorted(chunk.matched).clip(max=len(matched) - 1)
            if (hit := matched[place] == chunk.matched).any():
                rows = np.where(hit, len(chunk) + place, np.arange(len(chunk)))
                self._chunks[number] = Rows.concatenate([chunk, revised]).take(rows)
                self._changed.add(number)

    def _pop(self, number: int) -> Rows:
        chunk = self._chunks.pop(number)
        self._held -= len(chunk)
        self._changed.add(number)
        return chunk

    def forget(self, gone: Forgotten) -> None:
        for number, rows in self._chunks.items():  # a pair that goes keeps its place, uncounted
            actual = np.where(gone.has_class(rows.actual, rows.predicted), AWAITING, rows.actual)
            self._chunks[number] = _compact(replace(gone.blanked(rows), actual=actual))
        self._changed.update(self._chunks)

    def snapshot(self) -> Contents:
        chunks = list(self._chunks.values())
        if self._held > self._size:
            chunks[0] = chunks[0].take(slice(self._held - self._size, None))
        return Contents(tuple(chunks))

    def store(self, chunks: Chunks) -> None:
        changed, self._changed = self._changed, set()
        chunks.write({n: [self._chunks[n]] if n in self._chunks else [] for n in changed})

    def restore(self, chunks: Chunks) -> None:
        self._chunks = {number: rows for number, (rows,) in chunks.read(Rows).items()}
        self._held = sum(map(len, self._chunks.values()))
        self._next = max(self._chunks, default=-1) + 1


def _compact(rows: Rows) -> Rows:
    """A copy in the least memory, which keeps no larger array alive."""
    arrays = {name: getattr(rows, name).copy() for name in Rows.arrays()}
    arrays |= {name: arrays[name].astype(np.uint16) for name in ("actual", "predicted")}
    unused = ("id", "score", EFFECTIVE_TIME)
    numbers = {name: column.copy() for name, column in rows.optional.items() if name not in unused}
    return Rows(**arrays, optional=numbers)
