"""An array with a value for each row of some files, whose length is not known in advance."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Rows = NDArray[np.intp]


class GrowingArray:
    """An array that grows as rows are set. A row that was never set is NaN, or 0 for integers.

    The room that it reserves takes no memory until it is used.
    """

    def __init__(self, dtype: DTypeLike) -> None:
        self._values, self._size = np.zeros(0, dtype), 0

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, rows: Rows) -> NDArray[Any]:
        return self.first(int(rows[-1]) + 1)[as_run(rows)]

    def put(self, rows: Rows | slice, values: Any) -> None:
        """Set some rows."""
        self.first(rows.stop if isinstance(rows, slice) else int(rows.max()) + 1)[rows] = values

    def first(self, size: int) -> NDArray[Any]:
        """The first `size` rows, as a view that is valid until the array next grows."""
        if size > len(self._values):
            larger = np.zeros(4 * size, self._values.dtype)
            larger[: self._size] = self._values[: self._size]
            self._values = larger
        if self._values.dtype.kind == "f":
            self._values[self._size : size] = np.nan
        self._size = max(self._size, size)
        return self._values[:size]


def as_run(rows: Rows) -> Rows | slice:
    """Rising row numbers as a slice if they have no gaps, since a slice is faster to index by."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows
