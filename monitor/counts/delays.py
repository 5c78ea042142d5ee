"""How long outcomes take, in each cell of the matrix, by the events' own timestamps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.caching import cached_property
from monitor.clock import Clock
from monitor.counts import cells
from monitor.counts.aggregator import Aggregator, Chunks
from monitor.counts.cells import Cells, Counts, RunningSum
from monitor.counts.changes import Changes
from monitor.counts.forgotten import Forgotten
from monitor.events.vocabulary import OVERALL

# Bins are 2% wide, from a hundredth of a second to eleven years. Stored counts depend on them.
_SHORTEST, _BINS_A_DOUBLING, _LAST_BIN = 0.01, 32, 35 * 32
# Predictions are grouped in periods, this many to a `settled_after`.
_PERIODS = 16
# The recent spans to learn from, in periods. Anything older is kept as one sum.
_SPANS = (_PERIODS, 4 * _PERIODS)
_OLDER, _LATEST = -(1 << 60), -(1 << 61)  # chunks that are not periods


def bins_of(seconds: NDArray[Any]) -> NDArray[np.int64]:
    """The bin of each delay. One that is negative, as clocks that differ give, counts as none."""
    doublings = np.log2(np.maximum(seconds / _SHORTEST, 1))
    return np.asarray(np.minimum(np.ceil(doublings * _BINS_A_DOUBLING), _LAST_BIN), np.int64)


def seconds_of(bins: NDArray[Any]) -> NDArray[np.float64]:
    """The delay in the middle of each bin."""
    return np.where(bins > 0, _SHORTEST * np.exp2((bins - 0.5) / _BINS_A_DOUBLING), 0)


@dataclass(frozen=True)
class SettledPairs:
    """The pairs of some periods, counted by cell and bin of delay."""

    parts: tuple[Counts, ...]

    @cached_property
    def cells(self) -> Cells:
        """The counts, in which `bin` is the delay's."""
        return cells.total(self.parts).plane(cells.PREDICTIONS, OVERALL, OVERALL)


class DelayHistogram(Aggregator):
    """Pairs by the period of their prediction, their cell and the delay of their first outcome.

    Only predictions that are `settled_after` old show their slow outcomes as well as their quick
    ones. A snapshot has those: the recent ones, those of a longer span, and all. Recent is reckoned
    from the latest event, since a stream that has been cut off lacks its last slow outcomes.
    """

    only_new_predictions = True  # of earlier ones, it would see just the slow outcomes

    def __init__(self, settled_after: float, now: float) -> None:
        self._width, self._now = settled_after / _PERIODS, now
        self._latest = -math.inf
        self._periods: dict[int, RunningSum] = {}
        self._changed: set[int] = set()
        self._snapshot: tuple[SettledPairs, ...] = ()

    def _first_unsettled(self, time: float) -> int:
        return math.floor(max(time, 0) / self._width) - _PERIODS

    @property
    def _recent_end(self) -> int:
        return self._first_unsettled(min(self._now, self._latest))

    def apply(self, changes: Changes) -> None:
        real = np.maximum(changes.time, np.where(changes.assumed, 0, changes.outcome_time))
        if (latest := float(real.max(initial=-math.inf))) > self._latest:
            self._latest, self._snapshot = latest, ()
            self._changed.add(_LATEST)
        pairs, first = changes.pairs, self._recent_end - _SPANS[-1]
        periods = np.floor(pairs.time / self._width)
        for number, own in pairs.grouped(np.where(periods < first, _OLDER, periods)):
            keys = cells.cell(own.actual, own.predicted, bins_of(own.outcome_time - own.time))
            self._add(number, cells.gather(keys, own.sign.astype(np.int64)))

    def _add(self, number: int, counts: Counts) -> None:
        self._periods.setdefault(number, RunningSum()).add(counts)
        self._changed.add(number)
        self._snapshot = ()

    def advance(self, clock: Clock) -> Sequence[Counts]:
        before, self._now = self._now, clock.steady
        if self._first_unsettled(before) != self._first_unsettled(self._now):
            self._snapshot = ()
            first = self._recent_end - _SPANS[-1]
            for number in [number for number in self._periods if _OLDER < number < first]:
                self._add(_OLDER, self._periods.pop(number).compact())
                self._changed.add(number)
        return ()

    def forget(self, gone: Forgotten) -> None:
        self._periods = {number: gone.running_sum(own) for number, own in self._periods.items()}
        self._changed.update(self._periods)
        self._snapshot = ()

    def snapshot(self) -> tuple[SettledPairs, ...]:
        if not self._snapshot:
            end, settled = self._recent_end, self._first_unsettled(self._now)
            spans = [range(end - span, end) for span in _SPANS] + [range(_OLDER, settled)]
            self._snapshot = tuple(
                SettledPairs(
                    tuple(p for n, own in self._periods.items() if n in span for p in own.parts)
                )
                for span in spans
            )
        return self._snapshot

    def store(self, chunks: Chunks) -> None:
        changed, self._changed = self._changed, set()
        held = {n: self._periods[n].parts if n in self._periods else () for n in changed}
        chunks.write(held | ({_LATEST: [self._latest]} if _LATEST in changed else {}))

    def restore(self, chunks: Chunks) -> None:
        (self._latest,) = chunks.read(float, _LATEST, _LATEST).get(_LATEST, [-math.inf])
        self._periods = {n: RunningSum(parts) for n, parts in chunks.read(Counts, _OLDER).items()}
