"""Files' scores as they were written, so that ranking metrics need no bins."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.counting.aggregators.windows import Contents, ScoredPairs
from monitor.counting.counts.changes import Changes
from monitor.counting.counts.multilabel import ACTUAL_SET
from monitor.engine.model import Model
from monitor.events.batch import Batch
from monitor.events.vocabulary import FIRST_CLASS, OVERALL
from monitor.queries.snapshot import ModelSnapshot, VersionSnapshot
from monitor.runners.files.reading.growing import GrowingArray
from monitor.runners.files.reading.observers import Observer

# Past this many for a model, its scores are dropped and the bins' figures stand, with their bounds.
MAX_SCORES = 20_000_000


class _ScoredRows:
    """One model's predictions by column, each at the index that is its `Changes.row`."""

    def __init__(self, model: Model, segments: bool) -> None:
        self._model, self._rows = model, 0
        self._segments = model.config.segments if segments else []
        self._scores: dict[str | None, GrowingArray] = {}
        """Each class's scores by its name. The field `score` is under None."""
        self._columns: dict[str, GrowingArray] = {}
        self._slices: dict[str, GrowingArray] = {}
        self._sorted: tuple[str, NDArray[np.intp], NDArray[np.uint16]] | None = None

    def _put(self, table: dict[Any, Any], key: Hashable, rows: Any, values: NDArray[Any]) -> None:
        table.setdefault(key, GrowingArray(values.dtype)).put(rows, values)

    def add_scores(self, batch: Batch, first_row: int) -> bool:
        """Keep the scores of the batch that is counted next. False if there are too many."""
        self._rows = first_row + len(batch)
        given: dict[Any, Any] = {None: batch.score, **batch.class_scores}
        given = {name: scores for name, scores in given.items() if scores is not None}
        if self._rows * len({*given, *self._scores}) > MAX_SCORES:
            return False
        for name, scores in given.items():
            self._put(self._scores, name, slice(first_row, self._rows), scores)
        return True

    def add_changes(self, changes: Changes) -> None:
        """Note the classes of the scored pairs. Of several changes to one, the last stands."""
        scored = (changes.bin > 0) | changes.class_bins.any(axis=1)
        if not (added := changes.take(scored & (changes.sign > 0))):
            return
        rows: Any = added.row
        if (np.diff(rows) == 1).all():
            rows = slice(rows[0], rows[-1] + 1)
        for name in ("actual", "predicted", "version"):
            self._put(self._columns, name, rows, getattr(added, name).astype(np.uint16))
        for name in added.optional.keys() & {"weight", ACTUAL_SET}:
            self._put(self._columns, name, rows, added.optional[name])
        for segment in self._segments:
            codes = [n for (name, _), n in self._model.vocabulary.slices.items() if name == segment]
            found = np.where(np.isin(added.slices, codes), added.slices, 0).max(axis=1, initial=0)
            self._put(self._slices, segment, rows, found.astype(np.uint16))

    def pairs(self, version: str, code: int) -> ScoredPairs | None:
        """A version's pairs in one slice, if they were kept."""
        vocabulary, rows = self._model.vocabulary, self._rows_of(code)
        if rows is None or not self._columns or version not in vocabulary.versions:
            return None
        columns = {name: column.first(self._rows)[rows] for name, column in self._columns.items()}
        wanted = (columns["actual"] >= FIRST_CLASS) & (
            columns["version"] == vocabulary.versions[version]
        )
        kept = slice(None) if wanted.all() else wanted
        scores: dict[int | None, NDArray[np.float64]] = {}
        for name, column in self._scores.items():
            key = None if name is None else vocabulary.classes.get(vocabulary.class_name(name), 0)
            found = column.first(self._rows)[rows][kept]
            scores[key] = np.fmax(scores[key], found) if key in scores else found
        actual = columns["actual"][kept]
        return ScoredPairs(
            actual,
            columns["predicted"][kept],
            np.nan_to_num(columns["weight"][kept], nan=1) if "weight" in columns else None,
            scores.get(None, np.broadcast_to(np.nan, len(actual))),
            {key: found for key, found in scores.items() if key},
            columns[ACTUAL_SET][kept] if ACTUAL_SET in columns else None,
        )

    def _rows_of(self, code: int) -> NDArray[np.intp] | slice | None:
        """The rows in one slice, or None if its segment was not kept."""
        if code == OVERALL:
            return slice(None)
        segment, _ = list(self._model.vocabulary.slices)[code - 1]
        if segment not in self._slices:
            return None
        if not self._sorted or self._sorted[0] != segment:
            codes = self._slices[segment].first(self._rows)
            order = codes.argsort(kind="stable")
            self._sorted = segment, order, codes[order]
        _, order, codes = self._sorted
        return order[slice(*codes.searchsorted(np.array([code, code + 1], np.uint16)))]


class ScoreKeeper(Observer):
    """Keeps every score. With `segments`, slices' figures are exact as well as the overall ones."""

    def __init__(self, segments: bool) -> None:
        self._segments = segments

    def start(self, now: float) -> None:
        super().start(now)
        self._models: dict[str, _ScoredRows | None] = {}

    def before(self, model: Model, batch: Batch, first_row: int) -> None:
        if model.name not in self._models and model.config.scores:
            self._models[model.name] = _ScoredRows(model, self._segments)
        if (rows := self._models.get(model.name)) and not rows.add_scores(batch, first_row):
            self._models[model.name] = None

    def apply(self, model: str, changes: Changes) -> Changes:
        if rows := self._models.get(model):
            rows.add_changes(changes)
        return changes

    def attached_to(self, model: ModelSnapshot) -> ModelSnapshot:
        """The snapshot with the exact scores in each window. In files, a window holds all rows."""
        if not (rows := self._models.get(model.name)):
            return model

        def load(name: str, version: VersionSnapshot) -> dict[str, Any]:
            pairs = partial(rows.pairs, name)
            return {
                key: replace(aggregate, pairs=pairs)
                if isinstance(aggregate, Contents)
                else aggregate
                for key, aggregate in version.aggregates.items()
            }

        versions = {n: replace(v, load=partial(load, n, v)) for n, v in model.versions.items()}
        return replace(model, versions=versions)
