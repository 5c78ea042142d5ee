"""The routes that undo mistakes: retire, retract and forget."""

import asyncio
import logging
from collections.abc import Callable
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request

from monitor.config.load import describe
from monitor.engine import lifecycle
from monitor.engine.durable import DurableEngine
from monitor.engine.engine import Engine
from monitor.engine.lifecycle import Answer
from monitor.errors import InputError, LimitError
from monitor.notify import outbox
from monitor.service.endpoint import ERROR, Endpoint, Query, answer
from monitor.service.runtime import Runtime

log = logging.getLogger("evalmon")
Name = str | int | float | bool


class NoQuery(Query, extra="forbid"):
    """An ignored `?dry_run=true` would delete data."""


class Action(BaseModel, use_attribute_docstrings=True, extra="forbid", strict=True):
    dry_run: bool = False
    """Say what would change, and change nothing."""


class Retire(Action):
    version: str | int


class Retract(Action):
    ids: list[str | int | float]


class Forget(Action):
    """One of `version`, `segment` with `value` or `every_value`, `class` and `all`."""

    version: str | int | None = None
    segment: str | None = None
    value: Name | None = None
    every_value: bool = False
    class_: Name | None = Field(None, alias="class")
    all: bool = False


A = TypeVar("A", bound=Action)


def _endpoint(body: type[Action], title: str, *figures: str) -> Endpoint:
    done = answer(
        title, action=str, model=str, dry_run=bool, summary=str, **dict.fromkeys(figures, int)
    )
    return Endpoint(
        "POST",
        f"/api/v1/models/{{model}}/{body.__name__.lower()}",
        "admin",
        {200: done} | dict.fromkeys((400, 403, 404, 413, 503), ERROR),
        NoQuery,
        body={"application/json": body},
    )


@_endpoint(Retire, "Retired", "alerts")
async def retire(runtime: Runtime, request: Request, model: str) -> Answer:
    """Take a version out of the scrape, and resolve its alerts."""
    body = await _read(runtime, request, Retire)
    return await _run(
        runtime,
        request,
        lambda own: lifecycle.retire(own, _named(own, model), body.version, body.dry_run),
    )


@_endpoint(Retract, "Retracted", "ids", "unknown_ids", "predictions")
async def retract(runtime: Runtime, request: Request, model: str) -> Answer:
    """Take ids out of the counts, as if they had never been sent."""
    body = await _read(runtime, request, Retract)
    return await _run(
        runtime,
        request,
        lambda own: lifecycle.retract(own, _named(own, model), body.ids, body.dry_run),
    )


@_endpoint(Forget, "Forgotten", "predictions", "alerts", "incidents")
async def forget(runtime: Runtime, request: Request, model: str) -> Answer:
    """Delete the counts and the text of a version, a segment value, a class or the whole model."""
    body = await _read(runtime, request, Forget)
    target = lifecycle.Target(**body.model_dump(exclude={"dry_run"}))
    done = await _run(
        runtime,
        request,
        lambda own: lifecycle.forget(own, _named(own, model), target, body.dry_run),
    )
    if not body.dry_run:
        await runtime.writer.write(_reword_notifications)
        compaction = await runtime.writer.read(lambda state: state.database.compact())
        await asyncio.to_thread(compaction.join)
    return done


def _named(engine: Engine, model: str) -> str | None:
    return None if model == "-" and model not in engine.models else model


def _reword_notifications(state: DurableEngine) -> None:
    """Update firing alerts' notifications, which are sent again and may name what is forgotten."""
    incidents = state.engine.alerts.incidents
    for serial in incidents.open.values():
        outbox.reword(state.database, incidents.all[serial], False, state.engine.now)


async def _read(runtime: Runtime, request: Request, kind: type[A]) -> A:
    if not runtime.settings.enable_admin:
        raise HTTPException(403, "this route is off: start `evalmon serve` with --enable-admin")
    # With no tokens set, any web page that the operator visits could post to loopback.
    if "origin" in request.headers:
        raise HTTPException(403, "this route takes no requests from web pages")
    body, limit = bytearray(), runtime.writer.config.limits.body_bytes
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise LimitError(f"the body is past the limit of {limit:,} bytes (limits.body_bytes)")
    try:
        return await asyncio.to_thread(kind.model_validate_json, body)
    except ValidationError as error:
        raise InputError(describe(error.errors()[0], lambda _: "the body")) from None


async def _run(runtime: Runtime, request: Request, action: Callable[[Engine], Answer]) -> Answer:
    writer = runtime.writer

    def change(state: DurableEngine) -> Answer:
        state.engine.advance(writer.clock())
        return action(state.engine)

    async with runtime.ingest.large_bodies.between_requests():
        done = await writer.write(change)
    log.warning(
        "%s from %s: %s", done["action"], request.client and request.client.host, done["summary"]
    )
    if not done["dry_run"]:
        await writer.evaluate()  # so that receivers hear at once of what has resolved
    return done
