"""Sparse counts by cell.

A cell is one integer that packs (slice, plane, actual, column, bin):

- In the `PREDICTIONS` plane each prediction counts once a slice. The column is its predicted
  class and the bin its score's. Summed over bins, the plane is the confusion matrix; summed over
  columns, the score histogram.
- In the `CLASS_SCORES` plane a pair counts once for each class that it has a score for. The
  column is that class, and actual is 1 if it was the true one, else 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.events.vocabulary import FIRST_CLASS

Ints = NDArray[np.int64]
PREDICTIONS, CLASS_SCORES = 0, 1
_COLUMN, _ACTUAL, _PLANE, _SLICE = 12, 26, 40, 42
_CODE = (1 << 14) - 1


class Cells(NamedTuple):
    """One plane of `Counts`, unpacked: one entry a cell."""

    slice: Ints
    actual: Ints
    column: Ints
    bin: Ints
    count: Ints  # type: ignore[assignment]


@dataclass(frozen=True, eq=False, slots=True)
class Counts:
    """An immutable sparse vector: sorted cells, each with a count that is not zero."""

    keys: Ints
    values: Ints

    def __len__(self) -> int:
        return len(self.keys)

    def __neg__(self) -> "Counts":
        return Counts(self.keys, -self.values)

    def plane(self, plane: int, first: int, last: int) -> Cells:
        """The cells of one plane in the slices from `first` to `last`."""
        start, stop = self.keys.searchsorted([first << _SLICE, (last + 1) << _SLICE])
        keys, values = self.keys[start:stop], self.values[start:stop]
        wanted = (keys >> _PLANE) & 3 == plane
        if not wanted.all():
            keys, values = keys[wanted], values[wanted]
        actual, column = (keys >> _ACTUAL) & _CODE, (keys >> _COLUMN) & _CODE
        return Cells(keys >> _SLICE, actual, column, keys & ((1 << _COLUMN) - 1), values)


EMPTY = Counts(np.zeros(0, np.int64), np.zeros(0, np.int64))


def cell(actual: NDArray[Any], column: NDArray[Any], bins: NDArray[Any] | int = 0) -> Ints:
    """The keys of cells in the overall slice of the `PREDICTIONS` plane."""
    return (actual.astype(np.int64) << _ACTUAL) | (column.astype(np.int64) << _COLUMN) | bins


def count(
    actual: NDArray[Any],
    predicted: NDArray[Any],
    bins: NDArray[Any],
    slices: NDArray[Any],
    class_bins: NDArray[Any],
) -> Counts:
    """Count predictions. `slices` and `class_bins` have a row for each, with 0 for none."""
    if not len(actual):
        return EMPTY
    keys = [cell(actual, predicted, bins)]
    owners: list[Any] = [slice(None)]
    if class_bins.shape[1]:
        rows, index = np.nonzero((class_bins > 0) & (actual >= FIRST_CLASS)[:, None])
        scored = index + FIRST_CLASS
        keys.append(
            cell(actual[rows] == scored, scored, class_bins[rows, index]) | CLASS_SCORES << _PLANE
        )
        owners.append(rows)
    for overall, owner in zip(keys[:], owners, strict=True):
        for codes in slices.T:
            own = codes[owner].astype(np.int64)
            keys.append((overall | own << _SLICE)[own > 0])
    ordered = np.concatenate(keys)
    ordered.sort()
    starts = _run_starts(ordered)
    return Counts(ordered[starts], np.diff(starts, append=len(ordered)))


def total(parts: Sequence[Counts]) -> Counts:
    """The sum of counts."""
    parts = [part for part in parts if len(part)]
    if len(parts) < 2:
        return parts[0] if parts else EMPTY
    return gather(
        np.concatenate([part.keys for part in parts]),
        np.concatenate([part.values for part in parts]),
    )


def side_by_side(parts: Sequence[Counts]) -> Counts:
    """The overall predictions of each part, as slices 0, 1 and so on of one."""
    ends = [(part, part.keys.searchsorted(CLASS_SCORES << _PLANE)) for part in parts]
    return Counts(
        np.concatenate([part.keys[:end] | row << _SLICE for row, (part, end) in enumerate(ends)]),
        np.concatenate([part.values[:end] for part, end in ends]),
    )


def gather(keys: Ints, values: Ints) -> Counts:
    """Counts from cells in any order, with repeats."""
    if not len(keys):
        return EMPTY
    order = keys.argsort(kind="stable")
    keys = keys[order]
    starts = _run_starts(keys)
    sums = np.add.reduceat(values[order], starts)
    return Counts(keys[starts][sums != 0], sums[sums != 0])


def _run_starts(ordered: Ints) -> NDArray[np.intp]:
    starts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts.nonzero()[0]


class RunningSum:
    """A running sum, kept as immutable parts that are merged now and then.

    Adding costs what is added, not what is held. A snapshot is the tuple of parts, and the store
    writes only those that it hasn't seen.
    """

    __slots__ = ("_loose", "parts")
    _MAX_PARTS = 32

    def __init__(self, parts: Sequence[Counts] = ()) -> None:
        self.parts = tuple(parts)
        self._loose = sum(map(len, self.parts[1:]))

    def add(self, counts: Counts) -> None:
        """Add signed counts."""
        if not len(counts):
            return
        self.parts += (counts,)
        self._loose += len(counts)
        if self._loose > 4 * len(self.parts[0]) + 1024:
            self.compact()
        elif len(self.parts) > self._MAX_PARTS:
            self.parts = (self.parts[0], total(self.parts[1:]))
            self._loose = len(self.parts[1])

    def compact(self) -> Counts:
        """Merge the parts into one, and return it."""
        whole = total(self.parts)
        self.parts, self._loose = (whole,), 0
        return whole
