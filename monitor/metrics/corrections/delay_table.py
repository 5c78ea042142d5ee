"""The learned delays for people to read: what has arrived after how long, and how that reads."""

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


def figures(arrived: Arrived, ever: WindowStats) -> dict[str, Any]:
    """For each class, its pairs and the share of its outcomes that has arrived at each age.

    The recall and precision at an age are those that predictions so old show, with no correction.
    `settled_after_seconds` is None while the oldest predictions are still getting outcomes.
    """
    curves, names = arrived.curves, ever.classes.names
    unit = max(own for own in (1, MINUTE, HOUR, DAY) if own <= max(1, curves.settled_after / 3))
    settled = float(math.ceil(curves.settled_after / unit) * unit)
    result = {"settled_after_seconds": settled if curves.is_settled else None}
    if not names or not is_correctable(ever) or not settled:
        return result | {"per_class": {}}
    after = np.array([*(age for age in _ROUND_AGES if age < settled), settled], float)[-_MAX_ROWS:]
    pairs = ever.by_cell(ever.paired.count)
    final = arrived.final_pairs(ever)
    so_far = final * curves.arrived(after, after)[0][:, arrived.kinds]
    seen, whole, part = (
        of_matrices(own, (len(after), len(names))) for own in (pairs, final, so_far)
    )
    kinds = {"hits": "tp", "misses": "fn", "false_positives": "fp"}
    columns = {k: ratio(getattr(part, own), getattr(whole, own)) for k, own in kinds.items()}
    columns["recall"] = ratio(part.tp, part.tp + part.fn)
    columns["precision"] = ratio(part.tp, part.tp + part.fp)

    def of_class(index: int) -> dict[str, Any]:
        rows = zip(after.tolist(), *(json_list(c[:, index]) for c in columns.values()), strict=True)
        return {
            **{kind: int(getattr(seen, own)[0, index]) for kind, own in kinds.items()},
            "arrived": [dict(zip(["after_seconds", *columns], row, strict=True)) for row in rows],
        }

    return result | {"per_class": {name: of_class(index) for index, name in enumerate(names)}}
