"""Which ids need the join. One that occurs once, on a prediction, joins nothing."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from monitor.events import columns
from monitor.events.batch import BatchReader
from monitor.events.row_errors import RowErrors
from monitor.events.table import Table

Hashes = NDArray[np.uint64]


class Ids:
    """A table's ids. Equal ids hash alike, and two that merely collide are joined needlessly."""

    def __init__(self, table: Table, reader: BatchReader) -> None:
        self.raw = reader.column(table, "id")
        self.row_errors = RowErrors(len(table))
        raw = [] if self.raw is None else self.raw
        texts = columns.id_texts(raw, reader.text_bytes, self.row_errors)
        self._texts = pl.Series(texts, dtype=pl.String) if isinstance(texts, list) else texts

    @property
    def hashes(self) -> Hashes:
        """The hashes of the ids that there are."""
        return np.asarray(self._texts.drop_nulls().hash().to_numpy())

    def needed(self, repeated: Hashes, predicts: NDArray[np.bool_]) -> pl.Series:
        """The ids, with None for each that the join has no use for."""
        keep = ~predicts
        if len(repeated):
            hashes = self._texts.hash().to_numpy()
            keep |= repeated.take(repeated.searchsorted(hashes), mode="clip") == hashes
        return pl.select(pl.when(pl.Series(keep)).then(self._texts)).to_series()


def repeated(parts: list[Hashes]) -> Hashes:
    """The hashes that occur more than once, sorted. This empties `parts`."""
    hashes = np.concatenate(parts) if parts else np.zeros(0, np.uint64)
    parts.clear()
    hashes.sort()
    return np.asarray(hashes[1:][hashes[1:] == hashes[:-1]])
