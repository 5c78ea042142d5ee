"""Learns a version's delays and review rates, and corrects its stats for missing outcomes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from monitor.config.sections.models import ModelConfig
from monitor.core.caching import cached_property
from monitor.counting.aggregators.cohorts import CohortCells, Cohorts
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import other_versions
from monitor.counting.counts.cells import PREDICTIONS, Cells
from monitor.counting.counts.changes import groups
from monitor.events.vocabulary import FIRST_CLASS, OVERALL
from monitor.metrics.corrections import delay, readings
from monitor.metrics.corrections.arrived import Arrived, is_correctable
from monitor.metrics.corrections.delay_curves import MIN_PAIRS, DelayCurves
from monitor.metrics.corrections.review_strata import ReviewCounts, ReviewStrata
from monitor.metrics.corrections.sampling import Review, Sampling
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import WindowStats

# Cohorts that began in mid-stream are used to learn review rates only once they hold this share of
# the version's predictions.
_MIN_SHARE_IN_COHORTS = 0.9
# A cohort is mature once this share of its outcomes should have come.
_MATURE_SHARE = 0.8
_NEGLIGIBLE_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Corrections:
    """What is known, at one moment, about the outcomes that one version of a model lacks."""

    lifetime_stats: WindowStats
    """All the version's predictions, with no correction."""
    cohorts: Cohorts
    config: ModelConfig
    now: float
    segments: Sequence[Sequence[int]]
    """The slice codes of each segment."""
    other_cohorts: Callable[[float], Sequence[Cohorts]]
    """Given this version's age, the cohorts of other versions whose delays it may borrow."""

    def applied(
        self, stats: WindowStats, adjust_for_delay: bool = True, warming: bool = False
    ) -> WindowStats:
        """Correct stats of the version's predictions for sampling and delay, and add any doubts."""
        if self.sampling:
            strata = partial(self._factors, stats) if self.is_stratified else None
            if strata:  # drop the individual pairs, for which no factors are known
                stats = replace(stats, source=replace(stats.source, pairs=None))
            stats = stats.with_same_cells(adjustments=(self.sampling,), strata=strata)
        never = self._never_reviewed(stats) if self.sampling else None
        if self.arrived and stats.slices and stats.classes.names:
            stats = delay.corrected(stats, self.arrived, adjust_for_delay, warming)
        elif self.cohorts.has_delays and self.open_predictions and stats.slices:
            stats = delay.widened(stats, self.timing)
        if never is not None and never.any():
            stats = stats.with_doubts(
                [readings.never_reviewed(stats, never, bool(self.config.review))]
            )
        return stats

    # Delay

    @cached_property
    def open_predictions(self) -> float:
        """How many predictions await an outcome, or have only an assumed one."""
        return float(self.lifetime_stats.whole.open_predictions.sum())

    @cached_property
    def curves(self) -> DelayCurves:
        """The version's delay curves.

        While it is too new to have seen its slow outcomes, they are learned from other versions
        too.
        """
        unpooled, age = self._curves_of(self.cohorts), self.now - self.cohorts.bounds[0]
        if self.open_predictions and (others := self.other_cohorts(age)):
            pooled = self._curves_of(Cohorts.together([self.cohorts, *others]))
            if pooled.differ and age < 2 * pooled.settled_after:
                return pooled
        return unpooled

    def _curves_of(self, cohorts: Cohorts) -> DelayCurves:
        outcomes = self.config.outcomes
        after = (
            outcomes.assume.after
            if outcomes.assume and self.open_predictions >= MIN_PAIRS
            else None
        )
        sampled = bool(outcomes.sampled_by)
        return DelayCurves(cohorts, self.now, after, outcomes.settled_after, sampled)

    @cached_property
    def timing(self) -> Arrived:
        """The delay curves applied to this version's predictions."""
        made = float(self.lifetime_stats.whole.prediction_counts.sum())
        assumption = None if self.curves.assumed_after is None else self.config.assumption
        return Arrived(self.curves, self.cohorts, made, self.lifetime_stats.classes, assumption)

    @cached_property
    def arrived(self) -> Arrived | None:
        """`timing` if some kinds of outcome come later than others, and None if they do not."""
        return self.timing if self.lifetime_stats.classes.names and self.curves.differ else None

    def due(self, cohort_cells: CohortCells) -> Floats:
        """For each cell, the share of its predicted class's outcomes that should have come."""
        return self._due[
            cohort_cells.cohort, self.lifetime_stats.column_of[cohort_cells.cells.column]
        ]

    @cached_property
    def _due(self) -> Floats:
        """The share of outcomes that should have come, by cohort and predicted class."""
        lifetime_stats, timing = self.lifetime_stats, self.timing
        if not self.curves.cohorts.has_delays or not is_correctable(lifetime_stats):
            return np.ones((len(self.cohorts.sizes), max(1, lifetime_stats.shape[1])))
        final = timing.final_pairs(lifetime_stats)[0]
        due = ratio((timing.by_cohort * final).sum(axis=1), final.sum(axis=0))
        return np.nan_to_num(due, nan=1).clip(0, 1)

    @cached_property
    def is_mature(self) -> NDArray[np.bool_]:
        """For each cohort, whether most outcomes of every predicted class should have come."""
        return np.asarray((self._due >= _MATURE_SHARE).all(axis=1))

    # Review sampling

    @cached_property
    def sampling(self) -> Sampling | None:
        """The adjustment for `review` or `sampled_by`, if the model has either."""
        if review := self.config.review:
            return Review(counts_all=not review.weight)
        if not self.config.outcomes.sampled_by:
            return None
        assumption, lifetime_stats = self.config.assumption, self.lifetime_stats
        complete = frozenset(assumption.when_predicted if assumption else ())
        made, pairs = lifetime_stats.prediction_counts[0], lifetime_stats.counted.predicted[0]
        reviewed = pairs > 0
        # If the weighted pairs come much closer to the number of predictions than the plain pairs
        # do, the weights must already be inverse review rates.
        gaps = [
            np.abs(np.log(totals[reviewed].clip(1e-9) / made[reviewed])).sum()
            for totals in (lifetime_stats.predicted[0], pairs)
        ]
        return Sampling(complete, in_weights=bool(gaps[0] < gaps[1] / 2))

    @cached_property
    def has_periods(self) -> bool:
        """Whether the cohorts hold nearly all the predictions, and so can serve as periods."""
        if self.config.review:  # they hold the drawn cases, which are all that can be reviewed
            return True
        return bool(
            self.cohorts.sizes.sum()
            >= _MIN_SHARE_IN_COHORTS * self.lifetime_stats.prediction_counts.sum()
        )

    @cached_property
    def strata(self) -> ReviewStrata:
        """The groups of predictions within which each has the same chance of review."""
        if self.has_periods:
            by_cohort = self.cohorts.predictions_by_slice
            counts = ReviewCounts(by_cohort.cells, by_cohort.cohort, self.due(by_cohort))
        else:
            all_cells = self.lifetime_stats.source.counts.plane(
                PREDICTIONS, OVERALL, other_versions.GROUPS[-1][-1]
            )
            counts = ReviewCounts(
                all_cells, np.zeros(len(all_cells.count), np.intp), np.ones(len(all_cells.count))
            )
        assert self.sampling
        by_name = self.lifetime_stats.classes.by_name
        sampled = [code for name, code in by_name.items() if name not in self.sampling.complete]
        counts = counts.take(np.isin(counts.cells.column, sampled))
        return ReviewStrata.learn(counts, [*self.segments, *other_versions.GROUPS])

    @cached_property
    def is_stratified(self) -> bool:
        """Whether the chance of review differs within a predicted class, and no weight says how."""
        if self.config.review:
            return bool(self.cohorts.real_pairs.cells.count.sum() and self.strata.is_split)
        if not self.sampling or self.sampling.in_weights:
            return False
        is_partial = self.lifetime_stats.pairs[0] < self.lifetime_stats.prediction_counts.sum()
        return bool(is_partial and self.lifetime_stats.pairs[0] and self.strata.is_split)

    def periods(self, start: float | None, end: float | None) -> Floats:
        """The share of each of the strata's periods that lies in a span of time."""
        if not self.has_periods:
            return np.ones(1)
        shares = self.cohorts.overlap(start, end)
        return shares if (shares * self.cohorts.sizes).any() else np.ones(len(shares))

    def _periods_of(self, stats: WindowStats) -> Floats:
        """The share of each of the strata's periods that a window's pairs come from."""
        if not stats.lifetime or not self.has_periods:
            return self.periods(stats.source.start, stats.source.end)
        # This window holds the last N pairs. They are taken to belong to the newest cohorts, going
        # back until those have N reviews between them.
        cohort, pairs = self.cohorts.real_pairs
        reviews = np.bincount(cohort, pairs.count, len(self.cohorts.sizes))
        held = replace(stats, slices=(OVERALL,)).pairs[0]
        later = reviews.sum() - reviews.cumsum()
        return np.asarray(((held - later) / reviews.clip(min=1)).clip(0, 1))

    def _by_row(
        self, stats: WindowStats, row_cells: Cells, look_up: Callable[[Cells, Floats], Floats]
    ) -> Floats:
        """Call a lookup of the strata on cells of the stats.

        The lookup takes cells with slice codes in place of row numbers, and the share of each
        period that they cover. If the stats' rows are spans of time, it is called once for each.
        """
        source: Contents = stats.source
        codes = np.array(stats.slices, np.int64)[row_cells.slice]
        if not len(source.row_edges):
            return look_up(replace(row_cells, slice=codes), self._periods_of(stats))
        row_cells = replace(row_cells, slice=np.full(len(codes), source.row_slice))
        # A lookup of no cells gives the shape of the result.
        no_cells = look_up(row_cells.take(codes < 0), np.zeros(len(self.periods(None, None))))
        result = np.ones((*no_cells.shape[:-1], len(codes)))
        for span, rows in groups(codes):
            wanted = np.arange(len(codes)) if rows is None else rows
            during = self.periods(*source.row_edges[span : span + 2])
            result[..., wanted] = look_up(row_cells.take(wanted), during)
        return result

    def _factors(self, stats: WindowStats, pairs: Cells) -> Floats:
        return self._by_row(stats, pairs, self.strata.factors)

    def _never_reviewed(self, stats: WindowStats) -> Floats:
        """By slice and predicted class, the share of predictions whose group is never reviewed."""
        assert stats.scale
        whole = stats.with_unpaired
        never = whole.prediction_counts * np.isnan(stats.scale.factor).any(axis=1)
        if self.is_stratified and self.strata.has_gaps:
            made = whole.predictions
            share = self._by_row(stats, made, self.strata.never_reviewed)
            unseen = made.count * share * (made.actual < FIRST_CLASS)
            if self.config.review and stats.shape[1] > 2:
                # Among many classes, chance leaves a few with no review.
                unseen = unseen * (unseen.sum() > _NEGLIGIBLE_SHARE * made.count.sum())
            never = np.maximum(never, whole.by_predicted_class(unseen))
        return np.nan_to_num(ratio(never, whole.prediction_counts))
