"""Routes for those who run the service: probes, the scrape, reload and backup."""

import shutil
import uuid

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from monitor.core.storage.backups import archive
from monitor.output.prometheus import text
from monitor.runners.service.http.access import Grant
from monitor.runners.service.http.endpoint import ERROR, Endpoint, record
from monitor.runners.service.http.responses import compressed
from monitor.runners.service.runtime import Runtime

_RELOADED = record("Reloaded", reloaded=bool)
_CORRUPT = "the data is corrupt: it needs `evalmon restore` or `evalmon repair`. See the log\n"


@Endpoint("GET", "/-/healthy", None, {200: "text/plain"})
async def healthy() -> Response:
    """Tell whether the process runs."""
    return PlainTextResponse("healthy\n")


@Endpoint("GET", "/-/ready", None, {200: "text/plain", 503: "text/plain"})
async def ready(runtime: Runtime) -> Response:
    """Tell whether events can be counted."""
    if runtime.writer.corrupt:
        return PlainTextResponse(_CORRUPT, 503)
    if runtime.writer.failure:
        return PlainTextResponse("the data directory cannot be written\n", 503)
    if runtime.ingest.large_bodies.resuming:
        return PlainTextResponse("a request from before the start is still being counted\n", 503)
    return PlainTextResponse("ready\n")


@Endpoint("GET", "/metrics", "read", {200: "text/plain"})
async def scrape(runtime: Runtime, request: Request, grant: Grant) -> Response:
    """Give the metrics in Prometheus's text format."""
    return await compressed(request, await runtime.scrape(grant), text.CONTENT_TYPE)


@Endpoint("POST", "/-/reload", "admin", {200: _RELOADED, 400: ERROR, 403: ERROR, 503: ERROR})
async def reload(runtime: Runtime) -> dict[str, bool]:
    """Reload the config."""
    if not runtime.settings.enable_reload:
        raise HTTPException(403, "this route is off: start with --enable-reload, or send SIGHUP")
    await runtime.reload()
    return {"reloaded": True}


@Endpoint("POST", "/api/v1/backup", "admin", {200: "application/x-tar", 503: ERROR})
async def back_up(runtime: Runtime) -> ASGIApp:
    """Download the state, for `evalmon restore`."""
    path = runtime.writer.directory.scratch / uuid.uuid4().hex
    commit = await runtime.writer.write(lambda state: state.database.checkpoint(path))
    response = StreamingResponse(archive(path, commit), media_type="application/x-tar")

    async def stream(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await response(scope, receive, send)
        finally:
            shutil.rmtree(path, ignore_errors=True)

    return stream
