"""Routes that read the present figures and alerts."""

import asyncio
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from monitor.counting.counts.activity import JOIN_TOTALS
from monitor.metrics.catalog import AVERAGES, CATALOG
from monitor.metrics.goals import Goals
from monitor.metrics.metric import Metric
from monitor.queries import reports
from monitor.queries.alert_status import State
from monitor.queries.overview.ranking import Cause
from monitor.runners.service.http.access import Grant
from monitor.runners.service.http.endpoint import Dict, Endpoint, List, Query, answer, record
from monitor.runners.service.http.model_routes import model_route
from monitor.runners.service.routes.delays import DELAYS
from monitor.runners.service.runtime import Runtime

_WITHHELD = (
    "The metrics here that are withheld. Each is null, and its `_interval` is the range that it "
    "must lie in."
)
_REVIEW = (
    "For a model with `review`: how many cases are `waiting`, how many were `drawn` each day, the "
    "`plan` of the interval that several weekly budgets buy, and how often the `guide` is right."
)


def _figure_keys(metrics: Iterable[Metric]) -> dict[str, Any]:
    """The keys that these metrics have in a report, with their types."""
    keys: dict[str, Any] = {"withheld": (list[str], Field([], description=_WITHHELD))}
    for metric in metrics:
        kind = int if metric.unit == "count" else float
        keys[metric.name] = (kind | None, Field(description=metric.help))
        if metric.interval:
            keys[f"{metric.name}_interval"] = tuple[float, float] | None
            keys[f"{metric.name}_usual"] = (tuple[float, float], None)
        elif kind is float:  # it has an interval only while it is withheld
            keys[f"{metric.name}_interval"] = (tuple[float, float] | None, None)
    return keys


_OBJECT = dict[str, Any]
_DELAY = record("Delay", up_to_seconds=int | None, pairs=int)
_ACTIVITY = record(
    "Activity",
    **dict.fromkeys(("events", "rejected"), dict[str, int]),
    **dict.fromkeys(JOIN_TOTALS, int),
    reviewer_agreement=(
        float | None,
        Field(description="How often two reviewers of the same case give the same class."),
    ),
    outcome_delay=List[_DELAY],
)
_FIGURE = record("Figure", value=float | None, interval=tuple[float, float] | None, withheld=bool)
_MODEL = record(
    "Model",
    name=str,
    **dict.fromkeys(("classes", "versions", "retired_versions", "windows"), list[str]),
    positive=str | None,
    segments=dict[str, list[str]],
    labels=dict[str, str],
    status=(Literal[Cause, "ok"], Field(description="The first cause in `attention`, or `ok`.")),
    attention=(
        List[record("Reason", cause=Cause, text=str, url=str | None)],
        Field(description="Why the model needs attention, most urgent first."),
    ),
    headline=record(
        "Headline", version=str, window=str | None, pairs=int, figures=Dict[str, _FIGURE]
    ),
    **dict.fromkeys(("last_prediction", "last_outcome"), datetime | None),
    activity=_ACTIVITY,
)
_ALERT = record(
    "Alert",
    name=str,
    state=State,
    **dict.fromkeys(("labels", "annotations"), dict[str, str]),
    value=float | None,
    since=datetime,
    **dict.fromkeys(("reason", "description", "explanation", "url"), str | None),
)
_CLASS = record(
    "Class", curve=(_OBJECT | None, None), **_figure_keys(m for m in CATALOG if m.per_class)
)
REPORT = answer(
    "Report",
    **dict.fromkeys(("model", "version"), str),
    window=str | None,
    **dict.fromkeys(("segment", "value"), (str | None, None)),
    **dict.fromkeys(("start", "end", "history_start"), (datetime | None, None)),
    warming=bool,
    delays=(DELAYS | None, None),
    review=(_OBJECT | None, Field(None, description=_REVIEW)),
    warnings=List[record("Warning", code=str, message=str)],
    classes=list[str],
    **dict.fromkeys(("positive", "threshold_class"), str | None),
    matrix=(
        list[list[int]] | None,
        Field(description="Rows are actual, columns predicted. Null for a multilabel model."),
    ),
    adjusted_by=(
        list[str],
        Field(description="Any of `weight`, `sampling`, `review` and `delay`."),
    ),
    adjusted_matrix=(
        list[list[float | None]] | None,
        Field(description="What the ratios come from, if they are adjusted."),
    ),
    per_class=Dict[str, _CLASS],
    **{
        a: record(a.title(), **_figure_keys(m for m in CATALOG if m.average == a)) for a in AVERAGES
    },
    **_figure_keys(m for m in CATALOG if not (m.per_class or m.average)),
    top_k_accuracy=(dict[str, float | None], Field({}, description="By k, if there is `top_k`.")),
    top_k_accuracy_interval=(dict[str, tuple[float, float] | None], None),
    **dict.fromkeys(("estimated", "threshold_advice", "curve"), _OBJECT | None),
    **dict.fromkeys(("thresholds", "calibration"), list[_OBJECT]),
    activity=_ACTIVITY,
)


class ReportQuery(Query):
    version: str | None = None
    """Needed when several versions are live."""
    segment: str | None = None
    """A segment, with `value`."""
    value: str | None = None
    for_class: str | None = None
    """Whose thresholds to give. By default, the positive class's."""
    beta: float | None = None
    """This and the next four steer the threshold advice."""
    required_recall: float | None = None
    required_precision: float | None = None
    false_positive_cost: float | None = None
    false_negative_cost: float | None = None


@Endpoint("GET", "/api/v1/models", "read", {200: answer("Models", models=List[_MODEL])})
async def list_models(runtime: Runtime, grant: Grant) -> dict[str, Any]:
    """List the models, with those that need attention first."""
    snapshot = grant.visible(await runtime.writer.snapshot())
    standings, page = await runtime.overview.standings(snapshot), runtime.writer.page
    return {"models": [each.model.summary() | each.to_dict(page) for each in standings]}


@model_route("windows/{window}", REPORT, ReportQuery)
async def get_report(runtime: Runtime, query: ReportQuery, model: str, window: str) -> Any:
    """Report on one slice of one window."""
    snapshot = (await runtime.snapshot_of(model)).model(model)
    goals = Goals.read(dict(query))
    return await asyncio.to_thread(
        reports.report, snapshot, window, query.version, query.segment, query.value, goals
    )


@Endpoint("GET", "/api/v1/alerts", "read", {200: answer("Alerts", alerts=List[_ALERT])})
async def list_alerts(runtime: Runtime, grant: Grant) -> dict[str, Any]:
    """List each rule's state on each slice."""
    alerts = grant.visible(await runtime.writer.snapshot(())).alerts
    return {"alerts": [alert.to_dict(runtime.writer.page) for alert in alerts]}
