"""Taking forgotten classes and segment values out of counts, and out of rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.counting.counts import cells
from monitor.counting.counts.cells import SLICE_BIT, Counts, Ints, RunningSum
from monitor.counting.counts.changes import Changes, Rows
from monitor.events.vocabulary import FIRST_CLASS

R = TypeVar("R", bound=Rows)


@dataclass(frozen=True)
class Forgotten:
    """The codes of classes and segment values that are to be removed from the counts.

    A pair with such a class, actual or predicted, is removed altogether. A pair with such a segment
    value is removed only from that value's slice.
    """

    classes: Collection[int] = ()
    slices: Collection[int] = ()
    into: Mapping[int, int] = field(default_factory=dict)
    """Maps each slice that is to be merged to the slice of its segment's `__other__`."""

    def moved(self, slices: NDArray[Any]) -> NDArray[Any]:
        """Slice codes, with each key of `into` replaced by its value."""
        if not self.into:
            return slices
        target = np.arange(max(int(slices.max(initial=0)), *self.into) + 1)
        target[list(self.into)] = list(self.into.values())
        return np.asarray(target[slices], slices.dtype)

    def moved_keys(self, keys: Ints) -> Ints:
        """The keys of cells, with their slice codes `moved`."""
        return np.asarray(keys & (1 << SLICE_BIT) - 1 | self.moved(keys >> SLICE_BIT) << SLICE_BIT)

    def keeps(self, keys: Ints) -> NDArray[np.bool_]:
        """Which cells stay."""
        return ~(self.has_class(*cells.classes_of(keys)) | _among(keys >> SLICE_BIT, self.slices))

    def has_class(self, actual: NDArray[Any], predicted: NDArray[Any]) -> NDArray[np.bool_]:
        """Which pairs have a forgotten class."""
        return _among(actual, self.classes) | _among(predicted, self.classes)

    def counts(self, counts: Counts) -> Counts:
        """The cells that stay."""
        kept = counts.take(self.keeps(counts.keys))
        return (
            cells.gather(self.moved_keys(kept.keys), kept.values, kept.sums) if self.into else kept
        )

    def running_sum(self, running: RunningSum) -> RunningSum:
        """The cells that stay, as one part."""
        return RunningSum([self.counts(cells.total(running.parts))])

    def blanked(self, rows: R) -> R:
        """Every row, without the forgotten segment values and the forgotten classes' scores."""
        scored = np.arange(rows.class_bins.shape[1]) + FIRST_CLASS
        slices = self.moved(rows.slices)
        return replace(
            rows,
            slices=slices * ~_among(slices, self.slices),
            class_bins=rows.class_bins * ~_among(scored, self.classes),
        )

    def changes(self, changes: Changes) -> Changes:
        """What is left of some changes."""
        return self.blanked(changes.take(~self.has_class(changes.actual, changes.predicted)))


def _among(codes: NDArray[Any], wanted: Collection[int]) -> NDArray[np.bool_]:
    return np.isin(codes, list(wanted))
