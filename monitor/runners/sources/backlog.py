"""Whether a source is working through a backlog."""

from collections import deque
from collections.abc import Mapping
from typing import Any

Offsets = Mapping[Any, int]
"""A rising number for each of a source's parts, such as Kafka partitions."""
# A reader this far behind has a backlog. One that gains nothing on it for this long is stuck.
STALL_SECONDS = 60.0


class Backlog:
    """What was waiting at the start, after an outage, or once the reader had fallen behind.

    A source that is down or stuck is not catching up: its data really is missing.
    """

    def __init__(self, now: float) -> None:
        self._goals: Offsets | None = None
        self._left: int | None = None
        self._gained = now
        self._history: deque[tuple[float, Offsets]] = deque()

    def interrupt(self) -> None:
        """The source did not answer."""
        self._goals = None

    def update(self, positions: Offsets, ends: Offsets, now: float) -> None:
        """Take how far each part has been read, and where it ends."""

        def short_of(goals: Offsets) -> int:
            return sum(max(0, goal - positions.get(part, goal)) for part, goal in goals.items())

        self._history.append((now, ends))
        behind = False
        while self._history[0][0] <= now - STALL_SECONDS:
            behind = short_of(self._history.popleft()[1]) > 0
        if self._goals is None or (behind and not self._left):
            self._goals, self._left = ends, None
        left = short_of(self._goals)
        if self._left is None or left < self._left:
            self._gained = now
        self._left = left

    def catching_up(self, now: float) -> bool:
        """Whether recent records are unread only because older ones come first."""
        return self._left != 0 and now - self._gained < STALL_SECONDS
