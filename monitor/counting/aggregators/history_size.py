"""How much room history takes in the store."""

from monitor.counting.counts.bins import BINS
from monitor.counting.counts.tiers import DAY, MINUTE, WIDTHS, Tiers

_CELL_BYTES, _PART_BYTES = 16, 100


def history_bytes(
    keep: float, classes: int, segments: int, values: int, scores: bool, rows_a_day: float
) -> float:
    """About the most that one version's unweighted history takes, before compression.

    A bucket has no more cells than can exist, nor than its rows can fill.
    """
    total = 0.0
    for width, begin in zip(WIDTHS, Tiers.at(0, keep), strict=True):
        rows = rows_a_day * width / DAY
        matrix = classes * (classes + 2)  # with the predictions that have no outcome
        layers = [(matrix, 1)]
        if width != MINUTE:
            # A row has one score, or with more than two classes, one for each.
            with_scores = (
                (4 * BINS, 1) if classes == 2 else (matrix + 2 * classes * BINS, 1 + classes)
            )
            layers.append(with_scores if scores else (matrix, 1))
        for cells, cells_per_row in layers:
            parts = min(rows, 1) + min(rows, values / 8) * segments
            used = min(cells, rows * cells_per_row) + segments * min(
                cells * values, rows * cells_per_row
            )
            total += (_CELL_BYTES * used + _PART_BYTES * parts) * -begin / width
    return total
