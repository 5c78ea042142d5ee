"""A fast path for joining whole files, which works from the hashes of their ids.

An id that occurs once, on a prediction, has nothing to join. An id that is on just one prediction
and one outcome is a simple pair, and its outcome is written into the prediction's row. Only the
other ids go through the engine's join, which takes far more time and memory for each.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from monitor.counting.join.joined import Joined
from monitor.engine.joining import OUTCOME_TIME, mark_untimed
from monitor.engine.model import Model, add_to
from monitor.events.batch import Batch
from monitor.events.coded import Coded
from monitor.events.fields.booleans import TWINS, spelling
from monitor.events.fields.reviewers import REVIEWER
from monitor.events.fields.unanswered import BLANK, blanks, with_blanks
from monitor.runners.files.reading.growing import GrowingArray, Rows, as_run

Hashes = NDArray[np.uint64]
# A row's role. After `finish`, only the two rows of a simple pair are `_PREDICTION` and `_OUTCOME`.
_NO_JOIN, _JOIN, _PREDICTION, _OUTCOME = np.arange(4, dtype=np.uint8)
# Keys are worked on this many at a time, which bounds the memory for temporary arrays.
_BLOCK = 1 << 16
_MODEL_BITS = 16


def id_series(batch: Batch) -> pl.Series:
    """Each row's id, or null."""
    if batch.id_texts is None:
        return pl.repeat(None, len(batch), dtype=pl.String, eager=True)
    return pl.Series(batch.id_texts, dtype=pl.String)


class FileIds:
    """The ids of files, by row number over all the files. `add` each batch, and then `finish`.

    An id's text is not kept: two hashes, of 111 bits in all, stand for it. Different ids that share
    the high bits of the first hash are sent through the join, which tells them apart.
    """

    def __init__(self, now: float) -> None:
        self._now = now
        self._hash, self._check = GrowingArray(np.uint64), GrowingArray(np.uint64)
        """The low bits of `_check` number the row's model."""
        self._role, self._models = GrowingArray(np.uint8), dict[str, int]()
        self._actual, self._time = GrowingArray(np.int32), GrowingArray(float)
        """An outcome's class and time. `finish` copies them to the row of its prediction."""
        self._version, self._versions = GrowingArray(np.int32), dict[str | None, int]({None: 0})
        """The version that a prediction names, or an outcome beside a blank prediction."""
        self._actuals: dict[str | None, int] = {None: 0}
        self._booleans: set[str] = set()
        self._timed = False
        """Whether any row with an id has a timestamp. One that has none is given the time `now`."""
        self.simple_pairs = True
        """Whether simple pairs skip the join."""
        self.failed = False
        """Whether the join would have counted a simple pair differently. If so, count again."""

    def add(self, model: str, batch: Batch, rows: Rows, predicts: NDArray[np.bool_]) -> None:
        """Take in a batch. `predicts` are the good rows that have a prediction, or will have."""
        self._booleans.update(TWINS.keys() & {*batch.predicted.names, *batch.actual.names})
        if batch.id_texts is None:
            return
        ids, run = id_series(batch), as_run(rows)
        self._timed = self._timed or bool(batch.time.min() < self._now)
        hashes = ids.hash().to_numpy() | np.uint64(1 << 63)  # 0 is no id
        self._hash.put(run, hashes * ids.is_not_null().to_numpy() if ids.has_nulls() else hashes)
        number = self._models.setdefault(model, len(self._models))
        self._check.put(run, ids.hash(1).to_numpy() << _MODEL_BITS | number)
        if (predicts & (answers := batch.actual.present)).all():
            return
        outcomes = answers & ~predicts & batch.row_errors.good
        # An outcome's weight replaces the prediction's. Who gave an id's only outcome is no matter.
        for name in batch.values.keys() - {BLANK, REVIEWER}:
            outcomes &= np.isnan(batch.values[name])
        if any(names := batch.version.names):
            numbers = [self._versions.setdefault(name, len(self._versions)) for name in names]
            versions = np.array(numbers, np.int32).take(batch.version.codes)
            self._version.put(run, versions * (predicts | blanks(batch)))
        self._role.put(run, _PREDICTION * (predicts & ~answers) + _OUTCOME * outcomes)
        if outcomes.any():
            codes = [self._actuals.setdefault(n, len(self._actuals)) for n in batch.actual.names]
            self._actual.put(run, np.array(codes, np.int32).take(batch.actual.codes))
            if batch.time.min() < self._now:
                self._time.put(run, batch.time)

    def repeat(self) -> bool:
        """Whether any id may occur twice."""
        hashes = np.sort(self._hash.first(len(self._hash)))
        hashes = hashes[hashes.searchsorted(np.uint64(1)) :]
        return bool((hashes[1:] == hashes[:-1]).any())

    def finish(self) -> None:
        """Give each row its final role, and copy simple pairs' outcomes to their predictions."""
        size = len(self._hash)
        # With its row in the low bits of each hash, a plain sort brings an id's rows together.
        row_mask = np.uint64((1 << size.bit_length()) - 1)
        keys = self._hash.first(size) & ~row_mask
        for start in range(0, size, _BLOCK):
            block = keys[start : start + _BLOCK]
            block |= np.arange(start, start + len(block), dtype=np.uint64)
        keys.sort()
        for block in _blocks(keys, row_mask):
            self._pair_up(block, row_mask)
        # A class keeps the first of its spellings, such as 1 and true, so their order matters.
        self.simple_pairs &= all(spelling(n, self._booleans - {n}) == n for n in self._booleans)

    def _pair_up(self, keys: Hashes, row_mask: np.uint64) -> None:
        """Do the work of `finish` for one block of sorted keys."""
        size = len(self._hash)
        roles, check = self._role.first(size), self._check.first(size)
        rows = (keys & row_mask).view(np.int64)
        same_as_previous = np.concatenate([[False], (keys[1:] ^ keys[:-1]) <= row_mask, [False]])
        # Where a hash begins that is on exactly two rows.
        twice = same_as_previous[1:-1] & ~same_as_previous[:-2] & ~same_as_previous[2:]
        starts = np.flatnonzero(twice)
        first, second = rows.take(starts), rows.take(starts + 1)
        first_role = roles.take(first)
        simple = first_role + roles.take(second) == _PREDICTION + _OUTCOME
        simple &= check.take(first) == check.take(second)
        if len(self._version):  # a blank prediction of another version than the id's must count
            versions = self._version.first(size)
            outcome_version = versions.take(np.where(first_role == _OUTCOME, first, second))
            simple &= (outcome_version == 0) | (versions.take(first) == versions.take(second))
        not_simple = np.ones(len(rows), bool)
        not_simple[starts] = not_simple[starts + 1] = ~simple
        is_repeated = same_as_previous[1:] | same_as_previous[:-1]
        roles[rows[not_simple]] = _JOIN * is_repeated[not_simple]
        predictions = np.where(first_role == _PREDICTION, first, second)[simple]
        outcomes = (first + second)[simple] - predictions
        for column in filter(len, (self._actual, self._time)):
            values = column.first(size)
            values[predictions] = values.take(outcomes)

    def only_outcomes(self, batch: Batch, rows: Rows) -> bool:
        """Whether a batch has nothing but outcomes that count in their predictions' rows."""
        return (
            self.simple_pairs
            and batch.row_errors.clean
            and self._actuals.keys() >= set(batch.actual.names)
            and not any(batch.predicted.names)
            and bool((self._role[rows] == _OUTCOME).all())
        )

    def joined(self, model: Model, batch: Batch, rows: Rows) -> Batch:
        """A batch with its simple pairs made, and with only the ids that the join has a use for."""
        if rows[0] >= len(self._hash):
            return batch
        roles, predicts = self._role[rows], batch.predicted.present
        simple = (roles >= _PREDICTION) & self.simple_pairs
        assumes = model.config.outcomes.assume is not None
        wanted = ((roles != _NO_JOIN) | ~predicts | assumes) & ~simple
        batch = replace(batch, id_texts=self._ids(rows, wanted) if wanted.any() else None)
        if not simple.any():
            return mark_untimed(batch, batch.time >= self._now) if self._timed else batch
        # The second reading may know of classes that the first did not.
        if not self._actuals.keys() >= set(batch.actual.names):
            self.failed |= not self._actuals.keys() >= set(batch.actual.used(roles == _OUTCOME))
        self.failed |= bool(((predicts != (roles == _PREDICTION)) & simple).any())
        given = self._actual[rows] * (roles == _PREDICTION)
        codes = np.where(simple, given + len(batch.actual.names), batch.actual.codes)
        batch = replace(batch, actual=Coded(codes, [*batch.actual.names, *self._actuals]))
        if BLANK in batch.values:
            batch = with_blanks(batch, blanks(batch) & ~simple)
        if not self._timed:
            return batch
        times = np.where(roles == _PREDICTION, self._outcome_times(rows), batch.time)
        batch = replace(batch, values=batch.values | {OUTCOME_TIME: times})
        return mark_untimed(batch, times >= self._now)

    def _outcome_times(self, rows: Rows) -> NDArray[np.float64] | float:
        """For the rows that are predictions of simple pairs, the time of the outcome."""
        return np.fmin(self._time[rows], self._now) if len(self._time) else self._now

    def _ids(self, rows: Rows, wanted: NDArray[np.bool_]) -> pl.Series:
        """The hashes of the wanted rows' ids, as text."""
        at = np.flatnonzero(wanted & (self._hash[rows] > 0))
        hashes = pl.DataFrame(
            {"a": self._hash[rows][at], "b": self._check[rows][at] >> _MODEL_BITS}
        )
        texts = hashes.select(pl.format("{} {}", "a", "b")).to_series()
        return pl.repeat(None, len(rows), dtype=pl.String, eager=True).scatter(at, texts)

    def note(self, model: Model, batch: Batch, rows: Rows) -> None:
        """Correct the model's activity after a batch from `joined` has been counted.

        The engine saw each simple pair as one row, where the files have a prediction and an
        outcome.
        """
        if not self.simple_pairs or len(self._actuals) == 1:
            return
        roles, activity = self._role[rows], model.record.activity
        self.failed |= "too_many_classes" in activity.rejected
        if not (simple := roles >= _PREDICTION).any():
            return
        self.failed |= bool((simple & ~batch.row_errors.good).any())
        made = int(np.count_nonzero(predictions := roles == _PREDICTION))
        taken = int(np.count_nonzero(simple)) - made
        add_to(
            activity.events,
            {"pair": -made, "prediction": made, "outcome": taken, "ignored": -taken},
        )
        if not activity.events["ignored"]:
            del activity.events["ignored"]
        model.count(Joined(None, {}, (self._outcome_times(rows) - batch.time)[predictions]))


def _blocks(keys: Hashes, row_mask: np.uint64) -> Iterator[Hashes]:
    """The sorted keys of the rows that have an id, in blocks that keep each id's rows together."""
    start = int(keys.searchsorted(row_mask, "right"))
    while start < len(keys):
        stop = int(keys.searchsorted(keys[start : start + _BLOCK][-1] | row_mask, "right"))
        yield keys[start:stop]
        start = stop
