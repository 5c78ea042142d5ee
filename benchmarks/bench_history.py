"""What history costs: at ingest, to read with 400 days of it, in memory and on disk."""

import statistics
import time
from contextlib import closing
from itertools import repeat

import numpy as np

from benchmarks import load
from benchmarks.harness import Result, scratch, seconds
from monitor.config.load import validate
from monitor.counts.history_size import history_bytes
from monitor.engine.durable import DurableEngine
from monitor.events.table import Columns
from tests.support.servers import Service

DAY, DAYS, VERSIONS, VALUES, ROWS_A_DAY = 86400, 400, 3, 100, 3000
MODEL = load.MODEL | {"segments": ["shop"]}


def ingest(folder):
    random = np.random.default_rng(0)
    rows = [row | {"shop": f"s{random.integers(VALUES)}"} for row in load.pairs(random)]
    raw = load.request(load.lines(rows))
    with (
        Service(folder / "on", {"models": {"m": MODEL}}) as on,
        Service(folder / "off", {"models": {"m": MODEL | {"history": False}}}) as off,
    ):
        rounds = [[load.send(s.port, repeat(raw, 200), 4) for s in (on, off)] for _ in range(7)]
    costs = [a / b - 1 for a, b in rounds]
    detail = f"median of 7 rounds, from {min(costs):.2f} to {max(costs):.2f}"
    return Result("history: extra time at ingest", statistics.median(costs), detail, at_most=0.15)


def fill(folder, model, days):
    """Run the engine through the days up to now. Gives the directory's size after each."""
    random, start, sizes = np.random.default_rng(0), time.time() - days * DAY, []
    rows = ROWS_A_DAY * VERSIONS
    with closing(DurableEngine(folder, validate({"models": {"m": model}}), start)) as state:
        for day in range(1, days + 1):
            actual, now = random.random(rows) < 0.2, start + day * DAY
            columns = {
                "actual": np.where(actual, "fraud", "legit"),
                "score": 1 / (1 + np.exp(-random.normal(3 * actual - 2, 1.5))),
                "timestamp": now - random.random(rows) * DAY,
                "version": random.integers(VERSIONS, size=rows),
                "shop": random.integers(VALUES, size=rows),
            }
            state.engine.apply(Columns(columns), now)
            state.commit()
            if day in (DAYS + 20, days):
                stored = state.database.scan(b"k", b"l")
                sizes.append(sum(map(len, stored.values())) / 1e6)
    return sizes


def reading(folder):
    memory = {}
    for history in (False, True):
        model, own = MODEL | {"history": history}, folder / f"read-{history}"
        own.mkdir()
        sizes = fill(own / "data", model, DAYS + 120)
        with Service(own, {"models": {"m": model}}) as service:

            def get(route, service=service, **query):
                path = f"/api/v1/models/m/{route}"
                return service.http.get(path, params=query | {"version": 0}).raise_for_status()

            works = [lambda: get("windows/total")]
            if history:
                works.append(lambda: get("report", **{"from": "399d"}))
                works.append(lambda: get("series", metric="recall", step="1d", **{"from": "399d"}))
            times = seconds(*works, rounds=7)
            memory[history] = load.megabytes(service)
            disk = service.metric("evalmon_storage_bytes") / 1e6
    for name, own, limit in (("report on 400 days", 1, 20), ("series of 400 points", 2, 100)):
        detail = f"{times[own] * 1000:.0f} against {times[0] * 1000:.1f} ms"
        yield Result(
            f"history: {name} / window report", times[own] / times[0], detail, at_most=limit
        )
    detail = f"{memory[True]:.0f} against {memory[False]:.0f} MB, after those queries"
    yield Result("history: extra memory, MB", memory[True] - memory[False], detail, at_most=50)
    bound = VERSIONS * history_bytes(DAYS * DAY, 2, 1, VALUES, True, ROWS_A_DAY) / 1e6
    detail = f"{sizes[1]:.0f} MB stored, {disk:.0f} MB on disk; `check` says at most {bound:.0f}"
    yield Result("history: size on day 520 / day 420", sizes[1] / sizes[0], detail, at_most=1.05)


def run():
    with scratch() as folder:
        yield ingest(folder)
        yield from reading(folder)
