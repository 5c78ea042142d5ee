"""Whether a fall lies in one slice, in the mix of traffic, or everywhere."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.counting.counts.cells import Ints
from monitor.metrics.margins import Floats, ratio
from monitor.queries.analysis.contrast import (
    MIN_CASES,
    Clustering,
    LogOdds,
    clustering,
    fall_beyond,
    falls,
    pooled,
    segment_sums,
)
from monitor.queries.analysis.explanation import MIN_PART, FindingKind
from monitor.queries.analysis.measure import Figures, Measure
from monitor.queries.analysis.slices import Slices
from monitor.queries.analysis.timeline import Timeline

# The chance of a false finding, for each of the whole stream, single values and crosses.
_ALPHA = 0.025
# In standard errors: what a slice needs to be named in place of one that passed, and what the rest
# of a cross's parent needs for the parent to be named.
_RIVAL, _PARENT_FELL = 2.5, 2.5
# A slice makes much of a fall if it makes this share of it.
_MUCH = 0.3


class Verdict(NamedTuple):
    """A finding at one boundary, with the row of the slice that it names, if it names one."""

    finding: FindingKind
    row: int | None = None
    strength: float = -math.inf
    """To choose between findings at different boundaries."""
    lost: float = 0.0
    """The successes that the fall has cost since the boundary, in the named slice or the whole."""


def judge(timeline: Timeline, measure: Measure, boundary: int, tried: int) -> Verdict:
    """Compare the buckets on each side of a boundary, which was the best of `tried`."""
    slices = timeline.slices
    before, after = map(measure.of, timeline.split(boundary))
    found = falls(before, after, slices)
    if not found.testable[0]:
        return Verdict("none")
    usual = clustering(timeline, measure, boundary)
    z = usual.allowed_for(found.beyond_rest, usual.beyond_rest)
    tests = np.bincount(slices.level, found.testable).clip(1)
    passed = found.candidate & (z > _needed(after, found.testable, slices, tried))
    penalty = 2 * np.log(tests)[slices.level]
    strength = z**2 - penalty * slices.crossed

    moved = _mix_effects(before, after, slices)
    fall = before.rate[0] - after.rate[0]
    drops = np.where(found.new, before.rate[0], before.rate) - after.rate
    lost = drops * after.size
    mixed = segment_sums(moved, slices) > fall / 2
    grown = _most_grown(before, after, moved, mixed, slices) if passed[0] else None
    # When one segment's mix moves, the values of every other segment fall with it, unevenly.
    eligible = found.candidate & (slices.level > 0) & (mixed | (grown is None))
    if passed[0]:
        eligible &= lost > MIN_PART * lost[0]
        # That something fell here is now known. A slice that makes much of that fall need not
        # prove it again against all the boundaries that were tried.
        others = segment_sums(after.size, slices) - after.size
        excess = lost - ratio(segment_sums(lost, slices) - lost, others) * after.size
        much = found.candidate & (excess > _MUCH * lost[0])
        passed |= much & (z > _needed(after, found.testable, slices, tried=1))
    if (eligible & passed).any():
        # The slice that passed may only overlap the one that fell, which wanders too much to
        # pass by itself. So the fall goes to whichever slice fits the counts best. Each slice's
        # wandering is known only roughly, so it counts for half, on a log scale.
        fit = found.beyond_rest**2 / np.sqrt(usual.beyond_rest.clip(1)) - penalty
        best = int(np.where(eligible & (passed | (z > _RIVAL)), fit, -np.inf).argmax())
        row = _widened(best, before, after, usual, slices) if slices.crossed[best] else best
        return Verdict("slice", row, strength[eligible & passed].max(), lost[row])
    if not passed[0]:
        return Verdict("none")
    return Verdict("everywhere" if grown is None else "mix", grown, strength[0], lost[0])


def likeliest(verdicts: Mapping[int, Verdict]) -> int:
    """Of the boundaries that were judged, the one whose finding says most.

    A slice says where to look, so it goes before a fall of the whole that is not far larger.
    """
    most_lost = max(verdict.lost for verdict in verdicts.values())

    def rank(boundary: int) -> tuple[bool, float]:
        verdict = verdicts[boundary]
        return verdict.finding == "slice" and verdict.lost > _MUCH * most_lost, verdict.strength

    return max(verdicts, key=rank)


def _needed(after: Figures, testable: NDArray[np.bool_], slices: Slices, tried: int) -> Floats:
    """The evidence that each slice needs to pass, in standard errors.

    The slices of a level share its chance of a false finding: most of it by their size, since a
    fall in a large slice matters more, and some of it equally.
    """
    from scipy.special import ndtri

    def share_of_level(weights: Any) -> Floats:
        return ratio(weights, np.bincount(slices.level, weights)[slices.level])

    by_cases, evenly = share_of_level(after.cases * testable), share_of_level(1.0 * testable)
    share = np.add(0.8 * by_cases, 0.2 * evenly)
    return np.asarray(-ndtri(_ALPHA * np.nan_to_num(share) / tried))


def _widened(row: int, before: Figures, after: Figures, usual: Clustering, slices: Slices) -> int:
    """A cross's parent, if the rest of that parent fell too. Otherwise the cross."""
    others = np.flatnonzero(slices.segment == slices.segment[row])
    others = others[others != row]
    parents = [slices.parents(other) for other in others]

    def over(rows: Ints) -> tuple[LogOdds, LogOdds]:
        return pooled(before, lambda a: a[rows].sum()), pooled(after, lambda a: a[rows].sum())

    best, most = row, 0.0
    for side, parent in enumerate(slices.parents(row)):
        if parent is None:
            continue
        inside = np.array([own[side] == parent for own in parents], bool)
        cross, siblings, outside = map(over, (np.array([row]), others[inside], others[~inside]))
        z = float(fall_beyond(*siblings, *outside) / np.sqrt(max(usual.beyond_rest[parent], 1)))
        # Where the cross is most of its parent, the rest is too small to prove that it fell.
        # It is then enough that it fell a good part of the way that the cross did.
        drops = [earlier.value - later.value for earlier, later in (cross, siblings, outside)]
        alike = drops[1] - drops[2] > _MUCH * (drops[0] - drops[2])
        if z > max(most, 0 if alike else _PARENT_FELL):
            best, most = parent, z
    return best


def shares(figures: Figures, slices: Slices) -> Floats:
    """Each slice's share of its segment's cases."""
    return np.nan_to_num(ratio(figures.size, segment_sums(figures.size, slices)))


def _mix_effects(before: Figures, after: Figures, slices: Slices) -> Floats:
    """How far each slice's new share, at the earlier rates, would lower the whole's rate."""
    earlier = shares(before, slices)
    weakness = segment_sums(earlier * before.rate, slices) - before.rate
    return np.where(before.cases >= MIN_CASES, (shares(after, slices) - earlier) * weakness, 0)


def _most_grown(
    before: Figures, after: Figures, effects: Floats, mixed: NDArray[np.bool_], slices: Slices
) -> int | None:
    """Of the weak slices that grew in a `mixed` segment, the one that did most."""
    grown = mixed & (effects > 0) & (shares(after, slices) > shares(before, slices))
    # A cross explains whatever its parents do, and is harder to read.
    for level in (grown & slices.single, grown):
        if level.any():
            return int(np.where(level, effects, 0).argmax())
    return None
