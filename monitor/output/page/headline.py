"""The figures that the page follows over time and across slices."""

import math
from collections.abc import Sequence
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
    """The metric that a name means on a page about the class `focus`.

    With no focus it is the macro average, if there is one. For the positive class, a metric of the
    whole model comes before the class's own, as it does in an alert rule.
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
    """A figure's title, such as "Recall of fraud"."""
    return wording.subject(measure.metric.key, measure.class_name)


def estimate_of(measure: Measure, stats: WindowStats) -> Estimate:
    """Each slice's figure, its interval or range, and whether it is withheld."""
    # One version may lack a class that another has.
    if measure.metric.per_class and stats.classes.index(measure.class_name) is None:
        absent = np.full(len(stats.slices), np.nan)
        return Estimate(absent, absent, absent, np.zeros(absent.shape, bool))
    all_classes = estimate(measure.metric, stats)
    value, low, high, withheld = (measure.pick(stats, np.asarray(array)) for array in all_classes)
    return Estimate(value, low, high, withheld > 0)


def causes(measure: Measure, stats: WindowStats, slice_rows: Sequence[int] = (0,)) -> list[str]:
    """Why the figures of some rows of `stats` are withheld, and what settles them."""
    column = stats.classes.index(measure.class_name)
    if measure.metric.per_class and column is None:
        return []
    index = (list(slice_rows), column) if measure.metric.per_class else list(slice_rows)
    return [doubt.message for doubt in reasons(measure.metric, stats, index)]


def rows(measure: Measure, stats: WindowStats, slice_rows: Any = (0,)) -> list[dict[str, Any]]:
    """The `value`, `interval` and `withheld` of some rows of `stats`, ready for JSON."""
    values, low, high, withheld = estimate_of(measure, stats)
    return [
        {
            "value": defined(values[row]),
            "interval": json_interval(low[row], high[row]),
            "withheld": bool(withheld[row]),
        }
        for row in slice_rows
    ]


def ranked(measure: Measure, stats: WindowStats, names: list[tuple[str, str]]) -> dict[str, Any]:
    """Rank the slices by how surely they are worse than the whole.

    The first row of `stats` is the whole, and `names` has the segment and value of each other row.
    The evidence is the log-likelihood ratio of a slice's own rate against the whole's, so one case
    that went wrong counts for little, however bad its figure. While the whole is withheld there is
    nothing to compare with, so the slices whose best possible value is the worst come first.
    """
    from scipy.special import rel_entr  # at the top, it would slow the service's start by a tenth

    measured = measure.of(stats)
    whole = measured.rate[0].clip(1e-9, 1 - 1e-9)
    divergence = rel_entr(measured.rate, whole) + rel_entr(1 - measured.rate, 1 - whole)
    evidence = np.sign(whole - measured.rate) * divergence * measured.trials
    values, low, high, withheld = estimate_of(measure, stats)
    sort_key = -evidence
    if withheld[0]:
        evidence = np.zeros(evidence.shape)
        higher_is_better = measure.metric.better == "higher"
        sort_key = np.fmax(high, values) if higher_is_better else -np.fmin(low, values)
    rows_with_cases = np.flatnonzero((measured.trials[1:] > 0) | withheld[1:]) + 1
    order = rows_with_cases[np.argsort(sort_key[rows_with_cases], kind="stable")][
        :MAX_RANKED
    ].tolist()
    # By Chernoff's bound, chance takes any of the slices this far at most 1 time in 20.
    enough_evidence = math.log(20 * max(1, len(rows_with_cases)))
    return {
        "whole": defined(measured.value[0]),
        "values": len(rows_with_cases),
        "causes": causes(measure, stats, order) if withheld[order].any() else [],
        "rows": [
            dict(zip(("segment", "name"), names[row - 1], strict=True))
            | figure
            | {"cases": int(measured.cases[row]), "worse": bool(evidence[row] > enough_evidence)}
            for row, figure in zip(order, rows(measure, stats, order), strict=True)
        ],
    }
