"""librdkafka's mock cluster in a process of its own, workers that can use it, and events for them.

Tests that use `AnyCluster` run against real brokers instead, if EVALMON_TEST_KAFKA names some.
Run as a module, this is either that cluster or such a worker.
"""

import ctypes
import json
import os
import random
import signal
import subprocess
import sys
import time
import uuid
from itertools import product

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition, cimpl
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.basics import ROOT

PARTITIONS = 4  # of every topic that the mock makes
FETCH, METADATA = 1, 3  # Kafka's numbers for these requests
REAL_BROKERS = os.environ.get("EVALMON_TEST_KAFKA")
SELF = [sys.executable, "-m", "tests.support.kafka"]
# The mock takes a session's length over every rebalance.
SHORT_SESSION = {"session.timeout.ms": "6000", "heartbeat.interval.ms": "500"}


class Cluster:
    """Brokers on loopback. Each partition keeps about 5 MiB, and drops what is older."""

    def __enter__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen([*SELF, "cluster"], cwd=ROOT, text=True, **pipes)
        self.brokers = self.process.stdout.readline().strip()
        assert self.brokers.startswith("127.0.0.1:")
        self.settings = {"bootstrap.servers": self.brokers, "enable.metrics.push": False}
        self._producers = {}
        return self

    def __exit__(self, *_):
        self._producers.clear()
        self.process.kill()
        self.process.communicate()

    def source(self, *topics, **more):
        """The `sources` of a config."""
        return [{"kafka": {"brokers": self.brokers, "topics": list(topics), **more}}]

    def send(self, topic, records, compression="none", **options):
        """Send events or raw bytes. Without `partition`, each goes to the next in turn."""
        if compression not in self._producers:
            settings = {"compression.type": compression, "enable.idempotence": True, "log_level": 0}
            settings |= {
                "queue.buffering.max.messages": 0,
                "linger.ms": 200,
            }  # `flush` does not linger
            self._producers[compression] = Producer(self.settings | settings)
        producer = self._producers[compression]
        producer.list_topics(topic, 30)
        for index, record in enumerate(records):
            value = json.dumps(record).encode() if isinstance(record, dict) else record
            producer.produce(topic, value, **{"partition": index % PARTITIONS, **options})
        assert producer.flush(60) == 0

    def consumer(self, group="tests"):
        settings = {"group.id": group, "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        return Consumer(self.settings | settings | {"enable.auto.commit": False})

    def read(self, topic):
        """All that a topic holds."""
        consumer, records, ended = self.consumer(), [], set()
        consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(PARTITIONS)])
        while len(ended) < PARTITIONS:
            message = consumer.poll(30)
            if message.error() is None:
                records.append(message)
            else:
                assert message.error().code() == KafkaError._PARTITION_EOF
                ended.add(message.partition())
        consumer.close()
        return records

    def committed(self, group, topic):
        """The sum of a group's offsets."""
        consumer = self.consumer(group)
        found = consumer.committed([TopicPartition(topic, n) for n in range(PARTITIONS)], 30)
        consumer.close()
        return sum(max(0, part.offset) for part in found)

    def commit(self, group, topic, partition, offset):
        consumer = self.consumer(group)
        consumer.commit(offsets=[TopicPartition(topic, partition, offset)], asynchronous=False)
        consumer.close()

    def call(self, name, *arguments):
        """Call `rd_kafka_mock_<name>`."""
        print(json.dumps([name, *arguments]), file=self.process.stdin, flush=True)
        assert self.process.stdout.readline()

    def fail_fetches(self, error, times):
        for _ in range(times):
            self.call("push_request_errors", FETCH, 1, error)

    def hide_topic_ids(self):
        """Answer as brokers before Kafka 2.8 do."""
        self.call("set_apiversion", METADATA, 0, 9)
        self.call("set_apiversion", FETCH, 0, 11)

    def give_way_to(self, other, topic):
        """Send this cluster's clients to another, as a changed DNS name would, and lose a topic."""
        self.call("topic_set_error", topic, KafkaError.LEADER_NOT_AVAILABLE)
        consumer = other.consumer()
        brokers = consumer.list_topics(timeout=30).brokers.values()
        consumer.close()
        for broker in brokers:
            self.call("broker_set_host_port", broker.id, broker.host, broker.port)
        for broker in brokers:
            self.call("broker_set_down", broker.id)
            self.call("broker_set_up", broker.id)

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


class AnyCluster(Cluster):
    """Real brokers if there are any, and otherwise the mock.

    Real ones outlast a test, so its topics and groups get a `prefix`, which these methods add. The
    topics that have it are deleted at the end.
    """

    def __enter__(self):
        self.prefix = f"evalmon-test-{uuid.uuid4().hex[:12]}-"
        if not REAL_BROKERS:
            return super().__enter__()
        self.brokers, self._producers = REAL_BROKERS, {}
        self.settings = {"bootstrap.servers": self.brokers, "enable.metrics.push": False}
        self._admin = AdminClient(self.settings)
        return self

    def __exit__(self, *error):
        if not REAL_BROKERS:
            super().__exit__(*error)
            return
        made = [name for name in self._admin.list_topics(timeout=30).topics if self.prefix in name]
        for deletion in self._admin.delete_topics(made).values() if made else ():
            deletion.result()

    def named(self, name):
        return name if self.prefix in name else self.prefix + name

    def _input(self, name):
        name = self.named(name)
        if REAL_BROKERS and name not in self._admin.list_topics(timeout=30).topics:
            self._admin.create_topics([NewTopic(name, PARTITIONS)])[name].result()
        return name

    def source(self, *topics, group="evalmon", **more):
        names = {key: self.named(name) for key, name in more.items() if key.endswith("_topic")}
        return super().source(*map(self._input, topics), group=self.named(group), **more | names)

    def send(self, topic, *rest, **options):
        super().send(self._input(topic), *rest, **options)

    def read(self, topic):
        return super().read(self.named(topic))

    def committed(self, group, topic):
        return super().committed(self.named(group), self.named(topic))


class Worker:
    """`evalmon worker`. `trap` names a way to fail at the worst moment: see `_worker`."""

    def __init__(self, folder, config, trap=""):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.command = [*SELF, "worker", trap, "--config", config, "--data", folder / "data"]

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    @property
    def has_partitions(self):
        assert self.process.poll() is None, self.log
        return "partitions of" in self.log

    def __enter__(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.command, cwd=ROOT, stdout=log, stderr=log)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


class State(dict):
    """Stands in for one partition of Quix's state."""

    def get_many(self, keys):
        return list(map(self.get, keys))

    def put_many(self, items):
        for key, value in items:
            self[key] = value
            if value is None:
                del self[key]


def story(ids, seed, start, classes=("a", "b", "c")):
    """Shuffled events with repeats, corrections, a shadow version and rows without ids.

    A repeat is exact and an id's outcomes differ in time, so the final counts are the same in
    any order: Kafka keeps none between partitions.
    """
    chance, events = random.Random(seed), []
    for number in range(ids):
        name, made = f"{seed}-{number}", start + number / 1000
        facts = {"timestamp": made, "country": chance.choice(["de", "fr", "it"])}
        for version in ["v1", "v2"][: chance.choice([0, 1, 1, 1, 2])]:
            row = {"id": name, "version": version, "prediction": chance.choice(classes), **facts}
            events += [row] * chance.choice([1, 1, 1, 2])
        for later in range(chance.choice([0, 1, 1, 2, 3])):
            row = {"id": name, "actual": chance.choice(classes), "timestamp": made + later + 1}
            events += [row] * chance.choice([1, 1, 1, 2])
        if chance.random() < 0.3:
            pair = {"prediction": chance.choice(classes), "actual": chance.choice(classes)}
            events.append({"version": "v1", **pair, **facts})
    chance.shuffle(events)
    return events


def alone(models, events):
    """The `report` of one process that has had these events."""
    from monitor.config.load import validate
    from monitor.engine.engine import Engine
    from monitor.events.table import Records

    engine = Engine(validate({"models": models, "alerts": []}), time.time())
    engine.apply(Records(events), engine.now)
    snapshot = engine.snapshot(engine.now)
    return lambda model, window, **which: snapshot.model(model).report(window, **which)


def figures(report):
    """What a `report` function says of a story, apart from what depends on the order of events."""
    found = {}
    for version, window in product(("v1", "v2"), ("total", "hour")):
        for which in ({}, {"segment": "country", "value": "de"}):
            said = report("m", window, version=version, **which)
            found[version, window, *which] = said["matrix"], said["awaiting_outcome"]
    return found, said["activity"]["events"], said["activity"]["duplicate_predictions"]


def _cluster():
    """Print the brokers' addresses, then call the mock's C functions as stdin says."""
    library = ctypes.CDLL(cimpl.__file__)
    library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    holder = ctypes.c_void_p(library.rd_kafka_new(0, None, None, 0))
    mock = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(holder, 3))
    # The mock names broker 0 as its controller, which clients ask for topics' ids.
    if hasattr(library, "rd_kafka_mock_broker_add"):  # the lowest version has none
        library.rd_kafka_mock_broker_add(mock, 0)
    print(library.rd_kafka_mock_cluster_bootstraps(mock).decode(), flush=True)
    for line in sys.stdin:  # ends with the test, however that ends
        name, *arguments = json.loads(line)
        arguments = [each.encode() if isinstance(each, str) else each for each in arguments]
        getattr(library, f"rd_kafka_mock_{name}")(mock, *arguments)
        print(flush=True)


def _worker(trap, *arguments):
    """Run a worker. Most traps are set off by a file named `armed` beside the log.

    `kill` is SIGKILL at the next checkpoint that has joined events, once all is published and
    nothing is committed. `stall` is SIGSTOP before that checkpoint begins. `kill-at-order` is as
    `kill`, for a retract or a forget. `kill-at-scrub` is SIGKILL as the files are to be rewritten.
    With `expired`, the group's offsets are kept under another name, as if they had been dropped.
    """
    from pathlib import Path

    from quixstreams.kafka.consumer import BaseConsumer
    from quixstreams.models import TopicAdmin, TopicConfig

    from monitor.interfaces.cli.main import main
    from monitor.runners.workers import quix_internals
    from monitor.runners.workers.processor import Processor
    from monitor.runners.workers.shard import Shard

    def inspect_topics(admin, topic_names, timeout=30):
        """The mock cannot describe or create topics, but makes one that it is asked about."""
        for name in topic_names:
            admin.admin_client.list_topics(name, timeout)
        return {n: TopicConfig(PARTITIONS, 1, {"retention.ms": "-1"}) for n in topic_names}

    armed, seen = Path(arguments[-1]).parent / "armed", set()
    take, flush = Shard.take, Processor.flush
    commit, connect = BaseConsumer.commit, BaseConsumer.__init__

    def spring(kind, number):
        if trap == kind and armed.exists():
            armed.unlink()
            signal.raise_signal(number)

    def taking(shard, *rest):
        messages = take(shard, *rest)
        # Held outcomes and duplicates change no count, so nothing of theirs would be repeated.
        seen.update("events" for message in messages if message.events and message.changes)
        seen.update("order" for message in messages if message.reply)
        return messages

    def flushing(processor):
        if "events" in seen:
            spring("stall", signal.SIGSTOP)
        flush(processor)

    def committing(consumer, offsets, **options):
        if offsets[0].topic.endswith("-by-id"):
            for kind in seen:
                spring({"events": "kill", "order": "kill-at-order"}[kind], signal.SIGKILL)
            seen.clear()
        return commit(consumer, offsets=offsets, **options)

    def connecting(consumer, *rest, consumer_group, **options):
        connect(consumer, *rest, consumer_group=f"{consumer_group}-later", **options)

    if not (REAL_BROKERS and REAL_BROKERS in Path(arguments[1]).read_text()):
        TopicAdmin.inspect_topics = inspect_topics
    if trap == "expired":
        BaseConsumer.__init__ = connecting
    elif trap == "kill-at-scrub":
        quix_internals.rewrite_files = lambda _: signal.raise_signal(signal.SIGKILL)
    elif trap:
        Shard.take, Processor.flush, BaseConsumer.commit = taking, flushing, committing
    sys.argv = ["evalmon", "worker", *arguments]
    main()


if __name__ == "__main__":
    {"cluster": _cluster, "worker": _worker}[sys.argv[1]](*sys.argv[2:])
