"""A query's rows as events."""

from collections.abc import Sequence
from typing import Any

from monitor.core.errors import InputError, listed
from monitor.engine.pipeline import Pipeline
from monitor.events.fields.paths import first_given
from monitor.events.schema import SCORE_PREFIX
from monitor.events.table import Columns, fold
from monitor.events.values import RowError

_NO_ID = RowError("bad_value", "a row from a SQL source needs an id")


def table_of(
    rows: Sequence[Sequence[Any]], names: list[str], pipeline: Pipeline, model: str | None
) -> tuple[Columns, list[Any]]:
    """The rows and their ids, or an `InputError` if the query's columns cannot be counted.

    Rejecting every row instead would move the position past them all.
    """
    table = Columns(dict(zip(names, zip(*rows, strict=True), strict=True)))
    routed = pipeline.model_column(table) is not None
    readers = [*pipeline.readers.values()] if routed else [pipeline.reader(model)] if model else []

    def columns(*fields: str) -> list[Any]:
        found = (reader.column(table, field) for reader in readers for field in fields)
        return [column for column in found if column is not None]

    def refuse(lacking: str) -> InputError:
        return InputError(f"{lacking}. The query's columns are {listed(names)}: rename with `as`")

    if not readers:
        raise refuse("the source needs a `model`, or its query a column of that name")
    if not (found := columns("id")):
        raise refuse("there is no `id`")
    scored = any(fold(name).startswith(SCORE_PREFIX) for name in names)
    if not scored and not columns("prediction", "score", "actual"):
        raise refuse("there is no `prediction`, `score` or `actual`")
    ids = first_given(found)
    table.decode_errors = {row: _NO_ID for row, id_ in enumerate(ids) if id_ is None or id_ == ""}
    return table, ids
