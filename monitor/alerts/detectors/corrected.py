"""Sequential rules on outcomes that cannot be taken as they come.

A detector that takes outcomes in the order of arrival sees the quick ones of today beside the slow
ones of last month, and knows only one review rate for each class. Where that would mislead it, the
test is run afresh over the version's history, by prediction time, with each bucket corrected.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from monitor.alerts.detectors import sequential, trials
from monitor.alerts.detectors.detector import Detector
from monitor.alerts.result import RuleResult, RuleSlice, classes_of, slices_of, withheld_text
from monitor.config.sections.alerts import AlertConfig
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import cells
from monitor.counting.counts.tiers import DAY, HOUR, MINUTE
from monitor.events.vocabulary import OVERALL
from monitor.metrics.intervals import moments
from monitor.metrics.margins import Floats, Margins, ratio
from monitor.metrics.window_stats import WindowStats
from monitor.metrics.withholding import estimate, reasons
from monitor.queries.analysis.measure import Measure
from monitor.queries.evening import Evened, evened, lasting_doubts
from monitor.queries.explain import narrowed
from monitor.queries.ranges import Range
from monitor.queries.snapshot import ModelSnapshot

# How many buckets of each width are read, from the present back. Many detectors share fewer.
_BUCKETS = {MINUTE: 30, 10 * MINUTE: 18, HOUR: 24, 6 * HOUR: 28, DAY: 150}
_MAX_STEPS, _MIN_BUCKETS = 2000, 20
# The test is run again once this share of the longest delay has passed, or of the pairs has come.
_REFRESH, _MORE_PAIRS = 0.01, 0.002
# Each run may put an alarm a little earlier or later, so an alert ends only well short of one.
_RECOVERED_BELOW = 0.5
_NO_HISTORY = (
    "This rule cannot judge: some outcomes come later than others, or are reviewed more often, and "
    "a detector corrects for that from history. Remove `history: false`."
)


class _Run(NamedTuple):
    results: list[RuleResult] | None
    pairs: float
    due: float


@dataclass
class CorrectedDetectors:
    """Evaluates sequential rules, and keeps the last results of those that it ran afresh."""

    _last: dict[tuple[str, str, str], _Run] = field(default_factory=dict)

    def read(self, rule: AlertConfig, model: ModelSnapshot, version: str) -> Iterator[RuleResult]:
        """Judge each slice and class of one version."""
        results = self._afresh(rule, model, version) or sequential.read(rule, model, version)
        return _unless_withheld(rule, model, version, list(results))

    def _afresh(
        self, rule: AlertConfig, model: ModelSnapshot, version: str
    ) -> list[RuleResult] | None:
        found = model.corrections(version)
        longest = found.arrived.curves.settled_after if found.arrived else 0
        window = model.config.windows.get(rule.window or "")
        offset = window.offset if window else 0
        if longest < max(MINUTE, offset) and not found.is_stratified:
            return None
        if not model.config.history:
            slices = slices_of(rule, model, version)
            return [RuleResult(own.labels, problem=_NO_HISTORY, withheld=True) for own in slices]
        key, pairs = (model.name, rule.name, version), float(found.ever.pairs[0])
        last = self._last.get(key)
        if not last or last.due <= model.time or abs(pairs - last.pairs) > _MORE_PAIRS * pairs:
            self._last = {k: own for k, own in self._last.items() if own.due > model.time}
            due = model.time + min(HOUR, max(MINUTE / 6, _REFRESH * longest))
            last = self._last[key] = _Run(_run(rule, model, version, offset), pairs, due)
        return last.results


def _measure(rule: AlertConfig, stats: WindowStats, name: str | None) -> Measure | None:
    if rule.measured.per_class and name not in stats.classes.names:
        return None
    return Measure.for_class(rule.measured, stats.classes, name)


def _unless_withheld(
    rule: AlertConfig, model: ModelSnapshot, version: str, results: Sequence[RuleResult]
) -> Iterator[RuleResult]:
    """A detector cannot judge a figure that is withheld, unless a floor is outside its range."""
    like, metric = model.empty_stats(version), rule.measured
    measures = filter(None, (_measure(rule, like, name) for name in classes_of(rule, model)))
    ever = model.lifetime(version)
    lasting = lasting_doubts(model, version, list(measures)) if ever.doubts else []
    stats = model.stats(version, rule.window) if rule.window and not lasting else ever
    if doubts := tuple(own for own in stats.doubts if own.is_general or lasting):
        stats = stats.with_same_cells(doubts=doubts)
        _, low, high, withheld = estimate(metric, stats)
    for result in results:
        column = stats.classes.index(result.slice.get("class"))
        where = (0, column) if metric.per_class else (0,)
        if not doubts or None in where or not withheld[where]:
            yield result
            continue
        ends, floor = (float(low[where]), float(high[where])), rule.falls_below
        if isinstance(floor, float) and not rule.segment and not ends[0] < floor <= ends[1]:
            bad, cases = ends[1] < floor, int(metric.support(stats)[where])
            known = RuleResult(result.slice, None, True, bad, not bad, cases)
            yield replace(known, floor=floor, range=ends, drifts=True)
            continue
        problem = withheld_text(reasons(metric, stats, where), ends)
        yield RuleResult(result.slice, problem=problem, withheld=True, range=ends, drifts=True)


def _run(
    rule: AlertConfig, model: ModelSnapshot, version: str, offset: float
) -> list[RuleResult] | None:
    """None if no bucket needs a correction."""
    span, slices = Range(model, version, None, model.time - offset), slices_of(rule, model, version)
    edges = _edges(span, max(_MIN_BUCKETS, _MAX_STEPS // len(slices)))
    buckets = span.buckets(edges, scores=False, code=None if rule.segment else OVERALL)
    buckets = [own for own in buckets if len(own.counts)]
    like, by_class = model.empty_stats(version), {}
    for name in classes_of(rule, model):
        if measure := _measure(rule, like, name):
            by_class[name] = evened(model, version, buckets, [measure])
    if not any(own.is_weighted for own in by_class.values()):
        return None
    return [_result(rule, model, own, by_class.get(own.class_)) for own in slices]


def _edges(span: Range, most: int) -> list[int]:
    edges = {span.end}
    for width, count in _BUCKETS.items():
        start = max(span.start, span.history.tiers.floor(span.end - count * width, DAY))
        recent = span.edges(start, span.end, width)
        edges.update(recent[-count - 1 :])
    ordered = sorted(edges)
    return [ordered[0], *ordered[: 0 : -math.ceil(len(ordered) / most)][::-1]]


def _result(
    rule: AlertConfig, model: ModelSnapshot, own: RuleSlice, found: Evened | None
) -> RuleResult:
    if found is None or own.code is None or not found.buckets:
        return RuleResult(own.labels, drifts=True)
    counts = cells.side_by_side([narrowed(bucket.counts, own.code) for bucket in found.buckets])
    rows = range(len(found.buckets))
    stats = replace(found.like, source=Contents((counts,)), slices=rows, doubts=())
    column = stats.classes.index(own.class_)
    cases = _sides(rule, stats.counted.margins, column)
    sums = _sides(rule, moments(stats), column)
    weights = np.vstack([sums[..., 0], np.nan_to_num(ratio(sums[..., 1], sums[..., 0]))]).T
    detector = Detector(rule, None, takes_buckets=True)
    for (successes, failures), own_weights in zip(cases.T.astype(int), weights, strict=True):
        if successes + failures <= 0 or (total := own_weights[:2].sum()) <= 0:
            continue
        if not rule.detector:
            detector.feed(trials.bucket(failures, successes + failures, own_weights.tolist()))
        elif count := round(total**2 / (own_weights[:2] @ own_weights[2:])):
            # River's detectors take no weights, so they get as many trials as are worth the same.
            detector.feed(trials.bucket(round(count * own_weights[1] / total), count))
    detector.state.unreported = False
    result = sequential.result_of(detector)
    recovered = result.recovered and (result.evidence or 0) < _RECOVERED_BELOW
    return replace(result, slice=own.labels, recovered=recovered, drifts=True)


def _sides(rule: AlertConfig, own: Margins, column: int | None) -> Floats:
    """The successes and the failures among the rule's trials, from margins by row and class."""
    if column is None:
        return np.array([own.tp.sum(axis=1), own.fn.sum(axis=1)])
    tp, fp, fn, tn = (each[:, column] for each in own)
    sides = {
        "recall": (tp, fn),
        "precision": (tp, fp),
        "f1": (tp, fp + fn),
        "specificity": (tn, fp),
    }
    return np.array(sides.get(rule.measured.name, (tp + tn, fp + fn)))
