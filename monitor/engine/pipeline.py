"""Routing and validation: the first steps of every event, however evalmon is run."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.config.schema import Config
from monitor.core.caching import cached_property
from monitor.core.errors import listed, quoted
from monitor.events import values
from monitor.events.batch import Batch
from monitor.events.coded import MAX_DISTINCT, categories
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
        return errors


class Pipeline:
    """Reads tables under one config. It keeps no state, so any thread or worker may use it."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.readers = {n: m.reader(config.limits.text_bytes) for n, m in config.models.items()}

    def read(
        self,
        table: Table,
        now: float,
        model: str | None = None,
        only: Collection[str] | None = None,
    ) -> Validated:
        """Validate a table that arrived at `now`. `model` is that of the rows that name none.

        With `only`, the rows of other models are rejected as if those models did not exist.
        """
        known = self.readers if only is None else [name for name in only if name in self.readers]
        unrouted = RowErrors(len(table))
        routes = (
            self._route(table, model or self.config.only_model, known, unrouted) if table else {}
        )
        parts = [
            ModelRows(name, self.readers[name].read(of_model, now), rows)
            for name, rows in routes.items()
            if (of_model := table if rows is None else table.take(rows))
        ]
        return Validated(parts, unrouted)

    def model_column(self, table: Table) -> Column | None:
        """The raw values that name each row's model."""
        field = self.config.model_field
        return table.column(*dict.fromkeys((field, "model"))) if field else None

    def _route(
        self, table: Table, default: str | None, known: Collection[str], unrouted: RowErrors
    ) -> dict[str, NDArray[np.intp] | None]:
        """The indexes of each model's rows, or None for a model that has every row."""
        column = self.model_column(table)
        if column is None and default and default in known:
            return {default: None}
        choices = listed(known)

        def model_of(value: object) -> str:
            name = values.text(value, "model", 1024) or default
            if name is None:
                raise RowError("unknown_model", f"the row needs a model: one of {choices}")
            if name not in known:
                raise RowError("unknown_model", f"model {quoted(name)} is not one of {choices}")
            return name

        errors = RowErrors(len(table))
        errors.reject_rows(table.faults)
        column = [None] * len(table) if column is None else column
        coded = categories(column, len(table), model_of, errors, _TOO_MANY)
        if len(set(coded.names)) == 1 and coded.names[0] is not None:
            return {coded.names[0]: None}
        without_model = np.flatnonzero(~coded.present)
        unrouted.absorb(without_model, errors[without_model])
        return {n: np.flatnonzero(coded.equals(n)) for n in dict.fromkeys(coded.names) if n}
