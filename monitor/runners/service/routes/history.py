"""Routes that read the past."""

from datetime import datetime
from functools import partial
from typing import Any

from pydantic import Field

from monitor.config.types import Span
from monitor.metrics.goals import Goals
from monitor.queries import examples, explain, reports, series
from monitor.queries.analysis.explanation import FindingKind
from monitor.queries.ranges import Range
from monitor.queries.snapshot import ModelSnapshot
from monitor.runners.service.http.endpoint import List, Query, answer, record
from monitor.runners.service.http.model_routes import from_model, model_route
from monitor.runners.service.routes.reports import REPORT, ReportQuery
from monitor.runners.service.runtime import Runtime

_INTERVAL = tuple[float, float] | None
_RANGE = {
    "model": str,
    "version": str,
    **dict.fromkeys(("start", "end", "history_start"), datetime),
}
_FIGURE = {"metric": str, "class": str | None}
_CHANGE = dict.fromkeys(("before", "after"), float | None)
_POINT = record(
    "Point", start=datetime, end=datetime, value=float | None, interval=_INTERVAL, cases=int
)
_SERIES = answer("Series", **_RANGE, **_FIGURE, step=float, points=List[_POINT], usual=_INTERVAL)
_SLICE = record("Slice", segment=str, value=str | None, **_CHANGE, cases=int, extra_errors=int)
_PERIOD = dict.fromkeys(("onset", "recovered"), datetime | None)
_EARLIER = record("EarlierDip", **_PERIOD, **_CHANGE, segment=str | None, value=str | None)
_EXPLANATION = answer(
    "Explanation",
    **_RANGE,
    **_FIGURE,
    **_CHANGE,
    **_PERIOD,
    earlier=List[_EARLIER],
    interval=(list[float | None] | None, None),
    summary=str,
    finding=FindingKind,
    slices=List[_SLICE],
    confusions=(list[dict[str, Any]], []),
)
_EXAMPLE = record(
    "Example",
    id=str | None,
    timestamp=datetime,
    **dict.fromkeys(("version", "actual", "prediction"), str),
    score=float | None,
    segments=dict[str, str],
    assumed=(bool, False),
)


class RangeQuery(Query):
    start: str | None = Field(None, alias="from")
    """ISO 8601, Unix seconds, or a duration ago such as `7d`. By default, the first prediction."""
    end: str | None = Field(None, alias="to")
    """By default, now."""
    version: str | None = None
    """Needed when several versions are live."""

    def range_of(self, model: ModelSnapshot) -> Range:
        """This range of a model's history."""
        return Range(model, model.choose_version(self.version), self.start, self.end)


class RangeReportQuery(RangeQuery, ReportQuery):
    pass


class FigureQuery(RangeQuery):
    metric: str
    class_name: str | None = Field(None, alias="class")
    """By default, the positive class."""


class SeriesQuery(FigureQuery):
    step: Span | None = None
    """A whole number of minutes, such as `1h`. By default, one that gives at most 200 points."""
    segment: str | None = None
    """A segment, with `value`."""
    value: str | None = None


class ExplainQuery(FigureQuery):
    since: str | None = None
    """The onset. Without this it is looked for."""


class ExamplesQuery(Query):
    actual: str | None = None
    predicted: str | None = None
    version: str | None = None
    """By default, every live version."""
    segment: str | None = None
    """A segment, with `value`."""
    value: str | None = None


@model_route("report", REPORT, RangeReportQuery)
async def get_range_report(runtime: Runtime, query: RangeReportQuery, model: str) -> Any:
    """Report on one slice of the buckets that overlap a range of time."""
    goals = Goals.read(dict(query))

    def read(snapshot: ModelSnapshot) -> Any:
        span = query.range_of(snapshot)
        return reports.range_report(span, query.segment, query.value, goals)

    return await from_model(runtime, model, read)


@model_route("series", _SERIES, SeriesQuery)
async def get_series(runtime: Runtime, query: SeriesQuery, model: str) -> Any:
    """Give one figure over time, with its intervals and its usual range."""

    def read(snapshot: ModelSnapshot) -> Any:
        span = query.range_of(snapshot)
        return series.series(
            span, query.metric, query.class_name, query.step, query.segment, query.value
        )

    return await from_model(runtime, model, read)


@model_route("explain", _EXPLANATION, ExplainQuery)
async def get_explanation(runtime: Runtime, query: ExplainQuery, model: str) -> Any:
    """Say when a figure got worse, and where."""

    def read(snapshot: ModelSnapshot) -> Any:
        span = query.range_of(snapshot)
        return explain.answer(span, query.metric, query.class_name, query.since)

    return await from_model(runtime, model, read)


@model_route("examples", record("Examples", examples=List[_EXAMPLE]), ExamplesQuery)
async def list_examples(runtime: Runtime, query: ExamplesQuery, model: str) -> Any:
    """List the newest wrong pairs."""
    return {"examples": await from_model(runtime, model, partial(examples.examples, **dict(query)))}
