"""The route that lists the cases which await review."""

from datetime import datetime
from functools import partial
from typing import Any

from pydantic import Field

from monitor.queries import review
from monitor.runners.service.http.endpoint import List, Query, answer, record
from monitor.runners.service.http.model_routes import from_model, model_route
from monitor.runners.service.runtime import Runtime

_CASE = record(
    "ReviewCase",
    **dict.fromkeys(("id", "version", "prediction"), str),
    timestamp=datetime,
    score=float | None,
    segments=dict[str, str],
)


class ReviewQuery(Query):
    limit: int | None = Field(None, ge=1)
    """How many cases to give, from the top of the list. By default, all."""


@model_route("review", answer("ReviewCases", cases=List[_CASE]), ReviewQuery)
async def get_review(runtime: Runtime, query: ReviewQuery, model: str) -> Any:
    """List the cases that are drawn for review and have no outcome.

    They are in random order, so that stopping early biases nothing.
    """
    return {"cases": await from_model(runtime, model, partial(review.cases, limit=query.limit))}
