"""Kafka input and workers, on librdkafka's mock cluster, which shares the machine.

The mock keeps 5 MiB a partition, so a long stream is spread over several topics.
"""

import signal
import time
from contextlib import ExitStack

import msgspec

from benchmarks import load
from benchmarks.harness import Result, ratio, scratch
from monitor.config.load import validate
from monitor.runners.sources.kafka import table_of
from monitor.runners.workers.messages import repartition_messages
from monitor.runners.workers.messages.change_message import Stream
from monitor.runners.workers.router import Router
from monitor.runners.workers.shard import Shard
from tests.support.basics import eventually
from tests.support.kafka import PARTITIONS, Cluster, State, Worker
from tests.support.servers import Service

IDS, WORKER_IDS, STREAM_IDS = 500_000, 200_000, 125_000
TOPICS = [f"events-{number}" for number in range(8)]
GROUPS = [f"fleet-{number}" for number in range(4)]


def counted(service):
    [model] = service.http.get("/api/v1/models").json()["models"]
    return sum(model["activity"]["events"].values())


def wait_for(service, events):
    """Seldom enough that asking costs the service little."""
    deadline = time.monotonic() + 300
    while counted(service) < events:
        assert time.monotonic() < deadline, service.log
        time.sleep(0.1)
    assert service.report("m", "total")["pairs"] == events // 2


def backlog_rate(folder, sources, events):
    """Events a second from the first that is counted, so that connecting is not timed."""
    with Service(folder, load.CONFIG) as service:
        service.write("monitor.yaml", load.CONFIG | {"sources": sources})
        service.process.send_signal(signal.SIGHUP)
        first, start = eventually(lambda: counted(service)), time.perf_counter()
        wait_for(service, events)
        return (events - first) / (time.perf_counter() - start)


def source_and_http(folder):
    batches, lanes = list(load.joined(IDS)), {}
    with Service(folder / "http", load.CONFIG) as service:
        http = 2 * IDS / load.send(service.port, (load.request(body) for _, body in batches))
        wait_for(service, 2 * IDS)
    with Cluster() as cluster:
        for ids, body in batches:
            lane = lanes.setdefault(ids[0], len(lanes))
            topic, partition = TOPICS[lane % len(TOPICS)], lane // len(TOPICS) % PARTITIONS
            cluster.send(topic, body.splitlines(), partition=partition)
        return backlog_rate(folder / "source", cluster.source(*TOPICS), 2 * IDS), http


def workers_rates(folder, count):
    """Events a second, and for each second of the busiest worker's CPU time.

    They are a backlog, which is written while the workers are suspended.
    """
    records = [line for _, body in load.joined(WORKER_IDS) for line in body.splitlines()]
    with Cluster() as cluster, ExitStack() as stack:
        config = load.CONFIG | {"sources": cluster.source("events", changes_topic="changes")}
        service = Service(folder / "serve", config)
        fleet = [stack.enter_context(Worker(folder / str(n), service.config)) for n in range(count)]
        stack.enter_context(service)
        eventually(lambda: all(worker.has_partitions for worker in fleet), 180)
        eventually(lambda: service.metric("evalmon_kafka_up"))
        for worker in fleet:
            worker.process.send_signal(signal.SIGSTOP)
        cluster.send("events", records, "lz4")
        before = {worker: load.cpu_seconds(worker) for worker in fleet}
        for worker in fleet:
            worker.process.send_signal(signal.SIGCONT)
        start = time.perf_counter()
        wait_for(service, len(records))
        elapsed = time.perf_counter() - start
        busiest = max(load.cpu_seconds(worker) - before[worker] for worker in fleet)
        return len(records) / elapsed, len(records) / busiest


def change_messages():
    """What a shard makes of predictions and their outcomes: one change for each."""
    config, now = validate(load.CONFIG), time.time()
    router, shard, state, made = Router(config, 1), Shard("", "", 0), State(), []
    records = [line for _, body in load.joined(STREAM_IDS) for line in body.splitlines()]
    for first in range(0, len(records), size := 1000):
        table = table_of(records[first : first + size], [now * 1000] * size, config)
        for _, routed in router.route(table, ("events", 0), range(first, first + size), now)[0]:
            made += shard.take(routed, first // size, state)
    assert sum(int((message.changes.sign > 0).sum()) for message in made) == len(records)
    return made


def changes_rate(folder):
    """Sixteen partitions' change messages, which differ only in the partition that they name."""
    made, sources = change_messages(), []
    with Cluster() as cluster:
        for group in GROUPS:
            sources += cluster.source("events", group=group, changes_topic=group)
            for partition in range(PARTITIONS):
                stream = Stream(group, partition, 0)
                records = [
                    repartition_messages.encode(msgspec.structs.replace(message, stream=stream))
                    for message in made
                ]
                cluster.send(group, records, "lz4", partition=partition)
        return backlog_rate(folder, sources, 2 * STREAM_IDS * len(GROUPS) * PARTITIONS)


def one_round(folder):
    source_rates = source_and_http(folder)
    return *source_rates, *workers_rates(folder / "one", 1), *workers_rates(folder / "two", 2)


def run():
    with scratch() as folder:
        rounds = [one_round(folder / str(number)) for number in range(3)]
        for name, measured, peer, target in (
            ("Kafka source / HTTP, joined events", 0, 1, 0.7),
            ("one worker / the Kafka source", 2, 0, 0.5),
            ("two workers / one", 4, 2, 1.8),
            ("two workers / one, by the busiest worker's CPU time", 5, 3, None),
        ):
            pairs = [(rates[measured], rates[peer]) for rates in rounds]
            yield ratio(name, pairs, "events/s", at_least=target)
        rate = changes_rate(folder / "changes")
        name = "workers' changes applied, millions a second"
        yield Result(name, rate / 1e6, "1,000 changes a record, three windows", at_least=2)
