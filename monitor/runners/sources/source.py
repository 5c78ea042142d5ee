"""What the service needs of anything that it polls for events."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from monitor.config.schema import Config
from monitor.core.storage.rocks import Database
from monitor.engine.durable import DurableEngine
from monitor.output.prometheus.series import Series

log = logging.getLogger("evalmon")
Apply = Callable[[DurableEngine, float], None]
_QUIET_SECONDS = 60


class Health(NamedTuple):
    """A source's condition. The default is that of one that has only just started."""

    up: bool = False
    catching_up: bool = True
    """Whether recent events are unread only because older ones come first."""
    lag: Mapping[Any, float] = {}
    """How much is unread in each of the source's parts, such as Kafka partitions."""


class SourceBatch(NamedTuple):
    """The events of one poll, decoded and ready to count."""

    position: Mapping[bytes, bytes | None]
    """Metadata to write with the counts, from which `restore` resumes after this batch."""
    apply: Apply
    """Count the events. It is called again if the write fails."""
    committed: Callable[[], None]
    """Called once they are on disk, to update metrics and report rejected events."""

    def write(self, state: DurableEngine, now: float) -> None:
        """Count the events and store the position, both in the state's next commit."""
        # A write that was reported as failed may have reached the disk all the same.
        if any(state.database.metadata(key) != value for key, value in self.position.items()):
            self.apply(state, now)
            state.database.set_metadata(self.position)


class Source(Protocol):
    """A stream of events that resumes from a stored position.

    `check_health` runs on a separate thread. Neither it nor `poll` raises for an outage.
    """

    health: Health

    def restore(self, database: Database) -> None:
        """Resume from the stored position, if there is one. Called once, before `poll`."""

    def poll(self, config: Config) -> SourceBatch | None:
        """The next events, after a short wait. The last batch may still be on its way to disk."""

    def check_health(self) -> None:
        """Replace `health`."""

    def export(self, series: Series) -> None:
        """Add to a scrape, from any thread."""

    def close(self) -> None:
        """Disconnect."""


class ErrorCounter:
    """Counts a source's errors, and logs each kind once a minute at most."""

    def __init__(self, kind: str, name: str) -> None:
        self._source, self.total = f"{kind} source {name!r}", 0
        self._logged: dict[object, float] = {}

    def add(self, kind: object, message: str) -> None:
        """Count one error."""
        self.total += 1
        if kind not in self._logged or time.monotonic() - self._logged[kind] > _QUIET_SECONDS:
            self._logged[kind] = time.monotonic()
            log.warning("%s: %s", self._source, message)
