"""A look at the brokers every few seconds: are they there, and how much is unread?"""

import logging
import time
from collections.abc import Mapping, Sequence

from confluent_kafka import Consumer, KafkaException, TopicPartition

from monitor.config.sources import KafkaConfig
from monitor.sources.kafka import ErrorCounter, Place, Settings
from monitor.sources.kafka_backlog import Backlog

log = logging.getLogger("evalmon")
_TIMEOUT = 5.0


class LagMonitor:
    """Has connections of its own, so that a look never waits behind a fetch, nor holds one up.

    Any thread may read the attributes: each is replaced, never changed.
    """

    def __init__(self, source: KafkaConfig, settings: Settings, trouble: ErrorCounter) -> None:
        self._source, self._trouble = source, trouble
        self.topics = [source.changes_topic] if source.changes_topic else source.topics
        """What `serve` itself reads."""
        self.places: Sequence[Place] = ()
        self.up = False
        self.lag: Mapping[Place, int] = {}
        self.backlog = Backlog(time.monotonic())
        self._committed: Mapping[Place, int] = {}
        settings = settings | {"enable.auto.commit": False, "error_cb": trouble}
        self._own = Consumer(settings | {"group.id": source.group})
        self._workers = None
        if source.changes_topic:
            self._workers = Consumer(settings | {"group.id": source.worker_group})

    def look(self, counted: Mapping[Place, int]) -> None:
        """Refresh the attributes. `counted` is how far `serve` has got, and may move meanwhile."""
        try:
            self.places = self._partitions(self.topics)
            positions = self._of_workers(self._workers) if self._workers is not None else {}
            bounds = {
                place: self._own.get_watermark_offsets(TopicPartition(*place), _TIMEOUT)
                for place in (*self.places, *positions)
            }
            self._commit(own := dict(counted))
        except KafkaException as error:
            self._trouble(error.args[0])
            self.backlog.interrupt()
            self.up = False
        else:
            positions |= own
            read = {p: max(low, positions.get(p, low)) for p, (low, _) in bounds.items()}
            ends = {place: high for place, (_, high) in bounds.items()}
            self.lag = {place: max(0, end - read[place]) for place, end in ends.items()}
            self.backlog.update(read, ends, time.monotonic())
            if not self.up:
                log.info("Kafka source %r has reached its brokers", self._source.group)
            self.up = True
        for consumer in (self._own, self._workers):
            if consumer is not None:
                consumer.poll(0)  # serves the callbacks

    def _partitions(self, topics: Sequence[str]) -> list[Place]:
        places = []
        for topic in topics:
            found = self._own.list_topics(topic, _TIMEOUT).topics[topic]
            if found.error is not None:
                self._trouble(found.error, topic)
            places += [(topic, number) for number in found.partitions]
        return places

    def _of_workers(self, group: Consumer) -> dict[Place, int]:
        """Asked of the brokers and not of the workers, so that it shows when they have stopped."""
        places = self._partitions([*self._source.topics, self._source.keyed_topic])
        found = group.committed([TopicPartition(*p) for p in places], _TIMEOUT) if places else ()
        return {(place.topic, place.partition): place.offset for place in found}

    def _commit(self, counted: Mapping[Place, int]) -> None:
        """Tell the brokers, for the sake of tools that show lag. Nothing reads this back."""
        offsets = [TopicPartition(*p, counted[p]) for p in self.places if p in counted]
        if offsets and counted != self._committed:
            self._own.commit(offsets=offsets)
            self._committed = counted

    def close(self) -> None:
        """Disconnect."""
        for consumer in (self._own, self._workers):
            if consumer is not None:
                consumer.close()
