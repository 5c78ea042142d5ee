"""Reading every partition of some topics, from positions that the caller keeps.

The reader joins no group. One process counts the whole stream, so there is nothing to balance,
and a restart does not wait for a dead member's session to end.
"""

import logging
import time
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any

import confluent_kafka as ck
from confluent_kafka.admin import AdminClient
from msgspec.structs import replace

from monitor.events.values import RowError
from monitor.output.prometheus import names
from monitor.runners.sources.kafka import (
    TIMEOUT,
    KafkaErrors,
    Offsets,
    Settings,
    TopicPartition,
    report_loss,
)
from monitor.runners.sources.kafka.position import (
    PartitionPosition,
    fingerprint,
    refetch,
    topic_ids,
)

log = logging.getLogger("evalmon")
_MAX_RECORDS, _MAX_BYTES = 10_000, 16 << 20
_WAIT, _RETRY_EVERY = 0.05, 1.0
_END = ck.KafkaError._PARTITION_EOF
_RESETS = {
    "replaced": "%s[%d] is not the log that was read up to offset %d: the topic was recreated, "
    "or this is another cluster. It is read from its start, offset %d",
    "truncated": "%s[%d] has lost records that were counted up to offset %d, as after an unclean "
    "leader election. It is read on from offset %d, so any written in their place are missed",
    "unsure": "%s[%d] got another topic id while it was being read, at or before offset %d. It is "
    "read on from offset %d: unless this is a mirror that keeps offsets, records were missed",
}


@dataclass
class RecordBatch:
    """The records of one poll, and what is to be reported once they have been counted."""

    messages: list[Any] = field(default_factory=list)
    values: list[bytes] = field(default_factory=list)
    rejected: dict[int, RowError] = field(default_factory=dict)
    totals: Counter[tuple[names.Family, str]] = field(default_factory=Counter)
    """What to add to the source's counters, by family and topic."""
    losses: list[tuple[TopicPartition, int, int]] = field(default_factory=list)
    """What retention removed unread: each partition, first offset and number of records."""
    full: bool = False
    """Whether reading stopped at the size of a batch, so that more may be waiting."""


class PartitionReader:
    """One consumer. After any error, a partition's position is checked before it is read again."""

    def __init__(self, settings: Settings, errors: KafkaErrors) -> None:
        self.positions: dict[TopicPartition, PartitionPosition] = {}
        self.read_by_others: list[PartitionPosition] = []
        """How far other groups got. What they counted of the same log is not read again."""
        self.failing: set[TopicPartition] = set()
        """The partitions that gave an error, and nothing since."""
        self.from_start: set[str] = set()
        """Topics whose new partitions are read from the start, even if the config says `latest`.

        Those partitions can hold nothing from before the source was first started.
        """
        self._errors, self._from_end = errors, settings.get("auto.offset.reset") == "latest"
        self._assigned: dict[TopicPartition, str] = {}  # with the topic's id at that time
        self._running: set[TopicPartition] = set()  # those that gave records since their check
        self._retry_at = 0.0
        self._admin = AdminClient(settings | {"error_cb": errors})
        required = {
            "enable.auto.offset.store": False,
            # The end of a partition gives its position past transaction markers.
            "enable.partition.eof": True,
            # Any other value skips or repeats records in silence.
            "auto.offset.reset": "error",
            "error_cb": errors,
        }
        self._settings = {"auto.commit.interval.ms": 1000} | settings | required
        self._consumer = ck.Consumer(self._settings)

    def read(
        self,
        parts: Collection[TopicPartition],
        records_a_call: int,
        max_records: int = _MAX_RECORDS,
    ) -> RecordBatch:
        """Read what these partitions have after a short wait, and move `positions` past it."""
        batch, size = RecordBatch(), 0
        if (new := set(parts) - self._assigned.keys()) and time.monotonic() >= self._retry_at:
            try:
                self._assign(new, batch)
            except ck.KafkaException as error:
                self._errors(error.args[0])
            self._retry_at = time.monotonic() + _RETRY_EVERY
        before, assigned = dict(self.positions), dict(self._assigned)
        while len(batch.messages) < max_records and size < _MAX_BYTES:
            found = self._consumer.consume(records_a_call, _WAIT)
            messages = self._records(found)
            values = list(map(ck.Message.value, messages))
            batch.messages += messages
            batch.values += values
            size += sum(map(len, filter(None, values)))
            if len(found) < records_a_call:
                break
        else:
            batch.full = True
        # The client reads on at the same offsets if a topic is replaced while it is cut off.
        topics_read = {(p[0], id_) for p, id_ in assigned.items() if self.positions[p] != before[p]}
        ids = topic_ids(self._admin, {topic for topic, id_ in topics_read if id_})
        if any(id_ and ids.get(topic) != id_ for topic, id_ in topics_read):
            self._unassign(list(self._assigned))
            self.positions = before
            return RecordBatch(totals=batch.totals, losses=batch.losses)
        self._running.update(p for p in assigned if self.positions[p].last != before[p].last)
        for topic, records in Counter(map(ck.Message.topic, batch.messages)).items():
            batch.totals[names.KAFKA_RECORDS, topic] = records
        if None in batch.values:  # a tombstone only tells compaction to drop a key
            batch.messages = [message for message in batch.messages if message.value() is not None]
            batch.values = list(map(ck.Message.value, batch.messages))
        return batch

    def _assign(self, parts: set[TopicPartition], batch: RecordBatch) -> None:
        """Start to read partitions, after checking that each still holds the log that was read."""
        ids = topic_ids(self._admin, {topic for topic, _ in parts})
        bounds = {
            p: self._consumer.get_watermark_offsets(ck.TopicPartition(*p), TIMEOUT) for p in parts
        }
        for other in self.read_by_others:
            part = other.topic, other.partition
            is_further = part not in self.positions or self.positions[part].offset < other.offset
            if part in parts and other.topic_id == ids.get(other.topic) and is_further:
                self.positions[part] = other
        self.read_by_others = [
            other for other in self.read_by_others if (other.topic, other.partition) not in parts
        ]
        stored = {part: self.positions[part] for part in parts if part in self.positions}
        last_offsets = {p: at.last[0] for p, at in stored.items() if at.last}
        refetched = refetch(
            self._settings, {p: n for p, n in last_offsets.items() if n in range(*bounds[p])}
        )
        self.from_start.update(topic for topic, _ in self.positions)
        for part, (low, high) in bounds.items():
            topic_id, message = ids.get(part[0], ""), refetched.get(part)
            error = None if message is None else message.error()
            if error is not None and error.code() != _END:
                self._fail(part, error)
                continue
            start = high if self._from_end and part[0] not in self.from_start else low
            position = stored.get(part, PartitionPosition(*part, start))
            found = None if message is None or error is not None else fingerprint(message)
            if position.offset and (change := position.compare(topic_id, high, found)) != "intact":
                start = low if change == "replaced" else min(position.offset, high)
                log.error(_RESETS[change], *part, position.offset, start)
                batch.totals[names.KAFKA_RESETS, part[0]] += 1
                position = PartitionPosition(*part, start)
            elif part in self._running and "" != position.topic_id != topic_id != "":
                # The ids come over other connections, which may have stayed with the old cluster
                # for a while. So the record that matches may itself be from the new one.
                log.error(_RESETS["unsure"], *part, position.offset, max(position.offset, low))
                batch.totals[names.KAFKA_RESETS, part[0]] += 1
            elif position.offset < low:
                batch.totals[names.KAFKA_LOST, part[0]] += low - position.offset
                batch.losses.append((part, position.offset, low - position.offset))
                report_loss(part, position.offset, low - position.offset)
            start = max(position.offset, low)
            self.positions[part] = replace(
                position, offset=start, topic_id=topic_id or position.topic_id
            )
            self._consumer.incremental_assign([ck.TopicPartition(*part, start)])
            self._assigned[part] = topic_id
            if topic_id:
                self._running.discard(part)

    def _records(self, found: list[Any]) -> list[Any]:
        """Move the positions past these messages, and return those that are records."""
        # In the usual case, with no errors, there is no Python step for each record.
        events = list(filter(ck.Message.error, found))
        records = list(filterfalse(ck.Message.error, found)) if events else found
        parts = zip(map(ck.Message.topic, records), map(ck.Message.partition, records), strict=True)
        for part, last in dict(zip(parts, records, strict=True)).items():
            self._advance(part, last.offset() + 1, last=fingerprint(last))
        for event in events:
            part = event.topic(), event.partition()
            if event.error().code() == _END:
                self._advance(part, event.offset())
            else:
                self._fail(part, event.error())
        return records

    def _advance(self, part: TopicPartition, offset: int, **more: Any) -> None:
        position = self.positions[part]
        self.positions[part] = replace(position, offset=max(offset, position.offset), **more)
        self.failing.discard(part)

    def _fail(self, part: TopicPartition, error: Any) -> None:
        self._errors(error, part[0] or "")
        if part in self.positions:
            self.failing.add(part)
            self._unassign({part} & self._assigned.keys())

    def _unassign(self, parts: Iterable[TopicPartition]) -> None:
        for part in parts:
            self._consumer.incremental_unassign([ck.TopicPartition(*part)])
            del self._assigned[part]

    def publish(self, offsets: Offsets) -> None:
        """Commit offsets to the brokers, for tools that show lag and for workers that take over."""
        if to_store := [ck.TopicPartition(*p, offsets[p]) for p in self._assigned if p in offsets]:
            self._consumer.store_offsets(offsets=to_store)

    def close(self) -> None:
        """Disconnect."""
        self._consumer.close()
