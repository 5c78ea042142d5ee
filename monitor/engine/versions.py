"""Each version's aggregators: across changes of config, and between memory and the store."""

import logging
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple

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


class _Loaded(NamedTuple):
    """An aggregator in memory, and the place in the store that it is saved to."""

    aggregator: Aggregator
    chunks: Chunks


Aggregators = dict[str, _Loaded]


class Versions:
    """The aggregators of a model's versions, by version code and then by name."""

    def __init__(self, model: str, record: ModelRecord, store: Store) -> None:
        self._model, self._record, self._store = model, record, store
        self._specs: dict[str, AggregatorSpec] = {}
        self._keys: dict[str, str] = {}
        """The name that each aggregator is stored under."""
        self._loaded: dict[int, Aggregators] = {}
        self._last_change: dict[int, float] = {}
        self._clock = Clock(record.clock)

    def configure(self, specs: Mapping[str, AggregatorSpec], now: float) -> None:
        """Keep the aggregators whose shape is unchanged, set the rest aside, and start the new."""
        self.save()
        record, edit = self._record, edits.plan(self._record, specs)
        for sentence in edits.in_words(edit, record, specs):
            log.warning("model %r: %s", self._model, sentence)
        records, sequences = record.aggregators, dict(record.next_sequences)
        moved = {name: self._taken(old) for name, old in edit.renamed.items()}
        for name in edit.leaving:
            leaving = self._taken(name)
            record.set_aside[leaving.key or name] = SetAside(name, leaving, now, sequences)
        records.update(moved)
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
        """Remove an aggregator's record, and return it with the name that it is stored under."""
        record = self._record.aggregators.pop(name)
        return replace(record, key=record.key or name)

    def _begun(
        self, name: str, specs: Mapping[str, AggregatorSpec], aside: SetAside | None, now: float
    ) -> AggregatorRecord:
        """The record of an aggregator that is new, or that comes back from being set aside."""
        records, sequences = self._record.aggregators, dict(self._record.next_sequences)
        if aside and (aside.next_sequences == sequences or self._is_alias(aside.record)):
            return aside.record
        taken = self._record.stored_names | {aside.record.key if aside else None}
        names = chain([name], (f"{name} #{number}" for number in count(2)))
        key, shape = (
            next(candidate for candidate in names if candidate not in taken),
            specs[name].shape,
        )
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

    def _is_alias(self, record: AggregatorRecord) -> bool:
        """Whether this is a lifetime window as old as the model, which shares its counts."""
        return record.counts_like(self._record.aggregators[LIFETIME])

    def _age(self, now: float) -> bool:
        """Delete each aggregator that was set aside and now holds nothing. Says whether any was.

        Either all that it held has aged out, or the model had no events when it was set aside.
        """
        set_aside = self._record.set_aside
        old = [
            key
            for key, aside in set_aside.items()
            if now >= aside.since + aside.record.reach or not aside.next_sequences
        ]
        for key in old:
            del set_aside[key]
            self._drop(key)
        return bool(old)

    def _choose_specs(self) -> None:
        """Decide which aggregators each version keeps in memory, and have them loaded afresh."""
        records = self._record.aggregators
        self._aliases = {n for n in self._wanted if n != LIFETIME and self._is_alias(records[n])}
        self._specs = {n: spec for n, spec in self._wanted.items() if n not in self._aliases}
        self._keys = {name: records[name].key or name for name in self._specs}
        for key, aside in self._record.set_aside.items():
            spec = without_config(aside.name, aside.record.shape, aside.record.reach)
            if spec and not self._is_alias(aside.record):
                self._specs[_ASIDE + key], self._keys[_ASIDE + key] = spec, key
        self._loaded = {}

    def _drop(self, key: str, version: int | None = None) -> None:
        """Delete an aggregator's stored chunks, for one version or for all."""
        prefix = keys.aggregator(self._model, key, version)
        self._store.set_metadata({prefix + suffix: None for suffix in under(self._store, prefix)})

    def _fill(self, name: str, key: str, specs: Mapping[str, AggregatorSpec]) -> bool:
        """Fill a new aggregator from history: for every version, or else for none."""
        both = {HISTORY: specs[HISTORY], name: specs[name]}
        stored = {HISTORY: self._record.aggregators[HISTORY].key or HISTORY, name: key}
        for version in self._record.last_seen:
            restored = self._restored(both, stored, version, self._record.clock, False)
            window, chunks = restored[name]
            history = restored[HISTORY].aggregator.snapshot().with_uncommitted()
            if not isinstance(window, TimeWindow) or not window.fill(history):
                self._drop(key)
                return False
            window.store(chunks)
        return bool(self._record.last_seen)

    def _restored(
        self,
        specs: Mapping[str, AggregatorSpec],
        stored: Mapping[str, str],
        version: int,
        since: float,
        committed: bool,
    ) -> Aggregators:
        """One version's aggregators, read from the store and as of the time `since`."""
        found = {}
        for name, spec in specs.items():
            chunks = Chunks(
                self._store, keys.aggregator(self._model, stored[name], version), committed
            )
            aggregator = spec.build(since)
            aggregator.restore(chunks)
            found[name] = _Loaded(aggregator, chunks)
        return found

    def _in_memory(self, version: int) -> Aggregators:
        if version not in self._loaded:
            since = self._record.unloaded.pop(version, self._record.clock)
            self._loaded[version] = self._restored(self._specs, self._keys, version, since, False)
            _advance(self._loaded[version], self._clock)
        return self._loaded[version]

    def aggregator(self, version: int, name: str) -> Aggregator:
        """One of a version's aggregators, to be changed."""
        return self._in_memory(version)[name].aggregator

    def __iter__(self) -> Iterator[Aggregator]:
        """Every aggregator that is in memory."""
        return (
            loaded.aggregator for by_name in self._loaded.values() for loaded in by_name.values()
        )

    def apply(self, version: int, changes: Changes, backfill: bool = False) -> None:
        """Give one version's changes to each of its aggregators."""
        self._last_change[version] = self._record.clock
        for name, (aggregator, _) in self._in_memory(version).items():
            aside = self._record.set_aside.get(self._keys[name])
            record = aside.record if aside else self._record.aggregators[name]
            only_new = aggregator.only_new_predictions or record.filled
            wanted = changes.since(record.first_sequences, only_new).outside(record.gaps)
            if aside:
                wanted = wanted.take(wanted.made_before(aside.next_sequences))
            if backfill:
                aggregator.backfill(wanted, self._record.backfilled[version])
            else:
                aggregator.apply(wanted)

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
            kept = [name for name, key in self._keys.items() if key in record.stored_names]
            for aggregators in self._loaded.values():
                _save({name: aggregators[name] for name in kept})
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
        """A function that gives the snapshot of each of a version's aggregators, by name.

        For a version that is not in memory, the store is read only when the function is called.
        """
        stored, aliases = self._keys, self._aliases
        specs = {name: spec for name, spec in self._specs.items() if not name.startswith(_ASIDE)}

        def frozen(aggregators: Aggregators) -> dict[str, Any]:
            found = {name: aggregators[name].aggregator.snapshot() for name in specs}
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
    completed = [
        (name, bucket)
        for name, (aggregator, _) in aggregators.items()
        for bucket in aggregator.advance(clock)
    ]
    for name, bucket in completed:
        for aggregator, _ in aggregators.values():
            aggregator.on_bucket(name, bucket)
    return bool(completed)


def _save(aggregators: Aggregators) -> None:
    for aggregator, chunks in aggregators.values():
        aggregator.store(chunks)
