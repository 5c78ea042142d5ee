"""The search for dips: falls that have since recovered.

A dip misleads the search for a fall that still stands. If it is counted after the onset, it is
taken for the fall. If it is counted before the onset, it makes the usual level look lower. So dips
are found first and set aside.

The time is cut into blocks. The run of blocks in which some slice is lowest, compared with all the
other blocks, is taken out. That is repeated until no run is lower than chance would make it.
"""

from collections.abc import Sequence
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from monitor.counting.counts.cells import Ints
from monitor.metrics.margins import Floats
from monitor.queries.analysis.contrast import MIN_CASES, LogOdds, fall_beyond, segment_sums
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.timeline import Timeline, evenly, finer_at_end

# The time is first cut into `_BLOCKS`. A block at the edge of a dip is cut into `_FINER_BLOCKS`.
_BLOCKS, _FINER_BLOCKS = 32, 12
# Each round of the search either takes out a run or cuts some blocks finer.
_MAX_ROUNDS = 24
# The lengths, in blocks, of the runs that are tested for being significantly low.
_RUN_LENGTHS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 27)
# An upper bound on the chance that a run of a steady stream is set aside.
_ALPHA = 0.05
# The z-score that shows a recovery or a fall. It is high because the best of many runs is taken.
_CLEAR_CHANGE = 4.0
# The mean of a squared standard normal variable, without the highest quarter of its values.
_TRIMMED_MEAN = 0.368
# With fewer moves from block to block than this, the noise is taken to be sampling error alone.
_MIN_MOVES = 8


class Dip(NamedTuple):
    """The buckets of a timeline from `first` up to, but not including, `end`."""

    first: int
    end: int


def find_dips(timeline: Timeline, measure: Measure) -> list[Dip]:
    """The runs of buckets in which a slice or the whole was low, then recovered. Oldest first."""
    length = len(timeline)
    if length < 3:
        return []
    edges = finer_at_end(length, _BLOCKS)
    # `blocks` is cut finer as the search goes on. `coarse` is not, and measures the noise.
    blocks = coarse = _Blocks.of(timeline, measure, list(pairwise(edges)))
    dips = []
    for _ in range(_MAX_ROUNDS):
        noise = coarse.noise()
        if (lowest := blocks.lowest_run(noise)) is None:
            break
        row, first, end = lowest
        recovery = blocks.first_recovery(row, first, end, noise[row])
        if recovery is None:  # a fall that still stands: leave it out, but it is no dip
            low = blocks.spans[first][0], length
        elif (finer := blocks.finer_around(first, recovery)) != blocks.spans:
            blocks = _Blocks.of(timeline, measure, finer)
            continue
        else:
            low = blocks.spans[first][0], blocks.spans[recovery - 1][1]
            if blocks.is_dip(row, first, recovery, noise[row]):
                dips.append(Dip(*low))
        blocks, coarse = blocks.outside(*low), coarse.outside(*low)
    return _merged(dips)


def _merged(dips: Sequence[Dip]) -> list[Dip]:
    """Dips in order of time, with those that touch or overlap made one."""
    merged: list[Dip] = []
    for dip in sorted(dips):
        if merged and dip.first <= merged[-1].end:
            merged[-1] = Dip(merged[-1].first, max(dip.end, merged[-1].end))
        else:
            merged.append(dip)
    return merged


class _Blocks:
    """Blocks of consecutive buckets, with tallies that can be summed over any run of blocks.

    `spans` has each block's first and end boundary in the timeline. `tallies` has axes for block,
    slice and four sums: the slice's successes and trials, and those of the rest of its segment. The
    whole stream has no rest, which is marked by NaN.

    In the methods, `row` is a slice, and `first` and `end` number blocks unless it says otherwise.
    """

    def __init__(self, spans: list[tuple[int, int]], tallies: Floats) -> None:
        self.spans, self._tallies = spans, tallies
        self._cumulative = np.cumsum([np.zeros(tallies.shape[1:]), *tallies], axis=0)

    @classmethod
    def of(cls, timeline: Timeline, measure: Measure, spans: list[tuple[int, int]]) -> "_Blocks":
        figures = timeline.over(measure, spans)
        trials = np.minimum(figures.trials, figures.cases)
        of_slice = [figures.rate * trials, trials]
        of_rest = [segment_sums(array, timeline.slices) - array for array in of_slice]
        tallies = np.stack([*of_slice, *of_rest], axis=-1)
        tallies[:, 0, 2:] = np.nan
        return cls(spans, tallies)

    def outside(self, first: int, end: int) -> "_Blocks":
        """The blocks that hold none of the buckets between two boundaries of the timeline."""
        kept = [n for n, (start, stop) in enumerate(self.spans) if stop <= first or start >= end]
        return _Blocks([self.spans[number] for number in kept], self._tallies[kept])

    def finer_around(self, *boundaries: int) -> list[tuple[int, int]]:
        """The blocks' spans, after cutting finer the two blocks next to each given boundary."""
        near = {boundary - side for boundary in boundaries for side in (0, 1)}
        return [
            piece
            for number, span in enumerate(self.spans)
            for piece in (pairwise(evenly(*span, _FINER_BLOCKS)) if number in near else [span])
        ]

    def noise(self) -> Floats:
        """For each slice, its typical move between blocks as a multiple of its sampling error.

        It is at least 1. The largest quarter of the moves is left out, since they may be falls and
        recoveries.
        """
        if len(self.spans) <= _MIN_MOVES:
            return np.ones(self._tallies.shape[1])
        earlier, later = _log_odds(self._tallies[:-1]), _log_odds(self._tallies[1:])
        moves = np.sort(fall_beyond(earlier[0], later[0], earlier[1], later[1]) ** 2, axis=0)
        typical = moves[: round(0.75 * len(moves))].mean(axis=0) / _TRIMMED_MEAN
        return np.asarray(np.sqrt(np.maximum(typical, 1)))

    def lowest_run(self, noise: Floats) -> tuple[int, int, int] | None:
        """The `row`, `first` and `end` of the lowest run, or None if chance could explain it."""
        firsts, ends = _all_runs(0, len(self.spans))
        is_tested = np.isin(ends - firsts, _RUN_LENGTHS)
        evidence = self._evidence_of_low(firsts[is_tested], ends[is_tested], slice(None)) / noise
        if not evidence.size or evidence.max() < -NormalDist().inv_cdf(_ALPHA / evidence.size):
            return None
        row = int(evidence.max(axis=0).argmax())
        best = self._evidence_of_low(firsts, ends, row).argmax()
        return row, int(firsts[best]), int(ends[best])

    def first_recovery(self, row: int, first: int, end: int, noise: float) -> int | None:
        """The first block at which a slice that is low from `first` to `end` is back to usual.

        A recovery is a later run that is clearly higher than the low one, and nearer to the usual
        level than to the low level. Returns None if there is none.
        """
        cumulative = self._cumulative[:, row]
        usual = _level(cumulative[-1] - cumulative[end] + cumulative[first])
        recovery, last = None, len(self.spans)
        while last > first + 1:
            starts, stops = _all_runs(first + 1, last)
            low, later = (
                cumulative[starts] - cumulative[first],
                cumulative[stops] - cumulative[starts],
            )
            nearer_to_usual = _level(later) > (usual + _level(low)) / 2
            evidence = np.where(nearer_to_usual & (starts <= end), _fall(later, low), 0)
            if evidence.max() < _CLEAR_CHANGE * noise:
                break
            recovery = last = int(starts[evidence.argmax()])
        return recovery

    def is_dip(self, row: int, first: int, end: int, noise: float) -> bool:
        """Whether a low run is a dip, and not the usual level before an improvement.

        It is a dip if it takes under a quarter of the time, or is clearly below what came before
        it.
        """
        lengths = [stop - start for start, stop in self.spans]
        before, low = (
            self._cumulative[first, row],
            self._cumulative[end, row] - self._cumulative[first, row],
        )
        brief = 4 * sum(lengths[first:end]) < sum(lengths)
        return brief or bool(_fall(before, low) > _CLEAR_CHANGE * noise)

    def _evidence_of_low(self, firsts: Ints, ends: Ints, rows: int | slice) -> Floats:
        """The z-score of each run's being lower than all the other blocks together."""
        cumulative = self._cumulative[:, rows]
        inside = cumulative[ends] - cumulative[firsts]
        return _fall(cumulative[-1] - inside, inside)


def _all_runs(first: int, last: int) -> tuple[Ints, Ints]:
    """The start and the end of every run of blocks between two boundaries."""
    starts, ends = np.triu_indices(last - first + 1, 1)
    return starts + first, ends + first


def _log_odds(tallies: Floats) -> tuple[LogOdds, LogOdds]:
    """The log odds of a slice, and those of the rest of its segment."""
    successes, trials = tallies[..., ::2].clip(0) + 0.5, tallies[..., 1::2] + 1
    failures = (trials - successes).clip(0.5)
    value, variance = np.log(successes / failures), 1 / successes + 1 / failures
    rest = LogOdds(np.nan_to_num(value[..., 1]), np.nan_to_num(variance[..., 1]))
    return LogOdds(value[..., 0], variance[..., 0]), rest


def _level(tallies: Floats) -> Floats:
    """A slice's log odds, less those of the rest."""
    of_slice, of_rest = _log_odds(tallies)
    return of_slice.value - of_rest.value


def _fall(higher: Floats, lower: Floats) -> Floats:
    """The z-score of a slice's fall from one tally to another, beyond the fall of the rest.

    It is 0 if there are too few trials, or if the gap comes mostly from a rise in the rest.
    """
    (high, high_rest), (low, low_rest) = _log_odds(higher), _log_odds(lower)
    enough = ~(np.minimum(higher, lower)[..., 1::2] < MIN_CASES).any(axis=-1)
    fell = high.value - low.value > np.maximum(low_rest.value - high_rest.value, 0)
    return np.where(enough & fell, fall_beyond(high, low, high_rest, low_rest), 0)
