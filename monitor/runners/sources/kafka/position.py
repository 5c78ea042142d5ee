"""How far a partition has been read, and whether its log is still the one that was read.

An offset alone cannot tell: a recreated topic or another cluster has the same offsets with other
records at them. So a position also has the topic's id and a checksum of the last record.
"""

import time
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from typing import Any, Literal
from zlib import crc32

import confluent_kafka as ck
import msgspec
from confluent_kafka.admin import AdminClient
from msgspec import Struct

from monitor.runners.sources.kafka import TIMEOUT, Settings, TopicPartition

# What brokers before Kafka 2.8 give as every topic's id.
_NO_ID = "A" * 22
_FETCH_SECONDS = 30


class PartitionPosition(Struct, array_like=True, frozen=True):
    """How far one partition has been read. Format 1 stored only the first three fields."""

    topic: str
    partition: int
    offset: int
    """The offset of the next record to read."""
    topic_id: str = ""
    last: tuple[int, int] | None = None
    """The `fingerprint` of the last record that was read."""

    def compare(
        self, topic_id: str, end: int, found: tuple[int, int] | None
    ) -> Literal["intact", "truncated", "replaced"]:
        """Say whether the partition still holds the log that this position was taken in.

        `topic_id` and `end` are the partition's present id and end offset. `found` is the
        fingerprint of the record that is now at, or next after, the last offset that was read.
        """
        # Retention or compaction may have removed the record, and then it proves nothing.
        comparable = found and self.last and found[0] == self.last[0]
        differs = self.offset > end or (comparable and found != self.last)
        if topic_id and topic_id == self.topic_id:
            return "truncated" if differs else "intact"
        # A mirror that keeps offsets has another id, but the same record.
        other_id = topic_id and self.topic_id and not comparable
        return "replaced" if differs or other_id else "intact"

    def to_commit(self) -> ck.TopicPartition:
        """The offset for a consumer group, with the rest of the position as its metadata."""
        metadata = msgspec.json.encode(self).decode()
        return ck.TopicPartition(self.topic, self.partition, self.offset, metadata)


def committed_positions(
    consumer: Any, parts: Collection[TopicPartition]
) -> dict[TopicPartition, PartitionPosition]:
    """The positions that a consumer's group has committed. A partition with none is left out."""
    positions = {}
    for stored in consumer.committed([ck.TopicPartition(*part) for part in parts], TIMEOUT):
        if stored.error:
            raise ck.KafkaException(stored.error)
        if stored.offset < 0:
            continue
        part = stored.topic, stored.partition
        positions[part] = PartitionPosition(*part, stored.offset)
        with suppress(msgspec.DecodeError):  # Kafka's own tools write no metadata
            position = msgspec.json.decode(stored.metadata or "", type=PartitionPosition)
            if position.offset == stored.offset:
                positions[part] = position
    return positions


def fingerprint(record: Any) -> tuple[int, int]:
    """A record's offset, and a checksum of its time and value."""
    return record.offset(), crc32(record.value() or b"", crc32(b"%d" % record.timestamp()[1]))


def topic_ids(admin: AdminClient, topics: Collection[str]) -> dict[str, str]:
    """Kafka's ids of these topics. One is left out if the brokers do not give it."""
    ids, wanted = {}, ck.TopicCollection(list(topics))
    answers = admin.describe_topics(wanted, request_timeout=TIMEOUT) if topics else {}
    for topic, answer in answers.items():
        with suppress(ck.KafkaException):
            if (found := str(answer.result().topic_id)) != _NO_ID:
                ids[topic] = found
    admin.poll(0)  # serves the callbacks
    return ids


def refetch(settings: Settings, offsets: Mapping[TopicPartition, int]) -> dict[TopicPartition, Any]:
    """Fetch one message from each partition, starting at the given offset.

    The message is a record, the mark of the partition's end, or an error.
    """
    found: dict[TopicPartition, Any] = {}
    if not offsets:
        return found
    with closing(ck.Consumer(settings)) as consumer:
        consumer.incremental_assign([ck.TopicPartition(*p, at) for p, at in offsets.items()])
        deadline = time.monotonic() + _FETCH_SECONDS
        while len(found) < len(offsets):
            if time.monotonic() > deadline:
                raise ck.KafkaException(ck.KafkaError(ck.KafkaError._TIMED_OUT))
            if (message := consumer.poll(0.1)) is not None:
                part = message.topic(), message.partition()
                if part in offsets and part not in found:
                    found[part] = message
                    consumer.incremental_unassign([ck.TopicPartition(*part)])
    return found
