"""The floor of `falls_below: baseline`: the low end of the range that the metric usually has.

The work is in failure rates, so the result is the highest failure rate that is usual.
"""

import math

from msgspec import Struct

PERIOD = 500
"""The failure rate is sampled once in this many trials."""
# Until there have been this many trials, the baseline is provisional.
_FIRST_AFTER = 2000
# The baseline leaves out the latest periods, but never more than this many.
_MAX_LAG = 32
# How many standard deviations the range reaches above the mean failure rate.
_WIDTH = 3
# A provisional baseline is at least this far above the failure rate so far, because the first
# trials may all be from one good day.
_MIN_EARLY_MARGIN = 0.05
# By how many standard errors the variance must exceed that of sampling to count as real.
_SIGNIFICANCE = 2.5


class UsualRange(Struct, frozen=True):
    """The mean and spread of the failure rate over periods of about `PERIOD` trials.

    The spread is measured only from periods that were better than the mean of those before them. So
    neither a fall nor a slow decline widens the range. A good spell raises the metric's mean, but
    widens the range as well.
    """

    history: tuple[tuple[float, float, float], ...] = ()
    """As of each of the latest periods: total failures, total trials, and the worst rate yet."""
    first: float | None = None
    """The failure rate of the first 2,000 trials."""
    comparisons: int = 0
    """How many periods have been compared with the mean before them."""
    squares: float = 0
    """The sum of the squared improvements on that mean, doubled since only one side counts."""
    expected: float = 0
    """The expected value of `squares` for independent trials of variance 1."""

    def after(self, failures: float, trials: float) -> "UsualRange":
        """The range after one more period. `failures` and `trials` are the totals, including it."""
        old_failures, old_trials, worst = self.history[-1] if self.history else (0, 0, 0)
        worst, first = max(worst, _rate(failures - old_failures, trials - old_trials)), self.first
        if first is None and trials >= _FIRST_AFTER:
            first = _rate(failures, trials)
        history = (*self.history[-_MAX_LAG:], (failures, trials, worst))
        if not old_trials:
            return UsualRange(history, first)
        squares = (
            self.squares
            + 2
            * max(0, old_failures / old_trials - (failures - old_failures) / (trials - old_trials))
            ** 2
        )
        expected = self.expected + 1 / old_trials + 1 / (trials - old_trials)
        return UsualRange(history, first, self.comparisons + 1, squares, expected)

    def baseline(self, design_effect: float) -> float:
        """The highest failure rate that is usual, or NaN before 2,000 trials."""
        if self.first is None:
            return math.nan
        # The latest periods are left out, as they may be the start of a fall that is not yet found.
        # Finding one takes longer when failures cluster, so the lag grows with the design effect.
        lagged = self.history[-1 - round(design_effect) :]
        failures, trials, worst = next(entry for entry in lagged if entry[1] >= _FIRST_AFTER)
        mean = _rate(failures, trials)
        if not self.comparisons:
            return mean
        variance = self.squares / self.comparisons
        sampling = mean * (1 - mean) * self.expected / self.comparisons
        # The detector allows for sampling error itself, so only the variance beyond that moves the
        # floor. Unless the design effect shows dependence, that excess must also be significant.
        chance = 1 + _SIGNIFICANCE * math.sqrt(5 / self.comparisons)
        allowed = sampling * (design_effect if design_effect > 1 else chance)
        if variance <= allowed and design_effect == 1:
            return mean
        spread = max(0, math.sqrt(variance) - math.sqrt(allowed))
        return max(self.first, min(mean + _WIDTH * spread, worst))


def provisional(failures: float, trials: float, design_effect: float) -> float:
    """A lenient baseline for the first 2,000 trials: the highest failure rate that they allow.

    It lets a rule find a large fall in a rare class or a small segment, which may need months to
    reach 2,000 trials.
    """
    rate = _rate(failures, trials)
    error = math.sqrt(rate * (1 - rate) * design_effect / trials)
    return min(rate + max(_WIDTH * error, _MIN_EARLY_MARGIN), (1 + rate) / 2)


def _rate(failures: float, trials: float) -> float:
    """A smoothed failure rate. At a rate of exactly 0, the first failure would raise an alarm."""
    return (failures + 0.5) / (trials + 1)
