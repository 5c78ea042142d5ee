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

# A comparison reads history, so it is made again only once the window has moved on a bucket, or a
# version's pairs or errors have changed by this share of its pairs.
_CHANGE = 0.02


@dataclass(frozen=True)
class _CachedResults:
    results: list[RuleResult]
    sizes: list[tuple[float, float]]
    """The baseline's and the candidate's pairs and errors at the time."""
    due: float


@dataclass
class VersionComparisons:
    """Evaluates `worse_than` rules, and keeps each one's last results."""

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
        sizes = [(float(own.pairs[0]), float(own.fn.sum())) for own in stats]
        step = model.config.windows[rule.window or ""].bucket or HOUR
        last, due = self._last.get(key), (math.floor(model.time / step) + 1) * step
        if last is None or last.due != due or _room(last.sizes, sizes) < 0:
            self._last = {k: own for k, own in self._last.items() if own.due > model.time}
            last = self._last[key] = _CachedResults(list(_judge(rule, model, version)), sizes, due)
        slack = int(_room(last.sizes, sizes))
        yield from (replace(result, slack=slack, due=last.due) for result in last.results)


def _room(then: list[tuple[float, float]], now: list[tuple[float, float]]) -> float:
    """How many more pairs may change before a new comparison is called for."""
    return min(
        _CHANGE * old[0] - max(abs(new[0] - old[0]), abs(new[1] - old[1]))
        for old, new in zip(then, now, strict=True)
    )


def _judge(rule: AlertConfig, model: ModelSnapshot, version: str) -> Iterator[RuleResult]:
    spec, metric = model.config.windows[rule.window or ""], rule.measured
    end = model.time - spec.offset
    times = (end - spec.duration, end if spec.offset else None) if spec.duration else (None, None)
    spans = Range(model, rule.worse_than or "", *times), Range(model, version, *times)
    both = counts_of(*spans, metric.scored, by_slice=False)
    for _, name, labels in slices_of(rule, model, version):
        if metric.per_class and name not in both[0].like.classes.names:
            yield RuleResult(labels)
            continue
        measure = Measure.for_class(metric, both[0].like.classes, name)
        found = compare(
            *both_evened(model, both, [measure]), measure, margin=rule.margin, anytime=True
        )
        overall = found.overall
        value, interval, cases = overall.difference, overall.interval, overall.cases
        if found.withheld:
            yield RuleResult(labels, cases=cases, problem=found.describe(), withheld=True)
            continue
        if value is None or interval is None or cases < (rule.min_support or 0):
            yield RuleResult(labels, value, cases=cases)
            continue
        floor, ceiling = rule.limits
        bad = interval[1] < floor or interval[0] > ceiling
        yield RuleResult(labels, value, True, bad, within(rule, value), cases, comparison=found)
