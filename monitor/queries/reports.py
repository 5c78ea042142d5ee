"""The report on a window or on a past range, with each figure's usual range."""

from dataclasses import replace
from typing import Any

from monitor.counting.counts.tiers import MINUTE, WIDTHS
from monitor.events.values import category
from monitor.metrics.catalog import CATALOG
from monitor.metrics.goals import Goals
from monitor.metrics.window_stats import WindowStats
from monitor.queries import figures
from monitor.queries.analysis.usual import MIN_WINDOWS, WINDOWS_READ, usual_range
from monitor.queries.ranges import Range
from monitor.queries.snapshot import ModelSnapshot
from monitor.queries.warnings.scope import Scope


def report(
    model: ModelSnapshot,
    window: str | None = None,
    version: str | None = None,
    segment: str | None = None,
    value: object = None,
    goals: Goals | None = None,
) -> dict[str, Any]:
    """The report on one slice of one window."""
    result = model.report(window, version, segment, value, goals)
    spec = model.config.windows[result["window"]]
    if model.config.history and spec.duration and spec.holds_predictions:
        start, code = model.time - spec.offset - spec.duration, model.choose_slice(segment, value)
        _add_usual(
            result, past_windows(Range(model, result["version"]), start, spec.duration, code)
        )
    return result


def range_report(
    span: Range, segment: str | None = None, value: object = None, goals: Goals | None = None
) -> dict[str, Any]:
    """The report on one slice of a range."""
    model, code = span.model, span.model.choose_slice(segment, value)
    stats = span.total(code, scores=True)
    any_window = model.stats(span.version, model.config.first_window)
    stats = replace(stats, find_settled=any_window.find_settled)
    result: dict[str, Any] = {**span.about(), "window": None, "warming": False}
    if segment is not None:
        result |= {"segment": segment, "value": category(value, "value")}
    result |= figures.figures(stats, goals, Scope(stats, model, span.version))
    result["warnings"] += span.warnings()
    _add_usual(result, past_windows(span, span.start, span.end - span.start, code))
    return result | {"activity": model.activity.to_dict()}


def past_windows(
    span: Range, before: float, length: float, code: int, scores: bool = False
) -> WindowStats | None:
    """One slice's stats in a run of earlier windows that ends at `before`, a row for each.

    Their `length` is rounded to whole minutes, hours or days. None if too few hold pairs.
    """
    width = max((width for width in WIDTHS if width <= length), default=MINUTE)
    step, tiers = max(1, round(length / width)) * width, span.history.tiers
    last = int(before // width) * width
    edges = [last - n * step for n in range(WINDOWS_READ, -1, -1)]
    edges = [edge for edge in edges if edge >= tiers.begin(width)]
    if len(edges) <= MIN_WINDOWS:
        return None
    stats = span.stats(edges, code, scores)
    return stats if (stats.pairs > 0).sum() >= MIN_WINDOWS else None


def _add_usual(result: dict[str, Any], past: WindowStats | None) -> None:
    """Add to a report the range in which each figure usually lay in the past windows."""
    if past is None:
        return
    for metric in CATALOG:
        if metric.interval and not metric.scored:
            arrays = metric.formula(past), metric.support(past)
            columns = (array.reshape(past.shape[0], -1).T for array in arrays)
            sections = figures.sections(result, metric)
            for section, values, cases in zip(sections, *columns, strict=True):
                if usual := usual_range(values, metric, cases):
                    section[f"{metric.name}_usual"] = list(usual)
