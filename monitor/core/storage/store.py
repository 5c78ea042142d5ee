"""What the engine asks of a key-value store, and such a store in memory."""

import heapq
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Protocol

from monitor.core.storage.keys import SCRUB


class JoinStore(Protocol):
    """Ids with their values, and queues of values by time. Reads see earlier writes."""

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """The value of each key."""

    def put(self, items: Iterable[tuple[bytes, bytes | None]]) -> None:
        """Set values. None deletes."""

    def enqueue(self, queue: bytes, time: float, value: bytes) -> None:
        """Add to a queue."""

    def earliest(self, queue: bytes) -> float | None:
        """The first time in a queue, or None if it is empty."""

    def dequeue(self, queue: bytes) -> bytes:
        """Remove and return the earliest value. Of equal times, the first added comes first."""


class Store(JoinStore, Protocol):
    """A `JoinStore` that also has `metadata`: all the other state, sorted by key."""

    immediate: bool
    """Whether a write is committed as it is made."""

    def metadata(self, key: bytes) -> bytes | None:
        """One value."""

    def set_metadata(self, items: Mapping[bytes, bytes | None]) -> None:
        """Set values. None deletes."""

    def scan(self, start: bytes, stop: bytes, committed: bool = False) -> dict[bytes, bytes]:
        """The metadata from `start` up to but not including `stop`, in order.

        With `committed`, uncommitted writes are left out, and any thread may make the call.
        """


def under(store: Store, prefix: bytes) -> dict[bytes, bytes]:
    """The metadata whose keys begin with `prefix`, in order, with the prefix removed from them."""
    stem = prefix.rstrip(b"\xff")
    found = store.scan(prefix, stem[:-1] + bytes([stem[-1] + 1]))
    return {key[len(prefix) :]: value for key, value in found.items()}


def ask_for_scrub(store: Store) -> None:
    """Request that the files be rewritten without deleted data. The request survives a kill."""
    store.set_metadata({SCRUB: b"%d" % time.time_ns()})


class MemoryStore:
    """A `Store` that lasts as long as the process. Metadata is seldom read, so it is compressed."""

    immediate = True

    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}
        self._metadata: dict[bytes, bytes | None] = {}
        self._queues: dict[bytes, list[tuple[float, int, bytes]]] = defaultdict(list)
        self._serial = count()

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return list(map(self._values.get, keys))

    def put(self, items: Iterable[tuple[bytes, bytes | None]]) -> None:
        for key, value in items:
            if value is None:
                self._values.pop(key, None)
            else:
                self._values[key] = value

    def enqueue(self, queue: bytes, time: float, value: bytes) -> None:
        heapq.heappush(self._queues[queue], (time, next(self._serial), value))

    def earliest(self, queue: bytes) -> float | None:
        return self._queues[queue][0][0] if self._queues[queue] else None

    def dequeue(self, queue: bytes) -> bytes:
        return heapq.heappop(self._queues[queue])[2]

    def metadata(self, key: bytes) -> bytes | None:
        return (value := self._metadata.get(key)) and zlib.decompress(value)

    def set_metadata(self, items: Mapping[bytes, bytes | None]) -> None:
        # In one step, so that a reader on another thread sees all of it or none.
        self._metadata |= {k: None if v is None else zlib.compress(v, 1) for k, v in items.items()}
        for key in [key for key, value in items.items() if value is None]:
            del self._metadata[key]

    def scan(self, start: bytes, stop: bytes, committed: bool = False) -> dict[bytes, bytes]:
        metadata = self._metadata.copy()
        keys = sorted(key for key in metadata if start <= key < stop)
        return {key: zlib.decompress(value) for key in keys if (value := metadata[key])}
