"""Buckets of counts in which neither slow outcomes nor a change in the reviews looks like a fall.

A young bucket has had more of its quick outcomes than of its slow ones. Scaling the slow ones up
would make it the noisiest bucket, and count it as much as any. So the quick ones are scaled down:
the bucket is then as if all outcomes were equally late, and counts for as much as it has seen.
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

# A bucket is left out until this share of its slowest outcomes has come, or while two accounts of
# their delays put that share this far apart.
_MIN_SHARE, _MAX_DISAGREEMENT = 0.02, 0.1
_NEGLIGIBLE, _TRACE = 0.02, 1e-6


class Evened(NamedTuple):
    """Buckets, and empty stats that say how to read any sum of them."""

    buckets: list[Bucket]
    like: WindowStats
    is_weighted: bool

    def in_place_of(self, counts: VersionCounts) -> VersionCounts:
        """One side of a comparison, with these buckets."""
        return VersionCounts(
            counts.name, self.buckets, replace(self.like, classes=counts.like.classes)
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
    found = model.corrections(version)
    like = model.empty_stats(version)
    like = replace(like, doubts=(*like.doubts, *lasting_doubts(model, version, measures)))
    weights = delay_weights(found, [own[:2] for own in buckets], measures)
    if weights is None and not found.is_stratified and not always:
        return Evened(list(buckets), like, False)
    if weights is None:
        weights = np.ones((len(buckets), 1, 1))
    in_slices = _slice_weights(found, buckets)
    weighted = [
        bucket._replace(
            counts=_weighted(bucket, found, own, {c: w[n] for c, w in in_slices.items()})
        )
        for n, (bucket, own) in enumerate(zip(buckets, weights, strict=True))
        if own.any()
    ]
    return Evened(weighted, replace(like, summed="weight", adjustments=()), True)


def both_evened(model: ModelSnapshot, both: Both, measures: Sequence[Measure]) -> Both:
    """Two versions of one model, each `evened`."""
    first, second = (
        evened(model, own.name, own.buckets, measures).in_place_of(own) for own in both
    )
    return first, second


def lasting_doubts(model: ModelSnapshot, version: str, measures: Sequence[Measure]) -> list[Doubt]:
    """Those that withhold a measure over the version's whole life, and so in any part of it."""
    ever = model.lifetime(version)
    found = []
    for measure in measures:
        column = ever.classes.index(measure.class_name) if measure.metric.per_class else None
        for doubt in reasons(measure.metric, ever, ... if column is None else (0, column)):
            if not doubt.is_general:
                concerns = partial(_is_metric, measure.metric.key)
                found.append(Doubt(doubt.code, doubt.message, None, concerns))
    return found


def _is_metric(wanted: str, key: str, scored: bool) -> bool:
    return key == wanted


def _cells_behind(measures: Sequence[Measure], stats: WindowStats) -> NDArray[np.bool_]:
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
    found: Corrections, spans: Sequence[tuple[float, float]], measures: Sequence[Measure]
) -> Floats | None:
    """By span, actual and predicted class, a pair's weight. None if delay does not matter."""
    arrived, ever = found.arrived, found.ever
    if not arrived or not spans or not is_correctable(ever):
        return None
    if not found.open_predictions and not arrived.curves.overturned.any():
        return None
    (edges, rows), kinds = _edges(spans), arrived.kinds
    share, *others = (
        arrived.shares(edges, timing)[0][rows][:, kinds]
        for timing in (None, *arrived.other_timings)
    )
    # A cell of assumed outcomes also holds the predictions whose real outcome is still to come.
    final = arrived.final_pairs(ever)
    to_come = (final * (1 - share) * ~arrived.is_assumed).sum(axis=1, keepdims=True)
    share = share * (1 + np.nan_to_num(ratio(to_come, final)) * arrived.is_assumed)
    needed = _cells_behind(measures, ever)
    least = share.min(axis=(1, 2), where=needed, initial=1, keepdims=True)
    unsure = least < _MIN_SHARE
    for other in others:
        apart = (np.abs(other - share) > _MAX_DISAGREEMENT * share) & needed & ~arrived.is_assumed
        unsure |= apart.any(axis=(1, 2), keepdims=True)
    weights = (least / share.clip(min=1e-9)).clip(max=1)
    # An interval allows for one more error, with the weight that its predicted class's pairs have.
    of_class = weights.max(axis=1, where=needed, initial=0, keepdims=True)
    weights = np.where(
        unsure, 0, np.where(needed, weights, np.where(of_class > 0, of_class, least))
    )
    return weights if (1 - weights[:, needed] > _NEGLIGIBLE).any() else None


def _slice_weights(found: Corrections, buckets: Sequence[Bucket]) -> dict[int, Floats]:
    """For slices whose errors have delays of their own, further weights by bucket and cell."""
    arrived, codes = found.arrived, [code for segment in found.segments for code in segment]
    if not arrived or not buckets or not is_correctable(found.ever):
        return {}
    edges, rows = _edges([own[:2] for own in buckets])
    usual, result = arrived.shares(edges)[0][rows][:, arrived.kinds], dict[int, Floats]()
    for code, stretches in zip(codes, arrived.stretches_of(codes), strict=True):
        for by in np.unique(stretches[stretches != 1]).tolist():
            own = arrived.stretched(edges, by)[rows][:, arrived.kinds].clip(min=_MIN_SHARE)
            result[code] = np.where(stretches == by, usual / own, result.get(code, np.ones(1)))
    return result


def _edges(spans: Sequence[tuple[float, float]]) -> tuple[Floats, NDArray[np.intp]]:
    """The spans' boundaries in order, and the index of the one at which each span starts."""
    edges, place = np.unique(np.array(spans, float), return_inverse=True)
    return edges, place.reshape(-1, 2)[:, 0].clip(max=len(edges) - 2)


def _weighted(
    bucket: Bucket, found: Corrections, weights: Floats, in_slices: Mapping[int, Floats]
) -> Counts:
    # A class's scores are counted without the prediction, so no weight can be found for them.
    counts = bucket.counts.take(bucket.counts.keys >> PLANE_BIT & 3 != cells.CLASS_SCORES)
    if not found.sampling and not in_slices and (weights == 1).all():
        return counts
    own, column_of = counts.unpacked(), found.ever.column_of
    factors = np.ones((2, len(counts)))
    is_made = counts.keys >> PLANE_BIT & 3 == cells.PREDICTIONS
    pairs = own.take(is_pair := is_made & (own.actual >= FIRST_CLASS))
    weights = np.broadcast_to(weights, (found.ever.shape[1],) * 2)
    factors[:, is_pair] = weights[column_of[pairs.actual], column_of[pairs.column]] ** [[1], [2]]
    for code, more in in_slices.items():
        of_pairs = more[column_of[pairs.actual], column_of[pairs.column]]
        factors[:, is_pair] *= np.where(pairs.slice == code, of_pairs, 1) ** [[1], [2]]
    if found.sampling and not found.sampling.in_weights:
        factors[:, is_pair] *= found.strata.factors(pairs, found.periods(*bucket[:2]))
    weighted = Counts(counts.keys, counts.values, scaled_sums(own, factors, found.ever))
    if (weights == 1).all() or not (awaited := is_made & ~is_pair).any():
        return weighted
    # A class that has no pair yet gets a trace of one, for the interval to take its weight from.
    some, keys = own.take(awaited), counts.keys[awaited]
    keys = keys + (some.column - some.actual << ACTUAL_BIT)
    factors = _TRACE * weights.max(axis=0)[column_of[some.column]] ** [[1], [2]]
    both = cells.concatenate(
        [weighted, Counts(keys, 0 * keys, scaled_sums(some, factors, found.ever))]
    )
    return cells.gather(both.keys, both.values, both.sums)
