"""A version's predictions in some files, case by case, as `compare` needs them."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from monitor.counting.counts.changes import NO_ANSWER, Changes
from monitor.runners.files.reading.ids import id_series
from monitor.runners.files.reading.observers import Observer, Rereading
from monitor.runners.files.versions import FileVersion

Keys = NDArray[np.uint64]


@dataclass(frozen=True)
class Cases:
    """One version's changes, each with a key that identifies its case in every version."""

    name: str
    version: FileVersion
    changes: Changes
    keys: Keys

    def take(self, wanted: NDArray[np.bool_]) -> "Cases":
        """Some of the changes."""
        return replace(self, changes=self.changes.take(wanted), keys=self.keys[wanted])

    def plus(self, more: "Cases") -> "Cases":
        """These changes, and then some more."""
        changes = Changes.concatenate([self.changes, more.changes])
        return replace(self, changes=changes, keys=np.append(self.keys, more.keys))

    def at(self, times: NDArray[np.float64]) -> "Cases":
        """The same changes, as if their predictions were made at these times."""
        return replace(self, changes=replace(self.changes, time=times))

    def last_changes(self, keys: Keys) -> NDArray[np.intp]:
        """The index of the last change to each of some cases, or -1 for a case that is not here."""
        order = self.keys.argsort(kind="stable")
        rows = order[self.keys[order].searchsorted(keys, "right") - 1]
        return np.where(self.keys[rows] == keys, rows, -1)

    @property
    def blank_keys(self) -> Keys:
        """The cases in which the version gave no answer."""
        blank = self.take(self.changes.predicted == NO_ANSWER)
        keys, index = np.unique(blank.keys, return_inverse=True)
        return keys[np.bincount(index, blank.changes.sign, len(keys)) > 0]

    @property
    def count(self) -> int:
        """How many predictions there are."""
        return int(self.changes.sign.sum())


class CaseObserver(Observer):
    """Keeps every change. A case is identified by its row or, with `by_id`, by any id it has."""

    def __init__(self, by_id: bool) -> None:
        self._by_id = by_id

    def start(self, now: float) -> None:
        super().start(now)
        self._changes: defaultdict[str, list[Changes]] = defaultdict(list)
        self._ids: defaultdict[str, list[Keys]] = defaultdict(list)

    def apply(self, model: str, changes: Changes) -> Changes:
        self._changes[model].append(changes)
        return changes

    def finish(self, reread: Rereading) -> None:
        for _, validated in reread() if self._by_id else ():
            for part in validated.parts:
                ids = id_series(part.batch)
                self._ids[part.model].append(ids.hash().to_numpy() * ids.is_not_null().to_numpy())

    def of(self, name: str, version: FileVersion) -> Cases:
        """A version's cases.

        If most have a timestamp, each of the rest borrows that of another case. Otherwise the cases
        with no timestamp have NaN for their time.
        """
        parts = self._changes[version.model.name]
        changes = Changes.concatenate([part.take(part.version == version.code) for part in parts])
        keys = keys_by_row(changes)
        if self._by_id:
            ids = np.concatenate(self._ids[version.model.name])[changes.row]
            keys = np.where(ids > 0, ids, keys)
        timed = changes.time < self.now
        times = np.where(timed, changes.time, np.nan)
        # A few rows with no time must not cost the rest their blocks.
        if 2 * timed.sum() > len(timed):
            times[~timed] = times[timed][keys[~timed] % np.uint64(timed.sum())]
        return Cases(name, version, replace(changes, time=times), keys)


def keys_by_row(changes: Changes) -> Keys:
    """Each change's key, where a case is known by the number of its row."""
    return pl.Series(changes.row).hash().to_numpy()
