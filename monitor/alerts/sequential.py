"""Rules that gather evidence trial by trial: from pairs and buckets to each slice's detector."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import msgspec
import numpy as np

from monitor.alerts import trials
from monitor.alerts.detector import Detector
from monitor.alerts.result import RuleResult, slices_of
from monitor.alerts.trials import Packed, Steps
from monitor.config.alerts import AlertConfig
from monitor.config.models import ModelConfig
from monitor.counts import cells
from monitor.counts.cells import Counts
from monitor.counts.changes import Changes
from monitor.events.vocabulary import FIRST_CLASS, MAX_SLICES, OVERALL, Vocabulary
from monitor.snapshot import ModelSnapshot

Saver = Callable[[], bytes]
_MAX_WAITING_TRIALS, _MAX_WAITING_BATCHES = 100_000, 1000
_ANY_NUMBER = 1 << 40
_IDENTITY = {"name", "metric", "class_", "segment", "falls_below", "detector", "delta", "threshold"}
_encode = msgspec.msgpack.encode


def takes_buckets(rule: AlertConfig, model: ModelConfig) -> bool:
    """Whether a sequential rule waits for its window's buckets to mature."""
    return bool(rule.window and model.windows[rule.window].offset)


def identity(rule: AlertConfig, model: str, config: ModelConfig) -> bytes:
    """Equal for two rules if evidence gathered under one holds for the other."""
    shape = config.windows[rule.window].shape if rule.window and takes_buckets(rule, config) else ""
    # The model's own positive class counts only where the rule leaves the choice to it.
    positive = config.positive_class if rule.measured.per_class and not rule.class_ else None
    return _encode([model, shape, positive, rule.model_dump(include=_IDENTITY)])


class SequentialRule:
    """One sequential rule, on all its versions and slices.

    A batch's trials are only set aside, and stored as they are. The detectors take them at the
    next evaluation, so ingest does not pay for each slice in each batch. `touch` is told of each
    key to store or, with None, to delete.
    """

    def __init__(
        self,
        rule: AlertConfig,
        model: ModelConfig,
        stored: Mapping[bytes, bytes],
        touch: Callable[[bytes, Saver | None], None],
    ) -> None:
        self._touch = touch
        self._detectors: dict[tuple[str, int], Detector] = {}
        self._waiting: list[tuple[str, Steps]] = []
        self.configure(rule, model)
        keys = {key: msgspec.msgpack.decode(key) for key in stored}
        for key, (version, number) in sorted(keys.items(), key=lambda item: item[1][1]):
            if version is None:
                version, packed = msgspec.msgpack.decode(stored[key], type=tuple[str, Packed])
                self._waiting.append((version, trials.unpack(packed)))
            else:
                self._detectors[version, number] = Detector(rule, stored[key], self._by_bucket)
        self._waiting_trials = sum(len(steps) for _, steps in self._waiting)

    def configure(self, rule: AlertConfig, model: ModelConfig) -> None:
        """Take a rule with the same `identity`."""
        self.rule, self._model, self._by_bucket = rule, model, takes_buckets(rule, model)
        self._metric, self._per_class = rule.measured.key, rule.measured.per_class
        for detector in self._detectors.values():
            detector.rule = rule

    def forget(self) -> None:
        """Delete all that is stored."""
        waiting = [(None, number) for number in range(len(self._waiting))]
        for key in (*self._detectors, *waiting):
            self._touch(_encode(key), None)

    def _trials(
        self, actual: np.ndarray, predicted: np.ndarray, vocabulary: Vocabulary
    ) -> tuple[trials.Mask, trials.Mask]:
        code = trials.class_code(self.rule, self._model, vocabulary) if self._per_class else None
        counted, failed = trials.classify(self._metric, code, actual, predicted)
        return counted & (code is not None or not self._per_class), failed

    def _steps(self, pairs: Changes, vocabulary: Vocabulary) -> tuple[np.ndarray, Steps]:
        counted, failed = self._trials(pairs.actual, pairs.predicted, vocabulary)
        rows = counted.nonzero()[0]
        slices = pairs.slices[rows]
        if self.rule.segment:
            # By code, not column: a prediction may date from when the segments were other ones.
            ours = np.zeros(len(vocabulary.slices) + 1, bool)
            ours[self._codes(vocabulary)] = True
            slices = (slices * ours[slices]).max(axis=1, initial=0, keepdims=True)
        return rows, trials.singles(failed[rows], slices)

    def _codes(self, vocabulary: Vocabulary) -> list[int]:
        return [code for (name, _), code in vocabulary.slices.items() if name == self.rule.segment]

    def on_pairs(self, version: str, pairs: Changes, vocabulary: Vocabulary) -> None:
        """Set aside the trials among newly matched pairs."""
        if self._by_bucket or not len(steps := self._steps(pairs, vocabulary)[1]):
            return
        saver = partial(_pack, version, steps)
        self._touch(_encode([None, len(self._waiting)]), saver)
        self._waiting.append((version, steps))
        self._waiting_trials += len(steps)
        too_many = self._waiting_trials >= _MAX_WAITING_TRIALS
        if too_many or len(self._waiting) >= _MAX_WAITING_BATCHES:
            self.catch_up()

    def flips(self, version: str, pairs: Changes, vocabulary: Vocabulary) -> list[int]:
        """Take pairs at once, and give the rows at which some slice fires or resolves."""
        rows, steps = self._steps(pairs, vocabulary)
        return rows[self._feed(version, steps)].tolist()  # type: ignore[no-any-return]

    def catch_up(self) -> None:
        """Give the detectors what was set aside."""
        by_version: dict[str, list[Steps]] = {}
        for number, (version, steps) in enumerate(self._waiting):
            by_version.setdefault(version, []).append(steps)
            self._touch(_encode([None, number]), None)
        self._waiting, self._waiting_trials = [], 0
        for version, parts in by_version.items():
            self._feed(version, trials.joined(parts))

    def _feed(self, version: str, steps: Steps) -> list[int]:
        if not len(steps):
            return []
        if not self.rule.segment:
            return self._changing(version, OVERALL).feed(steps)
        codes, flips = steps.slices[:, 0], []
        order = codes.argsort(kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
            if code := int(codes[rows[0]]):
                own = trials.singles(steps.failures[rows])
                flips += rows[self._changing(version, code).feed(own)].tolist()
        return flips

    def on_bucket(self, version: str, window: str, bucket: Counts, vocabulary: Vocabulary) -> None:
        """Take a bucket that has matured."""
        if not self._by_bucket or window != self.rule.window:
            return
        found = bucket.plane(cells.PREDICTIONS, OVERALL, 2 * MAX_SLICES * bool(self.rule.segment))
        counted, failed = self._trials(found.actual, found.column, vocabulary)
        weights = found.count * (counted & (found.actual >= FIRST_CLASS))
        size = len(vocabulary.slices) + 1
        totals = np.bincount(found.slice, weights, size)
        failures = np.bincount(found.slice, weights * failed, size)
        for code in self._codes(vocabulary) if self.rule.segment else [OVERALL]:
            if totals[code]:
                step = trials.bucket(int(failures[code]), int(totals[code]))
                self._changing(version, code).feed(step)

    def _changing(self, version: str, code: int) -> Detector:
        if (version, code) not in self._detectors:
            self._detectors[version, code] = Detector(self.rule, None, self._by_bucket)
        detector = self._detectors[version, code]
        self._touch(_encode([version, code]), detector.stored)
        return detector

    def recent(self, version: str) -> Steps | None:
        """The single trials behind a version's overall value, if the rule takes such."""
        detector = self._detectors.get((version, OVERALL))
        return detector.recent if detector and not self._by_bucket else None

    def read(self, model: ModelSnapshot, version: str) -> Iterator[RuleResult]:
        """Judge each slice of one version."""
        self.catch_up()
        rule = self.rule
        for code, labels in slices_of(rule, model, version):
            if code is None or (detector := self._detectors.get((version, code))) is None:
                yield _reading(Detector(rule) if rule.falls_below else None, labels)
                continue
            yield _reading(detector, labels)
            if detector.memory.unreported:
                self._changing(version, code).memory.unreported = False


def _pack(version: str, steps: Steps) -> bytes:
    return _encode([version, steps.pack()])


def _reading(detector: Detector | None, labels: dict[str, str]) -> RuleResult:
    if detector is None:
        return RuleResult(labels, slack=_ANY_NUMBER)
    rule, memory, healthy = detector.rule, detector.memory, detector.healthy
    cases = int(detector.recent.trials.sum())
    value = (
        trials.figure(rule.metric, int(detector.recent.failures.sum()) / cases) if cases else None
    )
    enough = memory.seen >= max(1, rule.min_support or 0) and bool(healthy or rule.detector)
    # A fall that came and went between two evaluations is still shown, for one of them.
    brief = memory.unreported and not detector.firing
    bad = enough and (detector.firing or brief)
    floor = healthy and trials.figure(rule.metric, healthy)
    return RuleResult(
        labels,
        value,
        enough,
        bad,
        recovered=enough and not bad,
        cases=cases,
        usual=None if memory.usual is None else trials.figure(rule.metric, memory.usual),
        # Replay finds a detector's flips ahead of time, but not when `min_support` lets one show.
        slack=0 if detector.firing and not enough else _ANY_NUMBER,
        due=0 if brief else np.inf,
        evidence=detector.evidence if rule.falls_below else None,
        design_effect=detector.design_effect if rule.falls_below else None,
        floor=rule.falls_below if isinstance(rule.falls_below, float) else floor,
    )
