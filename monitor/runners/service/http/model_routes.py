"""What the routes under `/api/v1/models/{model}/` share."""

import asyncio
from collections.abc import Callable
from typing import Any

from monitor.core.errors import InputError, NotFoundError
from monitor.queries.snapshot import ModelSnapshot
from monitor.runners.service.http.endpoint import ERROR, Endpoint, Query
from monitor.runners.service.runtime import Runtime


def model_route(name: str, answers: Any, query: type[Query]) -> Endpoint:
    """A route that reads one model."""
    path = f"/api/v1/models/{{model}}/{name}"
    return Endpoint("GET", path, "read", {200: answers, 400: ERROR, 404: ERROR}, query)


async def from_model(runtime: Runtime, model: str, read: Callable[[ModelSnapshot], Any]) -> Any:
    """Read a model on a thread. A name in the query that it lacks is a 400, not a missing page."""
    own = (await runtime.snapshot_of(model)).model(model)
    try:
        return await asyncio.to_thread(read, own)
    except NotFoundError as error:
        raise InputError(str(error)) from None
