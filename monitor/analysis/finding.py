"""Whether a fall lies in one slice, in the mix of traffic, or everywhere."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.analysis.contrast import (
    MIN_CASES,
    Clustering,
    LogOdds,
    clustering,
    fall_beyond,
    falls,
    pooled,
    segment_sums,
)
from monitor.analysis.explanation import FindingKind
from monitor.analysis.measure import Figures, Measure
from monitor.analysis.slices import Slices
from monitor.analysis.timeline import Timeline
from monitor.analysis.wording import MIN_PART
from monitor.counts.cells import Ints
from monitor.metrics.margins import Floats, ratio

# The chance of a false finding, for each of the whole stream, single values and crosses.
_ALPHA = 0.025
_PARENT_FELL = 2.5


class Verdict(NamedTuple):
    """A finding at one boundary, with the row of the slice that it names, if it names one."""

    finding: FindingKind
    row: int | None = None
    strength: float = -math.inf
    """To choose between findings at different boundaries."""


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
    needed = np.array([-NormalDist().inv_cdf(_ALPHA / count / tried) for count in tests])
    passed, penalty = found.candidate & (z > needed[slices.level]), 2 * np.log(tests)[slices.level]
    strength = z**2 - penalty * slices.crossed

    moved = _mix_effects(before, after, slices)
    fall = before.rate[0] - after.rate[0]
    mixed = segment_sums(moved, slices) > fall / 2
    grown = _most_grown(before, after, moved, mixed, slices) if passed[0] else None
    # When one segment's mix moves, the values of every other segment fall with it, unevenly.
    named = passed & (slices.level > 0) & (mixed | (grown is None))
    if passed[0]:
        drops = np.where(found.new, before.rate[0], before.rate) - after.rate
        named &= drops * after.size / after.size[0] > MIN_PART * fall
    if named.any():
        merit = np.minimum(found.own, found.beyond_rest) ** 2 - penalty
        best = int(np.where(named, merit, -np.inf).argmax())
        row = _widened(best, before, after, usual, slices) if slices.crossed[best] else best
        return Verdict("slice", row, strength[passed].max())
    if not passed[0]:
        return Verdict("none")
    return Verdict("everywhere" if grown is None else "mix", grown, strength[0])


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
        # It is then enough that it did more nearly as the cross did than as the others.
        drops = [earlier.value - later.value for earlier, later in (cross, siblings, outside)]
        alike = drops[1] > (drops[0] + drops[2]) / 2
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
