"""Estimates of the healthy failure rate and the design effect, learned while no alert fires.

The design effect is the factor by which clustering of failures inflates the variance of a failure
rate, compared with independent trials. Both estimates are updated once for each block of trials.
"""

import math

import numpy as np
from msgspec import Struct

from monitor.alerts.detectors.mixture import BLOCK
from monitor.alerts.detectors.usual_range import PERIOD, UsualRange, provisional
from monitor.metrics.margins import Floats

# The design effect's excess over 1 is multiplied by this. Both of its estimates miss clusters that
# cross the edge of a block, and clusters have heavier tails than their variance shows.
_MARGIN = 1.1
# How many sums `_terms` returns.
_TERMS = 7


class BlockStats(Struct):
    """What a detector has learned from complete blocks of trials. It is stored with the detector.

    A block is `BLOCK` single trials, or consecutive buckets that hold at least as many.
    """

    sums: list[float] = []
    """The running sums that `_terms` lists and then, with weights, weighted failures and trials."""
    baseline: float = math.nan
    """The healthy failure rate."""
    previous: tuple[float, float] = (0, 0)
    """The last block's failures and trials."""
    partial: tuple[float, ...] = (0, 0, 0)
    """The incomplete block, laid out as one column of `BaselineEstimator`'s `blocks`."""
    usual_range: UsualRange = UsualRange()

    @property
    def totals(self) -> tuple[float, float]:
        """All the failures and trials so far, weighted if the trials have weights."""
        failures, trials, *_ = self.sums[_TERMS:] or self.sums or (0, 0)
        return failures, trials

    @property
    def design_effect(self) -> float:
        """How many clustered trials carry the information of one independent trial."""
        return float(_design_effect(np.array(self.sums))) if self.sums else 1.0


def _terms(failures: Floats, trials: Floats, repeats: Floats, ordered: bool) -> list[Floats]:
    """What each block adds to the seven running sums, in the order `_design_effect` reads them.

    `failures` and `trials` begin with one earlier block, which is there only to be compared with.
    In the formulas a block has m failures in n trials, and the block before it m0 in n0.
    """
    m0, n0, m, n = failures[:-1], trials[:-1], failures[1:], trials[1:]
    pooled_rate, has_previous = (m0 + m) / (n0 + n), n0 > 0
    return [
        m,
        n,
        # The scaled squared difference between the failure rates of the block and the one before,
        # its expected value for independent trials, and the number of such comparisons.
        (m * n0 - m0 * n) ** 2 / np.maximum(n0 * n * (n0 + n), 1),
        pooled_rate * (1 - pooled_rate) * has_previous,
        has_previous.astype(np.float64),
        # How many more failures follow a failure than chance would give, and the most that this
        # excess could be. Their ratio estimates the lag-1 autocorrelation.
        (repeats - m * (m - 1) / (BLOCK - 1)) * ordered,
        m * (n - m) / n * ordered,
    ]


def _design_effect(sums: Floats) -> Floats:
    """The larger of two estimates of the design effect. Each counts only if significantly above 1.

    One comes from the differences between neighbouring blocks. It detects clusters of any shape,
    but only after thousands of trials. The other comes from the autocorrelation of consecutive
    trials, which detects runs of failures within the first hundred.
    """
    _, trials, differences, expected, comparisons, excess, max_excess = sums[:_TERMS]
    with np.errstate(divide="ignore", invalid="ignore"):
        by_blocks = differences / expected
        by_blocks = np.where(by_blocks > 1 + 4 * np.sqrt(3 / comparisons), by_blocks, 1)
        correlation = np.minimum(excess / max_excess, 0.9)
        correlation = np.where(correlation > 3.5 / np.sqrt(trials), correlation, 0)
    estimate = np.maximum(by_blocks, (1 + correlation) / (1 - correlation))
    return np.asarray(1 + _MARGIN * (estimate - 1))


class BaselineEstimator:
    """The baseline and the design effect at the start of each new block, assuming no alarm.

    Each estimate uses only earlier blocks, so a fall does not move the estimates that it is tested
    against. The baseline is learned only if `learns_baseline`.

    `blocks` has a column for each new block, and rows of failures, trials and repeats. A repeat is
    a failure that directly follows a failure, so that row is used only if the trials are `ordered`.
    Weighted trials add the two rows that `weighting.effective` returns.
    """

    def __init__(
        self, stats: BlockStats, blocks: Floats, ordered: bool, learns_baseline: bool
    ) -> None:
        # The last stored block goes in front, and the incomplete one joins the first new block.
        self._blocks = blocks = np.column_stack([np.zeros(len(blocks)), blocks])
        blocks[:2, 0] = stats.previous
        blocks[: len(stats.partial), 1] += stats.partial
        terms = np.array([*_terms(blocks[0], blocks[1], blocks[2, 1:], ordered), *blocks[3:, 1:]])
        self._sums = sums = np.column_stack([stats.sums or np.zeros(len(terms)), terms]).cumsum(1)
        effects = _design_effect(sums)
        self.design_effects, self.baselines = effects[:-1], np.full(len(effects), stats.baseline)
        self._ranges = {0: stats.usual_range}
        usual, totals = stats.usual_range, sums[_TERMS:] if len(sums) > _TERMS else sums[:2]
        # The baseline moves only when the total of trials passes a multiple of `PERIOD`.
        ends_period = np.diff(totals[1] // PERIOD) * learns_baseline
        for block in (np.flatnonzero(ends_period) + 1).tolist():
            failures, trials = totals[:, block].tolist()
            self._ranges[block] = usual = usual.after(failures, trials)
            if usual.first is None:
                # It only ever tightens, so that an early fall does not become the baseline.
                early = provisional(failures, trials, effects[block])
                self.baselines[block:] = np.fmin(self.baselines[block], early)
            else:
                self.baselines[block:] = usual.baseline(effects[block])

    def before(self, block: int) -> BlockStats:
        """The statistics at the start of a block, with `previous` and `partial` left empty."""
        usual = self._ranges[max(start for start in self._ranges if start <= block)]
        sums, baseline = self._sums[:, block].tolist(), float(self.baselines[block])
        return BlockStats(sums, baseline, usual_range=usual)

    def after_all(self) -> BlockStats:
        """The statistics after all the blocks. An incomplete last block is kept as `partial`."""
        last = self._blocks[:, -1].tolist()
        complete = self._blocks.shape[1] - 1 - (last[1] < BLOCK)
        stats = self.before(complete)
        stats.previous = tuple(self._blocks[:2, complete].tolist())
        if last[1] < BLOCK:
            stats.partial = tuple(last)
        return stats
