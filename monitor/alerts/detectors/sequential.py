"""Sequential rules as aggregators: each feeds new pairs or buckets to a detector for each slice.

A pair is a prediction joined with its outcome. A rule normally takes each pair as it arrives. If
its window has an `offset`, it takes each of the window's buckets once that bucket is old enough to
have its outcomes.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from monitor.alerts.detectors import trials
from monitor.alerts.detectors.backfill import OldPredictions
from monitor.alerts.detectors.detector import LATEST_TRIALS, Detector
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

# Waiting trials are fed to the detectors early, before any snapshot, at either of these limits.
_MAX_WAITING_TRIALS, _MAX_WAITING_BATCHES = 100_000, 1000
# Tells replay that no number of rows calls for an evaluation.
_ANY_NUMBER = 1 << 40
# The numbers of two stored chunks. They lie above every detector's key.
_RATES_CHUNK = 1 << 40
_BACKFILL_CHUNK = _RATES_CHUNK + 1
# Past buckets are merged until a rule's detectors take about `_MAX_PAST_STEPS` between them.
# However many detectors there are, each may take `_MIN_PAST_BUCKETS`.
_MAX_PAST_STEPS, _MIN_PAST_BUCKETS = 2000, 20
# The fields of a rule that cannot change without making its evidence meaningless.
_IDENTITY = {"name", "metric", "class_", "segment", "falls_below", "detector", "delta", "threshold"}
_UNEVEN = (
    "This rule cannot judge: the model's weights differ from case to case, as amounts do. Use "
    "`below` with `confidence: true`, or give such a column as `amount` in place of `weight`."
)


def max_past_buckets(detectors: int) -> int:
    """How many buckets of a backfill or of history each of a rule's detectors may take."""
    return max(_MIN_PAST_BUCKETS, _MAX_PAST_STEPS // max(detectors, 1))


def window_offset(rule: AlertConfig, model: ModelConfig) -> float:
    """How many seconds before the present a rule's window ends. It is 0 without a window."""
    return model.windows[rule.window].offset if rule.window else 0


def takes_buckets(rule: AlertConfig, model: ModelConfig) -> bool:
    """Whether a rule takes whole buckets, once they are as old as its window's offset."""
    return bool(window_offset(rule, model))


def identity(rule: AlertConfig, model: str, config: ModelConfig) -> str:
    """A text that is equal for two rules if evidence gathered under one is valid for the other."""
    shape = config.windows[rule.window].shape if rule.window and takes_buckets(rule, config) else ""
    # The model's positive class matters only to a rule that names no class.
    positive = config.positive_class if rule.catalog_metric.per_class and not rule.class_ else None
    parts: list[object] = [model, shape, positive, rule.model_dump(include=_IDENTITY)]
    if TrialReader.weighs(config):
        parts.append(["review" if config.review else config.weight, config.outcomes.sampled_by])
    return msgspec.json.encode(parts, order="sorted").decode()


class SequentialRule(Aggregator):
    """One sequential rule's detectors, for each slice and class of one version.

    A batch's trials are not fed to the detectors at once. They wait, and are stored as they are,
    until the next snapshot, so that ingest does not pay for every slice in every batch.

    In storage, each detector is a chunk that is numbered by its key. The review rates and a
    backfill have a chunk each, and the waiting batches are numbered from -1 down.
    """

    def __init__(self, rule: AlertConfig, model: ModelConfig, vocabulary: Vocabulary) -> None:
        self._rule, self._model = rule, model
        self._new_reader = partial(TrialReader, rule, model, vocabulary)
        self._reader, self._backfill, self._now = self._new_reader(), OldPredictions(), 0.0
        self._by_bucket = takes_buckets(rule, model)
        self._detectors: dict[int, Detector] = {}
        self._results: dict[int, RuleResult] = {}
        self._waiting: dict[int, Steps] = {}
        self._waiting_trials = 0
        self._changed: set[int] = set()

    def apply(self, changes: Changes) -> None:
        if self._by_bucket:
            return
        steps = self._reader.of_changes(changes).steps
        if not len(steps):
            return
        number = next(reversed(self._waiting), 0) - 1
        self._waiting[number] = steps
        self._changed.add(number)
        self._waiting_trials += len(steps)
        if self._waiting_trials >= _MAX_WAITING_TRIALS or -number >= _MAX_WAITING_BATCHES:
            self._feed_waiting()

    def backfill(self, changes: Changes, after_live: bool) -> None:
        changes = self._reader.needed(changes)
        if self._by_bucket:
            # Buckets younger than the offset are left out: the window will deliver them later.
            window = self._model.windows[self._rule.window or ""]
            first_young_bucket = (self._now - window.offset) // window.bucket
            changes = changes.take(self._bucket_numbers(changes) < first_young_bucket)
        self._backfill.add(changes)

    def _bucket_numbers(self, changes: Changes) -> np.ndarray:
        window = self._model.windows[self._rule.window or ""]
        times = changes.outcome_time if window.by == "outcome_time" else changes.time
        return np.asarray(times // window.bucket)

    def advance(self, clock: Clock) -> Sequence[Counts]:
        self._now = clock.steady
        if old := self._backfill.advance(self._now):
            for key, past in self._backfill_steps(old).items():
                self._detector_to_change(key).learn(past)
        return ()

    def _backfill_steps(self, old: Changes) -> Mapping[int, list[Steps]]:
        """The steps that a backfill gives each detector, oldest first, by the detector's key."""
        reader = self._new_reader()
        if not self._by_bucket:
            return {
                key: [steps] for key, _, steps in reader.by_detector(reader.of_changes(old).steps)
            }
        detectors = sum(1 for _ in self._new_reader().of_bucket(old.delta))
        numbers, ranks = np.unique(self._bucket_numbers(old), return_inverse=True)
        steps_by_key = defaultdict(list)
        buckets_per_step = math.ceil(len(numbers) / max_past_buckets(detectors))
        for _, bucket in old.grouped(ranks // buckets_per_step):
            for key, step in reader.of_bucket(bucket.delta):
                steps_by_key[key].append(step)
        return steps_by_key

    def transitions(self, changes: Changes) -> list[int]:
        """Feed changes now, and return the new pairs at which some detector fires or resolves.

        The pairs are given by index. Replay uses them to know when it must evaluate the rule.
        """
        rows, steps = self._reader.of_changes(changes)
        return list(rows[self._feed(steps)].tolist())

    def on_bucket(self, source: str, bucket: Counts) -> None:
        if self._by_bucket and source == window_key(self._rule.window or ""):
            for key, step in self._reader.of_bucket(bucket):
                self._detector_to_change(key).feed(step)

    def _feed_waiting(self) -> None:
        if self._waiting:
            self._feed(trials.joined(list(self._waiting.values())))
            self._changed.update(self._waiting)
            self._waiting, self._waiting_trials = {}, 0

    def _feed(self, steps: Steps) -> list[int]:
        """Give each detector its steps, and return the indices at which one fired or resolved."""
        transitions: list[int] = []
        for key, rows, detector_steps in self._reader.by_detector(steps):
            transitions += rows[self._detector_to_change(key).feed(detector_steps)].tolist()
        return transitions

    def _detector_to_change(self, key: int) -> Detector:
        """Get or create a detector, and mark it to be stored and read again."""
        if key not in self._detectors:
            self._detectors[key] = Detector(self._rule, None, self._by_bucket)
        self._changed.add(key)
        self._results.pop(key, None)
        return self._detectors[key]

    def accept(self, key: int, since: float, from_recent: bool) -> None:
        """Take one detector's present level, which has held `since` some time, as its normal."""
        self._feed_waiting()
        self._detector_to_change(key).start_afresh(since, from_recent)

    def mark_reported(self) -> None:
        """Note that the rules have been evaluated, so every fall found so far has been shown."""
        for key, detector in self._detectors.items():
            if detector.state.unreported:
                self._detector_to_change(key).state.unreported = False

    def forget(self, gone: Forgotten) -> None:
        self._feed_waiting()
        self._backfill.forget(gone)
        for key in self._reader.forget(gone, self._detectors):
            del self._detectors[key]
            self._results.pop(key, None)
            self._changed.add(key)

    def snapshot(self) -> Mapping[int, RuleResult]:
        """Each detector's result, by its key. `read` adds the labels."""
        # While a backfill arrives and no detector exists yet, live trials keep waiting, so that
        # the first baseline is learned from the past.
        if self._detectors or not self._backfill.arriving:
            self._feed_waiting()
        for key in self._detectors.keys() - self._results.keys():
            detector = self._detectors[key]
            uneven = self._model.weight and detector.state.weights.vary
            self._results[key] = RuleResult({}, problem=_UNEVEN) if uneven else result_of(detector)
        return dict(self._results)

    def store(self, chunks: Chunks) -> None:
        changed, self._changed = self._changed, set()
        kept = changed & self._detectors.keys()
        parts = self._waiting | {n: self._detectors[n].stored() for n in kept}
        chunks.write({n: [parts[n]] if n in parts else [] for n in changed})
        if rates := self._reader.changed_rates():
            chunks.write({_RATES_CHUNK: [rates]})
        if self._backfill.changed:
            self._backfill.changed = False
            chunks.write({_BACKFILL_CHUNK: self._backfill.parts})

    def restore(self, chunks: Chunks) -> None:
        for key, (stored,) in chunks.read(bytes, 0, _RATES_CHUNK - 1).items():
            self._detectors[key] = Detector(self._rule, stored, self._by_bucket)
        for (rates,) in chunks.read(ReviewRates, _RATES_CHUNK, _RATES_CHUNK).values():
            self._reader.rates = ReviewRates(dict(rates.totals))
        self._backfill = OldPredictions(chunks.read(Changes, _BACKFILL_CHUNK).get(_BACKFILL_CHUNK))
        self._waiting = {n: steps for n, (steps,) in reversed(chunks.read(Steps, last=-1).items())}
        self._waiting_trials = sum(map(len, self._waiting.values()))


def read(rule: AlertConfig, model: ModelSnapshot, version: str) -> Iterator[RuleResult]:
    """Judge each slice and class of one version, by the live detectors in the snapshot."""
    results = model.versions[version].aggregates[rule_key(rule.name)]
    each_class = rule.each_class(model.config)
    class_codes = model.classes.by_name if each_class else {}
    empty = RuleResult({}, rows_until_change=_ANY_NUMBER)
    if rule.falls_below:
        empty = result_of(Detector(rule))
    for code, name, labels in slices_of(rule, model, version):
        key = None if code is None else detector_key(code, class_codes.get(name or "", 0))
        yield replace(results.get(key, empty), slice=labels)


def result_of(detector: Detector) -> RuleResult:
    """A detector's state as a rule's result, without labels."""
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
        # Replay knows in advance when a detector fires or resolves. It does not know when a firing
        # detector will reach `min_support`, so until then it must evaluate after every row.
        rows_until_change=0 if detector.firing and not enough else _ANY_NUMBER,
        due=0 if brief else np.inf,
        evidence=detector.evidence if rule.falls_below else None,
        design_effect=detector.design_effect if rule.falls_below else None,
        floor=rule.falls_below if isinstance(rule.falls_below, float) else floor,
        observed=state.seen / LATEST_TRIALS,
        lately_bad=bad and detector.lately_low,
        accepted_at=state.accepted_at,
    )
