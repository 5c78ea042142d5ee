"""The router and the shards, as Quix calls them."""

import logging
import time
from collections import defaultdict
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import TopicPartition
from quixstreams import message_context
from quixstreams.kafka.consumer import BaseConsumer
from quixstreams.models import Topic
from quixstreams.sinks import BaseSink

from monitor.config.schema import Config
from monitor.config.sources import KafkaConfig
from monitor.sources.kafka import Place, report_loss, table_of
from monitor.sources.kafka_poison import DeadLetters, Poison
from monitor.workers import repartition_messages
from monitor.workers.outbox import Outbox
from monitor.workers.repartition_messages import RepartitionMessage
from monitor.workers.router import Router
from monitor.workers.shard import Shard
from monitor.workers.store import State

log = logging.getLogger("evalmon")
# Quix keeps state by message key. With one key, a parcel reaches all of its partition's ids.
_KEY = b"j"
_TIMEOUT = 30


class Interrupted(Exception):  # noqa: N818
    """The worker must start again from its last checkpoint."""


class Steps(BaseSink):
    """A sink, because Quix flushes those before it commits state and offsets.

    `lease` is how long the worker may be out of touch and still be sure of its partitions.
    """

    def __init__(
        self,
        config: Config,
        source: KafkaConfig,
        topics: tuple[Topic, Topic],
        consumer: BaseConsumer,
        outbox: Outbox,
        letters: DeadLetters,
        lease: float,
    ) -> None:
        super().__init__(on_client_connect_success=lambda: None)
        self._config, self._consumer = config, consumer
        self._outbox, self._letters, self._lease = outbox, letters, lease
        self._keyed, self._changes = (topic.name for topic in topics)
        keyed, self._lanes = (topic.broker_config.num_partitions or 1 for topic in topics)
        self._router = Router(config, keyed)
        self._waiting: dict[Place, list[tuple[Any, ...]]] = defaultdict(list)
        self._routed: dict[Place, int] = {}
        self._shards = [Shard(source.group, self._keyed, number) for number in range(keyed)]
        self._next_tick = 0.0
        self._own: set[int] = set()
        self._overdue: set[int] = set()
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
        """Hold an input record until the checkpoint: validation is quick only in batches."""
        self._waiting[topic, partition].append((offset, key, value, headers, timestamp))

    def join(self, value: bytes | None, state: State) -> None:
        """Apply a record of the keyed topic."""
        context = message_context()
        partition, offset = context.partition, context.offset
        try:
            parcel = repartition_messages.decode(value or b"")
        except (msgspec.DecodeError, UnicodeError) as error:
            text = "%s[%d] offset %d is not a worker's record, and is skipped: %s"
            log.error(text, self._keyed, partition, offset, error)
            parcel = repartition_messages.Tick(0, {})
        self._joining_since = self._joining_since or time.monotonic()
        shard = self._shards[partition]
        for news in shard.take(parcel, offset, state):
            lane = partition % self._lanes
            self._outbox.send(
                self._changes, lane, b"%d" % partition, repartition_messages.encode(news)
            )
        if shard.overdue:
            self._overdue.add(partition)

    def turn(self) -> None:
        """Between records: tell the time to this worker's partitions, when they need it."""
        now = time.time()
        if now >= self._next_tick:
            self._next_tick = now + self._config.evaluation_interval
            own = {p.partition for p in self._consumer.assignment() if p.topic == self._keyed}
            if own and own != self._own:
                log.info("this worker has these partitions of %s: %s", self._keyed, sorted(own))
            self._own = own
            self._overdue |= own
        while self._overdue:
            self._send(self._overdue.pop(), self._router.tick(now))

    def flush(self) -> None:
        """Route what is held, and see everything safely sent."""
        waiting, self._waiting = self._waiting, defaultdict(list)
        since, self._joining_since = self._joining_since, None
        for place, records in waiting.items():
            self._route(place, records)
        self._letters.flush(1)
        if not self._outbox.flush(self._lease):
            raise Interrupted("the brokers do not answer")
        # Quix would write this checkpoint's state to the changelog, over a new owner's.
        if since and time.monotonic() - since > self._lease:
            raise Interrupted("this worker was stalled, and may have lost its partitions")

    def _send(self, partition: int, parcel: RepartitionMessage) -> None:
        self._outbox.send(self._keyed, partition, _KEY, repartition_messages.encode(parcel))

    def _route(self, place: Place, records: list[tuple[Any, ...]]) -> None:
        offsets, _, values, _, stamps = zip(*records, strict=True)
        now = time.time()
        self._check_for_loss(place, offsets, now)
        table = table_of(values, stamps, self._config)
        sent, row_errors = self._router.route(table, place, offsets, now)
        for partition, parcel in sent:
            self._send(partition, parcel)
        poison = []
        for row in row_errors.rejected().tolist():
            offset, key, value, headers, _ = records[row]
            poison.append(Poison(*place, offset, key, value, headers, row_errors.fault(row)))
        self._letters.report(poison)

    def _check_for_loss(self, place: Place, offsets: tuple[int, ...], now: float) -> None:
        """Transactions and compaction leave gaps too. A loss is a gap before the log's start."""
        unbroken = self._routed.get(place) == offsets[-1] + 1 - len(offsets)
        self._routed[place] = offsets[-1] + 1
        if unbroken:
            return
        start = self._consumer.committed([TopicPartition(*place)], _TIMEOUT)[0].offset
        start = offsets[0] if start < 0 else start
        if offsets[-1] + 1 - start > len(offsets):
            low, _ = self._consumer.get_watermark_offsets(TopicPartition(*place), _TIMEOUT)
            end = min(low, offsets[-1])
            if (lost := end - start - int(np.searchsorted(offsets, end))) > 0:
                report_loss(place, start, lost)
                self._send(*self._router.loss(place, start, lost, now))
