"""Rows in which the prediction is blank, where the model may have given no answer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from monitor.events.batch import Batch
from monitor.events.table import Records, Table, fold

BLANK = "blank_prediction"
"""Among a batch's values: 1 in the rows whose prediction is blank, and NaN in the others."""


def mark_blanks(batch: Batch, table: Table, columns: Sequence[str]) -> Batch:
    """Mark the rows in which the model's answer was left blank.

    Such a row has an id or an actual, has a field named in `columns`, and yet has no prediction. It
    may still be a plain outcome: only the join knows whether its id has a prediction elsewhere.
    """
    blank = ~batch.predicted.present
    if not blank.any() or not table.has(*columns):
        return batch
    blank &= batch.row_errors.good
    if not (has_actual := batch.actual.present)[blank].all():
        blank &= has_actual | batch.has_id
    if isinstance(table, Records):  # a record that lacks the field does not leave it blank
        wanted = {fold(name) for column in columns for name in (column, column.split(".")[0])}
        names = {name for name in table.names if fold(name) in wanted}
        rows = np.flatnonzero(blank).tolist()
        blank[rows] = [not names.isdisjoint(table.records[row]) for row in rows]
    return with_blanks(batch, blank) if blank.any() else batch


def blanks(batch: Batch) -> NDArray[np.bool_]:
    """A mask of the rows whose prediction is marked as blank."""
    return batch.values[BLANK] > 0 if BLANK in batch.values else np.zeros(len(batch), bool)


def with_blanks(batch: Batch, blank: NDArray[np.bool_]) -> Batch:
    """A copy of the batch in which exactly these rows are marked as blank."""
    values = {name: column for name, column in batch.values.items() if name != BLANK}
    if blank.any():
        values[BLANK] = np.where(blank, 1.0, np.nan)
    return replace(batch, values=values)
