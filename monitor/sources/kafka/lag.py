"""Whether a Kafka source's brokers answer, and how many records are unread."""

import logging
import time
from collections.abc import Mapping, Sequence

import confluent_kafka as ck
from confluent_kafka import Consumer, KafkaException

from monitor.config.sources import KafkaConfig
from monitor.sources.kafka import ErrorCounter, Settings, TopicPartition
from monitor.sources.kafka.backlog import Backlog

log = logging.getLogger("evalmon")
_TIMEOUT = 5.0


class LagMonitor:
    """Has connections of its own, so that a check never waits behind a fetch, nor holds one up.

    Any thread may read the attributes: each is replaced, never changed.
    """

    def __init__(self, source: KafkaConfig, settings: Settings, errors: ErrorCounter) -> None:
        self._source, self._errors = source, errors
        self.topics = [source.changes_topic] if source.changes_topic else source.topics
        """What `serve` itself reads."""
        self.parts: Sequence[TopicPartition] = ()
        self.up = False
        self.lag: Mapping[TopicPartition, int] = {}
        self.backlog = Backlog(time.monotonic())
        self._committed: Mapping[TopicPartition, int] = {}
        settings = settings | {"enable.auto.commit": False, "error_cb": errors}
        self._own = Consumer(settings | {"group.id": source.group})
        self._workers = None
        if source.changes_topic:
            self._workers = Consumer(settings | {"group.id": source.worker_group})

    def check(self, counted: Mapping[TopicPartition, int]) -> None:
        """Refresh the attributes. `counted` is how far `serve` has got, and may move meanwhile."""
        try:
            self.parts = self._partitions(self.topics)
            positions = self._of_workers(self._workers) if self._workers is not None else {}
            bounds = {
                part: self._own.get_watermark_offsets(ck.TopicPartition(*part), _TIMEOUT)
                for part in (*self.parts, *positions)
            }
            self._commit(own := dict(counted))
        except KafkaException as error:
            self._errors(error.args[0])
            self.backlog.interrupt()
            self.up = False
        else:
            positions |= own
            read = {p: max(low, positions.get(p, low)) for p, (low, _) in bounds.items()}
            ends = {part: high for part, (_, high) in bounds.items()}
            self.lag = {part: max(0, end - read[part]) for part, end in ends.items()}
            self.backlog.update(read, ends, time.monotonic())
            if not self.up:
                log.info("Kafka source %r has reached its brokers", self._source.group)
            self.up = True
        for consumer in (self._own, self._workers):
            if consumer is not None:
                consumer.poll(0)  # serves the callbacks

    def _partitions(self, topics: Sequence[str]) -> list[TopicPartition]:
        parts = []
        for topic in topics:
            found = self._own.list_topics(topic, _TIMEOUT).topics[topic]
            if found.error is not None:
                self._errors(found.error, topic)
            parts += [(topic, number) for number in found.partitions]
        return parts

    def _of_workers(self, group: Consumer) -> dict[TopicPartition, int]:
        """Asked of the brokers and not of the workers, so that it shows when they have stopped."""
        parts = self._partitions([*self._source.topics, self._source.keyed_topic])
        found = group.committed([ck.TopicPartition(*p) for p in parts], _TIMEOUT) if parts else ()
        return {(part.topic, part.partition): part.offset for part in found}

    def _commit(self, counted: Mapping[TopicPartition, int]) -> None:
        """Tell the brokers, for the sake of tools that show lag. Nothing reads this back."""
        offsets = [ck.TopicPartition(*p, counted[p]) for p in self.parts if p in counted]
        if offsets and counted != self._committed:
            self._own.commit(offsets=offsets)
            self._committed = counted

    def close(self) -> None:
        """Disconnect."""
        for consumer in (self._own, self._workers):
            if consumer is not None:
                consumer.close()
