"""The learned delays as a table for reports: what share has arrived after how long."""

import math
from typing import Any

import numpy as np

from monitor.counting.counts.tiers import DAY, HOUR, MINUTE
from monitor.metrics.corrections.arrived import Arrived, is_correctable
from monitor.metrics.json_numbers import json_list
from monitor.metrics.margins import of_matrices, ratio
from monitor.metrics.window_stats import WindowStats

_ROUND_AGES = (
    *(1, 10, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR),
    *(days * DAY for days in (1, 3, 7, 14, 21, 30, 45, 60, 90, 180, 365)),
)
_MAX_ROWS = 10


def figures(arrived: Arrived, lifetime_stats: WindowStats) -> dict[str, Any]:
    """For each class, its pairs and the share of its outcomes that has arrived at each age.

    The recall and precision at an age are what predictions of that age would show with no
    correction. `settled_after_seconds` is None while the oldest predictions are still getting
    outcomes. `lifetime_stats` has all the version's predictions.
    """
    curves, names = arrived.curves, lifetime_stats.classes.names
    unit = max(size for size in (1, MINUTE, HOUR, DAY) if size <= max(1, curves.settled_after / 3))
    settled = float(math.ceil(curves.settled_after / unit) * unit)
    result = {"settled_after_seconds": settled if curves.is_settled else None}
    if not names or not is_correctable(lifetime_stats) or not settled:
        return result | {"per_class": {}}
    ages = np.array([*(age for age in _ROUND_AGES if age < settled), settled], float)[-_MAX_ROWS:]
    pairs = lifetime_stats.by_cell(lifetime_stats.paired.count)
    final = arrived.final_pairs(lifetime_stats)
    so_far = final * curves.arrived(ages, ages).share[:, arrived.kinds]
    seen, eventual, at_age = (
        of_matrices(matrix, (len(ages), len(names))) for matrix in (pairs, final, so_far)
    )
    kinds = {"hits": "tp", "misses": "fn", "false_positives": "fp"}
    columns = {
        kind: ratio(getattr(at_age, margin), getattr(eventual, margin))
        for kind, margin in kinds.items()
    }
    columns["recall"] = ratio(at_age.tp, at_age.tp + at_age.fn)
    columns["precision"] = ratio(at_age.tp, at_age.tp + at_age.fp)

    def of_class(index: int) -> dict[str, Any]:
        rows = zip(
            ages.tolist(),
            *(json_list(column[:, index]) for column in columns.values()),
            strict=True,
        )
        return {
            **{kind: int(getattr(seen, margin)[0, index]) for kind, margin in kinds.items()},
            "arrived": [dict(zip(["after_seconds", *columns], row, strict=True)) for row in rows],
        }

    return result | {"per_class": {name: of_class(index) for index, name in enumerate(names)}}
