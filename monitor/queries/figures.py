"""The report: one slice of one window, the same in Python, JSON and every view."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from monitor.counting.aggregators.windows import Contents
from monitor.metrics import thresholds
from monitor.metrics.catalog import AVERAGES, CATALOG
from monitor.metrics.formulas import estimated, top_k
from monitor.metrics.goals import Goals
from monitor.metrics.json_numbers import json_interval, json_list, json_value
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import WindowStats
from monitor.metrics.withholding import estimate
from monitor.queries.warnings import warnings_of
from monitor.queries.warnings.scope import Scope

_CURVE_FIGURES = {"precision", "recall", "roc_auc"}


@dataclass(frozen=True, repr=False)
class Report:
    """Every figure of a confusion matrix. An undefined one is None."""

    _figures: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data, ready for JSON."""
        # A copy, in a small fraction of the time that `deepcopy` takes.
        return dict(pickle.loads(pickle.dumps(self._figures)))

    def __repr__(self) -> str:
        shown = (f"{key}={self._figures[key]!r}" for key in ("pairs", "classes", "accuracy"))
        return f"Report({', '.join(shown)})"


def figures(
    stats: WindowStats, goals: Goals | None = None, scope: Scope | None = None
) -> dict[str, Any]:
    """The report on the first slice of `stats`. `goals` steer the threshold advice.

    `scope` says which model and window they come from, for the warnings that need to know.
    """
    names = stats.classes.names
    result: dict[str, Any] = {
        "warnings": warnings_of(scope or Scope(stats)),
        "classes": list(names),
        "positive": stats.classes.positive,
        "matrix": None if stats.multilabel else stats.matrix().tolist(),
        "adjusted_by": stats.adjusted_by,
        "adjusted_matrix": _adjusted_matrix(stats),
        "per_class": {name: {} for name in names},
        **{average: {} for average in AVERAGES},
    }
    for metric in CATALOG:
        columns = (array[:1].ravel().tolist() for array in estimate(metric, stats))
        rows = zip(sections(result, metric), *columns, strict=True)
        for section, value, low, high, withheld in rows:
            section[metric.name] = json_value(metric, value)
            if metric.interval or withheld:
                section[f"{metric.name}_interval"] = json_interval(low, high)
            if withheld:
                section.setdefault("withheld", []).append(metric.name)
    for metric in scope.top_k if scope else ():
        _add_top_k(result, metric, stats)
    result["estimated"] = estimated.estimate_basis(stats)
    if curves_withheld(result):
        stats = replace(stats, source=Contents(()))
    for name, curve in thresholds.class_curves(stats).items():
        result["per_class"][name]["curve"] = curve
    return result | thresholds.figures(stats, goals or Goals())


def _add_top_k(report: dict[str, Any], metric: Metric, stats: WindowStats) -> None:
    """Add top-k accuracy for one k. The figure and its interval are each a mapping by k."""
    value, low, high, withheld = (array[0].item() for array in estimate(metric, stats))
    report.setdefault(top_k.NAME, {})[str(metric.k)] = json_value(metric, value)
    report.setdefault(f"{top_k.NAME}_interval", {})[str(metric.k)] = json_interval(low, high)
    if withheld and top_k.NAME not in report.setdefault("withheld", []):
        report["withheld"].append(top_k.NAME)


def top_k_figures(report: Mapping[str, Any]) -> dict[str, Any]:
    """A report's top-k accuracies in the form of its other figures, with names as rules have."""
    section: dict[str, Any] = {"withheld": []}
    for k, value in report.get(top_k.NAME, {}).items():
        name, ends = f"top_{k}_accuracy", report[f"{top_k.NAME}_interval"][k]
        section |= {name: value, f"{name}_interval": ends}
        section["withheld"] += [name] * (value is None and ends is not None)
    return section


def curves_withheld(report: Mapping[str, Any]) -> bool:
    """Whether a report withholds its curves, thresholds and advice, if it has scores for any.

    They are recall and precision at other thresholds, so they are withheld when those are.
    """
    classes = report["per_class"].values()
    withheld = {name for figures in classes for name in figures.get("withheld", ())}
    return bool(withheld & _CURVE_FIGURES)


def sections(report: dict[str, Any], metric: Metric) -> list[dict[str, Any]]:
    """The dictionaries in a report that hold a metric: one for each class, or else only one."""
    if metric.per_class:
        return list(report["per_class"].values())
    return [report[metric.average] if metric.average else report]


def _adjusted_matrix(stats: WindowStats) -> list[list[float | None]] | None:
    if stats.multilabel or not stats.adjusted_by:
        return None
    return list(map(json_list, stats.adjusted_matrix()))
