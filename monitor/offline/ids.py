"""Which ids need the join. One that occurs once, on a prediction, joins nothing."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from monitor.events.batch import Batch


def id_series(batch: Batch) -> pl.Series:
    """Each row's id, or null."""
    if batch.id_texts is None:
        return pl.repeat(None, len(batch), dtype=pl.String, eager=True)
    return pl.Series(batch.id_texts, dtype=pl.String)


class RepeatedIds:
    """Finds ids that occur twice, by their hashes. Two that collide are joined needlessly."""

    def __init__(self) -> None:
        self._parts = [np.zeros(0, np.uint64)]

    def add(self, batch: Batch) -> None:
        """Take in a batch's ids."""
        if batch.id_texts is not None:
            self._parts.append(id_series(batch).drop_nulls().hash().to_numpy())

    @cached_property
    def hashes(self) -> NDArray[np.uint64]:
        """The hashes that occur more than once, sorted. No batch can be added after this."""
        hashes = np.concatenate(self._parts)
        del self._parts
        hashes.sort()
        return np.asarray(hashes[1:][hashes[1:] == hashes[:-1]])

    def to_join(self, batch: Batch) -> pl.Series:
        """A batch's ids, with null for each that the join has no use for."""
        ids, keep = id_series(batch), ~batch.predicted.present
        if len(self.hashes):
            own = ids.hash().to_numpy()
            keep |= self.hashes.take(self.hashes.searchsorted(own), mode="clip") == own
        return pl.select(pl.when(pl.Series(keep)).then(ids)).to_series()
