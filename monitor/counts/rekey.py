"""Counts moved to other cells, and added up where they meet."""

from monitor.counts import cells
from monitor.counts.cells import _COLUMN, _PLANE, _SLICE, Counts, Ints


def without_scores(counts: Counts) -> Counts:
    """Only the confusion matrices: a few cells a slice, where scores take thousands."""
    wanted = (counts.keys >> _PLANE) & 3 != cells.CLASS_SCORES
    return cells.gather(counts.keys[wanted] >> _COLUMN << _COLUMN, counts.values[wanted])


def resliced(counts: Counts, target: Ints) -> Counts:
    """Each slice `s` as the slice `target[s]`. One whose target is -1, or absent, is left out."""
    end = counts.keys.searchsorted(len(target) << _SLICE)
    keys, values = counts.keys[:end], counts.values[:end]
    slices = target[keys >> _SLICE]
    wanted = slices >= 0
    return cells.gather((keys & (1 << _SLICE) - 1 | slices << _SLICE)[wanted], values[wanted])
