"""The state of every rule on every slice."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import msgspec

from monitor.alerts import threshold
from monitor.alerts.threshold import Reading
from monitor.config.alerts import AlertConfig
from monitor.config.schema import Config
from monitor.counts.cells import Counts
from monitor.counts.changes import Changes
from monitor.events.vocabulary import Vocabulary
from monitor.snapshot import AlertStatus, Snapshot, State


@dataclass(frozen=True)
class Transition:
    """An alert has begun or ceased to fire."""

    time: float
    state: Literal["firing", "resolved"]
    alert: AlertStatus


class Alerts:
    """Evaluates the rules, and remembers what they said."""

    def __init__(self, config: Config, stored: Mapping[bytes, bytes]) -> None:
        self._config = config
        self._statuses = {
            key: msgspec.msgpack.decode(value, type=AlertStatus) for key, value in stored.items()
        }
        self._touched: set[bytes] = set()
        self.catching_up = False
        """Set while a source works through a backlog, when recent data is bound to be missing."""

    def configure(self, config: Config) -> None:
        """Take new rules. A rule that keeps its name keeps its state."""
        self._config = config

    def on_pairs(self, model: str, version: str, pairs: Changes, vocabulary: Vocabulary) -> None:
        """Pairs have been matched, in this order. Duplicates and corrections never come here."""

    def on_bucket(
        self, model: str, version: str, window: str, bucket: Counts, vocabulary: Vocabulary
    ) -> None:
        """A time window's bucket is complete, and past the window's offset."""

    @property
    def statuses(self) -> list[AlertStatus]:
        """Each rule on each slice, as last evaluated."""
        return list(self._statuses.values())

    def evaluate(self, snapshot: Snapshot) -> list[Transition]:
        """Evaluate every rule."""
        before, self._statuses = self._statuses, {}
        for rule, reading in self._readings(snapshot, before):
            key = msgspec.json.encode([rule.name, sorted(reading.slice.items())])
            self._statuses[key] = _step(rule, reading, before.get(key), snapshot.time)
        transitions = []
        for key in before | self._statuses:
            old, new = before.get(key), self._statuses.get(key)
            if (old and old.state) == (new and new.state):
                continue
            self._touched.add(key)
            if new and new.state == "firing":
                transitions.append(Transition(snapshot.time, "firing", new))
            elif old and old.state == "firing":
                transitions.append(
                    Transition(snapshot.time, "resolved", new or replace(old, value=None))
                )
        return transitions

    def _readings(
        self, snapshot: Snapshot, before: Mapping[bytes, AlertStatus]
    ) -> Iterator[tuple[AlertConfig, Reading]]:
        for rule in self._config.alerts:
            if rule.kind != "threshold":
                continue
            model = snapshot.models[self._config.model_of(rule)]
            for version in model.live_versions:
                for reading in threshold.read(rule, model, version):
                    yield rule, reading
            # A retired version's alerts end only if another has taken over. Otherwise the data
            # has just stopped, and that resolves nothing.
            if not any(version.live for version in model.versions.values()):
                for old in before.values():
                    ours = (old.name, old.slice["model"]) == (rule.name, model.name)
                    if ours and old.state == "firing" and old.slice["version"]:
                        yield rule, Reading(dict(old.slice))

    def take_touched(self) -> dict[bytes, bytes | None]:
        """What to store since the last call. None deletes."""
        touched, self._touched = self._touched, set()
        return {
            key: msgspec.msgpack.encode(self._statuses[key]) if key in self._statuses else None
            for key in touched
        }


def _step(rule: AlertConfig, reading: Reading, old: AlertStatus | None, now: float) -> AlertStatus:
    state: State
    if old and old.state == "firing":
        state = "ok" if reading.recovered else "firing"
    elif not reading.bad:
        state = "ok" if reading.enough else "no_data"
    else:
        began = old.since if old and old.state == "pending" else now
        state = "firing" if now - began >= rule.for_ else "pending"
    since = old.since if old and old.state == state else now
    return AlertStatus(
        rule.name, state, reading.slice, rule.labels, rule.annotations, reading.value, since
    )
