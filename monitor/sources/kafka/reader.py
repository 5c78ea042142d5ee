"""Reading every partition of some topics, from offsets that the caller keeps.

The reader joins no group. One process counts the whole stream, so there is nothing to balance,
and a restart does not wait for a dead member's session to end.
"""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any

import confluent_kafka as ck

from monitor.events.values import RowError
from monitor.export import names
from monitor.sources.kafka import (
    TIMEOUT,
    KafkaErrors,
    Offsets,
    Settings,
    TopicPartition,
    report_loss,
)

log = logging.getLogger("evalmon")
_MAX_RECORDS, _MAX_BYTES = 10_000, 16 << 20
_WAIT = 0.05


@dataclass
class RecordBatch:
    """The records of one poll, and what is to be reported once they have been counted."""

    messages: list[Any] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    rejected: dict[int, RowError] = field(default_factory=dict)
    totals: Counter[tuple[names.Family, str]] = field(default_factory=Counter)
    """What to add to the source's counters, by family and topic."""


class PartitionReader:
    """One consumer. `offsets` has where each partition is to be read from next."""

    def __init__(self, settings: Settings, errors: KafkaErrors) -> None:
        self.offsets: Offsets = {}
        self._errors, self._from_end = errors, settings.get("auto.offset.reset") == "latest"
        self._assigned: set[TopicPartition] = set()
        own = {
            "enable.auto.offset.store": False,
            # The end of a partition gives its position past transaction markers.
            "enable.partition.eof": True,
            # Any other value skips lost records in silence.
            "auto.offset.reset": "error",
            "error_cb": errors,
        }
        self._consumer = ck.Consumer({"auto.commit.interval.ms": 1000} | settings | own)

    def read(self, parts: Collection[TopicPartition], step: int) -> RecordBatch:
        """What has come in these partitions after a short wait, `step` records at a time."""
        batch, size = RecordBatch(), 0
        try:
            self._assign(set(parts) - self._assigned, batch)
        except ck.KafkaException as error:
            self._errors(error.args[0])
        while len(batch.messages) < _MAX_RECORDS and size < _MAX_BYTES:
            found = self._consumer.consume(step, _WAIT)
            messages = self._records(found)
            values = list(map(ck.Message.value, messages))
            batch.messages += messages
            batch.values += values
            size += sum(map(len, filter(None, values)))
            if len(found) < step:
                break
        return batch

    def _assign(self, parts: set[TopicPartition], batch: RecordBatch) -> None:
        # A partition added to a topic that is being read holds nothing from before.
        known = {topic for topic, _ in self.offsets}
        for part in parts:
            low, high = self._consumer.get_watermark_offsets(ck.TopicPartition(*part), TIMEOUT)
            start = self.offsets.get(part, high if self._from_end and part[0] not in known else low)
            if start < low:
                batch.totals[names.KAFKA_LOST, part[0]] += low - start
                report_loss(part, start, low - start)
            elif start > high:
                text = "%s[%d] no longer reaches offset %d: taken as a new topic, and read from %d"
                log.error(text, *part, start, low)
            self.offsets[part] = start if low <= start <= high else low
            self._consumer.incremental_assign([ck.TopicPartition(*part, self.offsets[part])])
            self._assigned.add(part)

    def _records(self, found: list[Any]) -> list[Any]:
        """Move the offsets past these messages, and return those that are records."""
        # In the usual case, with no errors, there is no Python step for each record.
        events = list(filter(ck.Message.error, found))
        records = list(filterfalse(ck.Message.error, found)) if events else found
        parts = zip(map(ck.Message.topic, records), map(ck.Message.partition, records), strict=True)
        for part, last in dict(zip(parts, records, strict=True)).items():
            self.offsets[part] = last.offset() + 1
        for event in events:
            part, code = (event.topic(), event.partition()), event.error().code()
            if code == ck.KafkaError._PARTITION_EOF:
                self.offsets[part] = max(self.offsets[part], event.offset())
            elif code == ck.KafkaError._AUTO_OFFSET_RESET:
                self._consumer.incremental_unassign([ck.TopicPartition(*part)])
                self._assigned.remove(part)
            else:
                self._errors(event.error(), event.topic() or "")
        return records

    def publish(self, offsets: Offsets) -> None:
        """Tell the brokers, for the sake of tools that show lag. Nothing reads this back."""
        if own := [ck.TopicPartition(*p, offsets[p]) for p in self._assigned if p in offsets]:
            self._consumer.store_offsets(offsets=own)

    def close(self) -> None:
        """Disconnect."""
        self._consumer.close()
