"""Offsets that a real broker moves or drops, and the mock does not."""

import json
from types import SimpleNamespace

import confluent_kafka as ck
import pytest

from monitor.config.sections.sources import KafkaConfig
from monitor.core.errors import ConfigError
from monitor.runners.sources.kafka import KafkaErrors, reader
from monitor.runners.workers import continuity, repartitioner
from monitor.runners.workers.continuity import ContinuityCheck
from monitor.runners.workers.messages import repartition_messages
from monitor.runners.workers.restart import RestartError
from tests.support.fleet import config_of


class Partition:
    """Stands for every client of one partition, `events[0]`. Its records have JSON values."""

    def __init__(self, low=0, high=0, offset=ck.OFFSET_INVALID):
        self.low, self.high, self.waiting = low, high, []
        self.stored = ck.TopicPartition("events", 0, offset)

    def transaction(self, *rows):
        """Records, then a commit marker, which takes an offset and is never delivered."""
        for row in rows:
            self._deliver(json.dumps(row).encode(), None)
            self.high += 1
        self.high += 1
        self._deliver(None, ck.KafkaError(ck.KafkaError._PARTITION_EOF))

    def _deliver(self, value, error):
        self.waiting.append(Message(self.high, value, error))

    def consume(self, *_):
        delivered, self.waiting = self.waiting, []
        return delivered

    def get_watermark_offsets(self, *_):
        return self.low, self.high

    def committed(self, *_):
        return [self.stored]

    def commit(self, offsets, asynchronous):
        [self.stored] = offsets

    def list_topics(self, topic, timeout):
        partitions = {0: SimpleNamespace(id=0, leader=1)}
        return SimpleNamespace(topics={topic: SimpleNamespace(error=None, partitions=partitions)})

    def incremental_assign(self, _):
        pass

    def close(self):
        pass


class Message:
    def __init__(self, offset, value, error):
        self._offset, self._value, self._error = offset, value, error

    def topic(self):
        return "events"

    def partition(self):
        return 0

    def offset(self):
        return self._offset

    def value(self):
        return self._value

    def error(self):
        return self._error

    def timestamp(self):
        return 0, -1


def test_a_transaction_s_marker_is_neither_lag_nor_a_lost_record(monkeypatch):
    brokers, sent = Partition(), []
    monkeypatch.setattr(ck, "Consumer", lambda _: brokers)
    monkeypatch.setattr(ck, "Message", Message)
    monkeypatch.setattr(reader, "topic_ids", lambda *_: {})
    for module in (reader, repartitioner):
        monkeypatch.setattr(module, "AdminClient", lambda _: brokers)
    source = KafkaConfig(brokers="unused", topics=["events"], changes_topic="changes")
    producer = SimpleNamespace(send=lambda *record: sent.append(record[-1]), wait_for_brokers=int)

    def turn_of_a_new_worker():
        errors = KafkaErrors("Kafka", "g")
        worker = repartitioner.Repartitioner(config_of(), source, {}, errors, brokers, producer, 1)
        worker.take_turn({0})
        return repartition_messages.decode(sent.pop(0))

    for offsets in ([0, 1], [3, 4]):
        brokers.transaction({"prediction": "a"}, {"prediction": "b"})
        assert turn_of_a_new_worker().offsets == offsets and not sent
        assert brokers.stored.offset == brokers.high
        brokers.low = brokers.high  # retention takes the records and the marker
    brokers.low = brokers.high = brokers.high + 7
    assert turn_of_a_new_worker().records == 7


@pytest.fixture
def check(monkeypatch):
    monkeypatch.setattr(continuity, "topic_ids", lambda *_: {})
    return lambda brokers: ContinuityCheck(brokers, None, "events").check_offset


@pytest.mark.parametrize("offset", [10, 70])
@pytest.mark.parametrize("committed", [True, False])
def test_an_offset_that_is_not_the_state_s_is_put_right(check, offset, committed):
    brokers = Partition(10, 100, offset)
    with pytest.raises(RestartError):
        check(brokers)(0, offset, 50, committed)
    assert brokers.stored.offset == (50 if committed else offset)


def test_state_that_is_gone_or_ahead_of_its_topic_is_refused_but_retention_is_not(check):
    with pytest.raises(ConfigError, match="changelog has none"):
        check(Partition(0, 100, 70))(0, 70, 0, True)
    with pytest.raises(ConfigError, match="has lost records"):
        check(Partition(0, 40, 50))(0, 0, 50, True)
    check(Partition(60, 100, 50))(0, 60, 50, True)
    check(Partition(60, 100))(0, 60, 0, True)
