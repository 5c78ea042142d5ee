"""Ten minutes of mixed load, with reloads, scrapes, retractions, a table and a short horizon."""

import signal
import sqlite3
import time
from collections import deque
from contextlib import closing

import numpy as np

from benchmarks import load
from benchmarks.harness import Result, scratch
from tests.support.servers import Service

SECONDS, ROWS, STEP = 600, 2000, 0.25


def config(edition, table):
    windows = load.WINDOWS | {"minute": {"duration": "1m"}, "edited": {"last": 1000 + edition}}
    model = load.MODEL | {
        "windows": windows,
        "segments": ["country"],
        "weight": "w",
        "outcomes": {"horizon": "30s"},
    }
    rule = {
        "name": "Low",
        "metric": "recall",
        "window": "minute",
        "below": 0.74,
        "segment": "country",
    }
    falling = {"name": "Falling", "metric": "recall", "falls_below": 0.6}
    source = {"url": f"sqlite:///{table}", "query": "select * from pairs", "cursor": "at"}
    sources = [{"sql": source | {"overlap": "10s", "every": "2s"}}]
    top = {"evaluation_interval": "5s", "sources": sources}
    return top | {"models": {"m": model}, "alerts": [rule, falling]}


def steps(expected):
    """Pairs, predictions, and outcomes that are late, repeated, corrected or never sent.

    Each step has events for HTTP, pairs for the table, and ids to retract.
    """
    random, later = np.random.default_rng(0), deque([[]] * 8)
    for step in range(int(SECONDS / STEP)):
        now, outcomes, table, retracted = [], [], [], []
        for number, row in enumerate(load.pairs(random, rows=ROWS)):
            row["country"], kind = f"c{number % 7}", number % 10
            row["w"], key = 1 + number % 3, f"{step}-{number}"
            if number % 100 == 0:
                row["id"] = key
                retracted.append(key)
            elif kind != 9:
                cell = map(load.MODEL["classes"].index, (row["actual"], row["prediction"]))
                expected[:, *cell] += 1, row["w"]
            if number % 20 == 1:
                table.append((key, row["actual"], row["prediction"], row["w"]))
                continue
            if kind >= 2:
                row["id"] = key
                right = {"id": row["id"], "actual": row.pop("actual")}
                outcomes += {7: [right, right], 8: [right | {"actual": "fraud"}, right], 9: []}.get(
                    kind, [right]
                )
            now.append(row)
        later.append(outcomes)
        yield now + later.popleft(), table, retracted
    yield [outcome for outcomes in later for outcome in outcomes], [], []


def run():
    expected, memory, disk, events = np.zeros((2, 2, 2)), [], [], 0
    with (
        scratch() as folder,
        closing(sqlite3.connect(table := folder / "pairs.db", timeout=60)) as database,
        Service(folder, config(0, table), "--enable-admin") as service,
    ):
        database.execute("create table pairs (id, actual, prediction, w, at)")
        database.execute("create index by_time on pairs (at)")
        start = time.monotonic()
        for step, (rows, pairs, ids) in enumerate(steps(expected)):
            load.send(service.port, [load.request(load.lines(rows))], 1)
            with database:
                insert = "insert into pairs values (?, ?, ?, ?, ?)"
                database.executemany(insert, [(*pair, time.time()) for pair in pairs])
            if ids:
                service.http.post("/api/v1/models/m/retract", json={"ids": ids}).raise_for_status()
            events += len(rows) + len(pairs)
            if step % 20 == 0:
                disk.append(service.metric("evalmon_storage_bytes") / 1e6)
                memory.append(load.megabytes(service))
            if step % 120 == 119:
                service.write("monitor.yaml", config(step, table))
                service.process.send_signal(signal.SIGHUP)
            time.sleep(max(0, start + step * STEP - time.monotonic()))
        time.sleep(5)  # for the table's last rows
        reports = service.report("m", "total"), service.http.get("/api/v1/models/m/report").json()
        assert service.log.count("reloaded") >= SECONDS // 30 - 1
    wrong = np.abs(expected - [[own["matrix"], own["adjusted_matrix"]] for own in reports]).sum()
    yield Result("soak: pairs miscounted", wrong, f"{events:,} events", at_most=0)
    for name, sizes in (("memory", memory), ("disk", disk)):
        _, middle, last = (part.max() for part in np.array_split(sizes, 3))
        detail = f"{last:.0f} against {middle:.0f} MB"
        yield Result(f"soak: peak {name}, last third / middle", last / middle, detail, at_most=1.15)
