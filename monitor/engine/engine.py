"""All models and their alerts, on one clock."""

import math
import sys
from collections.abc import Collection
from copy import copy
from dataclasses import replace

import numpy as np
from msgspec import Struct

from monitor.alerts.detectors.sequential import SequentialRule
from monitor.alerts.manager import Alerts, Transition
from monitor.config.schema import Config
from monitor.config.sections.models import ModelConfig
from monitor.core.clock import MAX_STEP, Clock, UnconfirmedJump
from monitor.core.errors import ConfigError, quoted
from monitor.core.storage import keys
from monitor.core.storage.codec import decode, encode
from monitor.core.storage.store import MemoryStore, Store
from monitor.counting.counts.changes import Changes
from monitor.counting.join.joiner import Joiner
from monitor.engine.joining import mark_untimed
from monitor.engine.model import Model, add_to
from monitor.engine.pipeline import Pipeline, too_many_models
from monitor.engine.too_old import reject_too_old
from monitor.events.batch import Batch
from monitor.events.row_errors import RowErrors
from monitor.events.table import Table
from monitor.events.values import RowError
from monitor.queries.snapshot import Snapshot

_NO_TIMESTAMP = RowError("no_timestamp", "a backfilled row needs a timestamp")


class _Record(Struct, array_like=True):
    steady: float
    unrouted: dict[str, int] = {}
    doubt: UnconfirmedJump | None = None


def discovered_models(store: Store) -> list[str]:
    """The models that have been discovered, and neither declared nor forgotten since."""
    stored = store.metadata(keys.DISCOVERED)
    return decode(stored, list[str]) if stored else []


class Engine:
    """The one way from events to counts. Each step is handed the time, and moves `clock` to it.

    `max_ids` bounds how many overdue ids one step settles, so that a backlog of them cannot hold
    up a service. An id is always settled before an event touches it, so the bound costs no
    accuracy, only a short delay. `joiner_type` is the kind of joiner that each model gets.
    """

    def __init__(
        self,
        config: Config,
        now: float,
        store: Store | None = None,
        max_ids: int = sys.maxsize,
        clock: Clock | None = None,
        joiner_type: type[Joiner] = Joiner,
    ) -> None:
        self._joiner_type = joiner_type
        self._store, self._max_ids = store or MemoryStore(), max_ids
        stored = self._store.metadata(keys.ENGINE)
        self._saved = decode(stored, _Record) if stored else _Record(now)
        self.clock, self._jumps = clock or Clock(), 0
        self.clock.resume(self._saved.steady, self._saved.doubt, now)
        self.unrouted = dict(self._saved.unrouted)
        self._discovered = discovered_models(self._store)
        self.alerts = Alerts(config.with_discovered(self._discovered), self._store)
        self.models: dict[str, Model] = {}
        self.configure(config)

    @property
    def now(self) -> float:
        """The time that was last handed in."""
        return self.clock.now

    def check(self, config: Config) -> None:
        """Raise the `ConfigError` that `configure` would."""
        self._checked_models(config.with_discovered(self._discovered))

    def _checked_models(self, config: Config) -> dict[str, Model]:
        models = {name: self.models.get(name) or self._load_model(name) for name in config.models}
        for name, model in models.items():
            model.check(config.models[name])
        return models

    def configure(self, config: Config) -> None:
        """Take a new config, or raise `ConfigError` and change nothing.

        `self.config` becomes that config with the models that have been discovered.
        """
        config = config.with_discovered(self._discovered)
        models = self._checked_models(config)
        self.save()
        self._follow(config)
        for model in models.values():
            model.configure(config)
        self.models = models
        declared = config.models.keys() - set(config.discovered)
        self._set_discovered([name for name in self._discovered if name not in declared])
        self.next_evaluation = self.now
        self.advance(self.now)

    def _follow(self, config: Config) -> None:
        self.alerts.configure(config)
        self.config, self.pipeline = config, Pipeline(config)

    def _set_discovered(self, names: list[str]) -> None:
        if names != self._discovered:
            self._discovered = names
            self._store.set_metadata({keys.DISCOVERED: encode(names)})

    def discover(self, name: str) -> None:
        """Add a model that only a pattern describes, or raise `RowError` and change nothing."""
        if not (settings := self.config.settings_of(name)):
            raise RowError("unknown_model", f"there is no model {quoted(name)}")
        if len(self.config.discovered) >= self.config.limits.models:
            raise too_many_models(self.config)
        model = self._load_model(name)
        try:
            model.check(settings)  # it has stored counts if an earlier config declared it
        except ConfigError as error:
            raise RowError("unknown_model", str(error)) from None
        self._set_discovered([*self._discovered, name])
        self._follow(self.config.with_discovered(self._discovered))
        model.configure(self.config)
        self.models[name] = model

    def _load_model(self, name: str) -> Model:
        return Model(name, self._store, self.clock, self._joiner_type)

    def start_afresh(self, name: str) -> None:
        """Delete a model's counts, names and ids. One that was discovered gives up its place."""
        self.models[name].erase()
        if name in self.config.discovered:
            del self.models[name]
            self._store.set_metadata({keys.MODEL + name.encode(): None})
            self._set_discovered([other for other in self._discovered if other != name])
            self._follow(self.config.with_discovered(self._discovered))
            return
        self.models[name] = self._load_model(name)
        self.models[name].configure(self.config)

    def apply(
        self,
        table: Table,
        now: float,
        model: str | None = None,
        backfill: bool = False,
        only: Collection[str] | None = None,
    ) -> RowErrors:
        """Count a table that arrived at `now`. `model` is that of the rows that name none.

        With `backfill` its events are old ones, which teach the rules and fire none. With `only`,
        which has names and patterns, the rows of other models are rejected.
        """
        self._move_clock(now)
        if backfill:
            table.stamps = np.full(len(table), -np.inf)
        # While the clock may be behind, a timestamp that is ahead of it may be right.
        if self.clock.latest > self.now and table.stamps is None:
            table.stamps = np.full(len(table), self.now)
        # The whole table is read first, so that an error that refuses it leaves nothing counted.
        validated = self.pipeline.read(table, self.clock.latest, model, only)
        add_to(self.unrouted, validated.unrouted.by_code())
        for part in validated.parts:
            if part.batch.row_errors.warnings and part.model in self.models:
                self.models[part.model].log_once(part.batch.row_errors.warnings)
            settings = self.config.settings_of(part.model)
            assert settings
            batch = self._timed(settings, part.batch) if backfill else part.batch
            reject_too_old(batch, settings, self.clock.confirmed, backfill)
            if part.model in self.models:
                self.count(part.model, batch, now, backfill)
            elif not self._count_new(part.model, batch, now, backfill):
                add_to(self.unrouted, batch.row_errors.by_code())
        return validated.row_errors()

    def _count_new(self, name: str, batch: Batch, now: float, backfill: bool) -> bool:
        """Count a model's first rows, and say whether it exists: only an accepted row makes it."""
        errors, is_stored = batch.row_errors, self._store.metadata(keys.MODEL + name.encode())
        if not errors.good.any():
            return False
        try:
            self.discover(name)
        except RowError as error:
            errors.reject(errors.good, error)
            return False
        self.count(name, batch, now, backfill)
        if not (is_stored or errors.good.any()):  # counting rejects the rows that are past a limit
            self.start_afresh(name)
        return name in self.models

    def _timed(self, config: ModelConfig, batch: Batch) -> Batch:
        """Reject a backfill's rows that have no timestamp.

        An outcome without one is kept, unless a window goes by outcome time.
        """
        untimed = np.isinf(batch.time)
        needed = any(window.by == "outcome_time" for window in config.windows.values())
        errors = batch.row_errors
        errors.reject(errors.good & untimed & (batch.predicted.present | needed), _NO_TIMESTAMP)
        return mark_untimed(replace(batch, time=np.where(untimed, self.now, batch.time)), untimed)

    def count(self, model: str, batch: Batch, now: float, backfill: bool = False) -> Changes | None:
        """Count a validated batch. Rows that are past a limit are added to its errors."""
        self._move_clock(now)
        self.models[model].advance(max(self._max_ids, 2 * len(batch)))
        return self.models[model].apply(batch, backfill)

    def count_on_event_time(self, model: str, batch: Batch) -> Changes | None:
        """Count a validated batch whose rows, oldest first, each arrive at their own timestamp.

        The engine must have been made with `EventTimeJoiner`, which settles the ids that fall due
        between the rows.
        """
        if self.next_due() <= batch.time[0]:
            self.advance(float(batch.time[0]))
        self.advance(float(batch.time[-1]), settle=False)
        return self.models[model].apply(batch)

    def advance(self, now: float, settle: bool = True) -> None:
        """Move the clock: windows expire and, with `settle`, ids that are due are dealt with."""
        self._move_clock(now)
        for model in self.models.values():
            model.advance(self._max_ids if settle else 0)

    def _move_clock(self, now: float) -> None:
        self.clock.move(now)
        if self.clock.jumps != self._jumps:
            self._jumps, self.next_evaluation = self.clock.jumps, self.now
            self.alerts.listen_afresh()
            for model in self.models.values():
                model.rewind()

    def next_due(self) -> float:
        """When the next id will need settling."""
        due = min((model.joiner.next_due() for model in self.models.values()), default=math.inf)
        return due + (self.now - self.clock.confirmed)

    def evaluate(self, now: float, settle: bool = True) -> list[Transition]:
        """Evaluate the rules. `next_evaluation` becomes the next multiple of the interval."""
        snapshot = self.snapshot(now, settle=settle)
        interval = self.config.evaluation_interval
        self.next_evaluation = (math.floor(self.now / interval) + 1) * interval
        for model in self.models.values():
            for aggregator in model.versions:
                if isinstance(aggregator, SequentialRule):
                    aggregator.mark_reported()
        return self.alerts.evaluate(snapshot)

    def save(self) -> None:
        """Write what has changed to the store."""
        changed = [model.save() for model in self.models.values()]
        record = _Record(self.clock.steady, dict(self.unrouted), self.clock.doubt)
        stale = abs(record.steady - self._saved.steady) > MAX_STEP
        if any(changed) or stale or record.unrouted != self._saved.unrouted:
            self._saved = record
            self._store.set_metadata({keys.ENGINE: encode(record)})

    def snapshot(
        self, now: float, only: Collection[str] | None = None, settle: bool = True
    ) -> Snapshot:
        """Advance to `now`, and freeze every model, or `only` some."""
        self.advance(now, settle)
        models = {
            name: model.snapshot()
            for name, model in self.models.items()
            if only is None or name in only
        }
        return Snapshot(
            self.now,
            self.config,
            models,
            dict(self.unrouted),
            self.alerts.statuses,
            copy(self.clock),
        )
