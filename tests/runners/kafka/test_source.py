"""`evalmon serve` reading the mock cluster over TCP."""

import json
import os
import signal
import time

import psutil
import pytest

from tests.support.basics import eventually
from tests.support.kafka import PARTITIONS, Cluster, alone, figures, story
from tests.support.servers import Service

WINDOWS = {"total": {"lifetime": True}, "hour": {"duration": "1h"}}
MODELS = {"m": {"classes": ["a", "b", "c"], "segments": ["country"], "windows": WINDOWS}}
HIT = {"prediction": "a", "actual": "a"}


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as running:
        yield running


def serving(folder, sources, **more):
    return Service(folder, {"models": MODELS, "sources": sources, **more})


def pairs(service, window="total"):
    return service.report("m", window)["pairs"]


def accepted(service):
    return sum(service.report("m", "total", version="")["activity"]["events"].values())


def test_counts_are_exact_after_sigkill_in_mid_stream(cluster, tmp_path):
    events, sent = story(20_000, 1, time.time() - 600), 0

    def send(most):
        nonlocal sent
        share = events[sent : (sent := sent + most)]
        cluster.send("predictions", [event for event in share if "prediction" in event])
        cluster.send("outcomes", [event for event in share if "prediction" not in event])

    service, kills = serving(tmp_path, cluster.source("predictions", "outcomes", group="k")), 3
    for _ in range(kills):
        send(len(events) // kills - 1000)
        service.start()
        try:
            # Killed the moment that a write shows, with the next one under way.
            before = accepted(service)
            send(500)
            eventually(lambda before=before: accepted(service) > before)
        finally:
            service.kill()
    send(len(events))
    with service:
        eventually(lambda: accepted(service) >= len(events))
        assert figures(service.report) == figures(alone(MODELS, events))
        topics = "predictions", "outcomes"
        eventually(lambda: sum(cluster.committed("k", topic) for topic in topics) == len(events))
        lag = {"topic": "outcomes", "partition": "0"}
        eventually(lambda: service.metric("evalmon_kafka_lag_records", **lag) == 0)
        assert service.stop() == 0


@pytest.mark.skipif(not psutil.LINUX, reason="sets the limits of another process")
def test_a_full_disk_holds_reading_up_and_loses_nothing(cluster, tmp_path):
    cluster.send("full", [HIT] * 4)
    with serving(tmp_path, cluster.source("full")) as service:
        eventually(lambda: pairs(service) == 4)
        process = psutil.Process(service.process.pid)
        roomy = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (1, roomy[1]))
        cluster.send("full", [HIT] * 400)
        eventually(lambda: service.metric("evalmon_kafka_lag_records", partition="0") == 100)
        assert (pairs(service), service.metric("evalmon_storage_healthy")) == (4, 0)
        process.rlimit(psutil.RLIMIT_FSIZE, roomy)
        eventually(lambda: service.metric("evalmon_kafka_records_total") == 404)
        assert pairs(service) == 404


def test_a_record_without_a_timestamp_takes_the_broker_s(cluster, tmp_path):
    yesterday = int(time.time() - 86400) * 1000
    cluster.send("stamps", [HIT, HIT, HIT | {"timestamp": time.time()}], timestamp=yesterday)
    with serving(tmp_path, cluster.source("stamps")) as service:
        eventually(lambda: pairs(service) == 3)
        assert pairs(service, "hour") == 1


def test_poison_is_counted_logged_and_copied_and_the_stream_goes_on(cluster, tmp_path):
    bad = [b"{not json", b"", b"\xff\xfe", b"[1]", json.dumps(HIT | {"actual": "z"}).encode()]
    cluster.send("mixed", [HIT, *bad, HIT], partition=2, key=b"k", headers={"trace": "7"})
    with serving(tmp_path, cluster.source("mixed", dead_letter_topic="dead")) as service:
        eventually(lambda: service.metric("evalmon_kafka_poison_records_total") == 5)
        assert (pairs(service), service.metric("evalmon_kafka_records_total")) == (2, 7)
        assert "poison record at mixed[2] offset 5: actual 'z' is not one of" in service.log
        assert service.stop() == 0
    copies = cluster.read("dead")
    assert [copy.value() for copy in copies] == bad
    wanted = {"trace": b"7", "evalmon.offset": b"5", "evalmon.code": b"unknown_class"}
    assert wanted.items() <= dict(copies[-1].headers()).items() and copies[-1].key() == b"k"


def test_records_lost_to_retention_are_reported(cluster, tmp_path):
    cluster.send("short", [HIT] * 3, partition=0)
    with serving(tmp_path, cluster.source("short")) as service:
        eventually(lambda: pairs(service) == 3)
        service.kill()
        cluster.send("short", [HIT | {"pad": os.urandom(50_000).hex()}] * 80, partition=0)
        kept = len(cluster.read("short"))
        service.start()
        eventually(lambda: service.metric("evalmon_kafka_records_total") == kept)
        assert service.metric("evalmon_kafka_lost_records_total") == 80 - kept > 0
        assert f"{80 - kept} records of short[0], from offset 3, were removed" in service.log
        assert pairs(service) == 3 + kept


def test_an_outage_shows_in_the_metrics_and_reading_resumes(tmp_path):
    with (
        Cluster() as private_cluster,
        serving(tmp_path, private_cluster.source("events")) as service,
    ):
        private_cluster.send("events", [HIT] * 8)
        eventually(lambda: pairs(service) == 8 and service.metric("evalmon_kafka_up") == 1)
        private_cluster.pause()
        eventually(lambda: service.metric("evalmon_kafka_up") == 0)
        assert service.metric("evalmon_kafka_errors_total") > 0
        assert service.post(HIT).status_code == 200
        private_cluster.resume()
        private_cluster.send("events", [HIT] * 8)
        eventually(lambda: pairs(service) == 17 and service.metric("evalmon_kafka_up") == 1)
        private_cluster.pause()
        assert service.stop() == 0


def test_a_backlog_does_not_page_for_missing_data_but_silence_does(tmp_path):
    rule = {"name": "Quiet", "no_predictions_for": "1s"}
    with Cluster() as private_cluster:
        private_cluster.send("events", [HIT] * 8)
        private_cluster.pause()  # so that the backlog outlasts the rule's wait
        options = {"alerts": [rule], "evaluation_interval": "100ms"}
        with serving(tmp_path, private_cluster.source("events"), **options) as service:
            time.sleep(2.5)
            assert "firing" not in service.log
            private_cluster.resume()
            eventually(lambda: service.alerts()[0]["state"] == "firing")
            assert pairs(service) == 8


def test_a_reload_adds_and_removes_sources_and_latest_skips_what_is_there(cluster, tmp_path):
    def reload(sources):
        service.write("monitor.yaml", {"models": MODELS, "sources": sources})
        service.process.send_signal(signal.SIGHUP)

    cluster.send("late", [HIT] * 40)
    source = cluster.source("late", group="late", options={"auto.offset.reset": "latest"})
    with serving(tmp_path, []) as service:
        reload(source)
        eventually(lambda: cluster.committed("late", "late") == 40)
        reload([])
        eventually(lambda: service.metric("evalmon_kafka_up") is None)
        cluster.send("late", [HIT] * PARTITIONS)
        reload(source)
        eventually(lambda: service.metric("evalmon_kafka_records_total") == PARTITIONS)
        assert pairs(service) == PARTITIONS
