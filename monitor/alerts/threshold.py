"""Rules that compare a window's figure with a limit, or with another window's figure."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from monitor.alerts.result import RuleResult, classes_of, slices_of, within
from monitor.config.alerts import AlertConfig
from monitor.metrics import counted
from monitor.metrics.margins import Floats
from monitor.metrics.window_stats import WindowStats
from monitor.snapshot import ModelSnapshot

# One row moves a proportion of n cases by at most 1/n, and F1 by twice that. The ends of their
# Wilson intervals move up to twice as far again. Neither holds for a weighted row, for a mean
# over classes, one of which may be rare, or for any average of multilabel rows.
_MAX_MOVE, _MAX_INTERVAL_MOVE = 2, 4
_PROPORTIONS = {
    metric.key
    for metric in counted.METRICS
    if metric.interval and metric.average in (None, "micro")
} - {"balanced_accuracy"}


class Figure(NamedTuple):
    """A metric on one slice. `low` and `high` are its interval's if the rule asks for that."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    cases: float = 0


def figures(rule: AlertConfig, stats: WindowStats, classes: Sequence[str | None]) -> list[Figure]:
    """The rule's metric for each of some classes, within each slice of the stats."""
    return [Figure(*row) for row in figure_rows(rule, stats, classes).tolist()]


def figure_rows(rule: AlertConfig, stats: WindowStats, classes: Sequence[str | None]) -> Floats:
    """The same as the rows of an array."""
    metric = rule.measured
    value = metric.formula(stats)
    low, high = metric.interval(stats) if rule.confidence and metric.interval else (value, value)
    found = np.stack([value, low, high, metric.support(stats)], axis=-1)
    if metric.per_class:
        columns = {name: column for column, name in enumerate(stats.classes.names)}
        if classes[0] not in columns:
            return np.tile(Figure(), (len(found), 1))
        found = found[:, [columns[name or ""] for name in classes]].reshape(-1, 4)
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
    for own, *found in zip(slices, *windows, strict=True):
        yield _evaluate(rule, own.labels, found, proportion)


def on_volume(rule: AlertConfig) -> bool:
    """Whether a rule's metric counts traffic, so that zero is a figure like any other."""
    return rule.measured.unit == "count" and rule.measured.better == "neither"


def verdict(rule: AlertConfig, found: Sequence[Figure]) -> tuple[Any, Any, Any, Figure]:
    """`enough`, `bad`, `recovered` and the figure that meets the limits, from numbers or arrays."""
    enough: Any = True
    for own in found:
        enough = enough & (own.cases >= _min_cases(rule)) & ~np.isnan(own.value)
    compared = now = found[0]
    if rule.compared_with:
        usual = found[1]
        gap = np.maximum(now.low - usual.high, usual.low - now.high)
        compared = now._replace(value=abs(now.value - usual.value), low=gap)
    floor, ceiling = rule.limits
    bad = (compared.high < floor) | (compared.low > ceiling)
    # Recovery goes by the figure, not its interval, which widens when the data merely thins out.
    return enough, enough & bad, enough & within(rule, compared.value), compared


def _min_cases(rule: AlertConfig) -> int:
    return int(not on_volume(rule)) if rule.min_support is None else rule.min_support


def _evaluate(
    rule: AlertConfig, labels: dict[str, str], found: Sequence[Figure], proportion: bool
) -> RuleResult:
    enough, bad, recovered, (compared, low, high, cases) = verdict(rule, found)
    value, min_cases = found[0].value, _min_cases(rule)
    fewest = min(figure.cases for figure in found)
    if not enough:
        slack = max(0, int(min_cases - fewest) - 1) * proportion
        return RuleResult(
            labels, None if math.isnan(value) else value, cases=int(cases), slack=slack
        )
    floor, ceiling = rule.limits
    resolve_at = math.inf if rule.resolve_at is None else rule.resolve_at
    margin = min(abs(compared - limit) for limit in (floor, ceiling, resolve_at))
    margin = min(margin, abs(high - floor), abs(low - ceiling))
    max_move = (_MAX_INTERVAL_MOVE if rule.confidence else _MAX_MOVE) * len(found)
    rows = min(fewest * margin / (max_move + margin) - 1, fewest - min_cases)
    slack = max(0, int(rows)) if proportion else 0
    usual = found[1].value if rule.compared_with else None
    return RuleResult(labels, value, True, bool(bad), bool(recovered), int(cases), usual, slack)
