"""Whether a source is working through a backlog."""

from collections import deque
from collections.abc import Mapping
from typing import Any

Offsets = Mapping[Any, int]
"""A rising number for each of a source's parts, such as Kafka partitions."""
# A reader this far behind has a backlog. One that gains nothing on it for this long is stuck.
STALL_SECONDS = 60.0


class Backlog:
    """Tracks the records that were waiting at the start, after an outage, or after falling behind.

    The source is catching up until it has read those. One that is down or stuck is not catching up:
    its data really is missing.
    """

    def __init__(self, now: float) -> None:
        self._target_offsets: Offsets | None = None
        self._unread: int | None = None
        self._progressed_at = now
        self._history: deque[tuple[float, Offsets]] = deque()

    def interrupt(self) -> None:
        """Note that the source did not answer, so that a new backlog starts when it does."""
        self._target_offsets = None

    def update(self, positions: Offsets, ends: Offsets, now: float) -> None:
        """Note how far each part has been read, and where it ends."""

        def short_of(goals: Offsets) -> int:
            return sum(max(0, goal - positions.get(part, goal)) for part, goal in goals.items())

        self._history.append((now, ends))
        behind = False
        while self._history[0][0] <= now - STALL_SECONDS:
            behind = short_of(self._history.popleft()[1]) > 0
        if self._target_offsets is None or (behind and not self._unread):
            self._target_offsets, self._unread = ends, None
        unread = short_of(self._target_offsets)
        if self._unread is None or unread < self._unread:
            self._progressed_at = now
        self._unread = unread

    def catching_up(self, now: float) -> bool:
        """Whether recent records are unread only because older ones come first."""
        return self._unread != 0 and now - self._progressed_at < STALL_SECONDS
