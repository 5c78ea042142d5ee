"""The mixture Shiryaev-Roberts e-detector (Shin, Ramdas and Rinaldo), over many steps at once.

For each bet λ, m failures in n trials against a healthy failure rate q give

    R <- (R + n) * exp(λm) / (1 - q + q * exp(λ))^n

and the detector trips when the mean of R reaches its threshold. While the failure rate is at most
q, R grows by at most 1 a trial on average, which is what bounds false alarms.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.metrics.window_stats import Floats

BLOCK = 50
RISE = np.geomspace(0.1, 3.2, 8)[:, None]
FALL = -RISE
START = (-np.inf,) * len(RISE)


def in_blocks(values: NDArray[Any], skip: int = 0) -> Floats:
    """Steps in rows of `BLOCK`, after `skip` empty ones. An empty step changes nothing."""
    if len(values) + skip <= BLOCK or len(values) == 1:
        return values.astype(np.float64)[None]
    padded = np.zeros(-(-(skip + len(values)) // BLOCK) * BLOCK)
    padded[skip : skip + len(values)] = values
    return padded.reshape(-1, BLOCK)


def run(
    logs: Sequence[float],
    bets: Floats,
    failures: Floats,
    trials: Floats,
    healthy: Floats | float,
    threshold: float,
) -> tuple[int | None, list[float]]:
    """The flat index of the step that trips the detector, if any, and log R after the last step.

    `healthy` is one failure rate, or one for each row. The recursion unrolls to
    R_t = G_t * (R_0 + sum of n_s / G_(s-1)), where G is the running product of the factors. A row
    is too short for G to overflow, and from row to row the work is in logs.
    """
    cost = np.log1p(healthy * np.expm1(bets))
    growth = bets[..., None] * failures.cumsum(axis=1)
    growth -= cost[..., None] * trials.cumsum(axis=1)
    through = growth[..., -1].cumsum(axis=1)
    before = through - growth[..., -1]
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        np.exp(growth, out=growth)
        stakes = np.empty_like(growth)
        stakes[..., 0] = trials[:, 0]
        np.divide(trials[:, 1:], growth[..., :-1], out=stakes[..., 1:])
        stakes.cumsum(axis=2, out=stakes)
        terms = np.column_stack([logs, np.log(stakes[..., -1]) - before])
        sums = np.logaddexp.accumulate(terms, axis=1)
        stakes += np.exp(sums[:, :-1] + before)[..., None]
        total = np.einsum("bij,bij->ij", stakes, growth).ravel()
    tripped = np.flatnonzero(total >= threshold * len(bets))
    return int(tripped[0]) if len(tripped) else None, (sums[:, -1] + through[:, -1]).tolist()


def progress(logs: Sequence[float], threshold: float) -> float:
    """How near the detector is to tripping, on a log scale from 0 to 1."""
    mean = np.logaddexp.reduce(logs) - np.log(len(logs))
    return float(np.clip(mean / np.log(threshold), 0, 1))
