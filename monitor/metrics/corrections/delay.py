"""Corrects a window for the outcomes that have yet to arrive, and says what remains in doubt."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from monitor.metrics.corrections import delay_messages, readings
from monitor.metrics.corrections.arrived import Arrived, is_correctable
from monitor.metrics.corrections.delay_scaling import (
    NEGLIGIBLE,
    Correction,
    Delay,
    by_arrival_time,
    by_prediction_time,
    drift_variance,
    prediction_spans,
    weight_of_new_pair,
)
from monitor.metrics.corrections.sampling import Sampling
from monitor.metrics.margins import ratio
from monitor.metrics.window_stats import Doubt, Scale, WindowStats


def corrected(
    stats: WindowStats, arrived: Arrived, adjust: bool = True, warming: bool = False
) -> WindowStats:
    """Return the stats corrected for the outcomes still to come, with the doubts that remain.

    The correction is not applied if `adjust` is false, or if the window holds only pairs and no
    waiting predictions. The plain and the corrected stats are then two readings of a doubt, so a
    figure is withheld if the correction would move it. `warming` says that the window began in
    mid-stream and does not yet cover its whole duration.
    """
    if not is_correctable(stats):
        return stats.with_doubts(_doubts_if_not_correctable(stats, arrived))
    holds_only_pairs = stats.lifetime is not None
    correction_for = (by_arrival_time if holds_only_pairs else by_prediction_time)(stats, arrived)
    usual = correction_for(None)
    timings = [
        timing
        for timing in ([] if holds_only_pairs else arrived.other_timings)
        if correction_for(timing).differs_from(usual)
    ]
    if not usual.changes_counts and not usual.to_come.any() and not timings:
        return stats
    if warming:
        return stats.with_doubts([_doubt("delay_unknown", delay_messages.WARMING, None)])

    adjusted, doubts = usual.applied(stats), []
    has_few_classes = stats.shape[1] <= readings.MAX_CLASSES_READ
    if usual.to_come.any():
        message = delay_messages.delay_unknown(usual.to_come, arrived)
        read = partial(_extreme_readings, stats, usual) if has_few_classes else None
        doubts.append(_doubt("delay_unknown", message, read))

    def under_each_timing() -> list[WindowStats]:
        result = [adjusted]
        for correction in map(correction_for, timings):
            if has_few_classes:
                result += _extreme_readings(stats, correction)
            else:
                result.append(correction.applied(stats))
        return result

    if timings:
        message = delay_messages.delays_changed(timings[0], arrived)
        doubts.append(_doubt("delays_changed", message, under_each_timing))
    if adjust and not holds_only_pairs:
        return adjusted.with_doubts(doubts)
    message = delay_messages.not_adjusted(holds_only_pairs)
    doubts.append(_doubt("outcomes_still_arriving", message, lambda: [stats, adjusted]))
    return stats.with_doubts(doubts)


def widened(stats: WindowStats, arrived: Arrived) -> WindowStats:
    """Widen the intervals of a model whose outcomes are all equally late.

    The pairs so far are then typical, so no count is scaled. But error rates drift over time, and
    the predictions that still await an outcome may differ from those that have had one.
    """
    if not is_correctable(stats) or stats.lifetime:
        return stats
    source, (first, last) = stats.source, arrived.first_and_last
    duration = (source.end or last) - (source.start or first)
    if arrived.curves.settled_after < NEGLIGIBLE * duration / max(1, len(source.row_edges)):
        return stats
    if arrived.drift.max(initial=0) < NEGLIGIBLE**2:
        return stats
    edges, mean_over_spans = prediction_spans(stats, arrived)
    variance = drift_variance(mean_over_spans(arrived.shares(edges).share), arrived)
    variance = variance * (stats.open_predictions > 0)[:, None]
    if variance.max() < NEGLIGIBLE**2:
        return stats
    delay = Delay(Scale(np.ones((1, 1, 1)), variance))
    return stats.with_same_cells(adjustments=(delay, *stats.adjustments))


def _doubt(code: str, message: str, read: Callable[[], Sequence[WindowStats]] | None) -> Doubt:
    """A doubt about one window's stats. Its readings do not carry over to any other stats."""
    return Doubt(code, message, None if read is None else lambda _: read(), is_general=False)


def _is_sampled(stats: WindowStats) -> NDArray[np.bool_]:
    """For each predicted class, whether only a sample of its predictions gets an outcome."""
    samplings = [each for each in stats.adjustments if isinstance(each, Sampling)]
    return np.array(
        [any(name not in each.complete for each in samplings) for name in stats.classes.names]
    )


def _extreme_readings(plain: WindowStats, correction: Correction) -> list[WindowStats]:
    """The corrected stats, and the extremes that the cells which cannot be scaled could reach.

    In each extreme, one group of cells gets all the outcomes that it still may: the hits, all the
    errors, or the errors of one actual class.
    """
    stats, width = correction.applied(plain), plain.shape[1]
    hits = np.eye(width, dtype=bool)
    scenarios: list[NDArray[np.bool_]] = [hits, ~hits]
    scenarios += [~hits & (np.arange(width) == actual)[:, None] for actual in range(width)]
    total, is_sampled = np.nan_to_num(stats.predicted), _is_sampled(plain)
    pair_weight = np.where(
        is_sampled,
        np.nan_to_num(ratio(total, plain.counted.predicted), nan=1),
        weight_of_new_pair(plain),
    )
    result = [stats]
    for cells_that_grow in scenarios:
        if (added := correction.to_come * cells_that_grow * pair_weight[:, None]).any():
            # A sampled class's pairs already stand for all its predictions, so they are scaled down
            # to make room for the added outcomes.
            kept = np.nan_to_num(ratio(total, total + added.sum(axis=1)), nan=1) ** is_sampled
            outcomes = readings.in_cells(added * np.where(kept > 0, kept, 1)[:, None])
            result.append(readings.with_outcomes(stats, outcomes, kept))
    return result


def _doubts_if_not_correctable(stats: WindowStats, arrived: Arrived) -> list[Doubt]:
    """For a model that cannot be corrected: a doubt, if delay could have biased its figures.

    It could not if almost no outcome is awaited, or if every kind has arrived in equal measure.
    """
    first, last = arrived.first_and_last
    start = first if stats.source.start is None or stats.lifetime else stats.source.start
    edges = np.array([start, max(start, stats.source.end or last)])
    by_kind = arrived.shares(edges).share[0]
    # The last two kinds are those of immediate outcomes and of assumed ones.
    shares = by_kind[:-2][arrived.curves.pairs > 0]
    if arrived.assumption:
        shares = np.append(shares, by_kind[-1])
    whole = stats.whole.with_unpaired
    few_are_open = whole.open_predictions.sum() <= NEGLIGIBLE / 2 * whole.prediction_counts.sum()
    if few_are_open or (
        arrived.curves.learned.all() and np.ptp(shares) <= NEGLIGIBLE * shares.max()
    ):
        return []
    return [_doubt("outcomes_still_arriving", delay_messages.NOT_CORRECTABLE, None)]
