"""The correction for outcomes that have yet to arrive, and the doubts that it leaves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.errors import quoted
from monitor.counting.counts import cells
from monitor.counting.counts.cells import PLANE_BIT, SLICE_BIT
from monitor.metrics.corrections import readings
from monitor.metrics.corrections.arrived import MAX_CLASSES, Arrived, Timing, is_correctable
from monitor.metrics.corrections.sampling import Sampling
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import Doubt, Scale, WindowStats

# Factors this near to 1 move no ratio by more than 0.01, and are not applied.
_NEGLIGIBLE = 0.04
# A cell cannot be scaled up from under this share of its outcomes, nor from few and a small share.
_MIN_SHARE, _FEW_PAIRS, _SMALL_SHARE = 0.01, 10, 0.25
# A segment value's own curve is only roughly a stretched one: by this part of what that changes.
_STRETCH_ERROR = 0.25
_WAIT = (
    "Wait, or send old predictions and outcomes with their timestamps (`evalmon send --backfill`)."
)
_OTHER_WINDOW = "Use a window with a longer `duration`, or with an `offset`."


@dataclass(frozen=True, eq=False)
class Delay:
    """Each cell is scaled by the inverse of the share of its outcomes that has arrived."""

    name: ClassVar[str] = "delay"
    found: Scale

    def scale(self, stats: WindowStats) -> Scale:
        """The scale that was found for the stats' own rows."""
        return self.found


class _Correction(NamedTuple):
    """Arrays by slice, actual class and predicted class."""

    scale: Scale
    to_come: Floats
    """For the cells that cannot be scaled, the most outcomes that they may yet get."""
    assumed: Floats | None = None
    """For the cells of assumed outcomes that have none yet, how many they will get."""

    @property
    def moves(self) -> bool:
        return bool((self.scale.factor != 1).any()) or self.assumed is not None

    def differs_from(self, other: "_Correction") -> bool:
        moved = np.abs(self.scale.factor / other.scale.factor.clip(min=1e-9) - 1) > _NEGLIGIBLE
        return bool(moved.any() or (self.to_come > other.to_come).any())

    def applied(self, stats: WindowStats) -> WindowStats:
        if not self.moves:
            return stats
        stats = stats.with_same_cells(adjustments=(Delay(self.scale), *stats.adjustments))
        if self.assumed is None:
            return stats
        more = readings.in_cells(self.assumed * _unit(stats)[:, None])
        return replace(readings.with_outcomes(stats, more), doubts=stats.doubts)


def corrected(
    stats: WindowStats, arrived: Arrived, adjust: bool = True, warming: bool = False
) -> WindowStats:
    """The stats, corrected for the outcomes still to come, and with the doubts that remain.

    Without `adjust`, or if they hold only pairs, the correction is just one of their readings.
    """
    if not is_correctable(stats):
        return _with(stats, _beyond_correction(stats, arrived))
    find = _by_arrival(stats, arrived) if stats.lifetime else _by_prediction(stats, arrived)
    usual, timings = find(None), [] if stats.lifetime else arrived.other_timings
    timings = [own for own in timings if find(own).differs_from(usual)]
    if not usual.moves and not usual.to_come.any() and not timings:
        return stats
    if warming:
        message = (
            "This window began in mid-stream, and lacks the first outcomes of its older "
            "predictions. Its figures are withheld until it has run for its whole `duration`."
        )
        return _with(stats, [_doubt("delay_unknown", message, None)])
    best, doubts = usual.applied(stats), []
    few = stats.shape[1] <= readings.MAX_CLASSES_READ
    if usual.to_come.any():
        read = partial(_with_more, stats, usual)
        doubts.append(_doubt("delay_unknown", _unknown(usual, arrived), read if few else None))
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

        doubts.append(_doubt("delays_changed", _changed(timings[0], arrived), others))
    if adjust and not stats.lifetime:
        return _with(best, doubts)
    remedy = "Use a window with a `duration`, by prediction time, which is corrected for that."
    message = (
        "Some kinds of outcome come later than others, so this window's pairs are not typical. "
    )
    message += remedy if stats.lifetime else "Remove `adjust_for_delay: false` to correct for that."
    return _with(
        stats, [*doubts, _doubt("outcomes_still_arriving", message, lambda: [stats, best])]
    )


def widened(stats: WindowStats, arrived: Arrived) -> WindowStats:
    """Where all outcomes are equally late, only the intervals must allow for those to come."""
    if not is_correctable(stats) or stats.lifetime:
        return stats
    span = (stats.source.end or arrived.ever[1]) - (stats.source.start or arrived.ever[0])
    if arrived.curves.settled_after < _NEGLIGIBLE * span / max(1, len(stats.source.row_edges)):
        return stats
    if arrived.drift.max(initial=0) < _NEGLIGIBLE**2:
        return stats
    edges, spread = _spread(stats, arrived)
    variance = _unseen(spread(arrived.shares(edges)[0]), arrived)
    variance = variance * (open_predictions(stats) > 0)[:, None]
    if variance.max() < _NEGLIGIBLE**2:
        return stats
    delay = Delay(Scale(np.ones((1, 1, 1)), variance))
    return stats.with_same_cells(adjustments=(delay, *stats.adjustments))


def open_predictions(stats: WindowStats) -> Floats:
    """By slice and predicted class, those that await an outcome or have only an assumed one."""
    pairs, (rows, width) = stats.paired, stats.shape
    flat = stats.index.row * width + stats.index.predicted
    assumed = np.bincount(flat, pairs.count * pairs.assumed, rows * width).reshape(rows, width)
    return np.asarray(stats.awaiting + assumed)


def _with(stats: WindowStats, doubts: Sequence[Doubt]) -> WindowStats:
    return stats.with_same_cells(doubts=(*stats.doubts, *doubts)) if doubts else stats


def _doubt(code: str, message: str, read: Callable[[], Sequence[WindowStats]] | None) -> Doubt:
    return Doubt(code, message, None if read is None else lambda _: read(), is_general=False)


def _by_prediction(stats: WindowStats, arrived: Arrived) -> Callable[[Timing | None], _Correction]:
    edges, spread = _spread(stats, arrived)
    counts, kinds = stats.by_cell(stats.paired.count), arrived.kinds
    overturned = arrived.curves.overturned[kinds] > 0
    room = open_predictions(stats)[:, None] + (counts * overturned).sum(axis=1, keepdims=True)

    codes = [stats.source.row_slice] if len(stats.source.row_edges) else stats.slices
    stretches, in_slices = arrived.stretches_of(codes), np.ones(counts.shape)
    for by in np.unique(stretches[stretches != 1]).tolist():
        own, usual = spread(arrived.stretched(edges, by)), spread(arrived.shares(edges)[0])
        in_slices = np.where(stretches == by, own / usual.clip(min=1e-9), in_slices)

    @cache
    def scaled(timing: Timing | None) -> _Correction:
        share, error = (spread(own) for own in arrived.shares(edges, timing))
        error = np.hypot(error, share * _STRETCH_ERROR * np.log(in_slices.clip(min=1e-9)))
        scale, to_come, _ = _scaled(counts, share * in_slices, error * in_slices, room, arrived)
        # No more can come than there are predictions to get them.
        more = counts * (scale.factor - 1) * ~arrived.is_assumed
        fits = np.fmin(1, ratio(room, more.clip(min=0).sum(axis=1, keepdims=True)))
        factor = np.where(scale.factor > 1, 1 + (scale.factor - 1) * fits, scale.factor)
        return _Correction(scale._replace(factor=np.where(room > 0, factor, 1)), to_come)

    def find(timing: Timing | None) -> _Correction:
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


def _by_arrival(stats: WindowStats, arrived: Arrived) -> Callable[[Timing | None], _Correction]:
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
    room = open_predictions(ever) * part[:, None] + stats.pairs[:, None] * (part < 1)[:, None]
    scale, to_come, _ = _scaled(counts, share, 0 * share, room[:, None], arrived)
    factor = np.where(room[:, None] > 0, scale.factor, 1)
    found = _unless_negligible(scale._replace(factor=factor), to_come)
    return lambda _: found


def _scaled(
    counts: Floats, share: Floats, error: Floats, room: Floats, arrived: Arrived
) -> _Correction:
    unlearned = ~arrived.curves.learned[arrived.kinds]
    scarce = (share < _MIN_SHARE) | ((share < _SMALL_SHARE) & (counts < _FEW_PAIRS))
    inverse = 1 / share.clip(min=1e-9)
    # The upper end of a Poisson count's interval, scaled up.
    most = np.minimum(room, (counts + 2 * np.sqrt(counts.clip(min=0)) + 3) * (inverse - 1))
    unknown = unlearned | scarce
    variance = np.where(
        unknown | arrived.is_assumed, 0, (error * inverse) ** 2 + _unseen(share, arrived)
    )
    scale = Scale(np.where(unknown, 1, inverse), variance)
    return _Correction(scale, np.where(unlearned, room, most * scarce))


def _unseen(share: Floats, arrived: Arrived) -> Floats:
    """The variance that drift adds to each cell's total, over its square."""
    return np.asarray((1 - share).clip(min=0) ** 2 * arrived.drift)


def _unless_negligible(scale: Scale, to_come: Floats) -> _Correction:
    assert scale.variance is not None
    matters = (np.abs(scale.factor - 1) > _NEGLIGIBLE).any(axis=(1, 2), keepdims=True)
    return _Correction(Scale(np.where(matters, scale.factor, 1), scale.variance * matters), to_come)


def _spread(stats: WindowStats, arrived: Arrived) -> tuple[Floats, Callable[[Floats], Floats]]:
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


def _is_sampled(stats: WindowStats) -> NDArray[np.bool_]:
    sampling = [own for own in stats.adjustments if isinstance(own, Sampling)]
    return np.array([any(n not in own.complete for own in sampling) for n in stats.classes.names])


def _unit(stats: WindowStats) -> Floats:
    """By slice and predicted class, the weight that a further pair would have."""
    if stats.summed == "count":
        return np.ones(stats.shape)
    given = stats.with_same_cells(adjustments=(), strata=None)
    return np.nan_to_num(ratio(given.predicted, stats.counted.predicted), nan=1)


def _with_more(plain: WindowStats, found: _Correction) -> list[WindowStats]:
    """The corrected stats so far, and as they would be if the hits, or some errors, all came."""
    stats, width = found.applied(plain), plain.shape[1]
    hits = np.eye(width, dtype=bool)
    chosen: list[NDArray[np.bool_]] = [hits, ~hits]
    chosen += [~hits & (np.arange(width) == actual)[:, None] for actual in range(width)]
    total, is_sampled = np.nan_to_num(stats.predicted), _is_sampled(plain)
    unit = np.where(
        is_sampled, np.nan_to_num(ratio(total, plain.counted.predicted), nan=1), _unit(plain)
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
    if open_predictions(whole).sum() <= _NEGLIGIBLE / 2 * whole.prediction_counts.sum() or (
        arrived.curves.learned.all() and np.ptp(share) <= _NEGLIGIBLE * share.max()
    ):
        return []
    message = (
        "Some kinds of outcome come later than others, and many are still to come. A model "
        f"that is multilabel, or has over {MAX_CLASSES} classes, cannot be corrected for that: use "
        "a window with an `offset` by which the outcomes have come."
    )
    return [_doubt("outcomes_still_arriving", message, None)]


def _cases(wanted: NDArray[np.bool_], arrived: Arrived) -> str:
    """Words for one of some cells. Errors come first, since they are what is usually slow."""
    found = np.argwhere(wanted).tolist() or [[0, 0]]
    positive = arrived.classes.positive_index
    cell = min(found, key=lambda cell: (cell[0] == cell[1], cell[0] != positive))
    actual, predicted = (quoted(arrived.classes.names[index]) for index in cell)
    return f"cases of {actual} predicted as {predicted}"


def _unknown(found: _Correction, arrived: Arrived) -> str:
    open_cells = np.asarray(found.to_come.any(axis=0))
    if (unlearned := open_cells & ~arrived.curves.learned[arrived.kinds]).any():
        return (
            f"The outcomes of {_cases(unlearned, arrived)} come late, and even the oldest "
            f"predictions are still getting them, so it is not known how many will come. {_WAIT}"
        )
    return (
        f"Too few of the outcomes of {_cases(open_cells, arrived)} can have come yet, for "
        f"predictions as recent as these. {_OTHER_WINDOW}"
    )


def _changed(timing: Timing, arrived: Arrived) -> str:
    cases = _cases(np.isin(arrived.kinds, timing.kinds), arrived)
    if timing.stretch == 1:
        return (
            f"The outcomes of {cases} have stopped coming, though more were due. Check what sends "
            "them. If they come in batches, use a window with an `offset`."
        )
    return (
        f"The outcomes of {cases} have lately come {'sooner' if timing.stretch < 1 else 'later'} "
        f"than they used to, so it is not known how many are still to come. {_OTHER_WINDOW} The "
        "new delays are learned as those predictions settle."
    )
