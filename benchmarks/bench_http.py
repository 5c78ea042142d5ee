"""Ingest over HTTP, with every request on disk before its answer."""

import os
import subprocess
import sys
import time
from itertools import repeat

import numpy as np
import rocksdict

from benchmarks import load
from benchmarks.harness import Result, scratch
from tests.support.servers import Service

IDS, PAIR_BATCHES, SINGLES = 1_000_000, 400, 40_000
PARSE = """
import sys, timeit, polars
body = sys.stdin.buffer.read()
print(min(timeit.repeat(lambda: polars.read_ndjson(body), number=100, repeat=4)) / 100)
"""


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


def joined(folder):
    ids, bodies = zip(*load.joined(IDS), strict=True)
    rounds = []
    for number in range(3):
        bare = bare_rocksdb(ids, folder / f"bare-{number}")
        with Service(folder / f"joined-{number}", load.CONFIG) as service:
            rounds.append((load.send(service.port, map(load.request, bodies)), bare))
            assert service.report("m", "total")["pairs"] == IDS
    rate, bare = 2 * IDS / np.min(rounds, axis=0)
    detail = f"{rate:,.0f} against {bare:,.0f} events/s"
    return Result("joined events, with scores / bare RocksDB", rate / bare, detail, at_least=0.5)


def pairs(folder, scores):
    body = load.lines(load.pairs(np.random.default_rng(0), scores))
    one_thread = os.environ | {"POLARS_MAX_THREADS": "1"}
    raw, rounds = load.request(body), []
    with Service(folder / f"pairs-{scores}", load.CONFIG) as service:
        for _ in range(4):
            out = subprocess.check_output([sys.executable, "-c", PARSE], input=body, env=one_thread)
            rounds.append((load.send(service.port, repeat(raw, PAIR_BATCHES), 4), float(out)))
        assert service.report("m", "total")["pairs"] == 4 * PAIR_BATCHES * load.BATCH
    rate, parse = np.array([PAIR_BATCHES, 1]) * load.BATCH / np.min(rounds, axis=0)
    name = f"pairs{', with scores' if scores else ''} / polars parsing them"
    return Result(name, rate / parse, f"{rate:,.0f} against {parse:,.0f} pairs/s", at_least=0.4)


def singles(folder):
    body = load.lines(load.pairs(np.random.default_rng(0), rows=1))
    requests = load.request(body, kind="application/json"), load.request(path="/-/healthy")
    with Service(folder / "singles", load.CONFIG) as service:
        rounds = [
            [load.send(service.port, repeat(r, SINGLES), 64) for r in requests] for _ in range(3)
        ]
        assert service.report("m", "total")["pairs"] == 3 * SINGLES
    rate, empty = SINGLES / np.min(rounds, axis=0)
    detail = f"{rate:,.0f} against {empty:,.0f} requests/s"
    return Result(
        "single events on 64 connections / empty route", rate / empty, detail, at_least=0.5
    )


def run():
    with scratch() as folder:
        yield pairs(folder, scores=False)
        yield pairs(folder, scores=True)
        yield singles(folder)
        yield joined(folder)
