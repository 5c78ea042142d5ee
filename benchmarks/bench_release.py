"""CPU time of ingest, the scrape and `report`, against the last release's. It needs git's history.

Run as a script, this file times whichever `monitor` it can import, and prints the seconds.
"""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

RELEASE, ROUNDS, ROWS = "0331f7b", 10, 5000
WINDOWS = {"last": {"last": 10_000}, "hour": {"duration": "1h"}, "total": {"lifetime": True}}
MODEL = {"classes": [0, 1], "windows": WINDOWS, "segments": ["country"]}


def in_process():
    from prometheus_client import CollectorRegistry, generate_latest

    from monitor import Monitor

    rng, now, seconds = np.random.default_rng(0), [1.8e9], {}
    score, country = rng.random(ROWS), rng.choice([f"c{n}" for n in range(20)], ROWS)
    actual = 1 * (rng.random(ROWS) < score)

    def pairs(monitor, rows=ROWS, batches=100):
        for _ in range(batches):
            now[0] += 1
            monitor.observe_many(
                {"score": score[:rows], "actual": actual[:rows], "country": country[:rows]}
            )

    def joined(monitor):
        for batch in range(60):
            now[0] += 120
            ids, times = np.arange(ROWS) + batch * ROWS, now[0] - 120 * rng.random((2, ROWS))
            monitor.observe_many(
                {"id": ids, "score": score, "country": country, "timestamp": times[0]}
            )
            if batch >= 5:
                monitor.observe_many(
                    {"id": ids - 5 * ROWS, "actual": actual, "timestamp": times[1]}
                )

    loads = {"pairs": pairs, "late outcomes": joined, "batches of 10": lambda m: pairs(m, 10, 500)}
    for name, load in loads.items():
        monitor, registry = (
            Monitor({"models": {"m": MODEL}, "alerts": []}, clock=lambda: now[0]),
            CollectorRegistry(),
        )
        start = time.process_time()
        load(monitor)
        seconds[f"ingest, {name}"] = time.process_time() - start
        registry.register(monitor.collector())
        start = time.process_time()
        for _ in range(10):
            now[0] += 1
            generate_latest(registry)
        seconds[f"scrape, {name}"] = time.process_time() - start
    del seconds["scrape, batches of 10"]
    return seconds


def write_files(folder, rows=1_000_000):
    import polars as pl

    rng = np.random.default_rng(1)
    score, made = rng.random(rows), 1.7e9 + 86400 * 60 * np.sort(rng.random(rows))
    cases = pl.DataFrame({"id": np.arange(rows), "timestamp": made, "score": score})
    cases = cases.with_columns(actual=1 * (rng.random(rows) < score))
    cases.write_csv(folder / "pairs.csv")
    cases.drop("actual").write_csv(folder / "predictions.csv")
    later = pl.col("timestamp") + rng.exponential(86400 * np.where(score < 0.5, 5, 0.2))
    cases.select("id", "actual", later).write_csv(folder / "outcomes.csv")


def timed(checkout, folder):
    options = {"env": os.environ | {"PYTHONPATH": str(checkout)}, "cwd": folder}
    seconds = json.loads(subprocess.check_output([sys.executable, __file__], **options))
    for name, files in (
        ("pairs", ["pairs.csv"]),
        ("late outcomes", ["predictions.csv", "outcomes.csv"]),
    ):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.check_output([sys.executable, "-m", "monitor", "report", *files], **options)
        seconds[f"report, {name}"] = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return seconds


def run():
    from benchmarks.harness import Result, scratch

    root = Path(__file__).parents[1]
    with scratch() as folder:
        (release := folder / "release").mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE, "monitor"], cwd=root)
        subprocess.run(["tar", "-x"], input=archive, cwd=release, check=True)
        write_files(folder)
        rounds = [(timed(root, folder), timed(release, folder)) for _ in range(ROUNDS + 1)]
    for name in rounds[0][0]:  # the first round compiles the bytecode
        # Noise only adds time, so each side's best round is taken.
        own, old = np.min([(own[name], old[name]) for own, old in rounds[1:]], axis=0)
        detail = f"{own:.3g} against {old:.3g} CPU seconds, the best of {ROUNDS}"
        yield Result(f"{name} / the release", own / old, detail, at_most=1.15)


if __name__ == "__main__":
    print(json.dumps(in_process()))
