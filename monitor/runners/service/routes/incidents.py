"""The route that lists past and present firings."""

from datetime import datetime
from typing import Any

from monitor.runners.service.http.access import Grant
from monitor.runners.service.http.endpoint import ERROR, Endpoint, List, Query, record
from monitor.runners.service.runtime import Runtime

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


class IncidentsQuery(Query):
    model: str | None = None
    """Only this model's."""


@Endpoint(
    "GET",
    "/api/v1/incidents",
    "read",
    {200: record("Incidents", incidents=List[_INCIDENT]), 400: ERROR},
    IncidentsQuery,
)
async def list_incidents(runtime: Runtime, query: IncidentsQuery, grant: Grant) -> dict[str, Any]:
    """List the times that alerts fired, newest first."""
    incidents = await runtime.incidents()
    wanted = [
        incident.to_dict(runtime.writer.page)
        for incident in incidents
        if grant.allows(model := incident.alert.slice["model"]) and query.model in (None, model)
    ]
    return {"incidents": wanted}
