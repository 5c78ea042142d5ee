"""The rule applied to a batch: one read of the store, and one write."""

import math
from collections.abc import Sequence

import msgspec

from monitor.counts.changes import Changes
from monitor.events.vocabulary import AWAITING
from monitor.join import facts
from monitor.join.rule import Assumption, Entry, Prediction, Rule
from monitor.join.store import Store

_encode = msgspec.msgpack.Encoder().encode
_decode_entry = msgspec.msgpack.Decoder(Entry).decode
_decode_ids = msgspec.msgpack.Decoder(list[str]).decode
_IDS_A_VALUE = 5000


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

    def rule(self) -> Rule:
        """A fresh rule to collect one batch's results."""
        return Rule(self._horizon, self._assumption)

    def join(self, rule: Rule, ids: Sequence[str], rows: Changes, now: float) -> None:
        """Apply rows that have ids. A row whose `predicted` is 0 is an outcome alone."""
        entries = self._load(ids)
        fresh = [name for name, entry in entries.items() if self._is_gone(entry, now)]
        observe = rule.observe
        for name, fact, version, predicted, actual, time, mark in zip(
            ids,
            facts.pack(rows),
            rows.version.tolist(),
            rows.predicted.tolist(),
            rows.actual.tolist(),
            rows.time.tolist(),
            rows.mark.tolist(),
            strict=True,
        ):
            prediction = Prediction(version, time, fact) if predicted else None
            entries[name] = observe(entries[name], prediction, actual, time, now, mark)
        self._save(entries)
        self._enqueue(self._arrivals, now, fresh)
        if self._assumption:
            self._await_silence(entries)

    def _is_gone(self, entry: Entry | None, now: float) -> bool:
        return entry is None or now >= entry.arrived + self._horizon

    def _await_silence(self, entries: dict[str, Entry | None]) -> None:
        by_second: dict[int, list[str]] = {}
        for name, entry in entries.items():
            for prediction in entry.predictions if entry else ():
                if prediction.actual == AWAITING:
                    by_second.setdefault(math.ceil(prediction.time), []).append(name)
        for second, names in by_second.items():
            self._enqueue(self._silences, second, names)

    def _enqueue(self, queue: bytes, time: float, ids: list[str]) -> None:
        for start in range(0, len(ids), _IDS_A_VALUE):
            self._store.enqueue(queue, time, _encode(ids[start : start + _IDS_A_VALUE]))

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

    def sweep(self, rule: Rule, now: float, mark: int, most: int) -> int:
        """Settle about `most` of the ids that have fallen due. Returns the next free mark."""
        ids: list[str] = []
        while len(ids) < most and (due := self._next())[0] <= now:
            ids += _decode_ids(self._store.dequeue(due[1]))
        changed: dict[str, Entry | None] = {}
        for name, entry in self._load(ids).items():
            if entry is not None:
                moves = len(rule.moves)
                settled = rule.settle(entry, now, mark)
                if settled is None or len(rule.moves) > moves:
                    changed[name] = settled
                mark += 2
        self._save(changed)
        return mark

    def _load(self, ids: Sequence[str]) -> dict[str, Entry | None]:
        names, prefix = list(dict.fromkeys(ids)), self._prefix
        stored = self._store.get([prefix + name.encode() for name in names])
        return {n: _decode_entry(v) if v else None for n, v in zip(names, stored, strict=True)}

    def _save(self, entries: dict[str, Entry | None]) -> None:
        prefix = self._prefix
        self._store.put(
            [(prefix + n.encode(), None if e is None else _encode(e)) for n, e in entries.items()]
        )
