"""`evalmon report` on large CSV files, against pandas with scikit-learn, as whole processes."""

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
PEER = """
import sys, pandas
from sklearn.metrics import classification_report
frame = pandas.read_csv(sys.argv[1])
print(classification_report(frame["actual"], frame["prediction"], output_dict=True)["accuracy"])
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


def timed(*command):
    start = time.perf_counter()
    output = subprocess.run([sys.executable, *command], check=True, capture_output=True).stdout
    return time.perf_counter() - start, json.loads(output)


def report(path):
    return "-m", "monitor", "report", path, "--format", "json"


def against_pandas(name, path, rounds):
    turns = [(timed(*report(path)), timed("-c", PEER, path)) for _ in range(rounds)]
    (ours, figures), (theirs, accuracy) = (
        min(runs, key=lambda run: run[0]) for runs in zip(*turns, strict=True)
    )
    assert figures["pairs"] == ROWS and abs(figures["accuracy"] - accuracy) < 1e-12
    detail = f"{ours:.2f} s against {theirs:.2f} s"
    return Result(f"report, {name} / pandas and scikit-learn", theirs / ours, detail, at_least=3)


def run():
    # As pip has done for the peer, and does for an install that is not editable.
    compileall.compile_dir(monitor.__path__[0], quiet=1)
    with scratch() as folder:
        path = folder / "events.csv"
        yield against_pandas("classes 0 and 1", write(path, ROWS, [0, 1]), 5)
        yield against_pandas("with ids and scores", write(path, ROWS, [0, 1], True, True), 5)
        yield against_pandas("text classes, ids", write(path, ROWS, ["no", "yes"], True), 1)
        small, large = (
            timed("-c", PEAK, sys.executable, *report(write(path, rows, ["no", "yes"])))[1] / 1024
            for rows in (1_000_000, 10_000_000)
        )
        detail = f"{large:.0f} MB against {small:.0f} MB"
        yield Result("report's memory, 10 / 1 million rows", large / small, detail, at_most=1.25)
