"""`compare` against known answers: false verdicts, the cases a true one takes, and real data."""

import json
import os

import numpy as np
import polars as pl

from benchmarks.harness import Result
from tests.support import basics
from tests.support.basics import REAL_DATA
from tests.support.versions import compared, first_verdicts, hits, streams

RUNS = int(os.environ.get("EVALMON_BENCH_TRIALS", 500))
FLIGHTS = REAL_DATA / "flights.parquet"
BLOCKS, POSITIVES = 100, 100
STEADY = {
    "shared traffic": ({}, 0.05),
    "split traffic": ({"shared": False}, 0.05),
    "errors clustered by block": ({"wobble": 0.04}, 0.05),
    "clusters five blocks long": ({"wobble": 0.04, "run": 5}, 0.07),
    "clusters five blocks long, split traffic": ({"wobble": 0.04, "run": 5, "shared": False}, 0.07),
}


def false_verdicts(random):
    detail = f"{RUNS} runs of {BLOCKS} blocks of {POSITIVES} positives, read after each"
    for name, (kind, target) in STEADY.items():
        signs, _ = first_verdicts(*hits(random, (BLOCKS, RUNS), POSITIVES, **kind), POSITIVES)
        yield Result(f"false verdicts, live: {name}", np.mean(signs != 0), detail, at_most=target)
    # At the first look such a cluster is all that there is, and looks just like a true difference.
    both = hits(random, (BLOCKS, RUNS), POSITIVES, wobble=0.04, run=10)
    wrong = np.mean(first_verdicts(*both, POSITIVES)[0] != 0)
    yield Result("false verdicts, live: clusters ten blocks long", wrong, detail)


def gains(random):
    settings = (0.02, "shared", 5000), (0.02, "split", None), (0.1, "shared", None)
    for gain, name, target in settings:
        both = hits(random, (BLOCKS, RUNS), POSITIVES, gain=gain, shared=name == "shared")
        signs, blocks = first_verdicts(*both, POSITIVES)
        median = np.median(np.where(signs > 0, blocks * POSITIVES, np.inf))
        detail = f"the median of {RUNS} runs, for each version"
        yield Result(
            f"positives to show a gain of {gain}: {name} traffic", median, detail, at_most=target
        )


def on_files(random):
    def once(gain):
        both = streams(*hits(random, (20, 30), 20, gain=gain, wobble=0.02), 20)
        return compared(both, by_segment=True)

    alike, detail = [once(0) for _ in range(RUNS)], f"{RUNS} runs of 20 blocks"
    covered = np.mean([own.verdict == "undecided" for own in alike])
    yield Result("files: the interval holds the truth", covered, detail, at_least=0.93)
    listed = np.mean([bool(own.worse_slices) for own in alike])
    yield Result("files: one of 30 equal slices is listed as worse", listed, detail, at_most=0.05)


def flights():
    models = ("--baseline", "linear", "--candidate", "boosted", "--positive", "late")
    for metric, verdict in (("recall", "worse"), ("precision", "undecided")):
        done = basics.run("compare", FLIGHTS, *models, "--metric", metric, "--format", "json")
        found = json.loads(done.stdout)
        right = float(found["verdict"] == verdict)
        yield Result(f"flights: {metric} is {verdict}", right, found["summary"], at_least=1)


def false_verdicts_on_flights(random):
    """Two real models trade names at random, so that neither name is better in the long run.

    A name stays with its model for a run of blocks, which adds to the flights' own clusters.
    """
    late = pl.read_parquet(FLIGHTS).sort("timestamp").filter(pl.col("actual") == "late")
    found = late.select("linear", "boosted").to_numpy()[: len(late) // POSITIVES * POSITIVES] >= 0.5
    by_block = found.reshape(-1, POSITIVES, 2).sum(axis=1)
    for run, name in ((2, "day"), (15, "week")):
        blocks = random.integers(len(by_block) - BLOCKS, size=RUNS) + np.arange(BLOCKS)[:, None]
        model = random.integers(2, size=(BLOCKS // run + 1, RUNS)).repeat(run, axis=0)[:BLOCKS]
        signs, _ = first_verdicts(by_block[blocks, model], by_block[blocks, 1 - model], POSITIVES)
        label = f"false verdicts, live: flights, names traded about each {name}"
        yield Result(
            label, np.mean(signs != 0), f"{RUNS} runs, read after each block", at_most=0.07
        )


def run():
    for seed, part in enumerate((false_verdicts, gains, on_files)):
        yield from part(np.random.default_rng(seed))
    if FLIGHTS.exists():
        yield from flights()
        yield from false_verdicts_on_flights(np.random.default_rng(0))
