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
"""With fewer cases, and no `min_support`, the whole interval must be past the limit to fire."""


class Figure(NamedTuple):
    """A metric on one slice."""

    value: float = math.nan
    """NaN if it is withheld."""
    low: float = math.nan
    high: float = math.nan
    """The rule fires only if all from `low` to `high` is past its limit.

    They are the value itself, or the ends of its interval, or of its range if it is withheld.
    """
    cases: float = 0
    withheld: float = False


class Verdict(NamedTuple):
    """A rule's verdict, as in `RuleResult`. From arrays of figures, each field is an array."""

    enough: Any
    bad: Any
    recovered: Any
    compared: Figure
    """What is compared with the limits: the figure or, for `shifts_by`, the size of its shift."""


def figures(rule: AlertConfig, stats: WindowStats, classes: Sequence[str | None]) -> list[Figure]:
    """The rule's metric for each of some classes, within each slice of the stats."""
    return [Figure(*row) for row in figure_rows(rule, stats, classes).tolist()]


def figure_rows(rule: AlertConfig, stats: WindowStats, classes: Sequence[str | None]) -> Floats:
    """The same as `figures`, as an array with a row for each and a column for each field."""
    metric = rule.catalog_metric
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
    codes = list(dict.fromkeys(code for code, _, _ in slices if code is not None))
    if not codes:
        yield from (RuleResult(rule_slice.labels) for rule_slice in slices)
        return
    metric, names = rule.catalog_metric, filter(None, (rule.window, rule.compared_with))
    windows = [model.stats(version, name, codes) for name in names]
    by_window = [figures(rule, stats, classes_of(rule, model)) for stats in windows]
    proportion = metric.key in _PROPORTIONS and not any(stats.adjusted_by for stats in windows)
    proportion &= not (model.config.multilabel and metric.average)
    drifts = any("delay" in stats.adjusted_by or doubts_about(metric, stats) for stats in windows)
    causes = cache(lambda: [doubt for stats in windows for doubt in reasons(metric, stats)])
    for rule_slice, *found in zip(slices, *by_window, strict=True):
        result = _evaluate(rule, rule_slice.labels, found, proportion)
        if any(figure.withheld for figure in found):
            result = _as_withheld(rule, result, found, causes)
        yield replace(result, drifts=True) if drifts else result


def on_volume(rule: AlertConfig) -> bool:
    """Whether a rule's metric counts traffic, so that zero is a figure like any other."""
    return rule.catalog_metric.unit == "count" and rule.catalog_metric.better == "neither"


def verdict(rule: AlertConfig, found: Sequence[Figure]) -> Verdict:
    """Judge the figure of the rule's window, followed by that of `compared_with` if it has one."""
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
    recovered = enough & within(rule, least) & within(rule, most)
    return Verdict(enough, enough & bad, recovered, compared)


def _possible(figure: Figure) -> tuple[Any, Any]:
    """The least and the most that a figure may be. Both are its value, unless it is withheld."""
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
    """One slice's result. Only for a plain `proportion` is it known how far a row can move it."""
    enough, bad, recovered, compared = verdict(rule, found)
    value, cases = None if math.isnan(found[0].value) else found[0].value, int(compared.cases)
    fewest = min(figure.cases for figure in found)
    if not enough:
        rows_until_change = max(0, int(_min_cases(rule) - fewest) - 1) * proportion
        return RuleResult(labels, value, cases=cases, rows_until_change=rows_until_change)
    judged = labels, value, True, bool(bad), bool(recovered), cases
    if math.isnan(compared.value):
        return RuleResult(*judged)
    usual = found[1].value if rule.compared_with else None
    rows_until_change = _rows_until_change(rule, compared, fewest, len(found)) if proportion else 0
    return RuleResult(*judged, usual, rows_until_change)


def _rows_until_change(rule: AlertConfig, compared: Figure, cases: float, windows: int) -> int:
    """How many rows may enter or leave before a proportion could reach one of the rule's limits."""
    floor, ceiling = rule.limits
    resolve_at = math.inf if rule.resolve_at is None else rule.resolve_at
    margin = min(abs(compared.value - limit) for limit in (floor, ceiling, resolve_at))
    margin = min(margin, abs(compared.high - floor), abs(compared.low - ceiling))
    max_move = (_MAX_INTERVAL_MOVE if rule.confidence else _MAX_MOVE) * windows
    steady_from = FEW_CASES if rule.min_support is None else rule.min_support
    return max(0, int(min(cases * margin / (max_move + margin) - 1, cases - steady_from)))
