"""Detects that one kind of outcome has lately come sooner or later than it used to.

More outcomes than usual at a young age may mean that there are more of them, or that they come
sooner. Only their distribution over the ages that a cohort has passed tells these apart. So delays
are taken to have changed in two cases: if that distribution alone shows it, or if the number of
outcomes has changed and a change in delays explains the counts better than a change in rate.

A change is modelled as a stretch: a factor that multiplies every delay.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.metrics.margins import Floats, log_likelihood

_STRETCHES = np.array([1, 0.5, 0.62, 0.75, 0.87, 1.15, 1.33, 1.6, 2])
# Ages are grouped into ranges that end at these quantiles of the usual delays.
_QUANTILES = (0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 0.9, 0.97)
_MIN_DEVIANCE, _MIN_DEVIANCE_WITH_NUMBER = 12, 6
# A margin in log likelihood. Where the counts are able to tell a stretch from a change in rate, the
# change in rate must fit this much better to be believed. Also, of the stretches within this margin
# of the best, the most extreme is taken.
_BENEFIT_OF_DOUBT = 2
_LEAST_CHANCE = 5e-4  # of any range of ages, so that one odd outcome proves nothing


class DelayChange(NamedTuple):
    """A change in the delays of one kind of outcome."""

    stretch: float
    """The ratio of the new delays to the usual ones."""
    first_cohort: int
    """The index of the oldest cohort that has the new delays."""


def recent_stretch(
    arrivals: Floats, sizes: Floats, passed: NDArray[np.bool_], ages: Floats, usual: Floats
) -> DelayChange | None:
    """Find the change in delays that best explains the recent cohorts, if there is one.

    `arrivals` counts outcomes by cohort, oldest first, and by step of age. `sizes` has each
    cohort's number of predictions, and `passed` says which steps it is past. `usual` is the share
    of outcomes that has normally come by each of the `ages`.
    """
    ends = np.unique(np.maximum.accumulate(usual).searchsorted(_QUANTILES).clip(max=len(ages) - 1))
    passed = passed[:, ends]
    seen = np.diff(arrivals.cumsum(axis=1)[:, ends], axis=1, prepend=0) * passed
    arrived = np.interp(ages[ends] / _STRETCHES[:, None], ages, usual)
    chances = np.diff(arrived, axis=1, prepend=0).clip(min=0) + _LEAST_CHANCE
    observable, outcomes = (chances @ passed.T).clip(min=_LEAST_CHANCE), seen.sum(axis=1)
    # Only cohorts that still await outcomes bear on the correction. The sums run back in time.
    settled = passed[:, -1]
    recent = np.flatnonzero(~settled)[::-1]

    def gain(log_likelihoods: Floats) -> Floats:
        """The gain in log likelihood over the usual delays, by stretch and first changed cohort."""
        return np.asarray((log_likelihoods - log_likelihoods[0])[:, recent].cumsum(axis=1))

    # First test: the ages of the outcomes alone, conditional on how many each cohort has had.
    by_age = np.log(chances) @ seen.T
    gains = gain(by_age - np.log(observable) * outcomes)
    if 2 * gains.max(initial=0) < _MIN_DEVIANCE:
        # Second test: their number too, as Poisson counts at the rate of the settled cohorts.
        if not len(recent) or not (exposure := sizes[settled] @ observable[0, settled]):
            return None
        rate = outcomes[settled & (sizes > 0)].sum() / exposure
        expected = rate * sizes * observable
        observed, due = np.cumsum([outcomes[recent], expected[0, recent]], axis=1)
        other_rate_gain = (
            log_likelihood(observed, observed / due.clip(min=1e-9)) - observed + due
        ).max()
        # How far each stretch would beat another rate on average, if it were the truth.
        expected_gain = rate * sizes * (chances * np.log(chances / chances[0]) @ passed.T)
        expected_gain = gain(expected_gain - expected * np.log(observable / observable[0]))
        gains = gain(by_age - expected)
        is_likely = gains + np.minimum(_BENEFIT_OF_DOUBT, 4 * expected_gain - 1) > other_rate_gain
        gains = gains * (is_likely & (2 * gains >= _MIN_DEVIANCE_WITH_NUMBER))
    by_stretch = gains.max(axis=1)
    if not (likely := (by_stretch > by_stretch.max() - _BENEFIT_OF_DOUBT) & (by_stretch > 0)).any():
        return None
    stretch = int((np.abs(np.log(_STRETCHES)) * likely).argmax())
    return DelayChange(float(_STRETCHES[stretch]), int(recent[gains[stretch].argmax()]))
