"""The live page: its files, its data, and the samples behind its chart over time."""

import asyncio
import gzip
import hashlib
import logging
import time
from collections.abc import Callable, Sequence
from functools import cached_property

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from monitor.alerts.manager import Transition
from monitor.engine.durable import DurableEngine
from monitor.metrics.goals import Goals
from monitor.service.access import Access
from monitor.service.component import ServiceComponent
from monitor.service.writer import Writer
from monitor.snapshot import Snapshot
from monitor.views import html
from monitor.views.page_data import PageData
from monitor.views.recent import RecentSamples
from monitor.views.standalone import POLICY, plotly_script

log = logging.getLogger("evalmon")
_SHORTEST_REST = 0.5
# With many windows, samples come further apart rather than take more of a core than this.
_MAX_CPU = 0.01
_HEADERS = {
    "Content-Security-Policy": (
        f"{POLICY}; script-src 'self'; connect-src 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Vary": "Accept-Encoding",
}
_GZIP = {"Content-Encoding": "gzip"}


def _takes_gzip(request: Request) -> bool:
    return "gzip" in request.headers.get("accept-encoding", "")


class _File:
    """Read and compressed when first asked for. A browser then only asks whether it has changed."""

    def __init__(self, read: Callable[[], str], media_type: str) -> None:
        self._read, self._media_type = read, media_type

    @cached_property
    def _stored(self) -> tuple[bytes, str]:
        body = self._read().encode()
        return gzip.compress(body, 6), f'W/"{hashlib.sha256(body).hexdigest()[:32]}"'

    def get(self, request: Request) -> Response:
        """Starlette runs this on a thread."""
        body, tag = self._stored
        headers = _HEADERS | {"ETag": tag, "Cache-Control": "no-cache"}
        if tag in request.headers.get("if-none-match", ""):
            return Response(None, 304, headers)
        if _takes_gzip(request):
            return Response(body, 200, headers | _GZIP, self._media_type)
        return Response(gzip.decompress(body), 200, headers, self._media_type)


class Page(ServiceComponent):
    """Only `/page/data` holds data, so only it needs the read token."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer)
        self._history = RecentSamples()
        self._unsampled: Snapshot | None = None
        self._drawing = asyncio.Lock()

    def evaluated(
        self, state: DurableEngine, snapshot: Snapshot, changes: Sequence[Transition]
    ) -> None:
        self._unsampled = snapshot

    async def run(self) -> None:
        while True:
            spent = await asyncio.to_thread(self._sample) if self._unsampled else 0.0
            await asyncio.sleep(max(_SHORTEST_REST, spent / _MAX_CPU))

    def _sample(self) -> float:
        snapshot, self._unsampled, start = self._unsampled, None, time.thread_time()
        try:
            if snapshot:
                self._history.add(snapshot)
        except Exception:
            # A hole in a chart is no reason to stop counting and alerting.
            log.exception("sampling the page's history failed")
        return time.thread_time() - start

    def routes(self, access: Access) -> list[BaseRoute]:
        files = {
            "/": _File(html.live, "text/html"),
            "/page/page.css": _File(html.style, "text/css"),
            "/page/page.js": _File(html.script, "text/javascript"),
            "/page/plotly.js": _File(lambda: plotly_script().read_text("utf-8"), "text/javascript"),
        }
        return [
            *(Route(path, file.get) for path, file in files.items()),
            Route("/page/data", access.guard("read", self._data)),
        ]

    async def _data(self, request: Request) -> Response:
        # One at a time, so that many open pages cannot crowd out the writer.
        async with self._drawing:
            models = self.writer.config.models
            model = request.query_params.get("model") or next(iter(models))
            snapshot = await self.writer.snapshot([model] if model in models else None)
            return await asyncio.to_thread(self._answer, request, snapshot, model)

    def _answer(self, request: Request, snapshot: Snapshot, model: str) -> Response:
        query = request.query_params
        view = PageData.from_query(snapshot, model, query)
        data = view.to_dict([view.focus_of(query.get("class"))], Goals.read(query), self._history)
        body, headers = msgspec.json.encode(data), _HEADERS | {"Cache-Control": "no-store"}
        if _takes_gzip(request):
            body, headers = gzip.compress(body, 1), headers | _GZIP
        return Response(body, 200, headers, "application/json")
