"""What history costs: at ingest, to read with 400 days of it, in memory and on disk."""

import time
from contextlib import closing
from itertools import cycle, islice, pairwise

import numpy as np

from benchmarks import load
from benchmarks.harness import Result, ratio, scratch, turns
from monitor.config.load import validate
from monitor.counting.aggregators.history_size import history_bytes
from monitor.engine.durable import DurableEngine
from monitor.events.table import Columns
from tests.support.servers import Service

DAY, DAYS, VERSIONS, VALUES, ROWS_A_DAY = 86400, 400, 3, 100, 3000
MODEL = load.MODEL | {"segments": ["country"]}
BATCHES, ROUNDS = 200, 7
STOPS = (140, 280, 420, 520)


def ingest(folder, span):
    """Batches whose timestamps lie within `span` seconds."""
    random = np.random.default_rng(0)
    bodies = [load.lines(load.full_pairs(random, span, values=VALUES)) for _ in range(20)]
    requests = cycle(map(load.request, bodies))
    with (
        Service(folder / "on", {"models": {"m": MODEL}}) as on,
        Service(folder / "off", {"models": {"m": MODEL | {"history": False}}}) as off,
    ):
        rounds = [
            [load.send(own.port, islice(requests, BATCHES), 4) for own in (on, off)]
            for _ in range(ROUNDS)
        ]
    name = f"history: ingest's time, batches that span {span} s / without"
    return ratio(name, rounds, "s", at_most=1.15)


def fill(folder, model):
    """Run the engine up to now, a stretch of days at a time. Gives the MB stored after each."""
    random, start, sizes = np.random.default_rng(0), time.time() - STOPS[-1] * DAY, []
    with closing(DurableEngine(folder, validate({"models": {"m": model}}), start)) as state:
        for first, last in pairwise((0, *STOPS)):
            rows, now = ROWS_A_DAY * (last - first), start + last * DAY
            for version in range(VERSIONS):
                actual = random.random(rows) < 0.2
                columns = {
                    "actual": np.array(MODEL["classes"], object)[actual.astype(int)],
                    "score": 1 / (1 + np.exp(-random.normal(3 * actual - 2, 1.5))),
                    "timestamp": now - random.random(rows) * (last - first) * DAY,
                    "version": np.full(rows, version),
                    "country": random.integers(VALUES, size=rows),
                }
                assert state.engine.apply(Columns(columns), now).clean
            state.commit()
            sizes.append(sum(map(len, state.database.scan(b"k", b"l").values())) / 1e6)
    return sizes


def reading(folder):
    memory = {}
    for history in (False, True):
        model, own = MODEL | {"history": history}, folder / f"read-{history}"
        own.mkdir()
        sizes = fill(own / "data", model)
        with Service(own, {"models": {"m": model}}) as service:

            def get(route, service=service, **query):
                path = f"/api/v1/models/m/{route}"
                return service.http.get(path, params=query | {"version": 0}).raise_for_status()

            works = [lambda: get("windows/total")]
            if history:
                works.append(lambda: get("report", **{"from": "399d"}))
                works.append(lambda: get("series", metric="recall", step="1d", **{"from": "399d"}))
                assert works[1]().json()["pairs"] >= 399 * ROWS_A_DAY * 0.99
            times = 1000 * np.array(turns(*works, rounds=ROUNDS))
            memory[history] = load.megabytes(service)
            disk = service.metric("evalmon_storage_bytes") / 1e6
    for name, own, limit in (("report on 400 days", 1, 20), ("series of 400 points", 2, 100)):
        yield ratio(f"history: {name} / window report", times[:, [own, 0]], "ms", at_most=limit)
    detail = f"{memory[True]:.0f} against {memory[False]:.0f} MB, after those queries"
    yield Result("history: extra memory, MB", memory[True] - memory[False], detail, at_most=50)
    bound = VERSIONS * history_bytes(DAYS * DAY, 2, 1, VALUES, True, ROWS_A_DAY) / 1e6
    detail = f"{sizes[-1]:.0f} MB stored, {disk:.0f} MB on disk; `check` says at most {bound:.0f}"
    yield Result("history: size on day 520 / day 420", sizes[-1] / sizes[-2], detail, at_most=1.05)


def run():
    with scratch() as folder:
        for span in (1, 300):
            yield ingest(folder / str(span), span)
        yield from reading(folder)
