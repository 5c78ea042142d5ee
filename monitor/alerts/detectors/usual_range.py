"""The floor of `falls_below: baseline`: the low end of the range that the metric usually has."""

import math

from msgspec import Struct

PERIOD = 500
_FIRST_AFTER = 2000
_MAX_LAG = 32
# In standard deviations: how far the range reaches, and what counts as more than chance.
_WIDTH, _SIGNIFICANCE = 3, 2.5


class UsualRange(Struct, frozen=True):
    """The level and spread of the failure rate over periods of about `PERIOD` trials.

    The spread is measured only by periods that were better than the mean before them. So a fall or
    a slow decline does not widen the range, and a good spell widens it as it raises the mean.
    """

    history: tuple[tuple[float, float, float], ...] = ()
    """After each of the latest periods: all failures, all trials, and the worst period's rate."""
    first: float | None = None
    """The failure rate of the first 2,000 trials."""
    comparisons: int = 0
    squares: float = 0
    """Twice the sum of the squared improvements on the mean."""
    expected: float = 0
    """The mean of `squares` for independent trials of variance 1."""

    def after(self, failures: float, trials: float) -> "UsualRange":
        """The range with one more period, which brought the totals to these."""
        m, n, worst = self.history[-1] if self.history else (0, 0, 0)
        worst, first = max(worst, _rate(failures - m, trials - n)), self.first
        if first is None and trials >= _FIRST_AFTER:
            first = _rate(failures, trials)
        history = (*self.history[-_MAX_LAG:], (failures, trials, worst))
        if not n:
            return UsualRange(history, first)
        squares = self.squares + 2 * max(0, m / n - (failures - m) / (trials - n)) ** 2
        expected = self.expected + 1 / n + 1 / (trials - n)
        return UsualRange(history, first, self.comparisons + 1, squares, expected)

    def baseline(self, design_effect: float) -> float:
        """The highest failure rate that is usual, or NaN before 2,000 trials."""
        if self.first is None:
            return math.nan
        # The latest periods may be the start of a fall, and clusters delay finding it.
        lagged = self.history[-1 - round(design_effect) :]
        failures, trials, worst = next(entry for entry in lagged if entry[1] >= _FIRST_AFTER)
        mean = _rate(failures, trials)
        if not self.comparisons:
            return mean
        variance = self.squares / self.comparisons
        sampling = mean * (1 - mean) * self.expected / self.comparisons
        # The detector allows for sampling error itself, so only the rest moves the floor. With no
        # other sign that trials are dependent, the rest must also be beyond chance.
        chance = 1 + _SIGNIFICANCE * math.sqrt(5 / self.comparisons)
        allowed = sampling * (design_effect if design_effect > 1 else chance)
        if variance <= allowed and design_effect == 1:
            return mean
        spread = max(0, math.sqrt(variance) - math.sqrt(allowed))
        return max(self.first, min(mean + _WIDTH * spread, worst))


def _rate(failures: float, trials: float) -> float:
    """Half a failure is added, or a start with none would make the first one an alarm."""
    return (failures + 0.5) / (trials + 1)
