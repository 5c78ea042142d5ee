"""The join's `JoinStore` over a Quix state, which has keys and values but no order and no scans."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from monitor.core.storage.codec import decode, encode

_ID, _QUEUE = b"i", b"q"
SCRUBS = b"z"
"""The key of a number that rises whenever forgotten text must be cleared from the files."""


class State(Protocol):
    """One partition's keys and values."""

    def get_many(self, keys: Sequence[bytes], /) -> list[bytes | None]: ...

    def put_many(self, items: Iterable[tuple[bytes, bytes | None]], /) -> None:
        """A value of None deletes its key."""


def read(state: State, key: bytes, kind: Any = Any) -> Any:
    """A stored value, or None."""
    [value] = state.get_many([key])
    return None if value is None else decode(value, kind)


def write(state: State, key: bytes, value: Any) -> None:
    """Store a value."""
    state.put_many([(key, encode(value))])


class StateStore:
    """A `JoinStore` on a `State`.

    Each queue is a binary heap, with every node under a separate key. Adding an entry that is later
    than all the others takes one step.
    """

    def __init__(self, state: State) -> None:
        self._state = state

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self._state.get_many([_ID + key for key in keys])

    def put(self, items: Iterable[tuple[bytes, bytes | None]]) -> None:
        self._state.put_many([(_ID + key, value) for key, value in items])

    def enqueue(self, queue: bytes, time: float, value: bytes) -> None:
        size, serial = self._get(queue, "size") or (0, 0)
        self._set(queue, "size", (size + 1, serial + 1))
        self._set(queue, -serial, value)
        node, index = [time, serial], size + 1
        while index > 1 and node < (parent := self._get(queue, index // 2)):
            self._set(queue, index, parent)
            index //= 2
        self._set(queue, index, node)

    def earliest(self, queue: bytes) -> float | None:
        root = self._get(queue, 1)
        return None if root is None else float(root[0])

    def dequeue(self, queue: bytes) -> bytes:
        size, serial = self._get(queue, "size")
        self._set(queue, "size", (size - 1, serial))
        value: bytes = self._pop(queue, -self._get(queue, 1)[1])
        node, index = self._pop(queue, size), 1
        while index < size:
            children = [(self._get(queue, i), i) for i in (2 * index, 2 * index + 1) if i < size]
            least, child = min([(node, size), *children])
            self._set(queue, index, least)
            index = child
        return value

    # A queue's nodes are numbered from 1 up, and its values from 0 down.
    def _get(self, queue: bytes, slot: int | str) -> Any:
        return read(self._state, _key(queue, slot))

    def _set(self, queue: bytes, slot: int | str, value: Any) -> None:
        write(self._state, _key(queue, slot), value)

    def _pop(self, queue: bytes, slot: int) -> Any:
        value = self._get(queue, slot)
        self._state.put_many([(_key(queue, slot), None)])
        return value


def _key(queue: bytes, slot: int | str) -> bytes:
    return _QUEUE + encode([queue, slot])
