"""A SQL source's first read, from a real PostgreSQL server that shares the machine."""

import time
from datetime import UTC, datetime

import msgspec
import psycopg

from benchmarks import load
from benchmarks.bench_kafka import backlog_rate, wait_for
from benchmarks.harness import ratio, scratch
from tests.support.databases import Postgres
from tests.support.servers import Service

IDS, ROUNDS = 250_000, 3
COLUMNS = ("id", "prediction", "score", "actual")


def fill(postgres, bodies):
    """One row for each event, a millisecond apart."""
    events = (msgspec.json.decode(line) for body in bodies for line in body.splitlines())
    start = time.time() - 2 * IDS / 1000
    with psycopg.connect(postgres.url.replace("+psycopg", ""), autocommit=True) as connection:
        columns = "id text, prediction text, score float, actual text, at timestamptz"
        connection.execute(f"create table events ({columns})")
        with connection.cursor().copy("copy events from stdin") as copy:
            for number, event in enumerate(events):
                at = datetime.fromtimestamp(start + number / 1000, UTC)
                copy.write_row([*map(event.get, COLUMNS), at])
        connection.execute("create index on events (at)")
        connection.execute("vacuum analyze events")


def run():
    bodies, rounds = [body for _, body in load.joined(IDS)], []
    with scratch() as folder, Postgres() as postgres:
        fill(postgres, bodies)
        (url := folder / "url").write_text(postgres.url)
        # With this overlap, every row's checksum is kept: the dearer case.
        source = {"url": {"file": str(url)}, "query": "select * from events", "cursor": "at"}
        sources = [{"sql": source | {"overlap": "1h"}}]
        for number in range(ROUNDS):
            with Service(folder / f"http-{number}", load.CONFIG) as service:
                http = 2 * IDS / load.send(service.port, map(load.request, bodies))
                wait_for(service, 2 * IDS)
            rounds.append((backlog_rate(folder / f"sql-{number}", sources, 2 * IDS), http))
    yield ratio("SQL source / HTTP, joined events", rounds, "events/s", at_least=0.5)
