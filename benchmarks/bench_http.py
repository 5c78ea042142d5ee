"""Ingest over HTTP, with every request on disk before its answer."""

import os
import subprocess
import sys
import time
from functools import partial
from itertools import cycle, islice, repeat

import numpy as np
import rocksdict

from benchmarks import load
from benchmarks.harness import ratio, scratch
from tests.support.servers import Service

IDS, PAIR_BATCHES, SINGLES, ROUNDS = 1_000_000, 300, 20_000, 7
PARSE = """
import sys, timeit, polars
body = sys.stdin.buffer.read()
polars.read_ndjson(body)
print(timeit.timeit(lambda: polars.read_ndjson(body), number=300) / 300)
"""
# The service, but with the events route's work taken out: it reads the body, and answers.
EMPTY_ROUTE = """
from monitor.interfaces.cli.main import main
from monitor.runners.service import ingest

async def empty(self, scope, receive, reserved):
    await receive()
    return ingest.Response(b"{}", media_type="application/json")

assert ingest.Ingest._count
ingest.Ingest._count = empty
main()
"""


class EmptyService(Service):
    def command(self):
        command = super().command()
        return [sys.executable, "-c", EMPTY_ROUTE, *command[command.index("serve") :]]


def bare_rocksdb(batches, folder):
    """One multi-get and one synced write for each batch of sorted ids, and nothing else."""
    table, options = rocksdict.BlockBasedOptions(), rocksdict.Options(raw_mode=True)
    table.set_bloom_filter(10, False)
    table.set_block_cache(rocksdict.Cache(128 << 20))
    options.set_block_based_table_factory(table)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_memtable_prefix_bloom_ratio(0.05)
    options.set_memtable_whole_key_filtering(True)
    synced, value = rocksdict.WriteOptions(), os.urandom(24)
    synced.sync = True
    with rocksdict.Rdict(str(folder), options) as database:
        start = time.perf_counter()
        for ids in batches:
            keys, batch = sorted(ids), rocksdict.WriteBatch(raw_mode=True)
            database.get(keys)
            for key in keys:
                batch.put(key, value)
            database.write(batch, synced)
        return time.perf_counter() - start


def joined(full):
    ids, bodies = zip(*load.joined(IDS, full=full), strict=True)
    rounds = []
    for _ in range(5):
        with scratch() as own:
            bare = bare_rocksdb(ids, own / "bare")
            with Service(own / "joined", load.SEGMENTED if full else load.CONFIG) as service:
                took = load.send(service.port, map(load.request, bodies))
                assert service.report("m", "total")["pairs"] == IDS
        rounds.append((2 * IDS / took, 2 * IDS / bare))
    name = f"joined events, {'full rows' if full else 'with scores'} / bare RocksDB"
    return ratio(name, rounds, "events/s", at_least=0.6 if full else 0.5)


def pairs(folder, name, config, rows, target):
    random, rounds = np.random.default_rng(0), []
    bodies = [load.lines(rows(random)) for _ in range(20)]
    requests = cycle(map(load.request, bodies))
    one_thread = os.environ | {"POLARS_MAX_THREADS": "1"}
    with Service(folder / name, config) as service:
        for _ in range(ROUNDS):
            command = [sys.executable, "-c", PARSE]
            parse = float(subprocess.check_output(command, input=bodies[0], env=one_thread))
            took = load.send(service.port, islice(requests, PAIR_BATCHES), 4)
            rounds.append((PAIR_BATCHES * load.BATCH / took, load.BATCH / parse))
        assert service.report("m", "total")["pairs"] == ROUNDS * PAIR_BATCHES * load.BATCH
    return ratio(f"{name} / polars parsing them", rounds, "pairs/s", at_least=target)


def singles(folder):
    body = load.lines(load.pairs(np.random.default_rng(0), rows=1))
    raw = load.request(body, kind="application/json")
    with (
        Service(folder / "singles", load.CONFIG) as service,
        EmptyService(folder / "empty", load.CONFIG) as empty,
    ):
        rounds = [
            [SINGLES / load.send(own.port, repeat(raw, SINGLES), 64) for own in (service, empty)]
            for _ in range(ROUNDS)
        ]
        assert service.report("m", "total")["pairs"] == ROUNDS * SINGLES
        assert empty.report("m", "total")["pairs"] == 0
    name = "single events on 64 connections / the same route, empty"
    return ratio(name, rounds, "requests/s", at_least=0.5)


def run():
    with scratch() as folder:
        yield pairs(folder, "pairs", load.CONFIG, partial(load.pairs, scores=False), 0.4)
        yield pairs(folder, "pairs, with scores", load.CONFIG, load.pairs, 0.4)
        yield pairs(folder, "pairs, full rows", load.SEGMENTED, load.full_pairs, 0.5)
        iso = partial(load.full_pairs, iso=True)
        yield pairs(folder, "pairs, full rows, ISO times", load.SEGMENTED, iso, 0.5)
        yield pairs(folder, "pairs, unread features", load.SEGMENTED, load.with_features, 0.5)
        yield singles(folder)
    yield joined(full=False)
    yield joined(full=True)
