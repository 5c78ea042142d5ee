"""Warnings that two versions did not get the same test."""

from collections.abc import Iterator, Sequence

import numpy as np

from monitor.events.values import iso
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis.contrast import LogOdds
from monitor.queries.analysis.wording import plain, slice_name
from monitor.queries.comparison.blocks import Both

# In standard errors. Chance goes this far about once in 150,000 tries.
_SURE = 4.5
# Two shares differ enough to matter by this much or, for classes and coverage, by this part.
_MIN_GAP, _MIN_PART = 0.05, 0.2
# The share of a version's predictions that may fall at other times than the other's.
_MAX_ELSEWHERE = 0.2


def _furthest_apart(
    parts: list[Floats], wholes: list[Floats], least: float
) -> tuple[int, float, float] | None:
    """Of some shares in two versions, the index and values of the two that clearly differ most."""
    first, second = (np.nan_to_num(ratio(*own)) for own in zip(parts, wholes, strict=True))
    a, b = LogOdds.of(first, wholes[0]), LogOdds.of(second, wholes[1])
    gap = np.abs(first - second)
    variance = ratio(1, wholes[0]) + ratio(1, wholes[1])
    pooled = ratio(parts[0] + parts[1], wholes[0] + wholes[1])
    # The first test is wrong for rare values, and the second for a share of 0 or 1.
    sure = gap**2 > _SURE**2 * pooled * (1 - pooled) * variance
    sure &= (a.value - b.value) ** 2 > 4 * (a.variance + b.variance)
    sure &= gap > np.maximum(least, np.minimum(_MIN_GAP, _MIN_PART * np.maximum(first, second)))
    if not sure.any():
        return None
    index = int((gap * sure).argmax())
    return index, first[index], second[index]


def of_periods(versions: Both, shared: Both | None) -> Iterator[tuple[str, str]]:
    """Whether they predicted at different times. `shared` is what `in_shared_time` gave."""
    names = [plain(own.name) for own in versions]
    if shared is None:
        spans = (" to ".join(map(iso, own.span)) for own in versions)
        when = ", and ".join(
            f"{name} ran from {span}" for name, span in zip(names, spans, strict=True)
        )
        yield "different_periods", f"{when}: the difference may be the period's. Run both at once"
        return
    for name, whole, own in zip(names, versions, shared, strict=True):
        if (lost := 1 - ratio(own.predictions.sum(), whole.predictions.sum())) > _MAX_ELSEWHERE:
            yield (
                "different_periods",
                (
                    f"only the time in which both ran is compared, which leaves out {lost:.0%} of "
                    f"the predictions of {name}"
                ),
            )
    moments = np.union1d(*(own.starts for own in shared))
    before = [
        np.append(0, own.predictions.cumsum())[own.starts.searchsorted(moments)] for own in shared
    ]
    if found := _furthest_apart(before, [own.predictions.sum() for own in shared], _MAX_ELSEWHERE):
        index, first, second = found
        yield (
            "different_periods",
            (
                f"{names[0]} made {first:.0%} of its predictions before {iso(moments[index])} and "
                f"{names[1]} {second:.0%}: compare a period in which their shares held steady"
            ),
        )


def of_traffic(
    names: tuple[str, str], stats: list[WindowStats], slices: Sequence[tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    """Whether their cases or outcomes differ in kind. The stats have the whole, then `slices`."""

    def both(found: tuple[int, float, float]) -> str:
        return f"{found[1]:.1%} for {plain(names[0])} and {found[2]:.1%} for {plain(names[1])}"

    made = [own.whole.prediction_counts.sum(axis=1) for own in stats]
    pairs = [own.pairs for own in stats]
    wholes = [own[0] for own in made]
    remedy = "the interval is widened for this. Give both the same cases, or split at random"
    if found := _furthest_apart([own[1:] for own in made], wholes, _MIN_GAP):
        share = f"the share of {slice_name(*slices[found[0]])}"
        yield "different_traffic", f"{share} is {both(found)}: {remedy}"
    # Where each version chooses what is reviewed, only the adjusted counts are comparable.
    actual = [ratio(own.support[0], own.support[0].sum()) * own.pairs[0] for own in stats]
    if not found and (found := _furthest_apart(actual, [own[0] for own in pairs], 0)):
        share = f"the actual share of {plain(stats[0].classes.names[found[0]])}"
        yield "different_traffic", f"{share} is {both(found)}: {remedy}"
    if found := _furthest_apart([own[:1] for own in pairs], wholes, 0):
        yield (
            "unequal_coverage",
            (
                f"the share of predictions with an outcome is {both(found)}: "
                "compare a period whose outcomes have arrived, or review both alike"
            ),
        )
