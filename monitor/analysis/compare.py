"""Say whether one version of a model is better than another."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from monitor.analysis import comparability, jackknife
from monitor.analysis.blocks import VersionCounts, in_blocks, in_shared_time
from monitor.analysis.comparison import Comparison, SliceComparison
from monitor.analysis.measure import Measure
from monitor.counts.windows import Contents
from monitor.errors import InputError, quoted
from monitor.events.vocabulary import OVERALL
from monitor.metrics.json_numbers import defined
from monitor.metrics.margins import Floats

ALPHA = 0.05
# More blocks give a surer error, and fewer allow for longer runs of errors. The anytime boundary is
# far out in the tail, where an unsure error costs more.
FIXED_BLOCKS, ANYTIME_BLOCKS = 20, 50


def compare(
    baseline: VersionCounts,
    candidate: VersionCounts,
    measure: Measure,
    segments: Mapping[str, Mapping[str, int]] | None = None,
    *,
    margin: float = 0.0,
    anytime: bool = False,
    timed: bool = True,
) -> Comparison:
    """Compare two versions over the time that they share. Both must have the same classes.

    `segments` has the slice code of each value of each segment. With `anytime` the verdict stays
    valid however often it is read. Buckets that are not `timed` hold cases dealt out at random.

    >>> from monitor.analysis.timeline import Bucket
    >>> from monitor.counts import cells
    >>> from monitor.metrics.window_stats import Classes, WindowStats
    >>> like = WindowStats(Contents(()), Classes(("legit", "fraud"), (2, 3), positive="fraud"))
    >>> missed_and_found = cells.cell(np.array([3, 3]), np.array([2, 3]))
    >>> def version(name, hits):
    ...     counts = [cells.gather(missed_and_found, np.array([100 - n, n])) for n in hits]
    ...     return VersionCounts(name, [Bucket(i, i + 1, c) for i, c in enumerate(counts)], like)
    >>> old, new = version("v6", [70, 90] * 10), version("v7", [73, 91] * 10)
    >>> found = compare(old, new, Measure.find("recall", like.classes))
    >>> found.verdict, [round(end, 3) for end in found.overall.interval]
    ('better', [0.015, 0.025])
    """
    check(baseline.name, candidate.name, margin)
    versions, names = (baseline, candidate), (baseline.name, candidate.name)
    shared = in_shared_time(versions) if timed else versions
    slices = [(segment, value) for segment, values in (segments or {}).items() for value in values]
    codes = [OVERALL, *(code for values in (segments or {}).values() for code in values.values())]
    most = ANYTIME_BLOCKS if anytime else FIXED_BLOCKS
    blocks = in_blocks(shared or versions, most, shared is not None, max(codes) + 1)
    first, second = (
        jackknife.leaving_out(counts, own.like, measure, codes)
        for counts, own in zip(blocks, versions, strict=True)
    )
    found = jackknife.difference(first, second)

    def of_slice(row: int, radius: Floats) -> SliceComparison:
        old, new, change = map(
            defined, (first.value[0, row], second.value[0, row], found.value[row])
        )
        half = defined(radius[row])
        ends = None if change is None or half is None else (change - half, change + half)
        return SliceComparison(old, new, change, ends, int(found.cases[row]))

    tested = np.isfinite(found.error) & (np.array(codes) != OVERALL)
    radius = found.radius(ALPHA / max(1, tested.sum()), anytime)
    loss = found.value * (-1 if measure.metric.better == "higher" else 1)
    worse = np.flatnonzero(tested & (loss > radius) & (loss + radius >= margin))
    worse = worse[np.argsort(-(loss * found.cases)[worse], kind="stable")]

    stats = [
        replace(own.like, source=Contents(tuple(counts)), slices=codes, lifetime=None)
        for own, counts in zip(versions, blocks, strict=True)
    ]
    warnings = [
        *(comparability.of_periods(versions, shared) if timed else ()),
        *comparability.of_traffic(names, stats, slices),
    ]
    spans = [own.span for own in shared or () if timed and own.predictions.any()]
    return Comparison(
        measure,
        names,
        of_slice(0, found.radius(ALPHA, anytime)),
        margin,
        blocks=int(found.blocks[0]),
        span=(min(spans)[0], max(end for _, end in spans)) if spans else None,
        worse_slices={slices[row - 1]: of_slice(row, radius) for row in worse.tolist()},
        warnings=[{"code": code, "message": message} for code, message in warnings],
    )


def check(baseline: str, candidate: str, margin: float) -> None:
    """Refuse a question that has no answer."""
    if baseline == candidate:
        raise InputError(f"the baseline and the candidate are both {quoted(baseline)}")
    if not 0 <= margin < 1:
        raise InputError(f"the margin must be from 0 up to 1: write 1% as 0.01, not {margin:g}")
