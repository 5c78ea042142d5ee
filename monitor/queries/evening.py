"""Reweights buckets so that slow outcomes, or a change in reviews, do not look like a fall.

A young bucket has had more of its quick outcomes than of its slow ones. Scaling the slow ones up
would make it the noisiest bucket, while it still counted as much as any other. So the quick ones
are scaled down instead. The bucket then looks as if all its outcomes were equally late, and its
weight matches how much of it has been seen. This is called evening the buckets.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.counting.counts import cells
from monitor.counting.counts.cells import ACTUAL_BIT, PLANE_BIT, Counts
from monitor.events.vocabulary import FIRST_CLASS
from monitor.metrics.corrections.arrived import is_correctable
from monitor.metrics.corrections.readings import scaled_sums
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import Doubt, WindowStats
from monitor.metrics.withholding import reasons
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.timeline import Bucket
from monitor.queries.comparison.blocks import Both, VersionCounts
from monitor.queries.corrections import Corrections
from monitor.queries.snapshot import ModelSnapshot

# A bucket is left out until the first share of its slowest outcomes has come. It is also left out
# while an alternative timing changes its arrived share by more than the second, relatively.
_MIN_SHARE, _MAX_DISAGREEMENT = 0.02, 0.1
_NEGLIGIBLE, _TRACE = 0.02, 1e-6


class Evened(NamedTuple):
    """Buckets after evening, with what is needed to turn any sum of them into stats."""

    buckets: list[Bucket]
    template_stats: WindowStats
    """Stats with no counts, whose classes, weighting and doubts apply to these buckets."""
    is_weighted: bool

    def in_place_of(self, counts: VersionCounts) -> VersionCounts:
        """One side of a comparison, with its buckets replaced by these."""
        return VersionCounts(
            counts.name,
            self.buckets,
            replace(self.template_stats, classes=counts.template_stats.classes),
        )


def evened(
    model: ModelSnapshot,
    version: str,
    buckets: Sequence[Bucket],
    measures: Sequence[Measure],
    always: bool = False,
) -> Evened:
    """A version's buckets, weighted so that the measures are right in each and in any sum.

    Buckets that need no weights are left as they are, unless `always`.
    """
    corrections = model.corrections(version)
    template = model.empty_stats(version)
    doubts = (*template.doubts, *lasting_doubts(model, version, measures))
    template = replace(template, doubts=doubts)
    weights = delay_weights(corrections, [bucket[:2] for bucket in buckets], measures)
    if weights is None and not corrections.is_stratified and not always:
        return Evened(list(buckets), template, False)
    if weights is None:
        weights = np.ones((len(buckets), 1, 1))
    slice_weights = _slice_weights(corrections, buckets)
    weighted = []
    for index, (bucket, cell_weights) in enumerate(zip(buckets, weights, strict=True)):
        if cell_weights.any():
            in_slices = {code: by_bucket[index] for code, by_bucket in slice_weights.items()}
            counts = _weighted(bucket, corrections, cell_weights, in_slices)
            weighted.append(bucket._replace(counts=counts))
    return Evened(weighted, replace(template, summed="weight", adjustments=()), True)


def both_evened(model: ModelSnapshot, both: Both, measures: Sequence[Measure]) -> Both:
    """Two versions of one model, each `evened`."""
    first, second = (
        evened(model, side.name, side.buckets, measures).in_place_of(side) for side in both
    )
    return first, second


def lasting_doubts(model: ModelSnapshot, version: str, measures: Sequence[Measure]) -> list[Doubt]:
    """The doubts that withhold a measure over the version's whole life, and so in any part of it.

    General doubts are left out, since the version's empty stats carry those already.
    """
    lifetime_stats = model.lifetime(version)
    doubts = []
    for measure in measures:
        column = (
            lifetime_stats.classes.index(measure.class_name) if measure.metric.per_class else None
        )
        for doubt in reasons(
            measure.metric, lifetime_stats, ... if column is None else (0, column)
        ):
            if not doubt.is_general:
                concerns = partial(_is_metric, measure.metric.key)
                doubts.append(Doubt(doubt.code, doubt.message, None, concerns))
    return doubts


def _is_metric(wanted: str, key: str, scored: bool) -> bool:
    return key == wanted


def _cells_behind(measures: Sequence[Measure], stats: WindowStats) -> NDArray[np.bool_]:
    """By actual and predicted class, whether any of the measures depends on the cell."""
    needed = np.zeros((stats.shape[1],) * 2, bool)
    for measure in measures:
        name = measure.metric.name.removeprefix("amount_")
        column = stats.classes.index(measure.class_name) if measure.metric.per_class else None
        if column is None or name not in ("recall", "precision", "f1", "fbeta", "jaccard"):
            return np.ones_like(needed)
        needed[column] |= name != "precision"
        needed[:, column] |= name != "recall"
    return needed


def delay_weights(
    corrections: Corrections, spans: Sequence[tuple[float, float]], measures: Sequence[Measure]
) -> Floats | None:
    """The weight of a pair, by span of time, actual class and predicted class.

    It is the arrived share of the slowest cell that the measures need, divided by that of the
    pair's cell. It is 0 in a span that must be left out. Returns None if delay does not matter.
    """
    arrived, lifetime_stats = corrections.arrived, corrections.lifetime_stats
    if not arrived or not spans or not is_correctable(lifetime_stats):
        return None
    if not corrections.open_predictions and not arrived.curves.overturned.any():
        return None
    (edges, rows), kinds = _edges(spans), arrived.kinds
    share, *others = (
        arrived.shares(edges, timing).share[rows][:, kinds]
        for timing in (None, *arrived.other_timings)
    )
    # A cell of assumed outcomes also holds the predictions whose real outcome is still to come.
    final = arrived.final_pairs(lifetime_stats)
    to_come = (final * (1 - share) * ~arrived.is_assumed).sum(axis=1, keepdims=True)
    share = share * (1 + np.nan_to_num(ratio(to_come, final)) * arrived.is_assumed)
    needed = _cells_behind(measures, lifetime_stats)
    slowest_share = share.min(axis=(1, 2), where=needed, initial=1, keepdims=True)
    unsure = slowest_share < _MIN_SHARE
    for other in others:
        apart = (np.abs(other - share) > _MAX_DISAGREEMENT * share) & needed & ~arrived.is_assumed
        unsure |= apart.any(axis=(1, 2), keepdims=True)
    weights = (slowest_share / share.clip(min=1e-9)).clip(max=1)
    # Cells that no measure needs get the weight of their predicted class's other pairs, because an
    # interval allows for one more error of that weight.
    of_class = weights.max(axis=1, where=needed, initial=0, keepdims=True)
    weights = np.where(
        unsure, 0, np.where(needed, weights, np.where(of_class > 0, of_class, slowest_share))
    )
    return weights if (1 - weights[:, needed] > _NEGLIGIBLE).any() else None


def _slice_weights(corrections: Corrections, buckets: Sequence[Bucket]) -> dict[int, Floats]:
    """Further weights, by bucket and cell, for each slice whose delays differ from the others'."""
    arrived, codes = (
        corrections.arrived,
        [code for segment in corrections.segments for code in segment],
    )
    if not arrived or not buckets or not is_correctable(corrections.lifetime_stats):
        return {}
    edges, rows = _edges([bucket[:2] for bucket in buckets])
    usual, result = arrived.shares(edges).share[rows][:, arrived.kinds], dict[int, Floats]()
    for code, stretches in zip(codes, arrived.stretches_of(codes), strict=True):
        for stretch in np.unique(stretches[stretches != 1]).tolist():
            stretched = arrived.stretched(edges, stretch)[rows][:, arrived.kinds].clip(
                min=_MIN_SHARE
            )
            result[code] = np.where(
                stretches == stretch, usual / stretched, result.get(code, np.ones(1))
            )
    return result


def _edges(spans: Sequence[tuple[float, float]]) -> tuple[Floats, NDArray[np.intp]]:
    """The spans' boundaries in order, and the index of the one at which each span starts."""
    edges, place = np.unique(np.array(spans, float), return_inverse=True)
    return edges, place.reshape(-1, 2)[:, 0].clip(max=len(edges) - 2)


def _weighted(
    bucket: Bucket, corrections: Corrections, weights: Floats, in_slices: Mapping[int, Floats]
) -> Counts:
    """One bucket's counts, with the weights for delay and for review rates put into their sums."""
    # A class's scores are counted without the prediction, so no weight can be found for them.
    counts = bucket.counts.take(bucket.counts.keys >> PLANE_BIT & 3 != cells.CLASS_SCORES)
    if not corrections.sampling and not in_slices and (weights == 1).all():
        return counts
    unpacked, column_of = counts.unpacked(), corrections.lifetime_stats.column_of
    factors = np.ones((2, len(counts)))
    is_prediction = counts.keys >> PLANE_BIT & 3 == cells.PREDICTIONS
    pairs = unpacked.take(is_pair := is_prediction & (unpacked.actual >= FIRST_CLASS))
    weights = np.broadcast_to(weights, (corrections.lifetime_stats.shape[1],) * 2)
    factors[:, is_pair] = weights[column_of[pairs.actual], column_of[pairs.column]] ** [[1], [2]]
    for code, slice_weights in in_slices.items():
        of_pairs = slice_weights[column_of[pairs.actual], column_of[pairs.column]]
        factors[:, is_pair] *= np.where(pairs.slice == code, of_pairs, 1) ** [[1], [2]]
    if corrections.is_stratified or (corrections.sampling and not corrections.sampling.in_weights):
        factors[:, is_pair] *= corrections.strata.factors(pairs, corrections.periods(*bucket[:2]))
    weighted = Counts(
        counts.keys, counts.values, scaled_sums(unpacked, factors, corrections.lifetime_stats)
    )
    if (weights == 1).all() or not (awaited := is_prediction & ~is_pair).any():
        return weighted
    # A class that has no pair yet gets a trace of one, for the interval to take its weight from.
    waiting, keys = unpacked.take(awaited), counts.keys[awaited]
    keys = keys + (waiting.column - waiting.actual << ACTUAL_BIT)
    factors = _TRACE * weights.max(axis=0)[column_of[waiting.column]] ** [[1], [2]]
    both = cells.concatenate(
        [
            weighted,
            Counts(keys, 0 * keys, scaled_sums(waiting, factors, corrections.lifetime_stats)),
        ]
    )
    return cells.gather(both.keys, both.values, both.sums)
