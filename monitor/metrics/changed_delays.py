"""Whether one kind of outcome has lately come sooner or later than it used to.

More outcomes than usual at a young age may mean that there are more of them, or that they come
sooner. Only their spread over the ages that a cohort has passed tells these apart, so the test
looks at that spread and never at their number.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.metrics.margins import Floats

_STRETCHES = np.array([1, 0.5, 0.62, 0.75, 0.87, 1.15, 1.33, 1.6, 2])
_QUANTILES = (0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 0.9, 0.97)
_MIN_DEVIANCE = 9
_LEAST_CHANCE = 5e-4  # of any range of ages, so that one odd outcome proves nothing


def recent_stretch(
    came: Floats, passed: NDArray[np.bool_], ages: Floats, usual: Floats
) -> tuple[float, int] | None:
    """The factor by which the recent cohorts' delays differ from the usual, if beyond chance.

    With it comes the oldest cohort that shows the change.

    `came` counts outcomes by cohort, oldest first, and step of age. `passed` says which steps each
    cohort is past, and `usual` is the share that has come by each of the `ages`.
    """
    ends = np.unique(np.maximum.accumulate(usual).searchsorted(_QUANTILES).clip(max=len(ages) - 1))
    seen = np.diff(came.cumsum(axis=1)[:, ends], axis=1, prepend=0) * passed[:, ends]
    arrived = np.interp(ages[ends] / _STRETCHES[:, None], ages, usual)
    chances = np.diff(arrived, axis=1, prepend=0).clip(min=0) + _LEAST_CHANCE
    in_reach = (chances @ passed[:, ends].T).clip(min=_LEAST_CHANCE)
    fit = np.log(chances) @ seen.T - np.log(in_reach) * seen.sum(axis=1)
    # Only cohorts that still await outcomes bear on the correction.
    recent = np.flatnonzero(~passed[:, ends[-1]])[::-1]
    gain = (fit - fit[0])[:, recent].cumsum(axis=1)
    if 2 * gain.max(initial=0) < _MIN_DEVIANCE:
        return None
    stretch, oldest = np.unravel_index(gain.argmax(), gain.shape)
    return float(_STRETCHES[stretch]), int(recent[oldest])
