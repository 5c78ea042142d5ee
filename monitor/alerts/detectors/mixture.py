"""The mixture Shiryaev-Roberts e-detector (Shin, Ramdas and Rinaldo), over many steps at once.

For each log odds ratio λ, m failures in n trials against a healthy failure rate q give

    R <- (R + n) * exp(λm) / (1 - q + q * exp(λ))^n

and an alarm is raised when the mean of R reaches its threshold. While the failure rate is at most
q, R grows by at most 1 a trial on average, which is what bounds false alarms.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.metrics.margins import Floats

BLOCK = 50
"""Steps are laid out in rows of this many, which are also the blocks of `baseline.py`."""
RISE = np.geomspace(0.1, 3.2, 8)[:, None]
"""The log odds ratios λ that are mixed to test for a rise in the failure rate, as a column."""
FALL = -RISE
"""Those that test for a fall in the failure rate, which is a recovery."""
START = (-np.inf,) * len(RISE)
"""The value of log R for each λ before any trial."""


class RunResult(NamedTuple):
    """What a run of the detector over some steps found."""

    alarm: int | None
    """The flat index of the first step that raised an alarm, if any did."""
    log_r: list[float]
    """log R for each λ after the last step."""


def in_blocks(values: NDArray[Any], skip: int = 0) -> Floats:
    """Lay steps out in rows of `BLOCK`, after `skip` empty steps. An empty step changes nothing.

    Steps that fit in one row are returned as that row, without any padding.
    """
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
) -> RunResult:
    """Run the detector over steps that `in_blocks` has laid out, starting from `log_r`.

    `healthy` is one failure rate, a column with one for each row, or one for each step.

    The recursion unrolls to R_t = G_t * (R_0 + sum of n_s / G_(s-1)), where G is the running
    product of the likelihood ratios. A row is too short for G to overflow, so within a row the
    products are taken directly. From one row to the next they are carried in logarithms.
    """
    # The axes are λ, row and step. `growth` is first log G within each row, and then G.
    log_mgf = np.log1p(healthy * np.expm1(lambdas)[..., None])
    growth = lambdas[..., None] * failures.cumsum(axis=1)
    null_varies_by_step = log_mgf.shape[2] > 1
    growth -= (
        (log_mgf * trials).cumsum(axis=2)
        if null_varies_by_step
        else log_mgf * trials.cumsum(axis=1)
    )
    log_growth_after = growth[..., -1].cumsum(axis=1)
    log_growth_before = log_growth_after - growth[..., -1]
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        np.exp(growth, out=growth)
        # The bracket of the formula: the steps of each row first, and then all earlier rows.
        brackets = np.empty_like(growth)
        brackets[..., 0] = trials[:, 0]
        np.divide(trials[:, 1:], growth[..., :-1], out=brackets[..., 1:])
        brackets.cumsum(axis=2, out=brackets)
        terms = np.column_stack([log_r, np.log(brackets[..., -1]) - log_growth_before])
        log_carried = np.logaddexp.accumulate(terms, axis=1)
        brackets += np.exp(log_carried[:, :-1] + log_growth_before)[..., None]
        sum_of_r = np.einsum("bij,bij->ij", brackets, growth).ravel()
    alarms = np.flatnonzero(sum_of_r >= threshold * len(lambdas))
    final_log_r = log_carried[:, -1] + log_growth_after[:, -1]
    return RunResult(int(alarms[0]) if len(alarms) else None, final_log_r.tolist())


def progress(log_r: Sequence[float], threshold: float) -> float:
    """How near the detector is to an alarm, on a log scale from 0 to 1."""
    mean = np.logaddexp.reduce(log_r) - np.log(len(log_r))
    return float(np.clip(mean / np.log(threshold), 0, 1))
