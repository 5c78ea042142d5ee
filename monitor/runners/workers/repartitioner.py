"""Reads a worker's share of the input topics, and writes it to the keyed topic.

This step has no state, so it needs no consumer group of its own: each input partition goes with one
partition of the keyed topic, and is read by whichever worker has that. If two workers read it for
a moment, or one reads it again, the shards drop the repeats.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import groupby
from typing import Any
from zlib import crc32

import confluent_kafka as ck
from confluent_kafka.admin import AdminClient
from quixstreams.kafka.consumer import BaseConsumer

from monitor.config.schema import Config
from monitor.config.sections.sources import KafkaConfig
from monitor.runners.sources.kafka import TIMEOUT, KafkaErrors, Settings, TopicPartition, table_of
from monitor.runners.sources.kafka.dead_letters import DeadLetters
from monitor.runners.sources.kafka.position import PartitionPosition, committed_positions
from monitor.runners.sources.kafka.reader import PartitionReader
from monitor.runners.workers.messages.repartition_messages import RepartitionMessage, encode
from monitor.runners.workers.producer import OrderedProducer
from monitor.runners.workers.router import Router

_RECORDS_A_TURN, _RECORDS_A_CALL = 50_000, 2500
_LIST_SECONDS = 5
# Brokers drop old offsets of topics that a group does not subscribe to, even while it is active.
_RECOMMIT_SECONDS = 3600


class Repartitioner:
    """Reads and routes input. It commits the input's offsets through the group's `consumer`."""

    def __init__(
        self,
        config: Config,
        source: KafkaConfig,
        settings: Settings,
        errors: KafkaErrors,
        consumer: BaseConsumer,
        producer: OrderedProducer,
        partitions: int,
    ) -> None:
        self._config, self._source, self._partitions = config, source, partitions
        self._settings, self._errors = settings | {"group.id": source.worker_group}, errors
        self._consumer, self._producer = consumer, producer
        self._admin = AdminClient(settings | {"error_cb": errors})
        self._dead_letters = DeadLetters(settings, source.dead_letter_topic, errors)
        self._router = Router(config, partitions)
        self._reader: PartitionReader | None = None
        self._inputs: list[TopicPartition] = []
        self._share: set[TopicPartition] = set()
        self._committed: dict[TopicPartition, PartitionPosition] = {}
        self._list_at = self._recommit_at = 0.0

    def send_tick(self, partition: int) -> None:
        """Send the time to a partition, so that its ids expire even with no traffic."""
        self._send(partition, self._router.tick(time.time()))

    def take_turn(self, assigned: Collection[int]) -> bool:
        """Route one batch of the input that goes with the `assigned` partitions of the keyed topic.

        Returns whether more input may be waiting.
        """
        try:
            self._follow(assigned)
        except ck.KafkaException as error:
            self._errors(error.args[0])
            return False
        if self._reader is None:
            return False
        batch = self._reader.read(self._share, _RECORDS_A_CALL, _RECORDS_A_TURN)
        positions, now = self._reader.positions, time.time()
        for part, start, lost in batch.losses:
            partition, loss = self._router.loss(part, start, lost, now)
            loss.topic_id = positions[part].topic_id
            self._send(partition, loss)
        for part, records in _by_partition(batch.messages).items():
            self._route(part, positions[part].topic_id, records, now)
        self._dead_letters.flush(1)
        self._commit(dict(positions))
        return batch.full

    def _follow(self, assigned: Collection[int]) -> None:
        """Whenever this worker's share changes, read it from the group's committed positions."""
        if time.monotonic() >= self._list_at:
            self._inputs = list(self._list_inputs())
            self._list_at = time.monotonic() + _LIST_SECONDS
        share = {
            (topic, number)
            for topic, number in self._inputs
            if (crc32(topic.encode()) + number) % self._partitions in assigned
        }
        if share == self._share:
            return
        self.close()
        if share:
            self._committed = committed_positions(self._consumer, share)
            handed_over = self._read_by_serve(share - self._committed.keys())
            self._reader, self._share = PartitionReader(self._settings, self._errors), share
            self._reader.positions = self._committed | handed_over

    def _read_by_serve(self, parts: set[TopicPartition]) -> dict[TopicPartition, PartitionPosition]:
        """How far `serve` had counted some partitions before it was given workers."""
        if not parts:
            return {}
        with closing(ck.Consumer(self._settings | {"group.id": self._source.group})) as consumer:
            return committed_positions(consumer, parts)

    def _list_inputs(self) -> Iterator[TopicPartition]:
        for topic in self._source.topics:
            metadata = self._admin.list_topics(topic, TIMEOUT).topics[topic]
            if metadata.error is not None:
                self._errors(metadata.error, topic)
            # Waiting for a partition that has no leader would hold up the others.
            yield from ((topic, p.id) for p in metadata.partitions.values() if p.leader >= 0)

    def _route(self, part: TopicPartition, topic_id: str, records: list[Any], now: float) -> None:
        offsets = list(map(ck.Message.offset, records))
        values = list(map(ck.Message.value, records))
        table = table_of(values, [record.timestamp()[1] for record in records], self._config)
        addressed, errors = self._router.route(table, part, offsets, now)
        for partition, message in addressed:
            message.topic_id = topic_id
            self._send(partition, message)
        poison = [(records[row], errors.fault(row)) for row in errors.rejected().tolist()]
        self._dead_letters.report(poison)

    def _send(self, partition: int, message: RepartitionMessage) -> None:
        self._producer.send(self._source.keyed_topic, partition, encode(message))

    def _commit(self, positions: dict[TopicPartition, PartitionPosition]) -> None:
        """Commit the reader's positions, which are past transaction markers as well as records."""
        if not positions or (positions == self._committed and time.monotonic() < self._recommit_at):
            return
        self._producer.wait_for_brokers()
        offsets = [position.to_commit() for position in positions.values()]
        try:
            self._consumer.commit(offsets=offsets, asynchronous=False)
        except ck.KafkaException as error:  # as in a rebalance: the next turn tries again
            self._errors(error.args[0], "the input's offsets were not committed")
        else:
            self._committed, self._recommit_at = positions, time.monotonic() + _RECOMMIT_SECONDS

    def close(self) -> None:
        """Stop reading."""
        if self._reader is not None:
            self._reader.close()
        self._reader, self._share = None, set()


def _by_partition(records: list[Any]) -> dict[TopicPartition, list[Any]]:
    grouped: dict[TopicPartition, list[Any]] = defaultdict(list)
    for topic, of_topic in groupby(records, ck.Message.topic):
        for partition, run in groupby(of_topic, ck.Message.partition):
            grouped[topic, partition] += run
    return grouped
