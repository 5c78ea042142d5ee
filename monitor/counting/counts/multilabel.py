"""Multilabel rows, each of which is one change for the whole row and one for each of its classes.

Such a row's `predicted`, and its `actual` once it has one, is the code of `LABEL_SET`. The sets
themselves are in `Rows.optional`, as the bytes of their classes' sorted codes.

- In the `PREDICTIONS` plane the row counts once. A pair whose two sets differ has the column 0.
- In the `LABELS` plane it counts once for each class in either set. `LABEL_SET` stands on the side
  that lacks the class, so that a miss of c is the cell (c, `LABEL_SET`).

True negatives are not kept, so a class that is learned late has those of earlier pairs too.
"""

import struct
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from monitor.counting.counts import cells
from monitor.counting.counts.cells import ACTUAL_BIT, COLUMN_BIT, LABELS, PLANE_BIT, Counts, Ints
from monitor.events.vocabulary import FIRST_CLASS

ACTUAL_SET, PREDICTED_SET = SETS = "actual_set", "predicted_set"
_CODE_BITS = ACTUAL_BIT - COLUMN_BIT
_CODE = (1 << _CODE_BITS) - 1


def packed(codes: Iterable[int]) -> bytes:
    """One set, as rows hold it."""
    own = sorted(set(codes))
    return struct.pack(f"<{len(own)}H", *own)


def members(sets: NDArray[Any]) -> tuple[Ints, Ints]:
    """The row and the code of each class in some sets.

    >>> members(np.array([packed([5, 3]), packed([]), packed([4])], object))
    (array([0, 0, 2]), array([3, 5, 4]))
    """
    own = sets.tolist()
    sizes = np.fromiter(map(len, own), np.int64, len(own)) // 2
    return np.arange(len(own)).repeat(sizes), np.frombuffer(b"".join(own), "<u2").astype(np.int64)


def has(sets: NDArray[Any], rows: NDArray[Any], codes: NDArray[Any] | int) -> NDArray[np.bool_]:
    """Whether each of some rows has a class in its set."""
    owners, own = members(sets)
    return np.isin(rows << _CODE_BITS | codes, owners << _CODE_BITS | own)


def recoded(sets: NDArray[Any], table: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Sets with each code `c` as `table[c]`, and which of them lost one that became negative."""
    own = sets.tolist()
    codes = {old: table.take(np.frombuffer(old, "<u2")).tolist() for old in set(own)}
    new = {old: packed(code for code in each if code >= 0) for old, each in codes.items()}
    lost = {old for old, each in codes.items() if min(each, default=0) < 0}
    return np.array([new[old] for old in own], object), np.array([old in lost for old in own], bool)


class RowsWithSets(Protocol):
    """The columns of `changes.Rows` that a multilabel row's cells are found from."""

    @property
    def actual(self) -> NDArray[Any]:
        """`LABEL_SET`'s code, or what stands in for an outcome that has not come."""

    @property
    def predicted(self) -> NDArray[Any]:
        """`LABEL_SET`'s code."""

    @property
    def optional(self) -> dict[str, NDArray[Any]]:
        """The optional columns, among which are `SETS`."""


def whole(rows: RowsWithSets) -> NDArray[Any]:
    """Each row's column in the `PREDICTIONS` plane."""
    same = rows.optional[ACTUAL_SET] == rows.optional[PREDICTED_SET]
    return np.asarray(rows.predicted * (same | (rows.actual < FIRST_CLASS)))


def by_class(rows: RowsWithSets) -> tuple[Ints, Ints, Ints]:
    """For each class in either set of a row: that row, and its actual and column in `LABELS`."""
    sides = enumerate(members(rows.optional[name]) for name in SETS)
    keys = np.concatenate([(row << _CODE_BITS | code) << 1 | side for side, (row, code) in sides])
    keys.sort()
    first, last = (keys[np.diff(keys >> 1, **{end: -1}) != 0] for end in ("prepend", "append"))
    row, code = first >> _CODE_BITS + 1, first >> 1 & _CODE
    actual = np.where(first & 1, rows.actual[row], code)
    return row, actual, np.where(last & 1, code, rows.predicted[row])


def one_class(counts: Counts, code: int, rest: int) -> Counts:
    """Counts as a binary model would have them, for one class against `rest`, the `LABEL_SET`."""
    keys, plane = counts.keys, counts.keys >> PLANE_BIT & 3
    actual, column = keys >> ACTUAL_BIT & _CODE, keys >> COLUMN_BIT & _CODE
    own = (plane == LABELS) & ((actual == code) | (column == code))
    keys = keys & ~(3 << PLANE_BIT)
    neither = keys - cells.cell(actual, column)
    neither |= cells.cell(np.where(actual < FIRST_CLASS, actual, rest), np.array(rest))

    def moved(to: Ints, wanted: NDArray[np.bool_]) -> Counts:
        part = Counts(to, counts.values, counts.sums).take(wanted)
        return cells.gather(part.keys, part.values, part.sums)

    return cells.total(
        [moved(keys, own), moved(neither, plane == cells.PREDICTIONS), -moved(neither, own)]
    )
