"""Which segment values have errors that are reported sooner or later than the rest's.

A value has too few errors for a curve of its own. So it takes the whole stream's curve, stretched
by the factor that best explains at which ages its errors came.
"""

import numpy as np

from monitor.counting.aggregators.cohorts import Cohorts
from monitor.counting.counts import cells
from monitor.counting.counts.cohort_cells import SLICE_BIN_WIDTH, longest_delay
from monitor.metrics.corrections.delay_curves import DelayCurves

_STRETCHES = np.append(1, 2 ** (np.r_[-8:0, 1:9] / 4))
# There may be hundreds of values, and chance gives this about once in 15,000.
_MIN_DEVIANCE = 16
_LEAST_CHANCE = 1e-3


def slice_stretches(cohorts: Cohorts, curves: DelayCurves) -> dict[tuple[int, int], float]:
    """By slice code and kind of pair, its delays over the curve's, where that is beyond chance."""
    cohort, found = cohorts.delays_by_slice
    kinds = curves.kind_of(cells.cell(found.actual, found.column))
    # Only the bins that all of a cohort has passed say how its outcomes are spread.
    ends = longest_delay(np.arange(0, found.bin.max(initial=0) + 1, SLICE_BIN_WIDTH))
    passed = ends.searchsorted(curves.as_of - cohorts.spans[1, cohort], "right") - 1
    step = found.bin // SLICE_BIN_WIDTH
    used = (step <= passed) & (found.count > 0) & (kinds < len(curves.pairs))
    if not used.any():
        return {}
    groups, group = np.unique(found.slice[used] << 8 | kinds[used], return_inverse=True)
    fits = []
    for stretch in _STRETCHES:
        arrived = curves.arrived(ends / stretch, ends / stretch)[0]
        chances = np.diff(arrived, axis=0, prepend=0).clip(min=0) + _LEAST_CHANCE
        chance = (
            chances[step[used], kinds[used]] / chances.cumsum(axis=0)[passed[used], kinds[used]]
        )
        fits.append(np.bincount(group, found.count[used] * np.log(chance)))
    gain = np.array(fits) - fits[0]
    differ = 2 * gain.max(axis=0) >= _MIN_DEVIANCE
    best = _STRETCHES[gain.argmax(axis=0)[differ]].tolist()
    return {
        (key >> 8, key & 255): by for key, by in zip(groups[differ].tolist(), best, strict=True)
    }
