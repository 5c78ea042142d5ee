"""Change detection for one rule on one slice: it finds a fall in the metric, and then the recovery.

The metric is read as a sequence of trials, so a fall in the metric is a rise in the failure rate.
"""

import math
from collections.abc import Iterable
from copy import copy
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.alerts.detectors import cancelled_trials, mixture, trials, weighting
from monitor.alerts.detectors.baseline import BaselineEstimator, BlockStats
from monitor.alerts.detectors.drift import RiverDetector
from monitor.alerts.detectors.mixture import BLOCK, FALL, RISE, in_blocks, progress
from monitor.alerts.detectors.trials import Steps
from monitor.alerts.detectors.weighting import RecentWeights, among_reviewed
from monitor.config.sections.alerts import AlertConfig
from monitor.core.storage import codec

RECENT_TRIALS = 2000
"""An alert's value is the metric over about this many of the latest trials, at most."""
LATEST_TRIALS = 500
"""How many trials `Detector.lately_low` looks at."""
# The alarm threshold of the test for a recovery, and the most by which that test's null failure
# rate lies above the healthy one.
_RESOLVE_THRESHOLD, _RESOLVE_MARGIN = 30_000, 0.025
# It takes many trials to measure how failures cluster. Until then the design effect is assumed to
# be at least a value that starts at `_START_UP_EFFECT` and shrinks to 1 over `_START_UP_TRIALS`.
_START_UP_EFFECT, _START_UP_TRIALS = 5, 1000
# Steps are tested in chunks of this size. A chunk fits in the processor's cache, and little work is
# wasted on the steps after an alarm, which have to be tested again.
_STEPS_AT_ONCE = 4000
# The keys under which these fields of `DetectorState` are stored.
_STORED_NAMES = {"stats": "learned", "log_r": "logs", "recovery_rate": "fell_from"}


class DetectorState(msgspec.Struct, rename=_STORED_NAMES):
    """A detector's state, as it is stored."""

    stats: BlockStats = msgspec.field(default_factory=BlockStats)
    log_r: list[float] = msgspec.field(default_factory=lambda: list(mixture.START))
    """Log Shiryaev-Roberts statistics: for a fall or, while firing, for a recovery."""
    recovery_rate: float | None = None
    """While firing, the failure rate to get back to."""
    usual: float | None = None
    """The failure rate before the latest fall."""
    unreported: bool = False
    """Whether it has fired since the last evaluation."""
    seen: int = 0
    """How many trials it has taken in all."""
    recent: Steps = trials.singles(np.zeros(0, bool))
    """The latest steps, which give the alert's value. An alarm drops those before the change."""
    drift: tuple[int, bytes] = (0, b"")
    """For a rule that uses one of river's detectors, what `RiverDetector.stored` returned."""
    weights: RecentWeights = msgspec.field(default_factory=RecentWeights)
    credit: cancelled_trials.Credit = (0, 0)
    accepted_at: float | None = None
    """Where a new normal was accepted, the time of prediction from which it holds."""


class Detector:
    """Tests one sequence of trials. It fires on a fall, until a second test shows a recovery.

    `stored` restores an earlier state. `takes_buckets` says that the steps will be whole buckets,
    within which the order of the trials is unknown.
    """

    def __init__(
        self, rule: AlertConfig, stored: bytes | None = None, takes_buckets: bool = False
    ) -> None:
        self.rule, self._takes_buckets = rule, takes_buckets
        self.state: DetectorState = (
            codec.decode(stored, DetectorState) if stored else DetectorState()
        )
        self._drift = RiverDetector(rule, self.state.drift) if rule.detector else None

    def stored(self) -> bytes:
        """The encoded state, for `__init__`'s `stored`."""
        if self._drift:
            self.state.drift = self._drift.stored()
        return codec.encode(self.state)

    @property
    def firing(self) -> bool:
        """Whether a fall has been found, and no recovery since."""
        return self.state.recovery_rate is not None

    @property
    def healthy(self) -> float | None:
        """The highest failure rate that does not count as a fall, or None if none is known."""
        if isinstance(floor := self.rule.falls_below, float):
            return trials.failure_rate(self.rule.metric, floor)
        baseline = self.state.stats.baseline
        return None if floor is None or math.isnan(baseline) else baseline

    @property
    def design_effect(self) -> float:
        """How many clustered trials carry the information of one independent trial."""
        if (given := self.rule.design_effect) != "auto":
            return given
        assumed = 1 if self.firing else float(_start_up_effect(self.state.seen))
        return max(self.state.stats.design_effect, assumed)

    @property
    def evidence(self) -> float:
        """Progress towards an alarm, from 0 to 1."""
        return 1 if self.firing else progress(self.state.log_r, self.rule.false_alarm_every)

    def feed(self, steps: Steps) -> list[int]:
        """Take single trials or one bucket, and return the steps at which it fired or resolved."""
        kept, self.state.credit = cancelled_trials.not_withdrawn(steps, self.state.credit)
        steps = steps if kept is None else steps[kept]
        steps = self.state.weights.with_units(steps)
        transitions, done = [], 0
        while done < len(steps):
            taken = steps[done : done + _STEPS_AT_ONCE]
            alarm = self._detect_recovery(taken) if self.firing else self._detect_fall(taken)
            taken = taken if alarm is None else taken[: alarm + 1]
            done += len(taken)
            self.state.seen += int(taken.trials.sum())
            recent = trials.joined([self.state.recent, taken])[-RECENT_TRIALS:]
            self.state.recent = _latest(recent, RECENT_TRIALS)
            if alarm is not None:
                transitions.append(done - 1 if kept is None else int(kept[done - 1]))
                self._transition()
        return transitions

    def learn(self, past: Iterable[Steps]) -> None:
        """Learn the baseline and the design effect from past trials, such as those of a backfill.

        The evidence that live trials have built up, and whether the detector is firing, do not
        change.
        """
        state, live, fresh = self.state, copy(self.state), DetectorState()
        if self._drift and live.seen:
            return  # river's detector would take the past trials for the newest ones
        state.log_r, state.recovery_rate, state.recent = fresh.log_r, None, fresh.recent
        state.credit = fresh.credit
        for steps in past:
            self.feed(steps)
        if len(live.recent) or self.firing:
            state.recent = live.recent
        state.log_r, state.recovery_rate = live.log_r, live.recovery_rate
        state.usual, state.unreported, state.credit = live.usual, live.unreported, live.credit

    def start_afresh(self, accepted_at: float, from_recent: bool) -> None:
        """Drop the baseline and the evidence, to take the present level as normal.

        With `from_recent`, it begins by learning from its latest trials. While it fires, those are
        the ones since the fall.
        """
        old = self.state
        self.state = DetectorState(weights=old.weights, credit=old.credit, accepted_at=accepted_at)
        if from_recent:
            self.learn([old.recent])

    @property
    def lately_low(self) -> bool:
        """Whether about the last `LATEST_TRIALS`, taken alone, are clearly worse than healthy."""
        latest, healthy = _latest(self.state.recent, LATEST_TRIALS), self.healthy
        if not healthy or not len(latest):
            return False
        error = math.sqrt(healthy * (1 - healthy) / latest.trials.sum())
        return latest.failure_rate > healthy + 3 * error

    def _detect_fall(self, steps: Steps) -> int | None:
        """The index of the first step that raises an alarm for a fall, or None.

        It also learns from the steps, up to the block that holds the alarm.
        """
        state, rule = self.state, self.rule
        # Blocks stay aligned from one call to the next: `skip` trials of the first are already in.
        skip = int(state.stats.partial[1])
        failures, trial_counts = in_blocks(steps.failures, skip), in_blocks(steps.trials, skip)
        skip *= len(trial_counts) > 1  # a single row is not padded
        last_failures = state.recent.failures[-1:].sum(keepdims=True)
        failed = np.concatenate([last_failures, steps.failures]) > 0
        repeats = in_blocks(failed[:-1] & failed[1:], skip)
        rows = [failures, trial_counts, repeats]
        if steps.weights is not None:
            rows += [in_blocks(row, skip) for row in weighting.effective(steps)]
        blocks = np.stack(rows).sum(axis=2)
        learns_baseline = rule.falls_below == "baseline"
        estimator = BaselineEstimator(state.stats, blocks, not self._takes_buckets, learns_baseline)
        if self._drift:
            alarm = self._drift.run(steps)
        else:
            healthy = estimator.baselines[:-1]
            if not learns_baseline:
                healthy = np.full(len(healthy), self.healthy)
            effect: Any = rule.design_effect
            if effect == "auto":
                effect = estimator.design_effects[:, None]
                if state.seen < _START_UP_TRIALS:
                    so_far = trial_counts.cumsum().reshape(trial_counts.shape)
                    seen = state.seen + so_far - trial_counts
                    effect = np.maximum(effect, _start_up_effect(seen))
            # Trials count for nothing until there is a healthy rate to test them against.
            trial_worth = ~np.isnan(healthy)[:, None] / effect
            counts = _test_inputs(steps, skip, trial_worth, np.nan_to_num(healthy)[:, None])
            alarm, state.log_r = mixture.run(state.log_r, RISE, *counts, rule.false_alarm_every)
            alarm = None if alarm is None else alarm - skip
        if alarm is None:
            state.stats = estimator.after_all()
        else:
            state.stats = estimator.before((alarm + skip) // BLOCK)
        return alarm

    def _detect_recovery(self, steps: Steps) -> int | None:
        """The index of the first step at which a recovery is shown, or None."""
        counts = _test_inputs(steps, 0, 1 / self.design_effect, self._recovery_null)
        alarm, self.state.log_r = mixture.run(self.state.log_r, FALL, *counts, _RESOLVE_THRESHOLD)
        return alarm

    @property
    def _recovery_null(self) -> float:
        """The failure rate that the test for a recovery must rule out.

        It is a little above the healthy rate, so that a model that is only just healthy does
        resolve.
        """
        rate = self.state.recovery_rate or 0.0
        return rate + min(_RESOLVE_MARGIN, rate / 4, (1 - rate) / 4)

    def _transition(self) -> None:
        """After an alarm, start or stop firing, and restart the test."""
        state = self.state
        state.log_r = list(mixture.START)
        if self.firing:
            self.state.recent = _since_change(self.state.recent, self._recovery_null, worse=False)
            state.recovery_rate = None
            return
        failures, total = state.stats.totals
        overall_rate = (failures + 0.5) / (total + 1)
        state.recent = _since_change(state.recent, self.healthy or overall_rate, worse=True)
        # The usual rate is that of the trials before the change.
        recent_failures, recent_trials = weighting.effective(self.state.recent)
        failures -= float(recent_failures.sum())
        total -= float(recent_trials.sum())
        state.usual = None
        if 0 <= failures <= total >= BLOCK:
            state.usual, overall_rate = failures / total, (failures + 0.5) / (total + 1)
        state.recovery_rate, state.unreported = self.healthy or overall_rate, True


def _test_inputs(steps: Steps, skip: int, trial_worth: Any, healthy: Any) -> tuple[Any, Any, Any]:
    """The failures, trials and null failure rate, in blocks, as `mixture.run` takes them.

    Each trial counts as `trial_worth` of an independent trial.
    """
    failures, trial_counts, odds = weighting.reviewed(steps)
    null = among_reviewed(healthy, None if odds is None else in_blocks(odds, skip))
    return (
        in_blocks(failures, skip) * trial_worth,
        in_blocks(trial_counts, skip) * trial_worth,
        null,
    )


def _start_up_effect(seen: Any) -> Any:
    """The least design effect that is assumed after `seen` trials."""
    return _START_UP_EFFECT - (_START_UP_EFFECT - 1) * seen / _START_UP_TRIALS


def _suffix_sums(values: NDArray[Any]) -> NDArray[np.float64]:
    """The sum of the last value, of the last two values, and so on."""
    return values[::-1].cumsum(dtype=np.float64)


def _latest(steps: Steps, wanted: int) -> Steps:
    """The fewest latest steps that hold `wanted` trials, or all. A step may be a bucket."""
    return steps[-1 - int(_suffix_sums(steps.trials).searchsorted(wanted)) :]


def _since_change(steps: Steps, rate: float, worse: bool) -> Steps:
    """The steps since the most likely change point, by the likelihood ratio against `rate`.

    The change is to a higher failure rate if `worse`, and to a lower one otherwise.
    """
    failures, trial_counts, odds = weighting.reviewed(steps)
    m, n = _suffix_sums(failures), _suffix_sums(trial_counts)
    rate = among_reviewed(rate, None if odds is None else odds[-1])
    observed = np.clip(m / n, 1e-12, 1 - 1e-12)
    log_ratio = m * np.log(observed / rate) + (n - m) * np.log((1 - observed) / (1 - rate))
    signed_log_ratio = np.where((observed > rate) == worse, log_ratio, -log_ratio)
    return steps[-1 - int(signed_log_ratio.argmax()) :]
