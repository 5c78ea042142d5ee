"""`fields: {scores: ...}`: every class's score in one column, as a list or a mapping."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from monitor.core.errors import quoted
from monitor.events.fields import paths
from monitor.events.row_errors import RowErrors
from monitor.events.table import Column
from monitor.events.values import MISSING_WORDS, NOT_A_NUMBER, RowError
from monitor.events.vocabulary import MAX_CLASSES

SCORES = "scores"
_MAX_CELLS = 20_000_000
_TOO_MANY = RowError(
    "too_many_classes",
    f"the scores are past the limit of {MAX_CLASSES:,} classes or {_MAX_CELLS:,} in one batch",
)


def by_class(
    column: Column,
    declared: Sequence[str],
    class_of: Callable[[Any], str | None],
    errors: RowErrors,
) -> dict[str, Column]:
    """A column of raw scores for each class. `class_of` reads a mapping's keys.

    >>> by_class([[0.2, 0.8], {"b": 0.6}], ["a", "b"], str, RowErrors(2))
    {'a': [0.2, None], 'b': [0.8, 0.6]}
    """
    if split := _split_list_series(column, declared):
        return split
    columns: dict[str, list[Any]] = {}
    class_of_key: dict[tuple[type, Any], str | None] = {}

    def name_of(key: Any) -> str | None:
        if not isinstance(key, str | int):
            return class_of(key)
        if (typed_key := (type(key), key)) not in class_of_key:
            class_of_key[typed_key] = class_of(key)
        return class_of_key[typed_key]

    error_of_row: dict[int, RowError] = {}
    for row, value in enumerate(paths.as_values(column)):
        try:
            pairs = [(name_of(key), score) for key, score in _pairs(value, declared)]
            scores = {name: score for name, score in pairs if name is not None}
            if len(scores) < len(pairs):
                raise RowError("bad_score", "scores must name each of their classes, and only once")
            class_count = len(columns) + sum(name not in columns for name in scores)
            if class_count > MAX_CLASSES or class_count * len(column) > _MAX_CELLS:
                raise RowError(_TOO_MANY.code, str(_TOO_MANY))
        except RowError as error:
            error_of_row[row] = RowError(error.code, str(error))
            continue
        for name, score in scores.items():
            if name not in columns:
                columns[name] = [None] * len(column)
            columns[name][row] = score
    errors.reject_rows(error_of_row)
    return dict(columns)


def _split_list_series(column: Column, declared: Sequence[str]) -> dict[str, Column] | None:
    """Fast path for a polars Series of lists that have a number for each class. Otherwise None."""
    if not declared or type(getattr(column, "dtype", None)).__name__ not in ("List", "Array"):
        return None
    lists = column.arr.to_list() if hasattr(column.dtype, "size") else column
    if lists.dtype.inner.is_numeric() and (lists.list.len() == len(declared)).all():
        return {name: lists.list.get(index) for index, name in enumerate(declared)}
    return None


def _pairs(value: Any, declared: Sequence[str]) -> Iterable[tuple[Any, Any]]:
    """One row's classes and scores."""
    if isinstance(value := paths.unpacked(value), str):
        if (text := value.strip()).startswith("[") and text.endswith("]"):
            # numpy prints an array with spaces, and Python a list of numbers with commas.
            value = text[1:-1].split("," if "," in text else None)
        elif not text or text in NOT_A_NUMBER or text.lower() in MISSING_WORDS:
            return ()
    if isinstance(value, Mapping):
        # In a Parquet struct, every row has every key, with null for the classes it lacks.
        return [(key, score) for key, score in value.items() if score is not None]
    if value is None or (isinstance(value, float) and value != value):
        return ()
    if not paths.is_list(value):
        raise RowError("bad_score", f"scores must be a list or a mapping, not {quoted(value)}")
    if all(isinstance(entry, Mapping) and entry.keys() >= {"label", "score"} for entry in value):
        return [(entry["label"], entry["score"]) for entry in value]
    if not declared:
        reason = "a list of scores needs its classes in order: declare `classes`, or give --classes"
        raise RowError("bad_score", reason)
    if len(value) != len(declared):
        raise RowError(
            "bad_score", f"there are {len(value):,} scores for {len(declared):,} classes"
        )
    return zip(declared, value, strict=True)
