"""One sequential rule on one slice: it fires on evidence, and resolves on evidence."""

import math
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.alerts import mixture, trials
from monitor.alerts.drift import Drift
from monitor.alerts.learning import BaselineEstimator, Learned
from monitor.alerts.mixture import BLOCK, in_blocks
from monitor.alerts.trials import Packed, Steps
from monitor.config.alerts import AlertConfig

RECENT_TRIALS = 2000
_RESOLVE_THRESHOLD, _RESOLVE_MARGIN = 30_000, 0.025
# Few enough for the processor's cache, and for little work to be wasted after a trip.
_STEPS_AT_ONCE = 4000


class Memory(msgspec.Struct):
    """A detector's state, as it is stored."""

    learned: Learned = msgspec.field(default_factory=Learned)
    logs: list[float] = msgspec.field(default_factory=lambda: list(mixture.START))
    """The evidence for a fall or, while firing, for a recovery."""
    fell_from: float | None = None
    """While firing, the failure rate to get back to."""
    usual: float | None = None
    """The failure rate before the latest fall."""
    unreported: bool = False
    """Whether it has fired since the last evaluation."""
    seen: int = 0
    recent: Packed = trials.singles(np.zeros(0, bool)).pack()
    drift: tuple[int, bytes] = (0, b"")


class Detector:
    """Latches when the rule's detector trips, until a mirror detector shows recovery.

    `recent` holds the latest steps, which the alert's value is worked out from. On a trip it is
    cut back to the likeliest moment of the change.
    """

    def __init__(
        self, rule: AlertConfig, stored: bytes | None = None, takes_buckets: bool = False
    ) -> None:
        self.rule, self._takes_buckets = rule, takes_buckets
        self.memory = msgspec.msgpack.decode(stored, type=Memory) if stored else Memory()
        self.recent = trials.unpack(self.memory.recent)
        self._drift = Drift(rule, self.memory.drift) if rule.detector else None

    def stored(self) -> bytes:
        """What `__init__` takes back."""
        self.memory.recent = self.recent.pack()
        if self._drift:
            self.memory.drift = self._drift.stored()
        return msgspec.msgpack.encode(self.memory)

    @property
    def firing(self) -> bool:
        """Whether a fall has been found, and no recovery since."""
        return self.memory.fell_from is not None

    @property
    def healthy(self) -> float | None:
        """The highest failure rate that is not a fall, once there is one."""
        if isinstance(floor := self.rule.falls_below, float):
            return trials.failure_rate(self.rule.metric, floor)
        baseline = self.memory.learned.baseline
        return None if floor is None or math.isnan(baseline) else baseline

    @property
    def design_effect(self) -> float:
        """How many trials count as one."""
        given = self.rule.design_effect
        return self.memory.learned.design_effect if given == "auto" else given

    @property
    def evidence(self) -> float:
        """From 0 to 1, where it fires."""
        return 1 if self.firing else mixture.progress(self.memory.logs, self.rule.false_alarm_every)

    def feed(self, steps: Steps) -> list[int]:
        """Take single trials, or one bucket. Returns the steps at which it fired or resolved."""
        self.memory.seen += int(steps.trials.sum())
        flips, done = [], 0
        while done < len(steps):
            taken = steps[done : done + _STEPS_AT_ONCE]
            trip = self._seek_recovery(taken) if self.firing else self._seek_fall(taken)
            taken = taken if trip is None else taken[: trip + 1]
            done += len(taken)
            recent = trials.joined([self.recent, taken])[-RECENT_TRIALS:]
            self.recent = recent[-1 - int(_from_end(recent.trials).searchsorted(RECENT_TRIALS)) :]
            if trip is not None:
                flips.append(done - 1)
                self._flip()
        return flips

    def _seek_fall(self, steps: Steps) -> int | None:
        memory, rule = self.memory, self.rule
        skip = int(memory.learned.partial[1])
        failures, counted = in_blocks(steps.failures, skip), in_blocks(steps.trials, skip)
        skip *= len(counted) > 1
        chain = np.concatenate([self.recent.failures[-1:].sum(keepdims=True), steps.failures]) > 0
        repeats = in_blocks(chain[:-1] & chain[1:], skip)
        blocks = np.stack([failures, counted, repeats]).sum(axis=2)
        lesson = BaselineEstimator(memory.learned, blocks, ordered=not self._takes_buckets)
        if self._drift:
            trip = self._drift.run(steps)
        else:
            healthy = lesson.baselines[:-1]
            if rule.falls_below != "baseline":
                healthy = np.full(len(healthy), self.healthy)
            effect = lesson.design_effects if rule.design_effect == "auto" else rule.design_effect
            weight = (~np.isnan(healthy) / effect)[:, None]
            trip, memory.logs = mixture.run(
                memory.logs,
                mixture.RISE,
                failures * weight,
                counted * weight,
                np.nan_to_num(healthy),
                rule.false_alarm_every,
            )
            trip = None if trip is None else trip - skip
        if trip is None:
            memory.learned = lesson.after_all()
        else:
            memory.learned = lesson.before((trip + skip) // BLOCK)
        return trip

    def _seek_recovery(self, steps: Steps) -> int | None:
        memory, effect = self.memory, self.design_effect
        trip, memory.logs = mixture.run(
            memory.logs,
            mixture.FALL,
            in_blocks(steps.failures) / effect,
            in_blocks(steps.trials) / effect,
            self._still_bad,
            _RESOLVE_THRESHOLD,
        )
        return trip

    @property
    def _still_bad(self) -> float:
        """A little above the healthy rate, so that a model that is just healthy does resolve."""
        rate = self.memory.fell_from or 0.0
        return rate + min(_RESOLVE_MARGIN, rate / 4, (1 - rate) / 4)

    def _flip(self) -> None:
        memory = self.memory
        memory.logs = list(mixture.START)
        if self.firing:
            self.recent = _since_change(self.recent, self._still_bad, worse=False)
            memory.fell_from = None
            return
        failures, total = memory.learned.totals
        overall = (failures + 0.5) / (total + 1)
        self.recent = _since_change(self.recent, self.healthy or overall, worse=True)
        failures -= int(self.recent.failures.sum())
        total -= int(self.recent.trials.sum())
        memory.usual = None
        if 0 <= failures <= total >= BLOCK:
            memory.usual, overall = failures / total, (failures + 0.5) / (total + 1)
        memory.fell_from, memory.unreported = self.healthy or overall, True


def _from_end(values: NDArray[Any]) -> NDArray[np.int64]:
    return values[::-1].cumsum(dtype=np.int64)


def _since_change(steps: Steps, rate: float, worse: bool) -> Steps:
    """The final stretch whose failure rate is least likely under `rate`."""
    m, n = _from_end(steps.failures), _from_end(steps.trials)
    own = np.clip(m / n, 1e-12, 1 - 1e-12)
    surprise = m * np.log(own / rate) + (n - m) * np.log((1 - own) / (1 - rate))
    return steps[-1 - int(np.where((own > rate) == worse, surprise, -surprise).argmax()) :]
