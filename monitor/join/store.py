"""What the join asks of a key-value store, and such a store in memory."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Protocol


def model_prefix(name: str) -> bytes:
    """The start of a model's keys, which is never the start of another model's."""
    key = name.encode()
    return len(key).to_bytes(2) + key


class Store(Protocol):
    """Keys and values, and queues of values by time. Reads see earlier writes."""

    def get(self, keys: Sequence[bytes]) -> Iterable[bytes | None]:
        """The value of each key. Take them all before the next write."""

    def put(self, items: Iterable[tuple[bytes, bytes | None]]) -> None:
        """Set values. None deletes."""

    def enqueue(self, queue: bytes, time: float, value: bytes) -> None:
        """Add to a queue."""

    def earliest(self, queue: bytes) -> float | None:
        """The first time in a queue, or None if it is empty."""

    def dequeue(self, queue: bytes) -> bytes:
        """Remove and return the earliest value. Of equal times, the first added comes first."""


class MemoryStore:
    """A `Store` that lasts as long as the process."""

    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}
        self._queues: dict[bytes, list[tuple[float, int, bytes]]] = defaultdict(list)
        self._serial = count()

    def get(self, keys: Sequence[bytes]) -> Sequence[bytes | None]:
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
