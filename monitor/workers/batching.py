"""Quix's application, taking records a batch at a time.

Quix builds a row and a context for each record, which costs more than the join. This extends its
internals, and is why its version is pinned. Assignment, checkpoints and restores are still Quix's.
"""

import time
from collections.abc import Callable
from itertools import groupby
from typing import Any

import confluent_kafka as ck
from quixstreams import Application
from quixstreams.state.rocksdb import store

from monitor.sources.kafka import TopicPartition
from monitor.workers.continuity import RestartError
from monitor.workers.partition_state import PartitionState

# Quix has no setting for this.
store.RocksDBStorePartition = PartitionState  # type: ignore[attr-defined]
_WAIT, _CHECKPOINT_RECORDS = 0.05, 50_000
_POLL_BYTES, _RECORD_BYTES = 1 << 20, 50


class BatchApplication(Application):
    """Gives `on_records` each run of one partition's records. Dataframes only name the topics."""

    on_records: Callable[[TopicPartition, list[Any]], None]
    keyed_topic: str

    def __init__(self, *arguments: Any, idle_interval: float, **options: Any) -> None:
        """With no backlog, a checkpoint comes after `idle_interval`, before `commit_interval`."""
        super().__init__(*arguments, **options)
        self._polled: list[Any] = []
        self._idle_interval, self._lost = idle_interval, False
        self._checkpoint, self._began, self._records = object(), 0.0, 0

    def _poll(self) -> bool:
        """Fill `_polled`, and say whether more is waiting."""
        # Not `consume`: it could return records from before a rebalance that it had served.
        poll, wait, size = self._consumer._consumer.poll, _WAIT, 0
        # One record of the keyed topic can hold thousands of events, so bytes measure the work.
        while size < _POLL_BYTES:
            if (record := poll(wait)) is None:
                return False
            self._polled.append(record)
            wait, size = 0, size + len(record) + _RECORD_BYTES
        return True

    def _process_message(self, dataframe_composed: object) -> None:
        backlog = self._poll()
        records, self._polled = self._polled, []
        if self._lost:
            raise RestartError("this worker was out of touch, and may have lost its partitions")
        for failed in filter(ck.Message.error, records):
            raise ck.KafkaException(failed.error())
        for topic, of_topic in groupby(records, ck.Message.topic):
            for partition, run in groupby(of_topic, ck.Message.partition):
                # A checkpoint must be able to come after any keyed record, to keep to the lease.
                for own in ([r] for r in run) if topic == self.keyed_topic else [list(run)]:
                    self._take((topic, partition), own)
        if not backlog and time.monotonic() - self._began >= self._idle_interval:
            self._processing_context.commit_checkpoint(force=True)

    def _take(self, part: TopicPartition, records: list[Any]) -> None:
        context = self._processing_context
        if context.checkpoint is not self._checkpoint:
            self._checkpoint, self._began, self._records = context.checkpoint, time.monotonic(), 0
        self.on_records(part, records)
        context.store_offset(*part, records[-1].offset())
        self._records += len(records)
        context.commit_checkpoint(force=self._records >= _CHECKPOINT_RECORDS)

    def _on_revoke(self, consumer: Any, partitions: Any) -> None:
        self._polled.clear()  # the next owner reads these again
        super()._on_revoke(consumer, partitions)

    def _on_lost(self, consumer: Any, partitions: Any) -> None:
        self._lost = True  # Quix would go on, and write the old checkpoint to the changelog
        super()._on_lost(consumer, partitions)
