"""The reading of some counts in which a class is another one, or is no class at all."""

from collections.abc import Mapping

import numpy as np

from monitor.counting.counts import cells
from monitor.counting.counts.rekey import reclassed
from monitor.events.vocabulary import AWAITING, MAX_CLASSES
from monitor.metrics.window_stats import WindowStats
from monitor.metrics.withholding import TOLERANCE


def with_classes_moved(stats: WindowStats, moves: Mapping[str, str | None]) -> WindowStats:
    """The stats as they would be if each class in `moves` were the class that it maps to.

    A class that maps to None is a missing value: such an outcome has not come, and such a
    prediction was never made. This does not work on multilabel stats.
    """
    codes, counts = stats.classes.by_name, stats.source.counts
    target = np.arange(2 * MAX_CLASSES)
    for name in moves.keys() & codes.keys():
        target[codes[name]] = codes.get(moves[name] or "", AWAITING)
    actual, predicted = cells.classes_of(counts.keys)
    plane = (counts.keys >> cells.PLANE_BIT) & 3
    is_prediction = plane == cells.PREDICTIONS
    moved = is_prediction & ((target[actual] != actual) | (target[predicted] != predicted))
    added = reclassed(counts.take(moved & (target[predicted] != AWAITING)), target)
    removed = moved
    # The cells of class scores do not name the true class, so they cannot be moved. If enough
    # pairs move to matter, this reading has no such scores, and their figures are withheld.
    if counts.values[moved].sum() > TOLERANCE * counts.values[is_prediction].sum():
        removed = moved | (plane == cells.CLASS_SCORES)
    return stats.with_counts_added(cells.total([-counts.take(removed), added]))
