"""Counts over time, with the sum of any run of buckets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import cells
from monitor.counting.counts.cells import Counts
from monitor.counting.counts.rekey import end_to_end, without_scores
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis.measure import Figures, Measure
from monitor.queries.analysis.slices import Slices

# Figures are computed this many rows at a time, which costs little more than computing one row.
_ROWS_AT_ONCE = 256


class Bucket(NamedTuple):
    """The counts of the predictions made from `start` up to `end`, in Unix seconds."""

    start: float
    end: float
    counts: Counts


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
