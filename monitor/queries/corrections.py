"""What one version's counts say of the outcomes that it lacks, and the stats corrected for them."""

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
from monitor.metrics.corrections.sampling import Sampling
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import WindowStats

# Cohorts that began in mid-stream tell of the reviews once they hold this share of the predictions.
_MIN_HELD = 0.9
_MOST = 0.8


@dataclass(frozen=True, eq=False)
class Corrections:
    """One version at one moment."""

    ever: WindowStats
    """All its predictions, with no correction."""
    cohorts: Cohorts
    config: ModelConfig
    now: float
    segments: Sequence[Sequence[int]]
    """The slice codes of each segment."""
    other_cohorts: Callable[[float], Sequence[Cohorts]]
    """Those of other versions, from which one of some age may have to learn its delays."""

    def applied(
        self, stats: WindowStats, adjust_for_delay: bool = True, warming: bool = False
    ) -> WindowStats:
        """Stats of the version's predictions, corrected, and with the doubts that remain."""
        if self.sampling:
            strata = partial(self._factors, stats) if self.is_stratified else None
            if strata:  # the pairs one by one would need their factors too
                stats = replace(stats, source=replace(stats.source, pairs=None))
            stats = stats.with_same_cells(adjustments=(self.sampling,), strata=strata)
        never = self._never_reviewed(stats) if self.sampling else None
        if self.arrived and stats.slices and stats.classes.names:
            stats = delay.corrected(stats, self.arrived, adjust_for_delay, warming)
        elif self.cohorts.has_delays and self.open_predictions and stats.slices:
            stats = delay.widened(stats, self.timing)
        if never is not None and never.any():
            stats = stats.with_doubts([readings.never_reviewed(stats, never)])
        return stats

    # Delay

    @cached_property
    def open_predictions(self) -> float:
        """How many predictions await an outcome, or have only an assumed one."""
        return float(self.ever.whole.open_predictions.sum())

    @cached_property
    def curves(self) -> DelayCurves:
        """The version's own or, while it is too new to know its slow outcomes, all versions'."""
        own, age = self._curves_of(self.cohorts), self.now - self.cohorts.bounds[0]
        if self.open_predictions and (others := self.other_cohorts(age)):
            pooled = self._curves_of(Cohorts.together([self.cohorts, *others]))
            if pooled.differ and age < 2 * pooled.settled_after:
                return pooled
        return own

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
        """The curves, for this version's predictions."""
        made = float(self.ever.whole.prediction_counts.sum())
        assumption = None if self.curves.assumed_after is None else self.config.assumption
        return Arrived(self.curves, self.cohorts, made, self.ever.classes, assumption)

    @cached_property
    def arrived(self) -> Arrived | None:
        """`timing`, if some kinds of outcome come later than others."""
        return self.timing if self.ever.classes.names and self.curves.differ else None

    def due(self, some: CohortCells) -> Floats:
        """For cells of the cohorts, the share of their class's outcomes that should have come."""
        return self._due[some.cohort, self.ever.column_of[some.cells.column]]

    @cached_property
    def _due(self) -> Floats:
        ever, timing = self.ever, self.timing
        if not self.curves.cohorts.has_delays or not is_correctable(ever):
            return np.ones((len(self.cohorts.sizes), max(1, ever.shape[1])))
        mix = timing.final_pairs(ever)[0]
        due = ratio((timing.by_cohort * mix).sum(axis=1), mix.sum(axis=0))
        return np.nan_to_num(due, nan=1).clip(0, 1)

    @cached_property
    def is_mature(self) -> NDArray[np.bool_]:
        """For each cohort, whether most outcomes of every predicted class should have come."""
        return np.asarray((self._due >= _MOST).all(axis=1))

    # Review sampling

    @cached_property
    def sampling(self) -> Sampling | None:
        """The adjustment for `sampled_by`, if the model has that."""
        if not self.config.outcomes.sampled_by:
            return None
        assumption, ever = self.config.assumption, self.ever
        complete = frozenset(assumption.when_predicted if assumption else ())
        made, pairs = ever.prediction_counts[0], ever.counted.predicted[0]
        reviewed = pairs > 0
        gaps = [
            np.abs(np.log(own[reviewed].clip(1e-9) / made[reviewed])).sum()
            for own in (ever.predicted[0], pairs)
        ]
        return Sampling(complete, in_weights=bool(gaps[0] < gaps[1] / 2))

    @cached_property
    def has_periods(self) -> bool:
        """Whether the cohorts hold nearly all the predictions."""
        return bool(self.cohorts.sizes.sum() >= _MIN_HELD * self.ever.prediction_counts.sum())

    @cached_property
    def strata(self) -> ReviewStrata:
        """The groups of predictions within which each has the same chance of review."""
        if self.has_periods:
            found = self.cohorts.predictions_by_slice
            counts = ReviewCounts(found.cells, found.cohort, self.due(found))
        else:
            own = self.ever.source.counts.plane(PREDICTIONS, OVERALL, other_versions.GROUPS[-1][-1])
            counts = ReviewCounts(own, np.zeros(len(own.count), np.intp), np.ones(len(own.count)))
        assert self.sampling
        by_name = self.ever.classes.by_name
        sampled = [code for name, code in by_name.items() if name not in self.sampling.complete]
        counts = counts.take(np.isin(counts.cells.column, sampled))
        return ReviewStrata.learn(counts, [*self.segments, *other_versions.GROUPS])

    @cached_property
    def is_stratified(self) -> bool:
        """Whether the chance of review differs within a predicted class, and no weight says how."""
        if not self.sampling or self.sampling.in_weights:
            return False
        is_partial = self.ever.pairs[0] < self.ever.prediction_counts.sum()
        return bool(is_partial and self.ever.pairs[0] and self.strata.is_split)

    def periods(self, start: float | None, end: float | None) -> Floats:
        """The share of each of the strata's periods that lies in a span of time."""
        if not self.has_periods:
            return np.ones(1)
        found = self.cohorts.overlap(start, end)
        return found if (found * self.cohorts.sizes).any() else np.ones(len(found))

    def _periods_of(self, stats: WindowStats) -> Floats:
        if not stats.lifetime or not self.has_periods:
            return self.periods(stats.source.start, stats.source.end)
        # The latest pairs are of the latest predictions that have had so many reviews.
        cohort, pairs = self.cohorts.real_pairs
        reviews = np.bincount(cohort, pairs.count, len(self.cohorts.sizes))
        held = replace(stats, slices=(OVERALL,)).pairs[0]
        later = reviews.sum() - reviews.cumsum()
        return np.asarray(((held - later) / reviews.clip(min=1)).clip(0, 1))

    def _by_row(
        self, stats: WindowStats, some: Cells, find: Callable[[Cells, Floats], Floats]
    ) -> Floats:
        """What `find` gives for cells of the stats, from their slices' codes and their periods."""
        source: Contents = stats.source
        codes = np.array(stats.slices, np.int64)[some.slice]
        if not len(source.row_edges):
            return find(replace(some, slice=codes), self._periods_of(stats))
        some = replace(some, slice=np.full(len(codes), source.row_slice))
        found = find(some.take(codes < 0), np.zeros(len(self.periods(None, None))))
        result = np.ones((*found.shape[:-1], len(codes)))
        for span, rows in groups(codes):
            wanted = np.arange(len(codes)) if rows is None else rows
            during = self.periods(*source.row_edges[span : span + 2])
            result[..., wanted] = find(some.take(wanted), during)
        return result

    def _factors(self, stats: WindowStats, pairs: Cells) -> Floats:
        return self._by_row(stats, pairs, self.strata.factors)

    def _never_reviewed(self, stats: WindowStats) -> Floats:
        """By slice and predicted class, the share of predictions that no review stands for."""
        assert stats.scale
        whole = stats.with_unpaired
        never = whole.prediction_counts * np.isnan(stats.scale.factor).any(axis=1)
        if self.is_stratified and self.strata.has_gaps:
            made = whole.predictions
            share = self._by_row(stats, made, self.strata.never_reviewed)
            unseen = made.count * share * (made.actual < FIRST_CLASS)
            never = np.maximum(never, whole.by_predicted_class(unseen))
        return np.nan_to_num(ratio(never, whole.prediction_counts))
