"""Whether one kind of outcome has lately come sooner or later than it used to.

More outcomes than usual at a young age may mean that there are more of them, or that they come
sooner. Only their spread over the ages that a cohort has passed tells these apart. Delays are taken
to have changed if that spread alone shows it, or if the number has changed and other delays explain
the counts better than another rate does.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.metrics.margins import Floats, log_likelihood

_STRETCHES = np.array([1, 0.5, 0.62, 0.75, 0.87, 1.15, 1.33, 1.6, 2])
_QUANTILES = (0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 0.9, 0.97)
_MIN_DEVIANCE, _MIN_DEVIANCE_WITH_NUMBER = 12, 6
# In log likelihood. Another rate is fitted freely, so it must be this much better to be believed,
# and of the stretches that are this near to the best, the largest is taken.
_BENEFIT_OF_DOUBT = 2
_LEAST_CHANCE = 5e-4  # of any range of ages, so that one odd outcome proves nothing


def recent_stretch(
    came: Floats, sizes: Floats, passed: NDArray[np.bool_], ages: Floats, usual: Floats
) -> tuple[float, int] | None:
    """The factor by which the recent cohorts' delays differ from the usual, if beyond chance.

    With it comes the oldest cohort that shows the change.

    `came` counts outcomes by cohort, oldest first, and step of age, and `sizes` their predictions.
    `passed` says which steps each cohort is past, and `usual` is the share that has come by each of the `ages`.
    """
    ends = np.unique(np.maximum.accumulate(usual).searchsorted(_QUANTILES).clip(max=len(ages) - 1))
    seen = np.diff(came.cumsum(axis=1)[:, ends], axis=1, prepend=0) * passed[:, ends]
    arrived = np.interp(ages[ends] / _STRETCHES[:, None], ages, usual)
    chances = np.diff(arrived, axis=1, prepend=0).clip(min=0) + _LEAST_CHANCE
    in_reach = (chances @ passed[:, ends].T).clip(min=_LEAST_CHANCE)
    by_age, number = np.log(chances) @ seen.T, seen.sum(axis=1)
    # Only cohorts that still await outcomes bear on the correction. The sums run back in time.
    settled = passed[:, ends[-1]]
    recent = np.flatnonzero(~settled)[::-1]

    def gain(fit: Floats) -> Floats:
        return np.asarray((fit - fit[0])[:, recent].cumsum(axis=1))

    best, needed = gain(by_age - np.log(in_reach) * number), _MIN_DEVIANCE
    if 2 * best.max(initial=0) < needed and (made := sizes[settled] @ in_reach[0, settled]):
        expected = sizes * in_reach * number[settled & (sizes > 0)].sum() / made
        best, (had, due) = (
            gain(by_age - expected),
            np.cumsum([number[recent], expected[0, recent]], 1),
        )
        other_rate = log_likelihood(had, had / due.clip(min=1e-9)) - had + due
        best = best * (best.max(initial=0) + _BENEFIT_OF_DOUBT > other_rate.max(initial=0))
        needed = _MIN_DEVIANCE_WITH_NUMBER
    if 2 * best.max(initial=0) < needed:
        return None
    by_stretch = best.max(axis=1)
    likely = (by_stretch > by_stretch.max() - _BENEFIT_OF_DOUBT) & (by_stretch > 0)
    stretch = int((np.abs(np.log(_STRETCHES)) * likely).argmax())
    return float(_STRETCHES[stretch]), int(recent[best[stretch].argmax()])
