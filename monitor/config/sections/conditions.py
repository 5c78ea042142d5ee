"""When a rule fires, in words: for the page, saved reports and generated Prometheus alerts."""

import math
import shlex

import numpy as np

from monitor.config.sections.alerts import AlertConfig

_UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}


def condition(rule: AlertConfig) -> str:
    """A rule's condition, such as "recall is below 0.7"."""
    low, high = rule.limits
    if silence := rule.silence:
        span = "far longer than usual" if silence == "usual" else _duration(silence)
        return f"{rule.kind.replace('_', ' ')} for {span}"
    if rule.kind == "rejected":
        return f"the share of rows rejected over {_duration(rule.over)} is above {as_given(high)}"
    if rule.kind == "new_class":
        return "a class appears for the first time"
    figure = rule.catalog_metric.key
    if rule.kind == "shift":
        other = f"that of the window {rule.compared_with}"
        return f"{figure} is more than {as_given(high)} from {other}"
    if rule.worse_than:
        margin = f" by over {as_given(rule.margin)}" if rule.margin else ""
        return f"{figure} is worse than that of version {rule.worse_than}{margin}"
    if rule.detector:
        return f"{rule.detector} finds a fall in {figure}"
    if rule.falls_below:
        floor = "its baseline" if rule.falls_below == "baseline" else as_given(rule.falls_below)
        return f"{figure} falls below {floor}"
    sides = (("below", low), ("above", high))
    limits = (f"{side} {as_given(limit)}" for side, limit in sides if math.isfinite(limit))
    return f"{figure} is {' or '.join(limits)}"


def how_to_accept(rule: AlertConfig, model: str) -> str:
    """For a `baseline` rule, a sentence with the command that accepts a fall, after a space."""
    if rule.falls_below != "baseline":
        return ""
    command = shlex.join(["evalmon", "accept", "--model", model, "--alert", rule.name])
    return f" If this is the new normal, run `{command}`."


def as_given(limit: float) -> str:
    """A limit with all its digits, and no exponent."""
    return np.format_float_positional(limit, trim="-")


def _duration(seconds: float) -> str:
    unit = next((name for name, size in _UNITS.items() if seconds % size == 0), "second")
    number = seconds / _UNITS[unit]
    return f"{number:g} {unit}{'' if number == 1 else 's'}"
