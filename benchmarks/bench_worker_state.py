"""What a worker would lose by using only Quix's documented `State`.

One process does a worker's steps on librdkafka's mock cluster: it reads, repartitions, joins,
publishes the changes and checkpoints. Only the state differs. Quix's gets no checksum, which
flatters it.
"""

import time
from contextlib import closing

from quixstreams.internal_producer import InternalProducer
from quixstreams.state.recovery import ChangelogProducer
from quixstreams.state.rocksdb import RocksDBStorePartition

from benchmarks import load
from benchmarks.harness import ratio, scratch
from monitor.config.load import validate
from monitor.runners.sources.kafka import KafkaErrors, table_of
from monitor.runners.sources.kafka.reader import PartitionReader
from monitor.runners.workers.messages.repartition_messages import decode, encode
from monitor.runners.workers.producer import OrderedProducer
from monitor.runners.workers.quix_internals import STORE_OPTIONS, PartitionState
from monitor.runners.workers.router import Router
from monitor.runners.workers.shard import Shard
from tests.support.kafka import Cluster

IDS, INPUT = 30_000, ("events", 0)


class DocumentedState:
    """The join's state, read and written one key at a time."""

    def __init__(self, state):
        self._state = state

    def get_many(self, keys):
        return list(map(self._state.get_bytes, keys))

    def put_many(self, items):
        for key, value in items:
            if value is None:
                self._state.delete(key)
            else:
                self._state.set_bytes(key, value)


def events_a_cpu_second(cluster, folder, events, store_class):
    """Every turn ends in a checkpoint, so outcomes find their predictions on disk, as most do."""
    config, errors = validate(load.CONFIG), KafkaErrors("Kafka", "bench")
    router, shard = Router(config, 1), Shard("bench", "by-id", 0)
    settings = cluster.settings | {"log_level": 0}
    reader = PartitionReader(settings | {"group.id": "bench"}, errors)
    producer = OrderedProducer(settings, errors, patience=60)
    quix_settings = {"compression.type": "lz4", "log_level": 0}
    quix_producer = InternalProducer(cluster.brokers, extra_config=quix_settings)
    changelog = ChangelogProducer("changelog", 0, quix_producer)
    store = store_class(str(folder), STORE_OPTIONS, changelog)
    is_ours, joined, offset, start = store_class is PartitionState, 0, 0, time.process_time()
    deadline = time.monotonic() + 120
    with closing(reader), closing(store):
        while joined < events:
            assert time.monotonic() < deadline
            batch, now = reader.read([INPUT], 2500, 10_000), time.time()
            if not batch.messages:
                continue
            table = table_of(batch.values, [m.timestamp()[1] for m in batch.messages], config)
            transaction = store.begin()
            state = store if is_ours else DocumentedState(transaction.as_state(b"j"))
            for _, message in router.route(table, INPUT, [m.offset() for m in batch.messages], now)[
                0
            ]:
                producer.send("by-id", 0, record := encode(message))
                for changes in shard.take(decode(record), offset, state):
                    producer.send("changes", 0, encode(changes))
                    joined += sum(changes.events.values())
                offset += 1
            if is_ours:
                store.publish(transaction, producer, {"by-id": offset - 1})
            producer.wait_for_brokers()
            transaction.prepare({"by-id": offset - 1})
            assert not quix_producer.flush(60)
            transaction.flush(offset)
        return events / (time.process_time() - start)


def run():
    records = [line for _, body in load.joined(IDS) for line in body.splitlines()]
    with scratch() as folder, Cluster() as cluster:
        cluster.send(INPUT[0], records, "lz4", partition=INPUT[1])
        rounds = [
            [
                events_a_cpu_second(cluster, folder / f"{kind.__name__}-{n}", len(records), kind)
                for kind in (RocksDBStorePartition, PartitionState)
            ]
            for n in range(5)
        ]
    # Above two thirds, the speed would no longer justify `quix_internals.py`.
    yield ratio("a worker on Quix's `State` / on its store", rounds, "events/s", at_most=2 / 3)
