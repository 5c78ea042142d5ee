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
# In log likelihood. Where the counts can come to tell the two apart, another rate is believed only
# once it fits this much better. Of the stretches this near to the best, the largest is taken.
_BENEFIT_OF_DOUBT = 2
_LEAST_CHANCE = 5e-4  # of any range of ages, so that one odd outcome proves nothing


def recent_stretch(
    came: Floats, sizes: Floats, passed: NDArray[np.bool_], ages: Floats, usual: Floats
) -> tuple[float, int] | None:
    """The recent cohorts' delays over the usual, and the first such cohort, if they have changed.

    `came` counts outcomes by cohort, oldest first, and step of age. `sizes` are the cohorts'
    predictions, `passed` says which steps each is past, and `usual` is the share of outcomes that
    has come by each of the `ages`.
    """
    ends = np.unique(np.maximum.accumulate(usual).searchsorted(_QUANTILES).clip(max=len(ages) - 1))
    passed = passed[:, ends]
    seen = np.diff(came.cumsum(axis=1)[:, ends], axis=1, prepend=0) * passed
    arrived = np.interp(ages[ends] / _STRETCHES[:, None], ages, usual)
    chances = np.diff(arrived, axis=1, prepend=0).clip(min=0) + _LEAST_CHANCE
    in_reach, number = (chances @ passed.T).clip(min=_LEAST_CHANCE), seen.sum(axis=1)
    # Only cohorts that still await outcomes bear on the correction. The sums run back in time.
    settled = passed[:, -1]
    recent = np.flatnonzero(~settled)[::-1]

    def gain(log_likelihoods: Floats) -> Floats:
        """By stretch and first cohort, how much better it fits than the usual delays."""
        return np.asarray((log_likelihoods - log_likelihoods[0])[:, recent].cumsum(axis=1))

    by_age = np.log(chances) @ seen.T
    found = gain(by_age - np.log(in_reach) * number)
    if 2 * found.max(initial=0) < _MIN_DEVIANCE:
        if not len(recent) or not (made := sizes[settled] @ in_reach[0, settled]):
            return None
        rate = number[settled & (sizes > 0)].sum() / made
        expected = rate * sizes * in_reach
        had, due = np.cumsum([number[recent], expected[0, recent]], axis=1)
        other_rate = (log_likelihood(had, had / due.clip(min=1e-9)) - had + due).max()
        # How far each stretch would beat another rate on average, if it were the truth.
        telling = rate * sizes * (chances * np.log(chances / chances[0]) @ passed.T)
        telling = gain(telling - expected * np.log(in_reach / in_reach[0]))
        found = gain(by_age - expected)
        is_likely = found + np.minimum(_BENEFIT_OF_DOUBT, 4 * telling - 1) > other_rate
        found = found * (is_likely & (2 * found >= _MIN_DEVIANCE_WITH_NUMBER))
    by_stretch = found.max(axis=1)
    if not (likely := (by_stretch > by_stretch.max() - _BENEFIT_OF_DOUBT) & (by_stretch > 0)).any():
        return None
    stretch = int((np.abs(np.log(_STRETCHES)) * likely).argmax())
    return float(_STRETCHES[stretch]), int(recent[found[stretch].argmax()])
