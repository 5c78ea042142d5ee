"""The rules on silence. They need only the times of rows, so they are evaluated with no counts."""

import math
from dataclasses import replace

import numpy as np

from monitor.alerts.manager import Alerts, Transition
from monitor.config.schema import Config
from monitor.config.sections.alerts import AlertConfig
from monitor.core.storage.store import MemoryStore
from monitor.counting.counts.activity import Activity
from monitor.engine.engine import Engine
from monitor.metrics.margins import Floats
from monitor.runners.files.replay.slots import Slots, after


def silence_limit(rule: AlertConfig) -> float | None:
    """The silence that a rule allows, if it is a rule on silence."""
    return rule.no_predictions_for or rule.no_outcomes_for


class Silences:
    """The silence rules of a config that has one model, given the times of its accepted rows."""

    def __init__(self, config: Config, start: float, predictions: Floats, outcomes: Floats) -> None:
        rules = list(filter(silence_limit, config.alerts))
        config = config.model_copy(update={"alerts": rules})
        self.alerts = Alerts(config, MemoryStore())
        self._empty, self._event_times = (
            Engine(config, start).snapshot(start),
            (predictions, outcomes),
        )
        self._slots = Slots(config.evaluation_interval)
        self._waits = {rule.name: rule.for_ for rule in rules}
        turns = [np.zeros(0)]
        for rule in rules:
            times = predictions if rule.no_predictions_for else outcomes
            limit = silence_limit(rule) or 0
            gap_starts, gap_ends = np.append(start, times), np.append(times, math.inf)
            too_long = gap_ends >= gap_starts + limit
            # A rule can change at the first event, and where a long gap ends or reaches the limit.
            turns += [times[:1], times[too_long[:-1]], gap_starts[too_long] + limit]
        self._wakes = np.unique(self._slots.of(np.concatenate(turns)))
        self._slot = int(self._slots.of(np.array([start]))[0]) - 1
        self.transitions: list[Transition] = self.alerts.evaluate(self._empty)
        self.judged: set[str] = set()
        """The rules that have not been `no_data` throughout."""

    def advance(self, slot: int) -> None:
        """Evaluate a slot, and before it each one in which an alert can change."""
        while self._slot < slot:
            pending = (status for status in self.alerts.statuses if status.state == "pending")
            due = (
                (status.since + self._waits[status.name]) // self._slots.interval
                for status in pending
            )
            self._slot = int(max(self._slot + 1, min(slot, after(self._wakes, self._slot), *due)))
            self._evaluate(self._slot * self._slots.interval)

    def _evaluate(self, now: float) -> None:
        prediction, outcome = (
            float(times[count - 1]) if (count := times.searchsorted(now, "right")) else None
            for times in self._event_times
        )
        activity = Activity(last_prediction=prediction, last_outcome=outcome)
        models = {n: replace(m, time=now, activity=activity) for n, m in self._empty.models.items()}
        self.transitions += self.alerts.evaluate(replace(self._empty, time=now, models=models))
        self.judged.update(
            status.name for status in self.alerts.statuses if status.state != "no_data"
        )
