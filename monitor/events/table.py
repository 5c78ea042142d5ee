"""Raw events as a source delivers them: by column, or record by record."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.caching import cached_property
from monitor.core.errors import InputError, listed, quoted
from monitor.events.fields import paths
from monitor.events.values import RowError

# A list, a numpy array of numbers or times, or a polars Series. This package imports polars only
# once it has been given a Series, so that callers who don't use polars never load it.
Column = Any


def fold(name: str) -> str:
    """A field's name without the differences that don't count: case and surrounding spaces."""
    return name.strip().casefold()


def as_column(values: Any, name: str) -> Column:
    """Any sequence of values (list, numpy, pandas, polars, Arrow) as a `Column`.

    A frame or an array that has just one column counts as that column.
    """
    library = type(values).__module__.partition(".")[0]
    if len(shape := getattr(values, "shape", ())) > 1:
        if tuple(shape[1:]) != (1,):
            raise InputError(f"{quoted(name)} must be one column, but has the shape {tuple(shape)}")
        if library == "pandas":
            values = values.iloc[:, 0]
        else:
            values = values.columns[0] if library == "pyarrow" else values[:, 0]
    if library == "pyarrow":
        return values.to_pylist()
    if library == "polars":
        return values
    if library == "pandas":
        plain = isinstance(values.dtype, np.dtype) and values.dtype.kind != "O"
        values = values.to_numpy() if plain else values.to_numpy(dtype=object, na_value=None)
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise InputError(f"{quoted(name)} must have one dimension, not {values.ndim}")
        return values if values.dtype.kind in "biufM" else values.tolist()
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__iter__"):
        raise InputError(f"{quoted(name)} must be a sequence of values, not {quoted(values)}")
    return values if isinstance(values, list) else list(values)


def take(values: Column, rows: NDArray[np.intp] | slice) -> Column:
    """Some of a column's values."""
    if isinstance(values, list) and not isinstance(rows, slice):
        return [values[i] for i in rows.tolist()]
    return values[rows]


class Table(ABC):
    """Rows of named values."""

    decode_errors: Mapping[int, RowError]
    """By index, the rows that could not be decoded. Each has a placeholder in the table."""
    stamps: NDArray[np.float64] | None = None
    """The time of each row that has no timestamp, if that is not the table's arrival."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The fields as they are spelt."""

    def column(self, *names: str) -> Column | None:
        """The values of the first of these fields or paths that there is, in any letter case."""
        if not any("." in name for name in names):
            return self._named(*names)
        candidates = (
            column for name in names for column in (self._named(name), self._at_path(name))
        )
        return paths.first_given([column for column in candidates if column is not None])

    @abstractmethod
    def _named(self, *names: str) -> Column | None:
        """The values of the first of these fields that there is. No name is taken as a path."""

    def _at_path(self, path: str) -> Column | None:
        """The values at a dotted path into nested fields, or None if no row has any."""
        if path not in self._path_cache:
            steps = path.strip().split(".")
            # The name of the field that a path starts from may have dots of its own.
            starts = ((self._named(".".join(steps[:n])), steps[n:]) for n in range(1, len(steps)))
            candidates = (paths.follow(start, rest) for start, rest in starts if start is not None)
            self._path_cache[path] = paths.first_given(
                [column for column in candidates if column is not None]
            )
        return self._path_cache[path]

    @cached_property
    def _path_cache(self) -> dict[str, Column | None]:
        return {}

    @abstractmethod
    def take(self, rows: NDArray[np.intp]) -> "Table":
        """The given rows."""

    def exactly(self, keys: Sequence[str]) -> Column:
        """Each row's value under the first of these names. In records, letter case counts."""
        return self.column(*keys)

    @abstractmethod
    def names_by_row(self, rows: NDArray[np.intp]) -> list[tuple[str, ...]]:
        """The sorted names of the fields that each row has. A None in a list is no field."""

    def _faults_of(self, rows: NDArray[np.intp]) -> dict[int, RowError]:
        """The decoding errors of some rows, by their position among those rows."""
        found = (
            np.flatnonzero(np.isin(rows, list(self.decode_errors))).tolist()
            if self.decode_errors
            else []
        )
        return {index: self.decode_errors[int(rows[index])] for index in found}

    def has(self, *names: str) -> bool:
        """Whether there is any of these fields or paths, whatever its letter case."""
        return any(
            fold(name) in self._spellings or self._at_path(name) is not None for name in names
        )

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        """The table's field names, grouped by their folded form."""
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(fold(name), []).append(name)
        return spellings


class Columns(Table):
    """A table held by column.

    `repeated` has the names that a file gave to more than one column. Reading one is an error.
    """

    def __init__(
        self,
        columns: Mapping[str, Any],
        decode_errors: Mapping[int, RowError] | None = None,
        repeated: Collection[str] = (),
    ):
        self.columns = {str(name): as_column(values, name) for name, values in columns.items()}
        self.decode_errors, self.repeated = decode_errors or {}, repeated
        lengths = {name: len(values) for name, values in self.columns.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"the columns differ in length: {lengths}")
        self._rows = max(lengths.values(), default=0)

    def __len__(self) -> int:
        return self._rows

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def _named(self, *names: str) -> Column | None:
        for name in names:
            spellings = [name] if name in self.columns else self._spellings.get(fold(name), [])
            if len(spellings) > 1:
                raise InputError(f"{quoted(name)} could be any of the columns {listed(spellings)}")
            if spellings and spellings[0] in self.repeated:
                raise InputError(f"several columns are named {quoted(spellings[0])}: rename one")
            if spellings:
                return self.columns[spellings[0]]
        return None

    def take(self, rows: NDArray[np.intp]) -> "Columns":
        taken = {name: take(values, rows) for name, values in self.columns.items()}
        table = Columns(taken, self._faults_of(rows), self.repeated)
        table.stamps = None if self.stamps is None else self.stamps[rows]
        return table

    def names_by_row(self, rows: NDArray[np.intp]) -> list[tuple[str, ...]]:
        names = sorted(self.columns)
        presence = (
            [column[row] is not None for row in rows]
            if isinstance(column, list)
            else [True] * len(rows)
            for column in map(self.columns.__getitem__, names)
        )
        return [tuple(compress(names, row)) for row in zip(*presence, strict=True)]


class Records(Table):
    """A table held as one mapping a row. Rows need not have the same fields."""

    def __init__(
        self,
        records: Sequence[Mapping[str, Any]],
        decode_errors: Mapping[int, RowError] | None = None,
        stamps: NDArray[np.float64] | None = None,
    ):
        self.records, self.decode_errors, self.stamps = records, decode_errors or {}, stamps

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def names(self) -> list[str]:
        names = dict.fromkeys(self.records[0]) if self.records else {}
        if len(set(names).union(*self.records)) > len(names):
            names |= dict.fromkeys(chain.from_iterable(self.records))
        return [name for name in names if isinstance(name, str)]

    def _named(self, *names: str) -> Column | None:
        keys: list[str] = []
        for name in names:
            keys += sorted(self._spellings.get(fold(name), []), key=lambda k: (k != name, k))
        return self._first_of_keys(keys) if keys else None

    def exactly(self, keys: Sequence[str]) -> Column:
        by_path = any("." in key and self._at_path(key) is not None for key in keys)
        return self.column(*keys) if by_path else self._first_of_keys(keys)

    def _first_of_keys(self, keys: Sequence[str]) -> Column:
        """Each record's value under the first of `keys` that it has."""
        if len(keys) < 2:
            key = keys[0]
            return [record.get(key) for record in self.records]
        rank = {key: place for place, key in reversed(list(enumerate(keys)))}
        return [
            record.get(
                min(filter(rank.__contains__, record), key=rank.__getitem__, default=keys[0])
            )
            for record in self.records
        ]

    def take(self, rows: NDArray[np.intp]) -> "Records":
        stamps = None if self.stamps is None else self.stamps[rows]
        return Records([self.records[i] for i in rows.tolist()], self._faults_of(rows), stamps)

    def names_by_row(self, rows: NDArray[np.intp]) -> list[tuple[str, ...]]:
        records = map(self.records.__getitem__, rows.tolist())
        return [
            tuple(sorted(str(name) for name, value in record.items() if value is not None))
            for record in records
        ]
