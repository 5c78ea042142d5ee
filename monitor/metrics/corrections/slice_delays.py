"""Finds the segment values whose errors are reported sooner or later than the others'.

One segment value has too few errors to learn a delay curve from. So it takes the overall curve,
with every delay multiplied by the factor (the stretch) that best explains the ages at which its
errors came.
"""

import numpy as np

from monitor.counting.aggregators.cohorts import Cohorts
from monitor.counting.counts import cells
from monitor.counting.counts.cohort_cells import SLICE_BIN_WIDTH, longest_delay
from monitor.metrics.corrections.delay_curves import DelayCurves

_STRETCHES = np.append(1, 2 ** (np.r_[-8:0, 1:9] / 4))
# Chance gives this deviance about once in 15,000 tests, and there may be hundreds of values.
_MIN_DEVIANCE = 16
_LEAST_CHANCE = 1e-3


def slice_stretches(cohorts: Cohorts, curves: DelayCurves) -> dict[tuple[int, int], float]:
    """The stretch for each slice code and kind of pair, where it differs from 1 beyond chance."""
    cohort, errors = cohorts.delays_by_slice
    kinds = curves.kind_of(cells.cell(errors.actual, errors.column))
    # A cohort's outcomes are counted only in the bins of delay that all of it has passed.
    ends = longest_delay(np.arange(0, errors.bin.max(initial=0) + 1, SLICE_BIN_WIDTH))
    passed = ends.searchsorted(curves.as_of - cohorts.spans[1, cohort], "right") - 1
    step = errors.bin // SLICE_BIN_WIDTH
    used = (step <= passed) & (errors.count > 0) & (kinds < len(curves.pairs))
    if not used.any():
        return {}
    # A group is one slice and one kind, packed into an integer with the kind in the low byte.
    groups, group = np.unique(errors.slice[used] << 8 | kinds[used], return_inverse=True)
    log_likelihoods = []
    for stretch in _STRETCHES:
        arrived = curves.arrived(ends / stretch, ends / stretch).share
        chances = np.diff(arrived, axis=0, prepend=0).clip(min=0) + _LEAST_CHANCE
        chance = (
            chances[step[used], kinds[used]] / chances.cumsum(axis=0)[passed[used], kinds[used]]
        )
        log_likelihoods.append(np.bincount(group, errors.count[used] * np.log(chance)))
    gain = np.array(log_likelihoods) - log_likelihoods[0]
    differ = 2 * gain.max(axis=0) >= _MIN_DEVIANCE
    best = _STRETCHES[gain.argmax(axis=0)[differ]].tolist()
    return {
        (key >> 8, key & 255): factor
        for key, factor in zip(groups[differ].tolist(), best, strict=True)
    }
