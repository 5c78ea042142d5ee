"""The state of every rule on every slice."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import msgspec

from monitor.alerts import finding, intake, sequential, threshold
from monitor.alerts.finding import Finding
from monitor.alerts.intake import RowCounts
from monitor.alerts.result import RuleResult
from monitor.alerts.sequential import Saver, SequentialRule
from monitor.config.alerts import AlertConfig
from monitor.config.schema import Config
from monitor.counts.cells import Counts
from monitor.counts.changes import Changes
from monitor.events.vocabulary import Vocabulary
from monitor.snapshot import AlertStatus, ModelSnapshot, Snapshot, State

# How stored keys begin. A status's key is a JSON list.
_STATUS, _WATCH, _ROWS = b"[", b"w", b"r"
_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.decode


@dataclass(frozen=True)
class Transition:
    """An alert has begun or ceased to fire."""

    time: float
    state: Literal["firing", "resolved"]
    alert: AlertStatus
    finding: Finding


def key_of(name: str, labels: Mapping[str, str]) -> bytes:
    """What tells one rule on one slice from all others."""
    return msgspec.json.encode([name, sorted(labels.items())])


class Alerts:
    """Evaluates the rules, and remembers what they said."""

    def __init__(self, config: Config, stored: Mapping[bytes, bytes]) -> None:
        self._statuses = {
            key: _decode(value, type=AlertStatus) for key, value in _under(_STATUS, stored)
        }
        self._rows = {key: _decode(value, type=RowCounts) for key, value in _under(_ROWS, stored)}
        self._touched: dict[bytes, Saver | None] = {}
        self._listening_since: float | None = None
        self._watches: dict[bytes, SequentialRule] = {}
        self.watches: dict[str, list[SequentialRule]] = {}
        """Each model's sequential rules."""
        self.results: dict[bytes, tuple[AlertConfig, RuleResult]] = {}
        """What the last evaluation saw, by `key_of`."""
        self.catching_up = False
        """Set while a source works through a backlog, when recent data is bound to be missing."""
        self._unclaimed = dict(_under(_WATCH, stored))
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Take new rules. One that keeps its name keeps its state, and evidence that holds."""
        self._config, old = config, self._watches
        self._watches, self.watches = {}, {}
        for rule in (rule for rule in config.alerts if rule.sequential):
            model = config.model_of(rule)
            spec = config.models[model]
            prefix = _WATCH + sequential.identity(rule, model, spec)
            if watch := old.pop(prefix, None):
                watch.configure(rule, spec)
            else:
                own = [key for key, _ in _under(prefix, self._unclaimed)]
                stored = {key[len(prefix) :]: self._unclaimed.pop(key) for key in own}
                watch = SequentialRule(rule, spec, stored, partial(self._touch_under, prefix))
            self._watches[prefix] = watch
            self.watches.setdefault(model, []).append(watch)
        for watch in old.values():
            watch.forget()
        wanted = {_rows_key(r, config.model_of(r)) for r in config.alerts if r.kind == "rejected"}
        self._touched |= dict.fromkeys([*self._unclaimed, *self._rows.keys() - wanted])
        self._unclaimed, self._rows = {}, {key: self._rows.get(key, RowCounts()) for key in wanted}

    def _touch_under(self, prefix: bytes, key: bytes, saver: Saver | None) -> None:
        self._touched[prefix + key] = saver

    def on_pairs(self, model: str, version: str, pairs: Changes, vocabulary: Vocabulary) -> None:
        """Pairs have been matched, in this order. Duplicates and corrections never come here."""
        for watch in self.watches.get(model, ()):
            watch.on_pairs(version, pairs, vocabulary)

    def on_bucket(
        self, model: str, version: str, window: str, bucket: Counts, vocabulary: Vocabulary
    ) -> None:
        """A time window's bucket is complete, and past the window's offset."""
        for watch in self.watches.get(model, ()):
            watch.on_bucket(version, window, bucket, vocabulary)

    @property
    def statuses(self) -> list[AlertStatus]:
        """Each rule on each slice, as last evaluated."""
        return list(self._statuses.values())

    def evaluate(self, snapshot: Snapshot) -> list[Transition]:
        """Evaluate every rule."""
        if self._listening_since is None or self.catching_up:
            self._listening_since = snapshot.time
        before = self._statuses
        self.results = {
            key_of(rule.name, result.slice): (rule, result)
            for rule in self._config.alerts
            for result in self._read(rule, snapshot)
        }
        self._statuses = {
            key: _step(rule, result, before.get(key), snapshot.time)
            for key, (rule, result) in self.results.items()
        }
        transitions = []
        for key in before | self._statuses:
            old, new = before.get(key), self._statuses.get(key)
            if (old and old.state) == (new and new.state):
                continue
            self._touched[key] = partial(_encode, new) if new else None
            if new and new.state == "firing":
                words = self.explain(key, snapshot)
                transitions.append(Transition(snapshot.time, "firing", new, words))
            elif old and old.state == "firing":
                status, words = new or replace(old, value=None), self.explain(key, snapshot)
                transitions.append(Transition(snapshot.time, "resolved", status, words))
        return transitions

    def explain(self, key: bytes, snapshot: Snapshot) -> Finding:
        """One alert in words, from the snapshot that was last evaluated."""
        if key not in self.results:
            return finding.GONE
        rule, result = self.results[key]
        model = snapshot.models[result.slice["model"]]
        watch = self._watch(rule, model)
        recent = watch.recent(result.slice["version"]) if watch else None
        return finding.explain(rule, result, model, self._statuses[key].state == "firing", recent)

    def _watch(self, rule: AlertConfig, model: ModelSnapshot) -> SequentialRule | None:
        return next((w for w in self.watches.get(model.name, ()) if w.rule is rule), None)

    def _read(self, rule: AlertConfig, snapshot: Snapshot) -> Iterator[RuleResult]:
        model = snapshot.models[self._config.model_of(rule)]
        if rule.rejected_above is not None:
            rows = self._rows[key := _rows_key(rule, model.name)]
            if rows.update(rule, model, snapshot):
                self._touched[key] = partial(_encode, rows)
            yield rows.read(rule, model.name)
        elif rule.metric is None:
            yield intake.silence(rule, model, self._listening_since or 0)
        else:
            yield from self._read_versions(rule, model)

    def _read_versions(self, rule: AlertConfig, model: ModelSnapshot) -> Iterator[RuleResult]:
        # A retired version's alerts end only if another has taken over. Otherwise the data has
        # just stopped, and that resolves nothing.
        if not any(version.live for version in model.versions.values()):
            for old in self._statuses.values():
                ours = (old.name, old.slice["model"]) == (rule.name, model.name)
                if ours and old.state == "firing" and old.slice.get("version"):
                    yield RuleResult(dict(old.slice))
        watch = self._watch(rule, model)
        excused = self.catching_up and (
            rule.measured.key == "coverage" or threshold.on_volume(rule)
        )
        for version in model.live_versions:
            found = watch.read(model, version) if watch else threshold.read(rule, model, version)
            for result in found:
                yield RuleResult(result.slice, result.value) if excused else result

    def take_touched(self) -> dict[bytes, bytes | None]:
        """What to store since the last call. None deletes."""
        touched, self._touched = self._touched, {}
        return {key: saver() if saver else None for key, saver in touched.items()}


def _under(prefix: bytes, stored: Mapping[bytes, bytes]) -> list[tuple[bytes, bytes]]:
    return [(key, value) for key, value in stored.items() if key.startswith(prefix)]


def _rows_key(rule: AlertConfig, model: str) -> bytes:
    return _ROWS + _encode([model, rule.name])


def _step(
    rule: AlertConfig, result: RuleResult, old: AlertStatus | None, now: float
) -> AlertStatus:
    state: State
    if old and old.state == "firing":
        state = "ok" if result.recovered else "firing"
    elif not result.bad:
        state = "ok" if result.enough else "no_data"
    else:
        began = old.since if old and old.state == "pending" else now
        state = "firing" if now - began >= rule.for_ else "pending"
    return AlertStatus(
        rule.name,
        state,
        result.slice,
        rule.labels,
        rule.annotations,
        result.value,
        old.since if old and old.state == state else now,
        result.evidence,
        result.design_effect,
        result.floor,
    )
