"""`falls_below` on streams whose metric varies by itself: simulated seasons, and real predictions.

The real streams are measured only if `EVALMON_TEST_DATA` names a folder that has them.
"""

import numpy as np
import polars as pl

from benchmarks.bench_detectors import detector
from benchmarks.harness import Result
from monitor.alerts.detectors.trials import singles
from tests.support.basics import REAL_DATA

TRIALS, RUNS = np.arange(100_000), 40
DAY = 86_400
DRIFT_BEGINS = np.datetime64("1997-03-01", "s").astype(int)


def episodes(floor, misses, times):
    """The times at which the alert fires and resolves, in pairs."""
    found = detector(floor).feed(singles(misses))
    return times[found + [-1] * (len(found) % 2)].reshape(-1, 2)


def share_firing(floor, misses, times):
    return float(np.diff(episodes(floor, misses, times)).sum() / (times[-1] - times[0]))


def cycle(length):
    return lambda rng: 0.8 + 0.05 * np.sin(2 * np.pi * (TRIALS / length + rng.random()))


SEASONS = {
    "each 250 trials differ, sd 0.05": lambda rng: rng.normal(0.8, 0.05, 400).repeat(250),
    "a cycle of 1,000 trials, ±0.05": cycle(1000),
    "a cycle of 4,000 trials, ±0.05": cycle(4000),
    "a cycle of 20,000 trials, ±0.05": cycle(20_000),
    "0.9 for trials 5,000 to 55,000": lambda _: 0.8 + 0.1 * (abs(TRIALS - 30_000) < 25_000),
}


def seasons():
    for name, recall in SEASONS.items():
        generators = (np.random.default_rng([7, seed]) for seed in range(RUNS))
        runs = (recall(rng) <= rng.random(len(TRIALS)) for rng in generators)
        share = np.mean([share_firing("baseline", misses, TRIALS) for misses in runs])
        yield Result(f"recall 0.8, {name}: baseline, share firing", share, f"{RUNS} runs")


def stream(table, actual, predicted, metric):
    """A metric's failures, and their times in seconds."""
    own = table.filter({"recall": actual, "precision": predicted, "accuracy": True}[metric])
    misses = own.select(actual != predicted).to_series().to_numpy()
    return misses, own["timestamp"].dt.epoch("s").to_numpy()


def flights():
    table = pl.read_parquet(REAL_DATA / "flights.parquet")
    for model in ("linear", "boosted"):
        for metric, most in (("recall", 0.1), ("precision", 0.1), ("accuracy", None)):
            misses, times = stream(table, pl.col("actual") == "late", pl.col(model) >= 0.5, metric)
            starts = times.searchsorted(times[0] + 30 * DAY * np.arange(7))
            whole, *later = (share_firing("baseline", misses[i:], times[i:]) for i in starts)
            detail = f"begun 1 to 6 months later: {min(later):.2f} to {max(later):.2f}"
            name = f"flights, {model}, {metric}: baseline, share firing"
            yield Result(name, whole, detail, at_most=most)


def electricity():
    table = pl.read_csv(REAL_DATA / "electricity.csv", try_parse_dates=True)
    misses, times = stream(table, pl.col("actual") == "up", pl.col("score") >= 0.5, "recall")
    for floor in (0.4, "baseline"):
        days = (episodes(floor, misses, times)[:, 0] - DRIFT_BEGINS) / DAY
        name = f"electricity, recall, floor {floor}"
        yield Result(f"{name}: firings before the drift", (days < 0).sum(), "", at_most=0)
        delay = days[days >= 0].min(initial=np.inf)
        yield Result(f"{name}: days to fire", delay, "from 1 March 1997", at_most=150)


def run():
    yield from seasons()
    if (REAL_DATA / "flights.parquet").exists():
        yield from flights()
    if (REAL_DATA / "electricity.csv").exists():
        yield from electricity()
