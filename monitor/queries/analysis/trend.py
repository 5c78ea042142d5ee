"""The time series of an explained figure, for a chart."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monitor.metrics.margins import Floats
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis.contrast import MIN_CASES
from monitor.queries.analysis.explanation import Explanation
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.timeline import Bucket, Slices, Timeline
from monitor.queries.analysis.timestamp_outliers import main_run

_POINTS = 60


class Trend(NamedTuple):
    """The figure in consecutive spans of time. It is NaN where a span has too few cases."""

    starts: Floats
    ends: Floats
    whole: Floats
    """The figure over the whole stream."""
    named: Floats | None
    """The figure in the slice that the explanation names, if it names one."""
    period: tuple[float, float]
    """All the time that was explained. The spans leave out timestamps that are far outliers."""


def trend(
    explanation: Explanation,
    buckets: Sequence[Bucket],
    measure: Measure,
    template_stats: WindowStats,
    segments: Mapping[str, Mapping[str, int]],
    crosses: Mapping[str, Sequence[str]],
) -> Trend:
    """The time series behind an explanation. The other arguments are those that `explain` took."""
    timeline = Timeline(buckets, Slices(segments, crosses), template_stats, measure.metric.scored)
    runs = _equal_times(timeline.buckets)
    figures = timeline.over(measure, runs)
    values = np.where(figures.cases >= MIN_CASES, figures.value, np.nan)
    spans = [(timeline.buckets[a].start, timeline.buckets[b - 1].end) for a, b in runs]
    starts, ends = np.array(spans, float).T
    named = None
    if explanation.finding == "slice":
        first = explanation.slices[0]
        named = values[:, timeline.slices.names.index((first.segment, first.value))]
    return Trend(
        starts, ends, values[:, 0], named, (timeline.buckets[0].start, timeline.buckets[-1].end)
    )


def _equal_times(buckets: Sequence[Bucket]) -> list[tuple[int, int]]:
    """Group buckets, which may differ in length, into runs that last about equally long."""
    starts = np.array([bucket.start for bucket in buckets], float)
    kept = main_run(starts, np.array([bucket.counts.values.sum() for bucket in buckets], float))
    times = np.linspace(starts[kept.start], buckets[kept.stop - 1].end, _POINTS, endpoint=False)
    return list(pairwise(sorted({*starts.searchsorted(times).tolist(), kept.stop})))
