"""Weighted trials, which stand for several predictions each because only a sample is reviewed.

A detector tests the reviewed trials as they are, and adjusts its null failure rate instead. If a
success stands for s predictions and a failure for f, then a true failure rate q appears among the
reviewed trials as qs / (qs + (1 - q)f).

In practice weights vary: review rates change, and failures may come from classes that are reviewed
at different rates. So s and f are taken to be the largest recent weight of a success and of a
failure, which are called their units. A trial that weighs less than its unit counts as that
fraction of a trial. This slows detection somewhat, but keeps the bound on false alarms.
"""

from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from monitor.alerts.detectors.trials import Steps
from monitor.metrics.margins import Floats

# A unit is the largest weight among this many of the latest successes, or failures.
_RECENT = 20
# A class's review rate is that of about its last 200 pairs.
_DECAY = 1 - 1 / 200
# Until a success has been seen, successes may be the kind of trial that is rarely reviewed. So a
# success is assumed to weigh this many times as much as a failure.
_UNSEEN_SUCCESS_WEIGHT = 100


class ReviewRates(Struct):
    """Recent predictions and pairs of each predicted class, for `sampled_by: prediction`."""

    totals: dict[int, tuple[float, float]] = {}
    """For each slice and predicted class, decaying sums of predictions and of pairs' weight."""

    def factors(self, keys: NDArray[Any], *counts: NDArray[Any]) -> Floats:
        """Add rows to their keys' totals, and return each row's inverse review rate as of that row.

        `counts` is three columns: each row's predictions, its pairs, and the weight of those pairs.
        The result is the factor that scales a key's pairs up to the number of its predictions.
        """
        totals, factors = self.totals, []
        for key, predictions, pairs, weight in zip(
            *(column.tolist() for column in (keys, *counts)), strict=True
        ):
            all_predictions, all_weight = totals.get(key, (0.0, 0.0))
            all_predictions, all_weight = all_predictions + predictions, all_weight + weight
            factors.append(
                all_predictions / all_weight if all_predictions > 0 < all_weight else 1.0
            )
            decay = _DECAY**pairs if pairs > 0 else 1
            totals[key] = all_predictions * decay, all_weight * decay
        return np.array(factors)


class RecentWeights(Struct):
    """The weights of the latest successes, and of the latest failures."""

    latest: tuple[list[float], list[float]] = ([], [])

    def with_units(self, steps: Steps) -> Steps:
        """Remember the steps' weights, and set their units to the largest recent weights."""
        if steps.weights is None:
            return steps
        weights, latest = steps.weights.copy(), []
        for units, before in zip(weights.T[2:], self.latest, strict=True):
            seen = np.concatenate([np.zeros(_RECENT - len(before)), before, units[units > 0]])
            latest.append([weight for weight in seen[-_RECENT:].tolist() if weight])
            units[:] = sliding_window_view(seen, _RECENT).max(axis=1)[(units > 0).cumsum()]
        self.latest = latest[0], latest[1]
        return replace(steps, weights=weights)

    @property
    def vary(self) -> bool:
        """Whether the weights differ from case to case, as amounts do and review rates do not."""
        weights = self.latest[0]
        return len(set(weights)) >= 0.75 * _RECENT and max(weights) > 1.5 * float(
            np.median(weights)
        )


class ReviewedCounts(NamedTuple):
    """Each step's failures and trials, with each kind of trial counted in its unit."""

    failures: NDArray[Any]
    trials: NDArray[Any]
    odds: Floats | None
    """A success's unit over a failure's, or None for steps without weights."""


class EffectiveCounts(NamedTuple):
    """Each step's weighted failures and trials, whose ratio estimates the true failure rate."""

    failures: NDArray[Any]
    trials: NDArray[Any]


def reviewed(steps: Steps) -> ReviewedCounts:
    """The counts that a detector tests. Without weights, they are the plain counts."""
    if steps.weights is None:
        return ReviewedCounts(steps.failures, steps.trials, None)
    successes, failures, success_unit, failure_unit = steps.weights.T.astype(np.float64)
    success_unit = np.where(success_unit, success_unit, _UNSEEN_SUCCESS_WEIGHT * failure_unit)
    failure_unit = np.where(failure_unit, failure_unit, success_unit)
    failures = failures / failure_unit
    trials = failures + successes / success_unit
    return ReviewedCounts(failures, trials, success_unit / failure_unit)


def among_reviewed(rate: Any, odds: Any) -> Any:
    """The failure rate among reviewed trials, given the true `rate`. `reviewed` gives `odds`.

    >>> round(among_reviewed(0.5, 1 / 100), 4)
    0.0099
    """
    return rate if odds is None else rate * odds / (rate * odds + 1 - rate)


def effective(steps: Steps) -> EffectiveCounts:
    """The counts that the baseline is learned from. Without weights, they are the plain counts.

    Weights are divided by the larger unit, as if every trial were as rarely reviewed as the rarer
    kind. The counts are 0 until both a success and a failure have been seen, since only then are
    both units known.
    """
    if steps.weights is None:
        return EffectiveCounts(steps.failures, steps.trials)
    sums, units = steps.weights.T[:2].astype(np.float64), steps.weights.T[2:]
    successes, failures = sums * units.all(axis=0) / units.max(axis=0)
    return EffectiveCounts(failures, successes + failures)
