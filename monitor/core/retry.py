"""Exponential backoff, for the client's batches and for notifications."""

import random
from typing import NamedTuple


class Backoff(NamedTuple):
    """Delays in seconds that double from `first` up to `longest`.

    Each is shortened by a random share of up to `jitter`. A server's Retry-After header is obeyed
    up to `longest_retry_after`.
    """

    first: float
    longest: float
    longest_retry_after: float
    jitter: float = 0.0

    def delay(self, failures: int, retry_after: str = "") -> float:
        """The wait after so many failures in a row, or the longer one that the server asks for."""
        seconds = min(self.first * 2.0 ** min(failures - 1, 64), self.longest)
        # Forked workers share the state of `random`, and would retry in step.
        seconds *= 1 - self.jitter * random.SystemRandom().random()
        asked = float(retry_after) if retry_after.isdecimal() else 0.0
        return max(seconds, min(asked, self.longest_retry_after))
