"""The HTTP routes."""

import asyncio
import gzip
import shutil
import uuid
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Route
from starlette.types import Receive, Scope, Send

from monitor.errors import EvalmonError
from monitor.export import text
from monitor.metrics.goals import Goals
from monitor.service.responses import error_response, json_response
from monitor.service.runtime import Runtime
from monitor.storage.directory import archive

_EVENTS = "/api/v1/events"


def application(runtime: Runtime, enable_reload: bool) -> Starlette:
    """The service as an ASGI application."""
    writer, guard = runtime.writer, runtime.access.guard

    async def healthy(_: Request) -> Response:
        return PlainTextResponse("healthy\n")

    async def ready(_: Request) -> Response:
        if writer.failure:
            return PlainTextResponse("the data directory cannot be written\n", 503)
        return PlainTextResponse("ready\n")

    async def models(_: Request) -> Response:
        snapshot = await writer.snapshot()
        return json_response({"models": [model.summary() for model in snapshot.models.values()]})

    async def report(request: Request) -> Response:
        name, window = request.path_params["model"], request.path_params["window"]
        snapshot = await writer.snapshot([name] if name in writer.config.models else None)
        version, segment, value = map(request.query_params.get, ("version", "segment", "value"))
        goals = Goals.read(request.query_params)
        return await asyncio.to_thread(
            lambda: json_response(
                snapshot.model(name).report(window, version, segment, value, goals)
            )
        )

    async def alerts(_: Request) -> Response:
        snapshot = await writer.snapshot(())
        return json_response({"alerts": [alert.to_dict() for alert in snapshot.alerts]})

    async def metrics(request: Request) -> Response:
        body = await runtime.scrape()
        if "gzip" not in request.headers.get("accept-encoding", ""):
            return Response(body, media_type=text.CONTENT_TYPE)
        body = await asyncio.to_thread(gzip.compress, body, 1)
        return Response(body, headers={"Content-Encoding": "gzip"}, media_type=text.CONTENT_TYPE)

    async def reload(_: Request) -> Response:
        if not enable_reload:
            raise HTTPException(
                403, "this route is off: start with --enable-reload, or send SIGHUP"
            )
        await runtime.reload()
        return json_response({"reloaded": True})

    async def backup(_: Request) -> Response:
        path = writer.directory.scratch / uuid.uuid4().hex
        await writer.write(lambda state: state.database.checkpoint(path))
        return _Backup(path)

    async def refuse(_: Request, error: Exception) -> Response:
        return error_response(error)

    routes: list[BaseRoute] = [
        Route(_EVENTS, runtime.ingest, methods=["POST"]),
        Route("/-/healthy", healthy),
        Route("/-/ready", ready),
        Route("/metrics", guard("read", metrics)),
        Route("/api/v1/models", guard("read", models)),
        Route("/api/v1/models/{model:path}/windows/{window:path}", guard("read", report)),
        Route("/api/v1/alerts", guard("read", alerts)),
        Route("/api/v1/backup", guard("write", backup), methods=["POST"]),
        Route("/-/reload", guard("write", reload), methods=["POST"]),
    ]
    for component in runtime.components:
        routes += component.routes(runtime.access)

    class Application(Starlette):
        async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
            # Ingest answers its own errors, so it can skip the cost of middleware and routing.
            # Its `Route` is for the rest: another method, or a trailing slash.
            if scope["path"] == _EVENTS and scope["method"] == "POST":
                await runtime.ingest(scope, receive, send)
            else:
                await super().__call__(scope, receive, send)

    return Application(
        routes=routes, exception_handlers={EvalmonError: refuse, HTTPException: refuse}
    )


class _Backup(StreamingResponse):
    """Streams a checkpoint, and removes it however the download ends."""

    def __init__(self, checkpoint: Path) -> None:
        super().__init__(archive(checkpoint), media_type="application/x-tar")
        self._checkpoint = checkpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            shutil.rmtree(self._checkpoint, ignore_errors=True)
