"""Which evaluations a replay may skip, and which rows it may apply together.

A slot is skipped only if no alert can fire or resolve in it, or begin a wait that ends in firing.
The exception is a figure that is corrected for delay or in doubt. It moves with the clock, and is
evaluated four times a bucket, up to a limit on such looks in all.
"""

import math
from collections.abc import Iterator

import numpy as np

from monitor.alerts import intake
from monitor.alerts.detectors.sequential import takes_buckets
from monitor.alerts.flapping import scope_of
from monitor.config.schema import Config
from monitor.config.sections.alerts import AlertConfig
from monitor.core.caching import cached_property
from monitor.counting.counts.cells import EMPTY, Ints
from monitor.counting.counts.changes import EXPIRY, OUTCOME, Changes
from monitor.counting.join.event_time import ARRIVAL
from monitor.engine.engine import Engine
from monitor.engine.model import Model
from monitor.formats.files import Chunk
from monitor.metrics.margins import Floats
from monitor.runners.files.replay.event_log import EventLog
from monitor.runners.files.replay.forecast import COUNTED, Forecast, can_forecast
from monitor.runners.files.replay.prescan import ReplayPrescan
from monitor.runners.files.replay.slots import Slots, after

_MAX_ROWS = 100_000
USUAL_LOOKS = 2000
"""How often a figure that moves with the clock is evaluated at most."""
# A corrected detector goes through its slice's history each time, so a look at many counts as more.
_DETECTORS_PER_LOOK = 4
_OF_THE_MATRIX = COUNTED - {"awaiting_outcome"}


class Schedule:
    """The schedule for a config that has one model. Run `prepare` first.

    `cuts` are the row numbers at which a batch must end. `_wakes` are the slots that must be
    evaluated whatever the rules have seen so far.
    """

    def __init__(self, config: Config, log: EventLog, start: float, end: float, looks: int) -> None:
        self._looks = looks
        (self._name, self._model), *_ = config.models.items()
        self._config, self._log, self._times = config, log, log.batch.time
        self.slots = Slots(config.evaluation_interval)
        self._start, self._end = start, end + self.slots.interval
        self._retire_after = self._model.retire_after or config.retire_after
        self._cut_times: list[Floats] = [self._times[_MAX_ROWS::_MAX_ROWS]]
        self._wakes: Ints = EMPTY.keys
        self._spell_ends: dict[str, Ints] = {}
        """For each rule that has a forecast, the slots in which its bad spells end."""
        self._moves: dict[str | None, Ints] = {}

    @property
    def cuts(self) -> Ints:
        """The row numbers at which a batch must end."""
        ends = self._times.searchsorted(np.concatenate(self._cut_times), "right")
        return np.unique(np.append(ends, len(self._times)))

    def prepare(self) -> Iterator[Chunk]:
        """Work the schedule out. The chunks that it yields show its progress."""
        log, prescan = self._log, ReplayPrescan(self._config, self._start)
        self._for_new_slices()
        predicts, versions = log.has(log.batch.predicted), log.batch.version.codes
        for code in np.unique(versions[predicts]):
            self._around_gaps(self._times[predicts & (versions == code)], self._retire_after)
        yield from prescan.run(log, self.cuts, self._end)
        self.accepted = prescan.accepted
        for parts in prescan.active.values():  # an outcome may keep a silent version live
            self._around_gaps(np.sort(np.concatenate(parts)), self._retire_after)
        self._wake_at(np.concatenate(prescan.wakes))
        self._for_the_join([changes for parts in prescan.changes.values() for changes in parts])
        if not log.has(log.batch.actual)[predicts].all():
            # Some outcomes come after their predictions, so a correction may set in at any time.
            looks = np.linspace(self._start, self._end, self._looks // 10)[1:-1]
            self._wake_at(self.slots.of(looks))
        classes = len(prescan.classes[-1][1].names)
        for rule in self._config.alerts:
            if can_forecast(rule, self._model, classes) and not _met_a_limit(prescan.model):
                forecast = Forecast(rule, prescan, self.slots)
                self._wake_at(forecast.wakes)
                self._spell_ends[rule.name] = forecast.spell_ends
            else:
                self._for_rule(rule)

    def _for_the_join(self, changes: list[Changes]) -> None:
        """Note when the assumptions are made, and when ids expire."""
        assumed, expired = [np.zeros(0)], [np.zeros(0)]
        for part in changes:
            made = part.assumed & (part.sign > 0) & (part.cause <= OUTCOME)
            assumed.append(np.append(part.optional[ARRIVAL][made], part.outcome_time[made]))
            expired.append(part.optional[ARRIVAL][(part.cause == EXPIRY) & (part.sign > 0)])
        self._event_times = np.concatenate([self._times, *assumed])
        self._expiries = self.slots.of(np.concatenate(expired))

    def _moves_of(self, window: str | None) -> Ints:
        """A slot for each time that a case may enter or leave a window.

        A row counts twice, since it can take one case out as it puts another in.
        """
        if window not in self._moves:
            times, spec = self._event_times, self._model.windows.get(window or "")
            moves = [self.slots.of(times)] * (2 if spec else 1)
            if spec and spec.duration is not None:
                moves.append(self.slots.leaving(times, spec))
                if spec.offset:
                    moves.append(self.slots.entering(times, spec))
            self._moves[window] = np.sort(np.concatenate(moves))
        return self._moves[window]

    @cached_property
    def _all_moves(self) -> Ints:
        """The slots in which anything enters or leaves any window, or an id expires."""
        moves = map(self._moves_of, self._model.windows)
        return np.unique(np.concatenate([self._expiries, *moves]))

    def _wake_at(self, slots: Ints) -> None:
        self._wakes = np.union1d(self._wakes, slots)

    def _stop_at(self, times: Floats) -> None:
        """Have the rows at these times arrive on time, and be evaluated straight away."""
        self._cut_times.append(times)
        self._wake_at(self.slots.of(times))

    def _for_new_slices(self) -> None:
        """Stop at the first row of each class and segment value, which may start a new alert."""
        log, limits = self._log, self._config.limits
        for column in (log.batch.predicted, log.batch.actual):
            # Any new set may hold a new class.
            most = len(column.names) if self._model.multilabel else limits.classes
            self._stop_at(log.first_times(column, most))
        for segment in {rule.segment for rule in self._config.alerts if rule.segment}:
            column = log.batch.segments[segment]
            self._stop_at(log.first_times(column, limits.segment_values + 2))

    def _around_gaps(self, times: Floats, gap: float) -> None:
        """End a batch where each pause of at least `gap` seconds begins, and stop where it ends."""
        wide = np.diff(times, prepend=-math.inf, append=math.inf) >= gap
        self._stop_at(times[wide[:-1]])
        self._cut_times.append(times[wide[1:]])

    def _for_rule(self, rule: AlertConfig) -> None:
        """Add the slots and cuts that a rule needs when it has no forecast."""
        times, batch = self._times, self._log.batch
        if rule.rejected_above is not None and not batch.row_errors.clean:
            bad = np.concatenate([[-math.inf], times[~batch.row_errors.good], [math.inf]])
            later = bad.searchsorted(times)
            reach = rule.over * (1 + 2 / intake.BUCKETS) + 2 * self.slots.interval
            near = np.minimum(bad[later] - times, times - bad[later - 1]) <= reach
            self._wake_at(self.slots.of(times[near | np.roll(near, -1)]))
        elif rule.sequential and takes_buckets(rule, self._model):
            spec = self._model.windows[rule.window or ""]
            periods = np.floor((times - spec.offset) / spec.bucket)
            self._cut_times.append(times[:-1][np.diff(periods) > 0])
            self._wake_at(self.slots.maturing(self._event_times, spec))

    def next_slot(self, engine: Engine, slot: int) -> float:
        """The slot to evaluate after `slot`, which the engine has just evaluated."""
        if _met_a_limit(engine.models[self._name]):  # the prescan counted those rows
            self._spell_ends = {}
        due = min(self._deadlines(engine), default=math.inf)
        # A slot too early is harmless, so deadlines are rounded down.
        candidates = [
            due if math.isinf(due) else due // self.slots.interval,
            after(self._wakes, slot),
        ]
        moves_until_change: dict[tuple[str | None, bool], int] = {}
        for rule, result in engine.alerts.results.values():
            if result.drifts:
                continue
            if rule.name in self._spell_ends:
                if result.bad:
                    candidates.append(after(self._spell_ends[rule.name], slot))
            elif rule.metric is not None:
                for window in (rule.window, rule.compared_with or rule.window):
                    plain = rule.catalog_metric.key in _OF_THE_MATRIX
                    key = None if rule.sequential else window, plain
                    moves_until_change[key] = min(
                        result.rows_until_change,
                        moves_until_change.get(key, result.rows_until_change),
                    )
        for (window, plain), moves in moves_until_change.items():
            candidates.append(
                after(self._moves_of(window) if plain else self._all_moves, slot, moves)
            )
        return max(slot + 1, min(candidates))

    def drift_interval(self, engine: Engine) -> float:
        """The least time between two looks at the figures that move with the clock."""
        results = engine.alerts.results.values()
        detectors = sum(result.drifts and rule.sequential for rule, result in results)
        return (self._end - self._start) / self._looks * max(1, detectors / _DETECTORS_PER_LOOK)

    def _deadlines(self, engine: Engine) -> Iterator[float]:
        """The times at which the clock alone may change an alert, or retire a version."""
        alerts = engine.alerts
        statuses, shortest = alerts.statuses, self.drift_interval(engine)
        firing = {scope_of(status.name, status) for status in statuses if status.state == "firing"}
        for status, (rule, result) in zip(statuses, alerts.results.values(), strict=True):
            covered = status.covered_at is not None
            yield (
                status.since + rule.for_ if status.state == "pending" and not covered else math.inf
            )
            yield result.due
            # An alert that a broader one has kept pending may fire at any time after that resolves.
            if result.drifts or (covered and scope_of(rule.covered_by or "", status) not in firing):
                window = self._model.windows.get(rule.window or "")
                yield engine.now + max(shortest, window.bucket / 4 if window else 0)
        for seen in engine.models[self._name].record.last_seen.values():
            if engine.now - seen <= self._retire_after:
                yield seen + self._retire_after


def _met_a_limit(model: Model) -> bool:
    """Whether a version was refused, or a segment value lost its place.

    Both depend on how the rows are batched, so the prescan may then differ from the replay.
    """
    refused = "too_many_versions" in model.record.activity.rejected
    return refused or bool(model.vocabulary.slices.forgotten)
