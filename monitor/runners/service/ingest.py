"""Reads, limits and decodes the body of `POST /api/v1/events`, and answers with a receipt."""

import asyncio
from collections import Counter
from functools import lru_cache, partial

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from monitor.core.errors import EvalmonError, InputError, LimitError, quoted, suggestion
from monitor.engine.pipeline import Pipeline
from monitor.formats import body as bodies
from monitor.runners.service import receipts
from monitor.runners.service.http.access import Access
from monitor.runners.service.http.endpoint import Query, parse_query
from monitor.runners.service.http.responses import RETRY_SOON, error_response, json_answer
from monitor.runners.service.large_bodies import MAX_PIECE_ROWS, LargeBodies
from monitor.runners.service.writer import Writer

_STORED_NOTE = (
    "the request is stored: the rest will be counted once the data directory can be written"
)
_MAX_KEY_BYTES = 256
# Each request takes this much of the queue beyond its body, so that tiny ones can fill it too.
_REQUEST_BYTES = 2048


class EventsQuery(Query):
    model: str | None = None
    """The model of rows that name none."""
    dry_run: bool = False
    """Check a short body and give its receipt, but count nothing."""
    backfill: bool = False
    """The events are old ones: they teach the rules, and fire none."""


_parse_events_query = lru_cache(64)(partial(parse_query, EventsQuery))


class _Reservation:
    """How many bytes of the queue one request holds."""

    size = 0


class Ingest:
    """The events route.

    It is plain ASGI, because most requests hold a single event, and a framework's work on each
    would cost more than counting it.
    """

    def __init__(self, writer: Writer, access: Access) -> None:
        self._writer, self._access = writer, access
        self.large_bodies = LargeBodies(writer)
        self.queued_bytes = 0
        """The size of the requests that are being read or counted."""
        self.answered: Counter[int] = Counter({200: 0})
        """How many requests have had each HTTP status."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reserved = _Reservation()
        try:
            response = await self._count(scope, receive, reserved)
        except (EvalmonError, HTTPException) as error:
            response = error_response(error)
        except ClientDisconnect:
            return
        finally:
            self.queued_bytes -= reserved.size
        self.answered[response.status_code] += 1
        await response(scope, receive, send)

    async def _count(self, scope: Scope, receive: Receive, reserved: _Reservation) -> Response:
        headers, config = dict(scope["headers"]), self._writer.config
        grant = self._access.require("write", scope)
        query = _parse_events_query(scope["query_string"])
        allowed_models = grant.patterns or None
        if query.model:
            can_exist = config.settings_of(query.model) is not None
            grant.require(query.model, [query.model] * can_exist)
            if not can_exist:
                hint = suggestion(query.model, config.models | config.patterns)
                raise InputError(f"there is no model {quoted(query.model)}: {hint}")
        key = headers.get(b"idempotency-key")
        if key and len(key) > _MAX_KEY_BYTES:
            raise InputError(f"Idempotency-Key is longer than {_MAX_KEY_BYTES} bytes")
        key = key and receipts.stored_key(key, query.backfill, grant.patterns)
        self._check_size(int(headers.get(b"content-length", 0)))
        body = await self._read(receive, reserved)
        if (encoding := headers.get(b"content-encoding", b"identity")) != b"identity":
            compressed_size, limit = len(body), config.limits.body_bytes
            body = await asyncio.to_thread(bodies.inflate, body, encoding.decode("latin-1"), limit)
            self._reserve(reserved, len(body) - compressed_size)
        if key and key.startswith(receipts.FILE_BATCH) and query.backfill:
            # An earlier release stored such a batch's receipt under another key.
            former_key = receipts.former_backfill_key(scope["query_string"], body)
            if earlier_receipt := await self._writer.read(
                lambda state: receipts.recall(state.database, former_key)
            ):
                return json_answer(earlier_receipt.to_dict())
        content_type = headers.get(b"content-type", b"").decode("latin-1")
        model = query.model or None
        # The simplest bodies are decoded here, other short ones on a thread, and long ones by
        # `large_bodies`, piece by piece.
        table = bodies.decode_short_json(body, content_type, config.limits)
        if table is None and len(body) <= bodies.SHORT_BYTES:
            table = await asyncio.to_thread(bodies.one_table, body, content_type, config)
        if query.dry_run:
            if table is None:
                raise LimitError(f"dry_run takes at most {bodies.SHORT_BYTES:,} bytes")
            checked = await asyncio.to_thread(
                Pipeline(config).read, table, self._writer.clock(), model, allowed_models
            )
            receipt = checked.row_errors().receipt(0, len(table))
        elif table and len(table) <= MAX_PIECE_ROWS and not self.large_bodies.holds(key):
            receipt = await self._writer.submit(table, model, key, query.backfill, allowed_models)
        else:
            del table  # or it would stay in memory beside the body while the request waits
            receipt, pending_rows = await self.large_bodies.count(
                body, content_type, model, key, query.backfill, allowed_models
            )
            if pending_rows:
                pending = {"pending": pending_rows, "error": _STORED_NOTE}
                return json_answer(receipt.to_dict() | pending, 202)
        return json_answer(receipt.to_dict(), 200 if receipt.accepted else 400)

    async def _read(self, receive: Receive, reserved: _Reservation) -> bytes:
        self._reserve(reserved, _REQUEST_BYTES)
        chunks, more = [], True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(message.get("body", b""))
            self._reserve(reserved, len(chunks[-1]))
            self._check_size(reserved.size - _REQUEST_BYTES)
            more = message.get("more_body", False)
        return b"".join(chunks)

    def _check_size(self, size: int) -> None:
        if size > (limit := self._writer.config.limits.body_bytes):
            raise LimitError(f"the body is past the limit of {limit:,} bytes (limits.body_bytes)")

    def _reserve(self, reserved: _Reservation, size: int) -> None:
        """Take room in the queue, or answer 429. A request that is alone always fits."""
        others = self.queued_bytes - reserved.size
        if others and self.queued_bytes + size > self._writer.config.limits.queue_bytes:
            message = "too many events are waiting (limits.queue_bytes): nothing was counted"
            raise HTTPException(429, message, RETRY_SOON)
        reserved.size += size
        self.queued_bytes += size
