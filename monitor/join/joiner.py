"""The rule applied to a batch: one read of the store, and one write."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from monitor.counts.changes import Changes
from monitor.events.vocabulary import AWAITING
from monitor.join import payload
from monitor.join.matcher import Assumption, Entry, Matcher, Prediction
from monitor.join.store import Store

_encode = msgspec.msgpack.Encoder().encode
_decode_entry = msgspec.msgpack.Decoder(Entry).decode
_decode_keys = msgspec.msgpack.Decoder(list[bytes]).decode
_KEYS_A_VALUE = 5000


class Joiner:
    """One model's ids.

    Two queues say when to look at an id again: by arrival, for the horizon, and by the
    prediction's time, for the assumption. They hold those times and not the deadlines, so a
    change of config applies to the ids already stored.
    """

    def __init__(
        self, store: Store, prefix: bytes, horizon: float, assumption: Assumption | None
    ) -> None:
        self._store, self._prefix = store, prefix
        self._horizon, self._assumption = horizon, assumption
        self._arrivals, self._silences = prefix + b"h", prefix + b"a"

    def rule(self) -> Matcher:
        """A fresh rule to collect one batch's results."""
        return Matcher(self._horizon, self._assumption)

    def join(self, rule: Matcher, ids: Sequence[str], rows: Changes, now: float) -> None:
        """Apply rows that have ids. A row whose `predicted` is 0 is an outcome alone.

        Rows are taken in order of id, which stores are faster with, and each id's in their own
        order. The rule's moves come out so too: sort them by `matched`.
        """
        order = sorted(range(len(ids)), key=ids.__getitem__)
        keys = [self._prefix + ids[row].encode() for row in order]
        rows = rows.take(np.array(order))
        values, arrived = [], []
        silent: dict[int, list[bytes]] = {}
        observe, assuming, previous, entry = rule.observe, bool(self._assumption), None, None
        for key, stored, fact, version, predicted, actual, time, mark in zip(
            keys,
            self._store.get(keys),
            payload.pack(rows),
            rows.version.tolist(),
            rows.predicted.tolist(),
            rows.actual.tolist(),
            rows.time.tolist(),
            rows.mark.tolist(),
            strict=True,
        ):
            before = entry if key == previous else _decode_entry(stored) if stored else None
            prediction = Prediction(version, time, fact) if predicted else None
            entry, previous = observe(before, prediction, actual, time, now, mark), key
            values.append(_encode(entry))
            if entry is not before:
                arrived.append(key)
            if assuming and prediction and prediction.actual == AWAITING:
                silent.setdefault(math.ceil(time), []).append(key)
        self._store.put(zip(keys, values, strict=True))
        self._enqueue(self._arrivals, now, arrived)
        for second, waiting in silent.items():
            self._enqueue(self._silences, second, waiting)

    def _enqueue(self, queue: bytes, time: float, keys: list[bytes]) -> None:
        for start in range(0, len(keys), _KEYS_A_VALUE):
            self._store.enqueue(queue, time, _encode(keys[start : start + _KEYS_A_VALUE]))

    def _next(self) -> tuple[float, bytes]:
        after = self._assumption.after if self._assumption else self._horizon
        deadlines = [(math.inf, b"")]
        for queue, wait in ((self._silences, after), (self._arrivals, self._horizon)):
            if (time := self._store.earliest(queue)) is not None:
                deadlines.append((time + wait, queue))
        return min(deadlines)

    def next_due(self) -> float:
        """When `sweep` will next have something to do."""
        return self._next()[0]

    def sweep(self, rule: Matcher, now: float, mark: int, most: int) -> int:
        """Settle about `most` of the ids that have fallen due. Returns the next free mark."""
        keys: list[bytes] = []
        while len(keys) < most and (due := self._next())[0] <= now:
            keys += _decode_keys(self._store.dequeue(due[1]))
        changed: list[tuple[bytes, bytes | None]] = []
        for key, stored in dict(zip(keys, self._store.get(keys), strict=True)).items():
            if stored:
                entry, moves = _decode_entry(stored), len(rule.moves)
                if rule.settle(entry, now, mark) is None:
                    changed.append((key, None))
                elif len(rule.moves) > moves:
                    changed.append((key, _encode(entry)))
                mark += 2
        self._store.put(changed)
        return mark
