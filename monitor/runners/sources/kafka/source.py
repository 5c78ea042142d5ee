"""JSON events on Kafka, as a source."""

import logging
import time
from collections import Counter
from itertools import product

import confluent_kafka as ck

from monitor.config.schema import Config
from monitor.config.sections.sources import KafkaConfig
from monitor.core.storage import codec, keys
from monitor.core.storage.rocks import Database
from monitor.core.storage.store import under
from monitor.engine.durable import DurableEngine
from monitor.output.prometheus import names
from monitor.output.prometheus.series import Series
from monitor.runners.sources.backlog import Backlog
from monitor.runners.sources.kafka import (
    TIMEOUT,
    KafkaErrors,
    Offsets,
    Settings,
    TopicPartition,
    table_of,
)
from monitor.runners.sources.kafka.dead_letters import DeadLetters
from monitor.runners.sources.kafka.position import PartitionPosition, committed_positions
from monitor.runners.sources.kafka.reader import PartitionReader, RecordBatch
from monitor.runners.sources.source import Apply, Health, SourceBatch

log = logging.getLogger("evalmon")


class KafkaSource:
    """Reads every partition of some topics, and stores its offsets with the counts.

    It is up while the brokers answer, and every topic exists and can be read.
    """

    records_at_once = 2500

    def __init__(self, source: KafkaConfig, settings: Settings) -> None:
        self._source, self._errors = source, KafkaErrors("Kafka", source.group)
        self.health, self._backlog = Health(), Backlog(time.monotonic())
        self._key = keys.KAFKA_OFFSETS + source.group.encode()
        # With workers, `serve` reads only their changes, and watches the lag of the other topics.
        self._topics = [source.changes_topic] if source.changes_topic else source.topics
        self._watched = [*source.topics, source.keyed_topic] if source.changes_topic else []
        self._partitions: list[TopicPartition] = []
        self._counted: Offsets = {}
        self._read_by_workers: dict[TopicPartition, PartitionPosition] = {}
        self._reader = PartitionReader(settings | {"group.id": source.group}, self._errors)
        self._dead_letters = DeadLetters(settings, source.dead_letter_topic, self._errors)
        # With connections of its own, a health check never waits behind a fetch, nor holds one up.
        group = source.worker_group if source.changes_topic else source.group
        self._probe = ck.Consumer(settings | {"group.id": group, "error_cb": self._errors})
        decode_errors = [names.KAFKA_POISON, names.KAFKA_LOST, names.KAFKA_RESETS]
        counters = list(product(decode_errors, self._topics + self._watched))
        counters += product([names.KAFKA_RECORDS], self._topics)
        if source.changes_topic:
            counters += [(names.KAFKA_REPEATS, ""), (names.KAFKA_DAMAGED, "")]
        self._totals = Counter(dict.fromkeys(counters, 0))

    def restore(self, database: Database) -> None:
        if stored := database.metadata(self._key):
            positions = codec.decode(stored, list[PartitionPosition])
            self._reader.positions = {(p.topic, p.partition): p for p in positions}
            self._counted = {part: p.offset for part, p in self._reader.positions.items()}
        if not self._source.changes_topic:  # each group's workers have changes of their own
            for stored in under(database, keys.KAFKA_OFFSETS).values():
                self._reader.read_by_others += codec.decode(stored, list[PartitionPosition])

    def poll(self, config: Config) -> SourceBatch | None:
        self._dead_letters.flush(0)
        self._reader.publish(self._counted)
        before = dict(self._reader.positions)
        batch = self._reader.read(self._partitions, self.records_at_once)
        # Stored too, so that the input is not counted again if the workers are taken away.
        self._reader.positions |= {
            part: at for part, at in self._read_by_workers.items() if part[0] in self._source.topics
        }
        if (positions := dict(self._reader.positions)) == before:
            return None

        def committed() -> None:
            poison = [(batch.messages[index], error) for index, error in batch.rejected.items()]
            batch.totals.update((names.KAFKA_POISON, record.topic()) for record, _ in poison)
            self._dead_letters.report(poison)
            self._totals.update(batch.totals)
            self._counted = {part: position.offset for part, position in positions.items()}

        stored = codec.encode(list(positions.values()))
        return SourceBatch({self._key: stored}, self._decode(batch, config), committed)

    def _decode(self, batch: RecordBatch, config: Config) -> Apply:
        """Decode a batch on this thread, and return the function that counts it on the writer's."""
        table = table_of(batch.values, [m.timestamp()[1] for m in batch.messages], config)

        def apply(state: DurableEngine, now: float) -> None:
            errors = state.engine.apply(table, now)
            batch.rejected = {row: errors.fault(row) for row in errors.rejected().tolist()}

        return apply

    def check_health(self) -> None:
        self._probe.poll(0)  # serves the callbacks
        try:
            read, ends = self._progress()
        except ck.KafkaException as error:
            self._errors(error.args[0])
            self._backlog.interrupt()
            up, lag = False, self.health.lag
        else:
            self._backlog.update(read, ends, time.monotonic())
            lag = {part: max(0, end - read[part]) for part, end in ends.items()}
            missing = {*self._topics, *self._watched} - {topic for topic, _ in ends}
            up = not missing and not self._reader.failing.intersection(ends)
        if up and not self.health.up:
            log.info("Kafka source %r is up", self._source.group)
        self.health = Health(up, self._backlog.catching_up(time.monotonic()), lag)

    def _progress(self) -> tuple[Offsets, Offsets]:
        """How far each partition has been counted, and where it ends."""
        parts, with_leader, read, ends = [], [], {}, {}
        for topic in self._topics + self._watched:
            found = self._probe.list_topics(topic, TIMEOUT).topics[topic]
            if found.error is not None:
                self._errors(found.error, topic)
                if found.error.code() == ck.KafkaError.UNKNOWN_TOPIC_OR_PART:
                    self._reader.from_start.add(topic)
            parts += [(topic, number) for number in found.partitions]
            # Waiting for a partition that has no leader would hold up the others.
            with_leader += [(topic, p.id) for p in found.partitions.values() if p.leader >= 0]
        self._partitions = [part for part in with_leader if part[0] in self._topics]
        counted = dict(self._counted)
        # Asked of the brokers and not of the workers, so that it shows when those have stopped.
        if watched := [part for part in parts if part[0] in self._watched]:
            self._read_by_workers = committed_positions(self._probe, watched)
            counted |= {part: position.offset for part, position in self._read_by_workers.items()}
        for part in parts:
            low, ends[part] = self._probe.get_watermark_offsets(ck.TopicPartition(*part), TIMEOUT)
            read[part] = max(low, counted.get(part, low))
        return read, ends

    def export(self, series: Series) -> None:
        group = self._source.group
        series.add(names.KAFKA_UP, (group,), self.health.up)
        series.add(names.KAFKA_ERRORS, (group,), self._errors.total)
        for (topic, partition), lag in self.health.lag.items():
            series.add(names.KAFKA_LAG, (group, topic, str(partition)), lag)
        for (family, topic), total in list(self._totals.items()):
            series.add(family, (group, topic) if topic else (group,), total)

    def close(self) -> None:
        self._dead_letters.flush(TIMEOUT)
        self._reader.publish(self._counted)
        self._reader.close()
        self._probe.close()
