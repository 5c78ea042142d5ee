"""One Kafka source, from its brokers to the writer."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from typing import TypeVar

import msgspec

from monitor.config.sources import KafkaConfig
from monitor.engine.durable import DurableEngine
from monitor.errors import StorageError
from monitor.export import names
from monitor.export.series import Series
from monitor.service import kafka_counting
from monitor.service.kafka_counting import Counted
from monitor.service.writer import Writer
from monitor.sources.kafka import ErrorCounter, Settings, TopicPartition
from monitor.sources.kafka.dead_letters import DeadLetters, PoisonRecord
from monitor.sources.kafka.lag import LagMonitor
from monitor.sources.kafka.reader import PartitionReader, RecordBatch

T = TypeVar("T")
_OFFSETS = b"o"
_LOOK_EVERY, _RETRY_EVERY, _STOP_WITHIN = 2.0, 1.0, 3.0
# A record of changes stands for thousands of events, so fewer are asked for at a time.
_EVENTS_STEP, _CHANGES_STEP = 2500, 50


class _Stopped(Exception):  # noqa: N818
    """The feed was told to stop."""


class Feed:
    """Runs from its creation until `stop`.

    The client's calls can block for long while brokers are away, so they are made on daemon
    threads, which a shutdown need not wait for.
    """

    def __init__(self, writer: Writer, source: KafkaConfig, settings: Settings) -> None:
        self._writer, self.source, self.settings = writer, source, settings
        self._loop = asyncio.get_running_loop()
        self._key = _OFFSETS + source.group.encode()
        self._stopping = threading.Event()
        self._errors = ErrorCounter(source.group)
        self._watch = LagMonitor(source, settings, self._errors)
        self._positions: dict[TopicPartition, int] = {}
        self._records = Counter(dict.fromkeys(self._watch.topics, 0))
        inner = [source.changes_topic, source.keyed_topic] if source.changes_topic else []
        self._poison = Counter(dict.fromkeys((*source.topics, *inner), 0))
        self._lost, self._repeats = self._poison.copy(), 0
        self.failure: Exception | None = None
        self._threads = [self._start(self._read), self._start(self._look)]

    @property
    def catching_up(self) -> bool:
        """Whether a backlog stands between the counts and the present."""
        return self._watch.backlog.catching_up(time.monotonic())

    def _start(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except _Stopped:
                pass
            except Exception as error:
                self.failure = error

        thread = threading.Thread(target=guarded, name="evalmon-kafka", daemon=True)
        thread.start()
        return thread

    async def stop(self) -> None:
        """Stop. From this call on the feed counts nothing, even if a thread of its lingers."""
        self._stopping.set()
        await asyncio.gather(*(asyncio.to_thread(t.join, _STOP_WITHIN) for t in self._threads))

    def _look(self) -> None:
        with closing(self._watch):
            while not self._stopping.is_set():
                self._watch.check(self._positions)
                self._stopping.wait(_LOOK_EVERY)

    def _read(self) -> None:
        self._positions |= self._finish(self._submit(self._stored), self._stored)
        settings = self.settings | {"group.id": self.source.group}
        step = _CHANGES_STEP if self.source.changes_topic else _EVENTS_STEP
        dead_letters = DeadLetters(self.settings, self.source.dead_letter_topic, self._errors)
        try:
            with closing(PartitionReader(settings, self._positions, step, self._errors)) as reader:
                self._pump(reader, dead_letters)
        finally:
            dead_letters.flush(_STOP_WITHIN)

    def _pump(self, reader: PartitionReader, dead_letters: DeadLetters) -> None:
        """Read and decode one batch while the writer counts the one before."""
        writing: Callable[[], list[PoisonRecord]] = list
        while True:
            reader.follow(self._watch.parts)
            batch = reader.read()
            change = self._change(batch) if batch.ends else None
            dead_letters.report(writing())
            if self._stopping.is_set():
                return
            writing = partial(self._settle, batch, self._submit(change), change) if change else list

    def _change(self, batch: RecordBatch) -> Callable[[DurableEngine], Counted]:
        prepare = kafka_counting.changes if self.source.changes_topic else kafka_counting.events
        count = prepare(batch, self.source, self._writer.config)

        def change(state: DurableEngine) -> Counted:
            stored = self._stored(state)
            # A write that was reported as failed may have reached the disk all the same.
            if self._stopping.is_set() or batch.ends.items() <= stored.items():
                return Counted()
            counted = count(state, self._writer.clock())
            offsets = [(*part, offset) for part, offset in (stored | batch.ends).items()]
            state.database.set_note(self._key, msgspec.msgpack.encode(offsets))
            return counted

        return change

    def _stored(self, state: DurableEngine) -> dict[TopicPartition, int]:
        note = state.database.note(self._key)
        offsets = msgspec.msgpack.decode(note) if note else ()
        return {(topic, partition): offset for topic, partition, offset in offsets}

    def _submit(self, change: Callable[[DurableEngine], T]) -> "Future[T]":
        return asyncio.run_coroutine_threadsafe(self._writer.write(change), self._loop)

    def _finish(self, attempt: "Future[T]", change: Callable[[DurableEngine], T]) -> T:
        """Wait for a write, and repeat it for as long as the disk refuses."""
        while True:
            try:
                return attempt.result()
            except StorageError:
                if self._stopping.wait(_RETRY_EVERY):
                    raise _Stopped from None
                attempt = self._submit(change)

    def _settle(
        self,
        batch: RecordBatch,
        attempt: "Future[Counted]",
        change: Callable[[DurableEngine], Counted],
    ) -> list[PoisonRecord]:
        counted = self._finish(attempt, change)
        poison = []
        for index, fault in counted.faults.items():
            record = batch.messages[index]
            where = record.topic(), record.partition(), record.offset()
            poison.append(
                PoisonRecord(*where, record.key(), record.value(), record.headers(), fault)
            )
        self._records.update([message.topic() for message in batch.messages])
        self._poison.update(Counter(record.topic for record in poison) + counted.poison)
        self._lost.update(batch.lost + counted.lost)
        self._repeats += counted.repeats
        self._positions |= batch.ends
        return poison

    def export(self, series: Series) -> None:
        """Add to a scrape."""
        group = self.source.group
        series.add(names.KAFKA_UP, (group,), self._watch.up)
        series.add(names.KAFKA_ERRORS, (group,), self._errors.total)
        for (topic, partition), lag in self._watch.lag.items():
            series.add(names.KAFKA_LAG, (group, topic, str(partition)), lag)
        for family, totals in (
            (names.KAFKA_RECORDS, self._records),
            (names.KAFKA_POISON, self._poison),
            (names.KAFKA_LOST, self._lost),
        ):
            for topic, total in list(totals.items()):
                series.add(family, (group, topic), total)
        if self.source.changes_topic:
            series.add(names.KAFKA_REPEATS, (group,), self._repeats)
