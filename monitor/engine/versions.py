"""The windows of each of a model's versions, across changes of config."""

import logging
from collections.abc import Iterator, Mapping

from monitor.config.models import WindowConfig
from monitor.counts.cells import Counts
from monitor.counts.changes import Changes
from monitor.counts.last import LastWindow
from monitor.counts.timed import TimeWindow
from monitor.counts.windows import Contents, LifetimeWindow, Window
from monitor.engine.records import LIFETIME, StoredModel, WindowRecord

log = logging.getLogger("evalmon")


class Versions:
    """Each version's windows, by version code and then by name."""

    def __init__(
        self, model: str, specs: Mapping[str, WindowConfig], stored: StoredModel, now: float
    ) -> None:
        self._model, self._record = model, stored.record
        self.now = now if stored.clock is None else stored.clock
        self.windows: dict[int, dict[str, Window]] = {}
        self.dropped: set[str] = set()
        """The windows whose stored counts are no longer wanted."""
        self.configure(specs, now)
        for (version, name), shelves in stored.shelves.items():
            if name not in self.dropped:
                self._of(version)[name].restore(shelves)

    def configure(self, specs: Mapping[str, WindowConfig], now: float) -> None:
        """Keep the windows that are unchanged, and start the others empty."""
        self._specs, records = specs, self._record.windows
        for name in [n for n in records if n not in specs or specs[n].shape != records[n].shape]:
            fate = "has changed, so it starts empty" if name in specs else "is not in the config"
            log.warning("window %r of model %r %s: its counts are dropped", name, self._model, fate)
            del records[name]
            self.dropped.add(name)
            for windows in self.windows.values():
                windows.pop(name, None)
        marks = self._record.next_marks
        for name, spec in specs.items():
            records.setdefault(name, WindowRecord(spec.shape, dict(marks), now if marks else None))
        for windows in self.windows.values():
            self._fill(windows)

    def _of(self, version: int) -> dict[str, Window]:
        if version not in self.windows:
            self.windows[version] = self._fill({})
        return self.windows[version]

    def _fill(self, windows: dict[str, Window]) -> dict[str, Window]:
        windows.setdefault(LIFETIME, LifetimeWindow())
        for name, spec in self._specs.items():
            # A lifetime window that has been there from the start is the lifetime itself.
            is_lifetime = spec.lifetime and not self._record.windows[name].first_marks
            if name not in windows and not is_lifetime:
                windows[name] = _build(spec, self.now)
        return windows

    def apply(self, version: int, changes: Changes) -> None:
        """Count one version's changes in each of its windows."""
        for name, window in self._of(version).items():
            record = self._record.windows.get(name)
            window.apply(changes.since(record.first_marks) if record else changes)

    def advance(self, now: float) -> Iterator[tuple[int, str, Counts]]:
        """Move the clock, and give each bucket that this completes, with its version and window."""
        self.now = now
        for version, windows in self.windows.items():
            for name, window in windows.items():
                for bucket in window.advance(now):
                    yield version, name, bucket

    def contents(self, version: int | None) -> tuple[dict[str, Contents], Contents]:
        """A version's windows and its lifetime, empty if it has counted nothing."""
        windows = self.windows[version] if version in self.windows else self._fill({})
        held = {name: window.contents() for name, window in windows.items()}
        return {name: held.get(name, held[LIFETIME]) for name in self._specs}, held[LIFETIME]


def _build(spec: WindowConfig, now: float) -> Window:
    if spec.duration is not None:
        return TimeWindow(spec.duration, spec.bucket, spec.offset, spec.by == "outcome_time", now)
    return LifetimeWindow() if spec.last is None else LastWindow(spec.last)
