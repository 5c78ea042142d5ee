"""Reading every partition of some topics, from offsets that the caller keeps.

The reader joins no group. One process counts the whole stream, so there is nothing to balance,
and a restart does not wait for a dead member's session to end.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    Message,
    TopicPartition,
)

from monitor.sources.kafka import ErrorCounter, Place, Settings, report_loss

log = logging.getLogger("evalmon")
_MAX_RECORDS, _MAX_BYTES = 10_000, 16 << 20
_WAIT = 0.05


@dataclass
class RecordBatch:
    """Records that are counted together."""

    messages: list[Any] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    ends: dict[Place, int] = field(default_factory=dict)
    """Where each partition that has moved is to be read from next."""
    lost: Counter[str] = field(default_factory=Counter)


class Reader:
    """One consumer. `step` is how many records to ask for at a time."""

    def __init__(
        self, settings: Settings, positions: Mapping[Place, int], step: int, trouble: ErrorCounter
    ) -> None:
        self._positions, self._step, self._trouble = dict(positions), step, trouble
        self._from_end = settings.get("auto.offset.reset") == "latest"
        self._assigned: set[Place] = set()
        self._rewound: set[Place] = set()
        own = {
            "enable.auto.commit": False,
            # The end of a partition gives its position past transaction markers.
            "enable.partition.eof": True,
            # Any other value skips lost records in silence.
            "auto.offset.reset": "error",
            "error_cb": trouble,
        }
        self._consumer = Consumer(settings | own)

    def follow(self, places: Iterable[Place]) -> None:
        """Begin to read those of these partitions that are new."""
        if new := set(places) - self._assigned:
            # A partition added to a topic that is being read holds nothing from before.
            known = {topic for topic, _ in (*self._positions, *self._assigned)}
            wanted = []
            for place in new:
                start = OFFSET_END if self._from_end and place[0] not in known else OFFSET_BEGINNING
                wanted.append(TopicPartition(*place, self._positions.get(place, start)))
            self._consumer.incremental_assign(wanted)
            self._assigned |= new

    def read(self) -> RecordBatch:
        """What has come, after a short wait."""
        haul, size = RecordBatch(), 0
        while len(haul.messages) < _MAX_RECORDS and size < _MAX_BYTES:
            found = self._consumer.consume(self._step, _WAIT)
            messages = self._records(found, haul)
            values = list(map(Message.value, messages))
            haul.messages += messages
            haul.values += values
            size += sum(map(len, filter(None, values)))
            if len(found) < self._step:
                break
        haul.ends = {p: end for p, end in haul.ends.items() if end != self._positions.get(p)}
        self._positions |= haul.ends
        return haul

    def _records(self, found: list[Any], haul: RecordBatch) -> list[Any]:
        records, ends = [], haul.ends
        if not self._rewound and set(map(Message.error, found)) <= {None}:
            # The usual case, with no Python step for each record.
            places = zip(map(Message.topic, found), map(Message.partition, found), strict=True)
            last = dict(zip(places, found, strict=True))
            ends |= {place: message.offset() + 1 for place, message in last.items()}
            return found
        for message in found:
            place, error = (message.topic(), message.partition()), message.error()
            if error is None or error.code() == KafkaError._PARTITION_EOF:
                if self._rewound and place in self._rewound:
                    self._resumed(place, message.offset(), haul)
                if error is None:
                    records.append(message)
                ends[place] = message.offset() + (error is None)
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._rewound.add(place)
                self._consumer.incremental_unassign([TopicPartition(*place)])
                self._consumer.incremental_assign([TopicPartition(*place, OFFSET_BEGINNING)])
            else:
                self._trouble(error, message.topic() or "")
        return records

    def _resumed(self, place: Place, first: int, haul: RecordBatch) -> None:
        """Account for the jump from an offset that a partition does not have, to its first."""
        self._rewound.remove(place)
        wanted = haul.ends.get(place, self._positions.get(place, first))
        if first > wanted:
            haul.lost[place[0]] += first - wanted
            report_loss(place, wanted, first - wanted)
        elif first < wanted:
            text = "%s[%d] no longer reaches offset %d: taken as a new topic, and read from %d"
            log.error(text, *place, wanted, first)

    def close(self) -> None:
        """Disconnect."""
        self._consumer.close()
