"""Decides whether a fall lies in one slice, comes from the mix of traffic, or is everywhere."""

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
from monitor.queries.analysis.timeline import Slices, Timeline

# The chance of a false finding at each of three levels: the whole, single values and crosses.
_ALPHA = 0.025
# Once some slice has passed the test, another with this z-score may be named in its place.
_RIVAL = 2.5
# A cross's parent is named in its place if the rest of that parent fell with this z-score.
_PARENT_FELL = 2.5
# The share of a fall that counts as a large part of it.
_LARGE_PART = 0.3


class Verdict(NamedTuple):
    """A finding at one boundary, with the row of the slice that it names, if it names one."""

    finding: FindingKind
    row: int | None = None
    strength: float = -math.inf
    """The squared z-score, less a penalty for a cross. It is used to rank boundaries."""
    lost: float = 0.0
    """The successes that the fall has cost since the boundary, in the named slice or the whole."""


def judge(timeline: Timeline, measure: Measure, boundary: int, tried: int) -> Verdict:
    """Decide whether the figure fell at a boundary and, if it did, where.

    `tried` is the number of boundaries that this one was chosen from, which the tests are corrected
    for. Each slice is tested for a fall beyond the rest of its segment, and row 0, the whole
    stream, for any fall. A slice that passes is the finding. Otherwise a fall of the whole is put
    down to the mix of traffic if that explains most of it, and else is everywhere.
    """
    slices = timeline.slices
    before, after = map(measure.of, timeline.split(boundary))
    evidence = falls(before, after, slices)
    if not evidence.testable[0]:
        return Verdict("none")
    design_effects = clustering(timeline, measure, boundary)
    z = design_effects.allowed_for(evidence.beyond_rest, design_effects.beyond_rest)
    tests_by_level = np.bincount(slices.level, evidence.testable).clip(1)
    passed = evidence.candidate & (z > _critical_z(after, evidence.testable, slices, tried))
    # The best of many slices looks strong by chance, so a level with more tests is penalized.
    penalty = 2 * np.log(tests_by_level)[slices.level]
    strength = z**2 - penalty * slices.crossed

    mix_effects = _mix_effects(before, after, slices)
    fall = before.rate[0] - after.rate[0]
    drops = np.where(evidence.new, before.rate[0], before.rate) - after.rate
    lost = drops * after.size
    explained_by_mix = segment_sums(mix_effects, slices) > fall / 2
    grown_row = (
        _most_grown(before, after, mix_effects, explained_by_mix, slices) if passed[0] else None
    )
    # When one segment's mix moves, the values of every other segment fall with it, unevenly. So
    # in that case only the slices of a segment whose mix explains the fall may be named.
    eligible = evidence.candidate & (slices.level > 0) & (explained_by_mix | (grown_row is None))
    if passed[0]:
        eligible &= lost > MIN_PART * lost[0]
        # The whole stream is now known to have fallen at this boundary. So a slice that makes a
        # large part of that fall is tested without the correction for the boundaries tried.
        size_of_rest = segment_sums(after.size, slices) - after.size
        excess = lost - ratio(segment_sums(lost, slices) - lost, size_of_rest) * after.size
        makes_large_part = evidence.candidate & (excess > _LARGE_PART * lost[0])
        passed |= makes_large_part & (z > _critical_z(after, evidence.testable, slices, tried=1))
    if (eligible & passed).any():
        # The slice that passed may only overlap the one that really fell, whose figure varies too
        # much over time for it to pass. So the slice that fits the counts best is named. Design
        # effects are known only roughly, so the fit is divided by their square root only.
        fit = evidence.beyond_rest**2 / np.sqrt(design_effects.beyond_rest.clip(1)) - penalty
        best = int(np.where(eligible & (passed | (z > _RIVAL)), fit, -np.inf).argmax())
        row = (
            _cross_or_parent(best, before, after, design_effects, slices)
            if slices.crossed[best]
            else best
        )
        return Verdict("slice", row, strength[eligible & passed].max(), lost[row])
    if not passed[0]:
        return Verdict("none")
    return Verdict("everywhere" if grown_row is None else "mix", grown_row, strength[0], lost[0])


def likeliest(verdicts: Mapping[int, Verdict]) -> int:
    """Of the boundaries that were judged, the one with the most informative finding.

    That is the strongest one, except that a named slice tells the reader where to look. So it is
    preferred to a fall of the whole stream, unless that fall lost far more.
    """
    most_lost = max(verdict.lost for verdict in verdicts.values())

    def rank(boundary: int) -> tuple[bool, float]:
        verdict = verdicts[boundary]
        return (
            verdict.finding == "slice" and verdict.lost > _LARGE_PART * most_lost,
            verdict.strength,
        )

    return max(verdicts, key=rank)


def _critical_z(after: Figures, testable: NDArray[np.bool_], slices: Slices, tried: int) -> Floats:
    """The z-score that each slice must exceed, by a weighted Bonferroni correction.

    The slices of a level share that level's chance of a false finding. Most of it is shared by
    their size, since a fall in a large slice matters more, and the remainder equally.
    """
    from scipy.special import ndtri

    def share_of_level(weights: Any) -> Floats:
        return ratio(weights, np.bincount(slices.level, weights)[slices.level])

    by_cases, evenly = share_of_level(after.cases * testable), share_of_level(1.0 * testable)
    share = np.add(0.8 * by_cases, 0.2 * evenly)
    return np.asarray(-ndtri(_ALPHA * np.nan_to_num(share) / tried))


def _cross_or_parent(
    row: int, before: Figures, after: Figures, design_effects: Clustering, slices: Slices
) -> int:
    """The row to name for a cross that fell: a parent's if the rest of that parent fell too.

    The parents of country=US & device=ios, say, are country=US and device=ios. If neither fell
    outside the cross, the cross itself is named.
    """
    others = np.flatnonzero(slices.segment == slices.segment[row])
    others = others[others != row]
    parents = [slices.parents(other) for other in others]

    def over(rows: Ints) -> tuple[LogOdds, LogOdds]:
        return pooled(before, lambda a: a[rows].sum()), pooled(after, lambda a: a[rows].sum())

    best_row, best_z = row, 0.0
    for side, parent in enumerate(slices.parents(row)):
        if parent is None:
            continue
        inside = np.array([pair[side] == parent for pair in parents], bool)
        cross, siblings, outside = map(over, (np.array([row]), others[inside], others[~inside]))
        z = float(
            fall_beyond(*siblings, *outside) / np.sqrt(max(design_effects.beyond_rest[parent], 1))
        )
        # If the cross is most of its parent, its siblings are too few to prove that they fell. So
        # it is also enough that their fall is a large part of the cross's.
        drops = [earlier.value - later.value for earlier, later in (cross, siblings, outside)]
        fell_with_cross = drops[1] - drops[2] > _LARGE_PART * (drops[0] - drops[2])
        if z > max(best_z, 0 if fell_with_cross else _PARENT_FELL):
            best_row, best_z = parent, z
    return best_row


def shares(figures: Figures, slices: Slices) -> Floats:
    """Each slice's share of its segment's cases."""
    return np.nan_to_num(ratio(figures.size, segment_sums(figures.size, slices)))


def _mix_effects(before: Figures, after: Figures, slices: Slices) -> Floats:
    """How much each slice's change in share would lower the overall rate, at the earlier rates."""
    earlier = shares(before, slices)
    weakness = segment_sums(earlier * before.rate, slices) - before.rate
    return np.where(before.cases >= MIN_CASES, (shares(after, slices) - earlier) * weakness, 0)


def _most_grown(
    before: Figures,
    after: Figures,
    effects: Floats,
    explained_by_mix: NDArray[np.bool_],
    slices: Slices,
) -> int | None:
    """The row of the weak slice whose growth did most harm, where the mix explains the fall."""
    grown = explained_by_mix & (effects > 0) & (shares(after, slices) > shares(before, slices))
    # Single values go first: a cross explains whatever its parents do, and is harder to read.
    for level in (grown & slices.single, grown):
        if level.any():
            return int(np.where(level, effects, 0).argmax())
    return None
