"""Rules that compare each version with a baseline version."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from monitor.alerts.result import RuleResult, slices_of, within
from monitor.config.sections.alerts import AlertConfig
from monitor.core.errors import quoted
from monitor.counting.counts.tiers import HOUR
from monitor.queries.analysis.measure import Measure
from monitor.queries.compare import counts_of
from monitor.queries.comparison.compare import compare
from monitor.queries.evening import both_evened
from monitor.queries.ranges import Range
from monitor.queries.snapshot import ModelSnapshot

# A comparison reads history, which is slow. So it is repeated only when the window has moved on by
# a bucket, or when a version's count of pairs or of errors has changed by this share of its pairs.
_CHANGE = 0.02


@dataclass(frozen=True)
class _CachedResults:
    results: list[RuleResult]
    sizes: list[tuple[float, float]]
    """The baseline's and the candidate's pairs and errors at the time."""
    due: float
    """When the window next moves on by a bucket."""


@dataclass
class VersionComparisons:
    """Evaluates `worse_than` rules, and caches each rule's last results for each version."""

    _last: dict[tuple[str, str, str], _CachedResults] = field(default_factory=dict)

    def read(self, rule: AlertConfig, model: ModelSnapshot, version: str) -> Iterator[RuleResult]:
        """Evaluate the rule on one version."""
        key, baseline = (model.name, rule.name, version), rule.worse_than or ""
        if baseline not in model.versions:
            problem = (
                f"Model {quoted(model.name)} has no version {quoted(baseline)} to compare with."
            )
            yield from (
                RuleResult(s.labels, problem=problem) for s in slices_of(rule, model, version)
            )
            return
        stats = (model.stats(name, rule.window or "").counted for name in (baseline, version))
        sizes = [(float(counted.pairs[0]), float(counted.fn.sum())) for counted in stats]
        step = model.config.windows[rule.window or ""].bucket or HOUR
        last, due = self._last.get(key), (math.floor(model.time / step) + 1) * step
        if last is None or last.due != due or _pairs_until_stale(last.sizes, sizes) < 0:
            self._last = {k: cached for k, cached in self._last.items() if cached.due > model.time}
            last = self._last[key] = _CachedResults(list(_judge(rule, model, version)), sizes, due)
        rows_until_stale = int(_pairs_until_stale(last.sizes, sizes))
        yield from (
            replace(result, rows_until_change=rows_until_stale, due=last.due)
            for result in last.results
        )


def _pairs_until_stale(then: list[tuple[float, float]], now: list[tuple[float, float]]) -> float:
    """How many more pairs may change before the cached comparison is stale. Negative if it is."""
    return min(
        _CHANGE * old[0] - max(abs(new[0] - old[0]), abs(new[1] - old[1]))
        for old, new in zip(then, now, strict=True)
    )


def _judge(rule: AlertConfig, model: ModelSnapshot, version: str) -> Iterator[RuleResult]:
    """Compare the version with the baseline over the rule's window, for each class."""
    window, metric = model.config.windows[rule.window or ""], rule.catalog_metric
    end = model.time - window.offset
    times = (
        (end - window.duration, end if window.offset else None) if window.duration else (None, None)
    )
    spans = Range(model, rule.worse_than or "", *times), Range(model, version, *times)
    both = counts_of(*spans, metric.scored, by_slice=False)
    for _, class_name, labels in slices_of(rule, model, version):
        measure = Measure.if_class_exists(metric, both[0].template_stats.classes, class_name)
        if measure is None:
            yield RuleResult(labels)
            continue
        comparison = compare(
            *both_evened(model, both, [measure]), measure, margin=rule.margin, anytime=True
        )
        overall = comparison.overall
        value, interval, cases = overall.difference, overall.interval, overall.cases
        if comparison.withheld:
            yield RuleResult(labels, cases=cases, problem=comparison.describe(), withheld=True)
            continue
        if value is None or interval is None or cases < (rule.min_support or 0):
            yield RuleResult(labels, value, cases=cases)
            continue
        floor, ceiling = rule.limits
        bad = interval[1] < floor or interval[0] > ceiling
        yield RuleResult(
            labels, value, True, bad, within(rule, value), cases, comparison=comparison
        )
