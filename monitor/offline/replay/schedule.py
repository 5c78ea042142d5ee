"""Which evaluations a replay may skip, and which rows it may apply together.

Slot s is the evaluation at s times `evaluation_interval`, and sees every row up to that time. A
slot is skipped only if no alert can begin to be pending, fire or resolve in it. The exception is a
rule on a window that is adjusted for delay, which is evaluated at least four times a bucket.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from monitor.alerts import intake
from monitor.alerts.sequential import takes_buckets
from monitor.config.alerts import AlertConfig
from monitor.config.models import WindowConfig
from monitor.config.schema import Config
from monitor.counts.cells import Ints
from monitor.engine.engine import Engine
from monitor.metrics import counted
from monitor.metrics.window_stats import Floats
from monitor.offline.ids import id_series
from monitor.offline.replay.event_log import EventLog

_MAX_ROWS = 100_000
# Rows that are applied together all arrive with the last, so their ids outlive the horizon by up
# to this share of it. Ids for which that could matter go at their own time.
_HORIZON_SHARE = 1 / 30
_OF_THE_MATRIX = {metric.key for metric in counted.METRICS} - {"awaiting_outcome"}


class Schedule:
    """The schedule for a config that has one model.

    `cuts` are the row numbers at which a batch must end. `_wakes` are the slots that must be
    evaluated whatever the rules have seen so far.
    """

    def __init__(self, config: Config, log: EventLog, start: float) -> None:
        (self._name, self._model), *_ = config.models.items()
        self._config, self._log, self._times = config, log, log.batch.time
        self._has_id = id_series(log.batch).is_not_null().to_numpy()
        self._interval = config.evaluation_interval
        self._retire_after = self._model.retire_after or config.retire_after
        assume = self._model.outcomes.assume
        self._placed = np.append(self._times, self._times + assume.after) if assume else self._times
        self._row_slots = self.slots(self._times)
        self._moves = {name: self._moves_of(spec) for name, spec in self._model.windows.items()}
        self._all_moves = np.unique(np.concatenate(list(self._moves.values())))
        self._cut_times: list[Floats] = [self._times[_MAX_ROWS::_MAX_ROWS]]
        self._wakes: Ints = np.zeros(0, np.int64)
        self._for_the_join()
        self.join_cuts = self._rows_after(self._cut_times)
        self._for_new_slices()
        self._for_retirement()
        for rule in config.alerts:
            self._for_rule(rule, start)
        self.cuts = self._rows_after(self._cut_times)

    def slots(self, times: Floats) -> Ints:
        """The first slot that sees each time."""
        return self._first_slots(times, lambda now: now >= times)

    def _first_slots(self, about: Floats, holds: Callable[[Floats], np.ndarray]) -> Ints:
        """The first slots near `about` at which something holds, with the engine's own rounding."""
        slots = np.floor(about / self._interval).astype(np.int64) - 1
        for _ in range(3):
            slots += ~holds(slots.astype(np.float64) * self._interval)
        return slots

    def _bucket_slots(self, spec: WindowConfig, later: int, span: float = 0) -> Ints:
        """For each row, when the window's end less `span` is `later` buckets past the row's."""
        number = np.floor(self._placed / spec.bucket) + later
        about = number * spec.bucket + spec.offset + span
        return self._first_slots(
            about, lambda now: (now - spec.offset - span) / spec.bucket >= number
        )

    def _moves_of(self, spec: WindowConfig) -> Ints:
        """A slot for each time that a case may enter or leave a window. A row can do both."""
        moves = [self._row_slots, self._row_slots]
        if spec.duration is not None:
            moves.append(self._bucket_slots(spec, 1, spec.duration))
            if spec.offset:
                moves.append(self._bucket_slots(spec, 0))
        return np.sort(np.concatenate(moves))

    def _rows_after(self, times: list[Floats]) -> Ints:
        ends = self._times.searchsorted(np.concatenate(times), "right")
        return np.unique(np.append(ends, len(self._times)))

    def wake_at(self, slots: Ints) -> None:
        """Have these slots evaluated."""
        self._wakes = np.union1d(self._wakes, slots)

    def _stop_at(self, times: Floats) -> None:
        """Have the rows at these times arrive on time, and be evaluated straight away."""
        self._cut_times.append(times)
        self.wake_at(self.slots(times))

    def _cut_between(self, periods: Floats) -> None:
        self._cut_times.append(self._times[:-1][np.diff(periods) > 0])

    def _for_the_join(self) -> None:
        outcomes = self._model.outcomes
        if outcomes.assume:
            self._stop_at(self._times)
        elif self._has_id.any():
            self._cut_between(self._times // (outcomes.horizon * _HORIZON_SHARE))
            self._stop_at(self._log.long_lived(outcomes.horizon * (1 - _HORIZON_SHARE)))

    def _for_new_slices(self) -> None:
        log, limits = self._log, self._config.limits
        for column in (log.batch.predicted, log.batch.actual):
            # Any new set may hold a new class.
            most = len(column.names) if self._model.multilabel else limits.classes
            self._stop_at(log.first_times(column, most))
        for segment in {rule.segment for rule in self._config.alerts if rule.segment}:
            column = log.batch.segments[segment]
            self._stop_at(log.first_times(column, limits.segment_values + 2))

    def _for_retirement(self) -> None:
        log, version = self._log, self._log.batch.version
        late = self._times[log.has(log.batch.actual) & self._has_id]
        predicts = log.has(log.batch.predicted)
        end = self._times[-1] if len(self._times) else 0
        for code in np.unique(version.codes[predicts]):
            times = self._times[predicts & (version.codes == code)]
            for last in self._around_gaps(times, self._retire_after).tolist():
                # Until its ids are dropped, an outcome may keep a silent version live.
                if last + self._retire_after <= end + self._interval:
                    span = late.searchsorted([last, last + self._model.outcomes.horizon], "right")
                    self._stop_at(late[span[0] : span[1]])

    def _around_gaps(self, times: Floats, gap: float) -> Floats:
        """Stop on each side of each gap, and give the times at which the gaps begin."""
        wide = np.diff(times, prepend=-math.inf, append=math.inf) >= gap
        self._stop_at(times[wide[:-1] | wide[1:]])
        return times[wide[1:]]

    def _for_rule(self, rule: AlertConfig, start: float) -> None:
        log, times, batch = self._log, self._times, self._log.batch
        if limit := rule.no_predictions_for or rule.no_outcomes_for:
            heard = times[log.has(batch.predicted if rule.no_predictions_for else batch.actual)]
            self.wake_at(self.slots(np.append(self._around_gaps(heard, limit), start) + limit))
        elif rule.rejected_above is not None and not batch.row_errors.clean:
            bad = np.concatenate([[-math.inf], times[~batch.row_errors.good], [math.inf]])
            after = bad.searchsorted(times)
            reach = rule.over * (1 + 2 / intake.BUCKETS) + 2 * self._interval
            near = np.minimum(bad[after] - times, times - bad[after - 1]) <= reach
            self.wake_at(self._row_slots[near | np.roll(near, -1)])
        elif rule.sequential and takes_buckets(rule, self._model):
            spec = self._model.windows[rule.window or ""]
            self._cut_between(np.floor((times - spec.offset) / spec.bucket))
            self.wake_at(self._bucket_slots(spec, 1))

    def next_slot(self, engine: Engine, slot: int) -> float:
        """The slot to evaluate after `slot`, which the engine has just evaluated."""
        due = min(self._deadlines(engine), default=math.inf)
        # A slot too early is harmless, so deadlines are rounded down.
        found = [due if math.isinf(due) else due // self._interval, _after(self._wakes, slot)]
        slack: dict[tuple[str | None, bool], int] = {}
        for rule, reading in engine.alerts.results.values():
            if rule.metric is not None and not self._adjusted_windows(rule):
                for window in (rule.window, rule.compared_with or rule.window):
                    plain = rule.measured.key in _OF_THE_MATRIX
                    key = None if rule.sequential else window, plain
                    slack[key] = min(reading.slack, slack.get(key, reading.slack))
        for (window, plain), moves in slack.items():
            source = self._moves[window] if window else self._row_slots
            found.append(_after(source if plain else self._all_moves, slot, moves))
        return max(slot + 1, min(found))

    def _adjusted_windows(self, rule: AlertConfig) -> list[WindowConfig]:
        """A rule's windows that are adjusted for delay. Their figures move with the clock."""
        named = (self._model.windows[name] for name in (rule.window, rule.compared_with) if name)
        return [window for window in named if window.adjust_for_delay]

    def _deadlines(self, engine: Engine) -> Iterator[float]:
        alerts = engine.alerts
        for status, (rule, reading) in zip(alerts.statuses, alerts.results.values(), strict=True):
            yield status.since + rule.for_ if status.state == "pending" else math.inf
            yield reading.due
            yield from (engine.now + own.bucket / 4 for own in self._adjusted_windows(rule))
        rules = [rule for rule in self._config.alerts if rule.metric]
        if self._model.outcomes.assume or any(r.measured.key not in _OF_THE_MATRIX for r in rules):
            yield engine.next_due()
        for seen in engine.models[self._name].record.last_seen.values():
            if engine.now - seen <= self._retire_after:
                yield seen + self._retire_after


def _after(slots: Ints, slot: int, skip: int = 0) -> float:
    """The first of `slots` after `slot`, leaving out `skip` of them."""
    index = int(slots.searchsorted(slot, "right")) + skip
    return int(slots[index]) if index < len(slots) else math.inf
