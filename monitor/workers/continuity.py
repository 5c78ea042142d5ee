"""Checks that a worker is still reading the same logs, in order, with nothing left out."""

from bisect import bisect_left
from collections.abc import Sequence

import confluent_kafka as ck
import numpy as np
from confluent_kafka.admin import AdminClient
from quixstreams.kafka.consumer import BaseConsumer

from monitor.errors import listed
from monitor.sources.kafka import Offsets, TopicPartition
from monitor.sources.kafka.position import topic_ids

_TIMEOUT = 30


class RestartError(Exception):
    """The worker must start again from its last checkpoint."""


class ContinuityCheck:
    """Quix's consumer goes to a partition's start on any OFFSET_OUT_OF_RANGE, and says nothing."""

    def __init__(self, consumer: BaseConsumer, admin: AdminClient, topics: Sequence[str]) -> None:
        self._consumer, self._admin = consumer, admin
        self._next: Offsets = {}
        self.topic_ids = topic_ids(admin, topics)

    def check_topics(self) -> None:
        """Raise `RestartError` unless each topic is the one that the worker started on."""
        found = topic_ids(self._admin, self.topic_ids)
        if changed := [topic for topic, id_ in self.topic_ids.items() if found.get(topic) != id_]:
            raise RestartError(f"the topic {listed(changed)} is out of reach, or was replaced")

    def missed(self, part: TopicPartition, offsets: Sequence[int]) -> tuple[int, int]:
        """Where these records should have begun, and how many retention removed among them.

        Raises `RestartError` if the consumer has gone back for no reason.
        """
        expected, self._next[part] = self._next.get(part), offsets[-1] + 1
        rewound = RestartError(f"the consumer went back in {part[0]}[{part[1]}]")
        if offsets[0] < (expected or 0) or (np.diff(offsets) <= 0).any():
            raise rewound
        if expected == offsets[-1] + 1 - len(offsets):
            return expected, 0
        start = self._consumer.committed([ck.TopicPartition(*part)], _TIMEOUT)[0].offset
        low, high = self._consumer.get_watermark_offsets(ck.TopicPartition(*part), _TIMEOUT)
        if offsets[0] < start <= high:
            raise rewound
        # Transactions and compaction leave gaps too. A loss is a gap before the log's start.
        end = min(low, offsets[-1])
        return start, max(0, end - start - bisect_left(offsets, end)) if start >= 0 else 0
