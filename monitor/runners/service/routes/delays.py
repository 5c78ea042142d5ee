"""The route that reads how long a model's outcomes take."""

import asyncio
from typing import Any

from monitor.runners.service.http.endpoint import Dict, List, Query, record
from monitor.runners.service.http.model_routes import model_route
from monitor.runners.service.runtime import Runtime

_KINDS = ("hits", "misses", "false_positives")
_ARRIVED = record(
    "Arrived", after_seconds=float, **dict.fromkeys((*_KINDS, "recall", "precision"), float | None)
)
DELAYS = record(
    "Delays",
    model=str,
    version=str,
    settled_after_seconds=float | None,
    per_class=Dict[
        str, record("ClassDelays", **dict.fromkeys(_KINDS, int), arrived=List[_ARRIVED])
    ],
)


class DelaysQuery(Query):
    version: str | None = None
    """Needed when several versions are live."""


@model_route("delays", DELAYS, DelaysQuery)
async def get_delays(runtime: Runtime, query: DelaysQuery, model: str) -> Any:
    """Give the share of each class's outcomes that has arrived after how long."""
    snapshot = (await runtime.snapshot_of(model)).model(model)
    return await asyncio.to_thread(snapshot.delays, query.version)
