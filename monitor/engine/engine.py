"""All models and their alerts, on one clock."""

import math
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from monitor.alerts.manager import Alerts, Transition
from monitor.config.schema import Config
from monitor.engine.model import Model, add_to, check_scores
from monitor.engine.pipeline import Pipeline
from monitor.engine.records import StoredModel
from monitor.events.batch import Batch
from monitor.events.row_errors import RowErrors
from monitor.events.table import Table
from monitor.join.store import MemoryStore, Store
from monitor.snapshot import Snapshot


@dataclass(frozen=True)
class InitialState:
    """What an engine starts from. The default is nothing, in memory."""

    store: Store = field(default_factory=MemoryStore)
    model: Callable[[str], StoredModel] = lambda _: StoredModel()
    alerts: Mapping[bytes, bytes] = field(default_factory=dict)
    unrouted: Mapping[str, int] = field(default_factory=dict)
    clock: float = 0.0


class Engine:
    """The one way from events to counts. Its clock never runs backwards.

    `most_ids` bounds how many overdue ids one step settles, so that a backlog of them cannot hold
    up a service. An id is always settled before an event touches it, so the bound costs no
    accuracy, only a short delay.
    """

    def __init__(
        self,
        config: Config,
        now: float,
        past: InitialState | None = None,
        most_ids: int = sys.maxsize,
    ) -> None:
        self._past, self._most_ids = past or InitialState(), most_ids
        self.now = max(now, self._past.clock)
        self.unrouted = dict(self._past.unrouted)
        self.alerts = Alerts(config, self._past.alerts)
        self.models: dict[str, Model] = {}
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Take a new config, or raise `ConfigError` and change nothing."""
        added = {name: self._past.model(name) for name in config.models if name not in self.models}
        for name, spec in config.models.items():
            record = added[name].record if name in added else self.models[name].record
            check_scores(name, spec, record.scored_class)
        self.alerts.configure(config)
        for name in config.models:
            if name in added:
                store = self._past.store
                self.models[name] = Model(name, config, added[name], store, self.alerts, self.now)
            else:
                self.models[name].configure(config, self.now)
        self.models = {name: self.models[name] for name in config.models}
        self.config, self.pipeline = config, Pipeline(config)
        self.next_evaluation = self.now
        self.advance(self.now)

    def apply(self, table: Table, now: float, model: str | None = None) -> RowErrors:
        """Count a table that arrived at `now`. `model` is that of the rows that name none."""
        self.now = max(self.now, now)
        # All is read before anything is counted, so that an error for the whole table counts none.
        validated = self.pipeline.read(table, self.now, model)
        add_to(self.unrouted, validated.unrouted.by_code())
        for part in validated.parts:
            self.count(part.model, part.batch, now)
        return validated.row_errors()

    def count(self, model: str, batch: Batch, now: float) -> None:
        """Count a validated batch. Rows that are past a limit are added to its errors."""
        self.now = max(self.now, now)
        self.models[model].advance(self.now, max(self._most_ids, 2 * len(batch)))
        self.models[model].apply(batch, self.now)

    def advance(self, now: float, settle: bool = True) -> None:
        """Move the clock: windows expire and, with `settle`, ids that are due are dealt with."""
        self.now = max(self.now, now)
        for model in self.models.values():
            model.advance(self.now, self._most_ids if settle else 0)

    def next_due(self) -> float:
        """When the next id will need settling."""
        return min(model.joiner.next_due() for model in self.models.values())

    def evaluate(self, now: float) -> list[Transition]:
        """Evaluate the rules. `next_evaluation` becomes the next multiple of the interval."""
        snapshot = self.snapshot(now)
        interval = self.config.evaluation_interval
        self.next_evaluation = (math.floor(self.now / interval) + 1) * interval
        return self.alerts.evaluate(snapshot)

    def snapshot(
        self, now: float, only: Collection[str] | None = None, settle: bool = True
    ) -> Snapshot:
        """Advance to `now`, and freeze every model, or `only` some."""
        self.advance(now, settle)
        models = {
            name: model.snapshot(self.now)
            for name, model in self.models.items()
            if only is None or name in only
        }
        return Snapshot(self.now, self.config, models, dict(self.unrouted), self.alerts.statuses)
