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


@dataclass(frozen=True)
class VersionCounts:
    """One version's buckets, oldest first.

    `like` gives the classes, and the version's corrections and doubts. Its counts are not read.
    """

    name: str
    buckets: Sequence[Bucket]
    like: WindowStats

    @cached_property
    def _by_bucket(self) -> WindowStats:
        counts = cells.side_by_side([bucket.counts for bucket in self.buckets] or [cells.EMPTY])
        rows = range(len(self.buckets))
        return type(self.like)(Contents((counts,)), self.like.classes, rows).whole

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
        """From its first prediction to its last, in whole buckets. It is empty if there is none."""
        used = np.flatnonzero(self.predictions)
        return (self.starts[used[0]], self.buckets[used[-1]].end) if len(used) else (0, 0)

    def within(self, start: float, end: float) -> "VersionCounts":
        """The buckets that overlap a span."""
        kept = [own for own in self.buckets if own.end > start and own.start < end]
        return self if len(kept) == len(self.buckets) else replace(self, buckets=kept)

    def summed(self, numbers: Ints, blocks: int, slices: int) -> list[Counts]:
        """The counts of each block, given each bucket's block. The numbers must not fall."""
        edges = numbers.searchsorted(np.arange(blocks + 1)).tolist()
        counts = [first_slices(bucket.counts, slices) for bucket in self.buckets]
        return [cells.total(counts[edges[n] : edges[n + 1]]) for n in range(blocks)]


Both = tuple[VersionCounts, VersionCounts]


def with_same_classes(versions: Sequence[WindowStats]) -> list[WindowStats]:
    """Each version's stats with the classes of all, in one order. Each keeps its own codes."""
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
    """The two while both were predicting. None if one just took over from the other."""
    starts, ends = zip(*(own.span for own in versions), strict=True)
    first, second = (own.within(max(starts), min(ends)) for own in versions)
    long = min(np.count_nonzero(own.predictions) for own in (first, second)) >= MIN_BLOCKS
    kept, every = (min(own.predictions.sum() for own in two) for two in ((first, second), versions))
    return (first, second) if long or kept >= every / 2 else None


def in_blocks(versions: Both, most: int, same_time: bool, slices: int) -> list[list[Counts]]:
    """Each version's counts in up to `most` runs of buckets, with about as many pairs in each.

    With `same_time` both are cut at the same moments, so that a hard day is in one block of both.
    Only the first `slices` slice codes are kept.
    """
    guides = [min(versions, key=lambda own: own.pairs.sum())] * 2 if same_time else versions
    blocks = max(1, min(most, *(int(np.count_nonzero(own.pairs)) for own in guides)))
    return [
        own.summed(_cuts(guide, blocks).searchsorted(own.starts, "right"), blocks, slices)
        for own, guide in zip(versions, guides, strict=True)
    ]


def _cuts(version: VersionCounts, blocks: int) -> Floats:
    """When each block after the first begins."""
    if blocks == 1:
        return np.zeros(0)
    starts, pairs = version.starts[version.pairs > 0], version.pairs[version.pairs > 0]
    # No bucket may count for more than a block, or some blocks would be empty.
    sizes = np.minimum(pairs, np.sort(pairs)[-blocks])
    numbers = (sizes.cumsum() - sizes / 2) * blocks // sizes.sum()
    return np.asarray(starts[numbers.searchsorted(np.arange(1, blocks))])
