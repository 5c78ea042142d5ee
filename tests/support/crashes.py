"""SIGKILL at random moments under load. For many rounds: python -m tests.support.crashes 100

Weighted events come by HTTP and from a table, and some are retracted.
"""

import random
import sqlite3
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx
import numpy as np

from monitor import Client
from tests.support.basics import eventually
from tests.support.monitors import config
from tests.support.servers import Service

WINDOWS = {
    "total": {"lifetime": True},
    "day": {"duration": "1d"},
    "arrivals": {"duration": "1d", "by": "outcome_time"},
}
_MAX_BATCHES = 100_000


def _pair(chance):
    return *chance.choices([0, 1], k=2), chance.randint(1, 4)


def _retract(url, ids):
    """Ask until the service answers. Asking again does no harm."""

    def done():
        with suppress(httpx.TransportError):
            path = f"{url}/api/v1/models/m/retract"
            return httpx.post(path, json={"ids": ids}, trust_env=False, timeout=60).is_success

    eventually(done, 120)


def _traffic(url, name, stop):
    """Send until told to stop. Returns the actual, prediction and weight of each that stands."""
    chance, pairs = random.Random(name), {}
    with Client(url) as client:
        for batch in range(_MAX_BATCHES):
            keys = [f"{name}-{batch}-{row}" for row in range(chance.randrange(2, 300))]
            for row, key in enumerate(keys):
                actual, predicted, weight = pairs[key] = _pair(chance)
                if row % 3 == 0:  # with no id, only the idempotency key keeps it from repeating
                    client.predict(prediction=predicted, actual=actual, w=weight)
                    continue
                client.predict(id=key, prediction=predicted, score=chance.random(), w=weight)
                for outcome in (1 - actual, actual)[row % 2 :]:
                    client.outcome(id=key, actual=outcome)
            assert client.flush(timeout=120)
            _retract(url, keys[1::9])
            for key in keys[1::9]:
                del pairs[key]
            if stop.is_set():
                break
        assert client.dropped == 0
    return list(pairs.values())


def _table(path, name, stop):
    """The same, as rows of a table with many tied cursors."""
    chance, pairs = random.Random(name), []
    with closing(sqlite3.connect(path, timeout=60)) as database:
        while len(pairs) < 50 * _MAX_BATCHES and not stop.wait(0.05):
            for _ in range(chance.randrange(50)):
                pairs.append(_pair(chance))
                row = f"{name}-{len(pairs)}", *pairs[-1], int(time.time())
                database.execute("insert into pairs values (?, ?, ?, ?, ?)", row)
            database.commit()
    return pairs


def crash_rounds(folder, rounds, seed):
    """Returns the exact and weighted matrices of each window and of history, and the right two."""
    chance, stop, path = random.Random(seed), threading.Event(), folder / "pairs.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("create table pairs (id, actual, prediction, w, at)")
    source = {"url": f"sqlite:///{path}", "query": "select * from pairs", "cursor": "at"}
    sources = [{"sql": source | {"overlap": "30s", "every": "1s"}}]
    settings = config({"sources": sources}, windows=WINDOWS, weight="w")
    with Service(folder, settings, "--enable-admin") as service, ThreadPoolExecutor(4) as pool:
        senders = [pool.submit(_traffic, service.url, f"{seed}-{n}", stop) for n in range(3)]
        senders.append(pool.submit(_table, path, f"{seed}-table", stop))
        try:
            for _ in range(rounds):
                before = service.report("m", "total")["pairs"]
                eventually(lambda: service.report("m", "total")["pairs"] > before)  # noqa: B023
                time.sleep(chance.uniform(0, 0.5))
                service.kill()
                service.start()
        finally:
            stop.set()
        pairs = [pair for sender in senders for pair in sender.result()]
        expected = np.zeros((2, 2, 2), int)
        for actual, predicted, weight in pairs:
            expected[:, actual, predicted] += 1, weight
        eventually(lambda: service.report("m", "total")["pairs"] >= len(pairs))
        reports = [service.report("m", window) for window in WINDOWS]
        reports.append(service.http.get("/api/v1/models/m/report").json())
        return [[own["matrix"], own["adjusted_matrix"]] for own in reports], expected.tolist()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found, sent = crash_rounds(Path(scratch), int(sys.argv[1]), seed=1)
    for name, own in zip(["sent", *WINDOWS, "history"], [sent, *found], strict=True):
        print(name, own)
    sys.exit(any(own != sent for own in found))
