"""A running model's draw: the cases that are drawn, and their weights.

The draw is made after the join, by the one process that counts. So a resent prediction is not drawn
again, workers need only pass ids on, and the queue is committed together with the counts.

Each period is one sample. While its predictions come, a new case may push out a drawn one, and the
weights of the rest change. A case whose weight changes is taken out of the counts and put back.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.storage import keys
from monitor.core.storage.store import Store, under
from monitor.counting.aggregators.aggregator import Chunks
from monitor.counting.counts import cells
from monitor.counting.counts.cells import Counts, Ints
from monitor.counting.counts.changes import NO_ANSWER, PREDICTION, REGROUPED, Changes
from monitor.counting.counts.tiers import DAY, HOUR
from monitor.counting.review import draw, pacing
from monitor.counting.review.design import Design, strata_of
from monitor.counting.review.pacing import Period
from monitor.counting.review.weights import weighted
from monitor.events.schema import REVIEW_WEIGHT
from monitor.events.vocabulary import AWAITING, FIRST_CLASS

DAYS_LISTED = 14
"""A case leaves the list once there are predictions from this many days later."""
# The optional columns that a kept case has beside those of its last change.
ORDER = "order"
_PERIOD, _CHANCE, _RANK, _IS_REVIEW = "period", "chance", "rank", "is_review"
_COLUMNS = (ORDER, _PERIOD, _CHANCE, _RANK, _IS_REVIEW, REVIEW_WEIGHT)
_PERIODS_LEARNED_FROM = 24
# Reviewers have reached a place in the list if over this share of the cases up to it have an
# outcome, by a margin of this many cases.
_REVIEWED_SHARE, _MARGIN = 1 / 3, 3
_NAMES = _STATE, _PERIODS, _CASES = "review", "review periods", "review cases"


@dataclass(frozen=True)
class QueueSnapshot:
    """A review queue at one moment."""

    days: tuple[Changes, ...]
    """The kept cases of each of the days that are listed."""
    unfinished: int | None
    """The period that is not listed yet, because new cases are still pushing out its drawn ones."""
    drawn_by_day: Mapping[int, int]
    """How many cases were drawn, by the day's number from 1970."""
    traffic: tuple[Counts, ...]
    """The last week's predictions by stratum."""

    def waiting(self) -> Changes | None:
        """The drawn cases that have no outcome, each once, in the order to review them."""
        if not (cases := Changes.together(self.days)):
            return None
        is_waiting = (cases.optional[REVIEW_WEIGHT] > 0) & (cases.actual == AWAITING)
        cases = cases.take(is_waiting & (cases.optional[_PERIOD] != self.unfinished))
        return cases.take(np.unique(cases.optional[ORDER], return_index=True)[1]) or None


class ReviewQueue:
    """One model's periods and kept cases, loaded from a store.

    `next_sequences` are the model's. If the queue is new, earlier predictions are left as they are.
    """

    def __init__(self, store: Store, model: str, next_sequences: Mapping[int, int]) -> None:
        self._chunks = {name: Chunks(store, keys.aggregator(model, name)) for name in _NAMES}
        state = self._load(_STATE, tuple[dict[int, int], bool])
        self._began, self._has_unasked = state.get(0, (dict(next_sequences), False))
        self._periods: dict[int, Period] = self._load(_PERIODS, Period)
        self._cases: dict[int, Changes] = self._load(_CASES, Changes)
        self._changed = {_STATE: {0}, _PERIODS: set[int](), _CASES: set[int]()}
        self._hour: int | None = None

    def _load(self, name: str, kind: Any) -> dict[int, Any]:
        return {number: parts[0] for number, parts in self._chunks[name].load(kind).items()}

    def save(self) -> None:
        """Write what has changed to the store."""
        state = {0: (self._began, self._has_unasked)}
        values: tuple[Mapping[int, object], ...] = state, self._periods, self._cases
        for name, held in zip(_NAMES, values, strict=True):
            if numbers := self._changed[name]:
                self._chunks[name].put({(number, 0): held.get(number) for number in numbers})
                numbers.clear()

    @staticmethod
    def erase(store: Store, model: str) -> None:
        """Delete a model's queue from the store, if it has one."""
        for prefix in (keys.aggregator(model, name) for name in _NAMES):
            if stored := under(store, prefix):
                store.set_metadata({prefix + key: None for key in stored})

    def forget(self, versions: Iterable[int], classes: Iterable[int]) -> None:
        """Drop the cases that some versions made, or that were predicted as some classes."""
        versions, classes = list(versions), list(classes)
        for day, cases in list(self._cases.items()):
            gone = np.isin(cases.version, versions) | np.isin(cases.predicted, classes)
            self._keep(day, cases.take(~gone))

    def _keep(self, day: int, cases: Changes | None) -> None:
        self._cases.pop(day, None)
        if cases:
            self._cases[day] = cases
        self._changed[_CASES].add(day)

    def advance(
        self, now: float, horizon: float, per_day: int, classes: Mapping[str, int]
    ) -> Changes | None:
        """Follow the clock, once an hour. Returns the changes to the weights."""
        if self._hour == now // HOUR or not self._periods:
            return None
        self._hour, newest = int(now // HOUR), max(self._periods)
        live = {s // 24 for s, p in self._periods.items() if now < p.arrived + horizon + DAY}
        for start, period in list(self._periods.items()):
            if start < newest - 24 * (pacing.DAYS_FORESEEN_FROM + 1):
                if start // 24 not in live:
                    del self._periods[start]
                elif not len(period.traffic):
                    continue
                period.traffic = cells.EMPTY
                self._changed[_PERIODS].add(start)
        for day in self._cases.keys() - live:  # the join has dropped all their ids
            self._keep(day, None)
        return self._redraw({newest // 24: []}, {newest}, None, now, per_day, classes)

    def apply(
        self,
        changes: Changes,
        now: float,
        per_day: int,
        classes: Mapping[str, int],
        positive: int | None,
    ) -> Changes:
        """Draw from the new predictions. Returns all the changes to count, with their weights."""
        is_earlier = changes.made_before(self._began)
        followed = changes.take(~is_earlier & (changes.predicted != NO_ANSWER))
        days = (followed.time // DAY).astype(np.int64)
        added: dict[int, list[Changes]] = {day: [] for day in np.unique(days).tolist()}
        new, width = followed.take(followed.cause == PREDICTION), pacing.hours_in_period(per_day)
        # The newest period is settled again, since a later one may now end its silent hours.
        starts = {max(self._periods)} if self._periods and new else set()
        for start, rows in new.grouped((new.time // (width * HOUR)).astype(np.int64) * width):
            strata = strata_of(rows, classes, positive)
            added[start // 24].append(self._admit(start, rows, strata, now, positive))
            starts.add(start)
        added = {start // 24: [] for start in starts} | added
        restated = self._redraw(added, starts, followed, now, per_day, classes)
        changes = _weighted_as(changes, Changes.together(map(self._cases.get, added)), classes)
        changes.optional["weight"][is_earlier] = 1
        return Changes.concatenate([restated, changes]) if restated else changes

    def _admit(
        self, start: int, rows: Changes, strata: Ints, now: float, positive: int | None
    ) -> Changes:
        """Add predictions to a period's traffic, and return those that may yet be drawn."""
        if start not in self._periods:
            before = sorted(hour for hour in self._periods if hour < start)
            traffic = [self._periods[hour].traffic for hour in before[-_PERIODS_LEARNED_FROM:]]
            self._periods[start] = Period(Design.learn(cells.total(traffic), positive))
        period = self._periods[start]
        period.arrived, period.predictions = now, period.predictions + len(rows)
        period.first = min(period.first, float(rows.time.min()))
        period.last = max(period.last, float(rows.time.max()))
        period.traffic = cells.total([period.traffic, cells.count(strata.copy())])
        ids = rows.optional.get("id", np.full(len(rows), None)).tolist()
        has_id = np.array([isinstance(id_, str) for id_ in ids])
        rows, chances = rows.take(has_id), period.design.chances(strata)[has_id]
        lots = draw.lots_of(id_ for id_ in ids if isinstance(id_, str))
        columns = {name: np.zeros(len(rows)) for name in _COLUMNS}
        columns |= {ORDER: lots.order, _CHANCE: chances, _RANK: lots.draw / chances}
        columns[_PERIOD] += start
        rows = replace(rows, optional=rows.optional | columns)
        return rows.take(columns[_RANK] < period.kept_below)

    def _redraw(
        self,
        added: Mapping[int, list[Changes]],
        starts: set[int],
        changes: Changes | None,
        now: float,
        per_day: int,
        classes: Mapping[str, int],
    ) -> Changes | None:
        """Update some days' cases with their new ones and with changes, and settle some periods.

        Returns the changes that give the cases, as they were counted before, their new weights.
        """
        before, updated = Changes.together(map(self._cases.get, added)), []
        for day in sorted(added):
            cases = Changes.together([self._cases.get(day), *added[day]])
            cases = _moved(cases, changes) if cases and changes else cases
            periods = {start: self._periods[start] for start in starts if start // 24 == day}
            cutoffs = [period.cutoff for period in periods.values()]
            for start in sorted(periods):
                cases = self._settle(start, cases, now, per_day)
            is_recut = cutoffs != [period.cutoff for period in periods.values()]
            if is_recut or cases is not self._cases.get(day):
                self._keep(day, cases and self._with_weights(cases))
                updated.append(day)
        if changes and not self._has_unasked:
            self._note_unasked(changes, Changes.together(map(self._cases.get, added)))
        for day in updated if self._has_unasked else ():
            if cases := self._cases.get(day):
                reached = {_IS_REVIEW: _reached(cases) * 1.0}
                self._keep(day, replace(cases, optional=cases.optional | reached))
        after = Changes.together(map(self._cases.get, added))
        return _restated(before, after, classes) if before else None

    def _note_unasked(self, changes: Changes, cases: Changes | None) -> None:
        """Note whether outcomes come for cases that were not drawn.

        Until one does, every outcome is a review, in whatever order the list is worked through.
        """
        drawn = cases.sequence[cases.optional[REVIEW_WEIGHT] > 0] if cases else cells.EMPTY.keys
        if not np.isin(changes.new_pairs.sequence, drawn).all():
            self._has_unasked = True
            self._changed[_STATE].add(0)

    def _settle(
        self, start: int, cases: Changes | None, now: float, per_day: int
    ) -> Changes | None:
        """Set a period's cutoff. Returns its day's cases, without those that cannot be drawn."""
        period = self._periods[start]
        later = next((h for h in range(start + 1, start + 24) if h in self._periods), None)
        until = later or max(start + pacing.hours_in_period(per_day), math.floor(now / HOUR))
        size = pacing.size_of(self._periods, start, until, per_day)
        self._changed[_PERIODS].add(start)
        if not cases:
            return cases
        inside = cases.optional[_PERIOD] == start
        ranks, order = cases.optional[_RANK][inside], cases.optional[ORDER][inside]
        # The newest period keeps spare cases, in case the rest of its day is silent.
        kept = max(size, math.ceil(per_day * (1 + pacing.LEEWAY)) * (start == max(self._periods)))
        period.kept_below = min(period.kept_below, draw.cutoff(ranks, order, kept))
        period.cutoff = min(period.kept_below, draw.cutoff(ranks, order, size))
        period.drawn = len(np.unique(order[ranks < period.cutoff]))
        return cases.take(~inside | (cases.optional[_RANK] < period.kept_below))

    def _with_weights(self, cases: Changes) -> Changes:
        """Some cases with the weights that their periods' cutoffs give them."""
        starts, index = np.unique(cases.optional[_PERIOD], return_inverse=True)
        cutoffs = np.array([self._periods[int(start)].cutoff for start in starts])[index]
        weights = draw.weights_of(cases.optional[_RANK], cases.optional[_CHANCE], cutoffs)
        columns = {REVIEW_WEIGHT: weights, _IS_REVIEW: np.ones(len(cases))}
        return replace(cases, optional=cases.optional | columns)

    def snapshot(self, now: float, per_day: int) -> QueueSnapshot:
        """The queue as it is. Later changes leave it alone."""
        newest, width = max(self._periods, default=0), pacing.hours_in_period(per_day)
        first_day, drawn = newest // 24 - DAYS_LISTED + 1, dict[int, int]()
        for start in range(first_day * 24, newest + 1):
            if period := self._periods.get(start):
                drawn[start // 24] = drawn.get(start // 24, 0) + period.drawn
        week = map(self._periods.get, range(newest - 7 * 24 + 1, newest + 1))
        # Traffic that follows a silence is likely to be a batch, and is listed at once.
        is_unfinished = now < (newest + width) * HOUR and newest - width in self._periods
        return QueueSnapshot(
            tuple(self._cases[day] for day in drawn if day in self._cases),
            newest if is_unfinished else None,
            drawn,
            tuple(period.traffic for period in week if period),
        )


def _find(sequences: Ints, among: Changes) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """For each prediction, the index of its last row in `among`, and whether it has one."""
    order = among.sequence.argsort(kind="stable")
    rows = order[among.sequence.searchsorted(sequences, "right", order) - 1]
    return rows, among.sequence[rows] == sequences


def _moved(cases: Changes, changes: Changes) -> Changes:
    """Kept cases as some changes leave them. Those that are retracted are dropped."""
    changes = changes.take(changes.cause != PREDICTION)
    if not (changes := changes.take(np.isin(changes.sequence, cases.sequence))):
        return cases
    rows, found = _find(cases.sequence, changes)
    index = np.where(found, len(cases) + rows, np.arange(len(cases)))
    moved = Changes.concatenate([cases, changes]).take(index)
    kept = {name: cases.optional[name] for name in (*_COLUMNS, "id")}
    return replace(moved, optional=moved.optional | kept).take(moved.sign > 0)


def _reached(cases: Changes) -> NDArray[np.bool_]:
    """Which of a day's cases the reviewers have reached, working from the top of the list.

    A user's report on a drawn case further down is no review. Reports are mostly of errors, and
    would speak for all the cases around them that have no outcome. So the reviewers are taken to
    have reached the place in the list, and the hour of the day, up to which outcomes are dense.
    """
    order, periods = cases.optional[ORDER], cases.optional[_PERIOD]
    is_drawn = cases.optional[REVIEW_WEIGHT] > 0
    evidence = ((cases.actual >= FIRST_CLASS) - _REVIEWED_SHARE) * is_drawn
    listed, starts = order.argsort(), np.unique(periods)
    totals = ((periods <= starts[:, None]) * evidence)[:, listed].cumsum(axis=1)
    last_period, last_place = np.unravel_index(totals.argmax(), totals.shape)
    if totals.max() < min(_MARGIN, is_drawn.sum() / 2):
        return np.zeros(len(cases), bool)
    return np.asarray((periods <= starts[last_period]) & (order <= order[listed[last_place]]))


def _weighted_as(rows: Changes, cases: Changes | None, classes: Mapping[str, int]) -> Changes:
    """Some rows with the weights that they have among the kept cases, and otherwise with none."""
    drawn, is_review = np.zeros(len(rows)), np.zeros(len(rows), bool)
    if cases:
        index, found = _find(rows.sequence, cases)
        drawn = cases.optional[REVIEW_WEIGHT][index] * found
        is_review = cases.optional[_IS_REVIEW][index] > 0
    plain = {name: column for name, column in rows.optional.items() if name not in _COLUMNS}
    return weighted(replace(rows, optional=plain), drawn, is_review, classes)


def _restated(before: Changes, after: Changes | None, classes: Mapping[str, int]) -> Changes | None:
    """The changes that take cases out with their old weights, and put them back with their new."""
    old, new = (_weighted_as(before, cases, classes) for cases in (before, after))
    differs = [old.optional[name] != new.optional[name] for name in ("weight", REVIEW_WEIGHT)]
    if not len(rows := np.flatnonzero(np.any(differs, axis=0))):
        return None
    both = Changes.concatenate([old, new]).take(np.c_[rows, rows + len(old)].ravel())
    signs = np.tile(np.array([-1, 1], np.int8), len(rows))
    return replace(both, sign=signs, cause=np.full(len(both), REGROUPED, np.uint8))
