"""The difference between two versions' figures, and its error by a delete-a-block jackknife."""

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

# The anytime boundary is narrowest after about 50 steps, and a step is this many cases.
_TUNED_STEPS, _CASES_A_STEP = 50, 50
# Sampling noise dilutes the correlation of neighbouring blocks, so runs last longer than it says.
_LIKENESS_ALLOWANCE, _MAX_LIKENESS = 1.5, 0.95
# A short comparison may hold only a run or two of errors, and then cannot show that there are runs.
# Its variance is doubled at this many buckets, and more before. `benchmarks/bench_compare.py`
# measures what this and the allowance above buy in false verdicts, and cost in power.
_BUCKETS_TO_SEE_RUNS = 35


class Difference(NamedTuple):
    """Candidate minus baseline. Arrays have an entry for each slice."""

    value: Floats
    error: Floats
    """The standard error. It is NaN where there are too few cases or blocks."""
    blocks: Floats
    """The blocks that hold cases."""
    likeness: Floats
    """The correlation of neighbouring blocks. Blocks that are alike are worth fewer."""
    cases: Floats
    """Those of the version that has fewer."""
    unseen: Floats | float = 0.0
    """The part of the variance that allows for disagreements which have not yet occurred."""

    def fixed_radius(self, alpha: float) -> Floats:
        """Half the width of an interval that is read once, as a file's is."""
        from scipy.special import stdtrit

        alike = self.likeness > 1.645 / np.sqrt(self.blocks.clip(1))  # beyond chance
        effect = np.where(alike, _run_effect(self.likeness), 1)
        # A step in the difference makes blocks alike too. With one degree of freedom left, a file
        # on which one version wins every block would stay undecided.
        free = (self.blocks / effect - 1).clip(4)
        return np.asarray(-stdtrit(free, alpha / 2) * self.error * np.sqrt(effect))

    def anytime_radius(self, alpha: float, buckets: int) -> Floats:
        """Half the width of an interval that holds however often it is read.

        `buckets` is how many of history's buckets the blocks were made from.

        >>> def radius(buckets):
        ...     blocks = np.array(min(buckets, 50))
        ...     difference = Difference(0, error=1, blocks=blocks, likeness=0 * blocks, cases=0)
        ...     return round(float(difference.anytime_radius(0.05, buckets)), 1)
        >>> radius(10), radius(20), radius(50), radius(1000)
        (18.1, 7.3, 3.9, 3.2)
        """
        from scipy.special import ndtr, stdtrit

        # The boundary of a normal mixture. Blocks grow longer, so its clock goes by cases.
        rho_squared = (np.log(1 - 2 * np.log(alpha)) - 2 * np.log(alpha)) / _TUNED_STEPS
        clock = np.maximum(self.blocks, self.cases / _CASES_A_STEP).clip(1) * rho_squared
        tail = ndtr(-np.sqrt(2 * (clock + 1) / clock * np.log(np.sqrt(clock + 1) / alpha)))
        # Someone who reads at every block would catch the one at which a test for runs is passed by
        # chance. So any likeness counts here, and not only that beyond chance.
        effect = _run_effect((self.likeness * _LIKENESS_ALLOWANCE).clip(0, _MAX_LIKENESS))
        free = (self.blocks / effect - 1).clip(1)
        unseen_runs = 1 + (_BUCKETS_TO_SEE_RUNS / max(buckets, 1)) ** 2
        variance = (self.error**2 - self.unseen) * unseen_runs + self.unseen
        return np.asarray(-stdtrit(free, tail) * np.sqrt(variance * effect))


def _run_effect(likeness: Floats) -> Floats:
    """How many times the variance of a mean grows when neighbouring values correlate so."""
    return ratio(1 + likeness, 1 - likeness)


def leaving_out(
    blocks: Sequence[Counts], like: WindowStats, measure: Measure, codes: Sequence[int]
) -> Figures:
    """Some slices' figures over all the blocks, and then without each one, a row for each."""
    whole = cells.total(blocks)
    return remainders([(whole, part) for part in (cells.EMPTY, *blocks)], like, measure, codes)


def difference(baseline: Figures, candidate: Figures) -> Difference:
    """From what `leaving_out` gives for each version."""
    values, count = candidate.value - baseline.value, len(baseline.value) - 1
    moves = values[1:] - values[1:].mean(axis=0)
    squares = (moves**2).sum(axis=0)
    blocks = np.minimum(
        *((own.cases[1:] != own.cases[0]).sum(axis=0) for own in (baseline, candidate))
    )
    cases = np.minimum(baseline.cases[0], candidate.cases[0])
    # Versions that have not yet differed might have: this allows for one case each way.
    unseen = ratio(2, np.minimum(baseline.trials[0], candidate.trials[0]) ** 2)
    likeness = np.nan_to_num(ratio((moves[1:] * moves[:-1]).sum(axis=0), squares + unseen))
    error = np.sqrt(squares * (count - 1) / count + unseen)
    enough = (blocks >= MIN_BLOCKS) & (cases >= MIN_CASES)
    return Difference(values[0], np.where(enough, error, np.nan), blocks, likeness, cases, unseen)
