"""The mixture Shiryaev-Roberts e-detector (Shin, Ramdas and Rinaldo), over many steps at once.

For each log odds ratio λ, m failures in n trials against a healthy failure rate q give

    R <- (R + n) * exp(λm) / (1 - q + q * exp(λ))^n

and an alarm is raised when the mean of R reaches its threshold. While the failure rate is at most
q, R grows by at most 1 a trial on average, which is what bounds false alarms.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.metrics.margins import Floats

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
    log_r: Sequence[float],
    lambdas: Floats,
    failures: Floats,
    trials: Floats,
    healthy: Floats | float,
    threshold: float,
) -> tuple[int | None, list[float]]:
    """The flat index of the first step that raises an alarm, if any, and log R after the last step.

    `healthy` is one failure rate, a column of them, or one for each step. The recursion unrolls to
    R_t = G_t * (R_0 + sum of n_s / G_(s-1)), where G is the running product of the factors. A row
    is too short for G to overflow, and from row to row the work is in logarithms.
    """
    log_mgf = np.log1p(healthy * np.expm1(lambdas)[..., None])
    growth = lambdas[..., None] * failures.cumsum(axis=1)
    by_step = log_mgf.shape[2] > 1
    growth -= (log_mgf * trials).cumsum(axis=2) if by_step else log_mgf * trials.cumsum(axis=1)
    through = growth[..., -1].cumsum(axis=1)
    before = through - growth[..., -1]
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        np.exp(growth, out=growth)
        starts = np.empty_like(growth)
        starts[..., 0] = trials[:, 0]
        np.divide(trials[:, 1:], growth[..., :-1], out=starts[..., 1:])
        starts.cumsum(axis=2, out=starts)
        terms = np.column_stack([log_r, np.log(starts[..., -1]) - before])
        sums = np.logaddexp.accumulate(terms, axis=1)
        starts += np.exp(sums[:, :-1] + before)[..., None]
        total = np.einsum("bij,bij->ij", starts, growth).ravel()
    alarms = np.flatnonzero(total >= threshold * len(lambdas))
    return int(alarms[0]) if len(alarms) else None, (sums[:, -1] + through[:, -1]).tolist()


def progress(log_r: Sequence[float], threshold: float) -> float:
    """How near the detector is to an alarm, on a log scale from 0 to 1."""
    mean = np.logaddexp.reduce(log_r) - np.log(len(log_r))
    return float(np.clip(mean / np.log(threshold), 0, 1))
