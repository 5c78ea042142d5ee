"""Withholds the figures that the data cannot settle.

The checks in `queries/warnings/` look for evidence that the plain figures are off, and put a
`Doubt` on the stats for each finding. A doubt has readings: the stats as they would be under each
explanation. If a figure differs between the readings, it becomes NaN, and its interval becomes a
range that spans them all. The catalog passes every formula through `guarded`, so no caller can get
such a figure by accident.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.metrics.margins import Floats
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import Doubt, WindowStats, cached_on_stats

TOLERANCE = 0.02
"""Readings that differ by no more than this agree. For a total it is a share of the total."""


class Estimate(NamedTuple):
    """A metric's figures. Each array has a row for each slice, and perhaps a column by class."""

    value: Floats
    """NaN where the figure is withheld or undefined."""
    low: Floats
    high: Floats
    """The 95% interval, or the range of a withheld figure. NaN where there is neither."""
    withheld: NDArray[np.bool_]


def estimate(metric: Metric, stats: WindowStats) -> Estimate:
    """A catalog metric's figures, with their intervals and which of them are withheld."""
    return _estimate(metric.unguarded or metric, stats, doubts_about(metric, stats))


def reasons(metric: Metric, stats: WindowStats, where: object = ...) -> list[Doubt]:
    """The doubts that withhold any of a metric's figures, or any of those at the index `where`."""
    doubts = doubts_about(metric, stats)

    def withhold(chosen: tuple[Doubt, ...]) -> bool:
        withheld = _estimate(metric.unguarded or metric, stats, chosen).withheld
        return bool(withheld[where].any())  # type: ignore[call-overload]

    if not doubts or not withhold(doubts):
        return []
    # Two doubts may be enough together, though neither is by itself.
    return [doubt for doubt in doubts if withhold((doubt,))] or list(doubts)


def guarded(metric: Metric) -> Metric:
    """The same metric, but a withheld figure is NaN and has a range as its interval."""
    if metric.unit == "count" or not metric.can_be_withheld:
        return metric

    def formula(stats: WindowStats) -> Floats:
        return estimate(result, stats).value if stats.doubts else metric.formula(stats)

    def interval(stats: WindowStats) -> tuple[Floats, Floats]:
        assert metric.interval
        return estimate(result, stats)[1:3] if stats.doubts else metric.interval(stats)

    result = replace(
        metric, formula=formula, interval=metric.interval and interval, unguarded=metric
    )
    return result


def doubts_about(metric: Metric, stats: WindowStats) -> tuple[Doubt, ...]:
    """The doubts that concern a metric, whether or not they are enough to withhold it."""
    if metric.unguarded is None:
        return ()
    doubts = stats.doubts
    if metric.learns_from_settled_pairs and stats.settled:
        doubts = (*(doubt for doubt in doubts if doubt.is_general), *stats.settled.doubts)
    return tuple(doubt for doubt in doubts if doubt.concerns(metric.key, metric.scored))


@cached_on_stats
def _known_estimates(_: WindowStats) -> dict[object, Estimate]:
    """A cache, kept on the stats, of the estimates for each metric and set of doubts."""
    return {}


@cached_on_stats
def _known_readings(_: WindowStats) -> dict[Doubt, Sequence[WindowStats]]:
    """A cache, kept on the stats, of each doubt's readings."""
    return {}


def _readings(stats: WindowStats, doubts: tuple[Doubt, ...]) -> Sequence[WindowStats] | None:
    """All the doubts' readings, or None if one of them leaves nothing known."""
    known, readings = _known_readings(stats), list[WindowStats]()
    for doubt in doubts:
        if doubt.readings is None:
            return None
        if doubt not in known:
            known[doubt] = doubt.readings(_undoubted(stats))
        readings += known[doubt]
    return list(dict.fromkeys(readings))


@cached_on_stats
def _undoubted(stats: WindowStats) -> WindowStats:
    return stats.with_same_cells(doubts=())


def _plain(metric: Metric, stats: WindowStats) -> Estimate:
    """A metric's figures with nothing withheld."""
    value = metric.formula(stats)
    low, high = metric.interval(stats) if metric.interval else (value * np.nan,) * 2
    return Estimate(value, low, high, np.zeros(value.shape, bool))


def _estimate(metric: Metric, stats: WindowStats, doubts: tuple[Doubt, ...]) -> Estimate:
    if not doubts:
        return _plain(metric, stats)
    known, key = _known_estimates(stats), (metric.key, metric.per_class, doubts)
    if key not in known:
        known[key] = _over_readings(metric, stats, doubts)
    return known[key]


def _over_readings(metric: Metric, stats: WindowStats, doubts: tuple[Doubt, ...]) -> Estimate:
    """Compute a metric under every reading, and withhold the figures on which they disagree."""
    plain = metric.formula(stats)
    if not metric.learns_from_settled_pairs:
        readings = _readings(stats, doubts)
    elif stats.settled and (readings := _readings(stats.settled, doubts)):
        readings = [stats.learning_from(reading) for reading in readings]
    else:
        readings = None
    absent = plain * np.nan
    nothing = Estimate(absent, absent, absent, np.zeros(plain.shape, bool))
    estimates = [_plain(metric, reading) for reading in readings or ()] or [nothing]
    values = np.array([each.value for each in estimates])
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    low = np.fmin.reduce([lowest, *(each.low for each in estimates)])
    high = np.fmax.reduce([highest, *(each.high for each in estimates)])
    # If a figure is undefined in one reading, but defined in another or in the plain counts, then
    # it could have any value.
    unknown = np.isnan(values).any(axis=0) & ~(np.isnan(plain) & np.isnan(lowest))
    scale = highest if metric.unit == "total" else 1
    withheld = unknown | (highest - lowest > TOLERANCE * scale)
    least, most = metric.bounds or (0, 1 if metric.unit == "ratio" else math.inf)
    value = np.where(withheld, np.nan, plain.clip(lowest, highest))
    has_range = withheld | (~np.isnan(value) & (metric.interval is not None))
    low, high = np.where(unknown, least, low), np.where(unknown, most, high)
    low, high = np.where(has_range, low, np.nan), np.where(has_range, high, np.nan)
    return Estimate(value, low, high, withheld)
