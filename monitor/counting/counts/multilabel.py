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
    """A set of class codes as the bytes that a row holds."""
    ordered = sorted(set(codes))
    return struct.pack(f"<{len(ordered)}H", *ordered)


def members(sets: NDArray[Any]) -> tuple[Ints, Ints]:
    """The row and the code of each class in some sets.

    >>> members(np.array([packed([5, 3]), packed([]), packed([4])], object))
    (array([0, 0, 2]), array([3, 5, 4]))
    """
    packed_sets = sets.tolist()
    sizes = np.fromiter(map(len, packed_sets), np.int64, len(packed_sets)) // 2
    return np.arange(len(packed_sets)).repeat(sizes), np.frombuffer(
        b"".join(packed_sets), "<u2"
    ).astype(np.int64)


def has(sets: NDArray[Any], rows: NDArray[Any], codes: NDArray[Any] | int) -> NDArray[np.bool_]:
    """For each entry of `rows`, whether that row's set has the matching entry of `codes`."""
    owners, member_codes = members(sets)
    return np.isin(rows << _CODE_BITS | codes, owners << _CODE_BITS | member_codes)


def recoded(sets: NDArray[Any], table: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Replace each code c in the sets by `table[c]`, dropping those that become negative.

    Also returns which of the sets lost a code.
    """
    packed_sets = sets.tolist()
    codes = {old: table.take(np.frombuffer(old, "<u2")).tolist() for old in set(packed_sets)}
    new = {old: packed(code for code in each if code >= 0) for old, each in codes.items()}
    lost = {old for old, each in codes.items() if min(each, default=0) < 0}
    return np.array([new[old] for old in packed_sets], object), np.array(
        [old in lost for old in packed_sets], bool
    )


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
    """The `LABELS` cells of some rows, with one entry for each class in either set of a row.

    Returns each entry's row number, actual class and column.
    """
    # Sort (row, class, side), where side 0 is the actual set and 1 the predicted. The first and
    # last entry for a row and class then show which of the two sets have it.
    sides = enumerate(members(rows.optional[name]) for name in SETS)
    keys = np.concatenate([(row << _CODE_BITS | code) << 1 | side for side, (row, code) in sides])
    keys.sort()
    first, last = (keys[np.diff(keys >> 1, **{end: -1}) != 0] for end in ("prepend", "append"))
    row, code = first >> _CODE_BITS + 1, first >> 1 & _CODE
    actual = np.where(first & 1, rows.actual[row], code)
    return row, actual, np.where(last & 1, code, rows.predicted[row])


def one_class(counts: Counts, code: int, rest: int) -> Counts:
    """Turn multilabel counts into a binary model's, for the class `code` against the rest.

    `rest` is the code of `LABEL_SET`, which becomes the negative class.
    """
    keys, plane = counts.keys, counts.keys >> PLANE_BIT & 3
    actual, column = keys >> ACTUAL_BIT & _CODE, keys >> COLUMN_BIT & _CODE
    of_class = (plane == LABELS) & ((actual == code) | (column == code))
    keys = keys & ~(3 << PLANE_BIT)
    neither = keys - cells.cell(actual, column)
    neither |= cells.cell(np.where(actual < FIRST_CLASS, actual, rest), np.array(rest))

    def moved(to: Ints, wanted: NDArray[np.bool_]) -> Counts:
        part = Counts(to, counts.values, counts.sums).take(wanted)
        return cells.gather(part.keys, part.values, part.sums)

    # The true negatives are all the rows, less those that have the class in either set.
    return cells.total(
        [
            moved(keys, of_class),
            moved(neither, plane == cells.PREDICTIONS),
            -moved(neither, of_class),
        ]
    )
