"""Signed changes to counts, by column."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from monitor.core.caching import cached_property
from monitor.counting.counts import buckets, cells, multilabel, other_versions
from monitor.counting.counts.buckets import Buckets
from monitor.counting.counts.cells import CLASS_SCORES, Counts, Ints, cell, rows_of
from monitor.counting.counts.multilabel import ACTUAL_SET
from monitor.counting.counts.ranks import RANK
from monitor.events.vocabulary import FIRST_CLASS

# A sequence number names the event that caused a change: its source above this bit (0 for this
# process), and below it a number that rises within the source.
SOURCE_BIT = 48
# What caused a change: a new prediction, its first outcome, another outcome, the horizon, a
# retraction, or another version's prediction, which moves this one between hidden slices. An
# assumption is a first outcome, and so is the real one that replaces it.
PREDICTION, OUTCOME, CORRECTION, EXPIRY, RETRACTION, REGROUPED = range(6)
NO_ANSWER = 1
"""In place of the predicted class, where the model left its prediction blank."""
UNANSWERED = cells.LABELS
"""The only plane in which blank predictions count. They are never a multilabel model's."""
AS_PREDICTED = "prediction"
"""In place of the class of an assumption: whichever class was predicted."""
STAND_IN_ID = "\0"
"""Starts the id that the join gives a prediction that has none. Such an id is never shown."""
REVIEW_SLICE = "review_slice"
"""The optional column with the hidden slice of a review: see `review/weights.py`."""
_HIDDEN_SLICES = (*other_versions.COLUMNS, REVIEW_SLICE)
EFFECTIVE_TIME = "effective_time"
"""The optional column behind `Changes.effective_time`. It is NaN where that is `outcome_time`."""
UNTIMED = -math.inf
"""In that column, an outcome in a file or a backfill that has no timestamp."""


Gap = tuple[dict[int, int], dict[int, int]]
"""Each source's next sequence number at the start of a span of time, and at its end."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Predictions, each with its actual class. Every array has one row for each."""

    actual: NDArray[Any]
    assumed: NDArray[Any]
    predicted: NDArray[Any]
    bin: NDArray[Any]
    slices: NDArray[Any]
    """The codes of the slices that each is in, in several columns, with 0 for none."""
    class_bins: NDArray[Any]
    """The bin of each class's score, in a column for each class, with 0 for none."""
    matched: NDArray[Any]
    """The sequence number of the event that made it a pair, by which a correction finds it."""
    optional: dict[str, NDArray[Any]] = field(default_factory=dict, kw_only=True)
    """Only where in use: numbers such as `weight`, with NaN for none, `id` and multilabel sets."""

    def __len__(self) -> int:
        return len(self.actual)

    @classmethod
    def arrays(cls) -> list[str]:
        """The names of the arrays that are always there."""
        return [name for name in cls.__dataclass_fields__ if name != "optional"]

    def take(self, rows: NDArray[Any] | slice) -> Self:
        """Some of the rows."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            if rows.all():
                return self
            rows = rows.nonzero()[0]
        optional = {name: values[rows] for name, values in self.optional.items()}
        arrays = (rows_of(getattr(self, name), rows) for name in self.arrays())
        return type(self)(*arrays, optional=optional)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The parts' rows, one after another."""
        if len(parts) == 1:
            return parts[0]
        optional = {
            name: stack([p.optional.get(name, np.full(len(p), np.nan)) for p in parts])
            for name in {name for part in parts for name in part.optional}
        }
        arrays = (stack([getattr(part, name) for part in parts]) for name in cls.arrays())
        return cls(*arrays, optional=optional)

    def without_scores(self) -> Self:
        """The same rows as if none had a score."""
        no_columns = self.class_bins[:, :0].copy()  # a view would keep the whole array in memory
        return replace(self, bin=np.zeros_like(self.bin), class_bins=no_columns)

    def count(self, signs: NDArray[Any] | None = None) -> Counts:
        """One count for each row or, with `signs`, plus or minus one."""
        if not len(self):
            return cells.EMPTY
        keys, owners = self._cells()
        terms = cells.terms(self.optional)
        if not terms and signs is None:
            return cells.count(keys)
        return cells.gather(keys, *self._values(owners, terms, signs)[1:])

    def _values(
        self, owners: list[tuple[Any, Any]], terms: dict[str, Ints], signs: NDArray[Any] | None
    ) -> tuple[Ints, Ints, dict[str, Ints]]:
        """For each key from `_cells`: its row, and what it adds to the count and to each sum."""
        rows = np.concatenate([np.arange(len(self))[owner][used] for owner, used in owners])
        signs = np.ones(len(rows), np.int64) if signs is None else signs[rows].astype(np.int64)
        sums = {name: rows_of(term, rows) * signs[:, None] for name, term in terms.items()}
        return rows, signs, sums

    def _cells(self) -> tuple[Ints, list[tuple[Any, Any]]]:
        """The keys of all the cells that the rows count in, and which rows they belong to.

        The keys come in runs, one for each plane and column of slices. Each run has two indexes,
        which give its rows when they are applied one after the other.
        """
        every, sets = slice(None), self.optional.get(ACTUAL_SET)
        column = self.predicted if sets is None else multilabel.whole(self)
        planes: list[tuple[Ints, Any]] = [(cell(self.actual, column, self.bin), every)]
        if (blank := self.predicted == NO_ANSWER).any():
            planes[0][0][blank] |= UNANSWERED << cells.PLANE_BIT
        if sets is not None:
            rows, actual, predicted = multilabel.by_class(self)
            planes.append((cell(actual, predicted) | cells.LABELS << cells.PLANE_BIT, rows))
        if self.class_bins.shape[1]:
            rows, index = np.nonzero((self.class_bins > 0) & (self.actual >= FIRST_CLASS)[:, None])
            scored = index + FIRST_CLASS
            hit = (
                self.actual[rows] == scored if sets is None else multilabel.has(sets, rows, scored)
            )
            scored_keys = cell(hit, scored, self.class_bins[rows, index])
            planes.append((scored_keys | CLASS_SCORES << cells.PLANE_BIT, rows))
        if (ranks := self.optional.get(RANK)) is not None:
            rows = np.flatnonzero(~np.isnan(ranks) & (self.actual >= FIRST_CLASS) & ~blank)
            ranked_keys = cell(self.actual[rows], column[rows], ranks[rows].astype(np.int64))
            planes.append((ranked_keys | cells.RANKS << cells.PLANE_BIT, rows))
        hidden = [self.optional[name] for name in _HIDDEN_SLICES if name in self.optional]
        slices = np.column_stack([self.slices, *np.nan_to_num(hidden)]) if hidden else self.slices
        keys: list[Ints] = []
        owners: list[tuple[Any, Any]] = []
        for overall, owner in planes:
            if self.assumed.any():
                overall |= self.assumed[owner] << cells.ASSUMED_BIT
            keys.append(overall)
            owners.append((owner, every))
            for codes in slices[owner].T:
                owners.append((owner, used := codes > 0))
                keys.append((overall | codes.astype(np.int64) << cells.SLICE_BIT)[used])
        return np.concatenate(keys), owners


def stack(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Join arrays end to end. Those with fewer columns are padded with zeros."""
    if len(widths := {array.shape[1:] for array in arrays}) > 1:
        arrays = [np.pad(array, ((0, 0), (0, max(widths)[0] - array.shape[1]))) for array in arrays]
    return np.concatenate(arrays)


@dataclass(frozen=True, eq=False)
class Changes(Rows):
    """Each row adds a prediction to a cell or, if its `sign` is -1, takes it out of one.

    A prediction that moves has a -1, exactly as it was added, and straight after it a +1.
    """

    sign: NDArray[Any]
    cause: NDArray[Any]
    version: NDArray[Any]
    time: NDArray[Any]
    outcome_time: NDArray[Any]
    sequence: NDArray[Any]
    """The sequence number of the prediction's own event."""

    @staticmethod
    def together(parts: Iterable["Changes | None"]) -> "Changes | None":
        """The parts' changes, one after another, or None if there are none."""
        return Changes.concatenate(some) if (some := list(filter(None, parts))) else None

    @property
    def row(self) -> Ints:
        """Where each prediction is among its model's rows, from 0, when whole files are counted.

        Each row takes two sequence numbers, one for its prediction and one for its outcome. A
        running monitor also numbers the ids that fall due, so there this is no row number.
        """
        return np.asarray(self.sequence >> 1, np.int64)

    @property
    def effective_time(self) -> NDArray[np.float64]:
        """When each change to a pair took effect, by the events' own timestamps.

        Adding up the changes that took effect by some time gives what each cell held at that time.
        A corrected pair keeps the `outcome_time` of its first outcome, but it leaves one cell and
        enters another at the time of the correction. It never leaves a cell before it entered it.
        An old outcome with no timestamp takes effect at its prediction's time, as if not delayed.
        """
        if (times := self.optional.get(EFFECTIVE_TIME)) is None:
            return self.outcome_time
        times = np.where(np.isnan(times), self.outcome_time, times)
        return np.where(times == UNTIMED, self.time, times)

    @cached_property
    def delta(self) -> Counts:
        """The net change to the counts."""
        return self.count(None if self.sign.min(initial=1) > 0 else self.sign)

    def by_time(self, width: float, of_outcome: bool = False) -> Buckets:
        """The net change in each bucket of `width` seconds, by prediction or else outcome time."""
        if (key := (width, of_outcome)) not in self._bucketed:
            times = self.outcome_time if of_outcome else self.time
            self._bucketed[key] = self._in_buckets(times, width)
        return self._bucketed[key]

    @cached_property
    def _bucketed(self) -> dict[tuple[float, bool], Buckets]:
        # The results of `by_time`, since history and a window often ask for the same buckets.
        return {}

    def _in_buckets(self, times: NDArray[Any], width: float) -> Buckets:
        if (first := math.floor(times.min() / width)) == math.floor(times.max() / width):
            return buckets.single(first, self.delta)
        keys, owners = self._cells()
        rows, signs, sums = self._values(owners, cells.terms(self.optional), self.sign)
        return buckets.gather(np.floor(times / width).astype(np.int64)[rows], keys, signs, sums)

    @property
    def pairs(self) -> "Changes":
        """The changes to predictions that have an outcome, and are not blank."""
        return self.take((self.actual >= FIRST_CLASS) & (self.predicted != NO_ANSWER))

    @property
    def with_outcomes(self) -> "Changes":
        """The changes to predictions that have an outcome, the blank ones too."""
        return self.take(self.actual >= FIRST_CLASS)

    @property
    def replaces_assumption(self) -> NDArray[np.bool_]:
        """Which rows take out a stand-in: an assumed outcome, or a blank prediction.

        The real one has come, so the pair is a new one.
        """
        assumed = self.assumed & (self.cause == OUTCOME)
        blank = (self.predicted == NO_ANSWER) & (self.cause == RETRACTION)
        return np.asarray((assumed | blank) & (self.sign < 0))

    def in_matched_order(self) -> "Changes":
        """These changes in the order their pairs were matched, each -1 still before its +1."""
        matched = np.where(self.sign < 0, np.roll(self.matched, -1), self.matched)
        return self.take(matched.argsort(kind="stable"))

    @property
    def new_pairs(self) -> "Changes":
        """The predictions, blank or not, that get their first outcome here, in matched order."""
        return self if self._new_pairs is None else self._new_pairs

    @cached_property
    def _new_pairs(self) -> "Changes | None":
        # Never `self`: that cycle would keep whole batches in memory until a garbage collection.
        new = (self.actual >= FIRST_CLASS) & (self.cause <= OUTCOME) & (self.sign > 0)
        return None if new.all() else self.take(new)

    def since(self, firsts: Mapping[int, int], only_new: bool = False) -> "Changes":
        """The changes that concern an aggregator which began in mid-stream.

        `firsts` has each source's sequence number at the time it began. With `only_new` it gets
        nothing of earlier predictions, not even their later outcomes.
        """
        if not firsts:
            return self
        added = np.where((self.actual >= FIRST_CLASS) & (not only_new), self.matched, self.sequence)
        return self.take(~_precede(added, firsts))

    def made_before(self, next_sequences: Mapping[int, int]) -> NDArray[np.bool_]:
        """Which rows are of predictions made before their source reached the given number."""
        return _precede(self.sequence, next_sequences)

    def outside(self, gaps: Sequence[Gap]) -> "Changes":
        """These changes, without those to the predictions that were made in some gaps."""
        changes = self
        for start, end in gaps:
            changes = changes.take(changes.made_before(start) | ~changes.made_before(end))
        return changes

    def grouped(self, keys: NDArray[Any]) -> Iterator[tuple[int, "Changes"]]:
        """The rows of each key, in their order."""
        for key, rows in groups(keys):
            yield key, self if rows is None else self.take(rows)


def _precede(sequences: NDArray[Any], limits: Mapping[int, int]) -> NDArray[np.bool_]:
    """Which sequence numbers are below the limit that is given for their source."""
    mask = np.zeros(len(sequences), bool)
    for source, limit in limits.items():
        mask |= (sequences >= source << SOURCE_BIT) & (sequences < limit)
    return mask


def groups(keys: NDArray[Any]) -> Iterator[tuple[int, NDArray[np.intp] | None]]:
    """Each distinct key with the indexes of its rows, or with None if all rows have that key."""
    if len(keys) and keys.min() == keys.max():
        yield int(keys[0]), None
    elif len(keys):
        order = keys.argsort(kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield int(keys[rows[0]]), rows
