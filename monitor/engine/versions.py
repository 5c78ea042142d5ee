"""Each version's aggregators: across changes of config, and between memory and the store."""

import logging
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from functools import partial
from itertools import chain, count
from typing import Any

from msgspec.structs import replace

from monitor.core.clock import Clock
from monitor.core.storage import keys
from monitor.core.storage.store import Store, under
from monitor.counting.aggregators.aggregator import Aggregator, Chunks
from monitor.counting.aggregators.timed import TimeWindow
from monitor.counting.counts.changes import Changes
from monitor.counting.counts.forgotten import Forgotten
from monitor.engine import edits
from monitor.engine.aggregators import AggregatorSpec, without_config
from monitor.engine.records import AggregatorRecord, ModelRecord, SetAside
from monitor.queries.snapshot import HISTORY, LIFETIME

log = logging.getLogger("evalmon")
_NO_VERSION = 0xFFFFFFFF  # a code that has nothing stored
# A retired version is loaded this often, so that what has grown too old leaves the store.
_TIDY_EVERY = 7 * 86400.0
_ASIDE = "set aside: "
Aggregators = dict[str, tuple[Aggregator, Chunks]]


class Versions:
    """The aggregators of a model's versions, by version code and then by name."""

    def __init__(self, model: str, record: ModelRecord, store: Store) -> None:
        self._model, self._record, self._store = model, record, store
        self._specs: dict[str, AggregatorSpec] = {}
        self._keys: dict[str, str] = {}
        """The name that each is stored under."""
        self._loaded: dict[int, Aggregators] = {}
        self._last_change: dict[int, float] = {}
        self._clock = Clock(record.clock)

    def configure(self, specs: Mapping[str, AggregatorSpec], now: float) -> None:
        """Keep the aggregators whose shape is unchanged, set the rest aside, and start the new."""
        self.save()
        record, edit = self._record, edits.plan(self._record, specs)
        for sentence in edits.in_words(record, specs):
            log.warning("model %r: %s", self._model, sentence)
        records, sequences = record.aggregators, dict(record.next_sequences)
        moved = {name: self._taken(old) for name, old in edit.renamed.items()}
        for name in edit.leaving:
            key = (own := self._taken(name)).key or name
            record.set_aside[key] = SetAside(name, own, now, sequences)
        for name, own in moved.items():
            records[name] = own
        # History comes first, since the windows may be filled from it.
        for name in (name for name in specs if name in edit.returning or name in edit.new):
            aside = record.set_aside.pop(edit.returning.get(name, ""), None)
            records[name] = self._begun(name, specs, aside, now)
        for name, spec in specs.items():
            records[name].reach = spec.reach
        self._wanted = specs
        self._age(now)
        self._choose_specs()

    def _taken(self, name: str) -> AggregatorRecord:
        own = self._record.aggregators.pop(name)
        return replace(own, key=own.key or name)

    def _begun(
        self, name: str, specs: Mapping[str, AggregatorSpec], aside: SetAside | None, now: float
    ) -> AggregatorRecord:
        """The record of an aggregator that is new, or that comes back from being set aside."""
        records, sequences = self._record.aggregators, dict(self._record.next_sequences)
        if aside and (aside.next_sequences == sequences or self._is_alias(aside.record)):
            return aside.record
        taken = self._record.stored_names | {aside.record.key if aside else None}
        names = chain([name], (f"{name} #{number}" for number in count(2)))
        key, shape = next(own for own in names if own not in taken), specs[name].shape
        history = records.get(HISTORY)
        # History that has a gap of its own would leave out more than the window did.
        if sequences and history and not (aside and history.gaps) and self._fill(name, key, specs):
            if aside:
                self._drop(aside.record.key or name)
            return replace(history, shape=shape, filled=True, key=key)
        if not aside:
            return AggregatorRecord(shape, sequences, now if sequences else None, key=key)
        gaps = [*aside.record.gaps, (aside.next_sequences, sequences)]
        # A time window has a hole until the gap has passed through it.
        has_hole = shape.startswith("duration")
        return replace(aside.record, gaps=gaps, started=now if has_hole else aside.record.started)

    def _is_alias(self, own: AggregatorRecord) -> bool:
        """A lifetime window that has been there from the start needs no aggregator of its own."""
        return own.counts_like(self._record.aggregators[LIFETIME])

    def _age(self, now: float) -> bool:
        """Delete what was set aside so long ago that all of it has aged out."""
        aside = self._record.set_aside
        old = [key for key, own in aside.items() if now >= own.since + own.record.reach]
        for key in old + [key for key, own in aside.items() if not own.next_sequences]:
            if aside.pop(key, None):
                self._drop(key)
        return bool(old)

    def _choose_specs(self) -> None:
        records, aside = self._record.aggregators, self._record.set_aside
        self._aliases = {n for n in self._wanted if n != LIFETIME and self._is_alias(records[n])}
        self._specs = {n: spec for n, spec in self._wanted.items() if n not in self._aliases}
        self._keys = {name: records[name].key or name for name in self._specs}
        for key, own in aside.items():
            spec = without_config(own.name, own.record.shape, own.record.reach)
            if spec and not self._is_alias(own.record):
                self._specs[_ASIDE + key], self._keys[_ASIDE + key] = spec, key
        self._loaded = {}

    def _drop(self, key: str, version: int | None = None) -> None:
        prefix = keys.aggregator(self._model, key, version)
        self._store.set_metadata({prefix + own: None for own in under(self._store, prefix)})

    def _fill(self, name: str, key: str, specs: Mapping[str, AggregatorSpec]) -> bool:
        """Fill a new aggregator from history: for every version, or else for none."""
        both = {HISTORY: specs[HISTORY], name: specs[name]}
        stored = {HISTORY: self._record.aggregators[HISTORY].key or HISTORY, name: key}
        for version in self._record.last_seen:
            own = self._restored(both, stored, version, self._record.clock, False)
            window, history = own[name][0], own[HISTORY][0].snapshot().with_uncommitted()
            if not isinstance(window, TimeWindow) or not window.fill(history):
                self._drop(key)
                return False
            own[name][0].store(own[name][1])
        return bool(self._record.last_seen)

    def _restored(
        self,
        specs: Mapping[str, AggregatorSpec],
        stored: Mapping[str, str],
        version: int,
        since: float,
        committed: bool,
    ) -> Aggregators:
        found = {}
        for name, spec in specs.items():
            chunks = Chunks(
                self._store, keys.aggregator(self._model, stored[name], version), committed
            )
            found[name] = (aggregator := spec.build(since)), chunks
            aggregator.restore(chunks)
        return found

    def _in_memory(self, version: int) -> Aggregators:
        if version not in self._loaded:
            since = self._record.unloaded.pop(version, self._record.clock)
            self._loaded[version] = self._restored(self._specs, self._keys, version, since, False)
            _advance(self._loaded[version], self._clock)
        return self._loaded[version]

    def __iter__(self) -> Iterator[Aggregator]:
        """Every aggregator that is in memory."""
        return (each for own in self._loaded.values() for each, _ in own.values())

    def apply(self, version: int, changes: Changes, backfill: bool = False) -> None:
        """Give one version's changes to each of its aggregators."""
        self._last_change[version] = self._record.clock
        for name, (aggregator, _) in self._in_memory(version).items():
            aside = self._record.set_aside.get(self._keys[name])
            record = aside.record if aside else self._record.aggregators[name]
            only_new = aggregator.only_new_predictions or record.filled
            own = changes.since(record.first_sequences, only_new).outside(record.gaps)
            if aside:
                own = own.take(own.made_before(aside.next_sequences))
            if backfill:
                aggregator.backfill(own, self._record.backfilled[version])
            else:
                aggregator.apply(own)

    def delete(self, version: int) -> None:
        """Delete all that one version has counted."""
        for held in (self._loaded, self._last_change, self._record.unloaded):
            held.pop(version, None)
        for key in self._record.stored_names:
            self._drop(key, version)

    def forget(self, gone: Forgotten) -> None:
        """Take some codes out of every aggregator. Retired versions are loaded one at a time."""
        for key in [key for key in self._record.set_aside if _ASIDE + key not in self._specs]:
            if not gone.into and not self._is_alias(self._record.set_aside[key].record):
                del self._record.set_aside[key]  # detectors, which cannot be loaded to be changed
                self._drop(key)
        for version in self._record.last_seen:
            unloaded = version in self._record.unloaded
            for aggregator, _ in self._in_memory(version).values():
                aggregator.forget(gone)
            if unloaded:
                self._unload(version, self._record.clock)

    def _unload(self, version: int, now: float) -> None:
        _save(self._loaded.pop(version))
        self._record.unloaded[version] = now

    def advance(self, clock: Clock, is_live: Callable[[int], bool], idle: float) -> bool:
        """Move the clock, and unload the retired versions that have been `idle` for that long.

        Returns whether there is anything new to store.
        """
        record, now = self._record, clock.steady
        if changed := bool(record.set_aside) and self._age(clock.confirmed):
            for aggregators in self._loaded.values():
                _save(
                    {
                        n: own
                        for n, own in aggregators.items()
                        if self._keys[n] in record.stored_names
                    }
                )
            self._choose_specs()
        if now - min(record.unloaded.values(), default=now) > _TIDY_EVERY:
            self._in_memory(min(record.unloaded, key=record.unloaded.__getitem__))
        for version in record.last_seen.keys() - record.unloaded.keys():
            changed |= _advance(self._in_memory(version), clock)
            if not is_live(version) and now - self._last_change.get(version, 0) > idle:
                self._unload(version, now)
                changed = True
        record.clock, self._clock = now, clock
        return changed

    def snapshot(self, version: int | None) -> Callable[[], Mapping[str, Any]]:
        """What gives each aggregator's snapshot. It reads the store only when it is called."""
        stored, aliases = self._keys, self._aliases
        specs = {name: own for name, own in self._specs.items() if not name.startswith(_ASIDE)}

        def frozen(aggregators: Aggregators) -> dict[str, Any]:
            found = {name: aggregators[name][0].snapshot() for name in specs}
            return found | dict.fromkeys(aliases, found[LIFETIME])

        if version in self._loaded:
            return partial(dict, frozen(self._loaded[version]))
        code = _NO_VERSION if version is None else version
        since, clock = self._record.unloaded.get(code, self._record.clock), copy(self._clock)

        def read() -> dict[str, Any]:
            _advance(aggregators := self._restored(specs, stored, code, since, True), clock)
            return frozen(aggregators)

        return read

    def save(self) -> None:
        """Write what has changed to the store."""
        for aggregators in self._loaded.values():
            _save(aggregators)


def _advance(aggregators: Aggregators, clock: Clock) -> bool:
    """Move one version's clock, and say whether that completed a bucket."""
    done = [(name, b) for name, (each, _) in aggregators.items() for b in each.advance(clock)]
    for name, bucket in done:
        for each, _ in aggregators.values():
            each.on_bucket(name, bucket)
    return bool(done)


def _save(aggregators: Aggregators) -> None:
    for aggregator, chunks in aggregators.values():
        aggregator.store(chunks)
