"""The live page's routes. Only its data needs the read token."""

import asyncio
import gzip
import hashlib
from collections.abc import Callable
from functools import cache

import msgspec
from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from monitor.output.page import html
from monitor.output.page.live_page import LivePage
from monitor.output.page.standalone import POLICY, style
from monitor.runners.service.http.access import Grant
from monitor.runners.service.http.endpoint import Endpoint
from monitor.runners.service.http.responses import compressed
from monitor.runners.service.routes.reports import ReportQuery
from monitor.runners.service.runtime import Runtime

_HEADERS = {
    "Content-Security-Policy": (
        f"{POLICY}; script-src 'self'; connect-src 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Vary": "Accept-Encoding",
}
# For each file of the page, the function that makes its text, and its media type.
_FILES = {
    "index.html": (html.live, "text/html"),
    "page.css": (style, "text/css"),
    "page.js": (html.script, "text/javascript"),
}


class PageQuery(ReportQuery):
    """The page's address, which it passes on when it fetches its data."""

    model: str | None = None
    window: str | None = None
    start: str | None = Field(None, alias="from")
    end: str | None = Field(None, alias="to")
    class_name: str | None = Field(None, alias="class")
    metric: str | None = None
    actual: str | None = None
    """With `predicted`, the cell whose examples are open."""
    predicted: str | None = None
    incident: str | None = None
    """The incident that an alert's link is about. Once it has resolved, it sets the period."""
    find: str | None = None
    """In the overview, show only the models whose name, labels or status have these words."""


@Endpoint("GET", "/", None, {200: "text/html"}, PageQuery)
async def page(request: Request) -> Response:
    """Show the live page, which asks for the read token to fetch its data."""
    return await asyncio.to_thread(_file, request, "index.html")


@Endpoint("GET", "/page/data", "read", {}, PageQuery)
async def page_data(runtime: Runtime, request: Request, grant: Grant) -> Response:
    # An address that chooses nothing opens on the overview, unless there is just one model.
    models = grant.among(runtime.writer.config.models)
    if request.query_params.keys() <= {"find"} and len(models) != 1:
        return await _overview(runtime, request, grant)
    return await _answer(runtime, request, grant, runtime.page_figures, LivePage.data)


async def _overview(runtime: Runtime, request: Request, grant: Grant) -> Response:
    snapshot = grant.visible(await runtime.writer.snapshot())
    data = {
        "overview": [each.to_dict(".") for each in await runtime.overview.standings(snapshot)],
        "time": snapshot.time,
        "refresh_seconds": snapshot.config.evaluation_interval,
        "unrouted": snapshot.unrouted,
    }
    return await _json(request, msgspec.json.encode(data))


@Endpoint("GET", "/page/findings", "read", {}, PageQuery)
async def page_findings(runtime: Runtime, request: Request, grant: Grant) -> Response:
    return await _answer(runtime, request, grant, runtime.page_findings, LivePage.findings)


async def _answer(
    runtime: Runtime,
    request: Request,
    grant: Grant,
    lock: asyncio.Lock,
    part: Callable[[LivePage], object],
) -> Response:
    """One part of the page's data as JSON. `lock` lets one request at a time compute that part."""
    query = request.query_params
    configured = runtime.writer.config.models
    model = query.get("model") or next(iter(grant.among(configured)), "")
    grant.require(model, configured)
    async with lock:
        if await request.is_disconnected():  # the reader has chosen something else meanwhile
            return Response(status_code=204)
        snapshot = grant.visible(await runtime.snapshot_of(model))
        incidents = await runtime.incidents()

        def encoded() -> bytes:
            live_page = LivePage.from_query(snapshot, incidents, model, query)
            return msgspec.json.encode(part(live_page))

        body = await asyncio.to_thread(encoded)
    return await _json(request, body)


async def _json(request: Request, body: bytes) -> Response:
    headers = _HEADERS | {"Cache-Control": "no-store"}
    return await compressed(request, body, "application/json", headers)


@Endpoint("GET", "/page/{name}", None, {})
async def page_file(request: Request, name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return await asyncio.to_thread(_file, request, name)


@cache
def _gzipped(name: str) -> tuple[bytes, str]:
    """One of the page's files, compressed, and its ETag."""
    build, _ = _FILES[name]
    body = build().encode()
    return gzip.compress(body, 6), f'W/"{hashlib.sha256(body).hexdigest()[:32]}"'


def _file(request: Request, name: str) -> Response:
    body, tag = _gzipped(name)
    _, media_type = _FILES[name]
    headers = _HEADERS | {"ETag": tag, "Cache-Control": "no-cache"}
    if tag in request.headers.get("if-none-match", ""):
        return Response(None, 304, headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(body, 200, headers | {"Content-Encoding": "gzip"}, media_type)
    return Response(gzip.decompress(body), 200, headers, media_type)
