"""Uvicorn's HTTP protocol, with limits on how long a request takes and how large its headers are.

Uvicorn has no public hook for these, so pyproject.toml admits only the versions that are tested.
"""

import asyncio
from collections.abc import Callable

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEADER_BYTES = 64 << 10


def bounded_protocol(timeout: Callable[[], float]) -> type[asyncio.Protocol]:
    """A protocol that drops a client who stalls in a request, or whose headers never end."""

    class Bounded(HttpToolsProtocol):
        _deadline: asyncio.TimerHandle | None = None
        # The size of this request's headers so far, or None once they have ended.
        _header_bytes: int | None = 0

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._start_deadline()

        def connection_lost(self, exc: Exception | None) -> None:
            self._cancel_deadline()
            super().connection_lost(exc)

        def data_received(self, data: bytes) -> None:
            self._start_deadline()
            began_in_headers = self._header_bytes is not None
            super().data_received(data)
            # With no deadline running, the data ended a request, so it was not all headers.
            if began_in_headers and self._header_bytes is not None and self._deadline:
                self._header_bytes += len(data)
                if self._header_bytes > _MAX_HEADER_BYTES:
                    self._refuse("431 Too Large", f"headers are past {_MAX_HEADER_BYTES:,} bytes")

        def on_message_begin(self) -> None:
            self._start_deadline()
            super().on_message_begin()

        def on_headers_complete(self) -> None:
            self._header_bytes = None
            super().on_headers_complete()

        def on_message_complete(self) -> None:
            self._cancel_deadline()
            self._header_bytes = 0
            super().on_message_complete()

        def _start_deadline(self) -> None:
            if self._deadline is None:
                self._deadline = self.loop.call_later(timeout(), self._time_out)

        def _cancel_deadline(self) -> None:
            if self._deadline:
                self._deadline.cancel()
                self._deadline = None

        def _time_out(self) -> None:
            limit = f"{timeout():g}s (limits.request_timeout)"
            self._refuse("408 Request Timeout", f"the request did not arrive within {limit}")

        def _refuse(self, status: str, message: str) -> None:
            if not self.transport.is_closing():
                body = msgspec.json.encode({"error": message})
                head = f"HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {len(body)}\r\n"
                self.transport.write(
                    head.encode() + b"content-type: application/json\r\n\r\n" + body
                )
                self.transport.close()

    return Bounded
