"""Counts moved to other cells, and added up where they meet."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from monitor.counting.counts import cells
from monitor.counting.counts.cells import (
    ACTUAL_BIT,
    ASSUMED_BIT,
    COLUMN_BIT,
    PLANE_BIT,
    SLICE_BIT,
    Counts,
    Ints,
)


def unscored_keys(keys: Ints) -> tuple[Ints, NDArray[np.bool_]]:
    """Each cell's key without its score, and whether it is a cell of a confusion matrix."""
    return keys >> ASSUMED_BIT << ASSUMED_BIT, (keys >> PLANE_BIT) & 3 != cells.CLASS_SCORES


def without_scores(counts: Counts) -> Counts:
    """Only the confusion matrices: a few cells a slice, where scores take thousands."""
    keys, wanted = unscored_keys(counts.keys)
    own = counts.take(wanted)
    return cells.gather(keys[wanted], own.values, own.sums)


def resliced(counts: Counts, target: Ints) -> Counts:
    """Each slice `s` as the slice `target[s]`. One whose target is -1, or absent, is left out."""
    own = counts.take(slice(counts.keys.searchsorted(len(target) << SLICE_BIT)))
    own = own.take(target[own.keys >> SLICE_BIT] >= 0)
    keys = own.keys & (1 << SLICE_BIT) - 1 | target[own.keys >> SLICE_BIT] << SLICE_BIT
    return cells.gather(keys, own.values, own.sums)


def reclassed(counts: Counts, target: Ints) -> Counts:
    """Each class code `c` as `target[c]`. Codes below the first class's must stay as they are."""
    keys = counts.keys
    for bit in (ACTUAL_BIT, COLUMN_BIT):
        codes = (keys >> bit) & (1 << ACTUAL_BIT - COLUMN_BIT) - 1
        keys = keys + (target[codes] - codes << bit)
    return cells.gather(keys, counts.values, counts.sums)


def first_slices(counts: Counts, slices: int) -> Counts:
    """The cells whose slice code is below a number."""
    end = counts.keys.searchsorted(slices << SLICE_BIT)
    return counts if end == len(counts) else counts.take(slice(end))


def end_to_end(parts: Sequence[Counts], slices: int) -> Counts:
    """Parts that each have that many slices as one: the second's follow the first's, and so on."""
    step = slices << SLICE_BIT
    return cells.total([Counts(p.keys + n * step, p.values, p.sums) for n, p in enumerate(parts)])
