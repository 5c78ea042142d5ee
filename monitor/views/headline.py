"""Precision, recall and F1: the three figures that the page follows over time and across slices."""

from typing import Any

import numpy as np

from monitor.metrics import catalog
from monitor.metrics.thresholds import json_list
from monitor.metrics.window_stats import Floats, WindowStats, cached_on_stats

RATES = ("precision", "recall", "f1")
_METRICS = [(catalog.find(name), catalog.find(name, average="macro")) for name in RATES]

Focus = str | None
"""The class that the page is about, or None for the macro average."""


@cached_on_stats
def table(stats: WindowStats) -> Floats:
    """By slice, focus (see `column`) and metric: the figure, and its interval's two ends."""
    shape = (len(stats.slices), 1 + len(stats.classes.names), len(RATES), 3)
    result = np.full(shape, np.nan)
    for index, (metric, macro) in enumerate(_METRICS):
        for own, columns in ((macro, 0), (metric, slice(1, None))):
            assert own.interval
            for part, values in enumerate((own.formula(stats), *own.interval(stats))):
                result[:, columns, index, part] = values
    return result


def column(stats: WindowStats, focus: Focus) -> int | None:
    """A focus's place in `table`. A version may lack a class that another has."""
    if focus is None:
        return 0
    index = stats.classes.index(focus)
    return None if index is None else 1 + index


def for_focus(stats: WindowStats, focus: Focus) -> Floats:
    """`table` for one focus."""
    if (place := column(stats, focus)) is None:
        return np.full((len(stats.slices), len(RATES), 3), np.nan)
    return table(stats)[:, place]


def rows(stats: WindowStats, focus: Focus, wanted: Any = slice(None)) -> list[dict[str, Any]]:
    """Slices as the report would give them, with the cases behind each."""
    pairs = stats.pairs
    place = column(stats, focus)
    support = stats.counted.support[:, place - 1] if place else pairs * (focus is None)
    result = []
    for figures, own, total in zip(
        for_focus(stats, focus)[wanted], support[wanted], pairs[wanted], strict=True
    ):
        row: dict[str, Any] = {"support": int(own), "pairs": int(total)}
        for name, (value, *ends) in zip(RATES, map(json_list, figures), strict=True):
            row |= {name: value, f"{name}_interval": None if ends[0] is None else ends}
        result.append(row)
    return result


def chart(x: list[Any], figures: Floats, axis: str) -> dict[str, Any]:
    """The chart over time, from `for_focus` at each point. `axis` is `time` or `row`."""
    lines = {
        name: dict(zip(("value", "low", "high"), map(json_list, figures[:, index].T), strict=True))
        for index, name in enumerate(RATES)
    }
    return {"axis": axis, "x": x, **lines}
