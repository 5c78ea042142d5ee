"""Columns of few distinct values, each of which is read only once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.events.row_errors import MAX_REASONS, RowErrors, like
from monitor.events.table import Column
from monitor.events.values import RowError

SAMPLE_ROWS = 2000
MAX_DISTINCT = 20_000


@dataclass(frozen=True)
class Coded:
    """A dictionary-coded column: row i holds `names[codes[i]]`, and None means absent."""

    codes: NDArray[Any]
    names: list[str | None]

    @staticmethod
    def of(names: list[str | None]) -> "Coded":
        """A list of names, coded."""
        return Coded(*_number(names))

    @staticmethod
    def concatenate(parts: Sequence["Coded"]) -> "Coded":
        """The rows of several columns."""
        index: defaultdict[str | None, int] = defaultdict(count().__next__)
        codes = [np.array([index[name] for name in p.names], np.int32)[p.codes] for p in parts]
        return Coded(np.concatenate(codes), list(index))

    def __getitem__(self, rows: NDArray[np.intp] | slice) -> "Coded":
        codes = self.codes[rows]
        if len(codes) >= len(self.names):
            return Coded(codes, self.names)
        # Later steps look at every name, which a few rows of a long column must not pay for.
        return Coded(np.arange(len(codes)), [self.names[code] for code in codes.tolist()])

    def tolist(self) -> list[str | None]:
        """Each row's name."""
        return [self.names[code] for code in self.codes.tolist()]

    def used(self, rows: NDArray[np.bool_]) -> list[str]:
        """The names that some rows have."""
        codes = np.flatnonzero(np.bincount(self.codes if rows.all() else self.codes[rows]))
        return [name for code in codes.tolist() if (name := self.names[code])]

    def equals(self, name: str) -> NDArray[np.bool_]:
        """A mask of the rows that have this value."""
        return np.array([own == name for own in self.names], bool).take(self.codes)

    @property
    def present(self) -> NDArray[np.bool_]:
        """A mask of the rows that have a value."""
        known = np.array([name is not None for name in self.names], bool)
        if known.all() or not known.any():
            return np.full(len(self.codes), known.all())
        return known.take(self.codes)


def categories(
    column: Column | None,
    rows: int,
    read: Callable[[Any], str | None],
    row_errors: RowErrors,
    excess: RowError | None = None,
) -> Coded:
    """A column of few distinct values, with `read` called once for each.

    With `excess`, only the `MAX_DISTINCT` most frequent are read, and the rest get that error.
    """
    if column is None:
        return Coded(np.zeros(rows, np.uint8), [None])
    codes, distinct = _factorize(column)
    if excess is None or len(distinct) <= MAX_DISTINCT:
        names, errors = read_each(distinct, read)
    else:
        kept = np.argsort(-np.bincount(codes), kind="stable")[:MAX_DISTINCT]
        recoded = np.full(len(distinct), MAX_DISTINCT)
        recoded[kept] = np.arange(MAX_DISTINCT)
        names, errors = read_each((distinct[code] for code in kept.tolist()), read)
        # If nearly all that were read have an error, it says more about the rest than `excess`.
        errors[MAX_DISTINCT] = errors[max(errors)] if len(errors) > MAX_REASONS else excess
        codes, names = recoded[codes], [*names, None]
    row_errors.reject_values(codes, errors)
    return Coded(codes, names)


def read_each(
    raw: Iterable[Any], read: Callable[[Any], Any]
) -> tuple[list[Any], dict[int, RowError]]:
    """Each value as it is read, or None and an error."""
    results: list[Any] = []
    errors: dict[int, RowError] = {}
    shared: dict[str, RowError] = {}
    for value in raw:
        try:
            results.append(read(value))
        except RowError as error:
            if len(errors) < MAX_REASONS:
                errors[len(results)] = RowError(error.code, str(error))
            else:
                errors[len(results)] = shared[error.code] = shared.get(error.code) or like(error)
            results.append(None)
    return results, errors


def _factorize(column: Column) -> tuple[NDArray[Any], list[Any]]:
    if isinstance(column, list):
        return _factorize_list(column)
    if not isinstance(column, np.ndarray):
        return _factorize_series(column)
    if column.dtype.kind in "iu" and len(column) and 0 <= column.min() <= column.max() < 64:
        return column, list(range(column.max() + 1))
    distinct, codes = np.unique(column, return_inverse=True)
    return codes, distinct.tolist()


def _factorize_list(column: list[Any]) -> tuple[NDArray[Any], list[Any]]:
    with suppress(TypeError):  # a list or a dict has no hash
        codes, distinct = _number(column)
        # Python holds 1, 1.0 and True equal, so only text needs no look at every value's type.
        if set(map(type, distinct)) <= {str, NoneType}:
            return codes, distinct
        if len(set(map(type, column)) - {str, NoneType}) == 1:
            return codes, distinct
    keys = [(type(v), v if isinstance(v, str | int | float) else id(v)) for v in column]
    return _number(keys)[0], list(dict(zip(keys, column, strict=True)).values())


def _number(keys: list[Any]) -> tuple[NDArray[Any], list[Any]]:
    """Number the distinct keys, in one pass that runs no Python code."""
    index: defaultdict[Any, int] = defaultdict(count().__next__)
    codes = itemgetter(*keys)(index) if len(keys) > 1 else [index[key] for key in keys]
    if len(index) <= 256:
        return np.frombuffer(bytearray(codes), np.uint8), list(index)
    return np.array(codes, np.intp), list(index)


def _factorize_series(column: Any) -> tuple[NDArray[Any], list[Any]]:
    import polars as pl

    if column.dtype.is_integer() and not column.has_nulls() and "128" not in str(column.dtype):
        return _factorize(column.to_numpy())
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Boolean) and (
        not column.dtype.is_numeric()
    ):
        return _factorize_list(column.to_list())
    column = column.cast(pl.String)
    # A column's first rows mostly hold all of its values, which saves a pass over the rest.
    distinct = column.head(SAMPLE_ROWS).unique(maintain_order=True).drop_nulls()
    if len(distinct) == 2 and not column.has_nulls():
        first, second = ((column == value) for value in distinct)
        if (first | second).all():
            return second.to_numpy().view(np.uint8), distinct.to_list()
    codes = column.cast(pl.Enum(distinct), strict=False).to_physical()
    if codes.null_count() > column.null_count():
        distinct = column.unique(maintain_order=True).drop_nulls()
        codes = column.cast(pl.Enum(distinct)).to_physical()
    if codes.has_nulls():
        return codes.cast(pl.Int64).fill_null(len(distinct)).to_numpy(), [*distinct, None]
    return codes.to_numpy(), distinct.to_list()
