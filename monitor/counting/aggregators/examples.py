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
    """One wrong pair. Classes and slices are codes. They sort from the oldest prediction."""

    time: float
    sequence: int
    actual: int
    predicted: int
    assumed: bool
    id: str | None
    score: float | None
    slices: tuple[int, ...]


class Examples(Aggregator):
    """At most `size` pairs a cell. One that is corrected leaves, and no older one comes back."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._cells: dict[int, tuple[Example, ...]] = {}
        self._changed: set[int] = set()

    def apply(self, changes: Changes) -> None:
        pairs = changes.pairs
        wrong = pairs.take(pairs.actual != pairs.predicted)
        for key, own in wrong.grouped(cell(wrong.actual, wrong.predicted)):
            if own.sign.min() > 0:  # then only the newest can stay
                own = own.take(np.lexsort((own.sequence, own.time))[-self._size :])
            kept = list(self._cells.get(key, ()))
            for sign, example in zip(own.sign.tolist(), _examples(own), strict=True):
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
                own._replace(
                    slices=tuple(gone.into.get(c, c) for c in own.slices if c not in gone.slices)
                )
                for own in examples
                if own.actual not in gone.classes and own.predicted not in gone.classes
            )
        self._changed.update(self._cells)

    def snapshot(self) -> Mapping[int, tuple[Example, ...]]:
        return {key: own[-self._size :] for key, own in self._cells.items() if own}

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
            (None if math.isnan(own) else own for own in scores),
            (tuple(filter(None, codes)) for codes in rows.slices.tolist()),
        )
    )
