"""Quix's application, taking records a batch at a time.

Quix builds a row and a context for each record, which costs more than the join. This extends its
internals, and is why its version is pinned. Assignment, checkpoints and restores are still Quix's.
"""

from collections.abc import Callable
from functools import partial
from itertools import groupby, islice
from typing import Any

import confluent_kafka as ck
from quixstreams import Application
from quixstreams.state.rocksdb import store

from monitor.sources.kafka import TopicPartition
from monitor.workers.continuity import RestartError
from monitor.workers.partition_state import PartitionState

# Quix has no setting for this.
store.RocksDBStorePartition = PartitionState  # type: ignore[attr-defined]
_WAIT, _POLL_RECORDS, _CHECKPOINT_RECORDS = 0.05, 5000, 50_000


class BatchApplication(Application):
    """Gives `on_records` each run of one partition's records. Dataframes only name the topics."""

    on_records: Callable[[TopicPartition, list[Any]], None]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._polled: list[Any] = []
        self._lost, self._checkpoint, self._records = False, object(), 0

    def _process_message(self, dataframe_composed: object) -> None:
        # Not `consume`: it could return records from before a rebalance that it had served.
        poll = self._consumer._consumer.poll
        if (first := poll(_WAIT)) is not None:
            self._polled.append(first)
            self._polled.extend(islice(iter(partial(poll, 0), None), _POLL_RECORDS))
        records, self._polled = self._polled, []
        if self._lost:
            raise RestartError("this worker was out of touch, and may have lost its partitions")
        for failed in filter(ck.Message.error, records):
            raise ck.KafkaException(failed.error())
        context = self._processing_context
        for topic, of_topic in groupby(records, ck.Message.topic):
            for partition, run in groupby(of_topic, ck.Message.partition):
                self.on_records((topic, partition), own := list(run))
                context.store_offset(topic, partition, own[-1].offset())
        self._records = len(records) + self._records * (context.checkpoint is self._checkpoint)
        self._checkpoint = context.checkpoint
        if self._records >= _CHECKPOINT_RECORDS:
            context.commit_checkpoint(force=True)

    def _on_revoke(self, consumer: Any, partitions: Any) -> None:
        self._polled.clear()  # the next owner reads these again
        super()._on_revoke(consumer, partitions)

    def _on_lost(self, consumer: Any, partitions: Any) -> None:
        self._lost = True  # Quix would go on, and write the old checkpoint to the changelog
        super()._on_lost(consumer, partitions)
