"""Each version's aggregators: across changes of config, and between memory and the store."""

import logging
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from functools import partial
from typing import Any

from msgspec.structs import replace

from monitor.clock import Clock
from monitor.counts.aggregator import Aggregator, Chunks
from monitor.counts.changes import Changes
from monitor.counts.forgotten import Forgotten
from monitor.engine.aggregators import AggregatorSpec
from monitor.engine.records import AggregatorRecord, ModelRecord
from monitor.snapshot import HISTORY, LIFETIME
from monitor.storage import keys
from monitor.storage.store import Store, under

log = logging.getLogger("evalmon")
_NO_VERSION = 0xFFFFFFFF  # a code that has nothing stored
# A retired version is loaded this often, so that what has grown too old leaves the store.
_TIDY_EVERY = 7 * 86400.0
Aggregators = dict[str, tuple[Aggregator, Chunks]]


class Versions:
    """The aggregators of a model's versions, by version code and then by name."""

    def __init__(self, model: str, record: ModelRecord, store: Store) -> None:
        self._model, self._record, self._store = model, record, store
        self._specs: Mapping[str, AggregatorSpec] = {}
        self._loaded: dict[int, Aggregators] = {}
        self._last_change: dict[int, float] = {}
        self._clock = Clock(record.clock)

    def configure(self, specs: Mapping[str, AggregatorSpec], now: float) -> None:
        """Keep the state of the aggregators whose shape is unchanged, and start the others."""
        self.save()
        records = self._record.aggregators
        for name in [n for n in records if n not in specs or specs[n].shape != records[n].shape]:
            fate = "has changed, so it starts afresh" if name in specs else "is not in the config"
            kind, _, own = name.partition(" ")
            log.warning(
                "%s %r of model %r %s: its counts are dropped", kind, own, self._model, fate
            )
            del records[name]
            self._drop(name)
        firsts, filling = self._record.next_sequences, HISTORY in records
        for name, spec in specs.items():
            if name in records:
                continue
            if firsts and filling and self._fill(name, specs):
                records[name] = replace(records[HISTORY], shape=spec.shape, filled=True)
            else:
                started = now if firsts else None
                records[name] = AggregatorRecord(spec.shape, dict(firsts), started)
        # A lifetime window that has been there from the start needs no aggregator of its own.
        self._aliases = {n for n in specs if n != LIFETIME and records[n] == records[LIFETIME]}
        self._specs = {name: spec for name, spec in specs.items() if name not in self._aliases}
        self._loaded = {}

    def _drop(self, name: str, version: int | None = None) -> None:
        prefix = keys.aggregator(self._model, name, version)
        self._store.set_metadata({prefix + key: None for key in under(self._store, prefix)})

    def _fill(self, name: str, specs: Mapping[str, AggregatorSpec]) -> bool:
        """Fill a new aggregator from history: for every version, or else for none."""
        both = {HISTORY: specs[HISTORY], name: specs[name]}
        for version in self._record.last_seen:
            own = self._restored(both, version, self._record.clock, False)
            if not own[name][0].fill(own[HISTORY][0].snapshot().with_uncommitted()):
                self._drop(name)
                return False
            own[name][0].store(own[name][1])
        return True

    def _restored(
        self, specs: Mapping[str, AggregatorSpec], version: int, since: float, committed: bool
    ) -> Aggregators:
        found = {}
        for name, spec in specs.items():
            chunks = Chunks(self._store, keys.aggregator(self._model, name, version), committed)
            found[name] = (aggregator := spec.build(since)), chunks
            aggregator.restore(chunks)
        return found

    def _in_memory(self, version: int) -> Aggregators:
        if version not in self._loaded:
            since = self._record.unloaded.pop(version, self._record.clock)
            self._loaded[version] = self._restored(self._specs, version, since, False)
            _advance(self._loaded[version], self._clock)
        return self._loaded[version]

    def __iter__(self) -> Iterator[Aggregator]:
        """Every aggregator that is in memory."""
        return (each for own in self._loaded.values() for each, _ in own.values())

    def apply(self, version: int, changes: Changes, backfill: bool = False) -> None:
        """Give one version's changes to each of its aggregators."""
        self._last_change[version] = self._record.clock
        for name, (aggregator, _) in self._in_memory(version).items():
            record = self._record.aggregators[name]
            only_new = aggregator.only_new_predictions or record.filled
            own = changes.since(record.first_sequences, only_new)
            if backfill:
                aggregator.backfill(own, self._record.backfilled[version])
            else:
                aggregator.apply(own)

    def delete(self, version: int) -> None:
        """Delete all that one version has counted."""
        for held in (self._loaded, self._last_change, self._record.unloaded):
            held.pop(version, None)
        for name in self._record.aggregators:
            self._drop(name, version)

    def forget(self, gone: Forgotten) -> None:
        """Take some codes out of every aggregator. Retired versions are loaded one at a time."""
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
        record, changed, now = self._record, False, clock.steady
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
        specs, aliases = self._specs, self._aliases

        def frozen(aggregators: Aggregators) -> dict[str, Any]:
            found = {name: each.snapshot() for name, (each, _) in aggregators.items()}
            return found | dict.fromkeys(aliases, found[LIFETIME])

        if version in self._loaded:
            return partial(dict, frozen(self._loaded[version]))
        code = _NO_VERSION if version is None else version
        since, clock = self._record.unloaded.get(code, self._record.clock), copy(self._clock)

        def read() -> dict[str, Any]:
            _advance(aggregators := self._restored(specs, code, since, True), clock)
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
