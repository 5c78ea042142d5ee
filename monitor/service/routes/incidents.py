"""The route that lists past and present firings."""

from datetime import datetime
from typing import Any

from monitor.service.endpoint import ERROR, Endpoint, List, Query, answer, record
from monitor.service.runtime import Runtime

_INCIDENT = record(
    "Incident",
    alert=str,
    labels=dict[str, str],
    start=datetime,
    end=datetime | None,
    value=float | None,
    explanation=str,
    url=str | None,
)


class IncidentsQuery(Query, extra="forbid"):
    model: str | None = None
    """Only this model's."""


@Endpoint(
    "GET",
    "/api/v1/incidents",
    "read",
    {200: answer("Incidents", incidents=List[_INCIDENT]), 400: ERROR},
    IncidentsQuery,
)
async def list_incidents(runtime: Runtime, query: IncidentsQuery) -> dict[str, Any]:
    """List the times that alerts fired, newest first."""
    found = await runtime.writer.read(lambda state: state.engine.alerts.incidents.newest_first())
    wanted = (own for own in found if query.model in (None, own.alert.slice["model"]))
    return {"incidents": [own.to_dict(runtime.writer.page) for own in wanted]}
