"""The route that compares two versions."""

from datetime import datetime
from typing import Any

from pydantic import Field

from monitor.queries import compare
from monitor.queries.comparison.comparison import ComparisonVerdict
from monitor.queries.ranges import Range
from monitor.queries.snapshot import ModelSnapshot
from monitor.runners.service.http.endpoint import Dict, Query, answer, record
from monitor.runners.service.http.model_routes import from_model, model_route
from monitor.runners.service.runtime import Runtime

_FIGURES: dict[str, Any] = {
    **dict.fromkeys(("baseline", "candidate", "difference"), float | None),
    "interval": tuple[float, float] | None,
    "cases": int,
}
_WITHHELD: Any = record("WithheldFigure", version=str, range=tuple[float, float] | None, reason=str)
_OF_ONE_METRIC: dict[str, Any] = {
    "metric": str,
    "class": str | None,
    **_FIGURES,
    "verdict": ComparisonVerdict,
    "not_worse": bool,
    "cases_needed": int | None,
    "blocks": int,
    "segments": Dict[str, Dict[str, record("WorseSlice", **_FIGURES)]],
    "withheld": list[_WITHHELD],
    "summary": str,
}
_COMPARED_FIGURE: Any = record("ComparedFigure", **_OF_ONE_METRIC)
_COMPARISON = answer(
    "Comparison",
    **dict.fromkeys(("model", "baseline_version", "candidate_version"), str),
    **_OF_ONE_METRIC,
    margin=float,
    **dict.fromkeys(("start", "end"), datetime | None),
    figures=list[_COMPARED_FIGURE],
)


class CompareQuery(Query, extra="forbid"):
    baseline: str
    """A version."""
    candidate: str
    """The version to judge against it."""
    metric: str | None = None
    """By default, the class's recall and precision together, or else accuracy."""
    class_name: str | None = Field(None, alias="class")
    """By default, the positive class."""
    margin: float = 0
    """A difference too small to matter."""
    start: str | None = Field(None, alias="from")
    """ISO 8601, Unix seconds, or a duration ago such as `7d`. By default, all of history."""
    end: str | None = Field(None, alias="to")


@model_route("compare", _COMPARISON, CompareQuery)
async def get_comparison(runtime: Runtime, query: CompareQuery, model: str) -> Any:
    """Say whether one version is better than another."""

    def read(snapshot: ModelSnapshot) -> dict[str, Any]:
        baseline, candidate = (
            Range(snapshot, snapshot.choose_version(name), query.start, query.end)
            for name in (query.baseline, query.candidate)
        )
        return compare.answer(baseline, candidate, query.metric, query.class_name, query.margin)

    return await from_model(runtime, model, read)
