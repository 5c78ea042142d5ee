"""Estimates of the healthy failure rate and the design effect, from trials while not firing."""

import math

import numpy as np
from msgspec import Struct

from monitor.alerts.detectors.mixture import BLOCK
from monitor.alerts.detectors.usual_range import PERIOD, UsualRange
from monitor.metrics.margins import Floats

# Both estimates miss what crosses the edge of a block, and clusters have heavier tails than
# their variance shows.
_MARGIN = 1.1
_TERMS = 7


class BlockStats(Struct):
    """Sums over complete blocks. A block is `BLOCK` trials, or whole buckets with as many."""

    sums: list[float] = []
    """See `_terms`. With weights, two more: the failures and trials at their true ratio."""
    baseline: float = math.nan
    """The healthy failure rate."""
    previous: tuple[float, float] = (0, 0)
    """The last block's failures and trials."""
    partial: tuple[float, ...] = (0, 0, 0)
    """The block being filled, as a column of `BaselineEstimator`'s `blocks`."""
    usual_range: UsualRange = UsualRange()

    @property
    def totals(self) -> tuple[float, float]:
        """Failures and trials, at their true ratio."""
        failures, trials, *_ = self.sums[_TERMS:] or self.sums or (0, 0)
        return failures, trials

    @property
    def design_effect(self) -> float:
        """How many clustered trials carry the information of one independent trial."""
        return float(_design_effect(np.array(self.sums))) if self.sums else 1.0


def _terms(m: Floats, n: Floats, repeats: Floats, ordered: bool) -> list[Floats]:
    """What each block but the first adds to the sums. Each has m failures in n trials."""
    m0, n0, m, n = m[:-1], n[:-1], m[1:], n[1:]
    pooled, compared = (m0 + m) / (n0 + n), n0 > 0
    return [
        m,
        n,
        # The squared difference of two blocks' rates, and its mean for independent trials.
        (m * n0 - m0 * n) ** 2 / np.maximum(n0 * n * (n0 + n), 1),
        pooled * (1 - pooled) * compared,
        compared.astype(np.float64),
        # Failures that follow a failure, beyond chance, and the most that this could be.
        (repeats - m * (m - 1) / (BLOCK - 1)) * ordered,
        m * (n - m) / n * ordered,
    ]


def _design_effect(sums: Floats) -> Floats:
    """The larger of two estimates, each once it is too far above 1 for chance. Otherwise 1.

    Blocks show clusters of any shape, but only after thousands of trials. Runs of failures show
    within the first hundred.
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
    """The baseline and design effect at the start of each new block, if nothing fires.

    Each uses only earlier blocks, so a fall does not move the estimates that it is tested by.
    `blocks` has rows of failures, trials and repeats, which mean something only if `ordered`.
    Weighted trials add two rows, from `weighting.effective`. The baseline is learned if `ranged`.
    """

    def __init__(self, stats: BlockStats, blocks: Floats, ordered: bool, ranged: bool) -> None:
        self._blocks = blocks = np.column_stack([np.zeros(len(blocks)), blocks])
        blocks[:2, 0] = stats.previous
        blocks[: len(stats.partial), 1] += stats.partial
        terms = np.array([*_terms(blocks[0], blocks[1], blocks[2, 1:], ordered), *blocks[3:, 1:]])
        self._sums = sums = np.column_stack([stats.sums or np.zeros(len(terms)), terms]).cumsum(1)
        effects = _design_effect(sums)
        self.design_effects, self.baselines = effects[:-1], np.full(len(effects), stats.baseline)
        self._ranges = {0: stats.usual_range}
        usual, totals = stats.usual_range, sums[_TERMS:] if len(sums) > _TERMS else sums[:2]
        for block in (np.flatnonzero(np.diff(totals[1] // PERIOD) * ranged) + 1).tolist():
            self._ranges[block] = usual = usual.after(*totals[:, block].tolist())
            self.baselines[block:] = usual.baseline(effects[block])

    def before(self, block: int) -> BlockStats:
        """The statistics as a block begins, without a previous or partial block."""
        usual = self._ranges[max(start for start in self._ranges if start <= block)]
        sums, baseline = self._sums[:, block].tolist(), float(self.baselines[block])
        return BlockStats(sums, baseline, usual_range=usual)

    def after_all(self) -> BlockStats:
        """The statistics after every block. The last may be incomplete."""
        last = self._blocks[:, -1].tolist()
        complete = self._blocks.shape[1] - 1 - (last[1] < BLOCK)
        stats = self.before(complete)
        stats.previous = tuple(self._blocks[:2, complete].tolist())
        if last[1] < BLOCK:
            stats.partial = tuple(last)
        return stats
