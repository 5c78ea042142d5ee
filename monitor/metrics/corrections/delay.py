"""The correction for outcomes that have yet to arrive, and the doubts that it leaves."""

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
    """The stats, corrected for the outcomes still to come, and with the doubts that remain.

    Without `adjust`, or if they hold only pairs, the correction is just one of their readings.
    """
    if not is_correctable(stats):
        return stats.with_doubts(_beyond_correction(stats, arrived))
    find = by_arrival_time(stats, arrived) if stats.lifetime else by_prediction_time(stats, arrived)
    usual, timings = find(None), [] if stats.lifetime else arrived.other_timings
    timings = [own for own in timings if find(own).differs_from(usual)]
    if not usual.moves and not usual.to_come.any() and not timings:
        return stats
    if warming:
        return stats.with_doubts([_doubt("delay_unknown", delay_messages.WARMING, None)])
    best, doubts = usual.applied(stats), []
    few = stats.shape[1] <= readings.MAX_CLASSES_READ
    if usual.to_come.any():
        read = partial(_with_more, stats, usual)
        doubts.append(
            _doubt(
                "delay_unknown",
                delay_messages.delay_unknown(usual.to_come, arrived),
                read if few else None,
            )
        )
    if timings:

        def others() -> list[WindowStats]:
            found = map(find, timings)
            return [
                best,
                *(
                    r
                    for own in found
                    for r in (_with_more(stats, own) if few else [own.applied(stats)])
                ),
            ]

        doubts.append(
            _doubt("delays_changed", delay_messages.delays_changed(timings[0], arrived), others)
        )
    if adjust and not stats.lifetime:
        return best.with_doubts(doubts)
    message = delay_messages.not_adjusted(holds_only_pairs=bool(stats.lifetime))
    return stats.with_doubts(
        [*doubts, _doubt("outcomes_still_arriving", message, lambda: [stats, best])]
    )


def widened(stats: WindowStats, arrived: Arrived) -> WindowStats:
    """Where all outcomes are equally late, only the intervals must allow for those to come."""
    if not is_correctable(stats) or stats.lifetime:
        return stats
    span = (stats.source.end or arrived.ever[1]) - (stats.source.start or arrived.ever[0])
    if arrived.curves.settled_after < NEGLIGIBLE * span / max(1, len(stats.source.row_edges)):
        return stats
    if arrived.drift.max(initial=0) < NEGLIGIBLE**2:
        return stats
    edges, spread = prediction_spans(stats, arrived)
    variance = drift_variance(spread(arrived.shares(edges)[0]), arrived)
    variance = variance * (stats.open_predictions > 0)[:, None]
    if variance.max() < NEGLIGIBLE**2:
        return stats
    delay = Delay(Scale(np.ones((1, 1, 1)), variance))
    return stats.with_same_cells(adjustments=(delay, *stats.adjustments))


def _doubt(code: str, message: str, read: Callable[[], Sequence[WindowStats]] | None) -> Doubt:
    return Doubt(code, message, None if read is None else lambda _: read(), is_general=False)


def _is_sampled(stats: WindowStats) -> NDArray[np.bool_]:
    sampling = [own for own in stats.adjustments if isinstance(own, Sampling)]
    return np.array([any(n not in own.complete for own in sampling) for n in stats.classes.names])


def _with_more(plain: WindowStats, found: Correction) -> list[WindowStats]:
    """The corrected stats so far, and as they would be if the hits, or some errors, all came."""
    stats, width = found.applied(plain), plain.shape[1]
    hits = np.eye(width, dtype=bool)
    chosen: list[NDArray[np.bool_]] = [hits, ~hits]
    chosen += [~hits & (np.arange(width) == actual)[:, None] for actual in range(width)]
    total, is_sampled = np.nan_to_num(stats.predicted), _is_sampled(plain)
    unit = np.where(
        is_sampled,
        np.nan_to_num(ratio(total, plain.counted.predicted), nan=1),
        weight_of_new_pair(plain),
    )
    result = [stats]
    for wanted in chosen:
        if (added := found.to_come * wanted * unit[:, None]).any():
            # A sample stands for all the predictions already.
            kept = np.nan_to_num(ratio(total, total + added.sum(axis=1)), nan=1) ** is_sampled
            more = readings.in_cells(added * np.where(kept > 0, kept, 1)[:, None])
            result.append(readings.with_outcomes(stats, more, kept))
    return result


def _beyond_correction(stats: WindowStats, arrived: Arrived) -> list[Doubt]:
    first, last = arrived.ever
    start = first if stats.source.start is None or stats.lifetime else stats.source.start
    share = arrived.shares(np.array([start, max(start, stats.source.end or last)]))[0][0]
    share = np.append(share[:-2][arrived.curves.pairs > 0], share[-1:][: bool(arrived.assumption)])
    whole = stats.whole.with_unpaired
    if whole.open_predictions.sum() <= NEGLIGIBLE / 2 * whole.prediction_counts.sum() or (
        arrived.curves.learned.all() and np.ptp(share) <= NEGLIGIBLE * share.max()
    ):
        return []
    return [_doubt("outcomes_still_arriving", delay_messages.NOT_CORRECTABLE, None)]
