"""The join of a batch: its ids are read from the store, matched, and written back together."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import Clock
from monitor.core.storage import codec, keys
from monitor.core.storage.codec import encode
from monitor.core.storage.store import JoinStore
from monitor.counting.counts.changes import (
    AS_PREDICTED,
    EFFECTIVE_TIME,
    NO_ANSWER,
    UNTIMED,
    Changes,
)
from monitor.counting.counts.ranks import RANK, RANKING, ranks_in
from monitor.counting.join import payload, vectorized
from monitor.counting.join.joined import Joined
from monitor.counting.join.matcher import Assumption, Entry, HiddenSlices, Matcher
from monitor.counting.join.opinions import Precedence
from monitor.events.fields.reviewers import REVIEWER
from monitor.events.vocabulary import Vocabulary

_decode_entry = codec.decoder(Entry).decode
_KEYS_A_VALUE = 5000
# In a smaller batch, numpy's cost for each call is more than it saves.
_MIN_VECTORIZED_ROWS = 100
_SORTED_BYTES = 100


def assumption_of(
    vocabulary: Vocabulary, actual: str, after: float, when_predicted: Sequence[str] = ()
) -> Assumption:
    """An assumption from the names of its classes. With no `when_predicted`, it covers all."""
    code = None if actual == AS_PREDICTED else vocabulary.class_code(actual)
    return Assumption(code, after, frozenset(map(vocabulary.class_code, when_predicted)))


def _sorted_keys(
    prefix: bytes, ids: Sequence[str]
) -> tuple[list[bytes], NDArray[np.intp], NDArray[np.bool_]]:
    """The ids' keys in order, the index in `ids` of each, and which surely occur only once.

    Stores are faster with keys in order. Only the first bytes of each key are compared, so two long
    ids that begin alike are taken for possible repeats.
    """
    id_keys = [prefix + id.encode() for id in ids]
    width = min(max(map(len, id_keys)), len(prefix) + _SORTED_BYTES)
    starts = np.fromiter(id_keys, f"S{width}", len(id_keys))
    starts = starts[order := starts.argsort(kind="stable")]
    differs = np.concatenate([[True], starts[1:] != starts[:-1], [True]])
    return (
        np.fromiter(id_keys, object, len(id_keys))[order].tolist(),
        order,
        differs[1:] & differs[:-1],
    )


def _without_id(rows: Changes) -> Changes:
    """Rows that have no id, as changes. Each is a case of its own, whoever reviewed it."""
    if REVIEWER not in rows.optional and RANKING not in rows.optional:
        return rows
    optional = {name: column for name, column in rows.optional.items() if name != REVIEWER}
    if RANKING in optional:
        optional[RANK] = ranks_in(optional.pop(RANKING), rows.actual)
    return replace(rows, optional=optional)


class Joiner:
    """One model's ids. With `keep_ids`, each change says which id it is about.

    Two queues say when to look at an id again: by arrival, for the horizon, and by the
    prediction's time, for the assumption. They hold those times and not the deadlines, so a
    change of config applies to the ids already stored.
    """

    def __init__(
        self,
        store: JoinStore,
        model: str,
        horizon: float,
        assumption: Assumption | None,
        keep_ids: bool = False,
        hidden_slices: HiddenSlices | None = None,
        precedence: Sequence[Sequence[str]] = (),
    ) -> None:
        self.precedence = Precedence(precedence)
        self.assumption, self.hidden_slices = assumption, hidden_slices
        self._store, self._prefix, self.keep_ids = store, keys.of(model), keep_ids
        self.horizon = horizon
        self._to_expire = self._prefix + keys.HORIZON_QUEUE
        self._to_assume = self._prefix + keys.ASSUME_QUEUE

    def join_batch(self, ids: Sequence[str | None], rows: Changes, clock: Clock) -> Joined:
        """Join the rows that have ids, and give all the changes in the order they were matched.

        A row with no id is a change as it stands. `ids` may be empty if no row has one.
        """
        if not (present := list(filter(None, ids))):
            return Joined(_without_id(rows), {}, [])
        has_id = np.ones(len(ids), bool) if len(present) == len(ids) else np.array(ids, bool)
        joined = self.join(present, rows.take(has_id), clock)
        changes = Changes.together([joined.changes, _without_id(rows.take(~has_id))])
        return replace(joined, changes=changes.in_matched_order() if changes else None)

    def join(self, ids: Sequence[str], rows: Changes, clock: Clock) -> Joined:
        """Apply rows that all have ids. The rows of each id are applied in the order given.

        The changes are not in that order: `Changes.in_matched_order` restores it.
        """
        id_keys, order, unique = _sorted_keys(self._prefix, ids)
        rows, stored = rows.take(order), self._store.get(id_keys)
        entries, remaining = np.empty(len(id_keys), object), np.ones(len(id_keys), bool)
        is_new = np.fromiter(map(operator.not_, stored), bool, len(id_keys))
        parts = self._vectorized(unique, stored, is_new, rows, clock)
        for part in parts:
            entries[part.rows], remaining[part.rows] = part.entries, False
        matcher = Matcher(self.horizon, self.assumption, clock, self.hidden_slices, self.precedence)
        to_assume: dict[int, list[bytes]] = {}
        seen: dict[bytes, Entry] = {}
        records = payload.records(rows.take(remaining)) if remaining.any() else ()
        for row, record in zip(remaining.nonzero()[0].tolist(), records, strict=True):
            key, stored_entry = id_keys[row], stored[row]
            before = seen.get(key) or (_decode_entry(stored_entry) if stored_entry else None)
            entry = seen[key] = matcher.observe(before, record)
            entries[row], is_new[row] = encode(entry), entry is not before
            if self.assumption and matcher.awaits_assumption(record):
                _, _, _, time, _, _ = record
                to_assume.setdefault(math.ceil(time), []).append(key)
            if self.keep_ids:
                self._name_changes(matcher, key)
        self._store.put(zip(id_keys, entries.tolist(), strict=True))
        self._enqueue(self._to_expire, clock.latest, list(compress(id_keys, is_new.tolist())))
        for second, waiting in to_assume.items():
            self._enqueue(self._to_assume, second, waiting)
        joined = Joined.of(matcher)
        changes = Changes.together([joined.changes, *(part.changes for part in parts)])
        delays = np.concatenate([joined.delays, *(part.delays for part in parts)])
        return replace(joined, changes=changes, delays=delays)

    def _vectorized(
        self,
        unique: NDArray[np.bool_],
        stored: list[bytes | None],
        is_new: NDArray[np.bool_],
        rows: Changes,
        clock: Clock,
    ) -> list[vectorized.Matched]:
        """Join with numpy the usual rows, among those whose id occurs once in the batch."""
        has_values = bool(rows.optional.keys() - {EFFECTIVE_TIME, REVIEWER})
        if len(rows) < _MIN_VECTORIZED_ROWS or self.assumption or self.keep_ids or has_values:
            return []
        if REVIEWER in rows.optional:  # only the matcher keeps opinions
            unique = unique & (np.isnan(rows.optional[REVIEWER]) | (rows.actual == 0))
        predicts, parts = rows.predicted > 0, list[vectorized.Matched | None]()
        untimed = rows.optional.get(EFFECTIVE_TIME, rows.time) == UNTIMED
        for paired in (False, True):
            if (
                mask := unique & is_new & predicts & ~untimed & ((rows.actual > 0) == paired)
            ).any():
                parts.append(vectorized.new_ids(rows, mask, paired, clock.latest))
        horizon, now = self.horizon, clock.confirmed
        outcomes = (rows.predicted <= NO_ANSWER) & (rows.actual > 0)
        for timed in (True, False):
            if (mask := unique & ~is_new & outcomes & (untimed != timed)).any():
                parts.append(vectorized.first_outcomes(rows, mask, stored, horizon, now, timed))
        return list(filter(None, parts))

    def retract(self, ids: Sequence[str], clock: Clock, dry_run: bool) -> tuple[Joined, int]:
        """Delete some distinct ids, and undo their counts. Also gives how many were there."""
        matcher = Matcher(self.horizon, self.assumption, clock)
        wanted = sorted(self._prefix + id.encode() for id in ids)
        stored = zip(wanted, self._store.get(wanted), strict=True)
        found = [key for key, entry in stored if entry and matcher.retract(_decode_entry(entry))]
        if not dry_run:
            self._store.put((key, None) for key in found)
        return Joined.of(matcher), len(found)

    def clear(self) -> None:
        """Delete every id. The horizon's queue lists them all."""
        for queue in (self._to_assume, self._to_expire):
            while self._store.earliest(queue) is not None:
                self._store.put((key, None) for key in codec.decode(self._store.dequeue(queue)))

    def _name_changes(self, matcher: Matcher, key: bytes) -> None:
        """Note that the matcher's latest changes are about the id that has this key."""
        unnamed = len(matcher.changes) - len(matcher.ids)
        matcher.ids += [key[len(self._prefix) :].decode()] * unnamed

    def _enqueue(self, queue: bytes, time: float, id_keys: list[bytes]) -> None:
        for start in range(0, len(id_keys), _KEYS_A_VALUE):
            self._store.enqueue(queue, time, encode(id_keys[start : start + _KEYS_A_VALUE]))

    def _next(self) -> tuple[float, bytes]:
        """The earliest deadline, and the queue that it is in."""
        after = self.assumption.after if self.assumption else self.horizon
        deadlines = [(math.inf, b"")]
        for queue, wait in ((self._to_assume, after), (self._to_expire, self.horizon)):
            if (time := self._store.earliest(queue)) is not None:
                deadlines.append((time + wait, queue))
        return min(deadlines)

    def next_due(self) -> float:
        """When `sweep` will next have something to do."""
        return self._next()[0]

    def sweep(self, clock: Clock, sequence: int, max_ids: int) -> tuple[Joined, int]:
        """Settle about `max_ids` of the ids that are due. Also gives the next sequence number."""
        matcher, due_keys = Matcher(self.horizon, self.assumption, clock), list[bytes]()
        while len(due_keys) < max_ids and (due := self._next())[0] <= clock.confirmed:
            due_keys += codec.decode(self._store.dequeue(due[1]))
        changed: list[tuple[bytes, bytes | None]] = []
        for key, stored in dict(zip(due_keys, self._store.get(due_keys), strict=True)).items():
            if stored:
                entry, before = _decode_entry(stored), len(matcher.changes)
                if matcher.settle(entry, sequence) is None:
                    changed.append((key, None))
                elif len(matcher.changes) > before:
                    changed.append((key, encode(entry)))
                if self.keep_ids:
                    self._name_changes(matcher, key)
                sequence += 2
        self._store.put(changed)
        return Joined.of(matcher), sequence
