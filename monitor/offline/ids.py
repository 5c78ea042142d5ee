"""Which rows of whole files need the join, from the hashes of their ids.

An id that occurs once, on a prediction, joins nothing. One that is on just a prediction and an
outcome makes one pair, so that outcome can simply be written into the prediction's row. Only the
other ids go through the join, which takes far more time and memory for each.
"""

import zlib
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from monitor.engine.model import Model, add_to
from monitor.events.batch import Batch
from monitor.events.booleans import TWINS, spelling
from monitor.events.coded import Coded
from monitor.events.columns import Floats
from monitor.join.joined import Joined

Rows = NDArray[np.intp]
# What a row is, by the prescan. In the end a `_PREDICTION` or `_OUTCOME` is one of a simple pair.
_NO_JOIN, _JOIN, _PREDICTION, _OUTCOME = range(4)
_TYPES = {
    "hash": np.uint64,
    "check": np.uint64,
    "role": np.uint8,
    "actual": np.int32,
    "time": float,
}
_BLOCK = 1 << 18


def id_series(batch: Batch) -> pl.Series:
    """Each row's id, or null."""
    if batch.id_texts is None:
        return pl.repeat(None, len(batch), dtype=pl.String, eager=True)
    return pl.Series(batch.id_texts, dtype=pl.String)


class FileIds:
    """The ids of files, by row number over all the files. `add` each batch, and then `finish`.

    Ids whose hashes collide go through the join, needlessly. A simple pair must also agree in a
    second hash of 64 bits.
    """

    def __init__(self) -> None:
        # These grow in place, and only as far as the last row that has a use for them.
        self._columns: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._actuals: dict[str | None, int] = {None: 0}
        self._booleans: set[str] = set()
        self._roles = np.zeros(0, np.uint8)
        self.simple_pairs = True
        """False sends those through the join as well."""
        self.failed = False
        """Whether a simple pair was not counted as the join would have. Then count without them."""

    def _column(self, name: str, size: int = 0) -> NDArray[Any]:
        own, kind = self._columns[name], np.dtype(_TYPES[name])
        own.extend(bytes(max(0, size * kind.itemsize - len(own))))
        return np.frombuffer(own, kind)

    def _put(self, name: str, rows: Rows, values: Any) -> None:
        self._column(name, int(rows[-1]) + 1)[_run(rows)] = values

    def add(self, model: str, batch: Batch, rows: Rows, predicts: NDArray[np.bool_]) -> None:
        """Take in a batch. `predicts` are the good rows that have a prediction, or will have."""
        self._booleans.update(TWINS.keys() & {*batch.predicted.names, *batch.actual.names})
        if batch.id_texts is None:
            return
        ids, answers = id_series(batch), batch.actual.present
        hashes = ids.hash().to_numpy() | np.uint64(1 << 63)  # 0 is no id
        self._put(
            "hash", rows, hashes * ids.is_not_null().to_numpy() if ids.has_nulls() else hashes
        )
        if (predicts & answers).all():
            return
        outcomes = answers & ~predicts & batch.row_errors.good
        for own in batch.values.values():  # an outcome's weight replaces the prediction's
            outcomes &= np.isnan(own)
        self._put("role", rows, _PREDICTION * (predicts & ~answers) + _OUTCOME * outcomes)
        self._put("check", rows, ids.hash(zlib.crc32(model.encode()) + 1).to_numpy())
        if outcomes.any():
            codes = [self._actuals.setdefault(n, len(self._actuals)) for n in batch.actual.names]
            self._put("actual", rows, np.array(codes, np.int32)[batch.actual.codes])
            self._put("time", rows, batch.time)

    def repeat(self) -> bool:
        """Whether any id may occur twice."""
        hashes = np.sort(self._column("hash"))
        hashes = hashes[hashes.searchsorted(np.uint64(1)) :]
        return bool((hashes[1:] == hashes[:-1]).any())

    def finish(self, rows: int) -> None:
        """Decide for each of the files' rows."""
        keys = self._column("hash")
        # With its row in the low bits of each hash, a plain sort brings an id's rows together.
        low = np.uint64((1 << rows.bit_length()) - 1)
        keys &= ~low
        for start in range(0, len(keys), _BLOCK):
            block = keys[start : start + _BLOCK]
            block |= np.arange(start, start + len(block), dtype=np.uint64)
        keys.sort()
        self._roles, start = np.zeros(rows, np.uint8), int(keys.searchsorted(low, "right"))
        while start < len(keys):
            stop = int(keys.searchsorted(keys[start : start + _BLOCK][-1] | low, "right"))
            block, start = keys[start:stop], stop
            self._decide((block & low).view(np.int64), (block[1:] ^ block[:-1]) <= low)
        for name in ("hash", "check", "role"):
            self._columns.pop(name, None)
        # A class keeps the first of its spellings, such as 1 and true, so their order matters.
        self.simple_pairs &= all(spelling(n, self._booleans - {n}) == n for n in self._booleans)

    def _decide(self, rows: Rows, same: NDArray[np.bool_]) -> None:
        """`same` says which rows have the hash of the one before."""
        same = np.concatenate([[False], same, [False]])
        self._roles[rows[same[1:] | same[:-1]]] = _JOIN
        if len(self._actuals) == 1:
            return
        two = np.flatnonzero(same[1:-1] & ~same[:-2] & ~same[2:])
        first, second = rows[two], rows[two + 1]
        role, check = (self._column(name, len(self._roles)) for name in ("role", "check"))
        one = role[first]
        simple = (one + role[second] == _PREDICTION + _OUTCOME) & (check[first] == check[second])
        predictions = np.where(one == _PREDICTION, first, second)[simple]
        outcomes = (first + second)[simple] - predictions
        self._roles[predictions], self._roles[outcomes] = _PREDICTION, _OUTCOME
        for name in ("actual", "time"):
            own = self._column(name, len(self._roles))
            own[predictions] = own[outcomes]

    def joined(self, batch: Batch, rows: Rows) -> Batch:
        """A batch with its simple pairs made, and with only the ids that the join has a use for."""
        if batch.id_texts is None:
            return batch
        roles = self._roles[_run(rows)]
        simple = (roles >= _PREDICTION) & self.simple_pairs
        wanted = ((roles != _NO_JOIN) | ~batch.predicted.present) & ~simple
        ids = pl.select(pl.when(pl.Series(wanted)).then(id_series(batch))) if wanted.any() else None
        batch = replace(batch, id_texts=None if ids is None else ids.to_series())
        if not simple.any():
            return batch
        # The second reading may know of classes that the first did not.
        self.failed |= not self._actuals.keys() >= set(batch.actual.used(roles == _OUTCOME))
        self.failed |= bool((batch.predicted.present != (roles == _PREDICTION))[simple].any())
        given = self._column("actual")[_run(rows)] * (roles == _PREDICTION)
        codes = np.where(simple, given + len(batch.actual.names), batch.actual.codes)
        return replace(batch, actual=Coded(codes, [*batch.actual.names, *self._actuals]))

    def note(self, model: Model, batch: Batch, rows: Rows, now: float) -> None:
        """After a batch from `joined` is counted, give the model the activity of its own rows."""
        if not self.simple_pairs or len(self._actuals) == 1:
            return
        roles, activity = self._roles[_run(rows)], model.record.activity
        self.failed |= "too_many_classes" in activity.rejected
        if not (simple := roles >= _PREDICTION).any():
            return
        self.failed |= not batch.row_errors.good[simple].all()
        made = int(np.count_nonzero(predictions := roles == _PREDICTION))
        taken = int(np.count_nonzero(simple)) - made
        add_to(
            activity.events,
            {"pair": -made, "prediction": made, "outcome": taken, "ignored": -taken},
        )
        if not activity.events["ignored"]:
            del activity.events["ignored"]
        came = _or_now(self._column("time")[_run(rows)][predictions], now)
        model.count(Joined(None, {}, came - _or_now(batch.time[predictions], now)))


def _or_now(times: Floats, now: float) -> Floats:
    return np.where(np.isinf(times), now, times)


def _run(rows: Rows) -> Rows | slice:
    """Rising row numbers as a slice, if they have no gaps."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows
