"""Converts figures for JSON. An undefined figure is NaN in arrays, and None in JSON."""

import math
from typing import Any

from monitor.metrics.metric import Metric


def defined(value: float) -> float | None:
    """A number, or None for NaN."""
    return None if math.isnan(value) else float(value)


def json_list(array: Any) -> list[Any]:
    """An array's numbers, with None for NaN."""
    return [None if math.isnan(value) else value for value in array.tolist()]


def json_value(metric: Metric, value: float) -> float | None:
    """A metric's figure, which is an integer if the metric is a count."""
    return int(value) if metric.unit == "count" and not math.isnan(value) else defined(value)


def json_interval(low: float, high: float) -> list[float] | None:
    """An interval's two ends, if it has both."""
    return [float(low), float(high)] if math.isfinite(low + high) else None
