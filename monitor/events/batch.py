"""One model's events, validated: the step from a user's table to evalmon's own fields."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from monitor.errors import listed
from monitor.events import columns, values
from monitor.events.classes import ClassReader
from monitor.events.columns import Coded, Floats
from monitor.events.table import Column, Table, fold
from monitor.events.values import Fault
from monitor.events.verdicts import Verdicts

FIELDS = ("model", "version", "id", "timestamp", "prediction", "score", "actual")
SCORE_PREFIX = "score_"
CLOCK_SKEW = 300.0


@dataclass(frozen=True)
class Batch:
    """A table's rows in evalmon's terms. A row that `verdicts` rejects holds nothing of use."""

    ids: list[str | None] | None
    time: Floats
    version: Coded
    predicted: Coded
    actual: Coded
    score: Floats | None
    class_scores: dict[str, Floats]
    segments: dict[str, Coded]
    verdicts: Verdicts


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
        verdicts = Verdicts(len(table))
        for row, fault in table.faults.items():
            verdicts.reject(row, fault)

        def coded(name: str, read: "partial[str | None]") -> Coded:
            column = self._column(table, name)
            return columns.categories(column, len(table), partial(read, field=name), verdicts)

        actual = coded("actual", partial(self.classes))
        predicted = coded("prediction", partial(self.classes))
        raw_score, raw_ids = self._column(table, "score"), self._column(table, "id")
        score = None if raw_score is None else columns.scores(raw_score, "score", verdicts)
        class_scores = self._class_scores(table, (known, actual.names, predicted.names), verdicts)
        if score is None and self._negative and self.positive in class_scores:
            score = class_scores[self.positive]
        category = partial(values.category, limit=self.text_bytes)
        batch = Batch(
            ids=None
            if raw_ids is None
            else columns.identifiers(raw_ids, self.text_bytes, verdicts),
            time=self._times(table, now, verdicts),
            version=coded("version", partial(values.text, limit=self.text_bytes)),
            predicted=self._decide(predicted, score, class_scores, verdicts),
            actual=actual,
            score=score,
            class_scores=class_scores,
            segments={name: coded(name, category) for name in self.segments},
            verdicts=verdicts,
        )
        self._reject_incomplete(batch, table)
        return batch

    def _column(self, table: Table, name: str) -> Column | None:
        names = [self.fields[name]] if name in self.fields else []
        # Evalmon's own name works too, unless `fields` gives that column another meaning.
        if name not in FIELDS or name not in self._mapped:
            names.append(name)
        return table.column(*names)

    @property
    def _mapped(self) -> set[str]:
        return {fold(column) for field, column in self.fields.items() if field in FIELDS}

    @property
    def _negative(self) -> str | None:
        others = [name for name in self.classes.declared if name != self.positive]
        return others[0] if self.positive and len(others) == 1 else None

    def _times(self, table: Table, now: float, verdicts: Verdicts) -> Floats:
        column = self._column(table, "timestamp")
        default = np.full(len(table), now) if table.stamps is None else np.fmin(table.stamps, now)
        if column is None:
            return default
        times = columns.instants(column, self.timestamp_format, verdicts)
        ahead = Fault("future_timestamp", "timestamp is more than 5 minutes in the future")
        verdicts.reject(times > now + CLOCK_SKEW, ahead)
        verdicts.reject(times < 0, Fault("bad_timestamp", "timestamp is before 1970"))
        return np.where(np.isnan(times), default, np.minimum(times, now))

    def _class_scores(
        self, table: Table, seen: Sequence[Collection[str | None]], verdicts: Verdicts
    ) -> dict[str, Floats]:
        taken = {fold(name) for name in (*self.fields.values(), *self.segments)}
        sources = {name.strip(): name for name in table.names if fold(name) not in taken}
        found: dict[str, str] = {}
        for field, source in {**sources, **self.fields}.items():
            if field.lower().startswith(SCORE_PREFIX):
                try:
                    name = self.classes(field[len(SCORE_PREFIX) :], field)
                except Fault:
                    continue
                if name is not None:
                    found[name] = source
        if found and not self.classes.declared:
            found = _learned_class_columns(found, seen)
        order = self.classes.declared or sorted(found)
        return {
            name: columns.scores(column, SCORE_PREFIX + name, verdicts)
            for name in order
            if name in found and (column := table.column(found[name])) is not None
        }

    def _decide(
        self, given: Coded, score: Floats | None, by_class: dict[str, Floats], verdicts: Verdicts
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
            stacked = np.nan_to_num(np.column_stack(list(by_class.values())), nan=-1)
            scored = undecided & (stacked.max(axis=1) >= 0)
            codes = np.where(scored, len(names) + stacked.argmax(axis=1), codes)
            names += by_class
            undecided &= ~scored
        if score is not None:
            reason = "a score without a prediction needs two declared classes and a positive one"
            verdicts.reject(undecided & ~np.isnan(score), Fault("no_prediction", reason))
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
            batch.verdicts.reject(lacking, Fault("no_prediction", reason))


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


def route(
    table: Table, field: str, models: Collection[str], default: str | None, verdicts: Verdicts
) -> dict[str, NDArray[np.intp] | None]:
    """The rows of each model (None for all of them). Rows that name no known model are rejected."""

    def model_of(value: object) -> str:
        name = values.text(value, "model", 1024) or default
        if name is None:
            raise Fault("unknown_model", f"the row needs a model: one of {listed(models)}")
        if name not in models:
            raise Fault("unknown_model", f"model {listed([name])} is not one of {listed(models)}")
        return name

    column = table.column(field, "model") if field != "model" else table.column(field)
    if column is None and default and default in models:
        return {default: None}
    if column is None:
        column = [None] * len(table)
    coded = columns.categories(column, len(table), model_of, verdicts)
    if len(set(coded.names)) == 1 and coded.names[0] is not None:
        return {coded.names[0]: None}
    for row, fault in table.faults.items():
        verdicts.reject(row, fault)
    good = verdicts.good
    return {
        name: np.flatnonzero(np.array([n == name for n in coded.names]).take(coded.codes) & good)
        for name in dict.fromkeys(coded.names)
        if name is not None
    }
