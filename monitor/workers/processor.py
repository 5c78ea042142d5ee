"""The callbacks through which Quix drives a worker's router and shards."""

import logging
import time
from collections import defaultdict
from typing import Any, cast

import msgspec
from confluent_kafka import Message
from quixstreams.models import Topic
from quixstreams.processing import ProcessingContext
from quixstreams.sinks import BaseSink

from monitor.clock import MAX_STEP
from monitor.config.schema import Config
from monitor.config.sources import KafkaConfig
from monitor.errors import ConfigError, quoted
from monitor.sources.kafka import TopicPartition, report_loss, table_of
from monitor.sources.kafka.dead_letters import DeadLetters
from monitor.workers import repartition_messages
from monitor.workers.change_message import ChangeMessage, Stream
from monitor.workers.continuity import ContinuityCheck, RestartError
from monitor.workers.partition_state import PartitionState
from monitor.workers.producer import OrderedProducer
from monitor.workers.repartition_messages import RepartitionMessage
from monitor.workers.router import Router
from monitor.workers.shard import Shard

log = logging.getLogger("evalmon")
_TOPIC_ID = b"t"


class Processor(BaseSink):
    """Routes input records and joins repartitioned ones.

    It is a sink because Quix flushes those before it commits state and offsets.
    `lease` is how long the worker may be out of touch and still be sure of its partitions.
    """

    def __init__(
        self,
        config: Config,
        source: KafkaConfig,
        topics: tuple[Topic, Topic],
        context: ProcessingContext,
        continuity: ContinuityCheck,
        producer: OrderedProducer,
        dead_letters: DeadLetters,
        lease: float,
    ) -> None:
        super().__init__(on_client_connect_success=lambda: None)
        self._config, self._context, self._continuity = config, context, continuity
        self._producer, self._dead_letters, self._lease = producer, dead_letters, lease
        self._keyed, self._changes = (topic.name for topic in topics)
        keyed, self._outputs = (topic.broker_config.num_partitions or 1 for topic in topics)
        self._router = Router(config, keyed)
        self._shards = [Shard(source.group, self._keyed, number) for number in range(keyed)]
        self._group, self._next_tick = source.group, 0.0
        self._own: set[int] = set()
        self._overdue: set[int] = set()
        # Since the last checkpoint: the input, and each joined partition's last offset.
        self._held: dict[TopicPartition, list[Any]] = defaultdict(list)
        self._joined: dict[int, int] = {}
        self._joining_since: float | None = None

    def add(self, *_: Any, **__: Any) -> None:
        """Unused: records come to `take`."""

    def take(self, part: TopicPartition, records: list[Any]) -> None:
        """Hold input records until the checkpoint, or join those of the keyed topic."""
        if part[0] != self._keyed:
            self._held[part] += records
            return
        self._continuity.missed(part, list(map(Message.offset, records)))  # a shard reports a loss
        if part[1] not in self._joined:
            self._check_state(part[1])
        self._joining_since = self._joining_since or time.monotonic()
        for record in records:
            self._join(part[1], record.offset(), record.value())

    def _state(self, partition: int) -> PartitionState:
        store = self._context.state_manager.get_store(self._keyed)
        return cast(PartitionState, store.partitions[partition])

    def _join(self, partition: int, offset: int, value: bytes | None) -> None:
        try:
            record = repartition_messages.decode(value or b"")
        except (msgspec.DecodeError, UnicodeError) as error:
            text = "%s[%d] offset %d is not a worker's record, and is skipped: %s"
            log.error(text, self._keyed, partition, offset, error)
            record = repartition_messages.Tick(0, {})
        shard, self._joined[partition] = self._shards[partition], offset
        for message in shard.take(record, offset, self._state(partition)):
            self._publish(message)
        if shard.overdue:
            self._overdue.add(partition)

    def _publish(self, message: ChangeMessage) -> None:
        partition, encoded = message.stream.partition, repartition_messages.encode(message)
        self._producer.send(self._changes, partition % self._outputs, b"%d" % partition, encoded)

    def _check_state(self, partition: int) -> None:
        state = self._state(partition)
        if state.damaged:
            text = "the state restored for %s[%d] fails its checksum: some ids may be miscounted"
            log.error(text, self._keyed, partition)
            # In a stream of its own, since the partition's must be the same from every owner.
            stream = Stream(self._group, partition, now := time.time())
            self._publish(ChangeMessage(stream, (0, 0), None, now, 0, 0, "", damaged=True))
            self._producer.flush(self._lease)
        # State and changes name offsets of the keyed topic, which mean nothing in another.
        own = self._continuity.topic_ids.get(self._keyed, "").encode()
        if not (stored := state.get_many([_TOPIC_ID])[0]) and own:
            state.put_many([(_TOPIC_ID, own)])
        elif own and stored != own:
            raise ConfigError(
                f"the topic {quoted(self._keyed)} was recreated, or this is another cluster: "
                "start the workers with a new `group` and new data directories"
            )

    def send_ticks(self) -> None:
        """Send the time to this worker's partitions, so that ids expire even with no traffic."""
        now = time.time()
        if time.monotonic() >= self._next_tick:
            self._next_tick = time.monotonic() + min(self._config.evaluation_interval, MAX_STEP / 4)
            own = {
                p.partition for p in self._context.consumer.assignment() if p.topic == self._keyed
            }
            if own and own != self._own:
                log.info("this worker has these partitions of %s: %s", self._keyed, sorted(own))
            self._own = own
            self._overdue |= own
        for partition in self._context.state_manager.get_store(self._keyed).partitions:
            self._state(partition).scrub()
        while self._overdue:
            self._send(self._overdue.pop(), self._router.tick(now))

    def flush(self) -> None:
        """Route the input that is held, and wait until the brokers have all output and state."""
        self._continuity.check_topics()
        while self._held:
            self._route(*self._held.popitem())
        self._dead_letters.flush(1)
        self._wait_for_brokers()
        for partition, offset in self._joined.items():
            transaction = self._context.checkpoint.get_store_transaction(self._keyed, partition)
            self._state(partition).publish(transaction, self._producer, {self._keyed: offset})
        self._wait_for_brokers()
        self._joined, self._joining_since = {}, None

    def _wait_for_brokers(self) -> None:
        if not self._producer.flush(self._lease):
            raise RestartError("the brokers do not answer")
        # This checkpoint's state would go to the changelog, over a new owner's.
        if self._joining_since and time.monotonic() - self._joining_since > self._lease:
            raise RestartError("this worker was stalled, and may have lost its partitions")

    def _send(self, partition: int, record: RepartitionMessage) -> None:
        encoded = repartition_messages.encode(record)
        self._producer.send(self._keyed, partition, repartition_messages.KEY, encoded)

    def _route(self, part: TopicPartition, records: list[Any]) -> None:
        offsets, now = list(map(Message.offset, records)), time.time()
        start, lost = self._continuity.missed(part, offsets)
        if None in (values := list(map(Message.value, records))):  # tombstones
            records = [record for record in records if record.value() is not None]
            offsets, values = [r.offset() for r in records], [r.value() for r in records]
        table = table_of(values, [record.timestamp()[1] for record in records], self._config)
        sent, errors = self._router.route(table, part, offsets, now)
        if lost:
            report_loss(part, start, lost)
            sent.insert(0, self._router.loss(part, start, lost, now))
        for partition, message in sent:
            message.topic_id = self._continuity.topic_ids.get(part[0], "")
            self._send(partition, message)
        bad = [(records[row], errors.fault(row)) for row in errors.rejected().tolist()]
        self._dead_letters.report(
            [((*part, r.offset()), (r.key(), r.value(), r.headers()), e) for r, e in bad]
        )
