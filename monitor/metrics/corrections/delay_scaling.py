"""Scales a window's counts up for the outcomes that have yet to arrive.

If a share s of a cell's outcomes should have arrived by now, its count is multiplied by 1 / s.
Unless a docstring says otherwise, arrays have axes for slice, actual class and predicted class.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar, NamedTuple

import numpy as np

from monitor.counting.counts import cells
from monitor.counting.counts.cells import PLANE_BIT, SLICE_BIT
from monitor.metrics.corrections import readings
from monitor.metrics.corrections.arrived import Arrived, Timing
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import Scale, WindowStats

# Factors that are this close to 1 move no ratio by more than 0.01, and are not applied.
NEGLIGIBLE = 0.04
# A cell is not scaled up if under `_MIN_SHARE` of its outcomes has arrived, or if under
# `_SMALL_SHARE` has and it holds fewer than `_FEW_PAIRS`. The estimate would be mostly noise.
_MIN_SHARE, _FEW_PAIRS, _SMALL_SHARE = 0.01, 10, 0.25
# A segment value's delay curve is only roughly a stretched copy of the overall curve. This share of
# the change that the stretch makes is counted as standard error.
_STRETCH_ERROR = 0.25


@dataclass(frozen=True, eq=False)
class Delay:
    """The adjustment for delay, as `WindowStats.adjustments` holds it."""

    name: ClassVar[str] = "delay"
    precomputed: Scale

    def scale(self, stats: WindowStats) -> Scale:
        """The scale, which was computed in advance for the slices of these stats."""
        return self.precomputed


class Correction(NamedTuple):
    """What the outcomes still to come would add to a window's cells."""

    scale: Scale
    to_come: Floats
    """For each cell that cannot be scaled, the most outcomes that it may yet get. Else 0."""
    assumed: Floats | None = None
    """For each cell of assumed outcomes that is still empty, how many it will get."""

    @property
    def changes_counts(self) -> bool:
        """Whether applying the correction changes any count."""
        return bool((self.scale.factor != 1).any()) or self.assumed is not None

    def differs_from(self, other: "Correction") -> bool:
        """Whether any factor differs by a margin that matters, or more outcomes may yet come."""
        moved = np.abs(self.scale.factor / other.scale.factor.clip(min=1e-9) - 1) > NEGLIGIBLE
        return bool(moved.any() or (self.to_come > other.to_come).any())

    def applied(self, stats: WindowStats) -> WindowStats:
        """The stats with this correction applied."""
        if not self.changes_counts:
            return stats
        stats = stats.with_same_cells(adjustments=(Delay(self.scale), *stats.adjustments))
        if self.assumed is None:
            return stats
        outcomes = readings.in_cells(self.assumed * weight_of_new_pair(stats)[:, None])
        return replace(readings.with_outcomes(stats, outcomes), doubts=stats.doubts)


def by_prediction_time(
    stats: WindowStats, arrived: Arrived
) -> Callable[[Timing | None], Correction]:
    """Prepare the correction for a window that holds the predictions of a span of time.

    The function that is returned gives the correction under an alternative `Timing`, or under the
    learned delays if it is passed None.
    """
    edges, mean_over_spans = prediction_spans(stats, arrived)
    counts, kinds = stats.by_cell(stats.paired.count), arrived.kinds
    # A predicted class can still get an outcome for each open prediction, and for each pair in a
    # cell whose outcomes are known to be overturned at times.
    may_be_overturned = counts * (arrived.curves.overturned[kinds] > 0)
    capacity = stats.open_predictions[:, None] + may_be_overturned.sum(axis=1, keepdims=True)
    shares_under = cache(partial(arrived.shares, edges))

    # Where a segment value's delays differ, this is its arrived share over the overall one.
    codes = [stats.source.row_slice] if len(stats.source.row_edges) else stats.slices
    stretches, slice_ratio = arrived.stretches_of(codes), np.ones(counts.shape)
    for stretch in np.unique(stretches[stretches != 1]).tolist():
        stretched = mean_over_spans(arrived.stretched(edges, stretch))
        usual = mean_over_spans(shares_under(None).share).clip(min=1e-9)
        slice_ratio = np.where(stretches == stretch, stretched / usual, slice_ratio)

    @cache
    def scaled(timing: Timing | None) -> Correction:
        share, error = map(mean_over_spans, shares_under(timing))
        error = np.hypot(error, share * _STRETCH_ERROR * np.log(slice_ratio.clip(min=1e-9)))
        share, error = share * slice_ratio, error * slice_ratio
        scale, to_come, _ = _inverse_of_share(counts, share, error, capacity, arrived)
        # No more outcomes can come than there are predictions to get them.
        added = counts * (scale.factor - 1) * ~arrived.is_assumed
        part_that_fits = np.fmin(1, ratio(capacity, added.clip(min=0).sum(axis=1, keepdims=True)))
        factor = np.where(scale.factor > 1, 1 + (scale.factor - 1) * part_that_fits, scale.factor)
        return Correction(scale._replace(factor=np.where(capacity > 0, factor, 1)), to_come)

    def correction_for(timing: Timing | None) -> Correction:
        scale, to_come, _ = scaled(timing)
        is_changed = np.isin(kinds, timing.kinds if timing else ())
        factor = np.where(is_changed, scale.factor, scaled(None).scale.factor)
        # Every prediction that gets no real outcome ends up with the assumed one.
        real = (counts * factor * ~arrived.is_assumed).sum(axis=1, keepdims=True)
        silent = (stats.prediction_counts[:, None] - real).clip(min=0)
        assumed_factor = np.where(counts > 0, ratio(silent, counts), 1)
        factor = np.where(arrived.is_assumed, assumed_factor, factor)
        result = _unless_negligible(scale._replace(factor=factor), to_come * ~arrived.is_assumed)
        assumed = silent * (arrived.is_assumed & (counts == 0))
        return result._replace(assumed=assumed) if (assumed >= 1).any() else result

    return correction_for


def by_arrival_time(stats: WindowStats, arrived: Arrived) -> Callable[[Timing | None], Correction]:
    """Prepare the correction for a window that holds the pairs whose outcomes came most recently.

    Such pairs are typical once every kind of outcome arrives at its full rate. Until then, each
    cell is scaled by how far its rate falls short of the fullest cell's. The function that is
    returned is called as that of `by_prediction_time` is, but ignores the timing.
    """
    assert stats.lifetime
    lifetime_stats, now = stats.lifetime, arrived.curves.as_of
    window_share = np.nan_to_num(ratio(stats.pairs, lifetime_stats.pairs))
    start = stats.source.start
    if start is None:
        start = now - window_share.max() * (now - arrived.first_and_last[0] + 1)
    arrived_in_window = arrived.since(start)
    if stats.source.end is not None and stats.source.end < now:
        arrived_in_window = arrived_in_window - arrived.since(stats.source.end)
    counts, arrived_in_window = (
        stats.by_cell(stats.paired.count),
        arrived_in_window[arrived.kinds].clip(min=0),
    )
    share = np.nan_to_num(ratio(arrived_in_window, arrived_in_window.max()), nan=1)[None]
    capacity = (
        lifetime_stats.open_predictions * window_share[:, None]
        + stats.pairs[:, None] * (window_share < 1)[:, None]
    )
    scale, to_come, _ = _inverse_of_share(counts, share, 0 * share, capacity[:, None], arrived)
    factor = np.where(capacity[:, None] > 0, scale.factor, 1)
    correction = _unless_negligible(scale._replace(factor=factor), to_come)
    return lambda _: correction


def _inverse_of_share(
    counts: Floats, share: Floats, error: Floats, capacity: Floats, arrived: Arrived
) -> Correction:
    """Scale each cell by 1 / `share`, or bound what it may yet get if that cannot be trusted.

    `error` is the standard error of `share`. `capacity` is the most outcomes that each predicted
    class can still get.
    """
    unlearned = ~arrived.curves.learned[arrived.kinds]
    scarce = (share < _MIN_SHARE) | ((share < _SMALL_SHARE) & (counts < _FEW_PAIRS))
    inverse = 1 / share.clip(min=1e-9)
    # The upper end of a Poisson interval for the count so far, scaled to the share still to come.
    most_to_come = np.minimum(
        capacity, (counts + 2 * np.sqrt(counts.clip(min=0)) + 3) * (inverse - 1)
    )
    unknown = unlearned | scarce
    variance = np.where(
        unknown | arrived.is_assumed, 0, (error * inverse) ** 2 + drift_variance(share, arrived)
    )
    scale = Scale(np.where(unknown, 1, inverse), variance)
    return Correction(scale, np.where(unlearned, capacity, most_to_come * scarce))


def drift_variance(share: Floats, arrived: Arrived) -> Floats:
    """The relative variance of each cell's total that comes from drift in its unseen outcomes."""
    return np.asarray((1 - share).clip(min=0) ** 2 * arrived.drift)


def _unless_negligible(scale: Scale, to_come: Floats) -> Correction:
    """A correction that leaves alone each slice in which all the factors are close to 1."""
    assert scale.variance is not None
    matters = (np.abs(scale.factor - 1) > NEGLIGIBLE).any(axis=(1, 2), keepdims=True)
    return Correction(Scale(np.where(matters, scale.factor, 1), scale.variance * matters), to_come)


def prediction_spans(
    stats: WindowStats, arrived: Arrived
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """Divide the window's predictions into spans of time, and say how to average over the spans.

    Returns the edges of the spans, and a function. The function takes an array by span and kind of
    pair. It returns the mean for each slice, actual class and predicted class, in which each span
    is weighted by the predictions that were made in it.
    """
    source, kinds = stats.source, arrived.kinds
    if len(source.row_edges):
        return np.array(source.row_edges, float), lambda values: values[list(stats.slices)][
            :, kinds
        ]
    if not source.buckets:
        first, last = arrived.first_and_last
        ends = first if source.start is None else source.start, source.end or last
        return np.array([min(ends), ends[1]], float), lambda values: values[:, kinds]
    edges = np.unique([(bucket.start, bucket.end) for bucket in source.buckets]).astype(np.float64)
    made = _made_in_buckets(stats, edges)
    # A class that was never predicted has no cases, and any share will do.
    made += 1e-9 * (made.sum(axis=(1, 2), keepdims=True) + 1e-9)
    made /= made.sum(axis=0)
    return edges, lambda values: np.einsum("srp,sap->rap", made, values[:, kinds])


def _made_in_buckets(stats: WindowStats, edges: Floats) -> Floats:
    """The predictions in the window's buckets, by span, slice and predicted class."""
    first, last, buckets = min(stats.slices), max(stats.slices), stats.source.buckets
    row_of = np.full(last + 1, -1)
    row_of[list(stats.slices)] = np.arange(len(stats.slices))
    parts = [cells.EMPTY, *(p.of_slices(first, last) for bucket in buckets for p in bucket.parts)]
    starts = [edges[0], *(bucket.start for bucket in buckets for _ in bucket.parts)]
    span = edges.searchsorted(starts).clip(max=len(edges) - 2).repeat([len(p.keys) for p in parts])
    keys = np.concatenate([part.keys for part in parts])
    counts, row = np.concatenate([part.values for part in parts]), row_of[keys >> SLICE_BIT]
    wanted = (keys >> PLANE_BIT & 3 == cells.PREDICTIONS) & (row >= 0)
    column = stats.column_of[cells.classes_of(keys[wanted])[1]]
    made = np.zeros((len(edges) - 1, *stats.shape))
    np.add.at(made, (span[wanted], row[wanted], column), counts[wanted])
    return made


def weight_of_new_pair(stats: WindowStats) -> Floats:
    """By slice and predicted class, the weight that a further pair would have."""
    if stats.summed == "count":
        return np.ones(stats.shape)
    unadjusted = stats.with_same_cells(adjustments=(), strata=None)
    return np.nan_to_num(ratio(unadjusted.predicted, stats.counted.predicted), nan=1)
