"""Explaining a fall in a figure, from a version's history or from any buckets of counts."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts.cells import Counts
from monitor.counting.counts.rekey import resliced
from monitor.counting.counts.tiers import DAY, HOUR, MINUTE
from monitor.events.vocabulary import OVERALL
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis import explain as analysis
from monitor.queries.analysis.explanation import Explanation
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.timeline import Bucket
from monitor.queries.evening import evened
from monitor.queries.ranges import Range, Time, seconds
from monitor.queries.snapshot import ModelSnapshot


class FallSearch(NamedTuple):
    """What to search for a fall, in the order that the analysis's `explain` and `trend` take it."""

    buckets: Sequence[Bucket]
    measure: Measure
    template: WindowStats
    """Empty stats that give the classes, and say how the buckets' counts are to be read."""
    segments: Mapping[str, Mapping[str, int]]
    crosses: Mapping[str, Sequence[str]]

    @classmethod
    def of(
        cls,
        model: ModelSnapshot,
        version: str,
        buckets: Sequence[Bucket],
        measure: Measure,
        within: int = OVERALL,
    ) -> "FallSearch":
        """A search of a version's buckets, once they are corrected for delay and for sampling.

        `within` is the code of a slice to take as the whole stream.
        """
        buckets, template, _ = evened(model, version, buckets, [measure])
        buckets = [bucket._replace(counts=narrowed(bucket.counts, within)) for bucket in buckets]
        segments = model.slices if within == OVERALL else {}
        return cls(buckets, measure, template, segments, model.config.crosses)


def answer(span: Range, metric: str, class_name: str | None, since: Time) -> dict[str, Any]:
    """The explanation of a range as JSON, with the range's warnings."""
    explanation = explain(span, metric, class_name, since)
    warnings = explanation.warnings + span.warnings()
    return span.about() | explanation.to_dict() | {"warnings": warnings}


def explain(
    span: Range,
    metric: str,
    class_name: str | None = None,
    since: Time = None,
    within: int = OVERALL,
    window: str | None = None,
    noticed: float | None = None,
) -> Explanation:
    """When a figure got worse within a range, unless `since` says when, and where.

    `within` is the code of a slice to take as the whole stream. If `window` is shorter than
    history's buckets, it stands in for the last of them, in which a fresh fall would be diluted.
    `noticed` is when a fall was noticed, if that was before the end of the range.
    """
    model = span.model
    measure = Measure.find(metric, model.empty_stats(span.version).classes, class_name)
    onset = seconds(since, model.time, "since")
    buckets = buckets_of(span, measure.metric.scored, onset, noticed)
    if window is not None:
        buckets = _ending_with(model.versions[span.version].window(window), buckets)
    return analysis.explain(*FallSearch.of(model, span.version, buckets, measure, within), onset)


def buckets_of(
    span: Range, scored: bool, onset: float | None = None, noticed: float | None = None
) -> list[Bucket]:
    """History's buckets in which to search for a fall. If `onset` is known, one starts there."""
    return span.buckets(edges_of(span, scored, onset, noticed), scored)


def edges_of(span: Range, scored: bool, onset: float | None, noticed: float | None) -> list[int]:
    """The boundaries of those buckets, oldest first."""
    # They are finest just before the end, and just before the fall was noticed.
    # Scores take far more to read, and minutes have none.
    reaches = {DAY: span.end - span.start, HOUR: (3 if scored else 35) * DAY}
    if not scored:
        reaches[MINUTE] = 6 * HOUR
    tiers, edges = span.history.tiers, {span.start, span.end}
    for width, reach in reaches.items():
        for time in {span.end, min(noticed or span.end, span.end)}:
            start = max(span.start, tiers.floor(time - reach))
            end = min(span.end, tiers.ceil(time, HOUR if scored else MINUTE))
            edges.update(span.edges(start, max(start, end), width))
    if onset is not None and span.start < onset < span.end:
        edges.add(max(span.start, tiers.floor(onset, HOUR if scored else MINUTE)))
    return sorted(edges)


def _ending_with(window: Contents, buckets: list[Bucket]) -> list[Bucket]:
    """The buckets with a window in place of the last ones, if it is shorter than they are."""
    if window.start is None or window.end is None or not buckets:
        return buckets
    earlier = [bucket for bucket in buckets if bucket.end <= window.start]
    if window.end - window.start >= max(bucket.end - bucket.start for bucket in buckets[-2:]):
        return buckets
    return [*earlier, Bucket(window.start, window.end, window.counts)]


def narrowed(counts: Counts, code: int) -> Counts:
    """One slice's counts, recoded as the overall slice. For `OVERALL`, all slices are kept."""
    return counts if code == OVERALL else resliced(counts, np.array([-1] * code + [OVERALL]))
