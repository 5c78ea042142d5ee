"""How often the 95% intervals hold a known truth: reviewed samples, amounts and averages."""

from itertools import product

import numpy as np
import polars as pl

from benchmarks.harness import Result
from monitor.metrics.catalog import CATALOG, find
from tests.support import reviews
from tests.support.basics import REAL_DATA

TRIALS = 4000
FLIGHTS = REAL_DATA / "flights.parquet"
RATES = (0.01, 0.02, 0.1, 0.5)
HEADLINE = [find(name) for name in ("recall", "precision", "f1", "accuracy")]
AVERAGES = [m for m in CATALOG if m.average in ("macro", "weighted") and m.interval]


def lowest(name, found):
    """The worst of several settings, each a label with its coverage and relative width."""
    label, worst, _ = min(found, key=lambda row: row[1])
    covered, width = np.median([row[1:] for row in found], axis=0)
    detail = f"lowest of {len(found)}, for {label}; median {covered:.3f}, {width:.2f} times as wide"
    return Result(f"coverage: {name}", worst, f"{detail} as the figure's own spread", 0.93)


def coverages(label, metrics, stats, truth):
    return [
        (f"{m.key}, {label}", *reviews.coverage(m, stats, reviews.true_value(m, truth)))
        for m in metrics
    ]


def review_samples(random):
    models = {
        "2% positives": (reviews.confusions([98, 2], [0.99, 0.6]), [1]),
        "0.5% positives": (reviews.confusions([199, 1], [0.998, 0.8]), [1]),
        "20% positives": (reviews.confusions([4, 1], [0.9, 0.7]), [0.2]),
        "three classes": (reviews.confusions([90, 7, 3], [0.97, 0.7, 0.6]), [0.2, 1]),
    }
    averages = []
    for rate in RATES:
        found = []
        for (name, (truth, flags)), size in product(models.items(), (20_000, 200_000)):
            stats = reviews.reviewed(random, truth, size, [rate, *flags], TRIALS)
            label = f"{name}, {size:,} predictions"
            found += coverages(label, HEADLINE, stats, truth)
            averages += coverages(f"{label}, {rate:.0%} reviewed", AVERAGES, stats, truth)
        yield lowest(f"`sampled_by`, {rate:.0%} of passes reviewed", found)
    yield lowest("`sampled_by`, averages", averages)


def pairs_of(random, expected, trials):
    """A trial and a cell for each pair, from the number that each cell should have."""
    counts = random.poisson(expected, (trials, len(expected)))
    return np.divmod(np.arange(counts.size).repeat(counts.ravel()), len(expected))


def score_bands(random):
    """Each band of the score has its own review rate, whose inverse is the row's weight."""
    shares, positive = np.array([0.85, 0.1, 0.03, 0.02]), np.array([0.004, 0.05, 0.3, 0.8])
    joint = np.array([shares * (1 - positive), shares * positive])
    truth, found = np.stack([joint[:, :3].sum(axis=1), joint[:, 3]], axis=1), []
    for rates, size in product(([0.01, 0.05, 0.25, 1], [0.02, 0.1, 0.1, 0.5]), (10_000, 40_000)):
        trial, cell = pairs_of(random, (joint * rates * size).ravel(), TRIALS // 2)
        actual, band = np.divmod(cell, 4)
        stats = reviews.of_rows(
            TRIALS // 2, trial, actual, band // 3, weight=1 / np.take(rates, band)
        )
        found += coverages(f"rates {rates}, {size:,} predictions", HEADLINE, stats, truth)
    yield lowest("`weight`, score bands reviewed from 1% up", found)


def amounts(random):
    for sigma in (0.5, 1, 1.5, 2):
        found = []
        # A positive's amount is `times` that of another case, as a fraud's tends to be.
        for size, recall, times in product((100, 500), (0.6, 0.9), (1, 7)):
            expected = size * np.array([4, 0.2, 1 - recall, recall])
            trial, cell = pairs_of(random, expected, TRIALS // 4)
            amount = random.lognormal(4, sigma, len(trial)) * np.where(cell >= 2, times, 1)
            stats = reviews.of_rows(TRIALS // 4, trial, *np.divmod(cell, 2), amount=amount)
            label = f"{size} positives, recall {recall}, amounts {times} times the rest"
            found.append((label, *reviews.coverage(find("amount_recall"), stats, recall)))
        yield lowest(f"`amount_recall`, lognormal with sigma {sigma}", found)


def averages(random):
    def simulated(models, trials):
        for name, (shares, recalls, size) in models.items():
            truth = reviews.confusions(shares, recalls)
            stats = reviews.of_matrices(reviews.drawn(random, truth, size, trials))
            yield from coverages(f"{name}, {size:,} pairs", AVERAGES, stats, truth)

    models = {
        "2 even classes": ([1, 1], 0.8, 30),
        "2 even classes, few errors": ([1, 1], 0.97, 100),
        "1% positives": ([99, 1], [0.99, 0.7], 1000),
        "10% positives": ([9, 1], [0.95, 0.7], 20_000),
        "3 classes": ([6, 3, 1], [0.9, 0.8, 0.6], 100),
        "10 uneven classes": (1 / np.arange(1, 11) ** 2, np.linspace(0.95, 0.6, 10), 1000),
        "50 even classes": (np.ones(50), 0.9, 2500),
    }
    yield lowest("macro and weighted averages", list(simulated(models, TRIALS // 2)))
    small_classes = {
        "100 classes of 5 cases": (np.ones(100), 0.8, 500),
        "100 classes of 2 cases": (np.ones(100), 0.8, 200),
        "100 classes of 2 to 190 cases": (1 / np.arange(1, 101), 0.8, 1000),
    }
    for name, model in small_classes.items():
        yield lowest(f"averages over {name}", list(simulated({name: model}, TRIALS // 4)))


def flights(random):
    """Random reviews of real predictions. The truth is the figure with every outcome."""
    table = pl.read_parquet(FLIGHTS)
    cell = 2 * (table["actual"] == "late").to_numpy() + (table["linear"].to_numpy() >= 0.5)
    made, found = np.bincount(cell).reshape(2, 2), []
    for rates in ([0.01, 0.01], [0.01, 0.1], [0.01, 1]):
        seen = random.binomial(made, rates, (TRIALS, 2, 2))
        stats = reviews.of_matrices(seen, (made - seen).sum(axis=1))
        # With every flag reviewed, precision is not a sample.
        metrics = [m for m in HEADLINE if m.name != "precision" or rates[1] < 1]
        found += coverages(f"rates {rates}", metrics, stats, made / made.sum())
    yield lowest("flights, 1% of `on_time` reviewed", found)


def flight_amounts(random):
    """Late flights drawn at random, with the miles flown as the amount."""
    late = pl.read_parquet(FLIGHTS).filter(pl.col("actual") == "late")
    found, miles = (late["linear"].to_numpy() >= 0.5).astype(int), late["distance"].to_numpy() * 1.0
    truth, trials, settings = np.average(found, weights=miles), TRIALS // 4, []
    for size in (30, 100, 500):
        rows, trial = random.integers(len(late), size=trials * size), np.arange(trials).repeat(size)
        stats = reviews.of_rows(trials, trial, np.ones_like(rows), found[rows], amount=miles[rows])
        settings.append((f"{size} late", *reviews.coverage(find("amount_recall"), stats, truth)))
    yield lowest("flights, `amount_recall` by distance", settings)


def flight_classes(random):
    """Late and on time on each of the 50 busiest routes are 100 classes."""
    table = pl.read_parquet(FLIGHTS)
    _, route, flown = np.unique(table["distance"], return_inverse=True, return_counts=True)
    rank = np.argsort(-flown, kind="stable").argsort()[route]
    actual = 2 * rank + (table["actual"] == "late").to_numpy()
    predicted = 2 * rank + (table["linear"].to_numpy() >= 0.5)
    made = np.bincount((100 * actual + predicted)[rank < 50], minlength=100**2).reshape(100, 100)
    truth, found = made / made.sum(), []
    for size in (500, 2000):
        stats = reviews.of_matrices(reviews.drawn(random, truth, size, TRIALS // 8))
        found += coverages(f"{size:,} pairs", AVERAGES, stats, truth)
    yield lowest("flights, averages over 100 classes", found)


def run():
    for seed, part in enumerate((review_samples, score_bands, amounts, averages)):
        yield from part(np.random.default_rng(seed))
    for part in (flights, flight_amounts, flight_classes) if FLIGHTS.exists() else ():
        yield from part(np.random.default_rng(0))
