"""Reading every partition of some topics, from offsets that the caller keeps.

The reader joins no group. One process counts the whole stream, so there is nothing to balance,
and a restart does not wait for a dead member's session to end.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import confluent_kafka as ck
from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    Message,
)

from monitor.sources.kafka import ErrorCounter, Settings, TopicPartition, report_loss

log = logging.getLogger("evalmon")
_MAX_RECORDS, _MAX_BYTES = 10_000, 16 << 20
_WAIT = 0.05


@dataclass
class RecordBatch:
    """Records that are counted together."""

    messages: list[Any] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    ends: dict[TopicPartition, int] = field(default_factory=dict)
    """Where each partition that has moved is to be read from next."""
    lost: Counter[str] = field(default_factory=Counter)


class PartitionReader:
    """One consumer. `step` is how many records to ask for at a time."""

    def __init__(
        self,
        settings: Settings,
        positions: Mapping[TopicPartition, int],
        step: int,
        errors: ErrorCounter,
    ) -> None:
        self._positions, self._step, self._errors = dict(positions), step, errors
        self._from_end = settings.get("auto.offset.reset") == "latest"
        self._assigned: set[TopicPartition] = set()
        self._rewound: set[TopicPartition] = set()
        own = {
            "enable.auto.commit": False,
            # The end of a partition gives its position past transaction markers.
            "enable.partition.eof": True,
            # Any other value skips lost records in silence.
            "auto.offset.reset": "error",
            "error_cb": errors,
        }
        self._consumer = Consumer(settings | own)

    def follow(self, parts: Iterable[TopicPartition]) -> None:
        """Begin to read those of these partitions that are new."""
        if new := set(parts) - self._assigned:
            # A partition added to a topic that is being read holds nothing from before.
            known = {topic for topic, _ in (*self._positions, *self._assigned)}
            wanted = []
            for part in new:
                start = OFFSET_END if self._from_end and part[0] not in known else OFFSET_BEGINNING
                wanted.append(ck.TopicPartition(*part, self._positions.get(part, start)))
            self._consumer.incremental_assign(wanted)
            self._assigned |= new

    def read(self) -> RecordBatch:
        """What has come, after a short wait."""
        batch, size = RecordBatch(), 0
        while len(batch.messages) < _MAX_RECORDS and size < _MAX_BYTES:
            found = self._consumer.consume(self._step, _WAIT)
            messages = self._records(found, batch)
            values = list(map(Message.value, messages))
            batch.messages += messages
            batch.values += values
            size += sum(map(len, filter(None, values)))
            if len(found) < self._step:
                break
        batch.ends = {p: end for p, end in batch.ends.items() if end != self._positions.get(p)}
        self._positions |= batch.ends
        return batch

    def _records(self, found: list[Any], batch: RecordBatch) -> list[Any]:
        records, ends = [], batch.ends
        if not self._rewound and set(map(Message.error, found)) <= {None}:
            # The usual case, with no Python step for each record.
            parts = zip(map(Message.topic, found), map(Message.partition, found), strict=True)
            last = dict(zip(parts, found, strict=True))
            ends |= {part: message.offset() + 1 for part, message in last.items()}
            return found
        for message in found:
            part, error = (message.topic(), message.partition()), message.error()
            if error is None or error.code() == KafkaError._PARTITION_EOF:
                if self._rewound and part in self._rewound:
                    self._resumed(part, message.offset(), batch)
                if error is None:
                    records.append(message)
                ends[part] = message.offset() + (error is None)
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._rewound.add(part)
                self._consumer.incremental_unassign([ck.TopicPartition(*part)])
                self._consumer.incremental_assign([ck.TopicPartition(*part, OFFSET_BEGINNING)])
            else:
                self._errors(error, message.topic() or "")
        return records

    def _resumed(self, part: TopicPartition, first: int, batch: RecordBatch) -> None:
        """Account for the jump from an offset that a partition does not have, to its first."""
        self._rewound.remove(part)
        wanted = batch.ends.get(part, self._positions.get(part, first))
        if first > wanted:
            batch.lost[part[0]] += first - wanted
            report_loss(part, wanted, first - wanted)
        elif first < wanted:
            text = "%s[%d] no longer reaches offset %d: taken as a new topic, and read from %d"
            log.error(text, *part, wanted, first)

    def close(self) -> None:
        """Disconnect."""
        self._consumer.close()
