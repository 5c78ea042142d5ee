"""`explain` against known answers: simulated falls of each kind, and falls planted in real data."""

import os
from collections import defaultdict

import numpy as np
import polars as pl

from benchmarks.harness import Result
from monitor.analysis.usual import usual_range
from monitor.metrics.catalog import find
from tests.support.basics import REAL_DATA
from tests.support.falls import HOUR, KINDS, START, Stream, is_right, of_positives, simulated

TRIALS = int(os.environ.get("EVALMON_BENCH_TRIALS", 200))
FLIGHTS = REAL_DATA / "flights.parquet"


def simulations(random):
    for kind in KINDS:
        told, searched, errors = [], [], []
        for _ in range(TRIALS):
            stream, onset, named = simulated(kind, random)
            told.append(is_right(kind, stream.explain(since=onset), named))
            found = stream.explain()
            searched.append(is_right(kind, found, named))
            if found.onset is not None:
                errors.append(abs((found.onset - START) / HOUR - onset))
        detail = f"{TRIALS} streams; {np.mean(told):.1%} when told the onset"
        yield Result(f"explain is right: {kind}", np.mean(searched), detail, at_least=0.93)
        if kind != "none":
            detail = f"of 100 buckets; 9 in 10 are within {np.quantile(errors, 0.9):.0f}"
            yield Result(f"onset's median error in buckets: {kind}", np.median(errors), detail)
    quiet = [simulated("none", random, 0.4)[0].explain().finding == "none" for _ in range(TRIALS)]
    detail = f"{TRIALS} streams whose countries vary by 0.4 in log odds from bucket to bucket"
    yield Result("explain is right: none, clustered", np.mean(quiet), detail, at_least=0.93)


def late_flights():
    """The groups, and by day and group the late flights and those that were predicted so."""
    late = pl.read_parquet(FLIGHTS).filter(pl.col("actual") == "late")
    days = late["timestamp"].dt.epoch("d").to_numpy()
    pairs, group = np.unique(
        late["carrier", "origin"].to_numpy().astype(str), axis=0, return_inverse=True
    )
    positives, hits = np.zeros((2, np.ptp(days) + 1, len(pairs)), np.int64)
    np.add.at(positives, (days - days.min(), group), 1)
    np.add.at(hits, (days - days.min(), group), late["linear"].to_numpy() >= 0.5)
    return [{"carrier": carrier, "origin": origin} for carrier, origin in pairs], positives, hits


def planted_falls(random, name, spans, target):
    """`spans` has, for each trial, the first day, the day of the fall and the end."""
    groups, positives, hits = late_flights()
    carriers = np.array([group["carrier"] for group in groups])
    shares = {c: positives[:, carriers == c].sum() / positives.sum() for c in sorted(set(carriers))}
    large = [carrier for carrier, share in shares.items() if share > 0.1]
    crosses = {"carrier & origin": ("carrier", "origin")}
    named, within, untouched, errors = defaultdict(list), defaultdict(list), defaultdict(list), []
    for first, onset, end in spans:
        cases, found, onset = positives[first:end], hits[first:end], onset - first
        carrier, planted = random.choice(large), found.copy()
        part = np.s_[onset:, carriers == carrier]
        planted[part] -= random.binomial(found[part], 0.15 * cases[part].sum() / found[part].sum())
        real, fallen = (
            Stream(groups, of_positives(own, cases), crosses=crosses, step=24 * HOUR)
            for own in (found, planted)
        )
        for how, since in (("searched", None), ("told", onset)):
            answer = fallen.explain(since=since)
            value = answer.slices[0].value if answer.finding == "slice" else ""
            named[how].append(value == carrier)
            within[how].append(value.startswith(f"{carrier} & "))
            untouched[how].append(real.explain(since=since).finding == "slice")
            if since is None and value == carrier:
                errors.append(abs((answer.onset - START) / 24 / HOUR - onset))
    for how in named:
        # A search may rightly prefer one of the year's real falls, so it has no target.
        least = target if how == "told" else None
        detail = (
            f"{len(spans)} falls of 0.15 in one of {', '.join(large)}; "
            f"{np.mean(within[how]):.1%} more name it at one airport"
        )
        yield Result(f"{name}, onset {how}: carrier named", np.mean(named[how]), detail, least)
        detail = "the same spans, whose real changes count too"
        yield Result(
            f"{name}, onset {how}: slice named, untouched", np.mean(untouched[how]), detail
        )
    detail = f"9 in 10 are within {np.quantile(errors, 0.9):.0f}"
    yield Result(f"{name}: onset's median error in days", np.median(errors), detail)


def flights(random):
    _, positives, hits = late_flights()
    days = len(hits)
    # The ends vary so that the untouched trials are not all one and the same.
    year = random.integers((0, 120, days - 30), (30, days - 90, days), (TRIALS, 3))
    yield from planted_falls(random, "flights, 9 to 11 months", year, 0.85)
    quarter = random.integers(days - 90, size=(TRIALS, 1)) + np.array([0, 60, 90])
    yield from planted_falls(random, "flights, 60 + 30 days", quarter, None)

    daily = (hits.sum(axis=1) / positives.sum(axis=1)).tolist()
    ranges = {day: usual_range(daily[:day], find("recall")) for day in range(20, len(daily))}
    covered = [low <= daily[day] <= high for day, (low, high) in ranges.items()]
    yield Result(
        "flights: the usual range holds the next day's recall",
        np.mean(covered),
        f"{len(covered)} days",
    )


def run():
    yield from simulations(np.random.default_rng(0))
    if FLIGHTS.exists():
        yield from flights(np.random.default_rng(1))
