"""Validation: from a table of one model's events to a `Batch`."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from monitor.core.caching import cached_property
from monitor.core.errors import listed
from monitor.events import columns, values
from monitor.events.batch import Batch
from monitor.events.coded import MAX_DISTINCT, Coded, categories
from monitor.events.column_names import example_mapping
from monitor.events.columns import Floats
from monitor.events.fields import guide, rankings, reviewers, scores
from monitor.events.fields.class_scores import ClassScoreReader
from monitor.events.fields.classes import IGNORED, ClassReader
from monitor.events.fields.label_sets import SetReader
from monitor.events.fields.score_lists import SCORES
from monitor.events.fields.segments import Segment
from monitor.events.fields.unanswered import blanks, mark_blanks
from monitor.events.row_errors import RowErrors
from monitor.events.schema import FIELDS, REVIEW_WEIGHT, SCHEMA, Field, ScoreIs, Type
from monitor.events.table import Column, Table, fold
from monitor.events.values import RowError

_TOO_MANY = f"the batch has over {MAX_DISTINCT:,} distinct"
_TOO_MANY_CLASSES = RowError(
    "too_many_classes", f"{_TOO_MANY} classes, past the limit (limits.classes)"
)
_TOO_MANY_VERSIONS = RowError(
    "too_many_versions", f"{_TOO_MANY} versions, past the limit (limits.versions)"
)
_FUTURE = RowError("future_timestamp", "timestamp is more than 5 minutes in the future")
_PAST = RowError("bad_timestamp", "timestamp is before 1800, so it stands for no real time")
_UNDECIDED = RowError(
    "no_prediction", "a score without a prediction needs two declared classes and a positive one"
)
# The types of the fields that go into `Batch.values`.
_NUMBER_TYPES = (Type.QUANTITY, Type.GUIDE, Type.REVIEWER)
_CONFIDENCE_ALONE = RowError("no_prediction", "a confidence needs the prediction that it is about")


@dataclass(frozen=True)
class BatchReader:
    """Reads tables for one model. A row's result depends on that row and the config alone."""

    classes: ClassReader
    positive: str | None
    threshold: float
    score_is: ScoreIs
    fields: Mapping[str, str]
    """The user's column for each field that is mapped, or "" for none."""
    segments: Sequence[Segment]
    timestamp_format: str | None
    text_bytes: int
    opt_in_columns: Mapping[str, str]
    """The user's column for each field that is opted into. A segment may have the same name."""
    sets: SetReader | None = None
    """The reader of sets of classes, if the model is multilabel."""
    is_ranked: bool = False
    """Whether a prediction may be a ranked list, as it may for top-k accuracy."""
    other_columns: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    """Further columns for a field, which are read where a row lacks the one in `fields`."""

    def read(self, table: Table, now: float) -> Batch:
        """Validate a table that arrived at `now`."""
        errors = RowErrors(len(table))
        errors.reject_rows(table.decode_errors)
        by_field = {field.name: self._field(table, field, now, errors) for field in self._schema}
        predicted, actual, score = by_field["prediction"], by_field["actual"], by_field["score"]
        predicted, ranking = rankings.split(predicted) if self.is_ranked else (predicted, None)
        score_lists = self.column(table, SCORES) if SCORES in self.fields else None
        class_scores = self.class_scores.read(table, score_lists, predicted, actual, score, errors)
        if score is not None and scores.is_confidence(self.score_is):
            errors.reject(~np.isnan(score) & ~predicted.present, _CONFIDENCE_ALONE)
            score = scores.of_positive(score, predicted, self.positive, self.classes.declared)
        if self._negative and (positive_score := class_scores.get(self.positive or "")) is not None:
            score = (
                positive_score
                if score is None
                else np.where(np.isnan(score), positive_score, score)
            )
        time = np.broadcast_to(float(now), len(table))
        if table.stamps is not None:
            time = np.fmin(table.stamps, time)
        if (timestamps := by_field["timestamp"]) is not None:
            time = np.where(np.isnan(timestamps), time, timestamps)
        segments = self._segments(table, errors)
        batch = Batch(
            id_texts=by_field["id"],
            time=time,
            version=by_field["version"],
            predicted=self._decide(predicted, score, class_scores, errors),
            actual=actual,
            score=score,
            class_scores=class_scores,
            segments=segments,
            row_errors=errors,
            values={
                name: column
                for name, column in by_field.items()
                if SCHEMA[name].type in _NUMBER_TYPES and column is not None
            },
            ranking=ranking,
        )
        if not self.sets:
            columns_that_predict = [*self.names_of("prediction"), *self.names_of("score")]
            batch = mark_blanks(batch, table, columns_that_predict)
        _reject_incomplete(batch, table)
        return _with_review_weights(without_ignored(batch))

    @cached_property
    def class_scores(self) -> ClassScoreReader:
        """The reader of the scores that name their classes."""
        scale = scores.SCALES.get(self.score_is)
        return ClassScoreReader(
            self.classes, self.fields, self.named_columns, scale, bool(self.sets)
        )

    def column(self, table: Table, name: str) -> Column | None:
        """The raw values of a field or a segment."""
        return table.column(*self.names_of(name))

    def names_of(self, name: str) -> list[str]:
        """The columns that may hold a field or a segment, in order of preference."""
        if self.fields.get(name) == "":
            return []
        names = (
            [self.fields[name], *self.other_columns.get(name, ())] if name in self.fields else []
        )
        # Evalmon's own name works too, unless `fields` gives that column another meaning.
        if name not in FIELDS or name not in self._mapped_columns:
            names.append(name)
        return names

    @cached_property
    def segment_fields(self) -> dict[str, bool]:
        """The fields that segments read, each with whether it must be a number."""
        parts = [part for segment in self.segments for part in segment.sources()]
        binned = {part.column for part in parts if part.bins}
        return {part.column: part.column in binned for part in parts}

    @property
    def named_columns(self) -> tuple[str, ...]:
        """The columns and paths that the config names."""
        others = (column for columns in self.other_columns.values() for column in columns)
        return (*self.fields.values(), *others, *self.opt_in_columns.values(), *self.segment_fields)

    def _segments(self, table: Table, errors: RowErrors) -> dict[str, Coded]:
        if not self.segments:
            return {}

        @cache
        def texts(name: str) -> Coded:
            read = partial(values.category, field=name, limit=self.text_bytes)
            return categories(self.column(table, name), len(table), read, errors)

        @cache
        def numbers(name: str) -> Floats:
            if (column := self.column(table, name)) is None:
                return np.full(len(table), np.nan)
            return columns.numbers(column, name, errors)

        return {segment.name: segment.values(texts, numbers) for segment in self.segments}

    @cached_property
    def _schema(self) -> list[Field]:
        """The fields to read, apart from `model`, which was read to route the rows here."""
        fields = (f for f in SCHEMA.values() if f.name in self.opt_in_columns or not f.opt_in)
        return [field for field in fields if field.name != "model"]

    @cached_property
    def _mapped_columns(self) -> set[str]:
        """The folded names of the columns that `fields` maps to one of evalmon's fields."""
        return {fold(column) for field, column in self.fields.items() if field in FIELDS}

    @cached_property
    def _negative(self) -> str | None:
        """The class that is not the positive one, if the model declares exactly two."""
        others = [name for name in self.classes.declared if name != self.positive]
        return others[0] if self.positive and len(others) == 1 else None

    def classes_in(self, column: Column | None, rows: int, field: str, errors: RowErrors) -> Coded:
        """A column of classes or, for a multilabel model, of sets."""
        if self.sets:
            return self.sets.column(column, rows, field, errors)
        if self.is_ranked and field == "prediction":
            return rankings.read(column, rows, self.classes, errors)
        read = partial(self.classes, field=field)
        return categories(column, rows, read, errors, _TOO_MANY_CLASSES)

    def _field(self, table: Table, field: Field, now: float, errors: RowErrors) -> Any:
        """Validate one field's column, according to its type.

        If the table has no such column, a class or text is absent in every row, and any other field
        is None.
        """
        name, limit = field.name, self.text_bytes
        column = (
            table.column(self.opt_in_columns[name]) if field.opt_in else self.column(table, name)
        )
        if field.type is Type.CLASS:
            return self.classes_in(column, len(table), name, errors)
        if field.type is Type.TEXT:
            read = partial(values.text, field=name, limit=limit)
            return categories(column, len(table), read, errors, _TOO_MANY_VERSIONS)
        if column is None or (field.type is Type.SCORE and self.sets):
            return None
        if field.type is Type.ID:
            return columns.identifiers(column, limit, errors)
        if field.type is Type.REVIEWER:
            return reviewers.numbers(column, limit, errors)
        if field.type is Type.GUIDE:
            guides = categories(column, len(table), self.classes.find, RowErrors(len(table)))
            return guide.fingerprints(guides) if any(guides.names) else None
        if field.type is Type.SCORE:
            return self.class_scores.score(column, errors)
        if field.type is Type.QUANTITY:
            # The counts record whether any weight or amount has come, so an empty column must be
            # treated as if it were not there.
            quantities = columns.quantities(column, name, errors)
            return None if np.isnan(quantities).all() else quantities
        times = columns.instants(column, self.timestamp_format, errors)
        errors.reject(future := times > now + values.CLOCK_SKEW, _FUTURE)
        errors.reject(past := times < values.YEAR_1800, _PAST)
        return np.where(future | past, np.nan, np.minimum(times, now))

    def _decide(
        self, given: Coded, score: Floats | None, by_class: dict[str, Floats], errors: RowErrors
    ) -> Coded:
        """Fill in the prediction, where a row has none, from its scores."""
        if self.sets:
            return self.sets.decide(given, by_class)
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


def without_ignored(batch: Batch) -> Batch:
    """Apply `ignore`: such an actual is absent, and such a prediction empties its whole row.

    An emptied row has no prediction, no actual and no class scores.
    """
    if IGNORED not in batch.predicted.names and IGNORED not in batch.actual.names:
        return batch
    rows = batch.predicted.equals(IGNORED)

    def emptied(column: Coded) -> Coded:
        codes = np.where(rows, len(column.names), column.codes.astype(np.intp))
        return Coded(codes, [*(name or None for name in column.names), None])

    return replace(
        batch,
        predicted=emptied(batch.predicted),
        actual=emptied(batch.actual),
        class_scores={
            name: np.where(rows, np.nan, column) for name, column in batch.class_scores.items()
        },
    )


def _with_review_weights(batch: Batch) -> Batch:
    """Give a weight to each row that was drawn for review, and in which the review is filled in."""
    if REVIEW_WEIGHT not in batch.values:
        return batch
    weights = np.where(batch.actual.present, batch.values[REVIEW_WEIGHT], np.nan)
    return replace(batch, values=batch.values | {"weight": weights})


def _reject_incomplete(batch: Batch, table: Table) -> None:
    """Reject the rows that are neither a prediction nor an outcome with an id."""

    def refuse(names: tuple[str, ...]) -> None:
        raise RowError(
            "no_prediction",
            "a row needs a prediction or a score, or else an id and an actual. "
            f"The fields here are {listed(names) or 'none'}; `fields` maps other names"
            + example_mapping(names),
        )

    lacking = ~batch.predicted.present & ~blanks(batch)
    if lacking.any():
        lacking &= ~(batch.actual.present & batch.has_id)
    if lacking.any() and len(rows := np.flatnonzero(lacking & batch.row_errors.good)):
        errors = RowErrors(len(rows))
        categories(table.names_by_row(rows), len(rows), refuse, errors)
        batch.row_errors.absorb(rows, errors)
