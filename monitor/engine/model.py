"""One model: its events, through the join, into its windows."""

from collections.abc import Mapping, Sequence

import numpy as np

from monitor.alerts.manager import Alerts
from monitor.config.models import ModelConfig
from monitor.config.schema import Config
from monitor.counts.changes import Changes
from monitor.engine import coding
from monitor.engine.joining import joined
from monitor.engine.records import StoredModel
from monitor.engine.versions import Versions
from monitor.errors import ConfigError, quoted
from monitor.events.batch import Batch
from monitor.events.classes import default_positive, in_order
from monitor.events.values import RowError
from monitor.join import payload
from monitor.join.joiner import Joiner
from monitor.join.matcher import Assumption
from monitor.join.store import Store, model_prefix
from monitor.metrics.window_stats import Classes
from monitor.snapshot import DELAY_BOUNDS, ModelSnapshot, VersionSnapshot

LOCAL = 0


def check_scores(name: str, config: ModelConfig, scored_class: str | None) -> None:
    """Refuse a config under which stored scores would be read as another class's."""
    if scored_class and config.positive_class not in (None, scored_class):
        raise ConfigError(
            f"model {quoted(name)} has stored scores for the class {quoted(scored_class)}, "
            "so `positive` cannot change: put it back, or rename the model to start afresh"
        )


class Model:
    """The state of one model. `touched` is set whenever `record` changes."""

    def __init__(
        self,
        name: str,
        config: Config,
        stored: StoredModel,
        store: Store,
        alerts: Alerts,
        now: float,
    ) -> None:
        self.name, self._store, self._alerts = name, store, alerts
        self.record, self.vocabulary = stored.record, stored.vocabulary
        self.versions = Versions(name, config.models[name].windows, stored, now)
        self.configure(config, now)

    def configure(self, config: Config, now: float) -> None:
        """Take a new config."""
        self.config, self.limits = config.models[self.name], config.limits
        self._retire_after = self.config.retire_after or config.retire_after
        for name in filter(None, (*(self.config.classes or ()), self.config.positive_class)):
            self.vocabulary.class_code(name)
        assumption = None
        if assume := self.config.outcomes.assume:
            name = self.config.class_named(assume.class_) or assume.class_
            assumption = Assumption(self.vocabulary.class_code(name), assume.after)
        horizon = self.config.outcomes.horizon
        self.joiner = Joiner(self._store, model_prefix(self.name), horizon, assumption)
        self.versions.configure(self.config.windows, now)
        self.touched = True

    def apply(self, batch: Batch, now: float) -> None:
        """Count a batch. Rows past a limit are added to its row_errors."""
        mark = self.record.next_marks.get(LOCAL, 0)
        self.record.next_marks[LOCAL] = mark + 2 * len(batch.time)
        rows = coding.code(
            batch,
            self.vocabulary,
            self.limits,
            lambda version: self.admit_version(version, now),
            self.config.scores,
            mark,
        )
        rule = self.joiner.rule()
        changes, events = joined(batch, rows, self.joiner, rule, now)
        self.note_events(events, batch.row_errors.by_code(), now)
        self.note_join(rule.tally, rule.delays)
        self.count(changes, now)

    def count(self, changes: Changes, now: float | None) -> None:
        """Count joined changes. `now` is None for those that the clock caused, not an event."""
        if self.record.scored_class is None and changes.bin.any():
            self.record.scored_class = self.config.positive_class
        names = list(self.vocabulary.versions)
        for version, own in changes.grouped(changes.version):
            self.versions.apply(version, own)
            self._alerts.on_pairs(self.name, names[version], own.new_pairs, self.vocabulary)
            if now is not None:
                self.record.last_seen[version] = now
        self.touched = True

    def admit_version(self, name: str, now: float) -> int:
        """The code of a version that is predicting now, or a `RowError` if there are too many."""
        if not self._is_live(self.vocabulary.versions.get(name), now):
            live = sum(self._is_live(code, now) for code in self.record.last_seen)
            if live >= self.limits.versions:
                limit = f"the limit of {self.limits.versions} live versions (limits.versions)"
                raise RowError("too_many_versions", f"version {quoted(name)} is past {limit}")
        code = self.vocabulary.version_code(name)
        self.record.last_seen[code] = now
        return code

    def _is_live(self, version: int | None, now: float) -> bool:
        seen = None if version is None else self.record.last_seen.get(version)
        return seen is not None and now - seen <= self._retire_after

    def note_events(
        self, events: Mapping[str, int], rejected: Mapping[str, int], now: float
    ) -> None:
        """Add to the totals of accepted rows by kind, and of rejected ones by reason."""
        activity = self.record.activity
        add_to(activity.events, events)
        add_to(activity.rejected, rejected)
        if events["pair"] or events["prediction"]:
            activity.last_prediction = now
        if events["pair"] or events["outcome"]:
            activity.last_outcome = now
        self.touched = True

    def note_join(self, tally: Mapping[str, int], delays: Sequence[float]) -> None:
        """Add to the join's totals."""
        activity = self.record.activity
        add_to(activity.join, tally)
        if len(delays):
            seconds = np.maximum(delays, 0)
            found = np.bincount(np.searchsorted(DELAY_BOUNDS, seconds), None, len(activity.delays))
            activity.delays = (found + activity.delays).tolist()
            activity.delay_seconds += float(seconds.sum())
        self.touched = True

    def advance(self, now: float, most_ids: int) -> None:
        """Move the clock. Assumptions come first, so that a bucket that matures has its own."""
        if most_ids and self.joiner.next_due() <= now:
            rule = self.joiner.rule()
            marks = self.record.next_marks
            marks[LOCAL] = self.joiner.sweep(rule, now, marks.get(LOCAL, 0), most_ids)
            self.note_join(rule.tally, ())
            if rule.moves:
                self.count(payload.unpack(rule.moves), None)
        for version, window, bucket in self.versions.advance(now):
            name = list(self.vocabulary.versions)[version]
            self._alerts.on_bucket(self.name, name, window, bucket, self.vocabulary)
            self.touched = True

    def snapshot(self, now: float) -> ModelSnapshot:
        """The model as it is."""
        codes = self.vocabulary.classes
        names = tuple(self.config.classes or in_order(codes))
        positive = self.config.positive_class or default_positive(names)
        slices: dict[str, dict[str, int]] = {segment: {} for segment in self.config.segments}
        for (segment, value), code in self.vocabulary.slices.items():
            slices.get(segment, {})[value] = code
        versions: dict[str, int | None] = {"": None, **self.vocabulary.versions}
        seen = self.record.last_seen
        return ModelSnapshot(
            name=self.name,
            time=now,
            config=self.config,
            classes=Classes(names, tuple(codes[name] for name in names), positive),
            undeclared={name: codes[name] for name in sorted(codes.keys() - set(names))},
            slices=slices,
            versions={
                name: VersionSnapshot(
                    *self.versions.contents(code),
                    last_seen=None if code is None else seen.get(code),
                    live=self._is_live(code, now),
                )
                for name, code in versions.items()
            },
            started={n: w.started for n, w in self.record.windows.items() if w.started is not None},
            activity=self.record.activity.copy(),
        )


def add_to(totals: dict[str, int], more: Mapping[str, int]) -> None:
    """Add counts by name."""
    for name, amount in more.items():
        totals[name] = totals.get(name, 0) + int(amount)
