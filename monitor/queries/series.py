"""One figure over time."""

from itertools import pairwise
from typing import Any

from monitor.core.errors import InputError
from monitor.counting.counts.tiers import DAY, HOUR, MINUTE
from monitor.events.values import iso
from monitor.metrics import catalog
from monitor.metrics.json_numbers import json_interval, json_value
from monitor.metrics.window_stats import WindowStats
from monitor.metrics.withholding import reasons
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.usual import usual_range
from monitor.queries.ranges import Range
from monitor.queries.reports import past_windows

MAX_POINTS = 3000
_MAX_CELLS = 1 << 22  # formulas use arrays of points by classes, and by score bins
_STEPS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY)
_USUAL_POINTS = 200


def series(
    span: Range,
    metric: str,
    class_name: str | None,
    step: float | None,
    segment: str | None = None,
    value: object = None,
) -> dict[str, Any]:
    """A figure's value in each `step` of a range, as JSON.

    Where history's buckets are wider than a step, there is one value for each bucket.
    """
    classes = span.model.empty_stats(span.version).classes
    entry = catalog.find(metric, for_class=class_name is not None)
    measure, length = Measure.for_class(entry, classes, class_name), span.end - span.start
    scored, code = measure.metric.scored, span.model.choose_slice(segment, value)
    step = step_for(span, scored, _USUAL_POINTS) if step is None else step
    if step % (HOUR if scored else MINUTE) or step <= 0:
        unit = "hours, since scores are kept by the hour" if scored else "minutes"
        raise InputError(f"step must be a whole number of {unit}")
    limit = min(MAX_POINTS, _MAX_CELLS // max(1, len(classes.names) * (100 if scored else 1)))
    if length / step > limit:
        raise InputError(f"that is over {limit:,} points: take a longer step or a shorter range")
    edges = edges_of(span, int(step))
    points, warnings = [], []
    if length:
        stats = span.stats(edges, code, scored)
        points, doubts = _points(stats, measure, edges), reasons(measure.metric, stats)
        warnings = [{"code": doubt.code, "message": doubt.message} for doubt in doubts]
    past = past_windows(span, edges[max(0, len(edges) - 2)], step, code, scored)
    usual = None
    if past is not None:
        cases = measure.pick(past, measure.metric.support(past))
        usual = usual_range(measure.values(past)[0], measure.metric, cases)
    return span.about() | {
        "metric": measure.metric.key,
        "class": measure.class_name,
        "step": step,
        "points": points,
        "usual": list(usual) if usual else None,
        "warnings": warnings + span.warnings(),
    }


def step_for(span: Range, scored: bool, points: int) -> int:
    """The shortest round step that history has, and that gives at most so many points."""
    finest = max(span.history.tiers.finest(span.start), HOUR if scored else MINUTE)
    least = max(finest, (span.end - span.start) / points)
    return next((step for step in _STEPS if step >= least), _STEPS[-1])


def edges_of(span: Range, step: int) -> list[int]:
    """The boundaries of a range's steps."""
    inner = range((span.start // step + 1) * step, span.end, step)
    floors = (max(span.history.tiers.floor(time), span.start) for time in inner)
    return sorted({span.start, span.end, *floors})


def _points(stats: WindowStats, measure: Measure, edges: list[int]) -> list[dict[str, Any]]:
    metric = measure.metric
    values, ends = measure.values(stats)
    cases = measure.pick(stats, metric.support(stats)).tolist()
    return [
        {
            "start": iso(start),
            "end": iso(end),
            "value": json_value(metric, values[row]),
            "interval": ends and json_interval(ends[0][row], ends[1][row]),
            "cases": int(cases[row]),
        }
        for row, (start, end) in enumerate(pairwise(edges))
    ]
