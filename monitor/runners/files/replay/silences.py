"""The rules on silence. They need only the times of rows, so they are evaluated with no counts."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from monitor.alerts.manager import Alerts, Transition
from monitor.config.schema import Config
from monitor.config.sections.alerts import AlertConfig
from monitor.core.storage.store import MemoryStore
from monitor.counting.counts import rhythm
from monitor.counting.counts.activity import Activity
from monitor.counting.counts.rhythm import Calendar, Rhythm
from monitor.engine.engine import Engine
from monitor.metrics.margins import Floats
from monitor.runners.files.replay.slots import Slots, after


class _Feed:
    """The times of a model's predictions or of its outcomes, in order."""

    def __init__(self, times: Floats) -> None:
        self.times, self._slots = times, rhythm.slots_of(times)

    def last(self, now: float) -> float | None:
        """The time of the latest event up to `now`."""
        count = self.times.searchsorted(now, "right")
        return float(self.times[count - 1]) if count else None

    def rhythm_at(self, last: float | None) -> Rhythm:
        """What a live service has learned once it has had the event at the time `last`."""
        count = 0 if last is None else self._slots.searchsorted(last // rhythm.SLOT, "right")
        return Rhythm(Calendar.of(self._slots[:count]))

    def turns(self, rule: AlertConfig, start: float) -> Floats:
        """When a rule can change: at the first event, and where a gap grows too long or ends."""
        gap_starts, gap_ends = np.append(start, self.times), np.append(self.times, math.inf)
        limits = np.full(len(gap_starts), rhythm.MIN_SILENCE)
        if rule.silence == "usual":
            for index in np.flatnonzero(gap_ends >= gap_starts + limits):
                limits[index] = self.rhythm_at(gap_starts[index]).allowed_silence(gap_starts[index])
        else:
            limits[:] = rule.silence
        too_long = gap_ends >= gap_starts + limits
        ends = self.times[too_long[:-1]]
        return np.concatenate([self.times[:1], ends, (gap_starts + limits)[too_long]])


class Silences:
    """The silence rules of a config that has one model, given the times of its accepted rows."""

    def __init__(self, config: Config, start: float, predictions: Floats, outcomes: Floats) -> None:
        rules = [rule for rule in config.alerts if rule.silence]
        config = config.model_copy(update={"alerts": rules})
        self.alerts = Alerts(config, MemoryStore())
        self._empty = Engine(config, start).snapshot(start)
        self._feeds = _Feed(predictions), _Feed(outcomes)
        self._slots = Slots(config.evaluation_interval)
        turns = [np.zeros(0)]
        turns += [self._feeds[bool(rule.no_outcomes_for)].turns(rule, start) for rule in rules]
        self._wakes = np.unique(self._slots.of(np.concatenate(turns)))
        self._slot = int(self._slots.of(np.array([start]))[0]) - 1
        self.transitions: list[Transition] = self.alerts.evaluate(self._empty)
        self.judged: set[str] = set()
        """The rules that have not been `no_data` throughout."""

    def advance(self, slot: int) -> None:
        """Evaluate a slot, and before it each one in which an alert can change."""
        while self._slot < slot:
            due = (time // self._slots.interval for time in self._ends_of_waits())
            self._slot = int(max(self._slot + 1, min(slot, after(self._wakes, self._slot), *due)))
            self._evaluate(self._slot * self._slots.interval)

    def _ends_of_waits(self) -> Iterator[float]:
        """When each pending alert is due to fire."""
        for status in (status for status in self.alerts.statuses if status.state == "pending"):
            rule, result = self.alerts.results[status.key]
            if status.covered_at is None:
                yield status.since + rule.for_
            else:
                to_go = (status.covered_at + 1 - result.observed) * (result.usual or 0)
                yield self._slot * self._slots.interval + to_go

    def _evaluate(self, now: float) -> None:
        predictions, outcomes = self._feeds
        activity = Activity(last_prediction=predictions.last(now), last_outcome=outcomes.last(now))
        activity.prediction_rhythm = predictions.rhythm_at(activity.last_prediction)
        activity.outcome_rhythm = outcomes.rhythm_at(activity.last_outcome)
        models = {n: replace(m, time=now, activity=activity) for n, m in self._empty.models.items()}
        self.transitions += self.alerts.evaluate(replace(self._empty, time=now, models=models))
        self.judged.update(
            status.name for status in self.alerts.statuses if status.state != "no_data"
        )
