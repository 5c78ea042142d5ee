"""Ten minutes of mixed load, with reloads, scrapes and a short horizon."""

import signal
import time
from collections import Counter, deque

import numpy as np

from benchmarks import load
from benchmarks.harness import Result, scratch
from tests.support.servers import Service

SECONDS, ROWS, STEP = 600, 2000, 0.25


def config(edition):
    windows = load.WINDOWS | {"minute": {"duration": "1m"}, "edited": {"last": 1000 + edition}}
    model = load.MODEL | {
        "windows": windows,
        "segments": ["country"],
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
    return {"evaluation_interval": "5s", "models": {"m": model}, "alerts": [rule, falling]}


def steps(expected):
    """Pairs, predictions, and outcomes that are late, repeated, corrected or never sent."""
    random, later = np.random.default_rng(0), deque([[]] * 8)
    for step in range(int(SECONDS / STEP)):
        now, outcomes = [], []
        for number, row in enumerate(load.pairs(random, rows=ROWS)):
            row["country"], kind = f"c{number % 7}", number % 10
            if kind != 9:
                expected[row["actual"], row["prediction"]] += 1
            if kind >= 2:
                row["id"] = f"{step}-{number}"
                right = {"id": row["id"], "actual": row.pop("actual")}
                outcomes += {7: [right, right], 8: [right | {"actual": "fraud"}, right], 9: []}.get(
                    kind, [right]
                )
            now.append(row)
        later.append(outcomes)
        yield now + later.popleft()
    yield [outcome for outcomes in later for outcome in outcomes]


def run():
    expected, memory, disk, events = Counter(), [], [], 0
    with scratch() as folder, Service(folder, config(0)) as service:
        start = time.monotonic()
        for step, rows in enumerate(steps(expected)):
            load.send(service.port, [load.request(load.lines(rows))], 1)
            events += len(rows)
            if step % 20 == 0:
                disk.append(service.metric("evalmon_storage_bytes") / 1e6)
                memory.append(load.megabytes(service))
            if step % 120 == 119:
                service.write("monitor.yaml", config(step))
                service.process.send_signal(signal.SIGHUP)
            time.sleep(max(0, start + step * STEP - time.monotonic()))
        matrix = service.report("m", "total")["matrix"]
        assert service.log.count("reloaded") >= SECONDS // 30 - 1
    names = load.MODEL["classes"]
    wrong = np.abs(np.array([[expected[a, p] for p in names] for a in names]) - matrix).sum()
    yield Result("soak: pairs miscounted", wrong, f"{events:,} events", at_most=0)
    for name, sizes in (("memory", memory), ("disk", disk)):
        _, middle, last = (part.max() for part in np.array_split(sizes, 3))
        detail = f"{last:.0f} against {middle:.0f} MB"
        yield Result(f"soak: peak {name}, last third / middle", last / middle, detail, at_most=1.15)
