"""Figures about a draw for review: how its guide does, and what interval a budget would buy."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.counting.counts import cells
from monitor.counting.counts.cells import Counts
from monitor.counting.counts.tiers import DAY
from monitor.counting.review.design import Design, Strata
from monitor.counting.review.queue import QueueSnapshot
from monitor.counting.review.weights import GUIDE_RIGHT, GUIDE_WRONG
from monitor.events.values import iso
from monitor.metrics.intervals import weighted_wilson
from monitor.metrics.json_numbers import json_interval, json_list
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import WindowStats

BUDGET_MULTIPLES = (0.25, 0.5, 1, 2, 4)
_MIN_REVIEWS_TO_PLAN_BY = 100
_ROUNDS = 20


def guide_agreement(stats: WindowStats) -> dict[str, Any] | None:
    """How often the guide gives the reviewers' class, or None if no review had a guide.

    The shares are weighted, so they hold for all predictions and not only for the drawn ones, in
    which the guide is wrong more often. `per_class` is by the reviewers' class: with two classes
    it has the guide's sensitivity and specificity.
    """
    slices = GUIDE_RIGHT, GUIDE_WRONG
    split = replace(stats, slices=slices, adjustments=(), doubts=(), strata=None, lifetime=None)
    if not (reviews := int(split.pairs.sum())):
        return None
    right, wrong = split.support
    pool = [split.pair_sums(1).sum(), split.pair_sums(2).sum()]
    squares = np.bincount(split.paired.slice, split.pair_sums(2), 2)
    sides = (np.array([side.sum(), squares[n], *pool]) for n, side in enumerate((right, wrong)))
    by_class = json_list(ratio(right, right + wrong))
    return {
        "reviews": reviews,
        "agreement": float(right.sum() / (right + wrong).sum()),
        "agreement_interval": json_interval(*map(float, weighted_wilson(*sides))),
        "per_class": dict(zip(stats.classes.names, by_class, strict=True)),
    }


def of_queue(queue: QueueSnapshot, per_day: int, lifetime: WindowStats) -> dict[str, Any]:
    """What is waiting and was drawn, and the interval over a week that some budgets would buy."""
    waiting, classes = queue.waiting(), lifetime.classes
    week = cells.total(queue.traffic)
    week = Counts(week.keys, week.values * 7 / np.clip(len(queue.drawn_by_day), 1, 7))
    error_rates = {}
    if lifetime.pairs[0] >= _MIN_REVIEWS_TO_PLAN_BY:
        rates = ratio(lifetime.fp, lifetime.predicted)[0].tolist()
        error_rates = {code: r for code, r in zip(classes.codes, rates, strict=True) if r > 0}
    budgets = [7 * round(per_day * multiple) for multiple in BUDGET_MULTIPLES]
    positive = classes.by_name.get(classes.positive or "")
    return {
        "per_day": per_day,
        "waiting": len(waiting or ()),
        "oldest_waiting": iso(float(waiting.time.min())) if waiting else None,
        "drawn": {iso(day * DAY)[:10]: drawn for day, drawn in queue.drawn_by_day.items()},
        "plan": plan(week, positive, budgets, error_rates),
    }


def plan(
    traffic: Counts, positive: int | None, budgets: Iterable[int], error_rates: Mapping[int, float]
) -> list[dict[str, Any]]:
    """For each number of reviews, the half width that the 95% interval is expected to have.

    The interval is of the positive class's recall or, with no such class, of accuracy. `traffic`
    has the predictions by stratum. Scores are taken as probabilities, but are shifted to give the
    `error_rates` of the predicted classes for which those are known.
    """
    if not len(traffic):
        return []
    design, strata, counts = (
        Design.learn(traffic, positive),
        Strata.of(traffic.keys),
        traffic.values,
    )
    odds = design.guided(strata, strata.odds)
    for code, rate in error_rates.items():
        if (of_class := strata.predicted == code).any():
            for _ in range(_ROUNDS):
                mean = np.average((odds / (1 + odds))[of_class], weights=counts[of_class])
                odds = np.where(of_class, odds * rate / mean, odds)
    wrong = odds / (1 + odds)
    can_hit = can_miss = np.ones(len(counts), bool)
    if positive is not None:
        can_hit, can_miss = strata.predicted == positive, strata.predicted != positive
    chances, rows = design.chances(traffic.keys), []
    for budget in budgets:
        cutoff = budget / (counts * chances).sum()
        for _ in range(_ROUNDS):  # what strata that are drawn whole cannot use goes to the others
            cutoff *= budget / (counts * np.minimum(1, cutoff * chances)).sum()
        weights = 1 / np.minimum(1, cutoff * chances)
        low, high = weighted_wilson(
            _moments(counts * can_hit, 1 - wrong, weights),
            _moments(counts * can_miss, wrong, weights),
        )
        (margin,) = json_list(np.array([(high - low) / 2]))
        metric = "accuracy" if positive is None else "recall"
        rows.append({"reviews": budget, "metric": metric, "margin": margin})
    return rows


def _moments(pool: cells.Ints, share: Floats, weights: Floats) -> Floats:
    """What `weighted_wilson` is expected to be given for a share of each stratum of a pool."""
    return np.array([pool @ share, pool @ (share * weights), pool.sum(), pool @ weights])
