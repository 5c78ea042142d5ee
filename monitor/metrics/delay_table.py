"""The learned delays for people to read: what has arrived after how long, and how that reads."""

from typing import Any

import numpy as np

from monitor.counts.ages import Ages
from monitor.counts.tiers import DAY, HOUR, MINUTE
from monitor.metrics.delay import DelayCurves
from monitor.metrics.json_numbers import json_list
from monitor.metrics.margins import of_matrices, ratio

_ROUND_AGES = (
    *(1, 10, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR),
    *(days * DAY for days in (1, 3, 7, 14, 21, 30, 45, 60, 90, 180, 365)),
)
_MAX_ROWS = 10


def figures(curves: DelayCurves, settled_after: float) -> dict[str, Any]:
    """For each class, its settled pairs and the share of them that has arrived at each age.

    The recall and precision at an age are those that predictions so old show, with no correction.
    """
    after = np.array([*(age for age in _ROUND_AGES if age < settled_after), settled_after])
    after, classes = after[-_MAX_ROWS:].astype(np.float64), curves.classes
    shape = (len(after), max(classes.codes, default=0) + 1, len(after))
    ages = Ages(after, after, np.broadcast_to(np.eye(len(after))[:, None], shape))
    pairs, arrived = (
        of_matrices(own, (len(after), len(classes.names))) for own in curves.moments(ages)[:2]
    )
    kinds = {"hits": "tp", "misses": "fn", "false_positives": "fp"}
    columns = {k: ratio(getattr(arrived, own), getattr(pairs, own)) for k, own in kinds.items()}
    columns["recall"] = ratio(arrived.tp, arrived.tp + arrived.fn)
    columns["precision"] = ratio(arrived.tp, arrived.tp + arrived.fp)

    def of_class(index: int) -> dict[str, Any]:
        rows = zip(after.tolist(), *(json_list(c[:, index]) for c in columns.values()), strict=True)
        return {
            **{kind: int(getattr(pairs, own)[0, index]) for kind, own in kinds.items()},
            "arrived": [dict(zip(["after_seconds", *columns], row, strict=True)) for row in rows],
        }

    return {
        "settled_after_seconds": settled_after,
        "per_class": {name: of_class(index) for index, name in enumerate(classes.names)},
    }
