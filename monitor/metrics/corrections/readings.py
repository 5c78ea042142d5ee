"""Builds readings: a window's stats as they would be if its missing outcomes had come.

A `Doubt` lists several readings, and a figure on which they disagree is withheld.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.core.errors import quoted
from monitor.core.figure_text import percent_text
from monitor.counting.counts import cells, exact
from monitor.counting.counts.cells import PLANE_BIT, SLICE_BIT, Cells, Counts
from monitor.counting.counts.changes import UNANSWERED
from monitor.events.vocabulary import FIRST_CLASS
from monitor.metrics.margins import Floats, Indices, ratio
from monitor.metrics.window_stats import Doubt, WindowStats

MAX_CLASSES_READ = 10
"""With more classes, the missing outcomes could fall in too many ways to try them all.

A doubt then has no readings, and withholds every figure that it concerns.
"""


class Outcomes(NamedTuple):
    """Imagined outcomes, to be added to a window's stats."""

    actual: Indices
    """For each predicted class, the index of the actual class that its outcomes have."""
    amounts: Floats
    """By slice and predicted class, how many predictions get that outcome."""


def all_right(predictions: Floats) -> list[Outcomes]:
    """Outcomes that prove some predictions right, given their numbers by slice and class."""
    return [Outcomes(np.arange(predictions.shape[1]), predictions)]


def in_cells(predictions: Floats) -> list[Outcomes]:
    """Outcomes that add a given number to each cell, by slice, actual and predicted class."""
    width = predictions.shape[2]
    rows = (actual for actual in range(width) if predictions[:, actual].any())
    return [Outcomes(np.full(width, actual), predictions[:, actual]) for actual in rows]


def never_reviewed(stats: WindowStats, share: Floats, is_drawn: bool = False) -> Doubt:
    """The doubt about predictions of a sort that is never reviewed.

    `share` is their share of all predictions, by slice and predicted class. `is_drawn` says that
    evalmon chooses the cases to review.
    """
    name = quoted(stats.classes.names[int(share.max(axis=0).argmax())])
    message = (
        f"{percent_text(share.max(), 0)} of the predictions of {name} are of a kind that has "
        "had no review, by their class, score, segment or time, so nothing is known of them. "
    )
    if is_drawn:
        message += "Review the cases that `evalmon review` lists, from the top and in its order."
    else:
        message += (
            "`outcomes.sampled_by` needs every prediction to have some chance of review: "
            "review a few of these at random. "
            "If silence means that they were right, set `outcomes.assume` instead."
        )

    def read(_: WindowStats) -> list[WindowStats]:
        whole, width = stats.with_unpaired, stats.shape[1]
        unseen = share * whole.prediction_counts
        if stats.lifetime:
            unseen = unseen * np.nan_to_num(ratio(stats.pairs, whole.pairs))[:, None]
        # They may all be right, all be of any one class, or all be wrong.
        actuals = [np.arange(width), np.roll(np.arange(width), 1)]
        actuals += [np.full(width, actual) for actual in range(width)]
        return [with_outcomes(stats, [Outcomes(actual, unseen)], 1 - share) for actual in actuals]

    has_few_classes = stats.shape[1] <= MAX_CLASSES_READ
    return Doubt("uneven_coverage", message, read if has_few_classes else None, is_general=False)


def with_outcomes(
    stats: WindowStats, added: Iterable[Outcomes], kept: Floats | float = 1.0
) -> WindowStats:
    """The adjusted stats with imagined outcomes added.

    The added outcomes take the scores of the predictions that have no outcome yet. The adjustments
    are folded into the weights of the real pairs, so that they do not scale what is added. `kept`
    multiplies those weights, by slice and predicted class. Every exact count stays as it is.
    """
    predictions = stats.predictions
    factors, is_pair = np.ones((2, len(predictions.count))), predictions.actual >= FIRST_CLASS
    factors[:, is_pair] = pair_factors(stats)
    by_column = np.broadcast_to(kept, stats.shape)
    factors *= by_column[predictions.slice, stats.column_of[predictions.column]] ** [[1], [2]]
    planes = stats.source.counts.keys >> PLANE_BIT & 3
    parts = [stats.source.counts.take((planes == UNANSWERED) | (planes == cells.RANKS))]
    parts.append(_repacked(stats, predictions, factors, predictions.count))

    donors = stats.with_unpaired.predictions
    column, (rows, width) = stats.column_of[donors.column], stats.shape
    # The added outcomes are shared among the predictions that have no real one. If there are none,
    # the tiny share of the others takes over, as if some of their outcomes were overturned.
    share = np.where((donors.actual < FIRST_CLASS) | donors.assumed, 1, 1e-9)
    flat = donors.slice * width + column
    share = ratio(share, np.bincount(flat, share * donors.count, rows * width)[flat])
    for actual, amounts in added:
        factor = np.nan_to_num(share * amounts[donors.slice, column])
        outcomes = replace(donors, actual=np.array(stats.classes.codes, int)[actual[column]])
        parts.append(_repacked(stats, outcomes, np.array([factor, factor]), 0 * donors.count))
    whole = cells.concatenate(parts)
    counts = cells.gather(whole.keys, whole.values, whole.sums)
    source = replace(stats.source, parts=(counts,), pairs=None)
    plain = replace(stats, source=source, summed="weight", adjustments=(), doubts=(), strata=None)
    return replace(plain, folded_adjustments=tuple(stats.adjusted_by))


def pair_factors(stats: WindowStats) -> Floats:
    """The adjustments' factors for each `paired` cell: a row for sums, and one for squares."""
    factors = np.array([ratio(stats.weights(n), stats.sums(stats.paired, n)) for n in (1, 2)])
    if stats.scale and stats.scale.variance is not None:
        # The error of a factor is shared by all the pairs of its cell.
        factors[1] *= 1 + stats.at_cells(stats.by_cell(stats.paired.count) * stats.scale.variance)
    return np.nan_to_num(factors)


def _repacked(stats: WindowStats, unpacked: Cells, factors: Floats, count: cells.Ints) -> Counts:
    """Pack cells of the stats back into `Counts`, with their sums multiplied by `factors`."""
    keys = cells.cell(unpacked.actual, unpacked.column, unpacked.bin)
    keys |= (count == 0).astype(np.int64) << cells.ASSUMED_BIT  # apart from the real pairs
    keys |= np.array(stats.slices, np.int64)[unpacked.slice] << SLICE_BIT
    return Counts(keys, count, scaled_sums(unpacked, factors, stats))


def scaled_sums(unpacked: Cells, factors: Floats, stats: WindowStats) -> dict[str, cells.Ints]:
    """The cells' sums multiplied by `factors`, in the form that `Counts.sums` has.

    `factors` has one row for the sums and one for the sums of squares. `stats` says whether the
    model has weights and amounts.
    """
    sums = {}
    for name in ("weight", "amount") if stats.has_amount else ("weight",):
        for key, factor in zip((name, f"{name}_squared"), factors, strict=True):
            is_counted = stats.summed == "count" and name == "weight"
            sums[key] = exact.digits((unpacked.count if is_counted else unpacked.sum(key)) * factor)
    return sums
