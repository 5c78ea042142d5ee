"""Where cohorts begin and end, and which cells their counts go in.

A cohort is the predictions of one span of time: see `aggregators/cohorts.py`. It has two planes of
cells. `PREDICTIONS` is as in any window, but with scores in coarse bands.

In `DELAYS`, the bin says how long after its prediction a pair entered the cell, or left it with a
count of -1. Pairs that came with no delay, and assumed ones, are not in that plane. Errors are also
counted there under each of their segment values, in wider bins.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.counting.counts import buckets, cells, multilabel
from monitor.counting.counts.bins import BINS, EDGES
from monitor.counting.counts.buckets import Buckets
from monitor.counting.counts.cells import ASSUMED_BIT, PLANE_BIT, SLICE_BIT, Counts, Ints
from monitor.counting.counts.changes import Changes
from monitor.events.vocabulary import FIRST_CLASS

# Stored counts depend on all of these. Bins of delay are 4% wide, and begin at 0.01 seconds.
SHORTEST_DELAY, _BINS_A_DOUBLING, _LAST_BIN = 0.01, 16, 35 * 16
_COHORTS_A_DOUBLING, _DOUBLINGS = 8, 32
SLICE_BIN_WIDTH = 8
"""How many bins of delay form one wide bin of a segment value, which has the last one's number."""
MAX_CLASSES_KEPT_APART = 50
"""A model's further classes share `OTHER_CLASS`, or the cells in use would have no bound.

A model with more classes than this is therefore not corrected for delay.
"""
OTHER_CLASS, OTHER_ERROR = 16_370, 16_371


def _score_bands() -> Ints:
    # Bands are even in log odds, so that the chance of an error differs little within one.
    scores = EDGES.clip(1e-16, 1 - 1e-16)
    odds = np.log(scores / (1 - scores))
    moderate = odds.clip(-8, 8)
    band = np.floor((moderate + (odds - moderate) / 4) / 0.15).astype(np.int64)
    starts = cells.run_starts(band)
    return np.append(0, 1 + starts.repeat(np.diff(starts, append=BINS - 1)))


BAND_OF_BIN = _score_bands()
"""For each score bin, the first bin of its band."""


def delay_bins(seconds: NDArray[Any]) -> Ints:
    """The bin of each delay. A negative delay, as from clocks that disagree, counts as none."""
    doublings = np.log2(np.maximum(seconds / SHORTEST_DELAY, 1))
    return np.asarray(np.minimum(np.ceil(doublings * _BINS_A_DOUBLING), _LAST_BIN), np.int64)


def longest_delay(bins: NDArray[Any]) -> NDArray[np.float64]:
    """The upper edge of each bin of delay, in seconds."""
    return np.asarray(SHORTEST_DELAY * np.exp2(bins / _BINS_A_DOUBLING))


def pooled_actual(actual: NDArray[Any], predicted: NDArray[Any]) -> Ints:
    """Actual classes as cohorts store them, with errors of the further classes pooled."""
    apart = np.maximum(actual, predicted) < FIRST_CLASS + MAX_CLASSES_KEPT_APART
    return np.where(apart | (actual == predicted) | (actual < FIRST_CLASS), actual, OTHER_ERROR)


def delay_cell(actual: NDArray[Any], predicted: NDArray[Any]) -> Ints:
    """The key of each pair's cell in the `DELAYS` plane, without the plane and the bin."""
    actual = pooled_actual(actual, predicted)
    column = np.where(predicted < FIRST_CLASS + MAX_CLASSES_KEPT_APART, predicted, OTHER_CLASS)
    return cells.cell(np.where(actual == predicted, column, actual), column)


@lru_cache(maxsize=64)
def cohort_edges(latest_second: int) -> Ints:
    """The second at which each cohort begins, oldest first, and at which the last one ends.

    As time passes, edges in the past are removed but never added, so cohorts only ever merge.
    """
    end, runs = latest_second + 1, [np.array([latest_second + 1])]
    for doubling in range(_DOUBLINGS):
        width = 1 << doubling
        start = (latest_second // (2 * width) - _COHORTS_A_DOUBLING) * 2 * width
        runs.append(np.arange(start, end, width))
        end = start
    return np.concatenate(runs[::-1])


def coarsened(counted: Buckets) -> Buckets:
    """Only the counts of the `PREDICTIONS` plane, with scores in bands and rare errors pooled."""
    keys = counted.cells.keys
    actual, column = cells.classes_of(keys)
    # A multilabel pair whose sets differ has the column 0.
    predicted = np.where(column > 0, column, actual)
    actual = np.where(column > 0, pooled_actual(actual, predicted), OTHER_ERROR)
    bands = BAND_OF_BIN[keys & (1 << ASSUMED_BIT) - 1]
    coarse = keys & (-1 << SLICE_BIT | 1 << ASSUMED_BIT) | cells.cell(actual, predicted, bands)
    wanted = keys >> PLANE_BIT & 3 == cells.PREDICTIONS
    counted = replace(counted, cells=Counts(keys, counted.cells.values))
    if wanted.all() and (coarse == keys).all():
        return counted
    return counted.rekeyed(coarse, wanted)


def delay_keys(late: Changes) -> Ints:
    """The `delay_cell` of each change. A multilabel pair whose sets differ is an `OTHER_ERROR`."""
    actual = late.actual
    if multilabel.ACTUAL_SET in late.optional:
        actual = np.where(multilabel.whole(late) > 0, actual, OTHER_ERROR)
    return delay_cell(actual, late.predicted)


def count_delays(late: Changes, keys: Ints, edges: Ints) -> Buckets:
    """Count late outcomes in the `DELAYS` plane, by cohort. `keys` are their `delay_keys`."""
    bins, signs = delay_bins(late.effective_time - late.time), late.sign.astype(np.int64)
    cohort, keys = edges.searchsorted(late.time, "right") - 1, keys | cells.DELAYS << PLANE_BIT
    rows, segments = np.nonzero(late.slices * (late.actual != late.predicted)[:, None])
    by_slice = late.slices[rows, segments].astype(np.int64) << SLICE_BIT | keys[rows]
    by_slice |= -(-bins[rows] // SLICE_BIN_WIDTH) * SLICE_BIN_WIDTH  # rounded up
    every = np.append(np.arange(len(late)), rows)
    counted = buckets.gather(cohort[every], np.append(keys | bins, by_slice), signs[every], {})
    return replace(counted, numbers=edges[counted.numbers])
