"""Review sampling where the two versions are two columns of one file.

Each column is read by itself, so the join cannot note what the other predicted for each case. The
correction for sampling needs that, since the other's flags may have chosen the reviews.
"""

from dataclasses import replace

import numpy as np

from monitor.counting.counts.changes import Changes
from monitor.counting.counts.other_versions import COLUMNS, slice_code
from monitor.engine.model import Model
from monitor.events.batch import Batch
from monitor.runners.files.cases import Cases, keys_by_row
from monitor.runners.files.reading.observers import Observer


class OtherColumn(Observer):
    """Puts each prediction in the hidden slice for what another column, read earlier, says."""

    def __init__(self, other: Cases) -> None:
        self._other = other
        self._classes = other.version.template.classes

    def before(self, model: Model, batch: Batch, first_row: int) -> None:
        self._vocabulary = model.vocabulary

    def apply(self, model: str, changes: Changes) -> Changes:
        other, codes = self._other.changes, self._classes.by_name
        rows = self._other.last_changes(keys_by_row(changes))
        # Each reading codes the classes anew, so translate to the other column's codes.
        recoded = {code: codes.get(name, 0) for name, code in self._vocabulary.classes.items()}
        positive = codes.get(self._classes.positive or "")
        combinations = np.column_stack([changes.predicted, other.predicted[rows], other.bin[rows]])
        distinct, inverse = np.unique(combinations, axis=0, return_inverse=True)
        slices = [
            slice_code(0, recoded.get(predicted, 0), other_predicted, other_bin, positive)
            for predicted, other_predicted, other_bin in distinct.tolist()
        ]
        hidden = np.where(rows >= 0, np.take(slices, inverse), np.nan)
        return replace(changes, optional=changes.optional | {COLUMNS[0]: hidden})
