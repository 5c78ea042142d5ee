"""The client for a model server: a bounded buffer, and a thread that empties it."""

import atexit
import logging
import os
import signal
import ssl
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, Self

import msgspec

from monitor.core.errors import ConfigError
from monitor.interfaces.client.transport import File, Transport

log = logging.getLogger("evalmon.client")
_WARN_EVERY_SECONDS = 60.0
_CLOSE_SECONDS = 10.0
_clients: "weakref.WeakSet[Client]" = weakref.WeakSet()
_server_handler: "weakref.ref[Any] | None" = None


class Client:
    """Sends events to a running monitor from a background thread.

    `predict` and `outcome` neither wait for the network nor raise. Every event ends up in one of
    `accepted`, `rejected` (by the monitor) and `dropped` (here), and is `pending` until then.

    With `monitor_url` as the address of `evalmon serve`, such as "http://127.0.0.1:8750":

    >>> with Client(monitor_url, model="fraud", version="v7") as client:
    ...     client.predict(id="t-1", prediction="fraud", score=0.93, country="DE")
    ...     client.outcome(id="t-1", actual="legit")
    >>> client.accepted, client.rejected, client.dropped
    (2, 0, 0)
    """

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        version: str | None = None,
        token: str | None = None,
        tls: File | ssl.SSLContext | None = None,
        batch_size: int = 1000,
        flush_interval: float = 1.0,
        buffer_size: int = 100_000,
        timeout: float = 30.0,
    ) -> None:
        if not (batch_size >= 1 and buffer_size >= 1 and flush_interval > 0 and timeout > 0):
            raise ConfigError("batch_size, buffer_size, flush_interval and timeout must be above 0")
        self._transport = Transport(url, model, token, tls, timeout, retry_refusals=True)
        self._version, self._interval, self._buffer_size = version, flush_interval, buffer_size
        self._batch_size = min(batch_size, (buffer_size + 1) // 2)
        self._closed = False
        self._reset()
        _clients.add(self)

    def _reset(self) -> None:
        self.accepted = self.rejected = self.dropped = 0
        self._buffer: deque[bytes] = deque()
        # Counts of events ever buffered, no longer pending, and awaited by a flush.
        self._enqueued = self._completed = self._flush_target = 0
        self._undelivered = 0
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._warned: dict[str, float] = {}

    @property
    def pending(self) -> int:
        """How many events are buffered or on their way."""
        return self._enqueued - self._completed

    def predict(
        self,
        id: object = None,
        prediction: object = None,
        *,
        score: object = None,
        scores: Mapping[Any, object] | None = None,
        actual: object = None,
        timestamp: datetime | float | str | None = None,
        model: str | None = None,
        version: str | None = None,
        **segments: object,
    ) -> None:
        """Record a prediction. `scores` gives each class's probability."""
        version = self._version if version is None else version
        event = {"id": id, "prediction": prediction, "score": score, "actual": actual}
        self._add(event | {"model": model, "version": version} | segments, timestamp, scores)

    def outcome(
        self,
        id: object,
        actual: object,
        *,
        timestamp: datetime | float | str | None = None,
        model: str | None = None,
        **fields: object,
    ) -> None:
        """Record an earlier prediction's true class, and any weight or amount, or correct them."""
        self._add({"id": id, "actual": actual, "model": model} | fields, timestamp)

    def _add(
        self, event: dict[str, Any], timestamp: object, scores: Mapping[Any, object] | None = None
    ) -> None:
        try:
            event = {field: value for field, value in event.items() if value is not None}
            event["timestamp"] = time.time() if timestamp is None else timestamp
            if scores is not None:
                event |= {f"score_{name}": value for name, value in scores.items()}
            line = _ENCODER.encode(event)
            if "uvicorn" in sys.modules:
                _flush_when_server_stops()
            with self._changed:
                problem = "the client is closed" if self._closed else "the buffer is full"
                if not self._closed and self.pending < self._buffer_size:
                    self._buffer_line(line)
                    return
        except Exception as error:
            problem = repr(error)
        with self._changed:
            self.dropped += 1
        self._warn("an event was dropped: %s", problem)

    def _buffer_line(self, line: bytes) -> None:
        if self._thread is None:
            thread = threading.Thread(target=self._run, name="evalmon-client", daemon=True)
            thread.start()
            self._thread = thread
        self._buffer.append(line)
        self._enqueued += 1
        if len(self._buffer) == self._batch_size:
            self._changed.notify_all()

    def flush(self, timeout: float | None = _CLOSE_SECONDS) -> bool:
        """Wait for the events recorded so far. True if the monitor answered for them all."""
        with self._changed:
            target, undelivered = self._enqueued, self._undelivered
            self._flush_target = target
            self._changed.notify_all()
            completed = self._changed.wait_for(lambda: self._completed >= target, timeout)
            return completed and self._undelivered == undelivered

    def close(self, timeout: float | None = _CLOSE_SECONDS) -> None:
        """Flush, and stop. What is still unsent after `timeout` seconds is dropped."""
        self.flush(timeout)
        with self._changed:
            self._buffer.clear()
            self._complete(dropped=(unsent := self.pending))
            self._closed = True
            if self._thread is None:
                self._transport.close()
        if unsent:
            log.warning("closed with %d event(s) that the monitor has not acknowledged", unsent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> None:
        while batch := self._next_batch():
            left = len(batch)
            try:
                for receipt in self._transport.deliver(batch, self._wait):
                    left -= receipt.accepted + receipt.rejected
                    if receipt.errors:
                        self._warn("the monitor rejected an event: %r", receipt.errors[0].reason)
                    self._complete(receipt.accepted, receipt.rejected)
            except Exception as error:
                self._warn("a batch was dropped: %s", error)
            self._complete(dropped=left)

    def _next_batch(self) -> list[bytes]:
        """Wait for a batch. With none, the thread ends, so that an idle client holds no thread."""
        with self._changed:
            self._changed.wait_for(self._is_due, self._interval)
            size = min(len(self._buffer), self._batch_size)
            if not size:
                self._thread = None
                if self._closed:
                    self._transport.close()
            return [self._buffer.popleft() for _ in range(size)]

    def _is_due(self) -> bool:
        return (
            self._closed
            or self._flush_target > self._completed
            or len(self._buffer) >= self._batch_size
        )

    def _wait(self, seconds: float, problem: str, _elapsed: float) -> bool:
        self._warn("retrying: %s", problem)
        with self._changed:
            return not self._changed.wait_for(lambda: self._closed, seconds)

    def _complete(self, accepted: int = 0, rejected: int = 0, dropped: int = 0) -> None:
        with self._changed:
            if self._closed:  # `close` has counted these as dropped
                return
            self.accepted += accepted
            self.rejected += rejected
            self.dropped += dropped
            self._undelivered += dropped
            self._completed += accepted + rejected + dropped
            self._changed.notify_all()

    def _warn(self, message: str, detail: object) -> None:
        now = time.monotonic()
        if now >= self._warned.get(message, now):
            self._warned[message] = now + _WARN_EVERY_SECONDS
            log.warning(message, detail)


def _to_json(value: Any) -> Any:
    """Convert a NumPy or pandas value to one that JSON can hold."""
    if hasattr(value, "isoformat"):
        return None if value != value else value.isoformat()
    kind = str(getattr(value, "dtype", ""))
    if kind.startswith("datetime64"):
        return value.astype("datetime64[us]").item()
    if kind.endswith("float32") and not value.ndim:
        return float(f"{value.item():.7g}")  # so that a 32-bit 0.29 is not under 0.29
    return value.tolist()


_ENCODER = msgspec.json.Encoder(enc_hook=_to_json)


def _after_fork() -> None:
    """What was buffered is the parent's to send, and the child has none of its threads."""
    for client in _clients:
        client._reset()
        client._transport.reconnect()


@atexit.register
def _close_all() -> None:
    for client in list(_clients):
        client.close()


def _flush_all(_reference: object) -> None:
    for client in list(_clients):
        if not client.flush() and client.pending:
            text = "the server is stopping with %d event(s) that the monitor has not acknowledged"
            log.warning(text, client.pending)


def _flush_when_server_stops() -> None:
    """Have every client flush at the moment that the present SIGTERM handler is removed.

    Uvicorn ends a graceful stop by removing its handler and raising the signal again, which kills
    the process without running `atexit`. A handler of our own would never be called: gunicorn's
    worker resets those set before the fork, and uvicorn discards those set while it serves.

    A weak reference's callback does run in time. Nothing else refers to uvicorn's handler, so
    Python frees it as it is removed, after the last request and before the signal is raised.
    """
    global _server_handler
    handler = signal.getsignal(signal.SIGTERM)
    if callable(handler) and (_server_handler is None or _server_handler() is not handler):
        with suppress(TypeError):  # some callables allow no weak reference
            _server_handler = weakref.ref(handler, _flush_all)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
