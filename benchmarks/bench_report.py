"""`evalmon report` and `explain` on large CSV files, as whole processes."""

import compileall
import json
import subprocess
import sys
import time

import numpy as np
import polars as pl

import monitor
from benchmarks.harness import Result, scratch

ROWS = 5_000_000
SEGMENTS = ("country", "channel", "device", "plan")
PEER = """
import sys, pandas
from sklearn.metrics import classification_report
frame = pandas.read_csv(sys.argv[1])
print(classification_report(frame["actual"], frame["prediction"], output_dict=True)["accuracy"])
"""
MERGE = """
import sys, pandas
from sklearn.metrics import classification_report
frame = pandas.read_csv(sys.argv[1]).merge(pandas.read_csv(sys.argv[2]), on="id")
print(classification_report(frame["actual"], frame["prediction"], output_dict=True)["accuracy"])
"""
# `evalmon report` without its fast path for ids: each one goes through the engine's join.
PLAIN_JOIN = """
from monitor.interfaces.cli.main import main
from monitor.runners.files.reading.ids import FileIds
finish = FileIds.finish
def finish_without_pairs(self):
    finish(self)
    self.simple_pairs = False
FileIds.finish = finish_without_pairs
main()
"""
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write(path, rows, classes, ids=False, scores=False):
    random = np.random.default_rng(0)
    actual = random.random(rows) < 0.2
    score = np.clip(random.normal(0.3 + 0.4 * actual, 0.2), 0, 1).round(6)
    names = pl.Series(classes)
    columns = {"id": random.permutation(rows)} if ids else {}
    columns |= {"score": score} if scores else {}
    columns["prediction"] = names.gather((score >= 0.5).astype(int))
    columns["actual"] = names.gather(actual.astype(int))
    pl.DataFrame(columns).write_csv(path)
    return path


def write_apart(folder, rows):
    """Predictions, and in another file and order, the outcome of each. Ids are text."""
    frame = pl.read_csv(write(folder / "pairs.csv", rows // 2, [0, 1], True, True))
    frame = frame.with_columns(id=pl.format("order-{}", "id"))
    paths = folder / "predictions.csv", folder / "outcomes.csv"
    frame.drop("actual").write_csv(paths[0])
    frame.select("id", "actual").sample(fraction=1, shuffle=True, seed=0).write_csv(paths[1])
    return paths


def write_segments(path, rows):
    """30 days of pairs with four segments. In the last ten, recall is lower in one country."""
    random, sizes = np.random.default_rng(0), dict(zip(SEGMENTS, (20, 4, 6, 3), strict=True))
    codes = {name: random.integers(0, size, rows) for name, size in sizes.items()}
    times, actual = np.sort(random.integers(0, 30 * 86400, rows)), random.random(rows) < 0.2
    worse = (times > 20 * 86400) & (codes["country"] == 3)
    wrong = random.random(rows) < np.where(worse & actual, 0.5, 0.1)
    columns = {"timestamp": 1_700_000_000 + times, "prediction": actual ^ wrong, "actual": actual}
    frame = pl.DataFrame(columns | codes).cast({pl.Boolean: pl.Int8})
    frame.with_columns(pl.format(n[0] + "{}", n).alias(n) for n in SEGMENTS).write_csv(path)
    return path


def timed(*command):
    start = time.perf_counter()
    output = subprocess.run([sys.executable, *command], check=True, capture_output=True).stdout
    return time.perf_counter() - start, json.loads(output)


def report(*paths):
    return "-m", "monitor", "report", *paths, "--format", "json"


def turns(first, second, rounds):
    """Run two commands in turn.

    Returns the second's best time divided by the first's, the times in words, and each one's JSON.
    """
    runs = [(timed(*first), timed(*second)) for _ in range(rounds)]
    (one, said), (other, also_said) = (
        min(command_runs, key=lambda run: run[0]) for command_runs in zip(*runs, strict=True)
    )
    ratios = [b[0] / a[0] for a, b in runs]
    detail = f"{one:.2f} s and {other:.2f} s; rounds {min(ratios):.2f} to {max(ratios):.2f}"
    return other / one, detail, said, also_said


def against_pandas(name, rounds, *paths, peer=PEER):
    ratio, detail, figures, accuracy = turns(report(*paths), ("-c", peer, *paths), rounds)
    assert figures["pairs"] == ROWS // len(paths) and abs(figures["accuracy"] - accuracy) < 1e-12
    return Result(f"report, {name} / pandas and scikit-learn", ratio, detail, at_least=3)


def peak(*paths):
    return timed("-c", PEAK, sys.executable, *report(*paths))[1] / 1024


def joined(folder, rounds=3):
    paths = write_apart(folder, ROWS)
    yield against_pandas("joined by id", rounds, *paths, peer=MERGE)
    peaks = [peak(*paths) for _ in range(rounds)]
    detail = f"rounds {min(peaks):.0f} to {max(peaks):.0f} MB"
    yield Result("report's memory, joined by id, MB", max(peaks), detail, at_most=450)


def fast_path(folder, rows=1_000_000, rounds=1):
    command = report(*write_apart(folder, rows))
    ratio, detail, fast, plain = turns(command, ("-c", PLAIN_JOIN, *command[2:]), rounds)
    assert fast["matrix"] == plain["matrix"]
    return Result("report joined by id, fast path / the engine's join", ratio, detail, at_least=1.4)


def explain(path, rounds=3):
    plain = report(write_segments(path, ROWS), *(f"--segment={name}" for name in SEGMENTS))
    ratio, detail, _, found = turns(plain, ("-m", "monitor", "explain", *plain[3:]), rounds)
    assert (found["slices"][0]["segment"], found["slices"][0]["value"]) == ("country", "c3")
    return Result("explain's time / report's, 4 segments", ratio, detail, at_most=3)


def run():
    # As pip has done for the peer, and does for an install that is not editable.
    compileall.compile_dir(monitor.__path__[0], quiet=1)
    with scratch() as folder:
        path = folder / "events.csv"
        yield against_pandas("classes 0 and 1", 5, write(path, ROWS, [0, 1]))
        yield against_pandas("with ids and scores", 5, write(path, ROWS, [0, 1], True, True))
        yield against_pandas("text classes, ids", 1, write(path, ROWS, ["no", "yes"], True))
        yield from joined(folder)
        yield fast_path(folder)
        yield explain(path)
        small, large = (peak(write(path, rows, ["no", "yes"])) for rows in (1_000_000, 10_000_000))
        detail = f"{large:.0f} MB against {small:.0f} MB"
        yield Result("report's memory, 10 / 1 million rows", large / small, detail, at_most=1.25)
