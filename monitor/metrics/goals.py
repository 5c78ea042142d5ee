"""The parameters of threshold advice, read from flags or a query."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from monitor.core.errors import InputError, quoted

_RANGES = {
    "beta": (0.001, 1000),
    "required_recall": (0, 1),
    "required_precision": (0, 1),
    "false_positive_cost": (0, 1e15),
    "false_negative_cost": (0, 1e15),
}


@dataclass(frozen=True)
class Goals:
    """The recall, precision and costs that the advised thresholds should meet."""

    beta: float | None = None
    """How many times as much recall weighs as precision. By default, the model's `beta`."""
    required_recall: float = 0.9
    required_precision: float = 0.9
    false_positive_cost: float = 1.0
    false_negative_cost: float = 1.0
    for_class: str | None = None
    """The class whose thresholds, curves and advice are given. By default, the positive one."""

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if (name, value) != ("beta", None) and not (
                isinstance(value, Real) and low <= float(value) <= high
            ):
                raise InputError(f"{name} must be from {low:g} to {high:g}, not {quoted(value)}")

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> "Goals":
        """Read query parameters or flags. Other names, and values of None, are ignored."""
        numbers = {name: _number(given[name]) for name in _RANGES if given.get(name) is not None}
        return cls(**numbers, for_class=given.get("for_class"))


def _number(value: Any) -> Any:
    """The value as a float if it is a finite number, or else unchanged, for the error to quote."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        return value
    return number if math.isfinite(number) else value
