"""The figures that the page follows over time and across slices."""

import math
from typing import Any

import numpy as np

from monitor.core.errors import one_of
from monitor.metrics.catalog import CATALOG
from monitor.metrics.json_numbers import defined, json_interval
from monitor.metrics.window_stats import Classes, WindowStats
from monitor.metrics.withholding import Estimate, estimate, reasons
from monitor.queries.analysis import wording
from monitor.queries.analysis.measure import Measure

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


def estimate_of(measure: Measure, stats: WindowStats) -> Estimate:
    """Each slice's figure, its interval or range, and whether it is withheld."""
    # One version may lack a class that another has.
    if measure.metric.per_class and stats.classes.index(measure.class_name) is None:
        absent = np.full(len(stats.slices), np.nan)
        return Estimate(absent, absent, absent, np.zeros(absent.shape, bool))
    found = estimate(measure.metric, stats)
    value, low, high, withheld = (measure.pick(stats, np.asarray(array)) for array in found)
    return Estimate(value, low, high, withheld > 0)


def causes(measure: Measure, stats: WindowStats) -> list[dict[str, str]]:
    """Why the figure of the first slice is withheld, as a report lists its warnings."""
    column = stats.classes.index(measure.class_name)
    where = (0, column) if measure.metric.per_class else 0
    return [{"code": d.code, "message": d.message} for d in reasons(measure.metric, stats, where)]


def rows(measure: Measure, stats: WindowStats, wanted: Any = (0,)) -> list[dict[str, Any]]:
    """The `value`, `interval` and `withheld` of some slices, as JSON has them."""
    values, low, high, withheld = estimate_of(measure, stats)
    return [
        {
            "value": defined(values[row]),
            "interval": json_interval(low[row], high[row]),
            "withheld": bool(withheld[row]),
        }
        for row in wanted
    ]


def ranked(measure: Measure, stats: WindowStats, names: list[tuple[str, str]]) -> dict[str, Any]:
    """The slices that are most surely worse than the whole, which is the first row of `stats`.

    The evidence is the log-likelihood ratio of a slice's own rate against the whole's. So one case
    that went wrong counts for little, however bad its figure. While the whole is withheld there is
    nothing to hold a slice against, so those whose best reading is lowest come first.
    """
    from scipy.special import rel_entr  # a tenth of the service's start

    found = measure.of(stats)
    whole = found.rate[0].clip(1e-9, 1 - 1e-9)
    distance = rel_entr(found.rate, whole) + rel_entr(1 - found.rate, 1 - whole)
    evidence = np.sign(whole - found.rate) * distance * found.trials
    values, low, high, withheld = estimate_of(measure, stats)
    place = -evidence
    if withheld[0]:
        evidence = np.zeros(evidence.shape)
        is_rising = measure.metric.better == "higher"
        place = np.fmax(high, values) if is_rising else -np.fmin(low, values)
    used = np.flatnonzero((found.trials[1:] > 0) | withheld[1:]) + 1
    order = used[np.argsort(place[used], kind="stable")][:MAX_RANKED].tolist()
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
