"""The newest wrong pairs in each cell of the confusion matrix."""

import math
from bisect import insort
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from monitor.counting.aggregators.aggregator import Aggregator, Chunks
from monitor.counting.counts.cells import cell
from monitor.counting.counts.changes import STAND_IN_ID, Changes
from monitor.counting.counts.forgotten import Forgotten


class Example(NamedTuple):
    """One wrong pair, with codes for its classes and slices. Examples sort oldest first."""

    time: float
    sequence: int
    actual: int
    predicted: int
    assumed: bool
    id: str | None
    score: float | None
    slices: tuple[int, ...]


class Examples(Aggregator):
    """Keeps the newest `size` wrong pairs in each cell.

    A pair that is corrected is removed. No older pair comes back in its place.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._cells: dict[int, tuple[Example, ...]] = {}
        self._changed: set[int] = set()

    def apply(self, changes: Changes) -> None:
        pairs = changes.pairs
        wrong = pairs.take(pairs.actual != pairs.predicted)
        for key, in_cell in wrong.grouped(cell(wrong.actual, wrong.predicted)):
            if in_cell.sign.min() > 0:  # nothing is removed, so only the newest can stay
                in_cell = in_cell.take(np.lexsort((in_cell.sequence, in_cell.time))[-self._size :])
            kept = list(self._cells.get(key, ()))
            for sign, example in zip(in_cell.sign.tolist(), _examples(in_cell), strict=True):
                if sign > 0:
                    insort(kept, example)
                    del kept[: -self._size]
                else:
                    kept = [other for other in kept if other.sequence != example.sequence]
            self._cells[key] = tuple(kept)
            self._changed.add(key)

    def forget(self, gone: Forgotten) -> None:
        for key, examples in self._cells.items():
            self._cells[key] = tuple(
                example._replace(
                    slices=tuple(
                        gone.into.get(c, c) for c in example.slices if c not in gone.slices
                    )
                )
                for example in examples
                if example.actual not in gone.classes and example.predicted not in gone.classes
            )
        self._changed.update(self._cells)

    def snapshot(self) -> Mapping[int, tuple[Example, ...]]:
        return {key: examples[-self._size :] for key, examples in self._cells.items() if examples}

    def store(self, chunks: Chunks) -> None:
        changed, self._changed = self._changed, set()
        chunks.put({(key, 0): self._cells[key] or None for key in changed})

    def restore(self, chunks: Chunks) -> None:
        self._cells = {key: parts[0] for key, parts in chunks.load(tuple[Example, ...]).items()}


def _examples(rows: Changes) -> list[Example]:
    absent = np.full(len(rows), np.nan)
    ids, scores = (rows.optional.get(name, absent).tolist() for name in ("id", "score"))
    columns = (rows.time, rows.sequence, rows.actual, rows.predicted, rows.assumed)
    return list(
        map(
            Example,
            *(column.tolist() for column in columns),
            (id if isinstance(id, str) and not id.startswith(STAND_IN_ID) else None for id in ids),
            (None if math.isnan(score) else score for score in scores),
            (tuple(filter(None, codes)) for codes in rows.slices.tolist()),
        )
    )
