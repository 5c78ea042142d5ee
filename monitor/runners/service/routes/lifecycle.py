"""The routes of an admin's actions: retire, accept, retract and forget."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request

from monitor.alerts.notify import outbox
from monitor.config.load import describe
from monitor.core.errors import InputError, LimitError
from monitor.core.storage.store import ask_for_scrub
from monitor.engine import lifecycle
from monitor.engine.durable import DurableEngine
from monitor.engine.engine import Engine
from monitor.engine.lifecycle import Answer
from monitor.runners.service.http.endpoint import ERROR, Endpoint, Query, answer
from monitor.runners.service.runtime import Runtime
from monitor.runners.workers.serving import orders
from monitor.runners.workers.serving.orders import Order, Orders

log = logging.getLogger("evalmon")
Name = str | int | float | bool
_WAIT_FOR_WORKERS_SECONDS = 60.0
_POLL_SECONDS = 0.1


class _PlacedOrder(NamedTuple):
    """An order that has been stored for one group of workers."""

    group: str
    id: str


class NoQuery(Query, extra="forbid"):
    """An ignored `?dry_run=true` would delete data."""


class Action(BaseModel, use_attribute_docstrings=True, extra="forbid", strict=True):
    dry_run: bool = False
    """Say what would change, and change nothing."""


class Retire(Action):
    version: str | int


class Accept(Action):
    alert: str
    """The name of a rule that has `falls_below: baseline`."""
    version: str | int | None = None
    """Accept only this version's level."""
    value: Name | None = None
    """Accept only the level of this value of the rule's segment."""
    class_: Name | None = Field(None, alias="class")
    """Accept only this class's level."""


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
T = TypeVar("T")


def _endpoint(body: type[Action], title: str, *count_keys: str, **other_keys: type) -> Endpoint:
    """Declare the admin route for an action. Its answer has a summary, and these further keys."""
    fields = dict.fromkeys(count_keys, int) | other_keys
    done = answer(title, action=str, model=str, dry_run=bool, summary=str, **fields)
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
    body = await _read_action(runtime, request, Retire)
    done = await _write(
        runtime,
        lambda state: lifecycle.retire(
            state.engine, _model_name(state.engine, model), body.version, body.dry_run
        ),
    )
    await _announce(runtime, request, done)
    return done


@_endpoint(Accept, "Accepted", "alerts")
async def accept(runtime: Runtime, request: Request, model: str) -> Answer:
    """Make the present level the new normal of a `baseline` rule, and resolve its alerts."""
    body = await _read_action(runtime, request, Accept)
    labels = {"version": body.version, "value": body.value, "class": body.class_}
    done = await _write(
        runtime,
        lambda state: lifecycle.accept(
            state.engine, _model_name(state.engine, model), body.alert, labels, body.dry_run
        ),
    )
    await _announce(runtime, request, done)
    return done


@_endpoint(Retract, "Retracted", "ids", "unknown_ids", "predictions", waiting_for_workers=bool)
async def retract(runtime: Runtime, request: Request, model: str) -> Answer:
    """Take ids out of the counts, as if they had never been sent."""
    body = await _read_action(runtime, request, Retract)

    def start(state: DurableEngine) -> tuple[lifecycle.Retraction, list[_PlacedOrder]]:
        engine = state.engine
        retraction = lifecycle.retract_here(
            engine, _model_name(engine, model), body.ids, body.dry_run
        )
        order = orders.retraction(engine.config, retraction.model, retraction.wanted, body.dry_run)
        return retraction, _place_orders(state, order) if retraction.wanted else []

    retraction, placed = await _write(runtime, start)
    results = await _worker_results(runtime, placed)
    retraction.ids += sum(result.ids for result in results)
    retraction.predictions += sum(result.predictions for result in results)
    if waiting := len(results) < len(placed):
        retraction.wanted = []  # it is too early to call any id unknown
    done = _noting_workers(retraction.answer(), waiting)
    await _announce(runtime, request, done)
    return done


@_endpoint(Forget, "Forgotten", "predictions", "alerts", "incidents", waiting_for_workers=bool)
async def forget(runtime: Runtime, request: Request, model: str) -> Answer:
    """Delete the counts and the text of a version, a segment value, a class or the whole model."""
    body = await _read_action(runtime, request, Forget)
    target = lifecycle.Target(**body.model_dump(exclude={"dry_run"}))

    def start(state: DurableEngine) -> tuple[Answer, list[_PlacedOrder]]:
        engine = state.engine
        workers = bool(orders.groups_with_workers(engine.config))
        selection = lifecycle.select(engine, _model_name(engine, model), target, workers)
        done = lifecycle.forget_selection(engine, selection, body.dry_run)
        if body.dry_run:
            return done, []
        _reword_notifications(state)
        ask_for_scrub(state.database)
        return done, _place_orders(state, orders.erasure(engine.config, selection))

    done, placed = await _write(runtime, start)
    await _announce(runtime, request, done)
    waiting = len(await _worker_results(runtime, placed)) < len(placed)
    # Answer only once the database's files have been rewritten without what was forgotten.
    while not body.dry_run and await runtime.writer.write(lambda state: state.database.scrub()):
        await asyncio.sleep(_POLL_SECONDS)
    return _noting_workers(done, waiting)


def _place_orders(state: DurableEngine, order: Order) -> list[_PlacedOrder]:
    """Store an order for each group of workers, if there are any."""
    groups = orders.groups_with_workers(state.engine.config)
    for group in groups:
        Orders(state.database, group).place(order)
    return [_PlacedOrder(group, order.id) for group in groups]


async def _worker_results(runtime: Runtime, placed: list[_PlacedOrder]) -> list[orders.Progress]:
    """What the groups of workers found. Those that do not answer in time are left out."""

    def take(group: str, order_id: str, state: DurableEngine) -> orders.Progress | None:
        return Orders(state.database, group).take_result(order_id)

    results, deadline = [], time.monotonic() + _WAIT_FOR_WORKERS_SECONDS
    for group, order_id in placed:
        ask = partial(take, group, order_id)
        while (result := await runtime.writer.write(ask)) is None and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        if result is not None:
            results.append(result)
    return results


def _noting_workers(done: Answer, waiting: bool) -> Answer:
    """An answer that also says whether some workers have yet to carry out the action."""
    summary = done["summary"]
    if waiting:
        summary += " The workers have not answered, so this leaves out what they hold."
    if waiting and not done["dry_run"]:
        summary += " The request is stored, and they will carry it out when they catch up."
    return done | {"summary": summary, "waiting_for_workers": waiting}


def _model_name(engine: Engine, model: str) -> str | None:
    """The model that a path names. `-` gives None, which stands for the only model."""
    return None if model == "-" and model not in engine.models else model


def _reword_notifications(state: DurableEngine) -> None:
    """Update firing alerts' notifications, which are sent again and may name what is forgotten."""
    incidents = state.engine.alerts.incidents
    for serial in incidents.open.values():
        outbox.reword(state.database, incidents.all[serial], False, state.engine.now)


async def _read_action(runtime: Runtime, request: Request, kind: type[A]) -> A:
    """The request's body as an action, or a 403 if the admin routes are off."""
    if not runtime.settings.enable_admin:
        raise HTTPException(403, "this route is off: start `evalmon serve` with --enable-admin")
    body, limit = bytearray(), runtime.writer.config.limits.body_bytes
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise LimitError(f"the body is past the limit of {limit:,} bytes (limits.body_bytes)")
    try:
        return await asyncio.to_thread(kind.model_validate_json, body)
    except ValidationError as error:
        raise InputError(describe(error.errors()[0], lambda _: "the body")) from None


async def _write(runtime: Runtime, action: Callable[[DurableEngine], T]) -> T:
    """Do an action in one commit, between large requests."""

    def change(state: DurableEngine) -> T:
        state.engine.advance(runtime.writer.clock())
        return action(state)

    async with runtime.ingest.large_bodies.between_requests():
        return await runtime.writer.write(change)


async def _announce(runtime: Runtime, request: Request, done: Answer) -> None:
    log.warning(
        "%s from %s: %s", done["action"], request.client and request.client.host, done["summary"]
    )
    if not done["dry_run"]:
        await runtime.writer.evaluate()  # so that receivers hear at once of what has resolved
