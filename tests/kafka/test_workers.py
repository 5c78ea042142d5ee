"""Real workers and `serve`, against the mock cluster over TCP."""

import signal
import time
from functools import partial

import psutil
import pytest
from confluent_kafka import KafkaError

from tests.support.basics import eventually
from tests.support.kafka import SHORT_SESSION, Cluster, Worker, alone, figures, story
from tests.support.servers import Service

WINDOWS = {"total": {"lifetime": True}, "hour": {"duration": "1h"}}
MODELS = {"m": {"classes": ["a", "b", "c"], "segments": ["country"], "windows": WINDOWS}}
DAMAGED = "evalmon_kafka_damaged_restores_total"


@pytest.fixture
def cluster():
    with Cluster() as running:
        yield running


def serving(folder, cluster, models=MODELS, **more):
    source = cluster.source("events", changes_topic="changes", options=SHORT_SESSION, **more)
    config = {"models": models, "sources": source, "evaluation_interval": "1s"}
    return Service(folder / "serve", config)


def accepted(service):
    return sum(service.report("m", "total", version="")["activity"]["events"].values())


def fail_in_mid_stream(cluster, service, worker, failed):
    """Send a story, and spring the worker's trap once a third of it is safely counted."""
    events = story(6000, 2, time.time() - 600)
    cluster.send("events", events[: (sent := len(events) // 3)])
    eventually(lambda: accepted(service) == sent, 90)
    eventually(lambda: cluster.committed("evalmon-workers", "events") == sent)
    (worker.folder / "armed").touch()
    while not failed():
        assert sent < len(events) - 1000, worker.log
        cluster.send("events", events[sent : (sent := sent + 50)])
        time.sleep(0.1)
    cluster.send("events", events[sent:])
    return events


def test_two_workers_equal_one_process_after_sigkill_of_a_worker_and_of_serve(cluster, tmp_path):
    service = serving(tmp_path, cluster)
    victim = Worker(tmp_path / "victim", service.config, trap="kill")
    with victim, Worker(tmp_path / "heir", service.config) as heir, service:
        eventually(lambda: victim.has_partitions and heir.has_partitions, 90)
        events = fail_in_mid_stream(cluster, service, victim, victim.process.poll)
        assert victim.process.returncode == -signal.SIGKILL
        service.kill()
        service.start()
        eventually(lambda: accepted(service) >= len(events), 90)
        assert figures(service.report) == figures(alone(MODELS, events))
        assert service.metric("evalmon_kafka_repeated_changes_total") > 0
        assert service.metric(DAMAGED) == 0
        heir.process.terminate()
        assert heir.process.wait(60) == 0 and "Traceback" not in heir.log


def test_a_worker_that_stalls_past_its_session_drops_its_checkpoint(cluster, tmp_path):
    def stalled():
        return psutil.Process(sleeper.process.pid).status() == psutil.STATUS_STOPPED

    service = serving(tmp_path, cluster)
    with Worker(tmp_path / "sleeper", service.config, trap="stall") as sleeper, service:
        events = fail_in_mid_stream(cluster, service, sleeper, stalled)
        lag = {"topic": "events", "partition": "0"}
        eventually(lambda: service.metric("evalmon_kafka_lag_records", **lag) > 250)
        with Worker(tmp_path / "heir", service.config):
            eventually(lambda: accepted(service) >= len(events), 90)
            sleeper.process.send_signal(signal.SIGCONT)
            eventually(lambda: "may have lost its partitions" in sleeper.log)
        # Each of these touches state that the sleeper must now restore from the changelog.
        later = [{"id": f"2-{n}", "actual": "a", "timestamp": time.time()} for n in range(6000)]
        cluster.send("events", later)
        eventually(lambda: accepted(service) >= len(events + later), 90)
        assert figures(service.report) == figures(alone(MODELS, events + later))
        assert service.metric(DAMAGED) == 0


def test_a_worker_reports_poison_and_loss_and_settles_ids_with_no_traffic(cluster, tmp_path):
    outcomes = {"horizon": "3s", "assume": {"class": "a", "after": "2s"}}
    models = {"m": MODELS["m"] | {"outcomes": outcomes}}
    service = serving(tmp_path, cluster, models, dead_letter_topic="dead")
    padded = {"prediction": "c", "actual": "c", "pad": "x" * 100_000}
    cluster.send("events", [padded] * 80, partition=1)
    cluster.commit("evalmon-workers", "events", partition=1, offset=0)
    kept = len(cluster.read("events"))
    cluster.send("changes", [b"junk"])
    with Worker(tmp_path / "worker", service.config) as worker, service:
        eventually(lambda: accepted(service) == kept, 90)
        # The report of the loss travels apart from the records, so either may come first.
        lost = partial(service.metric, "evalmon_kafka_lost_records_total", topic="events")
        assert eventually(lost) == 80 - kept
        framed = b'\0\0\0\0\7{"id": 1, "prediction": "b"}'
        rows = [b"{", None, framed, {"id": 2, "actual": "b"}]
        cluster.send("events", [None], partition=2)
        cluster.send("events", rows, partition=0)
        eventually(lambda: service.metric("evalmon_unmatched_outcomes_total") == 1)
        eventually(lambda: service.report("m", "total")["matrix"][0] == [0, 1, 0])
        for topic in ("events", "changes"):
            assert service.metric("evalmon_kafka_poison_records_total", topic=topic) == 1
        assert "poison record at events[0] offset 0" in worker.log
        assert sorted(copy.value() for copy in cluster.read("dead")) == [b"junk", b"{"]


def test_a_worker_outlasts_a_spurious_out_of_range_and_an_outage(cluster, tmp_path):
    service, events = serving(tmp_path, cluster), story(2000, 3, time.time() - 600)
    with Worker(tmp_path / "worker", service.config) as worker, service:
        cluster.send("events", events[:100])
        eventually(lambda: accepted(service) == 100, 90)
        cluster.fail_fetches(KafkaError.OFFSET_OUT_OF_RANGE, 16)
        cluster.send("events", events[100:200])
        eventually(lambda: "OFFSET_OUT_OF_RANGE" in worker.log or "trying again" in worker.log or "out of range" in worker.log)
        eventually(lambda: accepted(service) >= 200, 90)
        cluster.send("events", events[200:])
        cluster.pause()
        eventually(lambda: service.metric("evalmon_kafka_up") == 0)
        cluster.resume()
        eventually(lambda: accepted(service) >= len(events), 90)
        assert figures(service.report) == figures(alone(MODELS, events))
        assert worker.process.poll() is None


def test_a_worker_refuses_state_from_another_cluster(cluster, tmp_path):
    service = serving(tmp_path, cluster)
    cluster.send("events", story(10, 4, time.time() - 600))
    with Worker(tmp_path / "worker", service.config) as worker:
        eventually(lambda: cluster.committed("evalmon-workers", "evalmon-by-id"), 90)
        worker.process.terminate()
        assert worker.process.wait(60) == 0
    with Cluster() as other, Worker(tmp_path / "worker", serving(tmp_path, other).config) as worker:
        assert worker.process.wait(90) == 2
        assert "or this is another cluster" in worker.log and "Traceback" not in worker.log


def test_a_restore_over_a_stale_changelog_entry_shows_in_the_scrape(cluster, tmp_path):
    service, changelog = (
        serving(tmp_path, cluster),
        "changelog__evalmon-workers--evalmon-by-id--default",
    )
    with service:
        with Worker(tmp_path / "first", service.config) as first:
            for sent, event in enumerate([{"prediction": "a"}, {"actual": "b"}], 1):
                cluster.send("events", [{"id": "the-id"} | event])
                eventually(lambda sent=sent: accepted(service) == sent, 90)
            first.process.terminate()
            assert first.process.wait(60) == 0
        stale, _ = (r for r in cluster.read(changelog) if r.key().endswith(b"the-id"))
        place = {"partition": stale.partition(), "key": stale.key(), "headers": stale.headers()}
        cluster.send(changelog, [stale.value()], **place)
        with Worker(tmp_path / "heir", service.config) as heir:
            eventually(lambda: service.metric(DAMAGED) == 1, 90)
            assert "fails its checksum" in heir.log
