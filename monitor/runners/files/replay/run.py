"""The engine, driven by the events' own clock."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from monitor.alerts.manager import Transition
from monitor.config.schema import Config
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.models import ModelConfig
from monitor.config.types import duration_text
from monitor.core.errors import LimitError
from monitor.counting.counts.cells import EMPTY, Ints
from monitor.counting.counts.tiers import HOUR
from monitor.counting.join.event_time import EventTimeJoiner
from monitor.engine.engine import Engine
from monitor.formats.checks import Rejections
from monitor.formats.files import Chunk
from monitor.queries.alert_status import AlertStatus, key_of
from monitor.queries.analysis.timestamp_outliers import main_run
from monitor.queries.snapshot import ModelSnapshot, Snapshot
from monitor.runners.files.replay.event_log import EventLog
from monitor.runners.files.replay.forecast import COUNTED
from monitor.runners.files.replay.schedule import USUAL_LOOKS, Schedule
from monitor.runners.files.replay.silences import Silences
from monitor.runners.files.replay.slots import Slots, after

_USUAL_SAMPLES, _MAX_SAMPLES = 1000, 200_000
_ROUND_STEPS = (15, 60, 300, 900, 3600, 21600, 86400)


class Replay:
    """One run, from the first event to the first evaluation that sees the last.

    Each of `samplers` is shown a snapshot of each model, every `step` seconds and at the end.
    The first `explained` firings of each rule get an explanation. A figure that moves with the
    clock is evaluated about `looks` times at most.
    """

    def __init__(
        self,
        config: Config,
        logs: Mapping[str, EventLog],
        rejections: Rejections,
        samplers: Sequence[Callable[[Snapshot], None]] = (),
        step: float | None = None,
        explained: int = 0,
        looks: int = USUAL_LOOKS,
    ) -> None:
        self._looks = looks
        self._config, self._logs, self._explained = config, logs, explained
        self._firings: Counter[tuple[str, str]] = Counter()
        self._rejections, self._samplers = rejections, samplers
        self.start = min(float(log.batch.time[0]) for log in logs.values())
        self.end = max(float(log.batch.time[-1]) for log in logs.values())
        self.sampled = _main_span(logs) if samplers else (self.start, self.end)
        """The time that samples are taken in. It leaves out stray timestamps, such as 1970."""
        interval, span = config.evaluation_interval, self.sampled[1] - self.sampled[0]
        if step is None:
            least = span / _USUAL_SAMPLES
            step = next((s for s in _ROUND_STEPS if s >= least), math.ceil(least / 86400) * 86400)
        self._stride = max(1, round(step / interval))
        self.step = self._stride * interval
        if samplers and span / self.step > _MAX_SAMPLES:
            raise LimitError(
                f"a step of {duration_text(self.step)} is past the limit of {_MAX_SAMPLES:,} "
                "samples for these files: give a longer --step"
            )
        self.state_changes: list[Transition] = []
        """Each time that an alert began or ceased to fire."""
        self.statuses: list[AlertStatus] = []
        """Each rule on each slice, at the end."""
        self.models: list[ModelSnapshot] = []
        """Each model, at the end."""
        self._places = {(r.name, config.model_of(r)): n for n, r in enumerate(config.alerts)}
        self.unjudged = set(self._places)
        """The name and model of each rule that has been `no_data` on every slice throughout."""

    @property
    def transitions(self) -> list[Transition]:
        """When each incident began and ended, leaving out the flapping in between."""
        kept: dict[int, Transition] = {}
        latest: dict[bytes, int] = {}
        for index, change in enumerate(self.state_changes):
            if change.reopens:
                del kept[latest[change.alert.key]]
            else:
                kept[index], latest[change.alert.key] = change, index
        return list(kept.values())

    def run(self) -> Iterator[Chunk]:
        """Do the work. The chunks that it yields show its progress."""
        # Models share nothing but the clock, so each can have its own schedule.
        for name, model in self._config.models.items():
            rules = [rule for rule in self._config.alerts if self._config.model_of(rule) == name]
            model = model if self._samplers else _as_needed(model, rules)
            config = self._config.model_copy(update={"models": {name: model}, "alerts": rules})
            log = self._logs.get(name) or EventLog.empty(config, name)
            yield from self._run_model(name, config, log)
        self.state_changes.sort(key=lambda change: (change.time, self._place(change.alert)))
        self.statuses.sort(key=self._place)

    def _place(self, alert: AlertStatus) -> int:
        """Where an alert's rule is in the config. Built-in alerts come after the rules."""
        return self._places.get((alert.name, alert.slice["model"]), len(self._places))

    def _evaluate(self, engine: Engine, now: float) -> None:
        self.state_changes += [self._explain(engine, change) for change in engine.evaluate(now)]
        for status in engine.alerts.statuses if self.unjudged else ():
            if status.state != "no_data":
                self.unjudged.discard((status.name, status.slice["model"]))

    def _explain(self, engine: Engine, change: Transition) -> Transition:
        """The same transition, with its explanation if it is a firing that is due one."""
        alert, alerts = change.alert, engine.alerts
        serial = alerts.incidents.open.get(key_of(alert.name, alert.slice), 0)
        if change.reopens or (question := alerts.questions.get(serial)) is None:
            return change
        self._firings[rule := (alert.name, alert.slice["model"])] += 1
        answer = question.answer() if self._firings[rule] <= self._explained else None
        alerts.record(serial, answer)
        return replace(change, finding=answer[0]) if answer else change

    def _run_model(self, name: str, whole: Config, log: EventLog) -> Iterator[Chunk]:
        """Replay the one model of a config. Its rules on silence are evaluated apart."""
        rules = [rule for rule in whole.alerts if not rule.silence]
        config = whole.model_copy(update={"alerts": rules})
        schedule, interval = (
            Schedule(config, log, self.start, self.end, self._looks),
            config.evaluation_interval,
        )
        yield from schedule.prepare()
        times, cuts = log.batch.time, schedule.cuts
        prediction_times = times[log.batch.predicted.present & schedule.accepted]
        outcome_times = times[log.batch.actual.present & schedule.accepted]
        silences = Silences(whole, self.start, prediction_times, outcome_times)
        # Like a service that starts just before the first event, it evaluates once with no data.
        engine = Engine(config, self.start, joiner_type=EventTimeJoiner)
        self._evaluate(engine, self.start)
        first, last = schedule.slots.of(np.array([self.start, self.end])).tolist()
        samples = self._sample_slots(schedule.slots)
        slot, row = first, 0
        while True:
            rows_due = int(times.searchsorted(slot * interval, "right"))
            while row < rows_due:
                stop = min(rows_due, int(cuts[cuts.searchsorted(row, "right")]))
                self._count(engine, name, log, slice(row, stop))
                yield log.progress(f"model {name!r}", stop)
                row = stop
            self._evaluate(engine, slot * interval)
            if (rest := schedule.drift_interval(engine)) > HOUR:  # longer than it is when live
                engine.alerts.detectors.min_interval = rest
            if after(samples, slot - 1) == slot:
                silences.advance(slot)
                self._sample(engine, silences)
            if slot == last:
                break
            slot = int(min(schedule.next_slot(engine, slot), after(samples, slot), last))
        silences.advance(last)
        self.models += engine.snapshot(engine.now).models.values()
        self.state_changes += silences.transitions
        self.statuses += engine.alerts.statuses + silences.alerts.statuses
        self.unjudged -= {(rule, name) for rule in silences.judged}
        positive = self.models[-1].classes.positive
        self.unjudged -= {(rule.name, name) for rule in rules if not rule.applies(positive)}

    def _count(self, engine: Engine, name: str, log: EventLog, rows: slice) -> None:
        """Count some rows, and report those past a limit, which only the engine can tell."""
        batch = log.batch.take(rows)
        engine.count_on_event_time(name, batch)
        if batch.row_errors.clean:
            return
        was_valid = log.batch.row_errors.good[rows]
        for index in batch.row_errors.rejected().tolist():
            if was_valid[index]:
                file, number = log.origins.row(rows.start + index)
                self._rejections.note(file, number, batch.row_errors.fault(index))

    def _sample_slots(self, slots: Slots) -> Ints:
        """The slots to sample: each multiple of the step within `sampled`, and its end."""
        if not self._samplers:
            return EMPTY.keys
        since, until = slots.of(np.array(self.sampled)).tolist()
        first = math.ceil(since / self._stride) * self._stride
        return np.append(np.arange(first, until, self._stride), until)

    def _sample(self, engine: Engine, silences: Silences) -> None:
        statuses = sorted(engine.alerts.statuses + silences.alerts.statuses, key=self._place)
        snapshot = replace(engine.snapshot(engine.now), alerts=statuses)
        for sampler in self._samplers:
            sampler(snapshot)


def _main_span(logs: Mapping[str, EventLog]) -> tuple[float, float]:
    """The first and last times of the events, without timestamps that lie far from the rest."""
    every = np.concatenate([log.batch.time for log in logs.values()])
    times, sizes = np.unique(every, return_counts=True)
    kept = times[main_run(times, sizes.astype(float))]
    return float(kept[0]), float(kept[-1])


def _as_needed(model: ModelConfig, rules: Sequence[AlertConfig]) -> ModelConfig:
    """A model without the scores and windows that neither its rules nor their explanations read."""
    rules = [rule for rule in rules if rule.metric]
    if any(rule.catalog_metric.key not in COUNTED for rule in rules):
        return model
    named = {name for rule in rules for name in (rule.window, rule.compared_with)}
    windows = {name: spec for name, spec in model.windows.items() if name in named}
    needs_every_window = not windows or not all(rule.window for rule in rules)
    return model.model_copy(
        update={"scores": False, "windows": model.windows if needs_every_window else windows}
    )
