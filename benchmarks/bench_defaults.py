"""Figures under default settings, on real streams with sampling and delays laid over them.

Each stream keeps its order and is spread evenly over 120 days. Every second day, the recall,
precision and accuracy of a 14-day window are set against those of all its predictions' outcomes.
The streams are read from the folder that `EVALMON_TEST_DATA` names.
"""

import os
from collections import Counter

import numpy as np
import polars as pl

from benchmarks.harness import Result
from monitor import Monitor
from monitor.events.values import instant
from tests.support.basics import REAL_DATA

DAY, START, DAYS = 86400.0, 20_000 * 86400.0, 120
SEEDS = int(os.environ.get("EVALMON_BENCH_TRIALS", "2"))
STREAMS = {
    "bank_marketing.csv": ("score", "yes", 1),
    "electricity.csv": ("score", "up", 1),
    "flights.parquet": ("linear", "late", 5),
}
SAMPLED = {"sampled_by": "prediction"}
RULE = {"name": "Low", "metric": "recall", "window": "w", "below": 0.005}


def only(rng, chance):
    """No delay for a random share of the cases, and no outcome for the rest."""
    return np.where(rng.random(len(chance)) < chance, 0, np.inf)


def slow(rng, is_slow, days=10):
    return rng.gamma(4, np.where(is_slow, days, 1 / 8) / 4)


def highest_first(rng, score):
    top = score > np.quantile(score[score < 0.5], 0.9)
    return only(rng, np.where(score >= 0.5, 1, np.where(top, 0.5, 0.05)))


# From the scores and whether each case is positive, each outcome's delay in days.
HEALTHY = {
    "complete": lambda rng, score, actual: 0 * score,
    "a third missing at random": lambda rng, score, actual: only(rng, 0 * score + 2 / 3),
    "equally late": lambda rng, score, actual: slow(rng, score >= 0, 3),
}
UNEVEN = {
    "passes sampled": lambda rng, score, actual: only(rng, np.where(score >= 0.5, 1, 0.1)),
    "highest scores first": lambda rng, score, actual: highest_first(rng, score),
    "errors only": lambda rng, score, actual: only(rng, (score >= 0.5) != actual),
    "slow passes": lambda rng, score, actual: slow(rng, score < 0.5),
    "slow misses": lambda rng, score, actual: slow(rng, (score < 0.5) & actual),
    "slow hits": lambda rng, score, actual: slow(rng, (score >= 0.5) & actual),
    "passes sampled and slow": lambda rng, score, actual: (
        slow(rng, score < 0.5) + only(rng, np.where(score >= 0.5, 1, 0.2))
    ),
}


def read(name):
    column, positive, stride = STREAMS[name]
    frame = (pl.read_csv if name.endswith("csv") else pl.read_parquet)(REAL_DATA / name)[::stride]
    return frame[column].to_numpy().astype(float), (frame["actual"] == positive).to_numpy()


def truths(score, actual):
    flagged = score >= 0.5
    hits = (flagged & actual).sum()
    with np.errstate(invalid="ignore"):
        shares = hits / actual.sum(), hits / flagged.sum(), np.mean(flagged == actual)
    return dict(zip(("recall", "precision", "accuracy"), shares, strict=True))


def evaluations(score, actual, delays, outcomes):
    """Counts of what was shown and withheld, and of how often that held the truth."""
    made, now, found = np.linspace(0, DAYS, len(score), endpoint=False), [0.0], Counter()
    model = {"classes": [0, 1], "windows": {"w": {"duration": "14d"}}, "outcomes": outcomes}
    monitor = Monitor(
        {"models": {"m": model}, "alerts": [RULE]}, clock=lambda: START + DAY * now[0]
    )
    for day in range(2, DAYS + 1, 2):
        now[0] = day
        for field, own, days in (("score", score, made), ("actual", 1 * actual, made + delays)):
            if len(ids := np.flatnonzero((days >= day - 2) & (days < day))):
                columns = {"id": ids, field: own[ids], "timestamp": START + DAY * days[ids]}
                monitor.observe_many(columns)
        report = monitor.report().to_dict()
        found["alerts"] += any(a["name"] != "Low" for a in monitor.alerts())
        inside = (made >= (instant(report["start"]) - START) / DAY) & (made < day)
        for name, truth in truths(score[inside], actual[inside]).items():
            section = report if name == "accuracy" else report["per_class"]["1"]
            value, interval = section[name], section[f"{name}_interval"]
            if interval and not np.isnan(truth):
                kind = "withheld" if name in section.get("withheld", ()) else "shown"
                near = kind == "shown" and abs(value - truth) <= 0.02
                found[kind] += 1
                found[f"{kind} right"] += near or interval[0] - 1e-9 <= truth <= interval[1] + 1e-9
    return found


def overlaid(overlay, outcomes=None, rows=None):
    found = Counter()
    for name in STREAMS:
        score, actual = (own[:rows] for own in read(name))
        for seed in range(SEEDS):
            delays = overlay(np.random.default_rng([22, seed]), score, actual)
            found += evaluations(score, actual, delays, outcomes or {})
    return found


def coverage(name, found):
    for kind in ("shown", "withheld"):
        if found[kind] >= 50:
            share = found[f"{kind} right"] / found[kind]
            detail = f"{found[kind]:,} of {found['shown'] + found['withheld']:,} figures"
            yield Result(f"{name}: {kind}, and holds the truth", share, detail, at_least=0.93)


def run():
    if not all((REAL_DATA / name).exists() for name in STREAMS):
        return
    healthy = [(name, overlaid(overlay)) for name, overlay in HEALTHY.items()]
    healthy.append(
        ("tiny, a third missing", overlaid(HEALTHY["a third missing at random"], rows=90))
    )
    for name, found in healthy:
        yield from coverage(name, found)
        figures = found["shown"] + found["withheld"]
        detail = f"{figures:,} figures"
        yield Result(f"{name}: withheld", found["withheld"] / figures, detail, at_most=0.01)
        yield Result(f"{name}: built-in alerts", found["alerts"], "evaluations", at_most=0)
    for name, overlay in UNEVEN.items():
        yield from coverage(name, overlaid(overlay))
    for name in ("highest scores first", "passes sampled and slow"):
        yield from coverage(f"{name}, with sampled_by", overlaid(UNEVEN[name], SAMPLED))
