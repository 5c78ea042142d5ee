"""Rules that gather evidence trial by trial: from pairs and buckets to each slice's detector."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from monitor.alerts import trials
from monitor.alerts.detector import Detector
from monitor.alerts.result import RuleResult, slices_of
from monitor.alerts.trials import Steps
from monitor.config.alerts import AlertConfig
from monitor.config.models import ModelConfig
from monitor.counts import cells
from monitor.counts.aggregator import Aggregator, Chunks
from monitor.counts.cells import Counts
from monitor.counts.changes import Changes, groups
from monitor.events.vocabulary import FIRST_CLASS, MAX_SLICES, OVERALL, Vocabulary
from monitor.snapshot import ModelSnapshot, rule_key, window_key

_MAX_WAITING_TRIALS, _MAX_WAITING_BATCHES = 100_000, 1000
_ANY_NUMBER = 1 << 40
_IDENTITY = {"name", "metric", "class_", "segment", "falls_below", "detector", "delta", "threshold"}


def takes_buckets(rule: AlertConfig, model: ModelConfig) -> bool:
    """Whether a sequential rule waits for its window's buckets to mature."""
    return bool(rule.window and model.windows[rule.window].offset)


def identity(rule: AlertConfig, model: str, config: ModelConfig) -> str:
    """Equal for two rules if evidence gathered under one holds for the other."""
    shape = config.windows[rule.window].shape if rule.window and takes_buckets(rule, config) else ""
    # The model's own positive class counts only where the rule leaves the choice to it.
    positive = config.positive_class if rule.measured.per_class and not rule.class_ else None
    parts = [model, shape, positive, rule.model_dump(include=_IDENTITY)]
    return msgspec.json.encode(parts, order="sorted").decode()


@dataclass(frozen=True)
class DetectorResults:
    """What one version's detectors say, by slice code. The results have no labels yet."""

    results: Mapping[int, RuleResult]
    recent: Steps | None
    """The single trials behind the overall value, if the rule takes such."""


class SequentialRule(Aggregator):
    """One sequential rule's detectors, for each slice of one version.

    A batch's trials only wait, stored as they are, until the next snapshot. So ingest does not pay
    for each slice in each batch. A chunk is a slice's detector or, from -1 down, a waiting batch.
    """

    def __init__(self, rule: AlertConfig, model: ModelConfig, vocabulary: Vocabulary) -> None:
        self._rule, self._model, self._vocabulary = rule, model, vocabulary
        self._by_bucket = takes_buckets(rule, model)
        self._detectors: dict[int, Detector] = {}
        self._results: dict[int, RuleResult] = {}
        self._waiting: dict[int, Steps] = {}
        self._waiting_trials = 0
        self._changed: set[int] = set()

    def apply(self, changes: Changes) -> None:
        if self._by_bucket or not len(steps := self._steps(changes.new_pairs)[1]):
            return
        self._waiting[number := next(reversed(self._waiting), 0) - 1] = steps
        self._changed.add(number)
        self._waiting_trials += len(steps)
        if self._waiting_trials >= _MAX_WAITING_TRIALS or -number >= _MAX_WAITING_BATCHES:
            self._feed_waiting()

    def transitions(self, pairs: Changes) -> list[int]:
        """Take new pairs at once, and give the rows at which some slice fires or resolves."""
        rows, steps = self._steps(pairs)
        return list(rows[self._feed(steps)].tolist())

    def on_bucket(self, source: str, bucket: Counts) -> None:
        if not self._by_bucket or source != window_key(self._rule.window or ""):
            return
        found = bucket.plane(cells.PREDICTIONS, OVERALL, 2 * MAX_SLICES * bool(self._rule.segment))
        counted, failed = self._trials(found.actual, found.column)
        weights = found.count * (counted & (found.actual >= FIRST_CLASS))
        size = len(self._vocabulary.slices) + 1
        totals = np.bincount(found.slice, weights, size)
        failures = np.bincount(found.slice, weights * failed, size)
        for code in self._codes() if self._rule.segment else [OVERALL]:
            if totals[code]:
                self._changing(code).feed(trials.bucket(int(failures[code]), int(totals[code])))

    def _trials(self, actual: np.ndarray, predicted: np.ndarray) -> tuple[trials.Mask, trials.Mask]:
        metric = self._rule.measured
        code = metric.per_class and trials.class_code(self._rule, self._model, self._vocabulary)
        counted, failed = trials.classify(metric.key, code or None, actual, predicted)
        return counted & (code is not None), failed

    def _steps(self, pairs: Changes) -> tuple[np.ndarray, Steps]:
        counted, failed = self._trials(pairs.actual, pairs.predicted)
        rows = counted.nonzero()[0]
        slices = pairs.slices[rows]
        if self._rule.segment:
            # By code, not column: a prediction may date from when the segments were other ones.
            ours = np.zeros(len(self._vocabulary.slices) + 1, bool)
            ours[self._codes()] = True
            slices = (slices * ours[slices]).max(axis=1, initial=0, keepdims=True)
        return rows, trials.singles(failed[rows], slices)

    def _codes(self) -> list[int]:
        slices = self._vocabulary.slices.items()
        return [code for (segment, _), code in slices if segment == self._rule.segment]

    def _feed_waiting(self) -> None:
        if self._waiting:
            self._feed(trials.joined(list(self._waiting.values())))
            self._changed.update(self._waiting)
            self._waiting, self._waiting_trials = {}, 0

    def _feed(self, steps: Steps) -> list[int]:
        if not self._rule.segment:
            return self._changing(OVERALL).feed(steps) if len(steps) else []
        found: list[int] = []
        for code, own in groups(steps.slices[:, 0]):
            if code:
                rows = np.arange(len(steps)) if own is None else own
                fed = self._changing(code).feed(trials.singles(steps.failures[rows]))
                found += rows[fed].tolist()
        return found

    def _changing(self, code: int) -> Detector:
        if code not in self._detectors:
            self._detectors[code] = Detector(self._rule, None, self._by_bucket)
        self._changed.add(code)
        self._results.pop(code, None)
        return self._detectors[code]

    def mark_reported(self) -> None:
        """Note that the rules have been evaluated, and so have shown every fall so far."""
        for code, detector in self._detectors.items():
            if detector.state.unreported:
                self._changing(code).state.unreported = False

    def snapshot(self) -> DetectorResults:
        self._feed_waiting()
        for code in self._detectors.keys() - self._results.keys():
            self._results[code] = _result(self._detectors[code])
        overall = None if self._by_bucket else self._detectors.get(OVERALL)
        return DetectorResults(dict(self._results), overall.state.recent if overall else None)

    def store(self, chunks: Chunks) -> None:
        changed, self._changed = self._changed, set()
        parts = self._waiting | {n: self._detectors[n].stored() for n in changed if n >= 0}
        chunks.write({n: [parts[n]] if n in parts else [] for n in changed})

    def restore(self, chunks: Chunks) -> None:
        for code, (stored,) in chunks.read(bytes, first=0).items():
            self._detectors[code] = Detector(self._rule, stored, self._by_bucket)
        self._waiting = {n: steps for n, (steps,) in reversed(chunks.read(Steps, last=-1).items())}
        self._waiting_trials = sum(map(len, self._waiting.values()))


def results_of(rule: AlertConfig, model: ModelSnapshot, version: str) -> DetectorResults:
    """What a rule's detectors for one version say."""
    found: DetectorResults = model.versions[version].aggregates[rule_key(rule.name)]
    return found


def read(rule: AlertConfig, model: ModelSnapshot, version: str) -> Iterator[RuleResult]:
    """Judge each slice of one version."""
    results = results_of(rule, model, version).results
    for code, labels in slices_of(rule, model, version):
        if code is not None and code in results:
            yield replace(results[code], slice=labels)
        elif rule.falls_below:
            yield replace(_result(Detector(rule)), slice=labels)
        else:
            yield RuleResult(labels, slack=_ANY_NUMBER)


def _result(detector: Detector) -> RuleResult:
    rule, state, healthy = detector.rule, detector.state, detector.healthy
    cases = int(state.recent.trials.sum())
    value = trials.figure(rule.metric, int(state.recent.failures.sum()) / cases) if cases else None
    enough = state.seen >= max(1, rule.min_support or 0) and bool(healthy or rule.detector)
    # A fall that came and went between two evaluations is still shown, for one of them.
    brief = state.unreported and not detector.firing
    bad = enough and (detector.firing or brief)
    floor = healthy and trials.figure(rule.metric, healthy)
    return RuleResult(
        {},
        value,
        enough,
        bad,
        recovered=enough and not bad,
        cases=cases,
        usual=None if state.usual is None else trials.figure(rule.metric, state.usual),
        # Replay finds a detector's transitions early, but not when `min_support` lets one show.
        slack=0 if detector.firing and not enough else _ANY_NUMBER,
        due=0 if brief else np.inf,
        evidence=detector.evidence if rule.falls_below else None,
        design_effect=detector.design_effect if rule.falls_below else None,
        floor=rule.falls_below if isinstance(rule.falls_below, float) else floor,
    )
