"""The counts that the analyses read, arranged by slice and by time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import cells
from monitor.counting.counts.cells import Counts, Ints
from monitor.counting.counts.rekey import end_to_end, resliced, without_scores
from monitor.events.fields.segments import CROSS_SEPARATOR
from monitor.events.vocabulary import OVERALL
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis.measure import Figures, Measure

# Figures are computed this many rows at a time, which costs little more than computing one row.
_ROWS_AT_ONCE = 256


class Bucket(NamedTuple):
    """The counts of the predictions made from `start` up to `end`, in Unix seconds."""

    start: float
    end: float
    counts: Counts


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


class Timeline:
    """The non-empty buckets, in order of time. Boundary `b` lies just before bucket `b`.

    `template_stats` gives the classes, and how the model's figures are adjusted. Its counts are not
    read. Score histograms are summed only if `scored`.
    """

    def __init__(
        self, buckets: Sequence[Bucket], slices: Slices, template_stats: WindowStats, scored: bool
    ) -> None:
        self.buckets, self.slices = [bucket for bucket in buckets if len(bucket.counts)], slices
        self._template_stats, self._scored = template_stats, scored
        self._totals = {0: cells.EMPTY}

    def __len__(self) -> int:
        return len(self.buckets)

    def until(self, boundary: int) -> Counts:
        """The sum of the buckets before a boundary."""
        if boundary not in self._totals:
            known = max(other for other in self._totals if other < boundary)
            more = cells.total([bucket.counts for bucket in self.buckets[known:boundary]])
            more = self.slices.arranged(more if self._scored else without_scores(more))
            self._totals[boundary] = cells.total([self._totals[known], more])
        return self._totals[boundary]

    def split(self, boundary: int) -> tuple[WindowStats, WindowStats]:
        """The stats of every slice before a boundary, and those from the boundary on."""
        before, rows = self.until(boundary), range(len(self.slices))
        first, second = (
            replace(self._template_stats, source=Contents(parts), slices=rows, lifetime=None)
            for parts in ((before,), (self.until(len(self)), -before))
        )
        return first, second

    def over(self, measure: Measure, runs: Sequence[tuple[int, int]]) -> Figures:
        """Every slice's figures, with a row for each run of buckets between two boundaries."""
        spans = [(self.until(start), self.until(end))[::-1] for start, end in runs]
        return remainders(spans, self._template_stats, measure, range(len(self.slices)))

    def without(self, measure: Measure, runs: Sequence[tuple[int, int]], boundary: int) -> Figures:
        """Every slice's figures before a boundary, with a row for leaving out each run."""
        parts = [cells.total([-self.until(start), self.until(end)]) for start, end in runs]
        spans = [(self.until(boundary), part) for part in parts]
        return remainders(spans, self._template_stats, measure, range(len(self.slices)))


def remainders(
    spans: Sequence[tuple[Counts, Counts]],
    template_stats: WindowStats,
    measure: Measure,
    codes: Sequence[int],
) -> Figures:
    """The figures of the slices in `codes`, with a row for each pair of counts in `spans`.

    Each row is computed from the pair's first counts less its second. The counts may hold no slice
    code above the highest of `codes`.
    """
    batches, width, step = [], max(codes) + 1, max(1, _ROWS_AT_ONCE // len(codes))
    for first in range(0, len(spans), step):
        wholes, parts = zip(*spans[first : first + step], strict=True)
        # Each pair gets a range of slice codes to itself, so that one call computes them all.
        source = Contents((end_to_end(wholes, width), -end_to_end(parts, width)))
        rows = [number * width + code for number in range(len(parts)) for code in codes]
        batches.append(
            measure.of(replace(template_stats, source=source, slices=rows, lifetime=None))
        )
    arrays = zip(*batches, strict=True)
    return Figures(
        *(np.concatenate(parts_of_field).reshape(-1, len(codes)) for parts_of_field in arrays)
    )


def evenly(first: int, last: int, blocks: int) -> list[int]:
    """The boundaries, both ends included, that cut a run of buckets into at most `blocks`."""
    return sorted(set(np.linspace(first, last, blocks + 1).round().astype(int).tolist()))


def finer_at_end(length: int, blocks: int) -> list[int]:
    """The boundaries that cut `length` buckets evenly, with more of them towards the end.

    A recent fall lies near the end, so the last block is cut again 1, 2, 4 and so on buckets back.

    >>> finer_at_end(40, blocks=4)
    [0, 10, 20, 30, 32, 36, 38, 39, 40]
    """
    recent = (length - 2**power for power in range((length // blocks).bit_length()))
    return sorted({*evenly(0, length, blocks), *recent})
