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


@Endpoint("GET", "/", None, {200: "text/html"}, PageQuery)
async def page(request: Request) -> Response:
    """Show the live page, which asks for the read token to fetch its data."""
    return await asyncio.to_thread(_file, request, "index.html")


@Endpoint("GET", "/page/data", "read", {}, PageQuery)
async def page_data(runtime: Runtime, request: Request, grant: Grant) -> Response:
    return await _answer(runtime, request, grant, runtime.page_figures, LivePage.data)


@Endpoint("GET", "/page/findings", "read", {}, PageQuery)
async def page_findings(runtime: Runtime, request: Request, grant: Grant) -> Response:
    return await _answer(runtime, request, grant, runtime.page_findings, LivePage.findings)


async def _answer(
    runtime: Runtime,
    request: Request,
    grant: Grant,
    turn: asyncio.Lock,
    part: Callable[[LivePage], object],
) -> Response:
    query = request.query_params
    configured = runtime.writer.config.models
    model = query.get("model") or next(iter(grant.among(configured)), "")
    grant.require(model, configured)
    async with turn:
        if await request.is_disconnected():  # the reader has chosen something else meanwhile
            return Response(status_code=204)
        snapshot = grant.visible(await runtime.snapshot_of(model))
        found = await runtime.writer.read(lambda own: own.engine.alerts.incidents.newest_first())
        body = await asyncio.to_thread(
            lambda: msgspec.json.encode(part(LivePage.from_query(snapshot, found, model, query)))
        )
    headers = _HEADERS | {"Cache-Control": "no-store"}
    return await compressed(request, body, "application/json", headers)


@Endpoint("GET", "/page/{name}", None, {})
async def page_file(request: Request, name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return await asyncio.to_thread(_file, request, name)


@cache
def _gzipped(name: str) -> tuple[bytes, str]:
    body = _FILES[name][0]().encode()
    return gzip.compress(body, 6), f'W/"{hashlib.sha256(body).hexdigest()[:32]}"'


def _file(request: Request, name: str) -> Response:
    body, tag = _gzipped(name)
    headers = _HEADERS | {"ETag": tag, "Cache-Control": "no-cache"}
    if tag in request.headers.get("if-none-match", ""):
        return Response(None, 304, headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(body, 200, headers | {"Content-Encoding": "gzip"}, _FILES[name][1])
    return Response(gzip.decompress(body), 200, headers, _FILES[name][1])
