"""The Quix sink that joins the records of the keyed topic, and publishes the changes."""

import logging
import time
from typing import Any

import msgspec
from quixstreams.sinks import BaseSink

from monitor.config.sections.sources import KafkaConfig
from monitor.runners.workers.continuity import ContinuityCheck
from monitor.runners.workers.messages import repartition_messages
from monitor.runners.workers.messages.change_message import ChangeMessage, Stream
from monitor.runners.workers.producer import OrderedProducer
from monitor.runners.workers.quix_internals import JoinStates, PartitionState
from monitor.runners.workers.restart import RestartError
from monitor.runners.workers.shard import Shard, next_offset

log = logging.getLogger("evalmon")


class Processor(BaseSink):
    """Passes each record to its partition's shard, and publishes the shard's messages.

    It is a sink because Quix flushes sinks before it commits state and offsets.
    """

    def __init__(
        self,
        source: KafkaConfig,
        states: JoinStates,
        continuity: ContinuityCheck,
        producer: OrderedProducer,
        changes_partitions: int,
    ) -> None:
        super().__init__(on_client_connect_success=lambda: None)
        self._source, self._states, self._continuity = source, states, continuity
        self._producer, self._changes_partitions = producer, changes_partitions
        self._shards: dict[int, Shard] = {}
        self.records = 0
        """How many records have been joined."""
        self.overdue: set[int] = set()
        """The partitions that need another tick, to settle more ids."""
        # Since the last checkpoint: the state of each partition that has had records.
        self._in_use: dict[int, PartitionState] = {}
        self._joining_since: float | None = None

    def add(
        self,
        value: Any,
        key: Any,
        timestamp: int,
        headers: Any,
        topic: str,
        partition: int,
        offset: int,
    ) -> None:
        """Join one record, which holds a batch of events."""
        self._check_ownership(self._in_use)
        state, first = self._states[partition], partition not in self._in_use
        if first:
            self._continuity.check_state(state)
        self._continuity.check_offset(partition, offset, next_offset(state), committed=first)
        if first and state.damaged:
            self._report_damage(partition)
        self._in_use[partition] = state
        self._joining_since = self._joining_since or time.monotonic()
        try:
            record = repartition_messages.decode(value or b"")
        except (msgspec.DecodeError, UnicodeError) as error:
            text = "%s[%d] offset %d is not a worker's record, and is skipped: %s"
            log.error(text, topic, partition, offset, error)
            record = repartition_messages.Tick(0, {})
        shard = self._shards.setdefault(partition, Shard(self._source.group, topic, partition))
        for message in shard.take(record, offset, state):
            self._publish(message)
        if shard.overdue:
            self.overdue.add(partition)
        self.records += 1

    def _publish(self, message: ChangeMessage) -> None:
        partition, encoded = message.stream.partition, repartition_messages.encode(message)
        topic = self._source.changes_topic or ""
        self._producer.send(topic, partition % self._changes_partitions, encoded, b"%d" % partition)

    def _report_damage(self, partition: int) -> None:
        text = "the state restored for %s[%d] fails its checksum: some ids may be miscounted"
        log.error(text, self._source.keyed_topic, partition)
        # The report starts a separate stream, because the partition's stream must be the same
        # whichever worker publishes it.
        stream = Stream(self._source.group, partition, now := time.time())
        self._publish(ChangeMessage(stream, (0, 0), None, now, 0, 0, "", damaged=True))
        self._producer.wait_for_brokers()

    def flush(self) -> None:
        """Wait until the brokers have all the changes, and then all the state."""
        # Quix drops the checkpoint, and may go on, if this fails during a rebalance.
        in_use, self._in_use = self._in_use, {}
        since, self._joining_since = self._joining_since, None

        def wait_for_brokers() -> None:
            self._producer.wait_for_brokers()
            self._check_ownership(in_use)
            # This checkpoint's state would go to the changelog, over a new owner's.
            if since and time.monotonic() - since > self._producer.patience:
                raise RestartError("this worker was stalled, and may have lost its partitions")

        self._continuity.check_topic()
        wait_for_brokers()
        for partition, state in in_use.items():
            self._states.publish(partition, next_offset(state) - 1, self._producer)
        wait_for_brokers()

    def _check_ownership(self, in_use: dict[int, PartitionState]) -> None:
        """Restart if partitions were lost. Quix closes their state but keeps the checkpoint."""
        if any(state.closed for state in in_use.values()):
            raise RestartError("this worker was out of touch, and may have lost its partitions")
