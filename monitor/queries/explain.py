"""`explain`, over history."""

from typing import Any

from monitor.analysis import explain as analysis
from monitor.analysis.explanation import Explanation
from monitor.analysis.measure import Measure
from monitor.counts.tiers import DAY, HOUR, MINUTE
from monitor.counts.windows import Contents
from monitor.queries.ranges import Range, Time, seconds


def answer(span: Range, metric: str, class_name: str | None, since: Time) -> dict[str, Any]:
    """`explain` as JSON has it."""
    found = explain(span, metric, class_name, since).to_dict()
    return span.about() | found | {"warnings": span.warnings()}


def explain(
    span: Range, metric: str, class_name: str | None = None, since: Time = None
) -> Explanation:
    """When a figure got worse within a range, unless `since` says when, and where."""
    model = span.model
    like = model.stats_of(Contents(()), span.version)
    measure, onset = (
        Measure.find(metric, like.classes, class_name),
        seconds(since, model.time, "since"),
    )
    scored = measure.metric.scored
    # The nearer to the end, the finer. Scores take far more to read, and minutes have none.
    reaches = {DAY: span.end - span.start, HOUR: (3 if scored else 35) * DAY}
    if not scored:
        reaches[MINUTE] = 6 * HOUR
    tiers, edges = span.history.tiers, {span.start, span.end}
    for width, reach in reaches.items():
        edges.update(span.edges(max(span.start, tiers.floor(span.end - reach)), span.end, width))
    if onset is not None and span.start < onset < span.end:
        edges.add(max(span.start, tiers.floor(onset, HOUR if scored else MINUTE)))
    buckets = span.buckets(sorted(edges), scored)
    return analysis.explain(buckets, measure, like, model.slices, model.config.crosses, onset)
