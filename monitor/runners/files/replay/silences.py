"""The rules on silence, which need only the times of rows, and so are evaluated with no counts."""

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


def limit_of(rule: AlertConfig) -> float | None:
    """The silence that a rule allows, if it is a rule on silence."""
    return rule.no_predictions_for or rule.no_outcomes_for


class Silences:
    """Those of a config that has one model, given when its accepted rows came."""

    def __init__(self, config: Config, start: float, predictions: Floats, outcomes: Floats) -> None:
        rules = list(filter(limit_of, config.alerts))
        config = config.model_copy(update={"alerts": rules})
        self.alerts = Alerts(config, MemoryStore())
        self._empty, self._heard = Engine(config, start).snapshot(start), (predictions, outcomes)
        self._slots, self._waits = (
            Slots(config.evaluation_interval),
            {r.name: r.for_ for r in rules},
        )
        turns = [np.zeros(0)]
        for rule in rules:
            heard, limit = predictions if rule.no_predictions_for else outcomes, limit_of(rule) or 0
            before = np.append(start, heard)
            wide = np.append(heard, math.inf) >= before + limit
            turns += [heard[:1], heard[wide[:-1]], before[wide] + limit]
        self._wakes = np.unique(self._slots.of(np.concatenate(turns)))
        self._slot = int(self._slots.of(np.array([start]))[0]) - 1
        self.transitions: list[Transition] = self.alerts.evaluate(self._empty)
        self.judged: set[str] = set()
        """The rules that have not been `no_data` throughout."""

    def advance(self, slot: int) -> None:
        """Evaluate a slot, and before it each one in which an alert can change."""
        while self._slot < slot:
            pending = (own for own in self.alerts.statuses if own.state == "pending")
            due = ((own.since + self._waits[own.name]) // self._slots.interval for own in pending)
            self._slot = int(max(self._slot + 1, min(slot, after(self._wakes, self._slot), *due)))
            self._evaluate(self._slot * self._slots.interval)

    def _evaluate(self, now: float) -> None:
        prediction, outcome = (
            float(times[count - 1]) if (count := times.searchsorted(now, "right")) else None
            for times in self._heard
        )
        activity = Activity(last_prediction=prediction, last_outcome=outcome)
        models = {n: replace(m, time=now, activity=activity) for n, m in self._empty.models.items()}
        self.transitions += self.alerts.evaluate(replace(self._empty, time=now, models=models))
        self.judged.update(own.name for own in self.alerts.statuses if own.state != "no_data")
