"""Tests of whether a slice fell by more than the rest of the stream did.

Changes are compared in log odds, a scale on which the same cause moves a weak slice and a strong
one by about the same amount. Arrays have the slices on their last axis, and may have several spans
of time on their first.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.metrics.margins import Floats, ratio
from monitor.queries.analysis.measure import Figures, Measure
from monitor.queries.analysis.timeline import Slices, Timeline, evenly

MIN_CASES = 10
"""A figure that rests on fewer cases is not tested."""
JACKKNIFE_BLOCKS = 20
# A slice counts as having fallen once it is this many standard errors below its earlier rate.
_FELL = 1.645
# The jackknife caps the effect of a block that is this many standard deviations worse than usual.
_FAR_WORSE = 2.5


class LogOdds(NamedTuple):
    """The log odds of a success, and their sampling variance."""

    value: Floats
    variance: Floats

    @classmethod
    def of(cls, rate: Floats, trials: Floats) -> "LogOdds":
        """From a success rate. Adding half a success and half a failure keeps 0 and 1 finite."""
        successes, failures = rate * trials + 0.5, (1 - rate) * trials + 0.5
        return cls(np.log(successes / failures), 1 / successes + 1 / failures)

    def counts(self) -> tuple[Floats, Floats]:
        """The successes and failures that give these log odds."""
        odds = np.exp(self.value)
        return (1 + odds) / self.variance, (1 + 1 / odds) / self.variance


class Falls(NamedTuple):
    """The evidence of a fall in each slice, as z-scores. A rise is negative."""

    from_earlier: Floats
    """The fall from the slice's earlier rate."""
    beyond_rest: Floats
    """The fall beyond that of the rest of its segment. For the whole it equals `from_earlier`."""
    testable: NDArray[np.bool_]
    """The slices that have enough cases, in themselves and in the rest of their segment."""
    new: NDArray[np.bool_]
    """The slices that had hardly any traffic before. The rest's earlier rate stands for theirs."""

    @property
    def candidate(self) -> NDArray[np.bool_]:
        """The slices that really fell, and did not merely fail to rise with the rest."""
        return self.testable & (self.from_earlier > _FELL)


def signed_root_g(before: LogOdds, after: LogOdds) -> Floats:
    """The square root of the two-sample G statistic: a z-score that is positive for a fall."""
    table = np.array([before.counts(), after.counts()])
    expected = table.sum(0, keepdims=True) * table.sum(1, keepdims=True) / table.sum((0, 1))
    g = 2 * (table * np.log(table / expected)).sum((0, 1))
    return np.asarray(np.sign(before.value - after.value) * np.sqrt(g.clip(0)))


def fall_beyond(
    before: LogOdds, after: LogOdds, rest_before: LogOdds, rest_after: LogOdds
) -> Floats:
    """The z-score of a slice's fall beyond the change in the rest.

    The slice's earlier log odds are moved by as much as the rest's moved, and compared with its
    later ones. The result is then shrunk to allow for the sampling error of the rest.
    """
    moved = LogOdds(before.value + rest_after.value - rest_before.value, before.variance)
    variance = before.variance + after.variance
    shrinkage = np.sqrt(variance / (variance + rest_before.variance + rest_after.variance))
    return np.asarray(signed_root_g(moved, after) * shrinkage)


def pooled(figures: Figures, add: Callable[[Floats], Floats]) -> LogOdds:
    """The log odds of some slices' mean rate, weighted by size. `add` sums an array over them."""
    size = add(figures.size)
    rate = ratio(add(figures.size * figures.rate), size)
    trials = ratio(size**2, add(np.nan_to_num(ratio(figures.size**2, figures.trials))))
    return LogOdds.of(np.nan_to_num(rate).clip(0, 1), np.nan_to_num(trials).clip(0))


def segment_sums(array: Floats, slices: Slices) -> Floats:
    """For each slice, the sum over all the values of its segment."""
    starts = np.flatnonzero(np.diff(slices.segment, prepend=-1))
    lengths = np.diff(starts, append=len(slices))
    return np.add.reduceat(array, starts, axis=-1).repeat(lengths, axis=-1)


def rest(figures: Figures, slices: Slices) -> LogOdds:
    """For each slice, the pooled log odds of the other values of its segment.

    The whole stream has no rest. It gets a constant with no variance, which changes no comparison.
    """
    others = pooled(figures, lambda array: segment_sums(array, slices) - array)
    return LogOdds(others.value, np.where(slices.segment > 0, others.variance, 0))


def falls(before: Figures, after: Figures, slices: Slices) -> Falls:
    """The evidence of a fall in each slice, from one span of time to another."""
    rest_before, rest_after = rest(before, slices), rest(after, slices)
    new = _is_new(before, after, slices)
    earlier = LogOdds(*np.where(new, rest_before, LogOdds.of(before.rate, before.trials)))
    later = LogOdds.of(after.rate, after.trials)
    beyond = fall_beyond(earlier, later, rest_before, rest_after)
    testable = (new | _has_enough_cases(before, slices)) & _has_enough_cases(after, slices)
    return Falls(signed_root_g(earlier, later), beyond, testable, new)


def _has_enough_cases(figures: Figures, slices: Slices) -> NDArray[np.bool_]:
    others = segment_sums(figures.cases, slices) - figures.cases
    enough = (figures.cases >= MIN_CASES) & (figures.trials > 0)
    return np.asarray(enough & ((others >= MIN_CASES) | (slices.segment == 0)))


def _is_new(before: Figures, after: Figures, slices: Slices) -> NDArray[np.bool_]:
    """The slices that have traffic after the boundary, but had hardly any before it."""
    whole = before.cases[..., :1]
    # At its present share, the slice would have had too many cases to be absent by chance.
    expected = ratio(after.cases, after.cases[..., :1]) * whole
    # If most earlier events did not carry the segment at all, every value of it would look new.
    sent = segment_sums(before.cases * ~slices.no_value, slices) > whole / 2
    return np.asarray((before.cases < MIN_CASES) & (expected >= 3 * MIN_CASES) & sent)


class Clustering(NamedTuple):
    """Each slice's design effect: its real variance over time, divided by its sampling variance."""

    of_slice: Floats
    """The design effect of the slice's log odds."""
    beyond_rest: Floats
    """The design effect of the difference between those and the log odds of the rest."""
    blocks: int
    """How many blocks of time the estimates come from."""

    def allowed_for(self, z: Floats, effect: Floats) -> Floats:
        """Correct z-scores for a design effect. The correction never makes one larger.

        An effect that is estimated from a few blocks is itself uncertain, so z over its square root
        follows Student's t. Wallace's approximation gives the normal deviate with the same tail
        probability.
        """
        if (freedom := self.blocks - 1) < 1:
            return z
        square = np.log1p(z**2 / np.maximum(effect, 1e-9) / freedom) * freedom
        return np.asarray(np.minimum(z, np.sqrt(square) * (8 * freedom + 1) / (8 * freedom + 3)))


def clustering(timeline: Timeline, measure: Measure, boundary: int) -> Clustering:
    """Estimate design effects from the time before a boundary, by a delete-a-block jackknife.

    Real errors come in runs, by day and by season, so figures move more than sampling explains.
    """
    edges = evenly(0, boundary, JACKKNIFE_BLOCKS)
    blocks = len(edges) - 1
    figures = timeline.without(measure, [(0, 0), *pairwise(edges)], boundary)
    of_slice, of_rest = LogOdds.of(figures.rate, figures.trials), rest(figures, timeline.slices)

    def effect(values: Floats, variance: Floats) -> Floats:
        # Row 0 has all the blocks, and each later row leaves one out. Leaving out a bad block
        # raises the figure. A block that is far worse than the others may be an incident too small
        # for `dips` to find, so its row is capped, or it would pass for usual variation.
        middle = np.median(values[1:], axis=0)
        spread = np.sqrt(2 * (np.minimum(values[1:] - middle, 0) ** 2).mean(axis=0))
        capped = np.minimum(values[1:], middle + _FAR_WORSE * spread)
        return np.asarray(capped.var(axis=0) * (blocks - 1) / variance[0])

    return Clustering(
        effect(of_slice.value, of_slice.variance),
        effect(of_slice.value - of_rest.value, of_slice.variance + of_rest.variance),
        blocks,
    )
