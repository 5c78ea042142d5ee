"""Trials that stand for several predictions each, because only a sample is reviewed.

A detector keeps the reviewed trials and moves its null. If a success stands for s predictions and a
failure for f, a true failure rate q shows among the reviewed as qs / (qs + (1 - q)f).

Review rates change, and failures may come from classes that are reviewed at different rates. So s
and f are units: the largest recent weight of each kind of trial. A lighter trial counts as that
fraction of one, which costs some speed and keeps the bound on false alarms.
"""

from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from monitor.alerts.detectors.trials import Steps
from monitor.metrics.margins import Floats

_RECENT = 20
# A class's review rate is that of about its last 200 pairs.
_DECAY = 1 - 1 / 200
# Until a success is seen, successes may be what is rarely reviewed.
_UNSEEN_SUCCESS_WEIGHT = 100


class ReviewRates(Struct):
    """Recent predictions and pairs of each predicted class, for `sampled_by: prediction`."""

    totals: dict[int, tuple[float, float]] = {}

    def factors(self, keys: NDArray[Any], *counts: NDArray[Any]) -> Floats:
        """Add rows of predictions, pairs and those pairs' weight to their keys' totals.

        Gives, as of each row, what scales its key's pairs up to its predictions.
        """
        totals, found = self.totals, []
        for key, made, pairs, weight in zip(*(c.tolist() for c in (keys, *counts)), strict=True):
            all_made, all_weight = totals.get(key, (0.0, 0.0))
            all_made, all_weight = all_made + made, all_weight + weight
            found.append(all_made / all_weight if all_made > 0 < all_weight else 1.0)
            decay = _DECAY**pairs if pairs > 0 else 1
            totals[key] = all_made * decay, all_weight * decay
        return np.array(found)


class RecentWeights(Struct):
    """The weights of the latest successes, and of the latest failures."""

    latest: tuple[list[float], list[float]] = ([], [])

    def with_units(self, steps: Steps) -> Steps:
        """Take in steps, and raise each one's units to the largest recent weights."""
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
        """Whether they differ from case to case, as amounts do and review rates do not."""
        own = self.latest[0]
        return len(set(own)) >= 0.75 * _RECENT and max(own) > 1.5 * float(np.median(own))


def reviewed(steps: Steps) -> tuple[NDArray[Any], NDArray[Any], Floats | None]:
    """Each step's failures and trials in their own units, and a success's unit over a failure's."""
    if steps.weights is None:
        return steps.failures, steps.trials, None
    successes, failures, success_unit, failure_unit = steps.weights.T.astype(np.float64)
    success_unit = np.where(success_unit, success_unit, _UNSEEN_SUCCESS_WEIGHT * failure_unit)
    failure_unit = np.where(failure_unit, failure_unit, success_unit)
    failures = failures / failure_unit
    return failures, failures + successes / success_unit, success_unit / failure_unit


def among_reviewed(rate: Any, odds: Any) -> Any:
    """A true failure rate as the reviewed trials show it. `odds` comes from `reviewed`.

    >>> round(among_reviewed(0.5, 1 / 100), 4)
    0.0099
    """
    return rate if odds is None else rate * odds / (rate * odds + 1 - rate)


def effective(steps: Steps) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each step's failures and trials at their true ratio, as if all were as rarely reviewed.

    They count for nothing until the weight of each kind is known.
    """
    if steps.weights is None:
        return steps.failures, steps.trials
    sums, units = steps.weights.T[:2].astype(np.float64), steps.weights.T[2:]
    successes, failures = sums * units.all(axis=0) / units.max(axis=0)
    return failures, successes + failures
