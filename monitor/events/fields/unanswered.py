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
    """Mark the rows with an id or an actual that have one of `columns`, and no prediction.

    Such a row may still be a plain outcome. Only the join knows whether its id has a prediction.
    """
    blank = ~batch.predicted.present
    if not blank.any() or not table.has(*columns):
        return batch
    blank &= batch.row_errors.good
    if not (answered := batch.actual.present)[blank].all():
        blank &= answered | batch.has_id
    if isinstance(table, Records):  # a record that lacks the field does not leave it blank
        wanted = {fold(name) for column in columns for name in (column, column.split(".")[0])}
        names = {name for name in table.names if fold(name) in wanted}
        rows = np.flatnonzero(blank).tolist()
        blank[rows] = [not names.isdisjoint(table.records[row]) for row in rows]
    return with_blanks(batch, blank) if blank.any() else batch


def blanks(batch: Batch) -> NDArray[np.bool_]:
    """A mask of the rows that are marked."""
    return batch.values[BLANK] > 0 if BLANK in batch.values else np.zeros(len(batch), bool)


def with_blanks(batch: Batch, blank: NDArray[np.bool_]) -> Batch:
    """The batch with just these rows marked."""
    values = {name: column for name, column in batch.values.items() if name != BLANK}
    if blank.any():
        values[BLANK] = np.where(blank, 1.0, np.nan)
    return replace(batch, values=values)
