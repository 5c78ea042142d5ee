"""Other readings of a window: its stats as they would be if missing outcomes had come."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from monitor.counts import cells, exact
from monitor.counts.cells import SLICE_BIT, Cells, Counts
from monitor.events.vocabulary import FIRST_CLASS
from monitor.metrics.margins import Floats, Indices, ratio
from monitor.metrics.window_stats import WindowStats

Outcomes = tuple[Indices, Floats]
"""For each predicted class an actual class, and by slice how many predictions get that outcome."""


def all_right(predictions: Floats) -> list[Outcomes]:
    """The outcomes by which some predictions, by slice and class, were right."""
    return [(np.arange(predictions.shape[1]), predictions)]


def in_cells(predictions: Floats) -> list[Outcomes]:
    """The outcomes that add to each cell of an array by slice, actual and predicted class."""
    width = predictions.shape[2]
    rows = (actual for actual in range(width) if predictions[:, actual].any())
    return [(np.full(width, actual), predictions[:, actual]) for actual in rows]


def with_outcomes(stats: WindowStats, added: Iterable[Outcomes]) -> WindowStats:
    """The adjusted stats with further outcomes, whose scores are those of predictions with none.

    The adjustments become the pairs' weights, so that they do not scale what is added. Every exact
    count stays as it is.
    """
    predictions, factors = stats.predictions, [np.ones(len(stats.predictions.count)) for _ in "12"]
    is_pair = predictions.actual >= FIRST_CLASS
    factors[0][is_pair], factors[1][is_pair] = stats.cell_factors(1), stats.cell_factors(2)
    if stats.scale and stats.scale.variance is not None:
        # The error of a factor is shared by all the pairs of its cell.
        pairs = np.zeros((*stats.shape, stats.shape[1]))
        np.add.at(pairs, stats.index, stats.paired.count)
        factors[1][is_pair] *= 1 + stats.at_cells(pairs * stats.scale.variance)
    parts = [_counts(stats, predictions, factors[0], factors[1], predictions.count)]

    donors = stats.with_unpaired.predictions
    column, (rows, width) = stats.column_of[donors.column], stats.shape
    # Where every prediction has an outcome, some of those are taken to be overturned.
    share = np.where((donors.actual < FIRST_CLASS) | donors.assumed, 1, 1e-9)
    flat = donors.slice * width + column
    share = ratio(share, np.bincount(flat, share * donors.count, rows * width)[flat])
    for actual, amounts in added:
        factor = np.nan_to_num(share * amounts[donors.slice, column])
        outcomes = replace(donors, actual=np.array(stats.classes.codes, int)[actual[column]])
        parts.append(_counts(stats, outcomes, factor, factor, 0 * donors.count))
    whole = cells.concatenate(parts)
    counts = cells.gather(whole.keys, whole.values, whole.sums)
    source = replace(stats.source, parts=(counts,), pairs=None)
    return replace(stats, source=source, summed="weight", adjustments=(), doubts=())


def _counts(
    stats: WindowStats, some: Cells, factor: Floats, squared: Floats, count: cells.Ints
) -> Counts:
    """Cells of the stats' rows, packed again with their sums scaled."""
    keys = cells.cell(some.actual, some.column, some.bin)
    keys |= np.array(stats.slices, np.int64)[some.slice] << SLICE_BIT
    weighted = stats.summed != "count"
    sums = {}
    for name in ("weight", "amount") if stats.has_amount else ("weight",):
        for key, scale in ((name, factor), (f"{name}_squared", squared)):
            plain = some.sum(key) if weighted or name == "amount" else some.count
            sums[key] = exact.digits(plain * scale)
    return Counts(keys, count, sums)
