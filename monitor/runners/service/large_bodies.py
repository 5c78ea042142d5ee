"""Counting a request that is too large for one commit, while other work goes on.

The whole body is checked first, then stored in one commit. From that moment it will be counted:
piece by piece, each commit recording how far it has come, and resumed after a crash or a full disk.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import msgspec
import numpy as np

from monitor.config.schema import Limits
from monitor.core.errors import InputError, StorageError
from monitor.core.storage import codec
from monitor.core.storage.keys import PENDING_BODY, PENDING_REQUEST
from monitor.engine.durable import DurableEngine
from monitor.events.row_errors import ERRORS_LISTED, Receipt
from monitor.events.table import Records, Table
from monitor.formats import body as bodies
from monitor.formats import parse
from monitor.formats.options import ParseOptions
from monitor.runners.service import receipts
from monitor.runners.service.component import ServiceComponent
from monitor.runners.service.writer import Writer

log = logging.getLogger("evalmon")
MAX_PIECE_ROWS = 5000
_MIN_PIECE_ROWS, _PIECE_SECONDS = 250, 0.1
_PART_BYTES = 1 << 20


class PendingRequest(msgspec.Struct, frozen=True):
    """A stored request, and how much of it is counted."""

    content_type: str
    model: str | None
    key: bytes | None
    arrived: float
    known_names: set[str]
    record_bytes: int
    json_depth: int
    """These three keep the rows' numbers as they were, should the config change at a restart."""
    size: int
    rows: int
    receipt: Receipt = Receipt(0)
    backfill: bool = False
    only: tuple[str, ...] | None = None
    """The models that its token may send to, if it is limited to some."""

    @property
    def done(self) -> int:
        """How many rows have been accepted or rejected."""
        return self.receipt.accepted + self.receipt.rejected

    @property
    def parts(self) -> dict[int, bytes]:
        """The key of each part of the stored body, by where the part starts."""
        return {
            start: PENDING_BODY + start.to_bytes(8) for start in range(0, self.size, _PART_BYTES)
        }

    def after(self, piece: Receipt) -> "PendingRequest":
        """The request once its next rows are counted."""
        past = self.receipt
        errors = past.errors + [each | {"row": each["row"] + self.done} for each in piece.errors]
        totals = past.accepted + piece.accepted, past.rejected + piece.rejected
        return msgspec.structs.replace(self, receipt=Receipt(*totals, errors[:ERRORS_LISTED]))


class LargeBodies(ServiceComponent):
    """Counts large requests, one at a time."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer)
        self._lock = asyncio.Lock()
        self._key: bytes | None = None
        self._pending = writer.read_at_start(_stored)
        self.resuming = self._pending is not None
        """Whether a request from before the start is still being counted."""

    def holds(self, key: bytes | None) -> bool:
        """Whether a request with this idempotency key is in hand. Its repeats go to `count`."""
        return bool(key) and key in (self._key, self._pending and self._pending.key)

    async def count(
        self,
        body: bytes,
        content_type: str,
        model: str | None,
        key: bytes | None,
        backfill: bool = False,
        only: tuple[str, ...] | None = None,
    ) -> tuple[Receipt, int]:
        """The receipt, and how many rows are left until the disk can be written again.

        After an error, nothing of this request was or will be counted.
        """
        async with self.between_requests():
            if self._pending and key and key == self._pending.key:
                return self._pending.receipt, self._pending.rows - self._pending.done
            if self._pending:
                raise StorageError(self.writer.failure or "an earlier request is not finished")
            self._key = key
            try:
                # A small request with the same key may be waiting: let it be counted first.
                await self.writer.submit(Records([]), None, None)
                if key and (
                    first := await self.writer.read(lambda s: receipts.recall(s.database, key))
                ):
                    return first, 0
                request = await self._check(body, content_type, model, key)
                request = msgspec.structs.replace(request, backfill=backfill, only=only)
                await self.writer.write(partial(_store, request, body))
                request = await self._finish(request, body)
                return request.receipt, request.rows - request.done
            finally:
                self._key = None

    async def run(self) -> None:
        while True:
            async with self.between_requests():
                self.resuming &= self._pending is not None
            await asyncio.sleep(1)

    @asynccontextmanager
    async def between_requests(self) -> AsyncIterator[None]:
        """Finish the request in hand, if the disk allows, and begin no other."""
        async with self._lock:
            with suppress(StorageError):
                if self._pending and not self.writer.failure:
                    await self._resume()
            yield

    async def _resume(self) -> None:
        # A commit that failed may have reached the disk, so only the disk knows what is left.
        if request := await self.writer.read(_stored):
            log.info("counting the last %d rows of a request", request.rows - request.done)
            await self._finish(request, await self.writer.read(partial(_stored_body, request)))
        else:
            self._pending = None

    async def _check(
        self, body: bytes, content_type: str, model: str | None, key: bytes | None
    ) -> PendingRequest:
        config, arrived, rows = self.writer.config, self.writer.clock(), 0
        tables = bodies.decode(body, content_type, config)

        def check_block(state: DurableEngine) -> int:
            if table := next(tables, None):
                state.engine.pipeline.read(table, arrived, model)
            return len(table or ())

        while more := await self.writer.read(check_block):
            rows += more
        limits = config.limits.record_bytes, config.limits.json_depth
        known = parse.known_names(config)
        return PendingRequest(content_type, model, key, arrived, known, *limits, len(body), rows)

    async def _finish(self, request: PendingRequest, body: bytes) -> PendingRequest:
        """Count what is left, or as much as the disk takes."""
        self._pending, pieces = request, _Pieces(request, body)
        while request.done < request.rows:
            try:
                step = partial(pieces.count_next, request, self.writer.clock())
                self._pending = request = await self.writer.write(step)
            except StorageError:
                return request
            except Exception as error:
                # Such as a new config that cannot read it. Trying again would block all others.
                left = request.rows - request.done
                log.exception("the last %d rows of a request cannot be counted", left)
                cause = error if isinstance(error, InputError) else "an internal error"
                reason = f"this row and all after it were not counted: {cause}"
                last = request.after(Receipt(0, left, [{"row": 1, "reason": reason}]))
                try:
                    request = await self.writer.write(partial(_record, last, self.writer.clock()))
                except StorageError:
                    return request
        self._pending = None
        return request


class _Pieces:
    """A request's uncounted rows, in pieces sized by the time that the last one took."""

    def __init__(self, request: PendingRequest, body: bytes) -> None:
        self._size = _MIN_PIECE_ROWS
        self._pieces = self._split(request, body)

    def _split(self, request: PendingRequest, body: bytes) -> Iterator[Table | None]:
        """None stands for a block that was counted before."""
        limits = Limits(record_bytes=request.record_bytes, json_depth=request.json_depth)
        start = request.done
        text = bodies.blocks(body, request.content_type)
        for table in parse.unchecked_tables(*text, ParseOptions(request.known_names, limits)):
            if start >= len(table):
                yield None
            while start < len(table):
                piece = table.take(np.arange(start, min(start + self._size, len(table))))
                piece.stamps = np.full(len(piece), request.arrived)
                start += len(piece)
                yield piece
            start -= len(table)

    def count_next(
        self, request: PendingRequest, now: float, state: DurableEngine
    ) -> PendingRequest:
        if (piece := next(self._pieces)) is None:
            return request
        began = time.perf_counter()
        request = request.after(
            state.engine.apply(piece, now, request.model, request.backfill, request.only).receipt()
        )
        _record(request, now, state)
        state.commit()
        fits = len(piece) * _PIECE_SECONDS / (time.perf_counter() - began)
        self._size = int(np.clip(fits, _MIN_PIECE_ROWS, MAX_PIECE_ROWS))
        return request


def _stored(state: DurableEngine) -> PendingRequest | None:
    stored = state.database.metadata(PENDING_REQUEST)
    return None if stored is None else codec.decode(stored, PendingRequest)


def _stored_body(request: PendingRequest, state: DurableEngine) -> bytes:
    return b"".join(state.database.metadata(key) or b"" for key in request.parts.values())


def _store(request: PendingRequest, body: bytes, state: DurableEngine) -> None:
    state.database.set_metadata({PENDING_REQUEST: codec.encode(request)})
    for start, key in request.parts.items():
        state.database.set_metadata({key: body[start : start + _PART_BYTES]})


def _record(request: PendingRequest, now: float, state: DurableEngine) -> PendingRequest:
    """Store the progress or, at the end, exchange the request for its receipt."""
    database, finished = state.database, request.done == request.rows
    database.set_metadata({PENDING_REQUEST: None if finished else codec.encode(request)})
    for key in request.parts.values() if finished else ():
        database.set_metadata({key: None})
    if finished and request.key:
        receipts.remember(database, request.key, request.receipt, now)
    return request
