"""Change detection for one rule on one slice: finds a fall, and then the recovery."""

import math
from collections.abc import Iterable
from copy import copy
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.alerts.detectors import cancelled_trials as replaced
from monitor.alerts.detectors import mixture, trials, weighting
from monitor.alerts.detectors.baseline import BaselineEstimator, BlockStats
from monitor.alerts.detectors.drift import RiverDetector
from monitor.alerts.detectors.mixture import BLOCK, FALL, RISE, in_blocks, progress
from monitor.alerts.detectors.trials import Steps
from monitor.alerts.detectors.weighting import RecentWeights, among_reviewed
from monitor.config.sections.alerts import AlertConfig
from monitor.core.storage import codec

RECENT_TRIALS = 2000
_RESOLVE_THRESHOLD, _RESOLVE_MARGIN = 30_000, 0.025
# Clusters take time to measure. Until then a design effect is assumed, which shrinks to 1.
_START_UP_EFFECT, _START_UP_TRIALS = 5, 1000
# Few enough for the processor's cache, and for little work to be wasted after an alarm.
_STEPS_AT_ONCE = 4000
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
    recent: Steps = trials.singles(np.zeros(0, bool))
    """The latest steps, which give the alert's value. An alarm cuts them back to the change."""
    drift: tuple[int, bytes] = (0, b"")
    weights: RecentWeights = msgspec.field(default_factory=RecentWeights)
    credit: replaced.Credit = (0, 0)


class Detector:
    """Fires at an alarm for a fall, and stays firing until a second test shows recovery."""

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
        """The highest failure rate that is not a fall, once there is one."""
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
        """Take single trials, or one bucket. Returns the steps at which it fired or resolved."""
        kept, self.state.credit = replaced.standing(steps, self.state.credit)
        steps = steps if kept is None else steps[kept]
        transitions, done, steps = [], 0, self.state.weights.with_units(steps)
        while done < len(steps):
            taken = steps[done : done + _STEPS_AT_ONCE]
            alarm = self._detect_recovery(taken) if self.firing else self._detect_fall(taken)
            taken = taken if alarm is None else taken[: alarm + 1]
            done += len(taken)
            self.state.seen += int(taken.trials.sum())
            recent = trials.joined([self.state.recent, taken])[-RECENT_TRIALS:]
            self.state.recent = recent[
                -1 - int(_suffix_sums(recent.trials).searchsorted(RECENT_TRIALS)) :
            ]
            if alarm is not None:
                transitions.append(done - 1 if kept is None else int(kept[done - 1]))
                self._transition()
        return transitions

    def learn(self, past: Iterable[Steps]) -> None:
        """Learn the baseline and the design effect from old trials, and leave the evidence be."""
        state, live, fresh = self.state, copy(self.state), DetectorState()
        if self._drift and live.seen:
            return  # to river's detectors, the old trials would be the newest
        state.log_r, state.recovery_rate, state.recent = fresh.log_r, None, fresh.recent
        state.credit = fresh.credit
        for steps in past:
            self.feed(steps)
        if len(live.recent) or self.firing:
            state.recent = live.recent
        state.log_r, state.recovery_rate = live.log_r, live.recovery_rate
        state.usual, state.unreported, state.credit = live.usual, live.unreported, live.credit

    def _detect_fall(self, steps: Steps) -> int | None:
        state, rule = self.state, self.rule
        skip = int(state.stats.partial[1])
        failures, counted = in_blocks(steps.failures, skip), in_blocks(steps.trials, skip)
        skip *= len(counted) > 1
        chain = (
            np.concatenate([self.state.recent.failures[-1:].sum(keepdims=True), steps.failures]) > 0
        )
        repeats = in_blocks(chain[:-1] & chain[1:], skip)
        rows = [failures, counted, repeats]
        if steps.weights is not None:
            rows += [in_blocks(row, skip) for row in weighting.effective(steps)]
        blocks = np.stack(rows).sum(axis=2)
        ranged = rule.falls_below == "baseline"
        estimator = BaselineEstimator(state.stats, blocks, not self._takes_buckets, ranged)
        if self._drift:
            alarm = self._drift.run(steps)
        else:
            healthy = estimator.baselines[:-1]
            if not ranged:
                healthy = np.full(len(healthy), self.healthy)
            effect: Any = rule.design_effect
            if effect == "auto":
                effect = estimator.design_effects[:, None]
                if state.seen < _START_UP_TRIALS:
                    seen = state.seen + counted.cumsum().reshape(counted.shape) - counted
                    effect = np.maximum(effect, _start_up_effect(seen))
            share = ~np.isnan(healthy)[:, None] / effect
            counts = _evidence(steps, skip, share, np.nan_to_num(healthy)[:, None])
            alarm, state.log_r = mixture.run(state.log_r, RISE, *counts, rule.false_alarm_every)
            alarm = None if alarm is None else alarm - skip
        if alarm is None:
            state.stats = estimator.after_all()
        else:
            state.stats = estimator.before((alarm + skip) // BLOCK)
        return alarm

    def _detect_recovery(self, steps: Steps) -> int | None:
        counts = _evidence(steps, 0, 1 / self.design_effect, self._recovery_null)
        alarm, self.state.log_r = mixture.run(self.state.log_r, FALL, *counts, _RESOLVE_THRESHOLD)
        return alarm

    @property
    def _recovery_null(self) -> float:
        """A little above the healthy rate, so that a model that is just healthy does resolve."""
        rate = self.state.recovery_rate or 0.0
        return rate + min(_RESOLVE_MARGIN, rate / 4, (1 - rate) / 4)

    def _transition(self) -> None:
        state = self.state
        state.log_r = list(mixture.START)
        if self.firing:
            self.state.recent = _since_change(self.state.recent, self._recovery_null, worse=False)
            state.recovery_rate = None
            return
        failures, total = state.stats.totals
        overall = (failures + 0.5) / (total + 1)
        self.state.recent = _since_change(self.state.recent, self.healthy or overall, worse=True)
        failed, tried = weighting.effective(self.state.recent)
        failures, total = failures - float(failed.sum()), total - float(tried.sum())
        state.usual = None
        if 0 <= failures <= total >= BLOCK:
            state.usual, overall = failures / total, (failures + 0.5) / (total + 1)
        state.recovery_rate, state.unreported = self.healthy or overall, True


def _evidence(steps: Steps, skip: int, share: Any, healthy: Any) -> tuple[Any, Any, Any]:
    """Failures, trials and the null, as `mixture.run` takes them. A trial counts as `share`."""
    failures, counted, odds = weighting.reviewed(steps)
    null = among_reviewed(healthy, None if odds is None else in_blocks(odds, skip))
    return in_blocks(failures, skip) * share, in_blocks(counted, skip) * share, null


def _start_up_effect(seen: Any) -> Any:
    return _START_UP_EFFECT - (_START_UP_EFFECT - 1) * seen / _START_UP_TRIALS


def _suffix_sums(values: NDArray[Any]) -> NDArray[np.float64]:
    return values[::-1].cumsum(dtype=np.float64)


def _since_change(steps: Steps, rate: float, worse: bool) -> Steps:
    """The final stretch whose failure rate is least likely under `rate`."""
    failures, counted, odds = weighting.reviewed(steps)
    m, n = _suffix_sums(failures), _suffix_sums(counted)
    rate = among_reviewed(rate, None if odds is None else odds[-1])
    own = np.clip(m / n, 1e-12, 1 - 1e-12)
    log_ratio = m * np.log(own / rate) + (n - m) * np.log((1 - own) / (1 - rate))
    return steps[-1 - int(np.where((own > rate) == worse, log_ratio, -log_ratio).argmax()) :]
