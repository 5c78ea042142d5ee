"""Routing and validation: the first steps of every event, however evalmon is run."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from monitor.config.patterns import closest, is_pattern, matches
from monitor.config.schema import Config
from monitor.config.types import MAX_NAME_BYTES
from monitor.core.caching import cached_property
from monitor.core.errors import listed, quoted
from monitor.events import unread_columns, values
from monitor.events.batch import Batch
from monitor.events.coded import MAX_DISTINCT, Coded, categories
from monitor.events.reader import BatchReader
from monitor.events.row_errors import RowErrors
from monitor.events.table import Column, Table
from monitor.events.values import RowError

_TOO_MANY = RowError("unknown_model", f"the batch has over {MAX_DISTINCT:,} distinct models")


@dataclass(frozen=True)
class ModelRows:
    """The rows of a table that belong to one model."""

    model: str
    batch: Batch
    selection: NDArray[np.intp] | None = None

    @cached_property
    def rows(self) -> NDArray[np.intp]:
        """Where they are in the table."""
        return np.arange(len(self.batch)) if self.selection is None else self.selection


@dataclass(frozen=True)
class Validated:
    """A table's rows by model. `unrouted` has the errors of the rows that belong to no model."""

    parts: list[ModelRows]
    unrouted: RowErrors

    def row_errors(self) -> RowErrors:
        """Every error so far, by row of the table. Counting adds those of rows past a limit."""
        if self.parts and self.parts[0].selection is None:
            return self.parts[0].batch.row_errors
        errors = self.unrouted[:]
        for part in self.parts:
            errors.absorb(part.rows, part.batch.row_errors)
            errors.warnings += [
                w for w in part.batch.row_errors.warnings if w not in errors.warnings
            ]
        return errors


def too_many_models(config: Config) -> RowError:
    """The error of a row whose model would be one more than can be discovered."""
    limit = f"the limit of {config.limits.models} that are not declared (limits.models)"
    return RowError("too_many_models", f"the row's model is new, and past {limit}")


class Pipeline:
    """Reads tables under one config. It keeps no state, so any thread or worker may use it."""

    def __init__(self, config: Config) -> None:
        self.config = config
        distinct = {id(model): model for model in config.all_settings}
        made = {key: model.reader(config.limits.text_bytes) for key, model in distinct.items()}
        self.readers = {n: made[id(m)] for n, m in (config.models | config.patterns).items()}
        """By the name of each model, and by each pattern."""

    def reader(self, name: str) -> BatchReader:
        """The reader of a model that the config has, or can discover."""
        return self.readers.get(name) or self.readers[closest(self.config.patterns, name) or name]

    def read(
        self,
        table: Table,
        now: float,
        model: str | None = None,
        only: Collection[str] | None = None,
    ) -> Validated:
        """Validate a table that arrived at `now`. `model` is that of the rows that name none.

        The result may have models that are yet to be discovered, as many as there is room for. With
        `only`, which has names and patterns, the rows of other models are rejected as if those
        models did not exist.
        """
        config, unrouted, parts = self.config, RowErrors(len(table)), []
        routes = self._route(table, model or config.default_model, only, unrouted) if table else {}
        room, refused = config.limits.models - len(config.discovered), np.zeros(len(table), bool)
        for name, rows in routes.items():
            is_new = name not in config.models
            if is_new and room <= 0:
                refused[slice(None) if rows is None else rows] = True
                continue
            reader, of_model = self.reader(name), table if rows is None else table.take(rows)
            batch = reader.read(of_model, now)
            batch.row_errors.warnings = list(unread_columns.warnings(of_model, reader))
            parts.append(ModelRows(name, batch, rows))
            room -= bool(is_new and batch.row_errors.good.any())
        if room <= 0:
            unrouted.reject(refused, too_many_models(config))
        return Validated(parts, unrouted)

    def model_column(self, table: Table) -> Column | None:
        """The raw values that name each row's model."""
        field = self.config.model_field
        return table.column(*dict.fromkeys((field, "model"))) if field else None

    def _route(
        self, table: Table, default: str | None, only: Collection[str] | None, unrouted: RowErrors
    ) -> dict[str, NDArray[np.intp] | None]:
        """The indexes of each model's rows, or None for a model that has every row."""
        config, column = self.config, self.model_column(table)

        def allowed(name: str) -> bool:
            return only is None or matches(only, name)

        if column is None and default in config.models and allowed(default):
            return {default: None}

        @cache
        def choices() -> str:
            patterns = config.patterns if only is None else only if config.patterns else ()
            return listed(dict.fromkeys([*filter(allowed, config.models), *patterns]))

        def model_of(value: object) -> str:
            name = values.text(value, "model", 1024) or values.text(default, "model", 1024)
            if name is None:
                raise RowError("unknown_model", f"the row needs a model: one of {choices()}")
            if not (allowed(name) and config.settings_of(name)):
                raise RowError("unknown_model", f"model {quoted(name)} is not one of {choices()}")
            if is_pattern(name) or len(name.encode()) > MAX_NAME_BYTES:
                problem = f"a model's name has no * and at most {MAX_NAME_BYTES} bytes"
                raise RowError("unknown_model", f"{problem}, unlike {quoted(name)}")
            return name

        errors = RowErrors(len(table))
        errors.reject_rows(table.decode_errors)
        column = [None] * len(table) if column is None else column
        coded = categories(column, len(table), model_of, errors, _TOO_MANY)
        if len(set(coded.names)) == 1 and coded.names[0] is not None:
            return {coded.names[0]: None}
        without_model = np.flatnonzero(~coded.present)
        unrouted.absorb(without_model, errors[without_model])
        return dict(_rows_by_name(coded))


def _rows_by_name(coded: Coded) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Each name with the indexes of its rows, in the order of their first rows."""
    distinct = Coded.of(coded.names)  # several spellings may have been read as one name
    codes = distinct.codes[coded.codes]
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    for rows in sorted(groups, key=lambda rows: int(rows[0])):
        if name := distinct.names[codes[rows[0]]]:
            yield name, rows
