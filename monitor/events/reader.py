"""Validation: from a table of one model's events to a `Batch`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from monitor.errors import listed
from monitor.events import columns, score_lists, values
from monitor.events.batch import Batch
from monitor.events.classes import ClassReader
from monitor.events.columns import Coded, Floats
from monitor.events.likely_columns import likely_mapping
from monitor.events.row_errors import RowErrors
from monitor.events.schema import FIELDS, SCHEMA, SCORE_PREFIX, Field, Type
from monitor.events.score_lists import SCORES
from monitor.events.segments import Segment
from monitor.events.table import Column, Records, Table, fold
from monitor.events.values import RowError
from monitor.events.vocabulary import MAX_CLASSES

_MAX_SCORES = 20_000_000
_TOO_MANY = f"the batch has over {columns.MAX_DISTINCT:,} distinct"
_CLASSES = RowError("too_many_classes", f"{_TOO_MANY} classes, past the limit (limits.classes)")
_VERSIONS = RowError("too_many_versions", f"{_TOO_MANY} versions, past the limit (limits.versions)")
_FUTURE = RowError("future_timestamp", "timestamp is more than 5 minutes in the future")
_UNDECIDED = RowError(
    "no_prediction", "a score without a prediction needs two declared classes and a positive one"
)


@dataclass(frozen=True)
class BatchReader:
    """Reads tables for one model. A row's result depends on that row and the config alone."""

    classes: ClassReader
    positive: str | None
    threshold: float
    fields: Mapping[str, str]
    """The user's column for each field that is mapped, or "" for none."""
    segments: Sequence[Segment]
    timestamp_format: str | None
    text_bytes: int
    opted: Mapping[str, str]
    """The user's column for each field that is opted into. A segment may have the same name."""

    def read(self, table: Table, now: float) -> Batch:
        """Validate a table that arrived at `now`."""
        errors = RowErrors(len(table))
        errors.reject_rows(table.faults)
        found = {field.name: self._field(table, field, now, errors) for field in self._schema}
        predicted, actual, score = found["prediction"], found["actual"], found["score"]
        class_scores = self._class_scores(table, predicted, actual, score, errors)
        class_scores = self._with_listed_scores(table, class_scores, errors)
        if self._negative and (own := class_scores.get(self.positive or "")) is not None:
            score = own if score is None else np.where(np.isnan(score), own, score)
        time = np.full(len(table), now) if table.stamps is None else np.fmin(table.stamps, now)
        if (written := found["timestamp"]) is not None:
            time = np.where(np.isnan(written), time, written)
        segments = self._segments(table, errors)
        batch = Batch(
            id_texts=found["id"],
            time=time,
            version=found["version"],
            predicted=self._decide(predicted, score, class_scores, errors),
            actual=actual,
            score=score,
            class_scores=class_scores,
            segments=segments,
            row_errors=errors,
            values={n: own for n, own in found.items() if SCHEMA[n].opt_in and own is not None},
        )
        _reject_incomplete(batch, table)
        return batch

    def column(self, table: Table, name: str) -> Column | None:
        """The raw values of a field or a segment."""
        return table.column(*self.names_of(name))

    def names_of(self, name: str) -> list[str]:
        """The columns that may hold a field or a segment, the best first."""
        if self.fields.get(name) == "":
            return []
        names = [self.fields[name]] if name in self.fields else []
        # Evalmon's own name works too, unless `fields` gives that column another meaning.
        if name not in FIELDS or name not in self._mapped:
            names.append(name)
        return names

    @cached_property
    def segment_fields(self) -> dict[str, bool]:
        """The fields that segments read, each with whether it must be a number."""
        parts = [part for segment in self.segments for part in segment.sources()]
        return {p.column: any(o.bins for o in parts if o.column == p.column) for p in parts}

    @property
    def named_columns(self) -> tuple[str, ...]:
        """The columns and paths that the config names."""
        return (*self.fields.values(), *self.opted.values(), *self.segment_fields)

    def _segments(self, table: Table, errors: RowErrors) -> dict[str, Coded]:
        if not self.segments:
            return {}

        @cache
        def texts(name: str) -> Coded:
            read = partial(values.category, field=name, limit=self.text_bytes)
            return columns.categories(self.column(table, name), len(table), read, errors)

        @cache
        def numbers(name: str) -> Floats:
            if (column := self.column(table, name)) is None:
                return np.full(len(table), np.nan)
            return columns.numbers(column, name, errors)

        return {segment.name: segment.values(texts, numbers) for segment in self.segments}

    @cached_property
    def _schema(self) -> list[Field]:
        """The fields to read. Routing has read `model`."""
        fields = (f for f in SCHEMA.values() if f.name in self.opted or not f.opt_in)
        return [field for field in fields if field.name != "model"]

    @cached_property
    def _mapped(self) -> set[str]:
        return {fold(column) for field, column in self.fields.items() if field in FIELDS}

    @cached_property
    def _negative(self) -> str | None:
        others = [name for name in self.classes.declared if name != self.positive]
        return others[0] if self.positive and len(others) == 1 else None

    def _field(self, table: Table, field: Field, now: float, errors: RowErrors) -> Any:
        """One column, validated by its type. Text that is missing is absent in every row."""
        name, limit = field.name, self.text_bytes
        column = table.column(self.opted[name]) if field.opt_in else self.column(table, name)
        if field.type is Type.CLASS:
            read = partial(self.classes, field=name)
            return columns.categories(column, len(table), read, errors, _CLASSES)
        if field.type is Type.TEXT:
            read = partial(values.text, field=name, limit=limit)
            return columns.categories(column, len(table), read, errors, _VERSIONS)
        if column is None:
            return None
        if field.type is Type.ID:
            return columns.identifiers(column, limit, errors)
        if field.type is Type.SCORE:
            return columns.scores(column, name, errors)
        if field.type is Type.QUANTITY:
            return columns.quantities(column, name, errors)
        times = columns.instants(column, self.timestamp_format, errors)
        errors.reject(future := times > now + values.CLOCK_SKEW, _FUTURE)
        errors.reject(past := times < 0, RowError("bad_timestamp", "timestamp is before 1970"))
        return np.where(future | past, np.nan, np.minimum(times, now))

    def _score_columns(self, table: Table) -> dict[str, list[str]]:
        """The `score_<class>` columns of each class, the best first."""
        taken = {fold(name) for name in self.named_columns}
        taken |= {fold(field) for field, column in self.fields.items() if not column}
        own = [(name.strip(), name) for name in sorted(table.names) if fold(name) not in taken]
        found: dict[str, list[str]] = {}
        for field, column in (*self.fields.items(), *own):
            if field.lower().startswith(SCORE_PREFIX) and table.has(column):
                # A header in capitals says nothing about the case of its class.
                capitals = field.isupper() and not self.classes.declared
                suffix = (field.lower() if capitals else field)[len(SCORE_PREFIX) :]
                if name := self.classes.find(suffix):
                    found.setdefault(name, []).append(column)
        return found

    def _class_scores(
        self, table: Table, predicted: Coded, actual: Coded, score: Floats | None, errors: RowErrors
    ) -> dict[str, Floats]:
        found = self._score_columns(table)
        # Records that each score classes of their own would fill a vast, empty grid.
        if len(found) > MAX_CLASSES or (
            isinstance(table, Records) and len(found) * len(table) > _MAX_SCORES
        ):
            reason = (
                f"{len(table):,} rows with scores for {len(found):,} classes are past the limit of "
                f"{MAX_CLASSES:,} classes or {_MAX_SCORES:,} scores in one batch"
            )
            errors.reject(errors.good, RowError("too_many_classes", reason))
            return {}
        if not self.classes.declared and len(found) < 2:
            return {}
        own_errors = errors if self.classes.declared else RowErrors(len(table))
        scores, given = {}, {}
        for name in filter(found.__contains__, self.classes.declared or sorted(found)):
            column, bad = table.exactly(found[name]), RowErrors(len(table))
            scores[name] = columns.scores(column, SCORE_PREFIX + name, bad)
            given[name] = ~(np.isnan(scores[name]) & bad.good)
            own_errors.absorb(slice(None), bad)
        if self.classes.declared:
            return scores
        scores, used = _of_learned_classes(scores, given, predicted, actual, score)
        errors.absorb(np.flatnonzero(used), own_errors[np.flatnonzero(used)])
        return scores

    def listed_scores(self, column: Column, errors: RowErrors) -> dict[str, Column]:
        """Each class's raw scores, from a column of lists or mappings."""
        class_of = partial(self.classes, field="the scores' class")
        return score_lists.by_class(column, self.classes.declared, class_of, errors)

    def _with_listed_scores(
        self, table: Table, scores: dict[str, Floats], errors: RowErrors
    ) -> dict[str, Floats]:
        """Add the class scores that rows hold together, in the column of `fields.scores`."""
        if SCORES not in self.fields or (column := self.column(table, SCORES)) is None:
            return scores
        for name, own in self.listed_scores(column, errors).items():
            own = columns.scores(own, SCORE_PREFIX + name, errors)
            scores[name] = np.where(np.isnan(own), scores.get(name, np.nan), own)
        return {n: scores[n] for n in self.classes.declared or sorted(scores) if n in scores}

    def _decide(
        self, given: Coded, score: Floats | None, by_class: dict[str, Floats], errors: RowErrors
    ) -> Coded:
        """Fill in the prediction, where a row has none, from its scores."""
        if (score is None and not by_class) or not (undecided := ~given.present).any():
            return given
        codes, names = given.codes.astype(np.intp), list(given.names)
        if score is not None and self._negative:
            scored = undecided & ~np.isnan(score)
            codes = np.where(scored, len(names) + (score >= self.threshold), codes)
            names += [self._negative, self.positive]
            undecided &= ~scored
        if len(by_class) > 1:
            stacked = np.nan_to_num(np.column_stack(list(by_class.values())), False, nan=-1)
            scored = undecided & ((stacked >= 0).sum(axis=1) > 1)
            codes = np.where(scored, len(names) + stacked.argmax(axis=1), codes)
            names += by_class
            undecided &= ~scored
        if score is not None:
            errors.reject(undecided & ~np.isnan(score), _UNDECIDED)
        return Coded(codes, names)


def _of_learned_classes(
    scores: dict[str, Floats],
    given: dict[str, np.ndarray],
    predicted: Coded,
    actual: Coded,
    score: Floats | None,
) -> tuple[dict[str, Floats], np.ndarray]:
    """With no declared classes: the `score_x` values that are classes' scores, and their rows.

    A stray `score_raw` must not become a class. So a row needs two or more, and one must be for
    its own prediction or actual. Failing that, they must be all that it has to predict by.
    """
    left = several = np.sum(list(given.values()), axis=0) > 1
    found: dict[str, Floats] = {}

    def accept(rows: np.ndarray, spell: Any) -> None:
        for name, own in scores.items() if rows.any() else ():
            found[spell(name)] = np.where(rows & given[name], own, found.get(spell(name), np.nan))

    for spell in (str, str.lower, str.upper, str.capitalize):
        if left.any():
            named = [
                own & (predicted.equals(spell(name)) | actual.equals(spell(name)))
                for name, own in given.items()
            ]
            accept(rows := left & np.any(named, axis=0), spell)
            left = left & ~rows
    alone = left & ~predicted.present & (score is None or np.isnan(score))
    if alone.any():
        alone &= ~actual.present | (abs(np.nansum(list(scores.values()), axis=0) - 1) < 0.02)
        accept(alone, str)
    return dict(sorted(found.items())), several & (~left | alone)


def _reject_incomplete(batch: Batch, table: Table) -> None:
    def refuse(names: tuple[str, ...]) -> None:
        raise RowError(
            "no_prediction",
            "a row needs a prediction or a score, or else an id and an actual. "
            f"The fields here are {listed(names) or 'none'}; `fields` maps other names"
            + likely_mapping(names),
        )

    lacking = ~batch.predicted.present
    if lacking.any() and batch.ids:
        lacking &= ~(batch.actual.present & np.array(batch.ids, dtype=bool))
    if lacking.any() and len(rows := np.flatnonzero(lacking & batch.row_errors.good)):
        errors = RowErrors(len(rows))
        columns.categories(table.names_by_row(rows), len(rows), refuse, errors)
        batch.row_errors.absorb(rows, errors)
