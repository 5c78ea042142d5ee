"""Warnings that two versions were not tested on comparable cases."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monitor.core.figure_text import percent_text
from monitor.events.values import iso
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis.contrast import LogOdds
from monitor.queries.analysis.wording import plain, slice_name
from monitor.queries.comparison.blocks import Both

# The z-score at which two shares surely differ. Chance goes this far about once in 150,000 tries.
_SURE = 4.5
# Two shares differ enough to matter if they are `_MIN_GAP` apart. For classes and for coverage it
# is also enough that the gap is `_MIN_PART` of the larger share.
_MIN_GAP, _MIN_PART = 0.05, 0.2
# The share of a version's predictions that may fall at other times than the other's.
_MAX_ELSEWHERE = 0.2


class ComparabilityWarning(NamedTuple):
    """One way in which the versions' cases differ. The message also says what to do about it."""

    code: str
    message: str


class _Gap(NamedTuple):
    """A share that differs between the versions: its position, and its value in each."""

    position: int
    baseline: float
    candidate: float


def _furthest_apart(parts: list[Floats], wholes: list[Floats], min_gap: float) -> _Gap | None:
    """Of several shares, the one that differs most between the versions, or None if none clearly
    does.

    `parts` and `wholes` have each version's numerators and denominator. A gap must be significant,
    large enough to matter, and above `min_gap`.
    """
    first, second = (
        np.nan_to_num(ratio(*fraction)) for fraction in zip(parts, wholes, strict=True)
    )
    a, b = LogOdds.of(first, wholes[0]), LogOdds.of(second, wholes[1])
    gap = np.abs(first - second)
    variance = ratio(1, wholes[0]) + ratio(1, wholes[1])
    pooled = ratio(parts[0] + parts[1], wholes[0] + wholes[1])
    # Two tests must agree. That of proportions is unreliable for rare values, and that of log odds
    # for a share of 0 or 1.
    sure = gap**2 > _SURE**2 * pooled * (1 - pooled) * variance
    sure &= (a.value - b.value) ** 2 > 4 * (a.variance + b.variance)
    sure &= gap > np.maximum(min_gap, np.minimum(_MIN_GAP, _MIN_PART * np.maximum(first, second)))
    if not sure.any():
        return None
    index = int((gap * sure).argmax())
    return _Gap(index, first[index], second[index])


def of_periods(versions: Both, shared: Both | None) -> Iterator[ComparabilityWarning]:
    """Warn if the versions predicted at different times. `shared` is from `in_shared_time`."""
    names = [plain(version.name) for version in versions]
    if shared is None:
        spans = (" to ".join(map(iso, version.span)) for version in versions)
        when = ", and ".join(
            f"{name} ran from {span}" for name, span in zip(names, spans, strict=True)
        )
        yield ComparabilityWarning(
            "different_periods", f"{when}: the difference may be the period's. Run both at once"
        )
        return
    for name, whole, kept in zip(names, versions, shared, strict=True):
        if (lost := 1 - ratio(kept.predictions.sum(), whole.predictions.sum())) > _MAX_ELSEWHERE:
            yield ComparabilityWarning(
                "different_periods",
                "only the time in which both ran is compared, which leaves out "
                f"{percent_text(float(lost), 0)} of the predictions of {name}",
            )
    # Within the shared time, compare what share of its predictions each had made by each moment.
    moments = np.union1d(*(version.starts for version in shared))
    made_before = [
        np.append(0, version.predictions.cumsum())[version.starts.searchsorted(moments)]
        for version in shared
    ]
    totals = [version.predictions.sum() for version in shared]
    if gap := _furthest_apart(made_before, totals, _MAX_ELSEWHERE):
        yield ComparabilityWarning(
            "different_periods",
            f"{names[0]} made {percent_text(gap.baseline, 0)} of its predictions before "
            f"{iso(moments[gap.position])} and {names[1]} {percent_text(gap.candidate, 0)}: "
            "compare a period in which their shares held steady",
        )


def of_traffic(
    names: tuple[str, str], stats: list[WindowStats], slices: Sequence[tuple[str, str]]
) -> Iterator[ComparabilityWarning]:
    """Warn if the versions differ in their mix of slices or of classes, or in outcome coverage.

    Each version's stats have a row for the whole stream, and then one for each of `slices`.
    """

    def both(gap: _Gap) -> str:
        baseline, candidate = map(plain, names)
        shares = percent_text(gap.baseline), percent_text(gap.candidate)
        return f"{shares[0]} for {baseline} and {shares[1]} for {candidate}"

    predictions = [version.whole.prediction_counts.sum(axis=1) for version in stats]
    pairs = [version.pairs for version in stats]
    totals = [by_slice[0] for by_slice in predictions]
    remedy = "the interval is widened for this. Give both the same cases, or split at random"
    if gap := _furthest_apart([by_slice[1:] for by_slice in predictions], totals, _MIN_GAP):
        share = f"the share of {slice_name(*slices[gap.position])}"
        yield ComparabilityWarning("different_traffic", f"{share} is {both(gap)}: {remedy}")
    # Each version may choose which of its cases are reviewed. So the shares of the actual classes
    # come from the adjusted counts, scaled back to the real number of pairs.
    actual = [
        ratio(version.support[0], version.support[0].sum()) * version.pairs[0] for version in stats
    ]
    if not gap and (gap := _furthest_apart(actual, [by_slice[0] for by_slice in pairs], 0)):
        share = f"the actual share of {plain(stats[0].classes.names[gap.position])}"
        yield ComparabilityWarning("different_traffic", f"{share} is {both(gap)}: {remedy}")
    if gap := _furthest_apart([by_slice[:1] for by_slice in pairs], totals, 0):
        yield ComparabilityWarning(
            "unequal_coverage",
            f"the share of predictions with an outcome is {both(gap)}: "
            "compare a period whose outcomes have arrived, or review both alike",
        )
