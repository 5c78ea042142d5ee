"""Counts over time, with the sum of any run of buckets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.analysis.slices import Slices
from monitor.counts import cells
from monitor.counts.cells import Counts
from monitor.counts.rekey import without_scores
from monitor.counts.windows import Contents
from monitor.metrics.window_stats import WindowStats


class Bucket(NamedTuple):
    """The counts of the predictions made from `start` up to `end`, in Unix seconds."""

    start: float
    end: float
    counts: Counts


class Timeline:
    """The buckets that hold something, in order. Boundary `b` lies just before bucket `b`.

    `like` gives the classes, and how the model's figures are adjusted. Its counts are not read.
    """

    def __init__(
        self, buckets: Sequence[Bucket], slices: Slices, like: WindowStats, scored: bool
    ) -> None:
        self.buckets, self.slices = [bucket for bucket in buckets if len(bucket.counts)], slices
        self._like, self._scored = like, scored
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

    def stats(self, *runs: tuple[int, int]) -> WindowStats:
        """Every slice over some runs of buckets, each from one boundary to another."""
        parts = [part for start, end in runs for part in (-self.until(start), self.until(end))]
        rows = range(len(self.slices))
        return replace(self._like, source=Contents(tuple(parts)), slices=rows, lifetime=None)

    def split(self, boundary: int) -> tuple[WindowStats, WindowStats]:
        """Every slice before a boundary, and from it on."""
        return self.stats((0, boundary)), self.stats((boundary, len(self)))


def evenly(first: int, last: int, blocks: int) -> list[int]:
    """The boundaries, both ends included, that cut a run of buckets into at most `blocks`."""
    return sorted(set(np.linspace(first, last, blocks + 1).round().astype(int).tolist()))
