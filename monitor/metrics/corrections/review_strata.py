"""Groups of predictions within which each has the same chance of review.

A team may review the highest scores first, one country more than another, or more in one week than
in the next. So each predicted class is split, again and again, by whichever of score, time and
segment value best parts the more reviewed from the less, for as long as the difference is beyond
chance. Each pair then stands for its group's predictions over its group's pairs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.counting.counts import cells
from monitor.counting.counts.cells import SLICE_BIT, Cells, Ints
from monitor.counting.counts.cohort_cells import BAND_OF_BIN, pooled_actual
from monitor.events.vocabulary import AWAITING, FIRST_CLASS, OVERALL
from monitor.metrics.margins import Floats, log_likelihood, ratio

# Chance gives a cut with this deviance about once in 500 groups. Segment values are first sorted by
# their review rate, which adds up to about this much for each of them.
_MIN_DEVIANCE, _DEVIANCE_A_VALUE = 16, 1.2
# A time without reviews, such as a weekend, is taken to be like the rest, up to this share.
_MAX_SHARE_IN_GAPS = 1 / 3
_SEGMENTS_TRIED = 3
_SCORE, _TIME, _VALUE = range(3)
_ANY_SCORE = (1 << cells.ASSUMED_BIT) - 1


class ReviewCounts(NamedTuple):
    """Predictions to learn the groups from. Each array has an entry for each of the cells."""

    cells: Cells
    """In which `slice` is the slice's code, and `count` need not be whole."""
    period: NDArray[np.intp]
    due: Floats
    """The share of the predictions whose review, if they get one, should have come by now."""

    def take(self, wanted: NDArray[np.bool_] | NDArray[np.intp]) -> "ReviewCounts":
        """Some of the cells."""
        return ReviewCounts(self.cells.take(wanted), self.period[wanted], self.due[wanted])


class _Means(NamedTuple):
    """Means of some values by cell, for cells of any counts to be looked up in."""

    keys: Ints
    means: Floats

    @classmethod
    def of(cls, some: Cells, values: Sequence[Floats]) -> "_Means":
        keys, place = np.unique(np.concatenate(_keys(some)), return_inverse=True)
        # Slice 0 stands for the predictions with no value, which must not count twice.
        weights = [some.count * (some.slice != OVERALL)] * 2 + [some.count] * 2
        totals = [
            np.bincount(place, np.concatenate([w * v for w in weights])) for v in (1, *values)
        ]
        used = totals[0] > 1e-9
        return cls(keys[used], np.array(totals[1:])[:, used] / totals[0][used])

    def at(self, some: Cells, otherwise: float) -> Floats:
        """Each value's mean in the cell itself or, failing that, in the nearest wider one."""
        result = np.full((len(self.means), len(some.count)), otherwise)
        for keys in reversed(_keys(some)) if len(self.keys) else ():
            place = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
            result = np.where(self.keys[place] == keys, self.means[:, place], result)
        return result


def _keys(some: Cells) -> list[Ints]:
    """From narrow to wide: in its slice with and without its score, then likewise overall."""
    cell = cells.cell(pooled_actual(some.actual, some.column), some.column)
    scores = BAND_OF_BIN[some.bin], _ANY_SCORE
    return [cell | score | code << SLICE_BIT for code in (some.slice, OVERALL) for score in scores]


@dataclass(frozen=True, eq=False)
class ReviewStrata:
    """The groups, as each cell's factor and whether it is in one that is never reviewed."""

    is_split: bool
    """Whether any predicted class has more than one group."""
    _counts: ReviewCounts
    _factor: Floats
    _never: Floats

    @classmethod
    def learn(cls, counts: ReviewCounts, segments: Sequence[Sequence[int]] = ()) -> "ReviewStrata":
        """From counts of every slice. `segments` has the slice codes of each segment."""
        whole = counts.take(counts.cells.slice == OVERALL)
        by_segment = [_by_value(counts, whole, codes) for codes in segments]
        gains = np.array([_first_gain(each) for each in by_segment])
        tried = [by_segment[n] for n in np.argsort(-gains)[:_SEGMENTS_TRIED] if gains[n] > 0]
        fits = [(*_fit(each), each) for each in (whole, *tried)]
        gain, factor, never, best = max(fits, key=lambda fit: fit[0])
        return cls(gain > 0, best, factor, never)

    @property
    def has_gaps(self) -> bool:
        """Whether any group is never reviewed."""
        return bool(self._never.any())

    def factors(self, pairs: Cells, shares: Floats) -> Floats:
        """For cells whose `slice` is a code: each one's mean factor, and then its mean square.

        The pairs are those of a span of time, which holds the given share of each period.
        """
        some, rows = self._during(shares, self._counts.cells.actual >= FIRST_CLASS)
        return _Means.of(some, [self._factor[rows], self._factor[rows] ** 2]).at(pairs, 1)

    def never_reviewed(self, predictions: Cells, shares: Floats) -> Floats:
        """The share of each cell's predictions that is in a group with no review at all."""
        some, rows = self._during(shares, True)
        means = _Means.of(_as_awaited(some), [self._never[rows]])
        return np.asarray(means.at(_as_awaited(predictions), 0)[0])

    def _during(self, shares: Floats, wanted: Any) -> tuple[Cells, NDArray[np.intp]]:
        share = shares[self._counts.period]
        some = self._counts.cells.take(rows := np.flatnonzero((share > 0) & wanted))
        return replace(some, count=np.asarray(some.count * share[rows])), rows


def _as_awaited(some: Cells) -> Cells:
    actual = np.full(len(some.count), AWAITING)
    return Cells(some.slice, actual, some.column, some.bin, some.assumed, some.count, {})


def _by_value(counts: ReviewCounts, whole: ReviewCounts, codes: Sequence[int]) -> ReviewCounts:
    """Each prediction once: under its value of a segment or, if it has none, under slice 0."""
    valued = counts.take(np.isin(counts.cells.slice, list(codes)))
    parts = [(valued, 1, 1), (whole, 0, 1), (valued, 0, -1)]

    def joined(name: str) -> NDArray[Any]:
        return np.concatenate([getattr(part.cells, name) for part, _, _ in parts])

    slices = np.concatenate([part.cells.slice * kept for part, kept, _ in parts])
    count = np.concatenate([part.cells.count * sign for part, _, sign in parts])
    actual, column, bins, assumed = map(joined, ("actual", "column", "bin", "assumed"))
    both = Cells(slices, actual, column, bins, assumed, count, {})
    period = np.concatenate([part.period for part, _, _ in parts])
    return ReviewCounts(both, period, np.concatenate([part.due for part, _, _ in parts]))


class _Table(NamedTuple):
    """One predicted class's cells, by their place on each axis that a group may be cut along."""

    rows: NDArray[np.intp]
    axes: Ints
    made: Floats
    due: Floats
    reviewed: Floats

    def take(self, wanted: NDArray[np.bool_]) -> "_Table":
        counts = self.made[wanted], self.due[wanted], self.reviewed[wanted]
        return _Table(self.rows[wanted], self.axes[:, wanted], *counts)


def _tables(counts: ReviewCounts) -> Iterator[_Table]:
    some = counts.cells
    axes = np.array([BAND_OF_BIN[some.bin], counts.period, some.slice])
    made = some.count.astype(np.float64)
    arrays = made, made * counts.due, made * (some.actual >= FIRST_CLASS)
    order = some.column.argsort(kind="stable")
    for rows in np.split(order, cells.run_starts(some.column[order])[1:]):
        yield _Table(rows, axes[:, rows], *(array[rows] for array in arrays))


def _best_cut(table: _Table, axis: int) -> tuple[float, NDArray[np.bool_]]:
    """How far the best cut along an axis is beyond chance, and which cells lie on one side."""
    place = table.axes[axis]
    due, reviewed = (np.bincount(place, each).clip(min=0) for each in (table.due, table.reviewed))
    due = np.maximum(due, reviewed)
    used, needed = np.flatnonzero(due > 1e-6), float(_MIN_DEVIANCE)
    if len(used) < 2:
        return 0, place < 0
    if axis == _VALUE:
        used = used[np.argsort(reviewed[used] / due[used], kind="stable")]
        needed += _DEVIANCE_A_VALUE * (len(used) - 2)
    before = np.array([reviewed[used], due[used]]).cumsum(axis=1)
    total, before = before[:, -1:], before[:, :-1]
    fit = [log_likelihood(m, m / n.clip(min=1e-9)) for m, n in (before, total - before, total)]
    cut = int(np.argmax(deviance := 2 * (fit[0] + fit[1] - fit[2])))
    side = np.isin(place, used[: cut + 1]) if axis == _VALUE else place <= used[cut]
    return float(deviance[cut]) - needed, side


def _first_gain(counts: ReviewCounts) -> float:
    return sum(max(0, _best_cut(table, _VALUE)[0]) for table in _tables(counts))


def _fit(counts: ReviewCounts) -> tuple[float, Floats, Floats]:
    """How much the groups explain, each cell's factor, and 1 for each that is never reviewed."""
    explained, (factor, never) = 0.0, np.zeros((2, len(counts.period)))
    for whole in _tables(counts):
        gaps, groups = [], [(whole, _SCORE)]
        while groups:
            group, last_axis = groups.pop()
            reviewed = group.reviewed.sum()
            made = max(group.due.sum(), reviewed)
            if reviewed < 1e-6:
                never[group.rows] = 1
                gaps += [group] * (last_axis == _TIME)
                continue
            factor[group.rows] = ratio(made, reviewed)
            if reviewed >= made or 2 * reviewed * np.log(made / reviewed) < _MIN_DEVIANCE:
                continue
            cuts = [(*_best_cut(group, axis), axis) for axis in (_SCORE, _TIME, _VALUE)]
            gain, side, axis = max(cuts, key=lambda cut: cut[0])
            if gain > 0:
                explained += gain
                groups += [(group.take(side), axis), (group.take(~side), axis)]
        if 0 < (in_gaps := sum(g.made.sum() for g in gaps)) < _MAX_SHARE_IN_GAPS * whole.made.sum():
            for gap in gaps:
                never[gap.rows] = 0
            known = whole.made[never[whole.rows] == 0].sum()
            factor[whole.rows] *= known / (known - in_gaps)
    return explained, factor, never
