"""All that a worker uses of Quix beyond its documented interface, and why its version is pinned.

Quix's `State` falls short in three ways, so the join has a store of its own kind here.

- It reads and writes one key at a time, and so does its changelog. A worker then
  loses about 45% of its speed, as `python -m benchmarks worker_state` measures.
- It cannot check a restore. Quix writes its changelog before it commits, with no fence, so a
  restore can mix entries of different ages. Each checkpoint therefore stores the sum of all
  entries' CRCs. A restore keeps the difference between what it has loaded and that sum, which must
  end at zero.
- It cannot rewrite its files, as `forget` must.

This store subclasses Quix's, and sends its entries to the changelog itself, in Quix's format.
Assignment, checkpoints and restores are still Quix's. No function of Quix's is replaced, and no
private method is overridden.
"""

import json
import logging
import shutil
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing, suppress
from itertools import compress
from pathlib import Path
from typing import Any, cast
from zlib import crc32

import confluent_kafka as ck
from quixstreams.dataframe import StreamingDataFrame
from quixstreams.state.base import PartitionTransaction, PartitionTransactionCache
from quixstreams.state.metadata import (
    CHANGELOG_CF_MESSAGE_HEADER,
    CHANGELOG_PROCESSED_OFFSETS_MESSAGE_HEADER,
)
from quixstreams.state.recovery import ChangelogProducer
from quixstreams.state.rocksdb import RocksDBOptions, RocksDBStore, RocksDBStorePartition
from rocksdict import Rdict, WriteBatch

from monitor.core.storage.rocks import rewrite_files
from monitor.runners.sources.kafka import Settings
from monitor.runners.workers.producer import OrderedProducer
from monitor.runners.workers.restart import RestartError
from monitor.runners.workers.store import SCRUBS

log = logging.getLogger("evalmon")
_PREFIX, _CHECKSUM = b"j|", b"checksum"
_DIFFERENCE, _SCRUBBED = b"difference", b"scrubbed"  # never in the changelog
# The first byte of each value that the checksum covers. No value of data format 1 starts with it.
_COVERED = b"\xc1"
_STORE, _TIMEOUT = "default", 30
STORE_OPTIONS = RocksDBOptions(block_cache_size=128 << 20, write_buffer_size=32 << 20)


class PartitionState(RocksDBStorePartition):
    """One partition's `store.State`, in RocksDB.

    Writes are held in memory until the checkpoint is committed, and are dropped if it is not.
    """

    uses_ttl_stamps = False

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._changed: dict[bytes, bytes | None] = {}
        self._before: dict[bytes, bytes | None] = {}
        self._scrubbing: threading.Thread | None = None
        self.closed = False

    @property
    def _entries(self) -> Rdict:
        # A reference kept here would hold the database's lock after Quix has closed it.
        return self.get_or_create_column_family("default")

    def _read(self, keys: list[bytes]) -> list[bytes | None]:
        found = cast(list[bytes | None], self._entries.get(list(keys)))
        self._before.update(zip(keys, found, strict=True))
        return found

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        full = [_PREFIX + key for key in keys]
        values = map(self._changed.get, full, self._read(full))
        return [value and value.removeprefix(_COVERED) for value in values]

    def put_many(self, items: Iterable[tuple[bytes, bytes | None]]) -> None:
        self._changed.update({_PREFIX + key: value and _COVERED + value for key, value in items})

    def _number(self, key: bytes) -> int:
        return int(self._entries.get(key) or 0)

    @property
    def damaged(self) -> bool:
        """Whether the restored entries fail their checksum. The next checkpoint clears this."""
        return self._number(_DIFFERENCE) != 0

    def publish(
        self,
        transaction: "PartitionTransaction[bytes, Any]",
        producer: OrderedProducer,
        processed: dict[str, int],
    ) -> None:
        """Start to send the held writes to the changelog, as Quix would more slowly.

        The checksum goes in Quix's transaction, which follows them and tells Quix their offset.
        """
        changed = self._changed
        self._read([key for key in changed if key not in self._before])
        gained = _crcs(changed, changed.values()) - _crcs(changed, map(self._before.get, changed))
        checksum = self._number(_CHECKSUM) + self._number(_DIFFERENCE) + gained
        transaction.set_bytes(_CHECKSUM, b"%d" % checksum, prefix=b"")
        headers = [
            (CHANGELOG_CF_MESSAGE_HEADER, b"default"),
            (CHANGELOG_PROCESSED_OFFSETS_MESSAGE_HEADER, json.dumps(processed).encode()),
        ]
        assert transaction.changelog_topic_partition
        producer.send_all(*transaction.changelog_topic_partition, changed.items(), headers)

    def write(
        self, cache: PartitionTransactionCache, changelog_offset: int | None, batch: Any = None
    ) -> None:
        """Called by Quix once the checkpoint is committed."""
        super().write(cache, changelog_offset, _batch(self._changed | {_DIFFERENCE: None}))
        self._changed, self._before = {}, {}

    def scrub(self) -> bool:
        """Start to rewrite the files, if text has been forgotten since that was last done."""
        if self._scrubbing and self._scrubbing.is_alive():
            return False
        asked = self._entries.get(_PREFIX + SCRUBS)
        if asked is None or asked == self._entries.get(_SCRUBBED):
            return False
        self._scrubbing = threading.Thread(target=self._scrub, args=[asked], daemon=True)
        self._scrubbing.start()
        return True

    def _scrub(self, asked: bytes) -> None:
        try:
            rewrite_files(map(self.get_or_create_column_family, self.list_column_families()))
            if not self.closed:  # which cuts the work short, with no error
                self._entries.put(_SCRUBBED, asked)
        except Exception as error:  # rocksdict raises nothing narrower
            log.warning("forgotten text may still be in a partition's files: %s", error)

    def close(self) -> None:
        """Called by Quix when the partition goes to another worker, and at the end."""
        self.closed = True
        if self._scrubbing and self._scrubbing.is_alive():
            with suppress(Exception):
                self._entries.cancel_all_background(True)
            self._scrubbing.join()
        super().close()  # type: ignore[no-untyped-call]

    def recover_from_changelog_message(
        self, key: bytes, value: bytes | None, cf_name: str, offset: int, ttl_stamped: bool = False
    ) -> None:
        """Called by Quix for each committed record of a restore."""
        old = self._entries.get(key)
        if key == _CHECKSUM:
            gained = int(old or 0) - int(value or 0)
        else:
            gained = _crcs([key], [value]) - _crcs([key], [old])
        batch = _batch({key: value, _DIFFERENCE: b"%d" % (self._number(_DIFFERENCE) + gained)})
        super().write(PartitionTransactionCache(), offset, batch)


def _crcs(keys: Collection[bytes], values: Iterable[bytes | None]) -> int:
    """The sum of the CRCs of those entries that the checksum covers."""
    covered = [value if value and value[:1] == _COVERED else b"" for value in values]
    return sum(map(crc32, filter(None, covered), map(crc32, compress(keys, covered))))


def _batch(entries: dict[bytes, bytes | None]) -> WriteBatch:
    batch = WriteBatch(raw_mode=True)
    for key, value in entries.items():
        if value is None:
            batch.delete(key)
        else:
            batch.put(key, value)
    return batch


class JoinStates(RocksDBStore):
    """The states of a worker's partitions. It takes the place of a dataframe's default store."""

    before_restore: Callable[[], None]
    """Called when a partition is assigned, before Quix reads its changelog."""

    def __init__(self, dataframe: StreamingDataFrame, folder: Path, changelog: str) -> None:
        """`folder` is Quix's for the consumer group."""
        self.topic, self._context = dataframe.stream_id, dataframe.processing_context
        super().__init__(_STORE, self.topic, str(folder))
        self._folder, self._changelog = folder / _STORE / self.topic, changelog
        self.consumer = self._context.consumer
        """The member of the workers' group."""
        dataframe.register_store()
        self._context.state_manager.stores[self.topic][_STORE] = self

    def create_new_partition(self, partition: int) -> PartitionState:
        self.before_restore()
        changelog = ChangelogProducer(self._changelog, partition, self._context.producer)
        return PartitionState(str(self._folder / str(partition)), STORE_OPTIONS, changelog)

    def __getitem__(self, partition: int) -> PartitionState:
        return cast(PartitionState, self.partitions[partition])

    @property
    def assigned(self) -> set[int]:
        """This worker's partitions."""
        return set(self.partitions)

    def between_records(self, task: Callable[[], None]) -> None:
        """Have Quix run a task after each poll, except during a restore."""
        self._context.dataframe_registry.register_periodic_task(task)

    def publish(self, partition: int, offset: int, producer: OrderedProducer) -> None:
        """Add to the checkpoint a partition's writes, which end with the record at `offset`."""
        transaction = self._context.checkpoint.get_store_transaction(self.topic, partition)
        self[partition].publish(transaction, producer, {self.topic: offset})

    def scrub(self) -> None:
        """Clear forgotten text from the files, and with it those of partitions that have moved."""
        if [partition for partition in self.partitions if self[partition].scrub()]:
            for folder in self._folder.iterdir():
                if folder.name.isdigit() and int(folder.name) not in self.partitions:
                    shutil.rmtree(folder)


def last_checkpoint(settings: Settings, changelog: str, partition: int) -> int | None:
    """The last offset of the keyed topic that a whole checkpoint in the changelog covers."""
    reading = {"enable.partition.eof": True, "enable.auto.commit": False}
    with closing(ck.Consumer(settings | reading)) as consumer:
        low, end = consumer.get_watermark_offsets(ck.TopicPartition(changelog, partition), _TIMEOUT)
        while end > low:  # backwards, a stretch at a time
            start, last = max(low, end - 10_000), None
            consumer.assign([ck.TopicPartition(changelog, partition, start)])
            for record in _records_before(consumer, end):
                # The checksum ends each checkpoint. Data format 1 had none, but stopped cleanly.
                if record.key() == _CHECKSUM or (record.value() or _COVERED)[:1] != _COVERED:
                    last = dict(record.headers())[CHANGELOG_PROCESSED_OFFSETS_MESSAGE_HEADER]
            if last is not None:
                return int(max(json.loads(last).values()))
            end = start
    return None


def _records_before(consumer: ck.Consumer, end: int) -> Iterable[Any]:
    while (record := consumer.poll(_TIMEOUT)) is not None:
        if (error := record.error()) and error.code() != ck.KafkaError._PARTITION_EOF:
            raise ck.KafkaException(error)
        if error or record.offset() >= end:
            return
        yield record
    raise RestartError("the brokers do not answer")
