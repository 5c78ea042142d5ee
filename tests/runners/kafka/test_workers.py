"""Real workers and `serve`, against a cluster over TCP."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import httpx
import psutil
import pytest
from confluent_kafka import KafkaError

from tests.support.basics import eventually
from tests.support.kafka import SHORT_SESSION, AnyCluster, Cluster, Worker, alone, figures, story
from tests.support.servers import Service

WINDOWS = {"total": {"lifetime": True}, "hour": {"duration": "1h"}}
MODELS = {"m": {"classes": ["a", "b", "c"], "segments": ["country"], "windows": WINDOWS}}
SECRET = "qzj8kx3w@vmy7.example"  # with no repeats, so that compression leaves it legible
DAMAGED = "evalmon_kafka_damaged_restores_total"


@pytest.fixture
def cluster():
    with AnyCluster() as running:
        yield running


@pytest.fixture
def mock():
    with Cluster() as running:
        yield running


def serving(folder, cluster, models=MODELS, **more):
    source = cluster.source("events", changes_topic="changes", options=SHORT_SESSION, **more)
    config = {"models": models, "sources": source, "evaluation_interval": "1s"}
    return Service(folder / "serve", config, "--enable-admin")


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
        # If the killed checkpoint held a partition's last events, its repeats may come after all.
        eventually(lambda: service.metric("evalmon_kafka_repeated_changes_total") > 0)
        assert figures(service.report) == figures(alone(MODELS, events))
        assert service.metric(DAMAGED) == 0
        heir.process.terminate()
        assert heir.process.wait(60) == 0 and "Traceback" not in heir.log


def test_a_worker_that_stalls_past_its_session_drops_its_checkpoint(cluster, tmp_path):
    def stalled():
        return psutil.Process(sleeper.process.pid).status() == psutil.STATUS_STOPPED

    service = serving(tmp_path, cluster)
    with Worker(tmp_path / "sleeper", service.config, trap="stall") as sleeper, service:
        events = fail_in_mid_stream(cluster, service, sleeper, stalled)
        lag = {"topic": cluster.named("events"), "partition": "0"}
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


def test_a_worker_reports_poison_and_loss_and_settles_ids_with_no_traffic(mock, tmp_path):
    outcomes = {"horizon": "3s", "assume": {"class": "a", "after": "2s"}}
    models = {"m": MODELS["m"] | {"outcomes": outcomes}}
    service = serving(tmp_path, mock, models, dead_letter_topic="dead")
    padded = {"prediction": "c", "actual": "c", "pad": "x" * 100_000}
    mock.send("events", [padded] * 80, partition=1)
    mock.commit("evalmon-workers", "events", partition=1, offset=0)
    kept = len(mock.read("events"))
    mock.send("changes", [b"junk"])
    with Worker(tmp_path / "worker", service.config) as worker, service:
        eventually(lambda: accepted(service) == kept, 90)
        # The report of the loss travels apart from the records, so either may come first.
        lost = partial(service.metric, "evalmon_kafka_lost_records_total", topic="events")
        assert eventually(lost) == 80 - kept
        framed = b'\0\0\0\0\7{"id": 1, "prediction": "b"}'
        rows = [b"{", None, framed, {"id": 2, "actual": "b"}]
        mock.send("events", [None], partition=2)
        mock.send("events", rows, partition=0)
        eventually(lambda: service.metric("evalmon_unmatched_outcomes_total") == 1)
        eventually(lambda: service.report("m", "total")["matrix"][0] == [0, 1, 0])
        for topic in ("events", "changes"):
            assert service.metric("evalmon_kafka_poison_records_total", topic=topic) == 1
        assert "poison record at events[0] offset 0" in worker.log
        assert sorted(copy.value() for copy in mock.read("dead")) == [b"junk", b"{"]


def test_a_worker_outlasts_a_spurious_out_of_range_and_an_outage(mock, tmp_path):
    service, events = serving(tmp_path, mock), story(2000, 3, time.time() - 600)
    with Worker(tmp_path / "worker", service.config) as worker, service:
        mock.send("events", events[:100])
        eventually(lambda: accepted(service) == 100, 90)
        mock.fail_fetches(KafkaError.OFFSET_OUT_OF_RANGE, 16)
        mock.send("events", events[100:200])
        eventually(lambda: "the consumer went to offset" in worker.log)
        eventually(lambda: accepted(service) >= 200, 90)
        mock.send("events", events[200:])
        mock.pause()
        eventually(lambda: service.metric("evalmon_kafka_up") == 0)
        mock.resume()
        eventually(lambda: accepted(service) >= len(events), 90)
        assert figures(service.report) == figures(alone(MODELS, events))
        assert worker.process.poll() is None


def test_a_worker_refuses_state_from_another_cluster(mock, tmp_path):
    service = serving(tmp_path, mock)
    mock.send("events", story(10, 4, time.time() - 600))
    with Worker(tmp_path / "worker", service.config) as worker:
        eventually(lambda: mock.committed("evalmon-workers", "evalmon-by-id"), 90)
        worker.process.terminate()
        assert worker.process.wait(60) == 0
    with Cluster() as other, Worker(tmp_path / "worker", serving(tmp_path, other).config) as worker:
        assert worker.process.wait(90) == 2
        assert "or this is another cluster" in worker.log and "Traceback" not in worker.log


def test_a_restore_over_a_stale_changelog_entry_shows_in_the_scrape(cluster, tmp_path):
    service, group = serving(tmp_path, cluster), cluster.named("evalmon")
    changelog = f"changelog__{group}-workers--{group}-by-id--default"

    def entries():
        return [record for record in cluster.read(changelog) if record.key().endswith(b"the-id")]

    with service:
        with Worker(tmp_path / "first", service.config) as first:
            for sent, event in enumerate([{"prediction": "a"}, {"actual": "b"}], 1):
                cluster.send("events", [{"id": "the-id"} | event])
                eventually(lambda sent=sent: accepted(service) == sent, 90)
                eventually(lambda sent=sent: len(entries()) == sent)
            first.process.terminate()
            assert first.process.wait(60) == 0
        stale, _ = entries()
        place = {"partition": stale.partition(), "key": stale.key(), "headers": stale.headers()}
        cluster.send(changelog, [stale.value()], **place)
        with Worker(tmp_path / "heir", service.config) as heir:
            eventually(lambda: service.metric(DAMAGED) == 1, 90)
            assert "fails its checksum" in heir.log


def test_an_empty_worker_restores_after_the_group_s_offsets_have_expired(cluster, tmp_path):
    service = serving(tmp_path, cluster)
    events = [{"id": n, "prediction": "a"} for n in range(100)]
    events += [{"prediction": "a", "actual": "a"}] * 1000
    cluster.send("events", events)
    with service:
        with Worker(tmp_path / "first", service.config) as first:
            eventually(lambda: accepted(service) == len(events), 90)
            first.process.terminate()
            assert first.process.wait(60) == 0
        with Worker(tmp_path / "heir", service.config, trap="expired") as heir:
            # These follow the input that is read again, in each of its partitions.
            cluster.send("events", [{"id": n, "actual": "b"} for n in range(100)])
            eventually(lambda: accepted(service) >= len(events) + 100, 90)
            assert "offsets had expired" in heir.log and "Traceback" not in heir.log
        assert service.report("m", "total")["matrix"][:2] == [[1000, 0, 0], [100, 0, 0]]
        assert service.metric(DAMAGED) == 0


def test_adding_workers_and_taking_them_away_counts_nothing_twice(cluster, tmp_path):
    def count_ten_more(service, total):
        cluster.send("events", [{"prediction": "a", "actual": "a"}] * 9, partition=0)
        cluster.send("events", [{"prediction": "b", "actual": "b"}], partition=0)
        eventually(lambda: service.report("m", "total")["matrix"][1][1] >= total // 10, 90)
        assert accepted(service) == total

    one_process = {"models": MODELS, "sources": cluster.source("events")}
    with Service(tmp_path / "serve", one_process) as service:
        count_ten_more(service, 10)
        assert service.stop() == 0
    with serving(tmp_path, cluster) as service, Worker(tmp_path / "worker", service.config):
        count_ten_more(service, 20)
        eventually(lambda: cluster.committed("evalmon-workers", "events") == 20)
        # Wait as docs/reference/scaling.md says, for `serve` to learn the workers' offsets.
        time.sleep(5)
    with Service(tmp_path / "serve", one_process) as service:
        count_ten_more(service, 30)


def files_with(folder, text):
    def has_text(path):
        with suppress(FileNotFoundError):  # RocksDB has just removed it
            return path.is_file() and text.encode() in path.read_bytes()

    return [path for path in folder.rglob("*") if has_text(path)]


def test_retract_and_forget_are_whole_after_sigkill_of_a_worker_and_of_serve(cluster, tmp_path):
    def ask(action, body):
        return service.http.post(f"/api/v1/models/m/{action}", json=body).json()

    def ask_and_kill_both(action, body, trap):
        with Worker(tmp_path / "worker", service.config, trap) as victim:
            (victim.folder / "armed").touch()
            asking = pool.submit(ask, action, body)
            assert victim.process.wait(90) == -signal.SIGKILL
        service.kill()
        with suppress(httpx.TransportError):
            asking.result()
        service.start()

    service = serving(tmp_path, cluster)
    cluster.send("events", [{"id": n, "prediction": "a", "country": SECRET} for n in range(100)])
    with service, ThreadPoolExecutor(1) as pool:
        with Worker(tmp_path / "worker", service.config) as worker:
            eventually(lambda: accepted(service) == 100, 90)
            answer = ask("retract", {"ids": [*range(10), "never"]})
            assert (answer["ids"], answer["predictions"], answer["unknown_ids"]) == (10, 10, 1)
            assert service.report("m", "total")["awaiting_outcome"] == 90
            worker.process.terminate()
            assert worker.process.wait(60) == 0
        assert files_with(tmp_path / "worker", SECRET) and files_with(service.data, SECRET)
        ask_and_kill_both("retract", {"ids": list(range(10, 50))}, "kill-at-order")
        ask_and_kill_both("forget", {"segment": "country", "value": SECRET}, "kill-at-scrub")
        assert files_with(tmp_path / "worker", SECRET)
        with Worker(tmp_path / "worker", service.config):
            cluster.send("events", [{"id": n, "actual": "a"} for n in range(100)])
            eventually(lambda: accepted(service) == 200, 90)
            report = service.report("m", "total")
            assert (report["pairs"], report["awaiting_outcome"]) == (50, 0)
            eventually(lambda: not files_with(tmp_path, SECRET))
        assert SECRET not in service.http.get("/metrics").text and service.metric(DAMAGED) == 0
