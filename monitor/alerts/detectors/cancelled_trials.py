"""Keeps one prediction from counting as two trials when its assumed outcome is replaced.

A model may assume an outcome for a prediction that has had none. If the real outcome comes after
all, the assumed trial is withdrawn and the real one is added.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.alerts.detectors.trials import Steps

# The credit is capped, because each unit of it hides one new trial, which may be a failure.
_MAX_CREDIT = 100
Credit = tuple[int, int]
"""How many successes and failures were withdrawn after the detector had already counted them."""


def not_withdrawn(steps: Steps, credit: Credit) -> tuple[NDArray[np.intp] | None, Credit]:
    """The indices of the single trials that still count, or None for all, and the new credit.

    A step whose `trials` is -1 is a withdrawal. A detector cannot take back a trial that it has
    counted, so a withdrawal cancels the latest earlier trial with the same result among these
    steps. If there is none, it becomes a credit, which cancels the next such trial to come.

    >>> steps = Steps(np.array([1, 1, 0, 1]), np.array([1, -1, 1, -1]), np.zeros((4, 0)))
    >>> kept, credit = not_withdrawn(steps, (0, 0))
    >>> kept.tolist(), credit
    ([2], (0, 1))
    """
    if not any(credit) and steps.trials.min(initial=1) > 0:
        return None, credit
    kept, new_credit = np.zeros(len(steps), bool), list(credit)
    for failed in (0, 1):
        if len(rows := np.flatnonzero(steps.failures == failed)):
            net = steps.trials[rows].cumsum(dtype=np.int64) - credit[failed]
            # A trial stays if the running count never again drops below what it brought it to.
            lowest_ahead = np.minimum.accumulate(net[::-1])[::-1].clip(min=0)
            kept[rows] = np.diff(lowest_ahead, prepend=0) > 0
            new_credit[failed] = int(np.clip(-net[-1], 0, _MAX_CREDIT))
    return np.flatnonzero(kept), (new_credit[0], new_credit[1])
