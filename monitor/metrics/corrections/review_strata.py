"""Finds strata: groups of predictions within which each has the same chance of review.

A team may review the highest scores first, one country more than another, or more in one week than
in the next. So each predicted class is split recursively, like a decision tree, by score, time or
segment value. Each split is the one that best separates high review rates from low, and splitting
stops when the difference could be chance. A pair's factor is then its group's number of predictions
divided by its number of pairs.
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

# Chance gives a cut with this deviance about once in 500 groups. Segment values are sorted by their
# review rate before they are cut, which inflates the deviance by about the second number for each
# value.
_MIN_DEVIANCE, _DEVIANCE_A_VALUE = 16, 1.2
# Times with no reviews, such as weekends, are assumed to resemble the other times, as long as they
# hold less than this share of a class's predictions.
_MAX_SHARE_IN_GAPS = 1 / 3
_SEGMENTS_TRIED = 3
_SCORE, _TIME, _VALUE = range(3)
_ANY_SCORE = (1 << cells.ASSUMED_BIT) - 1


class ReviewCounts(NamedTuple):
    """Predictions to learn the groups from. Each array has an entry for each of the cells."""

    cells: Cells
    """Here `slice` is the slice's code, not a row number, and `count` may be fractional."""
    period: NDArray[np.intp]
    """The span of time in which the predictions were made: the number of their cohort."""
    due: Floats
    """The share of the predictions whose review, if they get one, should have come by now."""

    def take(self, wanted: NDArray[np.bool_] | NDArray[np.intp]) -> "ReviewCounts":
        """Some of the cells."""
        return ReviewCounts(self.cells.take(wanted), self.period[wanted], self.due[wanted])


class _Means(NamedTuple):
    """A lookup table of the means of some values, by the key of a cell."""

    keys: Ints
    means: Floats

    @classmethod
    def of(cls, counted: Cells, values: Sequence[Floats]) -> "_Means":
        """Average each of `values` under each of the cells' `_keys`, weighted by the counts."""
        keys, place = np.unique(np.concatenate(_keys(counted)), return_inverse=True)
        # Slice 0 stands for the predictions with no value, which must not count twice.
        weights = [counted.count * (counted.slice != OVERALL)] * 2 + [counted.count] * 2
        totals = [
            np.bincount(place, np.concatenate([weight * value for weight in weights]))
            for value in (1, *values)
        ]
        used = totals[0] > 1e-9
        return cls(keys[used], np.array(totals[1:])[:, used] / totals[0][used])

    def at(self, counted: Cells, otherwise: float) -> Floats:
        """Look up each cell's means under its most specific known key, or else give `otherwise`."""
        result = np.full((len(self.means), len(counted.count)), otherwise)
        for keys in reversed(_keys(counted)) if len(self.keys) else ():
            place = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
            result = np.where(self.keys[place] == keys, self.means[:, place], result)
        return result


def _keys(counted: Cells) -> list[Ints]:
    """Four keys for each cell, from the most specific to the least.

    They are: its slice and score band, its slice with any score, all slices and its score band, and
    all slices with any score.
    """
    cell = cells.cell(pooled_actual(counted.actual, counted.column), counted.column)
    scores = BAND_OF_BIN[counted.bin], _ANY_SCORE
    return [
        cell | score | code << SLICE_BIT for code in (counted.slice, OVERALL) for score in scores
    ]


@dataclass(frozen=True, eq=False)
class ReviewStrata:
    """The learned groups, held as each cell's factor and whether its group is never reviewed."""

    is_split: bool
    """Whether any predicted class has more than one group."""
    _counts: ReviewCounts
    _factor: Floats
    _never: Floats

    @classmethod
    def learn(cls, counts: ReviewCounts, segments: Sequence[Sequence[int]] = ()) -> "ReviewStrata":
        """Learn the groups from counts of every slice. `segments` has each segment's slice codes.

        Counts do not cross one segment with another, so the groups can use only one. The most
        promising segments are each tried, and the best fit is kept.
        """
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
        """Two rows: the mean factor of each cell's pairs, and the mean of its square.

        The `slice` of `pairs` is a code. They belong to a span of time that covers the given share
        of each period.
        """
        counted, rows = self._during(shares, self._counts.cells.actual >= FIRST_CLASS)
        return _Means.of(counted, [self._factor[rows], self._factor[rows] ** 2]).at(pairs, 1)

    def never_reviewed(self, predictions: Cells, shares: Floats) -> Floats:
        """The share of each cell's predictions that is in a group with no review at all."""
        counted, rows = self._during(shares, True)
        means = _Means.of(_as_awaited(counted), [self._never[rows]])
        return np.asarray(means.at(_as_awaited(predictions), 0)[0])

    def _during(self, shares: Floats, wanted: Any) -> tuple[Cells, NDArray[np.intp]]:
        """The `wanted` cells, with counts scaled by their period's share, and their indices."""
        share = shares[self._counts.period]
        counted = self._counts.cells.take(rows := np.flatnonzero((share > 0) & wanted))
        return replace(counted, count=np.asarray(counted.count * share[rows])), rows


def _as_awaited(counted: Cells) -> Cells:
    """The same cells with no actual class, so that a lookup depends only on the prediction."""
    actual = np.full(len(counted.count), AWAITING)
    return Cells(
        counted.slice, actual, counted.column, counted.bin, counted.assumed, counted.count, {}
    )


def _by_value(counts: ReviewCounts, whole: ReviewCounts, codes: Sequence[int]) -> ReviewCounts:
    """Each prediction once: under its value of a segment or, if it has none, under slice 0."""
    valued = counts.take(np.isin(counts.cells.slice, list(codes)))
    # Those with no value are all the predictions less those with one. Each part is listed with a
    # multiplier for its slice codes, and the sign of its counts.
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
    """One predicted class's cells, with their counts of predictions, due reviews and reviews."""

    rows: NDArray[np.intp]
    """Each cell's index in the `ReviewCounts`."""
    axes: Ints
    """Each cell's position on the axes that a group may be cut along: score, time and value."""
    made: Floats
    due: Floats
    reviewed: Floats

    def take(self, wanted: NDArray[np.bool_]) -> "_Table":
        counts = self.made[wanted], self.due[wanted], self.reviewed[wanted]
        return _Table(self.rows[wanted], self.axes[:, wanted], *counts)


def _tables(counts: ReviewCounts) -> Iterator[_Table]:
    """One table for each predicted class."""
    counted = counts.cells
    axes = np.array([BAND_OF_BIN[counted.bin], counts.period, counted.slice])
    made = counted.count.astype(np.float64)
    arrays = made, made * counts.due, made * (counted.actual >= FIRST_CLASS)
    order = counted.column.argsort(kind="stable")
    for rows in np.split(order, cells.run_starts(counted.column[order])[1:]):
        yield _Table(rows, axes[:, rows], *(array[rows] for array in arrays))


def _best_cut(table: _Table, axis: int) -> tuple[float, NDArray[np.bool_]]:
    """Find the best cut along an axis.

    Returns how far its deviance exceeds what chance could give, and which cells lie on one side.
    """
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
    fit = [
        log_likelihood(reviews, reviews / exposure.clip(min=1e-9))
        for reviews, exposure in (before, total - before, total)
    ]
    cut = int(np.argmax(deviance := 2 * (fit[0] + fit[1] - fit[2])))
    side = np.isin(place, used[: cut + 1]) if axis == _VALUE else place <= used[cut]
    return float(deviance[cut]) - needed, side


def _first_gain(counts: ReviewCounts) -> float:
    """How much one cut by segment value gains in each class, summed. It ranks the segments."""
    return sum(max(0, _best_cut(table, _VALUE)[0]) for table in _tables(counts))


def _fit(counts: ReviewCounts) -> tuple[float, Floats, Floats]:
    """Split each predicted class into groups.

    Returns the total gain of the cuts, each cell's factor, and an array that is 1 for each cell
    whose group is never reviewed.
    """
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
            # Stop early if even a perfect cut could not reach the deviance that is needed.
            if reviewed >= made or 2 * reviewed * np.log(made / reviewed) < _MIN_DEVIANCE:
                continue
            cuts = [(*_best_cut(group, axis), axis) for axis in (_SCORE, _TIME, _VALUE)]
            gain, side, axis = max(cuts, key=lambda cut: cut[0])
            if gain > 0:
                explained += gain
                groups += [(group.take(side), axis), (group.take(~side), axis)]
        # Let the reviewed times stand for short gaps too, by raising their factors.
        if (
            0
            < (in_gaps := sum(gap_group.made.sum() for gap_group in gaps))
            < _MAX_SHARE_IN_GAPS * whole.made.sum()
        ):
            for gap in gaps:
                never[gap.rows] = 0
            known = whole.made[never[whole.rows] == 0].sum()
            factor[whole.rows] *= known / (known - in_gaps)
    return explained, factor, never
