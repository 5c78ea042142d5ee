"""The figures that the page follows over time and across slices."""

import math
from typing import Any

import numpy as np

from monitor.analysis import wording
from monitor.analysis.measure import Measure
from monitor.errors import one_of
from monitor.metrics.catalog import CATALOG
from monitor.metrics.json_numbers import defined, json_interval
from monitor.metrics.window_stats import Classes, WindowStats

RATES = ("precision", "recall", "f1")
MAX_RANKED = 100

Focus = str | None
"""The class that the page is about, or None for all classes together."""


def measure_of(name: str, focus: Focus, classes: Classes) -> Measure:
    """A metric of the focus's class. With no focus, its macro average if it has one.

    For the positive class, a metric of the whole model comes first, as it does in a rule.
    """
    one_of(name, {metric.key for metric in CATALOG}, "metric")
    named = [metric for metric in CATALOG if metric.key in (name, f"macro_{name}")]
    averages = [metric for metric in named if metric.average]
    per_class = [metric for metric in named if metric.per_class]
    whole = [metric for metric in named if not (metric.average or metric.per_class)]
    if focus is None:
        metric, *_ = averages + whole + per_class
    elif focus == classes.positive:
        metric, *_ = whole + per_class + averages
    else:
        metric, *_ = per_class + whole + averages
    return Measure.for_class(metric, classes, focus)


def title_of(measure: Measure) -> str:
    """Such as "Recall of fraud"."""
    return wording.subject(measure.metric.key, measure.class_name)


def rows(measure: Measure, stats: WindowStats, wanted: Any = (0,)) -> list[dict[str, Any]]:
    """The `value` and `interval` of some slices, as JSON has them."""
    values, ends = measure.values(stats)
    return [
        {"value": defined(values[row]), "interval": ends and json_interval(*(e[row] for e in ends))}
        for row in wanted
    ]


def ranked(measure: Measure, stats: WindowStats, names: list[tuple[str, str]]) -> dict[str, Any]:
    """The slices that are most surely worse than the whole, which is the first row of `stats`.

    The evidence is the log-likelihood ratio of a slice's own rate against the whole's. So one case
    that went wrong counts for little, however bad its figure.
    """
    from scipy.special import rel_entr  # a tenth of the service's start

    found = measure.of(stats)
    whole = found.rate[0].clip(1e-9, 1 - 1e-9)
    distance = rel_entr(found.rate, whole) + rel_entr(1 - found.rate, 1 - whole)
    evidence = np.sign(whole - found.rate) * distance * found.trials
    used = np.flatnonzero(found.trials[1:] > 0) + 1
    order = used[np.argsort(-evidence[used], kind="stable")][:MAX_RANKED].tolist()
    # By Chernoff's bound, chance takes any of the slices this far at most 1 time in 20.
    sure = math.log(20 * max(1, len(used)))
    return {
        "whole": defined(found.value[0]),
        "values": len(used),
        "rows": [
            dict(zip(("segment", "name"), names[row - 1], strict=True))
            | figure
            | {"cases": int(found.cases[row]), "worse": bool(evidence[row] > sure)}
            for row, figure in zip(order, rows(measure, stats, order), strict=True)
        ],
    }
