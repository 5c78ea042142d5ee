"""Choosing what to review: how often recall's interval holds the truth, and the reviews saved.

Each case is drawn many times by `draw.sample` and read by the `Review` adjustment, as in `evalmon
review` and `evalmon report`. A saving is the number of uniformly drawn reviews that give the same
root mean square error of recall, divided by the budget. The streams are read from the folder that
`EVALMON_TEST_DATA` names.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.harness import Result
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import cells
from monitor.counting.counts.bins import bins_of
from monitor.counting.counts.changes import Rows
from monitor.counting.review import draw
from monitor.counting.review.design import Design, strata_of
from monitor.events.fields.guide import GUIDE, fingerprint
from monitor.metrics.corrections.sampling import Review
from monitor.metrics.formulas.counted import RECALL
from monitor.metrics.window_stats import Classes, WindowStats
from tests.support.basics import REAL_DATA

BUDGET, DRAWS, THINNINGS = 2100, 2000, 10
CLASSES = Classes(("0", "1"), (2, 3), "1")
NEGATIVE, POSITIVE = CLASSES.codes
# At 1% positives: the least saving with no guide, and with a good one.
TARGETS = {"flights": 1.5, "bank": 2.5}
GUIDED_TARGET, NEVER_WORSE_THAN = 3, 0.9


def streams():
    flights = pl.read_parquet(REAL_DATA / "flights.parquet")
    bank = pl.read_csv(REAL_DATA / "bank_marketing.csv")
    yield "flights", flights["linear"].to_numpy(), (flights["actual"] == "late").to_numpy()
    yield "bank", bank["score"].to_numpy(), (bank["actual"] == "yes").to_numpy()


def population(score, actual, is_thinned, case, random):
    """The scores, outcomes and guide of one case. Thinning only drops positives."""
    if is_thinned:
        kept = random.choice(np.flatnonzero(actual), round((~actual).sum() / 99), replace=False)
        rows = np.append(np.flatnonzero(~actual), kept)
        score, actual = score[rows], actual[rows]
    chance = random.random(len(score))
    if case == "blind spot":
        score = np.where(actual & (chance < 0.1), 0.001, score)
    guides = {
        "good guide": chance < np.where(actual, 0.85, 0.05),
        "useless guide": chance < 0.1,
        "guide that echoes the model": (score >= 0.5) ^ (chance < 0.1),
    }
    return score, actual, guides.get(case)


def rows_of(score, actual, guide):
    none, zeros = np.zeros((len(score), 0), np.uint16), np.zeros(len(score), bool)
    classes = (np.where(each, POSITIVE, NEGATIVE) for each in (actual, score >= 0.5))
    guides = {} if guide is None else {GUIDE: np.where(guide, *map(fingerprint, "10"))}
    return Rows(
        next(classes), zeros, next(classes), bins_of(score), none, none, zeros, optional=guides
    )


def estimates(rows, draws, random):
    """Recall and its interval in each of some draws."""
    strata = strata_of(rows, CLASSES.by_name, POSITIVE)
    chances = Design.learn(cells.count(strata.copy()), POSITIVE).chances(strata)
    order = np.arange(len(rows)) / len(rows)
    for _ in range(draws):
        lots = draw.Lots(random.random(len(rows)), order)
        drawn, weights = draw.sample(lots, chances, rows.predicted, BUDGET)
        reviews = replace(rows.take(drawn), optional={"weight": weights}).without_scores()
        stats = WindowStats(
            Contents((reviews,)), CLASSES, summed="weight", adjustments=(Review(counts_all=False),)
        )
        yield [each[0, 1] for each in (RECALL.formula(stats), *RECALL.interval(stats))]


def uniform_error(hits, misses, others, reviews, random):
    """The mean squared error of recall from a uniform sample of some size."""
    found = random.multivariate_hypergeometric([hits, misses, others], reviews, 20_000)
    found = found[found[:, :2].any(axis=1)]
    return np.mean((found[:, 0] / found[:, :2].sum(axis=1) - hits / (hits + misses)) ** 2)


def measure(score, actual, is_thinned, case):
    """The share of intervals that hold the truth, the saving, and the mean error."""
    random, errors, covered, totals = np.random.default_rng(26), [], [], []
    for _ in range(THINNINGS):
        rows = rows_of(*population(score, actual, is_thinned, case, random))
        flagged = rows.predicted[rows.actual == POSITIVE] == POSITIVE
        totals.append([flagged.sum(), (~flagged).sum(), len(rows) - len(flagged)])
        value, low, high = np.array(list(estimates(rows, DRAWS // THINNINGS, random))).T
        errors += list(value - flagged.mean())
        covered += list((low <= flagged.mean()) & (flagged.mean() <= high))
    sizes, wanted = np.mean(totals, axis=0).round().astype(int), np.mean(np.square(errors))
    fewer, more = 1, sizes.sum()
    while more - fewer > 5:
        middle = (fewer + more) // 2
        is_enough = uniform_error(*sizes, middle, random) <= wanted
        fewer, more = (fewer, middle) if is_enough else (middle, more)
    return np.mean(covered), more / BUDGET, np.mean(errors)


def run():
    cases = "no guide", "blind spot", "good guide", "useless guide", "guide that echoes the model"
    for name, score, actual in streams():
        for is_thinned in (False, True):
            targets = {"no guide": TARGETS[name], "good guide": GUIDED_TARGET} if is_thinned else {}
            for case in cases:
                coverage, saving, bias = measure(score, actual, is_thinned, case)
                title = f"{name}{' at 1% positives' * is_thinned}, {case}"
                detail = f"{DRAWS:,} draws of {BUDGET:,}; mean error {bias:+.4f}"
                yield Result(f"{title}: coverage", coverage, detail, at_least=0.93)
                least = targets.get(case, NEVER_WORSE_THAN)
                yield Result(f"{title}: saving", saving, "against uniform", at_least=least)
