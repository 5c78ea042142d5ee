"""Checks that a partition's state and the records that follow it fit together.

Quix trusts the group's committed offset. But brokers drop the offsets of a group that has been
empty for a week, and a consumer goes to a partition's start on any OFFSET_OUT_OF_RANGE. The state
itself says how far it has come, so where the two differ, the offset is put right from the state.
"""

from collections.abc import Callable

import confluent_kafka as ck
from confluent_kafka.admin import AdminClient
from quixstreams.kafka.consumer import BaseConsumer

from monitor.core.errors import ConfigError, quoted
from monitor.runners.sources.kafka.position import topic_ids
from monitor.runners.workers.restart import RestartError
from monitor.runners.workers.store import State

_TIMEOUT = 30
_TOPIC_ID = b"t"
_START_AFRESH = "start the workers with a new `group` and new data directories"


class ContinuityCheck:
    """Watches one worker's partitions of the keyed topic."""

    def __init__(self, consumer: BaseConsumer, admin: AdminClient, topic: str) -> None:
        self._consumer, self._admin, self._topic = consumer, admin, topic
        self._topic_id = self._fetch_topic_id()

    def _fetch_topic_id(self) -> bytes:
        return topic_ids(self._admin, [self._topic]).get(self._topic, "").encode()

    def check_topic(self) -> None:
        """Raise `RestartError` unless the topic is the one that the worker started on."""
        if self._topic_id and self._fetch_topic_id() != self._topic_id:
            raise RestartError(f"the topic {quoted(self._topic)} is out of reach, or was replaced")

    def check_state(self, state: State) -> None:
        """Refuse state from another topic of this name, in which its offsets mean nothing."""
        [stored] = state.get_many([_TOPIC_ID])
        if self._topic_id and not stored:
            state.put_many([(_TOPIC_ID, self._topic_id)])
        elif self._topic_id and stored != self._topic_id:
            problem = f"the topic {quoted(self._topic)} was recreated, or this is another cluster"
            raise ConfigError(f"{problem}: {_START_AFRESH}")

    def restore_offsets(self, checkpoint_of: Callable[[int], int | None]) -> None:
        """Commit again the expired offsets of this worker's partitions, and restart if any were.

        With no offset, Quix would skip the whole changelog and join the topic from its start.
        `checkpoint_of` gives the last offset that a partition's changelog covers.
        """
        assigned = [part for part in self._consumer.assignment() if part.topic == self._topic]
        restored = [
            ck.TopicPartition(self._topic, part.partition, last + 1)
            for part in self._consumer.committed(assigned, _TIMEOUT)
            if part.offset < 0 and (last := checkpoint_of(part.partition)) is not None
        ]
        if restored:
            self._consumer.commit(offsets=restored, asynchronous=False)
            raise RestartError("the group's offsets had expired, and were taken from the changelog")

    def check_offset(self, partition: int, offset: int, expected: int, committed: bool) -> None:
        """Raise unless a record is the next one that the brokers still have.

        `expected` is the offset that the state needs next, and 0 if it is empty. `committed` says
        that the state holds nothing newer than its last checkpoint.
        """
        if offset == expected:
            return
        part, name = ck.TopicPartition(self._topic, partition), f"{self._topic}[{partition}]"
        if not expected and self._consumer.committed([part], _TIMEOUT)[0].offset > 0:
            raise ConfigError(
                f"{name} has been joined before, but its changelog has none of that state, so "
                f"events could be counted twice: bring the changelog back, or {_START_AFRESH}"
            )
        low, high = self._consumer.get_watermark_offsets(part, _TIMEOUT)
        if expected < low:
            return  # retention removed them, which the shard reports
        if expected > high:
            raise ConfigError(f"{name} has lost records that were joined: {_START_AFRESH}")
        if committed:
            part.offset = expected
            self._consumer.commit(offsets=[part], asynchronous=False)
        raise RestartError(f"the consumer went to offset {offset} of {name}, and not to {expected}")
