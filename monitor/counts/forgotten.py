"""Taking forgotten classes and segment values out of counts, and out of rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.counts import cells
from monitor.counts.cells import SLICE_BIT, Counts, Ints, RunningSum
from monitor.counts.changes import Changes, Rows
from monitor.events.vocabulary import FIRST_CLASS

R = TypeVar("R", bound=Rows)


@dataclass(frozen=True)
class Forgotten:
    """Codes that are to count no more.

    A pair that has such a class, on either side, goes whole. One that has such a segment value
    leaves only that slice.
    """

    classes: Collection[int] = ()
    slices: Collection[int] = ()

    def keeps(self, keys: Ints) -> NDArray[np.bool_]:
        """Which cells stay."""
        return ~(self.has_class(*cells.classes_of(keys)) | _among(keys >> SLICE_BIT, self.slices))

    def has_class(self, actual: NDArray[Any], predicted: NDArray[Any]) -> NDArray[np.bool_]:
        """Which pairs have a forgotten class."""
        return _among(actual, self.classes) | _among(predicted, self.classes)

    def counts(self, counts: Counts) -> Counts:
        """The cells that stay."""
        return counts.take(self.keeps(counts.keys))

    def running_sum(self, own: RunningSum) -> RunningSum:
        """The cells that stay, as one part."""
        return RunningSum([self.counts(cells.total(own.parts))])

    def blanked(self, rows: R) -> R:
        """Every row, without the forgotten segment values and the forgotten classes' scores."""
        scored = np.arange(rows.class_bins.shape[1]) + FIRST_CLASS
        return replace(
            rows,
            slices=rows.slices * ~_among(rows.slices, self.slices),
            class_bins=rows.class_bins * ~_among(scored, self.classes),
        )

    def changes(self, changes: Changes) -> Changes:
        """What is left of some changes."""
        return self.blanked(changes.take(~self.has_class(changes.actual, changes.predicted)))


def _among(codes: NDArray[Any], some: Collection[int]) -> NDArray[np.bool_]:
    return np.isin(codes, list(some))
