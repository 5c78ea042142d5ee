"""The time as the engine sees it, and what it does when the system's clock jumps."""

import logging
import math

log = logging.getLogger("evalmon")
MAX_STEP = 60.0
"""The system's clock is read far more often than this, so a longer step is a jump."""
_MIN_WAIT, _MAX_WAIT = 3600.0, 86400.0
UnconfirmedJump = tuple[float, float]
"""The size of a jump that is not yet confirmed, and the steady time at which it will be."""


class Clock:
    """A clock that trusts every reading, however far it jumps ahead. It never goes back.

    It has four times, which differ only in `SystemClock`:

    - `now` drives what can be undone: what windows show, and the alert rules.
    - `steady` is `now` without the jumps that are not yet confirmed.
    - `confirmed` is the earlier of the two. What cannot be undone, such as expiry, waits for it.
    - `latest` is the later of the two. Arrivals are stamped with it.

    So a clock that is wrong for a while destroys no data.
    """

    __slots__ = ("confirmed", "doubt", "jumps", "latest", "now", "steady")

    def __init__(self, now: float = -math.inf) -> None:
        self.now = self.steady = self.confirmed = self.latest = now
        self.doubt: UnconfirmedJump | None = None
        self.jumps = 0

    def resume(self, steady: float, doubt: UnconfirmedJump | None, now: float) -> None:
        """Continue after a restart, from the stored `steady` time and unconfirmed jump."""
        self.move(max(steady, now))

    def move(self, now: float) -> None:
        """Take a new reading of the time."""
        if now > self.now:
            self.now = self.steady = self.confirmed = self.latest = now


class SystemClock(Clock):
    """A clock that may be wrong for a while. `now` follows it, forwards and back.

    A jump is confirmed once it has lasted as long as its own size, but at least an hour and at most
    a day. Time in which evalmon was not running looks the same as a jump, and is treated as one.
    """

    __slots__ = ()

    def resume(self, steady: float, doubt: UnconfirmedJump | None, now: float) -> None:
        if math.isfinite(self.now):
            self.move(now)
            return
        self.now, self.steady, self.doubt = steady, steady, doubt
        if now - steady > MAX_STEP:
            log.info(
                "the data's clock is %.0f s behind the system's: expiry will lag by that much "
                "until the system's has run for %.0f s",
                now - steady,
                doubt[1] - steady if doubt else _time_to_confirm(now - steady),
            )
            self.now = now
        self.move(now)

    def move(self, now: float) -> None:
        step, self.now = now - self.now, now
        if abs(step) <= MAX_STEP:
            self.steady += step
        elif math.isinf(step):
            self.steady = now
        else:
            self.jumps += 1
            log.warning("the clock jumped %s by %.0f s", "ahead" if step > 0 else "back", abs(step))
        if self.doubt and self.steady >= self.doubt[1]:
            # Accept as much of the jump as still stands: the clock may have been partly put back.
            low, high = sorted((0.0, self.doubt[0]))
            self.steady += min(max(now - self.steady, low), high)
            self.doubt = None
        if abs(offset := now - self.steady) <= MAX_STEP:
            self.steady, self.doubt = now, None
        elif not self.doubt:
            self.doubt = offset, self.steady + _time_to_confirm(offset)
        self.confirmed, self.latest = min(now, self.steady), max(now, self.steady)


def _time_to_confirm(jump: float) -> float:
    return min(max(abs(jump), _MIN_WAIT), _MAX_WAIT)
