"""Evaluates sequential rules, correcting for delayed or selectively reviewed outcomes if needed.

The live detectors take outcomes in their order of arrival. So they see today's quick outcomes
beside last month's slow ones, and they know only one review rate for each predicted class. Where
that would mislead them, a new detector is run over the version's history instead. It takes buckets
in order of prediction time, each of them corrected for delay and for review rates.
"""

import math
from bisect import bisect_left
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
from monitor.metrics.withholding import estimate, reasons
from monitor.queries.analysis.measure import Measure
from monitor.queries.evening import Evened, evened, lasting_doubts
from monitor.queries.explain import narrowed
from monitor.queries.ranges import Range
from monitor.queries.snapshot import ModelSnapshot

# How many buckets of each width are read, going back from the present.
_BUCKETS = {MINUTE: 30, 10 * MINUTE: 18, HOUR: 24, 6 * HOUR: 28, DAY: 150}
# The history is tested again once this share of the longest outcome delay has passed...
_REFRESH = 0.01
# ...or once the number of pairs has changed by this share.
_MORE_PAIRS = 0.002
# Each run may put an alarm a little earlier or later than the last run did. So that an alert does
# not flap, it resolves only when the progress towards an alarm is below this.
_RECOVERED_BELOW = 0.5
_NO_HISTORY = (
    "This rule cannot judge: some outcomes come later than others, or are reviewed more often, and "
    "a detector corrects for that from history. Remove `history: false`."
)


class _CachedRun(NamedTuple):
    """The results of a run over history, the number of pairs then, and when to run again."""

    results: list[RuleResult] | None
    pairs: float
    due: float


@dataclass
class CorrectedDetectors:
    """Evaluates sequential rules, and caches the results of those that it runs over history."""

    min_interval: float = 0
    """In a long replay, for how many seconds a run's results are kept whatever has changed."""
    _last: dict[tuple[str, str, str], _CachedRun] = field(default_factory=dict)

    def read(self, rule: AlertConfig, model: ModelSnapshot, version: str) -> Iterator[RuleResult]:
        """Judge each slice and class of one version."""
        results = self._from_history(rule, model, version) or sequential.read(rule, model, version)
        return _unless_withheld(rule, model, version, list(results))

    def _from_history(
        self, rule: AlertConfig, model: ModelSnapshot, version: str
    ) -> list[RuleResult] | None:
        """The corrected results, or None if the live detectors need no correction."""
        corrections = model.corrections(version)
        longest_delay = corrections.arrived.curves.settled_after if corrections.arrived else 0
        offset = sequential.window_offset(rule, model.config)
        if longest_delay < max(MINUTE, offset) and not corrections.is_stratified:
            return None
        if not model.config.history:
            slices = slices_of(rule, model, version)
            return [RuleResult(s.labels, problem=_NO_HISTORY, withheld=True) for s in slices]
        key, pairs = (model.name, rule.name, version), float(corrections.lifetime_stats.pairs[0])
        last = self._last.get(key)
        has_grown = last and abs(pairs - last.pairs) > _MORE_PAIRS * pairs and not self.min_interval
        if not last or last.due <= model.time or has_grown:
            self._last = {k: run for k, run in self._last.items() if run.due > model.time}
            interval = min(HOUR, max(MINUTE / 6, _REFRESH * longest_delay))
            due = model.time + max(interval, self.min_interval)
            last = self._last[key] = _CachedRun(
                _test_history(rule, model, version, offset), pairs, due
            )
        return last.results


def _measures(rule: AlertConfig, model: ModelSnapshot, version: str) -> dict[str | None, Measure]:
    """The rule's measure for each of its classes that has been seen, by the name of the class."""
    classes = model.empty_stats(version).classes
    return {
        name: measure
        for name in classes_of(rule, model)
        if (measure := Measure.if_class_exists(rule.catalog_metric, classes, name))
    }


def _unless_withheld(
    rule: AlertConfig, model: ModelSnapshot, version: str, results: Sequence[RuleResult]
) -> Iterator[RuleResult]:
    """Pass the results on, but replace those whose figure is withheld.

    A figure is withheld when the data only narrows it to a range. A detector cannot judge it then.
    The exception is a rule with a fixed floor outside that range, for which the verdict is the same
    wherever in the range the figure lies.
    """
    metric, lifetime = rule.catalog_metric, model.lifetime(version)
    lasting = []
    if lifetime.doubts:
        lasting = lasting_doubts(model, version, list(_measures(rule, model, version).values()))
    stats = model.stats(version, rule.window) if rule.window and not lasting else lifetime
    if doubts := tuple(doubt for doubt in stats.doubts if doubt.is_general or lasting):
        stats = stats.with_same_cells(doubts=doubts)
        _, low, high, withheld = estimate(metric, stats)
    for result in results:
        column = stats.classes.index(result.slice.get("class"))
        index = (0, column) if metric.per_class else (0,)
        if not doubts or None in index or not withheld[index]:
            yield result
            continue
        bounds, floor = (float(low[index]), float(high[index])), rule.falls_below
        if isinstance(floor, float) and not rule.segment and not bounds[0] < floor <= bounds[1]:
            bad, cases = bounds[1] < floor, int(metric.support(stats)[index])
            known = RuleResult(result.slice, None, True, bad, not bad, cases)
            yield replace(known, floor=floor, range=bounds, drifts=True)
            continue
        problem = withheld_text(reasons(metric, stats, index), bounds)
        yield RuleResult(result.slice, problem=problem, withheld=True, range=bounds, drifts=True)


def _test_history(
    rule: AlertConfig, model: ModelSnapshot, version: str, offset: float
) -> list[RuleResult] | None:
    """Run a new detector over the corrected history of each slice and class.

    Returns None if no bucket needs a correction.
    """
    span, slices = Range(model, version, None, model.time - offset), slices_of(rule, model, version)
    edges = _bucket_edges(span, sequential.max_past_buckets(len(slices)))
    buckets = span.buckets(edges, scores=False, code=None if rule.segment else OVERALL)
    starts = [start for start, bucket in zip(edges, buckets, strict=False) if len(bucket.counts)]
    buckets = [bucket for bucket in buckets if len(bucket.counts)]
    by_class = {
        name: evened(model, version, buckets, [measure])
        for name, measure in _measures(rule, model, version).items()
    }
    if not any(corrected.is_weighted for corrected in by_class.values()):
        return None
    results = []
    for rule_slice, live in zip(slices, sequential.read(rule, model, version), strict=True):
        # What came before a new normal was accepted is left out.
        first = bisect_left(starts, live.accepted_at or -math.inf)
        if corrected := by_class.get(rule_slice.class_):
            corrected = corrected._replace(buckets=corrected.buckets[first:])
        results.append(_test_slice(rule, model, rule_slice, corrected))
    return results


def _bucket_edges(span: Range, max_buckets: int) -> list[int]:
    """The edges of about `max_buckets` buckets at most, which grow wider with age."""
    edges = {span.end}
    for width, count in _BUCKETS.items():
        start = max(span.start, span.history.tiers.floor(span.end - count * width, DAY))
        recent = span.edges(start, span.end, width)
        edges.update(recent[-count - 1 :])
    ordered = sorted(edges)
    # Thin them from the newest back, so that the first and the last edge both stay.
    stride = math.ceil(len(ordered) / max_buckets)
    return [ordered[0], *ordered[:0:-stride][::-1]]


def _test_slice(
    rule: AlertConfig, model: ModelSnapshot, rule_slice: RuleSlice, corrected: Evened | None
) -> RuleResult:
    """Feed one slice's corrected buckets to a new detector, and return its result."""
    if corrected is None or rule_slice.code is None or not corrected.buckets:
        return RuleResult(rule_slice.labels, drifts=True)
    counts = cells.side_by_side(
        [narrowed(bucket.counts, rule_slice.code) for bucket in corrected.buckets]
    )
    rows = range(len(corrected.buckets))
    stats = replace(corrected.template_stats, source=Contents((counts,)), slices=rows, doubts=())
    column = stats.classes.index(rule_slice.class_)
    cases = _successes_and_failures(rule, stats.counted.margins, column)
    sums = _successes_and_failures(rule, moments(stats), column)
    # A row for each bucket, with the four columns of `Steps.weights`.
    weights = np.vstack([sums[..., 0], np.nan_to_num(ratio(sums[..., 1], sums[..., 0]))]).T
    detector = Detector(rule, None, takes_buckets=True)
    for (successes, failures), bucket_weights in zip(cases.T.astype(int), weights, strict=True):
        if successes + failures <= 0 or (total := bucket_weights[:2].sum()) <= 0:
            continue
        if not rule.detector:
            detector.feed(trials.bucket(failures, successes + failures, bucket_weights.tolist()))
        elif count := round(total**2 / (bucket_weights[:2] @ bucket_weights[2:])):
            # river's detectors take no weights, so they get the bucket's effective sample size.
            detector.feed(trials.bucket(round(count * bucket_weights[1] / total), count))
    detector.state.unreported = False
    result = sequential.result_of(detector)
    recovered = result.recovered and (result.evidence or 0) < _RECOVERED_BELOW
    return replace(result, slice=rule_slice.labels, recovered=recovered, drifts=True)


def _successes_and_failures(rule: AlertConfig, margins: Margins, column: int | None) -> Floats:
    """The successes and the failures among the rule's trials, for each row of the margins.

    `column` is the index of the rule's class, or None for a metric of all classes together.
    """
    if column is None:
        return np.array([margins.tp.sum(axis=1), margins.fn.sum(axis=1)])
    tp, fp, fn, tn = (margin[:, column] for margin in margins)
    by_metric = {
        "recall": (tp, fn),
        "precision": (tp, fp),
        "f1": (tp, fp + fn),
        "specificity": (tn, fp),
    }
    return np.array(by_metric.get(rule.catalog_metric.name, (tp + tn, fp + fn)))
