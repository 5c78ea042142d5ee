"""Scaling a window's counts up for the outcomes that have yet to arrive."""

from collections.abc import Callable, Iterator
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

# Factors this near to 1 move no ratio by more than 0.01, and are not applied.
NEGLIGIBLE = 0.04
# A cell cannot be scaled up from under this share of its outcomes, nor from few and a small share.
_MIN_SHARE, _FEW_PAIRS, _SMALL_SHARE = 0.01, 10, 0.25
# A segment value's own curve is only roughly a stretched one: by this part of what that changes.
_STRETCH_ERROR = 0.25


@dataclass(frozen=True, eq=False)
class Delay:
    """Each cell is scaled by the inverse of the share of its outcomes that has arrived."""

    name: ClassVar[str] = "delay"
    found: Scale

    def scale(self, stats: WindowStats) -> Scale:
        """The scale that was found for the stats' own rows."""
        return self.found


class Correction(NamedTuple):
    """Arrays by slice, actual class and predicted class."""

    scale: Scale
    to_come: Floats
    """For the cells that cannot be scaled, the most outcomes that they may yet get."""
    assumed: Floats | None = None
    """For the cells of assumed outcomes that have none yet, how many they will get."""

    @property
    def moves(self) -> bool:
        return bool((self.scale.factor != 1).any()) or self.assumed is not None

    def differs_from(self, other: "Correction") -> bool:
        moved = np.abs(self.scale.factor / other.scale.factor.clip(min=1e-9) - 1) > NEGLIGIBLE
        return bool(moved.any() or (self.to_come > other.to_come).any())

    def applied(self, stats: WindowStats) -> WindowStats:
        if not self.moves:
            return stats
        stats = stats.with_same_cells(adjustments=(Delay(self.scale), *stats.adjustments))
        if self.assumed is None:
            return stats
        more = readings.in_cells(self.assumed * weight_of_new_pair(stats)[:, None])
        return replace(readings.with_outcomes(stats, more), doubts=stats.doubts)


def by_prediction_time(
    stats: WindowStats, arrived: Arrived
) -> Callable[[Timing | None], Correction]:
    edges, spread = prediction_spans(stats, arrived)
    counts, kinds = stats.by_cell(stats.paired.count), arrived.kinds
    overturned = arrived.curves.overturned[kinds] > 0
    room = stats.open_predictions[:, None] + (counts * overturned).sum(axis=1, keepdims=True)

    codes = [stats.source.row_slice] if len(stats.source.row_edges) else stats.slices
    stretches, in_slices = arrived.stretches_of(codes), np.ones(counts.shape)
    shares = cache(partial(arrived.shares, edges))
    for by in np.unique(stretches[stretches != 1]).tolist():
        own, usual = spread(arrived.stretched(edges, by)), spread(shares(None)[0])
        in_slices = np.where(stretches == by, own / usual.clip(min=1e-9), in_slices)

    @cache
    def scaled(timing: Timing | None) -> Correction:
        share, error = (spread(own) for own in shares(timing))
        error = np.hypot(error, share * _STRETCH_ERROR * np.log(in_slices.clip(min=1e-9)))
        scale, to_come, _ = _scaled(counts, share * in_slices, error * in_slices, room, arrived)
        # No more can come than there are predictions to get them.
        more = counts * (scale.factor - 1) * ~arrived.is_assumed
        fits = np.fmin(1, ratio(room, more.clip(min=0).sum(axis=1, keepdims=True)))
        factor = np.where(scale.factor > 1, 1 + (scale.factor - 1) * fits, scale.factor)
        return Correction(scale._replace(factor=np.where(room > 0, factor, 1)), to_come)

    def find(timing: Timing | None) -> Correction:
        scale, to_come, _ = scaled(timing)
        is_changed = np.isin(kinds, timing.kinds if timing else ())
        factor = np.where(is_changed, scale.factor, scaled(None).scale.factor)
        # Whichever predictions get no other outcome are assumed.
        others = (counts * factor * ~arrived.is_assumed).sum(axis=1, keepdims=True)
        rest = (stats.prediction_counts[:, None] - others).clip(min=0)
        factor = np.where(arrived.is_assumed, np.where(counts > 0, ratio(rest, counts), 1), factor)
        found = _unless_negligible(scale._replace(factor=factor), to_come * ~arrived.is_assumed)
        assumed = rest * (arrived.is_assumed & (counts == 0))
        return found._replace(assumed=assumed) if (assumed >= 1).any() else found

    return find


def by_arrival_time(stats: WindowStats, arrived: Arrived) -> Callable[[Timing | None], Correction]:
    """For a window of the latest outcomes. They are typical once all kinds come at full rate."""
    assert stats.lifetime
    ever, now = stats.lifetime, arrived.curves.as_of
    part = np.nan_to_num(ratio(stats.pairs, ever.pairs))
    start = stats.source.start
    if start is None:
        start = now - part.max() * (now - arrived.ever[0] + 1)
    flow = arrived.since(start)
    if stats.source.end is not None and stats.source.end < now:
        flow = flow - arrived.since(stats.source.end)
    counts, flow = stats.by_cell(stats.paired.count), flow[arrived.kinds].clip(min=0)
    share = np.nan_to_num(ratio(flow, flow.max()), nan=1)[None]
    room = ever.open_predictions * part[:, None] + stats.pairs[:, None] * (part < 1)[:, None]
    scale, to_come, _ = _scaled(counts, share, 0 * share, room[:, None], arrived)
    factor = np.where(room[:, None] > 0, scale.factor, 1)
    found = _unless_negligible(scale._replace(factor=factor), to_come)
    return lambda _: found


def _scaled(
    counts: Floats, share: Floats, error: Floats, room: Floats, arrived: Arrived
) -> Correction:
    unlearned = ~arrived.curves.learned[arrived.kinds]
    scarce = (share < _MIN_SHARE) | ((share < _SMALL_SHARE) & (counts < _FEW_PAIRS))
    inverse = 1 / share.clip(min=1e-9)
    # The upper end of a Poisson count's interval, scaled up.
    most = np.minimum(room, (counts + 2 * np.sqrt(counts.clip(min=0)) + 3) * (inverse - 1))
    unknown = unlearned | scarce
    variance = np.where(
        unknown | arrived.is_assumed, 0, (error * inverse) ** 2 + drift_variance(share, arrived)
    )
    scale = Scale(np.where(unknown, 1, inverse), variance)
    return Correction(scale, np.where(unlearned, room, most * scarce))


def drift_variance(share: Floats, arrived: Arrived) -> Floats:
    """The variance that drift adds to each cell's total, over its square."""
    return np.asarray((1 - share).clip(min=0) ** 2 * arrived.drift)


def _unless_negligible(scale: Scale, to_come: Floats) -> Correction:
    assert scale.variance is not None
    matters = (np.abs(scale.factor - 1) > NEGLIGIBLE).any(axis=(1, 2), keepdims=True)
    return Correction(Scale(np.where(matters, scale.factor, 1), scale.variance * matters), to_come)


def prediction_spans(
    stats: WindowStats, arrived: Arrived
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """The spans in which the predictions were made, and what averages over them.

    That takes a value by span and kind, and gives its mean by slice, actual and predicted class.
    """
    source, kinds = stats.source, arrived.kinds
    if len(source.row_edges):
        return np.array(source.row_edges, float), lambda own: own[list(stats.slices)][:, kinds]
    if not source.buckets:
        first, last = arrived.ever
        ends = first if source.start is None else source.start, source.end or last
        return np.array([min(ends), ends[1]], float), lambda own: own[:, kinds]
    edges = np.unique([own[:2] for own in source.buckets]).astype(np.float64)
    made = np.zeros((len(edges) - 1, *stats.shape))
    for span, (row, column, count) in _made_in_buckets(stats, edges):
        np.add.at(made[span], (row, column), count)
    # A class that was never predicted has no cases, and any share will do.
    made += 1e-9 * (made.sum(axis=(1, 2), keepdims=True) + 1e-9)
    made /= made.sum(axis=0)
    return edges, lambda own: np.einsum("srp,sap->rap", made, own[:, kinds])


def _made_in_buckets(
    stats: WindowStats, edges: Floats
) -> Iterator[tuple[int, tuple[cells.Ints, ...]]]:
    first, last = min(stats.slices), max(stats.slices)
    row_of = np.full(last + 1, -1)
    row_of[list(stats.slices)] = np.arange(len(stats.slices))
    for bucket in stats.source.buckets:
        own = cells.concatenate([cells.EMPTY, *(p.of_slices(first, last) for p in bucket.parts)])
        row = row_of[own.keys >> SLICE_BIT]
        wanted = (own.keys >> PLANE_BIT & 3 == cells.PREDICTIONS) & (row >= 0)
        column = stats.column_of[cells.classes_of(own.keys[wanted])[1]]
        span = min(int(edges.searchsorted(bucket.start)), len(edges) - 2)
        yield span, (row[wanted], column, own.values[wanted])


def weight_of_new_pair(stats: WindowStats) -> Floats:
    """By slice and predicted class, the weight that a further pair would have."""
    if stats.summed == "count":
        return np.ones(stats.shape)
    given = stats.with_same_cells(adjustments=(), strata=None)
    return np.nan_to_num(ratio(given.predicted, stats.counted.predicted), nan=1)
