"""Counts by cohort: the predictions of one span of time, and how long their outcomes took.

The corrections for delay and for review sampling learn from these. Delays may be seconds or months,
so cohorts widen as they age: each is between an eighth and a sixteenth as wide as it is old. Age is
reckoned from the latest event, since a stream that has been cut off lacks its last slow outcomes.

A cohort has two planes of cells. `PREDICTIONS` is as in any window, with scores in coarse bands. In
`DELAYS` the bin says how long after its prediction a pair entered the cell, or left it with a -1.
Pairs that came with no delay, and assumed ones, are not in that plane. Errors also count there in
their segment values, in wider bins.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.caching import cached_property
from monitor.counting.aggregators.aggregator import Aggregator, Chunks
from monitor.counting.counts import buckets, cells, multilabel
from monitor.counting.counts.bins import BINS, EDGES
from monitor.counting.counts.buckets import Buckets
from monitor.counting.counts.cells import ASSUMED_BIT, PLANE_BIT, SLICE_BIT, Cells, Counts, Ints
from monitor.counting.counts.changes import NO_ANSWER, PREDICTION, Changes
from monitor.counting.counts.forgotten import Forgotten
from monitor.events.vocabulary import FIRST_CLASS, OVERALL

# Stored counts depend on all of these. Bins of delay are 4% wide, and begin at 0.01 seconds.
_SHORTEST_DELAY, _BINS_A_DOUBLING, _LAST_BIN = 0.01, 16, 35 * 16
_COHORTS_A_DOUBLING, _DOUBLINGS = 8, 32
SLICE_BIN_WIDTH = 8
"""How many bins of delay make one in a segment value. It goes by the number of the last."""
MAX_CLASSES_KEPT_APART = 50
"""A model's further classes share `OTHER_CLASS`, or the cells in use would have no bound."""
OTHER_CLASS, OTHER_ERROR = 16_370, 16_371

_ONLY_PAIRS = cells.CLASS_SCORES  # in that plane's place, the pairs that data format 2 learned from
_PARTS, _TIMES = 0, 1  # the numbers of the two stored chunks
_MAX_PARTS = 32


def _score_bands() -> Ints:
    # Bands are even in log odds, so that the chance of an error differs little within one.
    scores = EDGES.clip(1e-16, 1 - 1e-16)
    odds = np.log(scores / (1 - scores))
    moderate = odds.clip(-8, 8)
    band = np.floor((moderate + (odds - moderate) / 4) / 0.15).astype(np.int64)
    starts = cells.run_starts(band)
    return np.append(0, 1 + starts.repeat(np.diff(starts, append=BINS - 1)))


BAND_OF_BIN = _score_bands()
"""For each score bin, the first bin of its band."""


def delay_bins(seconds: NDArray[Any]) -> Ints:
    """The bin of each delay. One that is negative, as clocks that differ give, counts as none."""
    doublings = np.log2(np.maximum(seconds / _SHORTEST_DELAY, 1))
    return np.asarray(np.minimum(np.ceil(doublings * _BINS_A_DOUBLING), _LAST_BIN), np.int64)


def longest_delay(bins: NDArray[Any]) -> NDArray[np.float64]:
    """The upper edge of each bin of delay, in seconds."""
    return np.asarray(_SHORTEST_DELAY * np.exp2(bins / _BINS_A_DOUBLING))


def pooled_actual(actual: NDArray[Any], predicted: NDArray[Any]) -> Ints:
    """Actual classes as the `PREDICTIONS` plane has them: rarer kinds of error share one code."""
    apart = np.maximum(actual, predicted) < FIRST_CLASS + MAX_CLASSES_KEPT_APART
    return np.where(apart | (actual == predicted) | (actual < FIRST_CLASS), actual, OTHER_ERROR)


def delay_cell(actual: NDArray[Any], predicted: NDArray[Any]) -> Ints:
    """The key of each pair's cell in the `DELAYS` plane, without the plane and the bin."""
    actual = pooled_actual(actual, predicted)
    column = np.where(predicted < FIRST_CLASS + MAX_CLASSES_KEPT_APART, predicted, OTHER_CLASS)
    return cells.cell(np.where(actual == predicted, column, actual), column)


@lru_cache(maxsize=64)
def _edges(latest_second: int) -> Ints:
    """Where each cohort begins, and where the last ends. A later second only removes old edges."""
    end, runs = latest_second + 1, [np.array([latest_second + 1])]
    for doubling in range(_DOUBLINGS):
        width = 1 << doubling
        start = (latest_second // (2 * width) - _COHORTS_A_DOUBLING) * 2 * width
        runs.append(np.arange(start, end, width))
        end = start
    return np.concatenate(runs[::-1])


class CohortCells(NamedTuple):
    """The cells of one plane, and the cohort of each. A cell may occur more than once."""

    cohort: NDArray[np.intp]
    cells: Cells

    def take(self, wanted: NDArray[np.bool_]) -> "CohortCells":
        """Some of the cells."""
        return self if wanted.all() else CohortCells(self.cohort[wanted], self.cells.take(wanted))


@dataclass(frozen=True)
class EventTimes:
    """When a version's events happened, by their own timestamps."""

    first_prediction: float = math.inf
    last_prediction: float = -math.inf
    latest: float = -math.inf
    """That of the latest prediction or real outcome."""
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
    """A bucket's number is a second within its cohort."""
    times: EventTimes = EventTimes()

    @classmethod
    def together(cls, several: Sequence["Cohorts"]) -> "Cohorts":
        """The cohorts of several versions, as if they were one's."""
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
        return _edges(math.floor(self.latest))

    @cached_property
    def _all_cells(self) -> tuple[NDArray[np.intp], Counts]:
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
        """The same with each segment value's too. Only a model with review sampling keeps those."""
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
        """The errors among those, in each of their segment values."""
        found = self._plane(cells.DELAYS, every_slice=True)
        return found.take(found.cells.slice != OVERALL)

    @cached_property
    def sizes(self) -> NDArray[np.float64]:
        """How many predictions each cohort has."""
        cohort, made = self.predictions
        return np.bincount(cohort, made.count, len(self.edges) - 1).astype(np.float64)

    @cached_property
    def bounds(self) -> NDArray[np.float64]:
        """The `edges`, drawn in to the times of the first and the last prediction."""
        last = min(self.times.last_prediction, self.latest)
        first = min(self.times.first_prediction, last) if last > -math.inf else self.latest
        return self.edges.astype(np.float64).clip(first, max(first, last) + _SHORTEST_DELAY)

    @cached_property
    def spans(self) -> NDArray[np.float64]:
        """Two rows: the time of each cohort's first prediction and of its last, as far as known."""
        return np.where(self.sizes > 0, *([own[:-1], own[1:]] for own in (self.bounds, self.edges)))

    def overlap(self, start: float | None, end: float | None) -> NDArray[np.float64]:
        """The share of each cohort's time that lies in a span. None leaves an end open."""
        inside = self.bounds.clip(-math.inf if start is None else start, end)
        return np.asarray(np.diff(inside) / np.diff(self.bounds).clip(min=1e-9))


class CohortCounter(Aggregator):
    """Keeps `Cohorts` up to date. Segment values are kept apart only `by_slice`."""

    only_new_predictions = True  # of earlier ones, it would see just the slow outcomes

    def __init__(self, by_slice: bool) -> None:
        self._by_slice, self._changed = by_slice, False
        self._parts: tuple[Buckets, ...] = ()
        self._times = EventTimes()
        self._waiting: list[Buckets] = []
        """Counts as the windows have them. Making many coarse costs little more than one."""

    def apply(self, changes: Changes) -> None:
        if not len(changes):
            return
        first, last = float(changes.time.min()), float(changes.time.max())
        is_late = changes.effective_time > changes.time + _SHORTEST_DELAY
        late, arrivals = None, {}
        if is_late.any():
            is_late &= (changes.actual >= FIRST_CLASS) & (changes.predicted != NO_ANSWER)
            if late := changes.take(is_late & ~changes.assumed):
                arrivals = _last_arrivals(late, keys := _delay_cells(late))
        made = first, last
        if changes.cause.any():
            new = changes.time[changes.cause == PREDICTION]
            made = float(new.min(initial=math.inf)), float(new.max(initial=-math.inf))
        latest = max([last, *arrivals.values()])
        self._times, self._changed = self._times.joined(EventTimes(*made, latest, arrivals)), True
        self._waiting.append(self._predictions(changes, first, last))
        if late:
            self._parts += (_delays(late, keys, self._edges),)
        if len(self._waiting) >= _MAX_PARTS:
            self._file()

    @property
    def _edges(self) -> Ints:
        return _edges(math.floor(self._times.latest))

    def _file(self) -> None:
        if self._waiting:
            parts = (*self._parts, _coarse(_total(self._waiting, self._edges)))
            self._parts, self._waiting = _merged(parts, self._edges), []

    def _predictions(self, changes: Changes, first: float, last: float) -> Buckets:
        begin = end = 0
        if math.floor(first) != math.floor(last):
            begin, end = (edges := self._edges).searchsorted([first, last], "right") - 1
        if begin == end:  # the windows have counted these changes already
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
        self._file()
        keys = (part.cells.keys for part in self._parts)
        self._parts = tuple(
            part.rekeyed(gone.moved_keys(own), gone.keeps(own))
            for part, own in zip(self._parts, keys, strict=True)
        )
        self._changed = True

    def snapshot(self) -> Cohorts:
        self._file()
        return Cohorts(self._parts, self._times)

    def store(self, chunks: Chunks) -> None:
        if self._changed:
            self._file()
            chunks.write({_PARTS: self._parts, _TIMES: [self._times]})
            self._changed = False

    def restore(self, chunks: Chunks) -> None:
        self._parts = tuple(chunks.read(Buckets, _PARTS, _PARTS).get(_PARTS, ()))
        (self._times,) = chunks.read(EventTimes, _TIMES, _TIMES).get(_TIMES, [self._times])


def _coarse(counted: Buckets) -> Buckets:
    """Only the counts of the `PREDICTIONS` plane, with scores in bands and rare errors pooled."""
    keys = counted.cells.keys
    actual, column = cells.classes_of(keys)
    # A multilabel pair whose sets differ has the column 0.
    predicted = np.where(column > 0, column, actual)
    actual = np.where(column > 0, pooled_actual(actual, predicted), OTHER_ERROR)
    bands = BAND_OF_BIN[keys & (1 << ASSUMED_BIT) - 1]
    coarse = keys & (-1 << SLICE_BIT | 1 << ASSUMED_BIT) | cells.cell(actual, predicted, bands)
    wanted = keys >> PLANE_BIT & 3 == cells.PREDICTIONS
    counted = replace(counted, cells=Counts(keys, counted.cells.values))
    if wanted.all() and (coarse == keys).all():
        return counted
    return counted.rekeyed(coarse, wanted)


def _delay_cells(late: Changes) -> Ints:
    actual = late.actual
    if multilabel.ACTUAL_SET in late.optional:
        actual = np.where(multilabel.whole(late) > 0, actual, OTHER_ERROR)
    return delay_cell(actual, late.predicted)


def _last_arrivals(late: Changes, keys: Ints) -> dict[int, float]:
    used = np.unique(keys)
    times = np.full(len(used), -math.inf)
    np.maximum.at(times, used.searchsorted(keys), late.effective_time)
    return dict(zip(used.tolist(), times.tolist(), strict=True))


def _delays(late: Changes, keys: Ints, edges: Ints) -> Buckets:
    bins, signs = delay_bins(late.effective_time - late.time), late.sign.astype(np.int64)
    cohort, keys = edges.searchsorted(late.time, "right") - 1, keys | cells.DELAYS << PLANE_BIT
    rows, segments = np.nonzero(late.slices * (late.actual != late.predicted)[:, None])
    by_slice = late.slices[rows, segments].astype(np.int64) << SLICE_BIT | keys[rows]
    by_slice |= -(-bins[rows] // SLICE_BIN_WIDTH) * SLICE_BIN_WIDTH
    every = np.append(np.arange(len(late)), rows)
    counted = buckets.gather(cohort[every], np.append(keys | bins, by_slice), signs[every], {})
    return replace(counted, numbers=edges[counted.numbers])


def _merged(parts: tuple[Buckets, ...], edges: Ints) -> tuple[Buckets, ...]:
    """The same counts in few parts. Merging the small ones first keeps each write small."""
    if len(parts) <= _MAX_PARTS:
        return parts
    first = int(sum(map(len, parts[1:])) < len(parts[0]) / 2)
    return (*parts[:first], _total(parts[first:], edges))


def _total(parts: Sequence[Buckets], edges: Ints) -> Buckets:
    if len(parts) == 1:
        return parts[0]
    ranks = (edges.searchsorted(part.numbers, "right").clip(min=1) - 1 for part in parts)
    whole = buckets.total([replace(p, numbers=own) for p, own in zip(parts, ranks, strict=True)])
    return replace(whole, numbers=edges[whole.numbers])
