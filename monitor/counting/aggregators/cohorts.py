"""Counts by cohort: the predictions of one span of time, and how long their outcomes took.

The corrections for delay and for review sampling learn from these counts. Delays may be seconds or
months, so cohorts merge as they age: each is between an eighth and a sixteenth as wide as it is
old. Age is measured from the latest event and not from the clock, since a stream that has been cut
off lacks its last slow outcomes.

`counts/cohort_cells.py` describes the cells that a cohort has.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.caching import cached_property
from monitor.counting.aggregators.aggregator import Aggregator, Chunks
from monitor.counting.counts import buckets, cells, multilabel
from monitor.counting.counts.buckets import Buckets
from monitor.counting.counts.cells import ASSUMED_BIT, PLANE_BIT, Cells, Counts, Ints
from monitor.counting.counts.changes import NO_ANSWER, PREDICTION, Changes
from monitor.counting.counts.cohort_cells import (
    BAND_OF_BIN,
    SHORTEST_DELAY,
    coarsened,
    cohort_edges,
    count_delays,
    delay_keys,
)
from monitor.counting.counts.forgotten import Forgotten
from monitor.events.vocabulary import FIRST_CLASS, OVERALL

# Cohorts have no class scores. That plane holds the pairs that data format 2 learned from.
_ONLY_PAIRS = cells.CLASS_SCORES
_PARTS, _TIMES = 0, 1  # the numbers of the two stored chunks
_MAX_PARTS = 32


class CohortCells(NamedTuple):
    """The cells of one plane, and the cohort of each. A cell may occur more than once."""

    cohort: NDArray[np.intp]
    cells: Cells

    def take(self, wanted: NDArray[np.bool_]) -> "CohortCells":
        """The cells that a mask selects."""
        return self if wanted.all() else CohortCells(self.cohort[wanted], self.cells.take(wanted))


@dataclass(frozen=True)
class EventTimes:
    """When a version's events happened, by their own timestamps."""

    first_prediction: float = math.inf
    last_prediction: float = -math.inf
    latest: float = -math.inf
    """The time of the latest prediction or real outcome."""
    last_arrivals: Mapping[int, float] = field(default_factory=dict)
    """For each cell of the `DELAYS` plane, when a real outcome last came."""

    def joined(self, other: "EventTimes") -> "EventTimes":
        """The times of both sets of events."""
        known = self.last_arrivals
        newer = {
            cell: t for cell, t in other.last_arrivals.items() if t > known.get(cell, -math.inf)
        }
        return EventTimes(
            min(self.first_prediction, other.first_prediction),
            max(self.last_prediction, other.last_prediction),
            max(self.latest, other.latest),
            {**known, **newer} if newer else known,
        )


@dataclass(frozen=True, eq=False)
class Cohorts:
    """One version's cohorts at one moment."""

    parts: tuple[Buckets, ...] = ()
    """Counts that add up to the whole. A bucket's number is a Unix second within its cohort."""
    times: EventTimes = EventTimes()

    @classmethod
    def together(cls, several: Sequence["Cohorts"]) -> "Cohorts":
        """Pool the cohorts of several versions."""
        parts = tuple(part for each in several for part in each.parts)
        return cls(parts, reduce(EventTimes.joined, (each.times for each in several)))

    @property
    def latest(self) -> float:
        """The time of the latest event, from which ages are reckoned."""
        return self.times.latest if self.parts else 0.0

    @property
    def age(self) -> float:
        """The time from the oldest cohort's first prediction to the latest event."""
        return self.latest - float(
            self.spans[0, self._all_cells[0].min(initial=len(self.sizes) - 1)]
        )

    @property
    def has_delays(self) -> bool:
        """Whether any real outcome has ever come later than its prediction."""
        return bool(self.times.last_arrivals)

    @property
    def edges(self) -> Ints:
        """The second at which each cohort begins, oldest first, and at which the last one ends."""
        return cohort_edges(math.floor(self.latest))

    @cached_property
    def _all_cells(self) -> tuple[NDArray[np.intp], Counts]:
        """The cohort of every cell of every part, and those cells."""
        parts = self.parts or (buckets.single(0, cells.EMPTY),)
        seconds = np.concatenate([part.numbers for part in parts])
        cohort = (self.edges.searchsorted(seconds, "right") - 1).clip(0, len(self.edges) - 2)
        sizes = np.concatenate([part.sizes for part in parts])
        return cohort.repeat(sizes), cells.concatenate([part.cells for part in parts])

    def _plane(self, plane: int, every_slice: bool) -> CohortCells:
        cohort, counts = self._all_cells
        slice_and_plane = counts.keys >> PLANE_BIT
        wanted = (slice_and_plane & 3 if every_slice else slice_and_plane) == plane
        return CohortCells(cohort[wanted], counts.take(wanted).unpacked())

    @cached_property
    def predictions(self) -> CohortCells:
        """Every prediction, with or without an outcome."""
        return self._plane(cells.PREDICTIONS, every_slice=False)

    @cached_property
    def predictions_by_slice(self) -> CohortCells:
        """`predictions`, and also those of each segment value if the model has review sampling."""
        return self._plane(cells.PREDICTIONS, every_slice=True)

    @cached_property
    def real_pairs(self) -> CohortCells:
        """The predictions that have an outcome which is not assumed."""
        cohort, counts = self._all_cells
        keys = counts.keys
        wanted = (keys >> PLANE_BIT <= _ONLY_PAIRS) & (keys & 1 << ASSUMED_BIT == 0)
        wanted &= cells.classes_of(keys)[0] >= FIRST_CLASS
        return CohortCells(cohort[wanted], counts.take(wanted).unpacked())

    @cached_property
    def delays(self) -> CohortCells:
        """The pairs that entered or left a cell some time after their prediction."""
        return self._plane(cells.DELAYS, every_slice=False)

    @cached_property
    def delays_by_slice(self) -> CohortCells:
        """The errors among `delays`, counted under each of their segment values."""
        delays = self._plane(cells.DELAYS, every_slice=True)
        return delays.take(delays.cells.slice != OVERALL)

    @cached_property
    def sizes(self) -> NDArray[np.float64]:
        """How many predictions each cohort has."""
        cohort, made = self.predictions
        return np.bincount(cohort, made.count, len(self.edges) - 1).astype(np.float64)

    @cached_property
    def bounds(self) -> NDArray[np.float64]:
        """The `edges`, clipped to the times of the first and the last prediction."""
        last = min(self.times.last_prediction, self.latest)
        first = min(self.times.first_prediction, last) if last > -math.inf else self.latest
        return self.edges.astype(np.float64).clip(first, max(first, last) + SHORTEST_DELAY)

    @cached_property
    def spans(self) -> NDArray[np.float64]:
        """Two rows: the time of each cohort's first prediction and of its last, as far as known."""
        bounds, edges = self.bounds, self.edges
        return np.where(self.sizes > 0, [bounds[:-1], bounds[1:]], [edges[:-1], edges[1:]])

    def overlap(self, start: float | None, end: float | None) -> NDArray[np.float64]:
        """The share of each cohort's time that lies in a span. None leaves an end open."""
        inside = self.bounds.clip(-math.inf if start is None else start, end)
        return np.asarray(np.diff(inside) / np.diff(self.bounds).clip(min=1e-9))


class CohortCounter(Aggregator):
    """Keeps `Cohorts` up to date. Predictions are counted by segment value only if `by_slice`."""

    only_new_predictions = True  # it would see only the slow outcomes of earlier predictions

    def __init__(self, by_slice: bool) -> None:
        self._by_slice, self._changed = by_slice, False
        self._parts: tuple[Buckets, ...] = ()
        self._times = EventTimes()
        self._waiting: list[Buckets] = []
        """Counts not yet coarsened. Coarsening many at once costs little more than one."""

    def apply(self, changes: Changes) -> None:
        if not len(changes):
            return
        first, last = float(changes.time.min()), float(changes.time.max())
        is_late = changes.effective_time > changes.time + SHORTEST_DELAY
        late, arrivals = None, {}
        if is_late.any():
            is_late &= (changes.actual >= FIRST_CLASS) & (changes.predicted != NO_ANSWER)
            if late := changes.take(is_late & ~changes.assumed):
                arrivals = _last_arrivals(late, keys := delay_keys(late))
        made = first, last
        if changes.cause.any():
            new = changes.time[changes.cause == PREDICTION]
            made = float(new.min(initial=math.inf)), float(new.max(initial=-math.inf))
        latest = max([last, *arrivals.values()])
        self._times, self._changed = self._times.joined(EventTimes(*made, latest, arrivals)), True
        self._waiting.append(self._count_predictions(changes, first, last))
        if late:
            self._parts += (count_delays(late, keys, self._edges),)
        if len(self._waiting) >= _MAX_PARTS:
            self._flush()

    @property
    def _edges(self) -> Ints:
        return cohort_edges(math.floor(self._times.latest))

    def _flush(self) -> None:
        """Coarsen the waiting counts, and add them to the parts."""
        if self._waiting:
            parts = (*self._parts, coarsened(_total(self._waiting, self._edges)))
            self._parts, self._waiting = _merged(parts, self._edges), []

    def _count_predictions(self, changes: Changes, first: float, last: float) -> Buckets:
        """Count changes by cohort. `first` and `last` bound the times of their predictions."""
        begin = end = 0
        if math.floor(first) != math.floor(last):
            begin, end = (edges := self._edges).searchsorted([first, last], "right") - 1
        if begin == end:  # all in one cohort, so reuse the counts made for the windows
            counts = changes.delta if self._by_slice else changes.delta.of_slices(OVERALL, OVERALL)
            return buckets.single(math.floor(first), Counts(counts.keys, counts.values))
        cohort = edges[begin + 1 : end + 1].astype(np.float64).searchsorted(changes.time, "right")
        if not self._by_slice:
            sets = {
                name: each for name, each in changes.optional.items() if name in multilabel.SETS
            }
            changes = replace(changes, slices=changes.slices[:, :0], optional=sets)
        bands = BAND_OF_BIN.take(changes.bin) if changes.bin.any() else changes.bin
        changes = replace(changes, time=cohort, bin=bands, class_bins=changes.class_bins[:, :0])
        counted = changes.by_time(1)
        return replace(counted, numbers=edges[counted.numbers + begin])

    def forget(self, gone: Forgotten) -> None:
        self._flush()
        self._parts = tuple(
            part.rekeyed(gone.moved_keys(part.cells.keys), gone.keeps(part.cells.keys))
            for part in self._parts
        )
        self._changed = True

    def snapshot(self) -> Cohorts:
        self._flush()
        return Cohorts(self._parts, self._times)

    def store(self, chunks: Chunks) -> None:
        if self._changed:
            self._flush()
            chunks.write({_PARTS: self._parts, _TIMES: [self._times]})
            self._changed = False

    def restore(self, chunks: Chunks) -> None:
        self._parts = tuple(chunks.read(Buckets, _PARTS, _PARTS).get(_PARTS, ()))
        (self._times,) = chunks.read(EventTimes, _TIMES, _TIMES).get(_TIMES, [self._times])


def _last_arrivals(late: Changes, keys: Ints) -> dict[int, float]:
    """For each cell among `keys`, the time at which its latest outcome came."""
    used = np.unique(keys)
    times = np.full(len(used), -math.inf)
    np.maximum.at(times, used.searchsorted(keys), late.effective_time)
    return dict(zip(used.tolist(), times.tolist(), strict=True))


def _merged(parts: tuple[Buckets, ...], edges: Ints) -> tuple[Buckets, ...]:
    """The same counts in few parts. Merging the small ones first keeps each write small."""
    if len(parts) <= _MAX_PARTS:
        return parts
    first = int(sum(map(len, parts[1:])) < len(parts[0]) / 2)
    return (*parts[:first], _total(parts[first:], edges))


def _total(parts: Sequence[Buckets], edges: Ints) -> Buckets:
    """Add parts up, with one bucket for each cohort."""
    if len(parts) == 1:
        return parts[0]
    ranks = (edges.searchsorted(part.numbers, "right").clip(min=1) - 1 for part in parts)
    whole = buckets.total(
        [replace(each, numbers=numbers) for each, numbers in zip(parts, ranks, strict=True)]
    )
    return replace(whole, numbers=edges[whole.numbers])
