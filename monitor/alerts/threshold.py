"""Rules that compare a window's figure with a limit, or with another window's figure."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from monitor.alerts.result import RuleResult, classes_of, slices_of, withheld_text, within
from monitor.config.sections.alerts import AlertConfig
from monitor.metrics.formulas import counted
from monitor.metrics.margins import Floats
from monitor.metrics.window_stats import Doubt, WindowStats
from monitor.metrics.withholding import doubts_about, estimate, reasons
from monitor.queries.snapshot import ModelSnapshot

# One row moves a proportion of n cases by at most 1/n, and F1 by twice that. The ends of their
# Wilson intervals move up to twice as far again. Neither holds for a weighted row, for a mean
# over classes, one of which may be rare, or for any average of multilabel rows.
_MAX_MOVE, _MAX_INTERVAL_MOVE = 2, 4
_PROPORTIONS = {
    metric.key
    for metric in counted.METRICS
    if metric.interval and metric.average in (None, "micro")
} - {"balanced_accuracy"}


FEW_CASES = 30
"""With fewer, and no `min_support`, a rule fires only if the whole interval is past its limit."""


class Figure(NamedTuple):
    """A metric on one slice."""

    value: float = math.nan
    """NaN if it is withheld."""
    low: float = math.nan
    high: float = math.nan
    """What must all be past a limit for the rule to fire: the value, its interval or its range."""
    cases: float = 0
    withheld: float = False


def figures(rule: AlertConfig, stats: WindowStats, classes: Sequence[str | None]) -> list[Figure]:
    """The rule's metric for each of some classes, within each slice of the stats."""
    return [Figure(*row) for row in figure_rows(rule, stats, classes).tolist()]


def figure_rows(rule: AlertConfig, stats: WindowStats, classes: Sequence[str | None]) -> Floats:
    """The same as the rows of an array."""
    metric = rule.measured
    cases, wide = metric.support(stats), np.array(rule.confidence)
    if rule.min_support is None:
        wide = wide | (cases < FEW_CASES)
    if stats.doubts or (metric.interval and wide.any()):
        value, low, high, withheld = estimate(metric, stats)
        wide = withheld | (wide & ~np.isnan(low + high))
        low, high = np.where(wide, low, value), np.where(wide, high, value)
    else:
        value = low = high = metric.formula(stats)
        withheld = np.zeros(value.shape, bool)
    found = np.stack([value, low, high, cases, withheld], axis=-1)
    if metric.per_class:
        columns = {name: column for column, name in enumerate(stats.classes.names)}
        if classes[0] not in columns:
            return np.tile(Figure(), (len(found), 1))
        found = found[:, [columns[name or ""] for name in classes]].reshape(-1, len(Figure._fields))
    return found


def read(rule: AlertConfig, model: ModelSnapshot, version: str) -> Iterator[RuleResult]:
    """Evaluate the rule on each slice of one version."""
    slices = slices_of(rule, model, version)
    if not (codes := list(dict.fromkeys(own.code for own in slices if own.code is not None))):
        yield from (RuleResult(own.labels) for own in slices)
        return
    stats = [model.stats(version, w, codes) for w in (rule.window, rule.compared_with) if w]
    windows = [figures(rule, own, classes_of(rule, model)) for own in stats]
    proportion = rule.measured.key in _PROPORTIONS and not any(own.adjusted_by for own in stats)
    proportion &= not (model.config.multilabel and rule.measured.average)
    drifts = any("delay" in own.adjusted_by or doubts_about(rule.measured, own) for own in stats)
    causes = cache(lambda: [doubt for each in stats for doubt in reasons(rule.measured, each)])
    for own, *found in zip(slices, *windows, strict=True):
        result = _evaluate(rule, own.labels, found, proportion)
        if any(figure.withheld for figure in found):
            result = _as_withheld(rule, result, found, causes)
        yield replace(result, drifts=True) if drifts else result


def on_volume(rule: AlertConfig) -> bool:
    """Whether a rule's metric counts traffic, so that zero is a figure like any other."""
    return rule.measured.unit == "count" and rule.measured.better == "neither"


def verdict(rule: AlertConfig, found: Sequence[Figure]) -> tuple[Any, Any, Any, Figure]:
    """`enough`, `bad`, `recovered` and the figure that meets the limits, from numbers or arrays."""
    enough: Any = True
    for figure in found:
        enough = enough & (figure.cases >= _min_cases(rule)) & ~np.isnan(figure.low)
    compared, (least, most) = found[0], _possible(found[0])
    if rule.compared_with:
        now, usual = found
        gap = np.maximum(now.low - usual.high, usual.low - now.high)
        compared = now._replace(value=abs(now.value - usual.value), low=gap)
        usual_least, usual_most = _possible(usual)
        least = most = np.maximum(most - usual_least, usual_most - least)
    floor, ceiling = rule.limits
    bad = (compared.high < floor) | (compared.low > ceiling)
    # `confidence` asks that a figure past the limit be `ok` until its interval is past it too.
    known = ~np.isnan(compared.value)
    enough = enough & (bad | ((floor <= least) & (most <= ceiling)) | (known & rule.confidence))
    # Recovery goes by the figure, not its interval, which widens when the data merely thins out.
    return enough, enough & bad, enough & within(rule, least) & within(rule, most), compared


def _possible(figure: Figure) -> tuple[Any, Any]:
    """The least and the most that a figure is: its value twice, unless it is withheld."""
    low, high = (np.where(figure.withheld, end, figure.value) for end in (figure.low, figure.high))
    return low, high


def _as_withheld(
    rule: AlertConfig,
    result: RuleResult,
    found: Sequence[Figure],
    causes: Callable[[], Sequence[Doubt]],
) -> RuleResult:
    range_ = (found[0].low, found[0].high) if found[0].withheld else None
    if result.enough:
        return replace(result, range=range_)
    has_cases = all(figure.cases >= (rule.min_support or 0) for figure in found)
    problem = withheld_text(causes(), range_)
    return replace(result, range=range_, problem=problem, withheld=has_cases)


def _min_cases(rule: AlertConfig) -> int:
    return int(not on_volume(rule)) if rule.min_support is None else rule.min_support


def _evaluate(
    rule: AlertConfig, labels: dict[str, str], found: Sequence[Figure], proportion: bool
) -> RuleResult:
    enough, bad, recovered, (compared, low, high, cases, _) = verdict(rule, found)
    value, min_cases = None if math.isnan(found[0].value) else found[0].value, _min_cases(rule)
    fewest = min(figure.cases for figure in found)
    if not enough:
        slack = max(0, int(min_cases - fewest) - 1) * proportion
        return RuleResult(labels, value, cases=int(cases), slack=slack)
    if math.isnan(compared):
        return RuleResult(labels, value, True, bool(bad), bool(recovered), int(cases))
    floor, ceiling = rule.limits
    resolve_at = math.inf if rule.resolve_at is None else rule.resolve_at
    margin = min(abs(compared - limit) for limit in (floor, ceiling, resolve_at))
    margin = min(margin, abs(high - floor), abs(low - ceiling))
    max_move = (_MAX_INTERVAL_MOVE if rule.confidence else _MAX_MOVE) * len(found)
    steady_from = FEW_CASES if rule.min_support is None else min_cases
    rows = min(fewest * margin / (max_move + margin) - 1, fewest - steady_from)
    slack = max(0, int(rows)) if proportion else 0
    usual = found[1].value if rule.compared_with else None
    return RuleResult(labels, value, True, bool(bad), bool(recovered), int(cases), usual, slack)
