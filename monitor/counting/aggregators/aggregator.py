"""The base class of all state that is kept up to date from changes, and how it is stored."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from monitor.core.clock import Clock
from monitor.core.storage import codec, keys
from monitor.core.storage.store import Store
from monitor.counting.counts.cells import Counts
from monitor.counting.counts.changes import Changes
from monitor.counting.counts.forgotten import Forgotten

T = TypeVar("T")
_FAR = 1 << 62


class Chunks:
    """One aggregator's stored state: numbered chunks, each a sequence of immutable parts.

    A part that has been read or written is recognised by its identity, and is not written again.
    With `committed`, an instance sees only committed data. It is then for reading only, and any
    thread may use it.
    """

    def __init__(self, store: Store, prefix: bytes, committed: bool = False) -> None:
        self._store, self._prefix, self._committed = store, prefix, committed
        self._stored: dict[int, dict[int, object]] = {}  # by chunk, and then by serial number

    @property
    def immediate(self) -> bool:
        """Whether readers see a write at once, and not only after a commit."""
        return self._store.immediate

    def load(
        self, kind: type[T], first: int = -_FAR, last: int = _FAR, committed: bool = False
    ) -> dict[int, dict[int, T]]:
        """Decode the chunks from `first` to `last`, as parts by chunk number and serial number."""
        span = keys.chunk(self._prefix, first), keys.chunk(self._prefix, last + 1)
        chunks: dict[int, dict[int, T]] = {}
        for key, value in self._store.scan(*span, committed or self._committed).items():
            number, serial = keys.chunk_numbers(key)
            chunks.setdefault(number, {})[serial] = codec.decode(value, kind)
        return chunks

    def put(self, parts: Mapping[tuple[int, int], object]) -> None:
        """Set parts by chunk and serial number. None deletes."""
        self._store.set_metadata(
            {
                keys.chunk(self._prefix, *numbers): None if part is None else codec.encode(part)
                for numbers, part in parts.items()
            }
        )

    def read(self, kind: type[T], first: int = -_FAR, last: int = _FAR) -> dict[int, list[T]]:
        """Like `load`, for chunks that `write` is to replace. Each has its parts in order."""
        chunks: dict[int, Any] = self.load(kind, first, last)
        self._stored |= chunks
        return {number: list(parts.values()) for number, parts in chunks.items()}

    def write(self, chunks: Mapping[int, Sequence[object]]) -> None:
        """Replace some chunks. One that is in the store must have been read or written before."""
        items: dict[tuple[int, int], object] = {}
        for number, parts in chunks.items():
            old, new = self._stored.pop(number, {}), {}
            serials, last = {id(part): n for n, part in old.items()}, max(old, default=0)
            for part in parts:
                if (serial := serials.pop(id(part), None)) is None:
                    serial = last = last + 1
                    items[number, serial] = part
                new[serial] = part
            items |= {(number, gone): None for gone in serials.values()}
            if new:
                self._stored[number] = new
        self.put(items)


class Aggregator(ABC):
    """Something that one version of a model keeps up to date: a window, or a rule's detectors.

    Its state depends only on the changes and the clock, never on how changes were batched or on
    when it was stored. `engine/aggregators.py` registers each kind.
    """

    only_new_predictions = False
    """Whether, if added in mid-stream, it must not see the outcomes of earlier predictions."""

    @abstractmethod
    def apply(self, changes: Changes) -> None:
        """Take in changes."""

    def backfill(self, changes: Changes, after_live: bool) -> None:
        """Take in changes from old events. `after_live` is true if live events came before them."""
        self.apply(changes)

    def advance(self, clock: Clock) -> Sequence[Counts]:
        """Move the clock. Returns the buckets that have just become complete, oldest first."""
        return ()

    def on_bucket(self, source: str, bucket: Counts) -> None:  # noqa: B027
        """Take in a bucket that the aggregator named `source` has completed."""

    @abstractmethod
    def forget(self, gone: Forgotten) -> None:
        """Delete everything held about some classes and slices. No later change will have them."""

    @abstractmethod
    def snapshot(self) -> Any:
        """The state as readers get it. Later changes leave it alone."""

    @abstractmethod
    def store(self, chunks: Chunks) -> None:
        """Write what has changed since the last call."""

    @abstractmethod
    def restore(self, chunks: Chunks) -> None:
        """Take back what was stored. This is called once, before anything else."""
