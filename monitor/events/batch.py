"""One model's events, validated: the step from a user's table to evalmon's own fields."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from monitor.errors import listed, quoted
from monitor.events import columns, values
from monitor.events.classes import ClassReader
from monitor.events.columns import Coded, Floats
from monitor.events.row_errors import RowErrors
from monitor.events.table import Column, Records, Table, fold
from monitor.events.values import RowError
from monitor.events.vocabulary import MAX_CLASSES

FIELDS = ("model", "version", "id", "timestamp", "prediction", "score", "actual")
SCORE_PREFIX = "score_"
CLOCK_SKEW = 300.0
_MAX_SCORES = 20_000_000
_TOO_MANY = f"the batch has over {columns.MAX_DISTINCT:,} distinct"
_CLASSES = RowError("too_many_classes", f"{_TOO_MANY} classes, past the limit (limits.classes)")
_VERSIONS = RowError("too_many_versions", f"{_TOO_MANY} versions, past the limit (limits.versions)")
_MODELS = RowError("unknown_model", f"{_TOO_MANY} models")


@dataclass(frozen=True)
class Batch:
    """A table's rows in evalmon's terms. A row that `row_errors` rejects holds nothing of use."""

    ids: list[str | None] | None
    time: Floats
    version: Coded
    predicted: Coded
    actual: Coded
    score: Floats | None
    class_scores: dict[str, Floats]
    segments: dict[str, Coded]
    row_errors: RowErrors


@dataclass(frozen=True)
class BatchReader:
    """Reads tables for one model. It keeps no state, so any thread or worker may use it."""

    classes: ClassReader
    positive: str | None
    threshold: float
    fields: Mapping[str, str]
    segments: Sequence[str]
    timestamp_format: str | None
    text_bytes: int

    def read(self, table: Table, now: float, known: Collection[str] = ()) -> Batch:
        """Validate a table that arrived at `now`. `known` holds the classes learned so far."""
        row_errors = RowErrors(len(table))
        row_errors.reject_rows(table.faults)

        def coded(
            name: str, read: Callable[..., str | None], excess: RowError | None = None
        ) -> Coded:
            column, limit = self.column(table, name), self.text_bytes
            return columns.categories(
                column, len(table), lambda v: read(v, name, limit), row_errors, excess
            )

        actual = self.read_classes(table, "actual", row_errors)
        predicted = self.read_classes(table, "prediction", row_errors)
        seen = (known, actual.names, predicted.names)
        score, class_scores = self.read_scores(table, seen, row_errors)
        raw_ids = self.column(table, "id")
        batch = Batch(
            ids=None
            if raw_ids is None
            else columns.identifiers(raw_ids, self.text_bytes, row_errors),
            time=self._times(table, now, row_errors),
            version=coded("version", values.text, _VERSIONS),
            predicted=self._decide(predicted, score, class_scores, row_errors),
            actual=actual,
            score=score,
            class_scores=class_scores,
            segments={name: coded(name, values.category) for name in self.segments},
            row_errors=row_errors,
        )
        self._reject_incomplete(batch, table)
        return batch

    def read_classes(self, table: Table, field: str, row_errors: RowErrors) -> Coded:
        """The classes in `actual` or `prediction`."""
        column = self.column(table, field)
        return columns.categories(
            column, len(table), lambda v: self.classes(v, field), row_errors, _CLASSES
        )

    def read_scores(
        self, table: Table, seen: Sequence[Collection[str | None]], row_errors: RowErrors
    ) -> tuple[Floats | None, dict[str, Floats]]:
        """The positive class's score, and each class's own. `seen` holds the classes so far."""
        raw = self.column(table, "score")
        score = None if raw is None else columns.scores(raw, "score", row_errors)
        by_class = self._class_scores(table, seen, row_errors)
        if score is None and self._negative and self.positive in by_class:
            score = by_class[self.positive]
        return score, by_class

    def column(self, table: Table, name: str) -> Column | None:
        """The raw values of a field or a segment."""
        return table.column(*self.names_of(name))

    def names_of(self, name: str) -> list[str]:
        """The columns that may hold a field or a segment, the best first."""
        names = [self.fields[name]] if name in self.fields else []
        # Evalmon's own name works too, unless `fields` gives that column another meaning.
        if name not in FIELDS or name not in self._mapped:
            names.append(name)
        return names

    @cached_property
    def _mapped(self) -> set[str]:
        return {fold(column) for field, column in self.fields.items() if field in FIELDS}

    @cached_property
    def _negative(self) -> str | None:
        others = [name for name in self.classes.declared if name != self.positive]
        return others[0] if self.positive and len(others) == 1 else None

    def _times(self, table: Table, now: float, row_errors: RowErrors) -> Floats:
        default = np.full(len(table), now) if table.stamps is None else np.fmin(table.stamps, now)
        if not table.has(*self.names_of("timestamp")):
            return default
        times = self.written_times(table, now, row_errors)
        return np.where(np.isnan(times), default, times)

    def written_times(self, table: Table, now: float, row_errors: RowErrors) -> Floats:
        """The rows' own timestamps, with NaN where there is no usable one."""
        if (column := self.column(table, "timestamp")) is None:
            return np.full(len(table), np.nan)
        times = columns.instants(column, self.timestamp_format, row_errors)
        ahead = RowError("future_timestamp", "timestamp is more than 5 minutes in the future")
        row_errors.reject(future := times > now + CLOCK_SKEW, ahead)
        row_errors.reject(past := times < 0, RowError("bad_timestamp", "timestamp is before 1970"))
        return np.where(future | past, np.nan, np.minimum(times, now))

    def _class_scores(
        self, table: Table, seen: Sequence[Collection[str | None]], row_errors: RowErrors
    ) -> dict[str, Floats]:
        taken = {fold(name) for name in (*self.fields.values(), *self.segments)}
        sources = {name.strip(): name for name in table.names if fold(name) not in taken}
        found: dict[str, str] = {}
        for field, source in {**sources, **self.fields}.items():
            if field.lower().startswith(SCORE_PREFIX):
                try:
                    name = self.classes(field[len(SCORE_PREFIX) :], field)
                except RowError:
                    continue
                if name is not None:
                    found[name] = source
        if found and not self.classes.declared:
            found = _learned_class_columns(found, seen)
        # Records that each score classes of their own would fill a vast, empty grid.
        if len(found) > MAX_CLASSES or (
            isinstance(table, Records) and len(found) * len(table) > _MAX_SCORES
        ):
            reason = (
                f"{len(table):,} rows with scores for {len(found):,} classes are past the limit of "
                f"{MAX_CLASSES:,} classes or {_MAX_SCORES:,} scores in one batch"
            )
            row_errors.reject(row_errors.good, RowError("too_many_classes", reason))
            return {}
        order = self.classes.declared or sorted(found)
        return {
            name: columns.scores(column, SCORE_PREFIX + name, row_errors)
            for name in order
            if name in found and (column := table.column(found[name])) is not None
        }

    def _decide(
        self, given: Coded, score: Floats | None, by_class: dict[str, Floats], row_errors: RowErrors
    ) -> Coded:
        """Fill in the prediction, where a row has none, from its scores."""
        if score is None and not by_class:
            return given
        undecided = ~given.present
        if not undecided.any():
            return given
        codes, names = given.codes.astype(np.intp), list(given.names)
        if score is not None and self._negative:
            scored = undecided & ~np.isnan(score)
            codes = np.where(scored, len(names) + (score >= self.threshold), codes)
            names += [self._negative, self.positive]
            undecided &= ~scored
        if len(by_class) > 1:
            stacked = np.nan_to_num(np.column_stack(list(by_class.values())), False, nan=-1)
            scored = undecided & (stacked.max(axis=1) >= 0)
            codes = np.where(scored, len(names) + stacked.argmax(axis=1), codes)
            names += by_class
            undecided &= ~scored
        if score is not None:
            reason = "a score without a prediction needs two declared classes and a positive one"
            row_errors.reject(undecided & ~np.isnan(score), RowError("no_prediction", reason))
        return Coded(codes, names)

    def _reject_incomplete(self, batch: Batch, table: Table) -> None:
        lacking = ~batch.predicted.present
        if lacking.any() and batch.ids is not None:
            lacking &= ~(batch.actual.present & np.array(batch.ids, dtype=bool))
        if lacking.any():
            reason = (
                "a row needs a prediction or a score, or else an id and an actual. "
                f"The fields here are {listed(table.names) or 'none'}; `fields` maps other names"
            )
            batch.row_errors.reject(lacking, RowError("no_prediction", reason))


def _learned_class_columns(
    found: dict[str, str], seen: Sequence[Collection[str | None]]
) -> dict[str, str]:
    """With no declared classes, `score_x` columns count only as a set that names a seen class.

    That keeps a stray `score_raw` from becoming a class.
    """
    spelling = {fold(name): name for names in seen for name in names if name is not None}
    if len(found) < 2 or (spelling and not any(fold(name) in spelling for name in found)):
        return {}
    exact = set(spelling.values())
    return {n if n in exact else spelling.get(fold(n), n): column for n, column in found.items()}


def model_column(table: Table, field: str) -> Column | None:
    """The raw values that name each row's model."""
    return table.column(*dict.fromkeys((field, "model"))) if field else None


def route(
    table: Table, field: str, models: Collection[str], default: str | None, row_errors: RowErrors
) -> dict[str, NDArray[np.intp] | None]:
    """The rows of each model (None for all of them). Rows that name no known model are rejected.

    `field` holds the model's name. If it is empty, no field does.
    """
    column = model_column(table, field)
    if column is None and default and default in models:
        return {default: None}
    choices = listed(models)

    def model_of(value: object) -> str:
        name = values.text(value, "model", 1024) or default
        if name is None:
            raise RowError("unknown_model", f"the row needs a model: one of {choices}")
        if name not in models:
            raise RowError("unknown_model", f"model {quoted(name)} is not one of {choices}")
        return name

    unrouted = RowErrors(len(table))
    unrouted.reject_rows(table.faults)
    column = [None] * len(table) if column is None else column
    coded = columns.categories(column, len(table), model_of, unrouted, _MODELS)
    if len(set(coded.names)) == 1 and coded.names[0] is not None:
        return {coded.names[0]: None}
    row_errors.absorb(np.arange(len(table)), unrouted)
    good = row_errors.good
    return {
        name: np.flatnonzero(np.array([n == name for n in coded.names]).take(coded.codes) & good)
        for name in dict.fromkeys(coded.names)
        if name is not None
    }
