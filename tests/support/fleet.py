"""Router, shards and `serve`'s side in one process, with lists for topics."""

import json

from monitor.config.load import validate
from monitor.core.storage.store import MemoryStore
from monitor.engine.engine import Engine
from monitor.runners.sources.kafka import table_of
from monitor.runners.workers.messages import change_message, repartition_messages
from monitor.runners.workers.router import Router
from monitor.runners.workers.serving import merge
from monitor.runners.workers.serving.orders import Orders
from monitor.runners.workers.shard import Shard
from tests.support.kafka import State

START = 1_800_000_000.0
WINDOWS = {
    "total": {"lifetime": True},
    "recent": {"last": 100_000},
    "hour": {"duration": "1h"},
    "arrivals": {"duration": "1h", "by": "outcome_time"},
}


def config_of(model=(), **top):
    model_config = {"segments": ["country"], "windows": WINDOWS, **dict(model)}
    return validate({"models": {"m": model_config}, "alerts": [], **top})


def reports(model):
    slices = [{}, *({"segment": "country", "value": value} for value in model.slices["country"])]
    return {
        (version, window, which.get("value")): json.dumps(
            model.report(window, version, **which), sort_keys=True
        )
        for version in model.versions
        for window in WINDOWS
        for which in slices
    }


def random_row(chance, now):
    row = {"country": chance.choice(["de", "fr", None]), "version": chance.choice(["1", "2"])}
    row |= {"id": chance.choice([None, *range(25)]), "timestamp": now - chance.randrange(90)}
    if chance.random() < 0.6:
        row |= {f"score_{name}": chance.random() for name in "abc"}
    if chance.random() < 0.6:
        row["actual"] = chance.choice("aabbccx")
    return row


class Fleet:
    """`logs` is the keyed topic, and `changes` what `serve` has yet to read."""

    def __init__(self, config, partitions=3):
        self.config, self.partitions, self.now, self.offset = config, partitions, START, 0
        self.logs = [[] for _ in range(partitions)]
        self.states, self.done = [State() for _ in self.logs], [0] * partitions
        self.shards = [Shard("g", "by-id", number) for number in range(partitions)]
        self.changes, self.repeats, self.topic_id = [], 0, ""
        self.engine, self.store = Engine(config, START), MemoryStore()

    def route(self, rows, first):
        values = [json.dumps(row).encode() for row in rows]
        table = table_of(values, [-1] * len(rows), self.config)
        offsets = range(first, first + len(rows))
        sent, _ = Router(self.config, self.partitions).route(table, ("t", 0), offsets, self.now)
        for number, record in sent:
            record.topic_id = self.topic_id
            self.logs[number].append(repartition_messages.encode(record))

    def join(self):
        for number, log in enumerate(self.logs):
            for offset in range(self.done[number], len(log)):
                record = repartition_messages.decode(log[offset])
                made = self.shards[number].take(record, offset, self.states[number])
                self.changes += map(repartition_messages.encode, made)
            self.done[number] = len(log)

    def serve(self):
        found, self.changes = list(map(change_message.decode, self.changes)), []
        self.repeats += merge.apply(self.engine, self.store, self.orders, found, self.now)[1]

    @property
    def orders(self):
        return Orders(self.store, "g")

    def send_orders(self):
        for order in self.orders:
            for number, piece in self.orders.unanswered(order, self.partitions):
                piece.now = self.now
                self.logs[number].append(repartition_messages.encode(piece))

    def publish(self, *rows):
        self.route(rows, self.offset)
        self.offset += len(rows)
        self.join()

    def send(self, *rows):
        self.publish(*rows)
        self.serve()

    def wait(self, seconds):
        """Let time pass, with the ticks that keep it from looking like a jump."""
        end = self.now + seconds
        while self.now + 60 < end:
            self.now += 60
            self._append_ticks()
        self.now = end
        self.tick()
        self.serve()

    def tick(self):
        self._append_ticks()
        self.join()

    def _append_ticks(self):
        for log in self.logs:
            log.append(
                repartition_messages.encode(Router(self.config, self.partitions).tick(self.now))
            )

    def model(self):
        """The model at `serve`, where no cell may ever be negative."""
        model = self.engine.snapshot(self.now).model("m")
        for version in model.versions.values():
            for contents in (*map(version.window, model.config.windows), version.lifetime):
                assert (contents.counts.values > 0).all()
        return model

    def report(self, window="total", **which):
        return self.model().report(window, **which)
