"""What the routes under `/api/v1/models/{model}/` share."""

import asyncio
from collections.abc import Callable
from typing import Any

from monitor.core.errors import InputError, NotFoundError
from monitor.queries.snapshot import ModelSnapshot
from monitor.runners.service.http.endpoint import ERROR, Endpoint, Query
from monitor.runners.service.runtime import Runtime


def model_route(name: str, answers: Any, query: type[Query]) -> Endpoint:
    """Declare the route `GET /api/v1/models/{model}/NAME`, which needs the read token."""
    path = f"/api/v1/models/{{model}}/{name}"
    return Endpoint("GET", path, "read", {200: answers, 400: ERROR, 404: ERROR}, query)


async def from_model(runtime: Runtime, model: str, read: Callable[[ModelSnapshot], Any]) -> Any:
    """Call `read` with a model's snapshot, on a thread.

    An unknown model is a 404. A name in the query that the model lacks, such as a version, is a
    400.
    """
    snapshot = (await runtime.snapshot_of(model)).model(model)
    try:
        return await asyncio.to_thread(read, snapshot)
    except NotFoundError as error:
        raise InputError(str(error)) from None
