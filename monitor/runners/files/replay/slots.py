"""Evaluations by number. Slot s is at s times `evaluation_interval`, and sees all up to then."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from monitor.config.sections.windows import WindowConfig
from monitor.counting.counts.cells import Ints
from monitor.metrics.margins import Floats


@dataclass(frozen=True)
class Slots:
    """Finds slots with the engine's own rounding."""

    interval: float

    def of(self, times: Floats) -> Ints:
        """The first slot that sees each time."""
        return self._first(times, lambda now: now >= times)

    def of_buckets(self, times: Floats, spec: WindowConfig, later: int, span: float = 0) -> Ints:
        """For each time, when the window's end less `span` is `later` buckets past the time's."""
        number = np.floor(times / spec.bucket) + later
        about = number * spec.bucket + spec.offset + span
        return self._first(about, lambda now: (now - spec.offset - span) / spec.bucket >= number)

    def _first(self, about: Floats, holds: Callable[[Floats], np.ndarray]) -> Ints:
        slots = np.floor(about / self.interval).astype(np.int64) - 1
        for _ in range(3):
            slots += ~holds(slots.astype(np.float64) * self.interval)
        return slots


def after(slots: Ints, slot: int, skip: int = 0) -> float:
    """The first of some sorted slots after `slot`, leaving out `skip` of them."""
    index = int(slots.searchsorted(slot, "right")) + skip
    return int(slots[index]) if index < len(slots) else math.inf
