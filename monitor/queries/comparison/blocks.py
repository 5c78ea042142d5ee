"""Two versions' counts, cut into the same blocks of the time that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from monitor.core.caching import cached_property
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import cells
from monitor.counting.counts.cells import Counts, Ints
from monitor.counting.counts.rekey import first_slices
from monitor.events.vocabulary import FIRST_CLASS
from monitor.metrics.margins import Floats
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis.timeline import Bucket

MIN_BLOCKS = 10
"""With fewer blocks than this, a difference gets no standard error and no verdict."""


@dataclass(frozen=True)
class VersionCounts:
    """One version's buckets, oldest first.

    `template_stats` gives the classes, and the version's corrections and doubts. Its counts are
    not read.
    """

    name: str
    buckets: Sequence[Bucket]
    template_stats: WindowStats

    @cached_property
    def _by_bucket(self) -> WindowStats:
        counts = cells.side_by_side([bucket.counts for bucket in self.buckets] or [cells.EMPTY])
        rows = range(len(self.buckets))
        return type(self.template_stats)(
            Contents((counts,)), self.template_stats.classes, rows
        ).whole

    @cached_property
    def starts(self) -> Floats:
        """When each bucket starts."""
        return np.array([bucket.start for bucket in self.buckets], np.float64)

    @cached_property
    def predictions(self) -> Floats:
        """How many predictions each bucket holds."""
        return np.asarray(self._by_bucket.prediction_counts.sum(axis=1))

    @property
    def pairs(self) -> Floats:
        """How many pairs each bucket holds."""
        return self._by_bucket.pairs

    @cached_property
    def span(self) -> tuple[float, float]:
        """The time from its first prediction to its last, in whole buckets, or else (0, 0)."""
        used = np.flatnonzero(self.predictions)
        return (self.starts[used[0]], self.buckets[used[-1]].end) if len(used) else (0, 0)

    def within(self, start: float, end: float) -> "VersionCounts":
        """The same version with only the buckets that overlap a span of time."""
        kept = [bucket for bucket in self.buckets if bucket.end > start and bucket.start < end]
        return self if len(kept) == len(self.buckets) else replace(self, buckets=kept)

    def summed(self, block_of_bucket: Ints, blocks: int, slices: int) -> list[Counts]:
        """The counts of each of `blocks` blocks, keeping only the first `slices` slice codes.

        `block_of_bucket` has each bucket's block number, in ascending order.
        """
        edges = block_of_bucket.searchsorted(np.arange(blocks + 1)).tolist()
        counts = [first_slices(bucket.counts, slices) for bucket in self.buckets]
        return [cells.total(counts[edges[n] : edges[n + 1]]) for n in range(blocks)]


Both = tuple[VersionCounts, VersionCounts]
"""The baseline, and then the candidate."""


def with_same_classes(versions: Sequence[WindowStats]) -> list[WindowStats]:
    """Give each version's stats the classes of all the versions, in the same order.

    Each keeps its class codes. A class that it has never seen gets an unused code, and so has no
    cases.
    """
    names = tuple(dict.fromkeys(name for stats in versions for name in stats.classes.names))
    positive = next(filter(None, (stats.classes.positive for stats in versions)), None)

    def widened(stats: WindowStats) -> WindowStats:
        known = stats.classes.by_name
        unused = count(max(FIRST_CLASS, stats.classes.label_set, *known.values()) + 1)
        codes = tuple(known[name] if name in known else next(unused) for name in names)
        classes = replace(stats.classes, names=names, codes=codes, positive=positive)
        return replace(stats, classes=classes)

    return [widened(stats) for stats in versions]


def in_shared_time(versions: Both) -> Both | None:
    """Both versions, cut down to the time in which both were predicting.

    Returns None if one simply took over from the other: that is, if the overlap is short and holds
    under half of the predictions.
    """
    starts, ends = zip(*(version.span for version in versions), strict=True)
    first, second = (version.within(max(starts), min(ends)) for version in versions)
    is_long = (
        min(np.count_nonzero(version.predictions) for version in (first, second)) >= MIN_BLOCKS
    )
    kept = min(first.predictions.sum(), second.predictions.sum())
    total = min(version.predictions.sum() for version in versions)
    return (first, second) if is_long or kept >= total / 2 else None


def in_blocks(versions: Both, max_blocks: int, same_time: bool, slices: int) -> list[list[Counts]]:
    """Each version's counts in up to `max_blocks` runs of buckets with about equally many pairs.

    With `same_time` both are cut at the same moments, so that a hard day is in one block of both.
    Only the first `slices` slice codes are kept.
    """
    # Each version is cut where its guide's pairs divide evenly. A shared guide is the smaller one.
    guides = [min(versions, key=lambda version: version.pairs.sum())] * 2 if same_time else versions
    blocks = max(1, min(max_blocks, *(int(np.count_nonzero(version.pairs)) for version in guides)))
    return [
        version.summed(_cuts(guide, blocks).searchsorted(version.starts, "right"), blocks, slices)
        for version, guide in zip(versions, guides, strict=True)
    ]


def _cuts(version: VersionCounts, blocks: int) -> Floats:
    """When each block after the first begins, so that the blocks hold about equally many pairs."""
    if blocks == 1:
        return np.zeros(0)
    starts, pairs = version.starts[version.pairs > 0], version.pairs[version.pairs > 0]
    # No bucket may count for more than a block, or some blocks would be empty.
    sizes = np.minimum(pairs, np.sort(pairs)[-blocks])
    numbers = (sizes.cumsum() - sizes / 2) * blocks // sizes.sum()
    return np.asarray(starts[numbers.searchsorted(np.arange(1, blocks))])
