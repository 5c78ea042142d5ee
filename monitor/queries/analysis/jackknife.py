"""The difference between two versions' figures, with its error from a delete-a-block jackknife.

Leaving out whole blocks of time allows for errors that come in runs, and for a hard day that both
versions share.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.counting.counts import cells
from monitor.counting.counts.cells import Counts
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis.contrast import MIN_CASES
from monitor.queries.analysis.measure import Figures, Measure
from monitor.queries.analysis.timeline import remainders
from monitor.queries.comparison.blocks import MIN_BLOCKS

# The anytime-valid boundary is tuned to be tightest after this many steps, of this many cases each.
_TUNED_STEPS, _CASES_A_STEP = 50, 50
# Sampling noise dilutes the measured correlation of neighbouring blocks, so runs of errors last
# longer than it suggests. It is multiplied by the allowance, up to the maximum.
_CORRELATION_ALLOWANCE, _MAX_CORRELATION = 1.5, 0.95
# A short comparison may hold only a run or two of errors, and then cannot show that there are runs.
# So its variance is doubled at this many buckets, and raised more with fewer.
# `benchmarks/bench_compare.py` measures how many false verdicts this and the allowance above
# prevent, and how much power they cost.
_BUCKETS_TO_SEE_RUNS = 35


class Difference(NamedTuple):
    """The candidate's figure minus the baseline's. Arrays have an entry for each slice."""

    value: Floats
    error: Floats
    """The standard error. It is NaN where there are too few cases or blocks."""
    blocks: Floats
    """The number of blocks that hold cases."""
    autocorrelation: Floats
    """The correlation of neighbouring blocks. Correlated blocks count as fewer independent ones."""
    cases: Floats
    """The number of cases of the version that has fewer."""
    unseen_variance: Floats | float = 0.0
    """The part of the variance that allows for disagreements which have not yet occurred."""

    def fixed_radius(self, alpha: float) -> Floats:
        """Half the width of a confidence interval that is read only once, as for a file."""
        from scipy.special import stdtrit

        is_significant = self.autocorrelation > 1.645 / np.sqrt(self.blocks.clip(1))
        effect = np.where(is_significant, _variance_inflation(self.autocorrelation), 1)
        # A step change in the difference also makes blocks correlate. If that left one degree of
        # freedom, a file on which one version wins every block would stay undecided.
        freedom = (self.blocks / effect - 1).clip(4)
        return np.asarray(-stdtrit(freedom, alpha / 2) * self.error * np.sqrt(effect))

    def anytime_radius(self, alpha: float, buckets: int) -> Floats:
        """Half the width of a confidence sequence: an interval valid however often it is read.

        `buckets` is how many of history's buckets the blocks were made from.

        >>> def radius(buckets):
        ...     blocks = np.array(min(buckets, 50))
        ...     difference = Difference(0, 1, blocks, autocorrelation=0 * blocks, cases=0)
        ...     return round(float(difference.anytime_radius(0.05, buckets)), 1)
        >>> radius(10), radius(20), radius(50), radius(1000)
        (18.1, 7.3, 3.9, 3.2)
        """
        from scipy.special import ndtr, stdtrit

        # This is the normal-mixture boundary. The number of blocks stops growing as data comes in,
        # so the boundary's time is also measured in cases.
        rho_squared = (np.log(1 - 2 * np.log(alpha)) - 2 * np.log(alpha)) / _TUNED_STEPS
        clock = np.maximum(self.blocks, self.cases / _CASES_A_STEP).clip(1) * rho_squared
        tail = ndtr(-np.sqrt(2 * (clock + 1) / clock * np.log(np.sqrt(clock + 1) / alpha)))
        # Someone who reads after every block would catch a moment at which the correlation happens
        # not to be significant. So here any positive correlation counts.
        effect = _variance_inflation(
            (self.autocorrelation * _CORRELATION_ALLOWANCE).clip(0, _MAX_CORRELATION)
        )
        freedom = (self.blocks / effect - 1).clip(1)
        unseen_runs = 1 + (_BUCKETS_TO_SEE_RUNS / max(buckets, 1)) ** 2
        variance = (self.error**2 - self.unseen_variance) * unseen_runs + self.unseen_variance
        return np.asarray(-stdtrit(freedom, tail) * np.sqrt(variance * effect))


def _variance_inflation(autocorrelation: Floats) -> Floats:
    """The factor by which lag-1 autocorrelation multiplies the variance of a mean."""
    return ratio(1 + autocorrelation, 1 - autocorrelation)


def leaving_out(
    blocks: Sequence[Counts], template_stats: WindowStats, measure: Measure, codes: Sequence[int]
) -> Figures:
    """The figures of the slices in `codes`: first over all the blocks, then without each in turn.

    The result has a row for each of those. `template_stats` gives the classes and adjustments.
    """
    whole = cells.total(blocks)
    return remainders(
        [(whole, part) for part in (cells.EMPTY, *blocks)], template_stats, measure, codes
    )


def difference(baseline: Figures, candidate: Figures) -> Difference:
    """The difference and its jackknife error, from the result of `leaving_out` for each version."""
    values, count = candidate.value - baseline.value, len(baseline.value) - 1
    deviations = values[1:] - values[1:].mean(axis=0)
    squares = (deviations**2).sum(axis=0)
    blocks = np.minimum(
        *((version.cases[1:] != version.cases[0]).sum(axis=0) for version in (baseline, candidate))
    )
    cases = np.minimum(baseline.cases[0], candidate.cases[0])
    # Two versions that have agreed on every case would have no error at all. This allows for one
    # disagreement in each direction.
    unseen_variance = ratio(2, np.minimum(baseline.trials[0], candidate.trials[0]) ** 2)
    autocorrelation = np.nan_to_num(
        ratio((deviations[1:] * deviations[:-1]).sum(axis=0), squares + unseen_variance)
    )
    error = np.sqrt(squares * (count - 1) / count + unseen_variance)
    enough = (blocks >= MIN_BLOCKS) & (cases >= MIN_CASES)
    return Difference(
        values[0], np.where(enough, error, np.nan), blocks, autocorrelation, cases, unseen_variance
    )
