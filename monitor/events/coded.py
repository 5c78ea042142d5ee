"""Dictionary-coded columns, in which each distinct value is validated only once."""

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

from monitor.events.row_errors import MAX_REASONS, RowErrors, shared_error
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
        """The coded form of a list of names."""
        return Coded(*_number_distinct(names))

    @staticmethod
    def concatenate(parts: Sequence["Coded"]) -> "Coded":
        """The rows of several columns."""
        index: defaultdict[str | None, int] = defaultdict(count().__next__)
        codes = [
            np.array([index[name] for name in part.names], np.int32)[part.codes] for part in parts
        ]
        return Coded(np.concatenate(codes), list(index))

    def __getitem__(self, rows: NDArray[np.intp] | slice) -> "Coded":
        codes = self.codes[rows]
        if len(codes) >= len(self.names):
            return Coded(codes, self.names)
        # Later steps loop over every name, so a few rows keep only the names that they use.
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
        return np.array([candidate == name for candidate in self.names], bool).take(self.codes)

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
    """Code a column of few distinct values, calling `read` once for each of them.

    With `excess`, only the `MAX_DISTINCT` most frequent values are read, and the rows of the others
    are rejected with that error.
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
        # If very many of the values that were read have an error, the rest likely have it too, and
        # it tells the user more than `excess` does.
        errors[MAX_DISTINCT] = errors[max(errors)] if len(errors) > MAX_REASONS else excess
        codes, names = recoded[codes], [*names, None]
    row_errors.reject_values(codes, errors)
    return Coded(codes, names)


def read_each(
    raw: Iterable[Any], read: Callable[[Any], Any]
) -> tuple[list[Any], dict[int, RowError]]:
    """Call `read` on each value. Returns the results, and the errors by index.

    A value that has an error gets the result None.
    """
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
                if error.code not in shared:
                    shared[error.code] = shared_error(error)
                errors[len(results)] = shared[error.code]
            results.append(None)
    return results, errors


def _factorize(column: Column) -> tuple[NDArray[Any], list[Any]]:
    """Each row's code, and the distinct raw values that the codes stand for."""
    if isinstance(column, list):
        return _factorize_list(column)
    if not isinstance(column, np.ndarray):
        return _factorize_series(column)
    if _are_small_integers(column):
        return column, list(range(column.max() + 1))
    distinct, codes = np.unique(column, return_inverse=True)
    return codes, distinct.tolist()


def _are_small_integers(column: NDArray[Any]) -> bool:
    """Whether an array can take the fast path in which each value is its own code."""
    is_integer = column.dtype.kind in "iu" and len(column) > 0
    return is_integer and bool(0 <= column.min() <= column.max() < 64)


def _factorize_list(column: list[Any]) -> tuple[NDArray[Any], list[Any]]:
    with suppress(TypeError):  # a list or a dict has no hash
        codes, distinct = _number_distinct(column)
        # A dict takes 1, 1.0 and True for one key, so the codes are right only if the values that
        # are not text all have the same type.
        if set(map(type, distinct)) <= {str, NoneType}:
            return codes, distinct
        if len(set(map(type, column)) - {str, NoneType}) == 1:
            return codes, distinct
    keys = [(type(v), v if isinstance(v, str | int | float) else id(v)) for v in column]
    return _number_distinct(keys)[0], list(dict(zip(keys, column, strict=True)).values())


def _number_distinct(keys: list[Any]) -> tuple[NDArray[Any], list[Any]]:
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
    if factorized := _factorize_by_first_rows(column):
        return factorized
    distinct = column.unique(maintain_order=True).drop_nulls()
    return _with_code_for_null(column.cast(pl.Enum(distinct)).to_physical(), distinct)


def _factorize_by_first_rows(column: Any) -> tuple[NDArray[Any], list[Any]] | None:
    """Fast path for a text Series whose first rows have all of its values. None if they do not."""
    import polars as pl

    distinct = column.head(SAMPLE_ROWS).unique(maintain_order=True).drop_nulls()
    if len(distinct) == 2 and not column.has_nulls():
        is_first, is_second = (column == value for value in distinct)
        if (is_first | is_second).all():
            return is_second.to_numpy().view(np.uint8), distinct.to_list()
    codes = column.cast(pl.Enum(distinct), strict=False).to_physical()
    if codes.null_count() > column.null_count():
        return None
    return _with_code_for_null(codes, distinct)


def _with_code_for_null(codes: Any, distinct: Any) -> tuple[NDArray[Any], list[Any]]:
    """Convert two polars Series to an array and a list. If there are nulls, None gets a code."""
    if codes.has_nulls():
        return codes.cast(int).fill_null(len(distinct)).to_numpy(), [*distinct, None]
    return codes.to_numpy(), distinct.to_list()
