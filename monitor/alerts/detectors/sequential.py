"""Rules that gather evidence trial by trial: from pairs and buckets to each slice's detector."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from monitor.alerts.detectors import trials
from monitor.alerts.detectors.backfill import OldPredictions
from monitor.alerts.detectors.detector import Detector
from monitor.alerts.detectors.trial_reader import TrialReader, detector_key
from monitor.alerts.detectors.trials import Steps
from monitor.alerts.detectors.weighting import ReviewRates
from monitor.alerts.result import RuleResult, slices_of
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.models import ModelConfig
from monitor.core.clock import Clock
from monitor.counting.aggregators.aggregator import Aggregator, Chunks
from monitor.counting.counts.cells import Counts
from monitor.counting.counts.changes import Changes
from monitor.counting.counts.forgotten import Forgotten
from monitor.events.vocabulary import Vocabulary
from monitor.queries.snapshot import ModelSnapshot, rule_key, window_key

_MAX_WAITING_TRIALS, _MAX_WAITING_BATCHES = 100_000, 1000
_ANY_NUMBER = _RATES_CHUNK = 1 << 40
_BACKFILL_CHUNK = _RATES_CHUNK + 1
# A backfill's buckets are merged until there are about this many steps for all the detectors.
_MAX_OLD_STEPS, _MIN_OLD_BUCKETS = 2000, 20
_IDENTITY = {"name", "metric", "class_", "segment", "falls_below", "detector", "delta", "threshold"}
_UNEVEN = (
    "This rule cannot judge: the model's weights differ from case to case, as amounts do. Use "
    "`below` with `confidence: true`, or give such a column as `amount` in place of `weight`."
)


def takes_buckets(rule: AlertConfig, model: ModelConfig) -> bool:
    """Whether a sequential rule waits for its window's buckets to mature."""
    return bool(rule.window and model.windows[rule.window].offset)


def identity(rule: AlertConfig, model: str, config: ModelConfig) -> str:
    """Equal for two rules if evidence gathered under one holds for the other."""
    shape = config.windows[rule.window].shape if rule.window and takes_buckets(rule, config) else ""
    # The model's own positive class counts only where the rule leaves the choice to it.
    positive = config.positive_class if rule.measured.per_class and not rule.class_ else None
    parts: list[object] = [model, shape, positive, rule.model_dump(include=_IDENTITY)]
    parts += [[config.weight, config.outcomes.sampled_by]] * TrialReader.weighs(config)
    return msgspec.json.encode(parts, order="sorted").decode()


class SequentialRule(Aggregator):
    """One sequential rule's detectors, for each slice and class of one version.

    A batch's trials only wait, stored as they are, until the next snapshot. So ingest does not pay
    for each slice in each batch. A chunk is a detector, the review rates, a backfill or, from -1
    down, a waiting batch.
    """

    def __init__(self, rule: AlertConfig, model: ModelConfig, vocabulary: Vocabulary) -> None:
        self._rule, self._model = rule, model
        self._new_reader = partial(TrialReader, rule, model, vocabulary)
        self._reader, self._old, self._now = self._new_reader(), OldPredictions(), 0.0
        self._by_bucket = takes_buckets(rule, model)
        self._detectors: dict[int, Detector] = {}
        self._results: dict[int, RuleResult] = {}
        self._waiting: dict[int, Steps] = {}
        self._waiting_trials = 0
        self._changed: set[int] = set()

    def apply(self, changes: Changes) -> None:
        if self._by_bucket or not len(steps := self._reader.of_changes(changes)[1]):
            return
        self._waiting[number := next(reversed(self._waiting), 0) - 1] = steps
        self._changed.add(number)
        self._waiting_trials += len(steps)
        if self._waiting_trials >= _MAX_WAITING_TRIALS or -number >= _MAX_WAITING_BATCHES:
            self._feed_waiting()

    def backfill(self, changes: Changes, after_live: bool) -> None:
        changes = self._reader.needed(changes)
        if self._by_bucket:  # later buckets will come from the window, when they mature
            window = self._model.windows[self._rule.window or ""]
            changes = changes.take(
                self._buckets(changes) < (self._now - window.offset) // window.bucket
            )
        self._old.add(changes)

    def _buckets(self, changes: Changes) -> np.ndarray:
        window = self._model.windows[self._rule.window or ""]
        times = changes.outcome_time if window.by == "outcome_time" else changes.time
        return np.asarray(times // window.bucket)

    def advance(self, clock: Clock) -> Sequence[Counts]:
        self._now = clock.steady
        if old := self._old.advance(self._now):
            for key, past in self._steps_of_old(old).items():
                self._changing(key).learn(past)
        return ()

    def _steps_of_old(self, old: Changes) -> Mapping[int, list[Steps]]:
        reader = self._new_reader()
        if not self._by_bucket:
            return {key: [own] for key, _, own in reader.by_detector(reader.of_changes(old)[1])}
        detectors = sum(1 for _ in self._new_reader().of_bucket(old.delta))
        numbers, ranks = np.unique(self._buckets(old), return_inverse=True)
        most = max(_MIN_OLD_BUCKETS, _MAX_OLD_STEPS // max(detectors, 1))
        found = defaultdict(list)
        for _, bucket in old.grouped(ranks // -(-len(numbers) // most)):
            for key, step in reader.of_bucket(bucket.delta):
                found[key].append(step)
        return found

    def transitions(self, changes: Changes) -> list[int]:
        """Take changes at once, and give the new pairs at which some detector fires or resolves."""
        rows, steps = self._reader.of_changes(changes)
        return list(rows[self._feed(steps)].tolist())

    def on_bucket(self, source: str, bucket: Counts) -> None:
        if self._by_bucket and source == window_key(self._rule.window or ""):
            for key, step in self._reader.of_bucket(bucket):
                self._changing(key).feed(step)

    def _feed_waiting(self) -> None:
        if self._waiting:
            self._feed(trials.joined(list(self._waiting.values())))
            self._changed.update(self._waiting)
            self._waiting, self._waiting_trials = {}, 0

    def _feed(self, steps: Steps) -> list[int]:
        found: list[int] = []
        for key, rows, own in self._reader.by_detector(steps):
            found += rows[self._changing(key).feed(own)].tolist()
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

    def forget(self, gone: Forgotten) -> None:
        self._feed_waiting()
        self._old.forget(gone)
        for key in self._reader.forget(gone, self._detectors):
            del self._detectors[key]
            self._results.pop(key, None)
            self._changed.add(key)

    def snapshot(self) -> Mapping[int, RuleResult]:
        """What each detector says, by its key. The results have no labels yet."""
        if self._detectors or not self._old.arriving:  # a first baseline is the past's to teach
            self._feed_waiting()
        for key in self._detectors.keys() - self._results.keys():
            own = self._detectors[key]
            uneven = self._model.weight and own.state.weights.vary
            self._results[key] = RuleResult({}, problem=_UNEVEN) if uneven else result_of(own)
        return dict(self._results)

    def store(self, chunks: Chunks) -> None:
        changed, self._changed = self._changed, set()
        kept = changed & self._detectors.keys()
        parts = self._waiting | {n: self._detectors[n].stored() for n in kept}
        chunks.write({n: [parts[n]] if n in parts else [] for n in changed})
        if rates := self._reader.changed_rates():
            chunks.write({_RATES_CHUNK: [rates]})
        if self._old.changed:
            self._old.changed = False
            chunks.write({_BACKFILL_CHUNK: self._old.parts})

    def restore(self, chunks: Chunks) -> None:
        for key, (stored,) in chunks.read(bytes, 0, _RATES_CHUNK - 1).items():
            self._detectors[key] = Detector(self._rule, stored, self._by_bucket)
        for (rates,) in chunks.read(ReviewRates, _RATES_CHUNK, _RATES_CHUNK).values():
            self._reader.rates = ReviewRates(dict(rates.totals))
        self._old = OldPredictions(chunks.read(Changes, _BACKFILL_CHUNK).get(_BACKFILL_CHUNK))
        self._waiting = {n: steps for n, (steps,) in reversed(chunks.read(Steps, last=-1).items())}
        self._waiting_trials = sum(map(len, self._waiting.values()))


def read(rule: AlertConfig, model: ModelSnapshot, version: str) -> Iterator[RuleResult]:
    """Judge each slice and class of one version."""
    results = model.versions[version].aggregates[rule_key(rule.name)]
    each = rule.each_class(model.config)
    codes = model.classes.by_name if each else {}
    empty = RuleResult({}, slack=_ANY_NUMBER)
    if rule.falls_below:
        empty = result_of(Detector(rule))
    for code, name, labels in slices_of(rule, model, version):
        key = None if code is None else detector_key(code, codes.get(name or "", 0))
        yield replace(results.get(key, empty), slice=labels)


def result_of(detector: Detector) -> RuleResult:
    """What a detector says. The result has no labels yet."""
    rule, state, healthy = detector.rule, detector.state, detector.healthy
    cases = int(state.recent.trials.sum())
    value = trials.figure(rule.metric, state.recent.failure_rate) if cases else None
    enough = state.seen >= (rule.min_support or 0) and bool(cases and (healthy or rule.detector))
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
