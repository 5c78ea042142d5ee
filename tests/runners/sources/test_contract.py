"""What every source must do, whatever it reads."""

import time
from contextlib import closing
from itertools import count

import msgspec
import pytest

from monitor.config.load import validate
from monitor.engine.durable import DurableEngine
from monitor.events.table import Records
from monitor.runners.workers.messages import repartition_messages
from monitor.runners.workers.router import Router
from monitor.runners.workers.shard import Shard
from tests.support.basics import eventually
from tests.support.databases import EventTable
from tests.support.kafka import Cluster, State, alone, figures, story
from tests.support.sources import MODELS, session

NAMES = (f"stream-{number}" for number in count())
QUICK = {"fetch.wait.max.ms": 5}


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as running:
        yield running


class KafkaEvents:
    """Each of these classes has a config's `sources`, and `send` to add events to them."""

    def __init__(self, request):
        self.cluster, self.topic = request.getfixturevalue("cluster"), next(NAMES)
        self.sources = self.cluster.source(self.topic, options=QUICK)
        self.cluster.send(self.topic, [])

    def send(self, events):
        self.cluster.send(self.topic, events)


class WorkersChanges(KafkaEvents):
    def __init__(self, request):
        super().__init__(request)
        self.sources = self.cluster.source("unread", changes_topic=self.topic, options=QUICK)
        for topic in ("unread", "evalmon-by-id"):
            self.cluster.send(topic, [])
        self.router = Router(validate({"models": MODELS}), 1)
        self.shard, self.state = Shard("evalmon", "", 0), State()
        self.inputs, self.outputs = count(), count()

    def send(self, events):
        offsets, messages = [next(self.inputs) for _ in events], []
        for _, routed in self.router.route(Records(events), ("unread", 0), offsets, time.time())[0]:
            messages += self.shard.take(routed, next(self.outputs), self.state)
        self.cluster.send(self.topic, map(repartition_messages.encode, messages), partition=0)


class SqliteRows:
    def __init__(self, request):
        folder = request.getfixturevalue("tmp_path")
        self.table = EventTable(self.url(request, folder), folder)
        self.sources, self.numbers = self.table.sources(overlap="1m"), count()

    def url(self, request, folder):
        return f"sqlite:///{folder}/events.db"

    def send(self, events):
        self.table.insert([{"id": f"row-{next(self.numbers)}"} | event for event in events])


class PostgresRows(SqliteRows):
    def url(self, request, folder):
        return request.getfixturevalue("postgres").url


@pytest.fixture(params=[KafkaEvents, WorkersChanges, SqliteRows, PostgresRows])
def stream(request):
    return request.param(request)


@pytest.fixture
def events():
    return story(12, 5, time.time() - 600)


def test_a_batch_equals_its_records_one_by_one(stream, events, tmp_path):
    with session(tmp_path / "singly", stream.sources) as singly:
        for sent, event in enumerate(events, 1):
            stream.send([event])
            singly.read(sent)
        with session(tmp_path / "at-once", stream.sources) as at_once:
            at_once.read(len(events))
            assert figures(at_once.report) == figures(alone(MODELS, events))
        assert figures(singly.report) == figures(alone(MODELS, events))


def test_storing_and_restoring_the_position_changes_nothing(stream, events, tmp_path):
    for start in range(0, len(events), size := len(events) // 2 - 1):
        stream.send(events[start : start + size])
        with session(tmp_path, stream.sources) as resumed:
            resumed.read(min(start + size, len(events)))
            found = figures(resumed.report) if start + size >= len(events) else None
    assert found == figures(alone(MODELS, events))


def test_a_batch_that_was_not_committed_comes_again(stream, events, tmp_path):
    stream.send(events)
    with session(tmp_path, stream.sources) as killed:
        while not killed.accepted:
            if batch := killed.source.poll(killed.state.engine.config):
                batch.write(killed.state, time.time())
    with session(tmp_path, stream.sources) as resumed:
        assert resumed.accepted == 0
        resumed.read(len(events))
        assert figures(resumed.report) == figures(alone(MODELS, events))


def test_a_model_that_is_not_declared_counts_like_one_that_is(stream, events, tmp_path):
    stream.send([event | {"model": "m"} for event in events])
    for source in (entry["sql"] for entry in stream.sources if "sql" in entry):
        source["query"] = source["query"].replace("*", "*, 'm' as model")
    with session(tmp_path, stream.sources, {"*": MODELS["m"]}) as reading:
        eventually(lambda: reading.step() and reading.state.engine.models)
        reading.read(len(events))
        assert figures(reading.report) == figures(alone(MODELS, events))


def test_a_write_that_is_tried_again_counts_once(stream, events, tmp_path):
    stream.send(events)
    with session(tmp_path, stream.sources) as retrying:
        retrying.read(len(events), writes=2)
        assert figures(retrying.report) == figures(alone(MODELS, events))


def test_lag_and_backlog_last_until_all_is_committed(stream, events, tmp_path):
    stream.send(events)
    with session(tmp_path, stream.sources) as reading:
        assert reading.source.health.catching_up
        batch = eventually(lambda: reading.source.poll(reading.state.engine.config))
        assert reading.lag() > 0 and reading.source.health.catching_up
        batch.write(reading.state, time.time())
        batch.committed()
        reading.read(len(events))
        assert reading.lag() == 0 and not reading.source.health.catching_up


def test_kafka_offsets_stored_in_format_1_are_read(request, tmp_path):
    stream, hit = KafkaEvents(request), {"prediction": "a", "actual": "a"}
    stream.cluster.send(stream.topic, [hit] * 5, partition=2)
    with closing(DurableEngine(tmp_path, validate({"models": MODELS}), time.time())) as state:
        state.database.set_metadata({b"oevalmon": msgspec.msgpack.encode([[stream.topic, 2, 3]])})
        state.commit()
    with session(tmp_path, stream.sources) as resumed:
        eventually(lambda: not resumed.step() and resumed.lag() == 0)
        assert resumed.accepted == 2
