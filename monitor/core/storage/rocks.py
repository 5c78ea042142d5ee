"""RocksDB, with every write held back until `commit` makes them all durable at once."""

import struct
import threading
import time
from bisect import insort
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import cast

import rocksdict

from monitor.core.errors import CorruptionError, StorageError
from monitor.core.storage.commits import add_marker, last_commit
from monitor.core.storage.keys import METADATA_FAMILY, QUEUE, SCRUB

_POSITION = struct.Struct(">dQ")  # Big-endian, so that times (never negative) sort as bytes.
_PAGE = 256
_MIN_KEYS_FOR_TWO_THREADS = 1000
_MIB = 1 << 20


def _options(cache: rocksdict.Cache, buffer_bytes: int) -> rocksdict.Options:
    table = rocksdict.BlockBasedOptions()
    table.set_bloom_filter(10, False)
    table.set_block_cache(cache)
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.create_missing_column_families(True)
    options.set_block_based_table_factory(table)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_write_buffer_size(buffer_bytes)
    options.set_memtable_prefix_bloom_ratio(0.05)
    options.set_memtable_whole_key_filtering(True)
    options.set_max_total_wal_size(48 * _MIB)  # a restart reads it twice: to check, and to open
    options.set_max_log_file_size(_MIB)
    options.set_keep_log_file_num(2)
    options.set_max_manifest_file_size(16 * _MIB)
    return options


def _add(batch: rocksdict.WriteBatch, items: Mapping[bytes, bytes | None]) -> int:
    """Add values to a batch, with None for a deletion. Returns the number of deletions."""
    put, deleted = batch.put, 0
    for key, value in items.items():
        if value is None:
            batch.delete(key)
            deleted += 1
        else:
            put(key, value)
    return deleted


def rewrite_files(families: Iterable[rocksdict.Rdict]) -> None:
    """Compact a database's column families. Given all of them, it drops the old logs too."""
    options = rocksdict.CompactOptions()
    options.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force())
    for family in families:
        family.compact_range(None, None, options)


@dataclass
class _QueueFront:
    """The start of a queue, cached in memory: all its keys up to `bound`, in order."""

    bound: bytes
    keys: list[bytes] = field(default_factory=list)


class Database:
    """A `Store` on disk."""

    immediate = False

    def __init__(self, path: Path) -> None:
        self._corruption: str | None = None
        cache = rocksdict.Cache(96 * _MIB)
        options = _options(cache, 48 * _MIB)
        # Counts are rewritten all the time. In a separate family, they cause no compaction of ids.
        families = {"default": options, METADATA_FAMILY: _options(cache, 16 * _MIB)}
        with self._as_storage_error():
            self._ids = rocksdict.Rdict(str(path), options, families)
            self._metadata = self._ids.get_column_family(METADATA_FAMILY)
            last = last_commit(self._metadata)
        self.commits = last.number if last else 0
        """The number of the last commit."""
        self._synced = rocksdict.WriteOptions()
        self._synced.sync = True
        self._serial = count(time.time_ns())
        self._reader_thread = ThreadPoolExecutor(1, "evalmon-read")
        self._deleted_ids = 0
        self._compaction: threading.Thread | None = None
        self._finished_scrub: bytes | None = None
        self.rollback()

    @contextmanager
    def _as_storage_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises nothing narrower
            if not str(error).startswith("Corruption"):
                raise StorageError(str(error)) from error
            self._corruption = str(error)
            raise CorruptionError(str(error)) from error

    def rollback(self) -> None:
        """Forget all that was written since the last commit."""
        self._new_ids: dict[bytes, bytes | None] = {}
        self._new_metadata: dict[bytes, bytes | None] = {}
        self._fronts: dict[bytes, _QueueFront] = {}

    def commit(self) -> None:
        """Write everything in one synced batch."""
        if self._corruption:  # a reader on another thread may have found it
            raise CorruptionError(self._corruption)
        if not self._new_ids and not self._new_metadata:
            return
        batch = rocksdict.WriteBatch(raw_mode=True)
        self._deleted_ids += _add(batch, self._new_ids)
        add_marker(batch, self.commits + 1, not self.commits)
        batch.set_default_column_family(self._ids.get_column_family_handle(METADATA_FAMILY))
        add_marker(batch, self.commits + 1, not self.commits)
        _add(batch, self._new_metadata)
        with self._as_storage_error():
            self._ids.write(batch, self._synced)
        self.commits += 1
        self._new_ids, self._new_metadata = {}, {}

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        if len(keys) < _MIN_KEYS_FOR_TWO_THREADS:
            found = self._read(keys)
        else:
            # RocksDB reads without the interpreter's lock, so a second core can fetch half.
            rest = self._reader_thread.submit(self._read, keys[len(keys) // 2 :])
            found = self._read(keys[: len(keys) // 2]) + rest.result()
        return list(map(self._new_ids.get, keys, found)) if self._new_ids else found

    def _read(self, keys: Sequence[bytes]) -> list[bytes | None]:
        with self._as_storage_error():
            return cast(list[bytes | None], self._ids.get(list(keys)))

    def put(self, items: Iterable[tuple[bytes, bytes | None]]) -> None:
        self._new_ids.update(items)

    def enqueue(self, queue: bytes, time: float, value: bytes) -> None:
        key = QUEUE + queue + _POSITION.pack(time + 0.0, next(self._serial))
        self._new_metadata[key] = value
        if (front := self._fronts.get(queue)) and key <= front.bound:
            insort(front.keys, key)
            if len(front.keys) > 2 * _PAGE:
                del front.keys[_PAGE:]
                front.bound = front.keys[-1]

    def earliest(self, queue: bytes) -> float | None:
        keys = self._front(queue)
        return _POSITION.unpack(keys[0][-_POSITION.size :])[0] if keys else None

    def dequeue(self, queue: bytes) -> bytes:
        key = self._front(queue).pop(0)
        value = self.metadata(key) or b""
        self._new_metadata[key] = None
        return value

    def _front(self, queue: bytes) -> list[bytes]:
        """The first keys of a queue, in order, with uncommitted changes applied."""
        prefix = QUEUE + queue
        if queue not in self._fronts:
            self._fronts[queue] = _QueueFront(prefix)
        front, end = self._fronts[queue], prefix + b"\xff"
        while not front.keys and front.bound != end:
            page = [key for key, _ in islice(self._iterate(front.bound + b"\0", end), _PAGE)]
            start = front.bound
            front.bound = page[-1] if len(page) == _PAGE else end
            uncommitted = self._new_metadata
            keys = {*page, *(key for key in uncommitted if start < key <= front.bound)}
            front.keys = sorted(key for key in keys if uncommitted.get(key, b"") is not None)
        return front.keys

    def metadata(self, key: bytes) -> bytes | None:
        if key in self._new_metadata:
            return self._new_metadata[key]
        with self._as_storage_error():
            return cast(bytes | None, self._metadata.get(key))

    def set_metadata(self, items: Mapping[bytes, bytes | None]) -> None:
        self._new_metadata |= items

    def scan(self, start: bytes, stop: bytes, committed: bool = False) -> dict[bytes, bytes]:
        found: dict[bytes, bytes | None] = dict(self._iterate(start, stop))
        if not committed:
            found |= {
                key: value for key, value in self._new_metadata.items() if start <= key < stop
            }
        return {key: value for key in sorted(found) if (value := found[key]) is not None}

    def _iterate(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        with self._as_storage_error():
            options = rocksdict.ReadOptions()
            options.set_iterate_upper_bound(stop)  # or it scans the deleted keys past `stop`
            cursor = self._metadata.iter(options)
            cursor.seek(start)
            while cursor.valid() and (key := cursor.key()) < stop:
                yield key, cursor.value()
                cursor.next()
            cursor.status()

    def reclaim(self) -> None:
        """Free the disk space of deleted ids, once they outnumber the ids that are kept.

        RocksDB would do so by itself only when enough new writes trigger a compaction.
        """
        if self.scrub() or self._deleted_ids < 1000 or self._compacting():
            return
        if self._deleted_ids >= (self._ids.property_int_value("rocksdb.estimate-num-keys") or 0):
            self.compact()

    def scrub(self) -> bool:
        """Start or finish the rewrite that `ask_for_scrub` requested. True while it is pending."""
        if (request := self.metadata(SCRUB)) is None:
            return False
        if request == self._finished_scrub:
            self.set_metadata({SCRUB: None})
            return False
        if SCRUB not in self._new_metadata and not self._compacting():
            self.compact(request)
        return True

    def _compacting(self) -> bool:
        return self._compaction is not None and self._compaction.is_alive()

    def compact(self, request: bytes | None = None) -> threading.Thread:
        """Start to rewrite every file, without what has been deleted or overwritten."""
        self._deleted_ids = 0
        work = partial(self._compact, self._compaction, request)
        self._compaction = threading.Thread(target=work, name="evalmon-compaction")
        self._compaction.start()
        return self._compaction

    def _compact(self, earlier: threading.Thread | None, request: bytes | None) -> None:
        if earlier:
            earlier.join()
        # A failure here fails the next commit too, and is reported from there.
        with suppress(Exception):
            rewrite_files([self._ids, self._metadata])
            self._finished_scrub = request or self._finished_scrub

    def checkpoint(self, path: Path) -> int:
        """Copy the database at its last commit, by hard links if possible. Returns that number."""
        with self._as_storage_error():
            path.parent.mkdir(exist_ok=True)
            rocksdict.Checkpoint(self._ids).create_checkpoint(str(path))
        return self.commits

    def close(self) -> None:
        """Close. All that was committed is safe whether or not this succeeds."""
        self._reader_thread.shutdown()
        if self._compaction:
            self._compaction.join()
        for family in (self._metadata, self._ids):
            with suppress(Exception):
                family.close()
