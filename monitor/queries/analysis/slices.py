"""The slices that a fall may lie in, numbered as the rows of the analysis's arrays."""

from collections.abc import Mapping, Sequence

import numpy as np

from monitor.counting.counts import cells
from monitor.counting.counts.cells import Counts, Ints
from monitor.counting.counts.rekey import resliced
from monitor.events.fields.segments import CROSS_SEPARATOR
from monitor.events.vocabulary import OVERALL


class Slices:
    """The slices that a fall may lie in, numbered as the rows of the analysis's arrays.

    Row 0 is the whole stream. Then come each segment's values, followed by None for the cases that
    have no value of that segment. `names` has each row's segment and value.

    `codes` has the slice code that the counts use for each value of each segment. `crosses` has the
    two segments that each crossed segment is made of.
    """

    def __init__(
        self, codes: Mapping[str, Mapping[str, int]], crosses: Mapping[str, Sequence[str]]
    ) -> None:
        self.names: list[tuple[str, str | None]] = [("", None)]
        for segment, values in codes.items():
            self.names += [(segment, value) for value in sorted(values)]
            self.names += [] if segment in crosses else [(segment, None)]
        self._row = {name: row for row, name in enumerate(self.names)}
        self._crosses = crosses
        number = {segment: index for index, segment in enumerate(codes, 1)}
        self.segment: Ints = np.array([0, *(number[name] for name, _ in self.names[1:])])
        """The number of each row's segment. The rows of one segment partition the stream."""
        self.crossed = np.array([False, *(name in crosses for name, _ in self.names[1:])])
        self.single = ~self.crossed & (self.segment > 0)
        self.level = self.single + 2 * self.crossed
        """0 for the whole, 1 for a single value and 2 for a cross."""
        self.no_value = self.single & [value is None for _, value in self.names]

        size = max((code for values in codes.values() for code in values.values()), default=0) + 1
        self._row_of_code, self._no_value_of_code = np.full((2, size), -1)
        self._row_of_code[OVERALL] = 0
        for segment, values in codes.items():
            value_codes = list(values.values())
            self._row_of_code[value_codes] = [self._row[segment, value] for value in values]
            self._no_value_of_code[value_codes] = self._row.get((segment, None), -1)

    def __len__(self) -> int:
        return len(self.names)

    def arranged(self, counts: Counts) -> Counts:
        """The counts with row numbers in place of slice codes.

        The cases with no value of a segment are not counted anywhere, so they are derived: the
        whole stream less all the segment's values.
        """
        wholes = [resliced(counts, row) for row in np.flatnonzero(self.no_value)[:, None]]
        with_value = resliced(counts, self._no_value_of_code)
        return cells.total([resliced(counts, self._row_of_code), *wholes, -with_value])

    def parents(self, row: int) -> list[int | None]:
        """The rows of the two values that a cross is made of. None for one that has no row."""
        segment, value = self.names[row]
        first, second = self._crosses[segment]
        pieces = (value or "").split(CROSS_SEPARATOR)
        # A value may hold the separator itself, as "R & D" does, so every split is tried.
        readings = [
            [
                self._row.get((first, CROSS_SEPARATOR.join(pieces[:cut]))),
                self._row.get((second, CROSS_SEPARATOR.join(pieces[cut:]))),
            ]
            for cut in range(1, len(pieces))
        ]
        return min(readings, key=lambda rows: rows.count(None), default=[None, None])
