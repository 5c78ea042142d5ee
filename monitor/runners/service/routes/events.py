"""The route that takes events. `monitor.runners.service.ingest` does its work."""

from typing import Annotated, Any

from pydantic import Field
from starlette.types import ASGIApp

from monitor.events.schema import SCHEMA
from monitor.runners.service.http.endpoint import ERROR, Endpoint, List, record
from monitor.runners.service.ingest import EventsQuery
from monitor.runners.service.runtime import Runtime

_FIELDS = {
    name: (Any, Field(None, description=f.help, json_schema_extra={"type": [*f.type.json_types]}))
    for name, f in SCHEMA.items()
    if not f.opt_in
}
_ABOUT = "Other keys are segments, `score_<class>`, or columns that the model's config names."
_EVENT: Any = Annotated[record("Event", **_FIELDS), Field(description=_ABOUT)]
_ROW = record("RejectedRow", row=int, reason=str)
_COUNTS = {"accepted": int, "rejected": int, "errors": List[_ROW]}
_RECEIPT = record("Receipt", **_COUNTS, repeated=(bool, False), warnings=(List[str], []))
_PENDING = record("PendingReceipt", **_COUNTS, pending=int, error=str, warnings=(List[str], []))
_ERRORS = dict.fromkeys((408, 413, 415, 429, 503), ERROR)


@Endpoint(
    "POST",
    "/api/v1/events",
    "write",
    {200: _RECEIPT, 202: _PENDING, 400: _RECEIPT | ERROR, **_ERRORS},
    EventsQuery,
    headers={
        "Idempotency-Key": "A repeat gets the first answer and counts nothing.",
        "Content-Encoding": "`gzip`, if the body is compressed.",
    },
    body={"application/json": _EVENT | List[_EVENT], "application/x-ndjson": str, "text/csv": str},
)
async def send_events(runtime: Runtime) -> ASGIApp:
    """Count events."""
    return runtime.ingest
