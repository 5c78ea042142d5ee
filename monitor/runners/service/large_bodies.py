"""Counting a request that is too large for one commit, while other work goes on.

The whole body is checked first, and then stored in one commit. From that moment it is sure to be
counted. That is done piece by piece, and each commit records how far it has come, so counting
resumes after a crash or a full disk.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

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
_MIN_PIECE_ROWS = 250
_PIECE_SECONDS = 0.1  # how long one piece should keep the writer busy
_PART_BYTES = 1 << 20  # a body is stored in parts of this size


class PendingRequest(msgspec.Struct, frozen=True):
    """A stored request, and how much of it is counted."""

    content_type: str
    model: str | None
    key: bytes | None
    arrived: float
    known_names: set[str]
    record_bytes: int
    json_depth: int
    """This and the two fields above are the parser's settings when the request came.

    With them the body splits into the same rows, even if the config changes at a restart.
    """
    size: int
    """The length of the body in bytes."""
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
    def left(self) -> int:
        """How many rows are still to be counted."""
        return self.rows - self.done

    @property
    def parts(self) -> dict[int, bytes]:
        """The key of each part of the stored body, by where the part starts."""
        return {
            start: PENDING_BODY + start.to_bytes(8) for start in range(0, self.size, _PART_BYTES)
        }

    def after(self, piece: Receipt) -> "PendingRequest":
        """This request with the receipt of its next piece added."""
        renumbered = [error | {"row": error["row"] + self.done} for error in piece.errors]
        receipt = Receipt(
            self.receipt.accepted + piece.accepted,
            self.receipt.rejected + piece.rejected,
            (self.receipt.errors + renumbered)[:ERRORS_LISTED],
            warnings=self.receipt.warnings or piece.warnings,
        )
        return msgspec.structs.replace(self, receipt=receipt)


class Progress(NamedTuple):
    """How far a large request has been counted."""

    receipt: Receipt
    pending_rows: int
    """The rows that are stored, and will be counted once the disk can be written again."""


class LargeBodies(ServiceComponent):
    """Counts large requests, one at a time."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer)
        self._lock = asyncio.Lock()
        self._key: bytes | None = None
        self._pending = writer.read_at_start(_stored_request)
        self.resuming = self._pending is not None
        """Whether a request from before the start is still being counted."""

    def holds(self, key: bytes | None) -> bool:
        """Whether a request with this idempotency key is being checked or counted here.

        A repeat of it must go to `count`, whatever its size, so that it waits for the first.
        """
        return bool(key) and key in (self._key, self._pending and self._pending.key)

    async def count(
        self,
        body: bytes,
        content_type: str,
        model: str | None,
        key: bytes | None,
        backfill: bool = False,
        only: tuple[str, ...] | None = None,
    ) -> Progress:
        """Check, store and count a request. If this raises, none of it was or will be counted."""
        async with self.between_requests():
            if self._pending and key and key == self._pending.key:
                return Progress(self._pending.receipt, self._pending.left)
            if self._pending:
                raise StorageError(self.writer.failure or "an earlier request is not finished")
            self._key = key
            try:
                # A small request with the same key may be waiting: let it be counted first.
                await self.writer.submit(Records([]), None, None)
                if key:
                    earlier = await self.writer.read(
                        lambda state: receipts.recall(state.database, key)
                    )
                    if earlier:
                        return Progress(earlier, 0)
                request = await self._check(body, content_type, model, key)
                request = msgspec.structs.replace(request, backfill=backfill, only=only)
                await self.writer.write(partial(_store, request, body))
                request = await self._finish(request, body)
                return Progress(request.receipt, request.left)
            finally:
                self._key = None

    async def run(self) -> None:
        while True:
            async with self.between_requests():
                self.resuming &= self._pending is not None
            await asyncio.sleep(1)

    @asynccontextmanager
    async def between_requests(self) -> AsyncIterator[None]:
        """Finish the stored request, if the disk allows, and begin no other inside this block."""
        async with self._lock:
            with suppress(StorageError):
                if self._pending and not self.writer.failure:
                    await self._resume()
            yield

    async def _resume(self) -> None:
        # A commit that failed may have reached the disk, so only the disk knows what is left.
        if request := await self.writer.read(_stored_request):
            log.info("counting the last %d rows of a request", request.left)
            await self._finish(request, await self.writer.read(partial(_stored_body, request)))
        else:
            self._pending = None

    async def _check(
        self, body: bytes, content_type: str, model: str | None, key: bytes | None
    ) -> PendingRequest:
        """Decode and validate the whole body without counting it, one block at a time."""
        config, arrived = self.writer.config, self.writer.clock()
        tables = bodies.decode(body, content_type, config)

        def check_block(state: DurableEngine) -> int:
            if table := next(tables, None):
                state.engine.pipeline.read(table, arrived, model)
            return len(table or ())

        rows = 0
        while block_rows := await self.writer.read(check_block):
            rows += block_rows
        limits = config.limits.record_bytes, config.limits.json_depth
        known = parse.known_names(config)
        return PendingRequest(content_type, model, key, arrived, known, *limits, len(body), rows)

    async def _finish(self, request: PendingRequest, body: bytes) -> PendingRequest:
        """Count the rows that are left, stopping early if the disk cannot be written."""
        self._pending, pieces = request, _Pieces(request, body)
        while request.done < request.rows:
            try:
                step = partial(pieces.count_next, request, self.writer.clock())
                self._pending = request = await self.writer.write(step)
            except StorageError:
                return request
            except Exception as error:
                # A new config may be unable to read the body. The rest is rejected, because trying
                # again for ever would block every other large request.
                left = request.left
                log.exception("the last %d rows of a request cannot be counted", left)
                cause = error if isinstance(error, InputError) else "an internal error"
                reason = f"this row and all after it were not counted: {cause}"
                last = request.after(Receipt(0, left, [{"row": 1, "reason": reason}]))
                try:
                    request = await self.writer.write(
                        partial(_store_progress, last, self.writer.clock())
                    )
                except StorageError:
                    return request
        self._pending = None
        return request


class _Pieces:
    """A request's uncounted rows, in pieces. Each is sized by how long the one before took."""

    def __init__(self, request: PendingRequest, body: bytes) -> None:
        self._size = _MIN_PIECE_ROWS
        self._pieces = self._split(request, body)

    def _split(self, request: PendingRequest, body: bytes) -> Iterator[Table | None]:
        """The uncounted pieces. It yields None for each block that was counted before.

        That lets the writer do other work while a resumed request skips to its place.
        """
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
        row_errors = state.engine.apply(piece, now, request.model, request.backfill, request.only)
        request = request.after(row_errors.receipt())
        _store_progress(request, now, state)
        state.commit()
        rows_in_time = len(piece) * _PIECE_SECONDS / (time.perf_counter() - began)
        self._size = int(np.clip(rows_in_time, _MIN_PIECE_ROWS, MAX_PIECE_ROWS))
        return request


def _stored_request(state: DurableEngine) -> PendingRequest | None:
    stored = state.database.metadata(PENDING_REQUEST)
    return None if stored is None else codec.decode(stored, PendingRequest)


def _stored_body(request: PendingRequest, state: DurableEngine) -> bytes:
    return b"".join(state.database.metadata(key) or b"" for key in request.parts.values())


def _store(request: PendingRequest, body: bytes, state: DurableEngine) -> None:
    state.database.set_metadata({PENDING_REQUEST: codec.encode(request)})
    for start, key in request.parts.items():
        state.database.set_metadata({key: body[start : start + _PART_BYTES]})


def _store_progress(request: PendingRequest, now: float, state: DurableEngine) -> PendingRequest:
    """Store how far a request has come. At its end, delete it and keep only its receipt."""
    database = state.database
    if request.left:
        database.set_metadata({PENDING_REQUEST: codec.encode(request)})
        return request
    database.set_metadata(dict.fromkeys([PENDING_REQUEST, *request.parts.values()]))
    if request.key:
        receipts.remember(database, request.key, request.receipt, now)
    return request
