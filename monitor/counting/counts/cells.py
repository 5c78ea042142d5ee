"""Sparse counts by cell.

A cell's key is one integer that packs (slice, plane, actual, column, assumed, bin). The slice is
the code of a segment value, or 0 for all predictions. `assumed` is set if the outcome was assumed
from silence. The plane says which table the cell belongs to, and what the other fields mean:

- In the `PREDICTIONS` plane each prediction counts once a slice. The column is its predicted
  class and the bin its score's. Summed over bins, the plane is the confusion matrix; summed over
  columns, the score histogram.
- In the `CLASS_SCORES` plane a pair counts once for each class that it has a score for. The
  column is that class, and actual is 1 if it was the true one, else 0.
- The `LABELS` plane is a multilabel model's: see `multilabel.py`.
- In the `DELAYS` plane the bin is how long an outcome took: see `cohort_cells.py`.
- In the `RANKS` plane the bin is the rank of a pair's actual class: see `ranks.py`. It shares its
  number with `DELAYS`, because cohorts keep no ranks, and nothing else keeps delays.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.counting.counts import exact

Ints = NDArray[np.int64]
PREDICTIONS, CLASS_SCORES, LABELS, DELAYS = range(4)
RANKS = DELAYS
ASSUMED_BIT, COLUMN_BIT, ACTUAL_BIT, PLANE_BIT, SLICE_BIT = 11, 12, 26, 40, 42
_CODE = (1 << 14) - 1
# The sums that a cell keeps beside its count. Each adds up a product of a row's values, such as
# weight times amount. A sum is stored only once some row has a value for its last factor.
SUMS = {
    "weight": ("weight",),
    "weight_squared": ("weight", "weight"),
    "amount": ("weight", "amount"),
    "amount_squared": ("weight", "weight", "amount", "amount"),
}
_IF_ABSENT = {"weight": 1.0, "amount": 0.0}


def _default(name: str) -> float:
    """What a row with no values adds to a sum."""
    return math.prod(_IF_ABSENT[factor] for factor in SUMS[name])


@dataclass(frozen=True, eq=False, slots=True)
class Cells:
    """One plane of `Counts`, unpacked: one entry a cell."""

    slice: Ints
    actual: Ints
    column: Ints
    bin: Ints
    assumed: NDArray[np.bool_]
    count: Ints
    sums: Mapping[str, NDArray[np.float64]]

    def sum(self, name: str) -> NDArray[np.float64]:
        """Each cell's total of one of `SUMS`, from the default values if it is not stored."""
        return self.sums[name] if name in self.sums else self.count * np.float64(_default(name))

    def take(self, wanted: NDArray[Any]) -> "Cells":
        """Some of the cells."""
        arrays = (self.slice, self.actual, self.column, self.bin, self.assumed, self.count)
        slices, actual, column, bins, assumed, count = (array[wanted] for array in arrays)
        sums = {name: values[wanted] for name, values in self.sums.items()}
        return Cells(slices, actual, column, bins, assumed, count, sums)


@dataclass(frozen=True, eq=False, slots=True)
class Counts:
    """An immutable sparse vector: sorted cells, each with a count or a sum that is not zero."""

    keys: Ints
    values: Ints
    sums: dict[str, Ints] = field(default_factory=dict)
    """Those of `SUMS` that are in use, as `exact` digits."""

    def __len__(self) -> int:
        return len(self.keys)

    def __neg__(self) -> "Counts":
        return Counts(
            self.keys, -self.values, {name: -digits for name, digits in self.sums.items()}
        )

    def take(self, wanted: NDArray[Any] | slice) -> "Counts":
        """Some of the cells."""
        sums = {name: rows_of(digits, wanted) for name, digits in self.sums.items()}
        return Counts(self.keys[wanted], self.values[wanted], sums)

    def of_slices(self, first: int, last: int) -> "Counts":
        """The cells of the slices from `first` to `last`."""
        return self.take(
            slice(*self.keys.searchsorted([first << SLICE_BIT, (last + 1) << SLICE_BIT]))
        )

    def plane(self, plane: int, first: int, last: int) -> Cells:
        """The cells of one plane in the slices from `first` to `last`."""
        selected = self.of_slices(first, last)
        if not (wanted := (selected.keys >> PLANE_BIT) & 3 == plane).all():
            selected = selected.take(wanted)
        return selected.unpacked()

    def unpacked(self) -> Cells:
        """All the cells, which should be of one plane."""
        keys, sums = self.keys, {name: exact.floats(each) for name, each in self.sums.items()}
        actual, column = classes_of(keys)
        bins, assumed = keys & ((1 << ASSUMED_BIT) - 1), keys & (1 << ASSUMED_BIT) > 0
        return Cells(keys >> SLICE_BIT, actual, column, bins, assumed, self.values, sums)


EMPTY = Counts(np.zeros(0, np.int64), np.zeros(0, np.int64))


def cell(actual: NDArray[Any], column: NDArray[Any], bins: NDArray[Any] | int = 0) -> Ints:
    """The keys of cells in the overall slice of the `PREDICTIONS` plane."""
    return (actual.astype(np.int64) << ACTUAL_BIT) | (column.astype(np.int64) << COLUMN_BIT) | bins


def classes_of(keys: Ints) -> tuple[Ints, Ints]:
    """Each cell's actual class and its column."""
    return (keys >> ACTUAL_BIT) & _CODE, (keys >> COLUMN_BIT) & _CODE


def highest_class(keys: Ints) -> Ints:
    """The higher of each cell's two class codes."""
    return np.asarray(np.maximum(*classes_of(keys)))


def terms(values: Mapping[str, NDArray[Any]]) -> dict[str, Ints]:
    """What each row adds to each of `SUMS`, from its values by name. NaN means absent."""
    given = {n: np.nan_to_num(values[n], nan=_IF_ABSENT[n]) for n in _IF_ABSENT if n in values}
    return {
        name: exact.digits(np.prod([given[f] for f in factors if f in given], axis=0))
        for name, factors in SUMS.items()
        if factors[-1] in given
    }


def count(keys: Ints) -> Counts:
    """How often each cell occurs. This sorts `keys` in place."""
    keys.sort()
    starts = run_starts(keys)
    return Counts(keys[starts], np.diff(starts, append=len(keys)))


def total(parts: Sequence[Counts]) -> Counts:
    """The sum of counts."""
    parts = [part for part in parts if len(part)]
    if len(parts) < 2:
        return parts[0] if parts else EMPTY
    whole = concatenate(parts)
    return gather(whole.keys, whole.values, whole.sums)


def side_by_side(parts: Sequence[Counts]) -> Counts:
    """One `Counts` whose slice n is the overall slice of part n, without its class scores."""
    edges = [plane << PLANE_BIT for plane in (CLASS_SCORES, LABELS, RANKS + 1)]
    moved = []
    for number, part in enumerate(parts):
        predictions_end, labels_start, slice_end = part.keys.searchsorted(edges)
        if labels_start < slice_end:
            overall = part.take(np.r_[:predictions_end, labels_start:slice_end])
        else:
            overall = part.take(slice(predictions_end))
        moved.append(Counts(overall.keys | number << SLICE_BIT, overall.values, overall.sums))
    return concatenate(moved)


def concatenate(parts: Sequence[Counts]) -> Counts:
    """The parts' cells, one after another. The result is sorted only if they were in order."""

    def digits(part: Counts, name: str) -> Ints:
        if name in part.sums:
            return part.sums[name]
        return part.values[:, None] * exact.digits(np.array([_default(name)]))

    names = {name for part in parts for name in part.sums}
    return Counts(
        np.concatenate([part.keys for part in parts]),
        np.concatenate([part.values for part in parts]),
        {name: np.concatenate([digits(part, name) for part in parts]) for name in names},
    )


def gather(keys: Ints, values: Ints, sums: Mapping[str, Ints] | None = None) -> Counts:
    """Counts from cells in any order, with repeats."""
    if not len(keys):
        return EMPTY
    low = int(values.min())
    bits = (int(values.max()) - low).bit_length()
    if not sums and int(keys.max()).bit_length() + bits <= 63:
        # Pack each value into the bits below its key. A plain sort is much faster than argsort.
        packed = keys << bits | values - low
        packed.sort()
        keys, values = packed >> bits, (packed & (1 << bits) - 1) + low
    else:
        order = keys.argsort(kind="stable")
        keys, values = keys[order], values[order]
        sums = {name: rows_of(digits, order) for name, digits in (sums or {}).items()}
    starts = run_starts(keys)
    counts = np.add.reduceat(values, starts)
    added = {
        n: exact.carried(np.add.reduceat(digits, starts)) for n, digits in (sums or {}).items()
    }
    used = counts != 0
    for digits in added.values():
        used[~used] = rows_of(digits, ~used).any(axis=1)
    result = Counts(keys[starts], counts, added)
    return result if used.all() else result.take(used)


def rows_of(array: NDArray[Any], wanted: NDArray[Any] | slice) -> NDArray[Any]:
    """`array[wanted]`, in a fifth of the time if the array has columns."""
    if isinstance(wanted, slice):
        return array[wanted]
    return array.compress(wanted, 0) if wanted.dtype == bool else array.take(wanted, 0)


def run_starts(ordered: Ints) -> NDArray[np.intp]:
    """Where each run of equal values begins."""
    starts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts.nonzero()[0]


class RunningSum:
    """A running sum, kept as immutable parts that are merged now and then.

    The cost of adding depends on the size of what is added, not of the sum. A snapshot is just the
    tuple of parts, and the store writes only the parts that it has not seen.
    """

    __slots__ = ("_unmerged_cells", "parts")
    _MAX_PARTS = 32

    def __init__(self, parts: Sequence[Counts] = ()) -> None:
        self.parts = tuple(parts)
        self._unmerged_cells = sum(map(len, self.parts[1:]))

    def add(self, counts: Counts) -> None:
        """Add signed counts."""
        if not len(counts):
            return
        self.parts += (counts,)
        self._unmerged_cells += len(counts)
        if self._unmerged_cells > 4 * len(self.parts[0]) + 1024:
            self.compact()
        elif len(self.parts) > self._MAX_PARTS:
            self.parts = (self.parts[0], total(self.parts[1:]))
            self._unmerged_cells = len(self.parts[1])

    def compact(self) -> Counts:
        """Merge the parts into one, and return it."""
        whole = total(self.parts)
        self.parts, self._unmerged_cells = (whole,), 0
        return whole
