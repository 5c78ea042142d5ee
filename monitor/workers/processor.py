"""The callbacks through which Quix drives a worker's router and shards."""

import logging
import time

import msgspec
from quixstreams import message_context
from quixstreams.kafka.consumer import BaseConsumer
from quixstreams.models import Topic
from quixstreams.sinks import BatchingSink, SinkBatch

from monitor.clock import MAX_STEP
from monitor.config.schema import Config
from monitor.config.sources import KafkaConfig
from monitor.errors import ConfigError, quoted
from monitor.sources.kafka import report_loss, table_of
from monitor.sources.kafka.dead_letters import DeadLetters
from monitor.workers import repartition_messages
from monitor.workers.continuity import ContinuityCheck, RestartError
from monitor.workers.producer import OrderedProducer
from monitor.workers.repartition_messages import RepartitionMessage
from monitor.workers.router import Router
from monitor.workers.shard import Shard
from monitor.workers.store import State

log = logging.getLogger("evalmon")
# Quix keeps state by message key. With one key, a record reaches all of its partition's ids.
_KEY = b"j"
_TOPIC_ID = b"t"


class Processor(BatchingSink):
    """Routes input records and joins repartitioned ones.

    It is a sink because Quix flushes those before it commits state and offsets.
    `lease` is how long the worker may be out of touch and still be sure of its partitions.
    """

    def __init__(
        self,
        config: Config,
        source: KafkaConfig,
        topics: tuple[Topic, Topic],
        consumer: BaseConsumer,
        continuity: ContinuityCheck,
        producer: OrderedProducer,
        dead_letters: DeadLetters,
        lease: float,
    ) -> None:
        super().__init__(on_client_connect_success=lambda: None)
        self._config, self._consumer, self._continuity = config, consumer, continuity
        self._producer, self._dead_letters, self._lease = producer, dead_letters, lease
        self._keyed, self._changes = (topic.name for topic in topics)
        keyed, self._outputs = (topic.broker_config.num_partitions or 1 for topic in topics)
        self._router = Router(config, keyed)
        self._shards = [Shard(source.group, self._keyed, number) for number in range(keyed)]
        self._next_tick = 0.0
        self._own: set[int] = set()
        self._overdue: set[int] = set()
        self._joining_since: float | None = None

    def join(self, value: bytes | None, state: State) -> None:
        """Apply a record of the keyed topic."""
        context = message_context()
        partition, offset = context.partition, context.offset
        self._continuity.missed((self._keyed, partition), [offset])  # the shard reports a loss
        self._check_state(state)
        try:
            record = repartition_messages.decode(value or b"")
        except (msgspec.DecodeError, UnicodeError) as error:
            text = "%s[%d] offset %d is not a worker's record, and is skipped: %s"
            log.error(text, self._keyed, partition, offset, error)
            record = repartition_messages.Tick(0, {})
        self._joining_since = self._joining_since or time.monotonic()
        shard = self._shards[partition]
        for message in shard.take(record, offset, state):
            encoded = repartition_messages.encode(message)
            self._producer.send(
                self._changes, partition % self._outputs, b"%d" % partition, encoded
            )
        if shard.overdue:
            self._overdue.add(partition)

    def _check_state(self, state: State) -> None:
        """State and changes name offsets of the keyed topic, which mean nothing in another."""
        own = self._continuity.topic_ids.get(self._keyed, "").encode()
        if not (stored := state.get_bytes(_TOPIC_ID)) and own:
            state.set_bytes(_TOPIC_ID, own)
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
            own = {p.partition for p in self._consumer.assignment() if p.topic == self._keyed}
            if own and own != self._own:
                log.info("this worker has these partitions of %s: %s", self._keyed, sorted(own))
            self._own = own
            self._overdue |= own
        while self._overdue:
            self._send(self._overdue.pop(), self._router.tick(now))

    def flush(self) -> None:
        """Route the input records that are held, and wait until the brokers have all output."""
        since, self._joining_since = self._joining_since, None
        self._continuity.check_topics()
        super().flush()  # type: ignore[no-untyped-call]
        self._dead_letters.flush(1)
        if not self._producer.flush(self._lease):
            raise RestartError("the brokers do not answer")
        # Quix would write this checkpoint's state to the changelog, over a new owner's.
        if since and time.monotonic() - since > self._lease:
            raise RestartError("this worker was stalled, and may have lost its partitions")

    def _send(self, partition: int, record: RepartitionMessage) -> None:
        self._producer.send(self._keyed, partition, _KEY, repartition_messages.encode(record))

    def write(self, batch: SinkBatch) -> None:
        """Route one partition's records since the last checkpoint."""
        part, records, now = (batch.topic, batch.partition), list(batch), time.time()
        start, lost = self._continuity.missed(part, [record.offset for record in records])
        records = [record for record in records if record.value is not None]  # not tombstones
        table = table_of([r.value for r in records], [r.timestamp for r in records], self._config)
        sent, errors = self._router.route(table, part, [r.offset for r in records], now)
        if lost:
            report_loss(part, start, lost)
            sent.insert(0, self._router.loss(part, start, lost, now))
        for partition, message in sent:
            message.topic_id = self._continuity.topic_ids.get(batch.topic, "")
            self._send(partition, message)
        bad = [(records[row], errors.fault(row)) for row in errors.rejected().tolist()]
        self._dead_letters.report(
            [((*part, r.offset), (r.key, r.value, r.headers), e) for r, e in bad]
        )
