"""The recent past of every window, for the page's chart. Prometheus keeps the long record."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from monitor.metrics.window_stats import Floats
from monitor.snapshot import ModelSnapshot, Snapshot
from monitor.views import headline
from monitor.views.headline import Focus

SPAN = 24 * 3600.0
MAX_SAMPLES = 300
MAX_LINES = 3000
# Samples younger than about this many seconds are worth the same to keep.
_RECENT = 600.0

_Line = tuple[str, str, str, Focus]


@dataclass(frozen=True)
class _Sample:
    time: float
    rows: Mapping[_Line, int]
    figures: NDArray[np.float32]


class RecentSamples:
    """A day of each window's precision, recall and F1. One thread may add while others read."""

    def __init__(self) -> None:
        self._samples: tuple[_Sample, ...] = ()

    def add(self, snapshot: Snapshot) -> None:
        """Take a sample, and make room for it among the older ones."""
        models = snapshot.models.values()
        windows = sum(len(model.live_versions) * len(model.config.windows) for model in models)
        rows: dict[_Line, int] = {}
        figures = []
        for model in models:
            followed = _followed(snapshot, model, MAX_LINES // windows)
            for version, window in product(model.live_versions, model.config.windows):
                stats = model.stats(version, window)
                places = {name: i for i, name in enumerate((None, *stats.classes.names))}
                figures.append(headline.table(stats)[0, [places[name] for name in followed]])
                for focus in followed:
                    rows[_line(model, version, window, focus)] = len(rows)
        kept = [sample for sample in self._samples if sample.time >= snapshot.time - SPAN]
        # The index would outweigh the figures if each sample had its own.
        index = kept[-1].rows if kept and kept[-1].rows == rows else rows
        kept.append(_Sample(snapshot.time, index, np.concatenate(figures, dtype=np.float32)))
        if len(kept) > MAX_SAMPLES:
            # The gap that a removal leaves counts for less the older it is.
            times = np.array([sample.time for sample in kept])
            loss = (times[2:] - times[:-2]) / (times[-1] - times[1:-1] + _RECENT)
            del kept[1 + int(loss.argmin())]
        self._samples = tuple(kept)

    def of(
        self, model: ModelSnapshot, version: str, window: str, focus: Focus
    ) -> tuple[list[float], Floats]:
        """The times of one line's samples before `model`'s own, and its figures at each."""
        line = _line(model, version, window, focus)
        found = [s for s in self._samples if line in s.rows and s.time < model.time]
        figures = np.array([sample.figures[sample.rows[line]] for sample in found], np.float64)
        return [s.time for s in found], figures.reshape(-1, len(headline.RATES), 3).round(6)


def _line(model: ModelSnapshot, version: str, window: str, focus: Focus) -> _Line:
    # A window that a reload has reshaped counts something else, so its line starts again.
    return model.name, version, f"{window} {model.config.windows[window].shape}", focus


def _followed(snapshot: Snapshot, model: ModelSnapshot, room: int) -> list[Focus]:
    """Every class if there is room, and else the positive one and those that rules name."""
    names = model.classes.names
    if len(names) < room:
        return [None, *names]
    rules = [
        rule for rule in snapshot.config.alerts if snapshot.config.model_of(rule) == model.name
    ]
    watched = {model.classes.positive, *(rule.named_class(model.config) for rule in rules)}
    return [None, *(name for name in names if name in watched)]
