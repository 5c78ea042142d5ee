"""Keeps a prediction from being two trials: with its assumed outcome, then with its real one."""

import numpy as np
from numpy.typing import NDArray

from monitor.alerts.detectors.trials import Steps

# A large credit would hide that many new failures.
_MAX_CREDIT = 100
Credit = tuple[int, int]
"""The successes and the failures that were withdrawn after the detector had taken them."""


def standing(steps: Steps, credit: Credit) -> tuple[NDArray[np.intp] | None, Credit]:
    """Which single trials are not withdrawn, by a step whose `trials` is -1. None is all.

    A detector cannot take back a trial. So a withdrawal cancels the latest one with the same result
    that is among these steps or, as a credit, the next one to come.

    >>> steps = Steps(np.array([1, 1, 0, 1]), np.array([1, -1, 1, -1]), np.zeros((4, 0)))
    >>> kept, credit = standing(steps, (0, 0))
    >>> kept.tolist(), credit
    ([2], (0, 1))
    """
    if not any(credit) and steps.trials.min(initial=1) > 0:
        return None, credit
    kept, left = np.zeros(len(steps), bool), list(credit)
    for result in (0, 1):
        if len(rows := np.flatnonzero(steps.failures == result)):
            net = steps.trials[rows].cumsum(dtype=np.int64) - credit[result]
            lasting = np.minimum.accumulate(net[::-1])[::-1].clip(min=0)
            kept[rows] = np.diff(lasting, prepend=0) > 0
            left[result] = int(np.clip(-net[-1], 0, _MAX_CREDIT))
    return np.flatnonzero(kept), (left[0], left[1])
