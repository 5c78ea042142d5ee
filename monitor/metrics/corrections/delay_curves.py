"""How long each kind of outcome takes to arrive, learned from a version's cohorts.

A cohort is the predictions of one span of time. A young cohort has not yet had its slow outcomes,
so its delays cannot simply be counted. This uses the insurers' chain-ladder method instead: the
growth of a count from one age to the next is measured on just the cohorts that have passed both
ages, and those ratios are multiplied together.

A kind is one cell of the confusion matrix, or a group of rare cells that share a curve. A step is a
bin of delay in which some outcome has come.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.caching import cached_property
from monitor.counting.aggregators.cohorts import Cohorts
from monitor.counting.counts import cells
from monitor.counting.counts.cells import Ints
from monitor.counting.counts.cohort_cells import delay_bins, delay_cell, longest_delay
from monitor.metrics.corrections.changed_delays import recent_stretch
from monitor.metrics.margins import Floats, log_likelihood, ratio

MIN_PAIRS = 30
"""A cell with fewer pairs than this borrows another cell's curve."""
# Each step is measured on the most recent cohorts that have passed it, going back until they hold
# at least this many pairs.
_AMPLE_PAIRS = 1000
# A curve counts as learned once it has flattened out: the oldest predictions (a tenth of the cell's
# pairs, and at least 100) got under 4% of their outcomes in the last quarter of their age.
_OLDEST_SHARE, _OLDEST_PAIRS, _LATE_FROM, _MAX_LATE_GROWTH = 0.1, 100, 0.75, 0.04
# Delays differ if some cell has at least 5 outcomes more or fewer than its share at the longer
# delays, with a deviance that chance gives about once in 15,000, and the curves are 0.05 apart.
_MIN_EXCESS, _MIN_DEVIANCE, _MIN_GAP = 5, 16, 0.05
# A curve has settled at the age from which it stays this close to 1.
_SETTLED_WITHIN = 0.01
_FIRST_MOMENTS = 60  # seconds
# Only this many of the commonest cells get a curve each.
_MAX_CURVES = 48
_BIN_WIDTH = float(longest_delay(np.array(1)) / longest_delay(np.array(0))) - 1


class ArrivedShare(NamedTuple):
    """The share of the final count that has arrived. Rows are spans, and columns are kinds."""

    share: Floats
    error: Floats
    """The standard error of `share`."""


class Arrivals(NamedTuple):
    """Real outcomes by kind of pair, cohort and step of delay. Step 0 is no delay."""

    cell: Ints
    """The keys of the cells in use, in order."""
    kind: NDArray[np.intp]
    """Each cell's kind. A kind is one cell, or else all the rarer hits or all the rarer errors."""
    cohort: NDArray[np.intp]
    """The numbers of the cohorts that have any pair."""
    step_bins: Ints
    """The bin of delay of each step after the first."""
    net: Floats
    """By kind, cohort and step: the pairs that entered, less those that a correction took out."""

    @classmethod
    def of(cls, cohorts: Cohorts) -> "Arrivals":
        """Tabulate the real outcomes of some cohorts. Assumed outcomes are left out."""
        pairs, late = cohorts.real_pairs, cohorts.delays
        keys = [delay_cell(pairs.cells.actual, pairs.cells.column)]
        keys.append(cells.cell(late.cells.actual, late.cells.column))
        cell, index = np.unique(np.concatenate(keys), return_inverse=True)
        sizes = np.bincount(index[: len(keys[0])], pairs.cells.count, len(cell))
        kind = np.arange(len(cell))
        if len(cell) > _MAX_CURVES:
            rank = np.argsort(-sizes, kind="stable").argsort()
            is_error = np.not_equal(*cells.classes_of(cell))
            kind = np.where(rank < _MAX_CURVES, rank, _MAX_CURVES + is_error)
        used, cohort = _distinct(np.append(pairs.cohort, late.cohort))
        step_bins, step = _distinct(np.append(0 * pairs.cohort, late.cells.bin), always=0)
        shape = (kind.max(initial=0) + 1, len(used), len(step_bins))
        flat = np.ravel_multi_index((kind[index], cohort, step), shape)
        counts = np.append(pairs.cells.count, late.cells.count)
        net = np.bincount(flat, counts, np.prod(shape)).astype(np.float64).reshape(shape)
        # Step 0 holds all the pairs so far. Taking off the delayed ones leaves the immediate ones.
        net[..., 0] -= net[..., 1:].sum(axis=2)
        return cls(cell, kind, used, step_bins[1:], net)


def _distinct(values: Ints, always: int | None = None) -> tuple[Ints, NDArray[np.intp]]:
    """`np.unique` with the inverse, but quick for small integers. It includes `always`."""
    present = np.bincount(values, minlength=1) > 0
    if always is not None:
        present[always] = True
    return present.nonzero()[0], (present.cumsum() - 1)[values]


@dataclass(frozen=True, eq=False)
class DelayCurves:
    """For each kind of pair, the share of its final count that has arrived at each age.

    The share can be over 1 where outcomes are later overturned. The learned kinds are those of
    `arrivals`. Two more follow them, which need no learning: outcomes that come at once, and
    assumed outcomes.
    """

    cohorts: Cohorts
    now: float
    assumed_after: float | None = None
    """The age at which a prediction with no outcome gets an assumed one, if it ever does."""
    given_settled_after: float | None = None
    """The age by which the config says that all outcomes have come, if it says so."""
    within_predicted_class: bool = False
    """Whether only delays that differ within a predicted class matter, as with review sampling."""

    @cached_property
    def arrivals(self) -> Arrivals:
        """What the curves are learned from."""
        return Arrivals.of(self.cohorts)

    @cached_property
    def pairs(self) -> Floats:
        """How many pairs each learned kind has."""
        return np.asarray(self._cumulative[..., -1].sum(axis=1))

    @cached_property
    def _cumulative(self) -> Floats:
        """By kind, cohort and step, the pairs that had arrived by that age."""
        return self.arrivals.net.cumsum(axis=2)

    @cached_property
    def _step_ages(self) -> Floats:
        """The age, in seconds, at which each step ends."""
        return np.append(0, longest_delay(self.arrivals.step_bins))

    @cached_property
    def as_of(self) -> float:
        """The time up to which outcomes are known: before `now`, if the events have stopped."""
        latest, last = self.cohorts.latest, self.cohorts.bounds[-1]
        # One more bin of delay lets the last predictions pass the bin of their slowest outcome.
        return min(self.now, float(latest + _BIN_WIDTH * max(0, latest - last)))

    @cached_property
    def last_arrivals(self) -> Floats:
        """When each learned kind last had an outcome that was delayed, or else `as_of`."""
        known, times = self.cohorts.times.last_arrivals, np.full(len(self.pairs), -np.inf)
        by_cell = [known.get(cell, -np.inf) for cell in self.arrivals.cell.tolist()]
        np.maximum.at(times, self.arrivals.kind, by_cell)
        return np.where(times > -np.inf, times, self.as_of)

    @cached_property
    def _youngest_ages(self) -> Floats:
        """The age of each cohort's last prediction."""
        return np.asarray(self.as_of - self.cohorts.spans[1, self.arrivals.cohort]).clip(min=0)

    @cached_property
    def _reported(self) -> NDArray[np.bool_]:
        """`_passed` for each kind, as it stood when that kind's last outcome arrived.

        The silence of a feed that has stalled must not be learned as a lack of outcomes.
        """
        silent = (self.as_of - self.last_arrivals).clip(min=0)[:, None, None]
        passed = self._step_ages <= self._youngest_ages[:, None] - silent
        # A feed that ended with the last prediction's slowest outcome has not stalled.
        return np.where(passed.any(axis=1, keepdims=True), passed, self._passed)

    @cached_property
    def _passed(self) -> NDArray[np.bool_]:
        """By cohort and step, whether all of the cohort is past that age."""
        return self._step_ages <= self._youngest_ages[:, None]

    def _chain_ladder(self, wanted: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """Estimate the curves, and the variance of their logarithms, by kind and step.

        Only the `wanted` cohorts count towards each step. A step's ratio is the count before it
        over the count after it, and the share at an age is the product of all later ratios.
        """
        after = (self._cumulative * wanted).sum(axis=1)
        growth = (self.arrivals.net * wanted).sum(axis=1)
        # A step that only a few of the oldest pairs have passed could be anything.
        enough = (self._cumulative[..., -1] @ self._passed >= MIN_PAIRS) & (after > 0)
        ratios = np.where(enough, ratio(after - growth, after), 1).clip(min=0)
        variance = np.where(enough, np.abs(growth) / (after * (after - growth)).clip(min=1), 0)
        later_ratios = np.cumprod(ratios[:, :0:-1], axis=1)[:, ::-1]
        later_variance = np.cumsum(variance[:, :0:-1], axis=1)[:, ::-1]
        one_more_column = ((0, 0), (0, 1))
        return np.pad(later_ratios, one_more_column, constant_values=1), np.pad(
            later_variance, one_more_column
        )

    def _settling_age(self, shares: Floats) -> float:
        """The age from which all the given curves stay close to 1."""
        unsettled = np.flatnonzero((np.abs(shares - 1) > _SETTLED_WITHIN).any(axis=0))
        return float(self._step_ages[unsettled[-1] + 1]) if len(unsettled) else 0.0

    @cached_property
    def _long_run_curves(self) -> Floats:
        """The curves as learned from all cohorts, however old."""
        return self._chain_ladder(self._reported)[0]

    @cached_property
    def _curves(self) -> tuple[Floats, Floats]:
        """The curves and the variance of their logarithms, as learned from the recent cohorts.

        They follow a lasting change in the delays within about twice the longest delay.
        """
        span = self._settling_age(self._long_run_curves)
        recent = self._youngest_ages[:, None] <= self._step_ages + span
        sizes = self._cumulative[..., -1]
        # An older cohort is needed too while the younger ones that passed a step have few pairs.
        younger = sizes.sum(axis=1, keepdims=True) - sizes.cumsum(axis=1)
        needed = younger[:, :, None] - (sizes @ ~self._passed)[:, None, :] < _AMPLE_PAIRS
        shares, variance = self._chain_ladder(self._reported & (recent | needed))
        # A slow kind with too few pairs for a curve is taken to be as slow as its slowest pair.
        thin = (self.pairs < MIN_PAIRS) & self._is_slow
        to_come = self.arrivals.net.clip(min=0).sum(axis=1)[:, ::-1].cumsum(axis=1)[:, ::-1]
        shares[thin] = np.pad(to_come[thin, 1:] == 0, ((0, 0), (0, 1)), constant_values=True)
        # Outcomes may also come after the oldest age seen: about as many as came just before it.
        return shares, variance + (2 * self._late_growth[:, None].clip(max=_MAX_LATE_GROWTH)) ** 2

    @cached_property
    def _late_growth(self) -> Floats:
        """By kind, the share of its oldest predictions' outcomes that came late in their lives.

        Late means in the last quarter of their age, and after the configured settling age. The
        result is 1 if those predictions have not reached that age yet.
        """
        sizes = self._cumulative[..., -1]
        wanted = np.maximum(_OLDEST_PAIRS, _OLDEST_SHARE * self.pairs)[:, None]
        oldest = (sizes.cumsum(axis=1) - sizes < wanted) & (sizes > 0)
        # If the config says how long outcomes take, time with no events counts as waiting too.
        now = self.now if self.assumed_after or self.given_settled_after else self.cohorts.latest
        ages = now - self.cohorts.spans[:, self.arrivals.cohort].mean(axis=0)
        given = self.given_settled_after or 0
        bins = delay_bins(np.maximum(_LATE_FROM * ages, given))
        lately = np.append(0, self.arrivals.step_bins) > bins[:, None]
        late = ((self.arrivals.net * lately).sum(axis=2) * oldest).sum(axis=1)
        growth = np.nan_to_num(ratio(np.abs(late), (sizes * oldest).sum(axis=1)))
        too_young = ratio((ages * sizes * oldest).sum(axis=1), (sizes * oldest).sum(axis=1)) < given
        return np.where(too_young & (given > 0), 1, np.where(np.abs(late) < 3, 0, growth))

    @cached_property
    def _lateness(self) -> Floats:
        """By kind, 1 if its outcomes are slower than the others' beyond chance, and -1 if quicker.

        This is the log-rank test in reversed time, within each cohort: of the outcomes that have
        come by some age, is each kind as likely to have come just then?
        """
        came = self.arrivals.net.clip(min=0) * self._passed
        so_far, groups = came.cumsum(axis=2), np.zeros(len(came), np.int64)
        if self.within_predicted_class and len(came) <= _MAX_CURVES:
            groups = cells.classes_of(self.arrivals.cell)[1]
        expected = np.zeros(len(came))
        for group in np.unique(groups):
            rows = np.flatnonzero(groups == group)
            rate = came[rows].sum(axis=0) / so_far[rows].sum(axis=0).clip(min=1)
            expected[rows] = (so_far[rows] * rate)[..., 1:].sum(axis=(1, 2))
        observed = came[..., 1:].sum(axis=(1, 2))
        excess = observed - expected
        deviance = 2 * (log_likelihood(observed, observed / expected.clip(min=1e-9)) - excess)
        is_clear = (np.abs(excess) >= _MIN_EXCESS) & (deviance >= _MIN_DEVIANCE)
        return np.asarray(np.sign(excess) * is_clear)

    @cached_property
    def _is_slow(self) -> NDArray[np.bool_]:
        """Which learned kinds are too slow to borrow a curve, however few their pairs."""
        if self.assumed_after is not None:
            return np.asarray(self.arrivals.net[..., 1:].any(axis=(1, 2)))
        return self._lateness > 0

    @cached_property
    def differ(self) -> bool:
        """Whether some kinds of outcome come later than others, beyond chance."""
        if self.assumed_after is not None:
            return self.assumed_after > 0 or self.cohorts.has_delays
        # In a stream's first moments, the order in which a script sends its files looks like delay.
        if not self.cohorts.has_delays or self.cohorts.age < _FIRST_MOMENTS:
            return False
        if not self.pairs.any() or not self._lateness.any():
            return False
        counted = self.pairs >= MIN_PAIRS
        if (self._lateness[~counted] > 0).any():
            return True
        return bool(counted.any() and np.ptp(self._curves[0][counted], axis=0).max() >= _MIN_GAP)

    @cached_property
    def learned(self) -> NDArray[np.bool_]:
        """For every kind, whether the oldest predictions have had nearly all of its outcomes."""
        settled = self._late_growth <= _MAX_LATE_GROWTH
        return np.append(settled | (not self.differ), [True, True])

    @property
    def is_settled(self) -> bool:
        """Whether the oldest predictions have had nearly all their outcomes, of every kind."""
        return not self.pairs.any() or bool((self._late_growth <= _MAX_LATE_GROWTH).all())

    @cached_property
    def overturned(self) -> Floats:
        """For every kind, how many of its pairs a later outcome took out of their cell."""
        return np.append(-self.arrivals.net.clip(max=0).sum(axis=(1, 2)), [0, 0])

    @cached_property
    def settled_after(self) -> float:
        """The age by which nearly all outcomes have come, as learned or, if later, configured."""
        learned = self._settling_age(self._curves[0]) if self.pairs.any() else 0.0
        return max(learned, self.given_settled_after or 0, self.assumed_after or 0)

    @cached_property
    def stretches(self) -> dict[int, tuple[float, float]]:
        """For each kind whose delays have lately changed: new over old delays, and since when."""
        changed, sizes = {}, self.cohorts.sizes[self.arrivals.cohort]
        steady = self.learned[:-2] & (self.overturned[:-2] < _MIN_EXCESS)
        for kind in np.flatnonzero(steady & (self.pairs >= _OLDEST_PAIRS)).tolist():
            came, passed = self.arrivals.net[kind].clip(min=0), self._reported[kind]
            if change := recent_stretch(
                came, sizes, passed, self._step_ages, self._long_run_curves[kind]
            ):
                since = self.cohorts.spans[0, self.arrivals.cohort[change.first_cohort]]
                changed[kind] = change.stretch, since
        return changed

    def kind_of(self, keys: Ints) -> NDArray[np.intp]:
        """The kind of each cell, given its key. One with no pair gets the kind with no delay."""
        cell, kind = (
            np.append(self.arrivals.cell, -1),
            np.append(self.arrivals.kind, len(self.pairs)),
        )
        place = self.arrivals.cell.searchsorted(keys)
        return np.asarray(kind[np.where(cell[place] == keys, place, -1)])

    def kinds(self, codes: Ints, is_assumed: NDArray[np.bool_]) -> NDArray[np.intp]:
        """Choose a curve for each cell of the confusion matrix of the classes with these `codes`.

        `is_assumed` marks the cells of assumed outcomes. An error cell with few pairs borrows the
        curve of the commonest error with the same predicted class. Failing that, a cell borrows
        from the commonest cell of its predicted class. A cell whose few pairs are clearly slow
        never borrows.
        """
        immediate, assumed = len(self.pairs), len(self.pairs) + 1
        keys = delay_cell(*np.broadcast_arrays(codes[:, None], codes))
        cell_kinds = np.where(is_assumed, assumed, self.kind_of(keys))
        pairs = np.append(self.pairs, [0, MIN_PAIRS])[cell_kinds]
        slow = np.append(self._is_slow, [False, False])[cell_kinds]
        usable, is_error = pairs >= MIN_PAIRS, ~np.eye(len(codes), dtype=bool)
        columns = np.arange(len(codes))
        commonest = np.where(
            usable.any(axis=0), cell_kinds[pairs.argmax(axis=0), columns], immediate
        )
        commonest = np.where(is_assumed.any(axis=0), assumed, commonest)
        common_error = cell_kinds[(pairs * is_error).argmax(axis=0), columns]
        borrowed = np.where(is_error & (usable & is_error).any(axis=0), common_error, commonest)
        return np.where(usable | slow, cell_kinds, borrowed)

    def arrived(self, youngest: Floats, oldest: Floats) -> ArrivedShare:
        """The mean share that has arrived over each span of ages, from `youngest` to `oldest`.

        Nothing has arrived at a negative age.
        """
        shares, variance = self._curves
        ends = self._step_ages
        starts = np.append(0, longest_delay(self.arrivals.step_bins - 1))
        passed = _mean_ramp(youngest, oldest, starts, ends)
        share, error = (
            passed @ np.diff(each, axis=1, prepend=0).T for each in (shares, shares * variance**0.5)
        )
        after = np.array([self.assumed_after or 0.0])
        fixed = np.hstack([passed[:, :1], _mean_ramp(youngest, oldest, after, after)])
        return ArrivedShare(np.hstack([share, fixed]), np.hstack([error, 0 * fixed]))


def _mean_ramp(youngest: Floats, oldest: Floats, starts: Floats, ends: Floats) -> Floats:
    """Average some ramps over each span of ages. Rows are spans, and columns are ramps.

    A ramp rises linearly from 0 at its age in `starts` to 1 at its age in `ends`.
    """
    instant = 1e-4
    widths, starts = ends - starts + instant, starts - instant

    def area(ages: Any) -> Any:
        beyond = ages[:, None] - starts
        return beyond.clip(0, widths) ** 2 / (2 * widths) + (beyond - widths).clip(min=0)

    oldest = np.maximum(oldest, youngest + 10 * instant)
    return np.asarray((area(oldest) - area(youngest)) / (oldest - youngest)[:, None]).clip(0, 1)
