"""The route that takes events. `monitor.service.ingest` does its work."""

from pydantic import BaseModel, Field
from starlette.types import ASGIApp

from monitor.service.endpoint import ERROR, Endpoint, List, answer, record
from monitor.service.ingest import EventsQuery
from monitor.service.runtime import Runtime


class Event(BaseModel):
    """Other keys are segments, `score_<class>`, or names that `fields` maps."""

    model: str | None = Field(None, description="Optional with one model, or with `?model=`.")
    version: str | float | None = Field(None, description="Versions are never pooled.")
    id: str | int | None = Field(None, description="Joins an outcome to its prediction.")
    timestamp: str | float | None = Field(None, description="ISO 8601 or Unix seconds.")
    prediction: str | float | bool | None = Field(None, description="The predicted class.")
    score: float | None = Field(None, description="The positive class's probability.")
    actual: str | float | bool | None = Field(None, description="The true class.")


_ROW = record("RejectedRow", row=int, reason=str)
_COUNTS = {"accepted": int, "rejected": int, "errors": List[_ROW]}
_RECEIPT = answer("Receipt", **_COUNTS)
_PENDING = answer("PendingReceipt", **_COUNTS, pending=int, error=str)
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
    body={"application/json": Event | list[Event], "application/x-ndjson": str, "text/csv": str},
)
async def send_events(runtime: Runtime) -> ASGIApp:
    """Count events."""
    return runtime.ingest
