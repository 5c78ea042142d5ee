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
    """Each cell's key without its score, and whether it is a cell of a matrix or of its ranks."""
    plane, unscored = (keys >> PLANE_BIT) & 3, keys >> ASSUMED_BIT << ASSUMED_BIT
    return np.where(plane == cells.RANKS, keys, unscored), plane != cells.CLASS_SCORES


def without_scores(counts: Counts) -> Counts:
    """Only the confusion matrices: a few cells a slice, where scores take thousands."""
    keys, wanted = unscored_keys(counts.keys)
    kept = counts.take(wanted)
    return cells.gather(keys[wanted], kept.values, kept.sums)


def resliced(counts: Counts, target: Ints) -> Counts:
    """Move each slice s to `target[s]`, or drop it if that is -1 or does not exist."""
    kept = counts.take(slice(counts.keys.searchsorted(len(target) << SLICE_BIT)))
    kept = kept.take(target[kept.keys >> SLICE_BIT] >= 0)
    keys = kept.keys & (1 << SLICE_BIT) - 1 | target[kept.keys >> SLICE_BIT] << SLICE_BIT
    return cells.gather(keys, kept.values, kept.sums)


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
    """Join parts that each have `slices` slices, numbering the slices of all in sequence."""
    step = slices << SLICE_BIT
    return cells.total(
        [
            Counts(part.keys + index * step, part.values, part.sums)
            for index, part in enumerate(parts)
        ]
    )
