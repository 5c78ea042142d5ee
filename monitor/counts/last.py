"""The window of the last N pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from monitor.counts.changes import Changes, Rows
from monitor.counts.windows import Contents, Part, Window
from monitor.events.vocabulary import FIRST_CLASS

_CHUNK = 4096
_MAX_SCRAPS = 16


class LastWindow(Window):
    """Exactly the last `size` pairs, in the order they were matched.

    Pairs are kept in immutable chunks, one a shelf, oldest first. The oldest chunk may reach back
    past the window, and is cut when read.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size
        self._chunks: dict[int, Rows] = {}
        self._held = 0
        self._next = 0
        self._scraps = 0

    def apply(self, changes: Changes) -> None:
        if len(pairs := changes.new_pairs):
            self._append(pairs)
        if pairs is not changes and len(moved := changes.take(changes.before >= FIRST_CLASS)):
            self._correct(moved)

    def _append(self, pairs: Changes) -> None:
        tail = slice(-self._size, None)
        chunk = Rows(
            pairs.actual[tail].astype(np.uint16),
            pairs.predicted[tail].astype(np.uint16),
            pairs.bin[tail].copy(),
            pairs.slices[tail].copy(),
            pairs.class_bins[tail].copy(),
            pairs.matched[tail].copy(),
        )
        self._scraps = self._scraps + 1 if len(chunk) < _CHUNK else 0
        if self._scraps > _MAX_SCRAPS:
            chunk = Rows.concatenate([*map(self._pop, self._small_tail()), chunk])
            self._scraps = 0
        self._put(self._next, chunk)
        self._next += 1
        while self._held - len(self._chunks[oldest := next(iter(self._chunks))]) >= self._size:
            self._pop(oldest)

    def _small_tail(self) -> list[int]:
        numbers = []
        for number in reversed(self._chunks):
            if len(self._chunks[number]) >= _CHUNK:
                break
            numbers.append(number)
        return numbers[::-1]

    def _correct(self, corrections: Changes) -> None:
        # Reversed, so that of several corrections to one pair the last is found.
        marks, index = np.unique(corrections.matched[::-1], return_index=True)
        actual = corrections.actual[::-1][index]
        for number, chunk in list(self._chunks.items()):
            place = marks.searchsorted(chunk.matched).clip(max=len(marks) - 1)
            if (hit := marks[place] == chunk.matched).any():
                corrected = np.where(hit, actual[place], chunk.actual).astype(np.uint16)
                self._chunks[number] = replace(chunk, actual=corrected)
                self._touched.add(number)

    def _put(self, number: int, chunk: Rows) -> None:
        self._chunks[number] = chunk
        self._held += len(chunk)
        self._touched.add(number)

    def _pop(self, number: int) -> Rows:
        chunk = self._chunks.pop(number)
        self._held -= len(chunk)
        self._touched.add(number)
        return chunk

    def contents(self) -> Contents:
        chunks = list(self._chunks.values())
        if self._held > self._size:
            chunks[0] = chunks[0].take(slice(self._held - self._size, None))
        return Contents(tuple(chunks))

    def shelf(self, number: int) -> Sequence[Part]:
        return [self._chunks[number]] if number in self._chunks else []

    def restore(self, shelves: Mapping[int, Sequence[Part]]) -> None:
        self._chunks = {n: p for n in sorted(shelves) for p in shelves[n] if isinstance(p, Rows)}
        self._held = sum(map(len, self._chunks.values()))
        self._next = max(shelves, default=-1) + 1
