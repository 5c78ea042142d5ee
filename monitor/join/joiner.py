"""The matcher applied to a batch: one read of the store, and one write."""

import math
from collections.abc import Sequence

import numpy as np

from monitor.clock import Clock
from monitor.counts.changes import Changes
from monitor.events.vocabulary import AWAITING, Vocabulary
from monitor.join import payload
from monitor.join.matcher import Assumption, Entry, Matcher, Prediction
from monitor.storage import codec, keys
from monitor.storage.codec import encode
from monitor.storage.store import JoinStore

_decode_entry = codec.decoder(Entry).decode
_KEYS_A_VALUE = 5000


def assumption_of(
    vocabulary: Vocabulary, actual: str, after: float, when_predicted: Sequence[str] = ()
) -> Assumption:
    """An assumption from the names of its classes. With no `when_predicted`, it covers all."""
    made = Assumption(vocabulary.class_code(actual), after)
    codes = [vocabulary.class_code(name) for name in when_predicted]
    return made._replace(covers=payload.predicts_one_of(codes)) if codes else made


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
    ) -> None:
        self._store, self._prefix, self.keep_ids = store, keys.of(model), keep_ids
        self._horizon, self._assumption = horizon, assumption
        self._to_expire = self._prefix + keys.HORIZON_QUEUE
        self._to_assume = self._prefix + keys.ASSUME_QUEUE

    def join(self, ids: Sequence[str], rows: Changes, clock: Clock) -> Matcher:
        """Apply rows that have ids. A row whose `predicted` is 0 is an outcome alone.

        Rows are taken in order of id, which stores are faster with, and each id's in their own
        order. The changes come out so too: sort them by `matched`.
        """
        matcher = Matcher(self._horizon, self._assumption, clock)
        order = sorted(range(len(ids)), key=ids.__getitem__)
        found = [self._prefix + ids[row].encode() for row in order]
        rows = rows.take(np.array(order))
        entries, arrived = [], []
        silent: dict[int, list[bytes]] = {}
        observe, assuming, previous, entry = matcher.observe, self._assumption, None, None
        for key, stored, own, values, version, predicted, actual, time, sequence in zip(
            found,
            self._store.get(found),
            payload.pack(rows),
            payload.values_of(rows),
            rows.version.tolist(),
            rows.predicted.tolist(),
            rows.actual.tolist(),
            rows.time.tolist(),
            rows.sequence.tolist(),
            strict=True,
        ):
            before = entry if key == previous else _decode_entry(stored) if stored else None
            prediction = Prediction(version, time, own) if predicted else None
            entry, previous = observe(before, prediction, actual, values, time, sequence), key
            entries.append(encode(entry))
            if entry is not before:
                arrived.append(key)
            if assuming and prediction and prediction.actual == AWAITING and assuming.covers(own):
                silent.setdefault(math.ceil(time), []).append(key)
            if self.keep_ids:
                self._name_changes(matcher, key)
        self._store.put(zip(found, entries, strict=True))
        self._enqueue(self._to_expire, clock.latest, arrived)
        for second, waiting in silent.items():
            self._enqueue(self._to_assume, second, waiting)
        return matcher

    def retract(self, ids: Sequence[str], clock: Clock, dry_run: bool) -> tuple[Matcher, int]:
        """Delete some distinct ids, and undo their counts. Also gives how many were there."""
        matcher = Matcher(self._horizon, self._assumption, clock)
        wanted = sorted(self._prefix + own.encode() for own in ids)
        stored = zip(wanted, self._store.get(wanted), strict=True)
        found = [key for key, entry in stored if entry and matcher.retract(_decode_entry(entry))]
        if not dry_run:
            self._store.put((key, None) for key in found)
        return matcher, len(found)

    def clear(self) -> None:
        """Delete every id. Each is in the horizon's queue."""
        for queue in (self._to_assume, self._to_expire):
            while self._store.earliest(queue) is not None:
                self._store.put((key, None) for key in codec.decode(self._store.dequeue(queue)))

    def _name_changes(self, matcher: Matcher, key: bytes) -> None:
        unnamed = len(matcher.changes) - len(matcher.ids)
        matcher.ids += [key[len(self._prefix) :].decode()] * unnamed

    def _enqueue(self, queue: bytes, time: float, found: list[bytes]) -> None:
        for start in range(0, len(found), _KEYS_A_VALUE):
            self._store.enqueue(queue, time, encode(found[start : start + _KEYS_A_VALUE]))

    def _next(self) -> tuple[float, bytes]:
        after = self._assumption.after if self._assumption else self._horizon
        deadlines = [(math.inf, b"")]
        for queue, wait in ((self._to_assume, after), (self._to_expire, self._horizon)):
            if (time := self._store.earliest(queue)) is not None:
                deadlines.append((time + wait, queue))
        return min(deadlines)

    def next_due(self) -> float:
        """When `sweep` will next have something to do."""
        return self._next()[0]

    def sweep(self, clock: Clock, sequence: int, max_ids: int) -> tuple[Matcher, int]:
        """Settle about `max_ids` of the ids that are due. Also gives the next sequence number."""
        matcher, found = Matcher(self._horizon, self._assumption, clock), list[bytes]()
        while len(found) < max_ids and (due := self._next())[0] <= clock.confirmed:
            found += codec.decode(self._store.dequeue(due[1]))
        changed: list[tuple[bytes, bytes | None]] = []
        for key, stored in dict(zip(found, self._store.get(found), strict=True)).items():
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
        return matcher, sequence
