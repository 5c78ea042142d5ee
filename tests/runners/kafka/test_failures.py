"""Ways in which a Kafka source could count wrongly, or go blind and look healthy."""

import json
import signal
import time

import pytest
from confluent_kafka import KafkaError

from monitor.output.prometheus import names
from monitor.runners.sources.kafka import reader
from monitor.runners.sources.kafka.position import PartitionPosition
from tests.support.basics import eventually
from tests.support.kafka import FETCH, Cluster
from tests.support.servers import Service
from tests.support.sources import session

MODELS = {"m": {"classes": ["a", "b"], "windows": {"total": {"lifetime": True}}}}
HIT, MISS = {"prediction": "a", "actual": "a"}, {"prediction": "b", "actual": "a"}


@pytest.fixture
def cluster():
    with Cluster() as running:
        yield running


@pytest.fixture
def other():
    with Cluster() as running:
        yield running


def serving(folder, sources):
    return Service(folder, {"models": MODELS, "sources": sources})


def counts(service):
    """Hits and misses."""
    return service.report("m", "total")["matrix"][0]


def move(service, sources):
    service.write("monitor.yaml", {"models": MODELS, "sources": sources})
    service.process.send_signal(signal.SIGHUP)


def test_a_spurious_out_of_range_counts_nothing_twice(cluster, tmp_path):
    cluster.send("events", [HIT] * 1000, partition=0)
    with serving(tmp_path, cluster.source("events")) as service:
        eventually(lambda: counts(service) == [1000, 0])
        cluster.fail_fetches(KafkaError.OFFSET_OUT_OF_RANGE, 12)
        eventually(
            lambda: service.metric("evalmon_kafka_errors_total") or counts(service)[0] > 1000
        )
        cluster.send("events", [MISS] * 100, partition=0)
        eventually(lambda: counts(service)[1] == 100)
        assert counts(service) == [1000, 100]
        assert service.metric("evalmon_kafka_resets_total") == 0


@pytest.mark.parametrize(("records", "ids"), [(1500, True), (1500, False), (200, False)])
def test_a_replaced_topic_is_read_from_its_start(cluster, other, tmp_path, records, ids):
    if not ids:
        cluster.hide_topic_ids()
        other.hide_topic_ids()
    cluster.send("events", [HIT] * 1000, partition=0)
    other.send("events", [MISS] * records, partition=0)
    with serving(tmp_path, cluster.source("events")) as service:
        eventually(lambda: counts(service) == [1000, 0])
        move(service, other.source("events"))
        eventually(lambda: counts(service)[1])
        assert counts(service) == [1000, records]
        eventually(lambda: service.metric("evalmon_kafka_resets_total") == 1)
        assert "events[0] is not the log that was read up to offset 1000" in service.log


def test_a_topic_replaced_under_a_running_reader_is_read_from_its_start(cluster, other, tmp_path):
    cluster.send("events", [HIT] * 1000, partition=0)
    other.send("events", [MISS] * 1500, partition=0)
    with serving(tmp_path, cluster.source("events")) as service:
        eventually(lambda: counts(service) == [1000, 0])
        cluster.give_way_to(other, "events")
        eventually(lambda: counts(service)[1])
        assert counts(service) == [1000, 1500]


def test_a_new_topic_id_that_is_learned_late_is_reported(cluster, tmp_path, monkeypatch, caplog):
    cluster.send("events", [HIT] * 5, partition=0)
    with session(tmp_path, cluster.source("events")) as reading:
        reading.read(5)
        monkeypatch.setattr(reader, "topic_ids", lambda _, topics: dict.fromkeys(topics, "new"))
        cluster.send("events", [MISS], partition=0)
        reading.read(6)
        assert reading.source._totals[names.KAFKA_RESETS, "events"] == 1
    assert "events[0] got another topic id while it was being read" in caplog.text


def test_a_renamed_group_reads_on_even_when_its_old_name_comes_back(cluster, tmp_path):
    for turn, group in enumerate(["old", "new", "old"], 1):
        cluster.send("events", [HIT] * 10, partition=0)
        cluster.send("events", [MISS], partition=0)
        with serving(tmp_path, cluster.source("events", group=group)) as service:
            eventually(lambda turn=turn, service=service: counts(service)[1] >= turn)
            assert counts(service) == [10 * turn, turn]


def test_a_mirror_that_keeps_offsets_is_read_on(cluster, other, tmp_path):
    stamp = int(time.time() * 1000)
    for each in (cluster, other):
        each.send("events", [HIT] * 10, partition=0, timestamp=stamp)
    other.send("events", [MISS] * 5, partition=0)
    with serving(tmp_path, cluster.source("events")) as service:
        eventually(lambda: counts(service) == [10, 0])
        move(service, other.source("events"))
        eventually(lambda: counts(service)[1])
        assert counts(service) == [10, 5]


@pytest.mark.parametrize(
    ("stored_id", "topic_id", "end", "found", "wanted"),
    [
        ("x", "x", 20, (9, 7), "intact"),
        ("x", "x", 20, (12, 1), "intact"),  # compaction removed the record
        ("x", "x", 20, None, "intact"),  # retention did
        ("x", "x", 8, None, "truncated"),
        ("x", "x", 20, (9, 1), "truncated"),
        ("x", "y", 20, (12, 1), "replaced"),
        ("x", "y", 20, None, "replaced"),
        ("x", "", 20, (9, 1), "replaced"),
        ("", "y", 20, None, "intact"),
    ],
)
def test_a_position_tells_what_became_of_its_log(stored_id, topic_id, end, found, wanted):
    position = PartitionPosition("events", 0, 10, stored_id, last=(9, 7))
    assert position.compare(topic_id, end, found) == wanted


def test_a_missing_topic_is_down_while_the_others_are_read(cluster, tmp_path):
    cluster.send("there", [HIT] * 4)
    sources = cluster.source("there", "absent", options={"auto.offset.reset": "latest"})
    with serving(tmp_path, sources) as service:
        eventually(lambda: cluster.committed("evalmon", "there") == 4)
        cluster.send("there", [HIT])
        eventually(lambda: counts(service) == [1, 0])
        assert service.metric("evalmon_kafka_up") == 0
        assert "absent: Broker: Unknown topic" in service.log
        cluster.send("absent", [MISS] * 4)
        eventually(lambda: service.metric("evalmon_kafka_up") == 1)
        eventually(lambda: counts(service) == [1, 4])


def test_a_topic_that_may_not_be_read_is_down(cluster, tmp_path):
    cluster.send("events", [HIT] * 4)
    with serving(tmp_path, cluster.source("events")) as service:
        eventually(lambda: counts(service) == [4, 0] and service.metric("evalmon_kafka_up") == 1)
        cluster.fail_fetches(KafkaError.TOPIC_AUTHORIZATION_FAILED, 1000)
        eventually(lambda: service.metric("evalmon_kafka_up") == 0)
        assert "uthorization failed" in service.log
        cluster.call("clear_request_errors", FETCH)
        cluster.send("events", [MISS] * 4)
        eventually(lambda: counts(service) == [4, 4] and service.metric("evalmon_kafka_up") == 1)


def test_framed_json_is_read_binary_formats_are_named_and_tombstones_skipped(cluster, tmp_path):
    header = b"\0" + (10).to_bytes(4)  # 10 is also a line feed
    framed, avro, protobuf = header + json.dumps(HIT).encode(), b"\2a\2a", b"\0\n\1a\x12\1a"
    binary = [header + avro, header + protobuf, b"\xc3\1" + bytes(8) + avro]
    cluster.send("events", [framed, None, *binary, header + b"{no", MISS, None], partition=0)
    with serving(tmp_path, cluster.source("events")) as service:
        eventually(lambda: service.metric("evalmon_kafka_records_total") == 8)
        assert counts(service) == [1, 1]
        assert service.metric("evalmon_kafka_poison_records_total") == 4
        assert service.metric("evalmon_rejected_events_total", reason="bad_record") == 4
        for offset in (2, 3):
            text = f"offset {offset}: the record is Avro or Protobuf (Schema Registry id 10)"
            assert text in service.log
        assert "offset 4: the record is Avro:" in service.log
        assert "offset 5: the record is not valid JSON" in service.log
        cluster.send("events", [None], partition=1)
        eventually(lambda: cluster.committed("evalmon", "events") == 9)
