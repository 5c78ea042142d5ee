"""A replay's evaluations, by number.

Slot `s` is the evaluation at `s` times `evaluation_interval`. It sees every row up to that time.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from monitor.config.sections.windows import WindowConfig
from monitor.counting.counts.cells import Ints
from monitor.metrics.margins import Floats


@dataclass(frozen=True)
class Slots:
    """Finds the slots of times, with the same floating-point rounding as the engine."""

    interval: float

    def of(self, times: Floats) -> Ints:
        """The first slot that sees each time."""
        return self._first(times, lambda now: now >= times)

    def entering(self, times: Floats, spec: WindowConfig) -> Ints:
        """The first slot in which a window's end has reached the bucket of each time."""
        return self._edge_reaches(np.floor(times / spec.bucket), spec, 0)

    def maturing(self, times: Floats, spec: WindowConfig) -> Ints:
        """The first slot in which a window's end has passed the whole bucket of each time."""
        return self._edge_reaches(np.floor(times / spec.bucket) + 1, spec, 0)

    def leaving(self, times: Floats, spec: WindowConfig) -> Ints:
        """The first slot in which a window's start has passed the whole bucket of each time."""
        return self._edge_reaches(np.floor(times / spec.bucket) + 1, spec, spec.duration or 0)

    def _edge_reaches(self, buckets: Floats, spec: WindowConfig, lag: float) -> Ints:
        """When an edge that is `lag` seconds behind a window's end reaches each bucket's start."""
        about = buckets * spec.bucket + spec.offset + lag
        return self._first(about, lambda now: (now - spec.offset - lag) / spec.bucket >= buckets)

    def _first(self, about: Floats, holds: Callable[[Floats], np.ndarray]) -> Ints:
        """The first slot at whose time `holds` is true, given roughly when that is."""
        slots = np.floor(about / self.interval).astype(np.int64) - 1
        for _ in range(3):
            slots += ~holds(slots.astype(np.float64) * self.interval)
        return slots


def after(slots: Ints, slot: int, skip: int = 0) -> float:
    """The next of some sorted slots after `slot`, past `skip` of them. Infinity if none is."""
    index = int(slots.searchsorted(slot, "right")) + skip
    return int(slots[index]) if index < len(slots) else math.inf
