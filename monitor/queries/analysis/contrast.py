"""Did a slice fall by more than the rest of the stream did?

Changes are compared in log odds, on which a weak slice and a strong one can fall alike. Arrays have
the slices on their last axis, and may have several spans of time on their first.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.metrics.margins import Floats, ratio
from monitor.queries.analysis.measure import Figures, Measure
from monitor.queries.analysis.slices import Slices
from monitor.queries.analysis.timeline import Timeline, evenly

MIN_CASES = 10
JACKKNIFE_BLOCKS = 20
# Both are in standard deviations.
_FELL, _FAR_WORSE = 1.645, 2.5


class LogOdds(NamedTuple):
    """The log odds of a success, and their sampling variance."""

    value: Floats
    variance: Floats

    @classmethod
    def of(cls, rate: Floats, trials: Floats) -> "LogOdds":
        """Half a trial on each side keeps a rate of 0 or 1 finite."""
        successes, failures = rate * trials + 0.5, (1 - rate) * trials + 0.5
        return cls(np.log(successes / failures), 1 / successes + 1 / failures)

    def counts(self) -> tuple[Floats, Floats]:
        """The successes and failures that give these log odds."""
        odds = np.exp(self.value)
        return (1 + odds) / self.variance, (1 + 1 / odds) / self.variance


class Falls(NamedTuple):
    """The evidence of a fall in each slice, in standard errors of sampling. A rise is negative."""

    own: Floats
    """From its earlier rate."""
    beyond_rest: Floats
    """From its earlier rate, moved as the rest has moved. For the whole stream, it is `own`."""
    testable: NDArray[np.bool_]
    new: NDArray[np.bool_]
    """The slices that had hardly any traffic before. They are held to the rest's earlier rate."""

    @property
    def candidate(self) -> NDArray[np.bool_]:
        """The slices that did fall. One that only failed to rise with the rest is no answer."""
        return self.testable & (self.own > _FELL)


def signed_root_g(before: LogOdds, after: LogOdds) -> Floats:
    """The root of the two-sample likelihood ratio G, positive for a fall."""
    table = np.array([before.counts(), after.counts()])
    expected = table.sum(0, keepdims=True) * table.sum(1, keepdims=True) / table.sum((0, 1))
    g = 2 * (table * np.log(table / expected)).sum((0, 1))
    return np.asarray(np.sign(before.value - after.value) * np.sqrt(g.clip(0)))


def fall_beyond(
    before: LogOdds, after: LogOdds, rest_before: LogOdds, rest_after: LogOdds
) -> Floats:
    """The evidence of a fall beyond that of the rest, whose own sampling error is allowed for."""
    moved = LogOdds(before.value + rest_after.value - rest_before.value, before.variance)
    variance = before.variance + after.variance
    surety = np.sqrt(variance / (variance + rest_before.variance + rest_after.variance))
    return np.asarray(signed_root_g(moved, after) * surety)


def pooled(figures: Figures, add: Callable[[Floats], Floats]) -> LogOdds:
    """The mean rate of some slices, by size. `add` sums an array over those slices."""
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
    """For each slice, the other values of its segment. The whole stream's rest never moves."""
    others = pooled(figures, lambda array: segment_sums(array, slices) - array)
    return LogOdds(others.value, np.where(slices.segment > 0, others.variance, 0))


def falls(before: Figures, after: Figures, slices: Slices) -> Falls:
    """Compare two spans of time."""
    rest_before, rest_after = rest(before, slices), rest(after, slices)
    new = _new(before, after, slices)
    earlier = LogOdds(*np.where(new, rest_before, LogOdds.of(before.rate, before.trials)))
    later = LogOdds.of(after.rate, after.trials)
    beyond = fall_beyond(earlier, later, rest_before, rest_after)
    testable = (new | _enough(before, slices)) & _enough(after, slices)
    return Falls(signed_root_g(earlier, later), beyond, testable, new)


def _enough(figures: Figures, slices: Slices) -> NDArray[np.bool_]:
    others = segment_sums(figures.cases, slices) - figures.cases
    enough = (figures.cases >= MIN_CASES) & (figures.trials > 0)
    return np.asarray(enough & ((others >= MIN_CASES) | (slices.segment == 0)))


def _new(before: Figures, after: Figures, slices: Slices) -> NDArray[np.bool_]:
    whole = before.cases[..., :1]
    # At its present share it would have had so many cases that chance cannot have left it out.
    expected = ratio(after.cases, after.cases[..., :1]) * whole
    # Where the segment itself was not yet sent, every value would look new.
    sent = segment_sums(before.cases * ~slices.no_value, slices) > whole / 2
    return np.asarray((before.cases < MIN_CASES) & (expected >= 3 * MIN_CASES) & sent)


class Clustering(NamedTuple):
    """How many times the sampling variance each slice's figures varied by, over some blocks."""

    own: Floats
    beyond_rest: Floats
    blocks: int

    def allowed_for(self, z: Floats, effect: Floats) -> Floats:
        """Standard errors of sampling, as a normal deviate that allows for an effect.

        An effect from a few blocks is itself unsure, so the ratio is Student's t. Wallace's formula
        gives the normal deviate with the same tail.
        """
        if (free := self.blocks - 1) < 1:
            return z
        square = np.log1p(z**2 / np.maximum(effect, 1e-9) / free) * free
        return np.asarray(np.minimum(z, np.sqrt(square) * (8 * free + 1) / (8 * free + 3)))


def clustering(timeline: Timeline, measure: Measure, boundary: int) -> Clustering:
    """What a delete-a-block jackknife shows of the time before a boundary.

    Real errors come in runs, by day and by season, so figures move more than sampling explains.
    """
    edges = evenly(0, boundary, JACKKNIFE_BLOCKS)
    blocks = len(edges) - 1
    figures = timeline.without(measure, [(0, 0), *pairwise(edges)], boundary)
    own, others = LogOdds.of(figures.rate, figures.trials), rest(figures, timeline.slices)

    def effect(values: Floats, variance: Floats) -> Floats:
        # Leaving out a bad block raises the figure. A block that is far worse than the others
        # may be an incident too small for `dips` to find, and must not pass for what is usual.
        middle = np.median(values[1:], axis=0)
        spread = np.sqrt(2 * (np.minimum(values[1:] - middle, 0) ** 2).mean(axis=0))
        capped = np.minimum(values[1:], middle + _FAR_WORSE * spread)
        return np.asarray(capped.var(axis=0) * (blocks - 1) / variance[0])

    return Clustering(
        effect(own.value, own.variance),
        effect(own.value - others.value, own.variance + others.variance),
        blocks,
    )
