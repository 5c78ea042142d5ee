"""`explain` against known answers: simulated falls of each kind, and falls planted in real data."""

import os
from collections import Counter

import numpy as np
import polars as pl

from benchmarks.harness import Result
from monitor.metrics.catalog import find
from monitor.queries.analysis.usual import usual_range
from tests.support.basics import REAL_DATA
from tests.support.falls import HOUR, KINDS, START, Stream, is_right, of_positives, simulated

TRIALS = int(os.environ.get("EVALMON_BENCH_TRIALS", 100))
DAY = 24 * HOUR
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


class Flights:
    """The late flights, in which falls are planted by turning hits into misses at random."""

    def __init__(self, random):
        self.random, (self.groups, self.positives, self.hits) = random, late_flights()
        slices = sorted({pair for group in self.groups for pair in group.items()})
        self.members = {pair: [pair in group.items() for group in self.groups] for pair in slices}
        least = 0.1 * self.positives.sum()
        self.large = [s for s in slices if self.positives[:, self.members[s]].sum() > least]

    def plant(self, hits, where, days, size):
        part = np.s_[days, self.members[where]]
        share = size * self.positives[part].sum() / hits[part].sum()
        hits[part] -= self.random.binomial(hits[part], min(share, 1))

    def explain(self, hits, days):
        matrices = of_positives(hits[days], self.positives[days])
        crosses = {"carrier & origin": ("carrier", "origin")}
        return Stream(self.groups, matrices, crosses=crosses, step=DAY).explain()

    def planted_falls(self, name, spans, size, dip, target):
        """`spans` has, for each trial, the first day, the day of the fall and the end."""
        outcomes, errors = Counter(), []
        for trial, (first, onset, end) in enumerate(spans):
            hits, fallen = self.hits.copy(), self.large[trial % len(self.large)]
            self.plant(hits, fallen, slice(onset, end), size)
            if dip:
                start = self.random.integers(first + 10, onset - 20)
                days = slice(start, start + self.random.integers(5, 15))
                self.plant(hits, self.large[self.random.integers(len(self.large))], days, 0.3)
            answer = self.explain(hits, slice(first, end))
            if not answer.named or answer.recovered:
                outcomes["no slice"] += 1
            elif (answer.named.segment, answer.named.value) == fallen:
                outcomes["right"] += 1
                errors.append(abs((answer.onset - START) / DAY - (onset - first)))
            else:
                outcomes["wrong"] += 1
        detail = (
            f"{len(spans)} falls; {outcomes['wrong']} name another slice or a cross, and "
            f"{outcomes['no slice']} none; the onset's median error is {np.median(errors):.0f} days"
        )
        title = f"flights, {name}, fall of {size}{', after a dip' * dip}: slice named"
        return Result(title, outcomes["right"] / len(spans), detail, at_least=target)

    def untouched(self, name, spans):
        """How often a slice is named with nothing planted, in the true order and shuffled."""
        weeks = np.arange(len(self.hits) // 7 * 7).reshape(-1, 7)
        real, shuffled = [], []
        for first, _, end in spans:
            real.append(self.explain(self.hits, slice(first, end)))
            days = self.random.permutation(weeks).ravel()[: end - first]
            shuffled.append(self.explain(self.hits, days))
        for how, answers in (("as it was", real), ("weeks shuffled", shuffled)):
            standing = Counter(answer.finding for answer in answers if not answer.recovered)
            detail = (
                f"{len(spans)} spans; {standing['none']} have no finding, and "
                f"{len(spans) - standing.total()} only a dip that recovered"
            )
            title = f"flights, {name}, {how}: a slice is said to be down"
            yield Result(title, standing["slice"] / len(spans), detail)


def flights(random):
    stream = Flights(random)
    positives, hits, days = stream.positives, stream.hits, len(stream.hits)
    year = random.integers((0, 120, days - 30), (30, days - 90, days), (TRIALS, 3))
    quarter = random.integers(days - 90, size=(TRIALS, 1)) + np.array([0, 60, 90])
    for dip in (False, True):
        yield stream.planted_falls("9 to 11 months", year, 0.15, dip, 0.93)
        yield stream.planted_falls("60 + 30 days", quarter, 0.3, dip, 0.93)
    # From month to month a slice moves against the rest by a quarter of such a fall, so no test
    # that keeps its level can find 93% of them.
    yield stream.planted_falls("60 + 30 days", quarter, 0.15, False, None)
    yield from stream.untouched("9 to 11 months", year[: TRIALS // 2])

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
