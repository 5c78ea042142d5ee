"""History: counts by the prediction's time, kept in the store and read only when asked for.

New changes collect in a journal, which is stored with every commit. Now and then the journal is
filed: its counts are added to buckets of a minute, an hour and a day. Each of these three tiers
gets every change, so a bucket that grows old is simply deleted.

In the store, a bucket is one chunk for each layer of slices. Each filing adds a part to the chunk,
under the serial number of that filing.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from monitor.core.caching import cached_property
from monitor.core.clock import Clock
from monitor.counting.aggregators.aggregator import Aggregator, Chunks
from monitor.counting.counts import buckets, cells
from monitor.counting.counts.buckets import Buckets
from monitor.counting.counts.cells import SLICE_BIT, Counts
from monitor.counting.counts.changes import Changes
from monitor.counting.counts.forgotten import Forgotten
from monitor.counting.counts.other_versions import FIRST_HIDDEN_SLICE
from monitor.counting.counts.rekey import unscored_keys
from monitor.counting.counts.tiers import DAY, HOUR, MINUTE, WIDTHS, Tiers, cover

_JOURNAL, _STATE = -1, -2  # the numbers of the two chunks that are not buckets
_MAX_JOURNAL_CELLS, _MAX_JOURNAL_PARTS = 1 << 17, 32
_MERGE_EVERY = 16
# A bucket is stored in layers, so that a reader loads only the slices it needs. Layer 0 has every
# slice without scores. Scores take far more room, so layer 1 has those of the overall slice, and
# each later layer those of a few other slices.
_MATRICES, _SLICES_A_LAYER = 0, 8
_HIDDEN = -1  # the layer of the hidden slices, whose codes are far above the others
_NUMBERS = 1 << 32


def _layer(code: Any) -> Any:
    """The layer that holds the scores of a slice, or of each of an array of slices."""
    return np.where(code < FIRST_HIDDEN_SLICE, 1 - (-code // _SLICES_A_LAYER), _HIDDEN)[()]


def _chunk(width: int, layer: int, number: int) -> int:
    """The number of the chunk that holds one layer of one bucket."""
    return (layer * len(WIDTHS) + WIDTHS.index(width)) * 2 * _NUMBERS + _NUMBERS + number


def _matrices(scored: Buckets) -> Buckets:
    """The same buckets without their scores."""
    return scored.rekeyed(*unscored_keys(scored.cells.keys))


class _FilingState(Struct, frozen=True):
    """What the last filing left in the store."""

    filings: int = 0
    layers: int = 1
    filed_on: int | None = None
    """The day of the last filing."""
    kept: Tiers | None = None
    """What is older than this has been deleted."""
    keep: float | None = None
    spared: tuple[float, float] | None = None
    """If `keep` was shortened: the end of that day, and the old `keep`, for data before then."""
    merged: dict[int, int] = {}
    """For each slice whose value lost its place under the limit, the slice it now counts in."""


class History(Aggregator):
    """Every prediction of the last `keep` seconds: by the minute, the hour and the day."""

    only_new_predictions = True

    def __init__(self, keep: float, now: float) -> None:
        self._keep, self._clock, self._state = keep, Clock(now), _FilingState()
        self._journal: tuple[Buckets, ...] = ()
        self._changed = False

    def apply(self, changes: Changes) -> None:
        if not len(changes):
            return
        journal = (*self._journal, changes.by_time(MINUTE))
        if len(journal) > _MAX_JOURNAL_PARTS:
            # Parts are merged with others of their size, so a cell is rewritten only a few times.
            first, size = len(journal) - 2, len(journal[-1]) + len(journal[-2])
            while first and (len(journal[first - 1]) <= size or first > _MAX_JOURNAL_PARTS // 4):
                first, size = first - 1, size + len(journal[first - 1])
            journal = (*journal[:first], buckets.total(journal[first:]))
        self._journal, self._changed = journal, True
        if self._chunks.immediate and self._full():
            self._file()

    def advance(self, clock: Clock) -> Sequence[Counts]:
        self._clock = clock
        return ()

    def _full(self) -> bool:
        """Whether the journal is large enough to be filed. A large one is first added up."""
        if sum(map(len, self._journal)) > 2 * _MAX_JOURNAL_CELLS:
            self._journal, self._changed = (buckets.total(self._journal),), True
            return len(self._journal[0]) > _MAX_JOURNAL_CELLS
        return False

    def _spared(self, now: float) -> tuple[float, float] | None:
        """What is kept for longer than `keep` because `keep` was shortened, or else None.

        What history had at that moment goes on ageing by the old `keep`, so that a mistaken change
        can be undone. The result is the time up to which data is spared, and the old `keep`.
        """
        state = self._state
        if state.kept is None or state.filed_on is None:
            return None
        last = state.keep or (state.filed_on - 1) * DAY - state.kept.days
        until, keep = state.spared or (0, 0)
        if self._keep < last:
            until, keep = (state.filed_on + 1) * DAY, max(keep, last if state.keep else last + DAY)
        return (until, keep) if keep > self._keep and now - keep < until else None

    def _tiers(self, now: float, keep: float) -> Tiers:
        """Where each tier begins. None can reach back to what has already been deleted."""
        wanted = Tiers.at(now, keep)
        return Tiers(*map(max, wanted, self._state.kept or wanted))

    def _file(self) -> None:
        """Move the journal into the buckets, and delete those that are too old."""
        # Buckets are deleted an hour late, since readers of an earlier snapshot may want them.
        now, spared = self._clock.confirmed, self._spared(self._clock.confirmed)
        tiers = self._tiers(now - HOUR, spared[1] if spared else self._keep)
        serial, layers = self._state.filings + 1, self._state.layers
        items: dict[tuple[int, int], object] = {}
        for width, layer, number, counts in _split(buckets.total(self._journal), tiers):
            chunk, layers = _chunk(width, layer, number), max(layers, layer + 1)
            recent = width > MINUTE and (number + 2) * width > now
            if recent or (serial + number) % _MERGE_EVERY == 0:
                parts = self._chunks.load(Counts, chunk, chunk).get(chunk, {})
                items |= {(chunk, old): None for old in parts}
                counts = cells.total([*parts.values(), counts])
            items[chunk, serial] = counts
        expired = list(zip(WIDTHS, self._state.kept or tiers, tiers, strict=True))
        if spared:
            shown = Tiers.at(now - HOUR, self._keep)
            expired += [(width, int(spared[0]), shown.begin(width)) for width in WIDTHS]
        for width, before, begin in expired:
            for layer in range(_HIDDEN, layers) if begin > before else ():
                first, last = (
                    _chunk(width, layer, n) for n in (before // width, begin // width - 1)
                )
                for chunk, parts in self._chunks.load(Counts, first, last).items():
                    items |= {(chunk, old): None for old in parts}
        self._state = _FilingState(
            serial, layers, math.floor(now / DAY), tiers, self._keep, spared, self._state.merged
        )
        self._chunks.put(items | {(_STATE, 0): self._state})
        self._journal, self._changed = (), True

    def forget(self, gone: Forgotten) -> None:
        # Filing first keeps an earlier snapshot from adding its journal to cells that are gone.
        self._file()
        merged = self._state.merged | dict(gone.into)
        slices = {*gone.slices, *(code for code in merged if merged[code] in gone.slices)}
        self._state = msgspec.structs.replace(self._state, merged=merged)
        self._chunks.put({(_STATE, 0): self._state})
        # Slices merge too often to rewrite every bucket, so readers add the merged ones up.
        if gone.into:
            return
        gone = replace(gone, slices=slices)
        for width, layer in product(WIDTHS, range(_HIDDEN, self._state.layers)):
            span = _chunk(width, layer, -_NUMBERS), _chunk(width, layer, _NUMBERS // 2)
            self._chunks.put(
                {
                    (chunk, serial): kept
                    for chunk, parts in self._chunks.load(Counts, *span).items()
                    for serial, part in parts.items()
                    if len(kept := gone.counts(part)) < len(part)
                }
            )

    def snapshot(self) -> "HistorySnapshot":
        tiers = self._tiers(self._clock.confirmed, self._keep)
        return HistorySnapshot(self._clock.now, tiers, self._chunks, self._journal, self._state)

    def store(self, chunks: Chunks) -> None:
        new_day = self._state.filed_on != math.floor(self._clock.confirmed / DAY)
        if (new_day and (self._journal or self._state.filings)) or (self._changed and self._full()):
            self._file()
        if self._changed:
            chunks.write({_JOURNAL: self._journal})
            self._changed = False

    def restore(self, chunks: Chunks) -> None:
        self._chunks = chunks
        before = None
        # On a reader's thread, a filing may come between the two reads.
        while (
            state := chunks.load(_FilingState, _STATE, _STATE).get(_STATE, {0: _FilingState()})[0]
        ) != before:
            self._state = before = state
            self._journal = tuple(chunks.read(Buckets, _JOURNAL, _JOURNAL).get(_JOURNAL, ()))


def _split(journal: Buckets, tiers: Tiers) -> Iterator[tuple[int, int, int, Counts]]:
    """Cut a journal into the parts to store, each with its width, layer and bucket number."""
    times = journal.numbers * MINUTE
    for width in WIDTHS:
        in_tier = journal.renumbered(times // width, times >= tiers.begin(width))
        for number, counts in _matrices(in_tier):
            yield width, _MATRICES, number, counts
        for number, counts in in_tier if width > MINUTE else ():
            layers = _layer(counts.keys >> SLICE_BIT)
            for start, end in pairwise([*cells.run_starts(layers), len(counts)]):
                yield width, int(layers[start]), number, counts.take(slice(start, end))


@dataclass(frozen=True)
class HistorySnapshot:
    """One version's history. It reads the store, so a bucket may show some later changes too."""

    now: float
    tiers: Tiers
    _chunks: Chunks
    _parts: tuple[Buckets, ...]
    _state: _FilingState
    _committed: bool = True

    def with_uncommitted(self) -> "HistorySnapshot":
        """A view that also reads what is not yet committed. Only the writer may use it."""
        return replace(self, _committed=False)

    @cached_property
    def _journal(self) -> Buckets:
        return buckets.total(self._parts)

    @cached_property
    def _journal_matrices(self) -> Buckets:
        return buckets.total(list(map(_matrices, self._parts)))

    def between(self, edges: Sequence[int], code: int | None, scores: bool) -> list[Counts]:
        """The counts between each boundary and the next, of the slice `code` or of all slices.

        With `scores`, the counts of whole hours include their scores. Minutes never have any.
        """
        merged = self._state.merged
        if code is not None and code in merged.values():
            return [counts.of_slices(code, code) for counts in self.between(edges, None, scores)]
        runs: dict[int, list[tuple[range, int]]] = defaultdict(list)
        for index, (start, end) in enumerate(pairwise(edges)):
            if start <= self.now < end and index == len(edges) - 2:
                end = self.tiers.ceil(end, DAY)  # nothing lies beyond, and wider buckets are fewer
            for width, numbers in cover(start, end):
                runs[width].append((numbers, index))
        found: list[list[Counts]] = [[] for _ in edges[1:]]
        for width, runs_of_width in runs.items():
            for index, counts in self._read(width, runs_of_width, code, scores and width > MINUTE):
                found[index].append(counts)
        totals = map(cells.total, found)
        return list(map(Forgotten(into=merged).counts, totals) if merged else totals)

    def _read(
        self, width: int, runs: list[tuple[range, int]], code: int | None, scores: bool
    ) -> Iterator[tuple[int, Counts]]:
        """The counts in some runs of buckets of one width, each with the index of its run."""
        indexes = {number: index for numbers, index in runs for number in numbers}
        numbers = np.array(sorted(indexes))
        spans = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
        journal = self._journal if scores else self._journal_matrices
        journal_numbers = journal.numbers * MINUTE // width
        journal = journal.renumbered(journal_numbers, np.isin(journal_numbers, numbers))
        top = int(_layer(journal.cells.keys >> SLICE_BIT).max(initial=1))
        scored_layers = [*range(1, max(self._state.layers, top + 1)), _HIDDEN]
        for layer in (
            [_MATRICES] if not scores else scored_layers if code is None else [int(_layer(code))]
        ):
            low, high = (0, 1 << 20) if code is None else (code, code)
            if layer == _HIDDEN and code is None:
                low = FIRST_HIDDEN_SLICE
            elif scores and code is None:
                high = (layer - 1) * _SLICES_A_LAYER
                low = high - _SLICES_A_LAYER + 1
            first_chunk, filed = _chunk(width, layer, 0), set()
            for span in spans if self._state.filings else ():
                first, last = first_chunk + int(span[0]), first_chunk + int(span[-1])
                for chunk, parts in self._chunks.load(Counts, first, last, self._committed).items():
                    if max(parts) > self._state.filings:
                        # It was filed after this snapshot, so it includes the journal.
                        filed.add(chunk - first_chunk)
                    for part in parts.values():
                        yield indexes[chunk - first_chunk], part.of_slices(low, high)
            for number, counts in journal:
                if number not in filed:
                    yield indexes[number], counts.of_slices(low, high)
