"""One model's validated events, by column."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.caching import cached_property
from monitor.events.coded import Coded
from monitor.events.columns import Floats, as_list
from monitor.events.row_errors import RowErrors
from monitor.events.table import Column, take


@dataclass(frozen=True)
class Batch:
    """A table's rows after validation, with one attribute for each field.

    The values of a row that `row_errors` rejects are meaningless. An absent number is NaN. A column
    that no row has may be None, or missing from its mapping.
    """

    id_texts: Column | None
    """The ids, in a list or a polars Series. A report on a file seldom needs them in a list."""
    time: Floats
    version: Coded
    predicted: Coded
    actual: Coded
    score: Floats | None
    class_scores: dict[str, Floats]
    segments: dict[str, Coded]
    row_errors: RowErrors
    values: dict[str, Floats] = field(default_factory=dict)
    """The optional numbers that the model reads, such as `weight`, by field name."""
    ranking: dict[str, Coded] | None = None
    """The class at each place of the predictions that are lists. None unless there is `top_k`."""

    def __len__(self) -> int:
        return len(self.time)

    @property
    def size(self) -> int:
        """About how many values there are, in all the columns."""
        named = len(self.class_scores) + len(self.segments) + len(self.values)
        return len(self) * (5 + named + len(self.ranking or ()))

    @cached_property
    def ids(self) -> list[str | None] | None:
        """Each row's id, or None if no row has one."""
        ids = [] if self.id_texts is None else as_list(self.id_texts)
        return ids if any(ids) else None

    @property
    def has_id(self) -> NDArray[np.bool_]:
        """A mask of the rows that have an id."""
        if self.id_texts is None or isinstance(self.id_texts, list):
            return np.array(self.ids, bool) if self.ids else np.zeros(len(self), bool)
        return np.asarray(self.id_texts.is_not_null().to_numpy())

    def take(self, rows: NDArray[np.intp] | slice) -> "Batch":
        """Some rows, with their errors."""
        return Batch(**_each_column(self._columns(), lambda column: take(column, rows)))

    @staticmethod
    def concatenate(batches: Sequence["Batch"]) -> "Batch":
        """The rows of several batches. A column that some lack is absent in their rows."""
        parts = [batch._columns() | {"id_texts": batch.ids} for batch in batches]
        return Batch(**_concatenate(parts, list(map(len, batches))))

    def to_lists(self) -> dict[str, Any]:
        """The columns as plain lists, to serialise. Errors are not among them."""
        columns = self._columns() | {"id_texts": self.ids or [None] * len(self)}
        del columns["row_errors"]
        return _each_column(
            columns,
            lambda column: column.tolist() if isinstance(column, Coded) else as_list(column),
        )

    @staticmethod
    def from_lists(lists: Mapping[str, Any]) -> "Batch":
        """The reverse of `to_lists`. Keys that are not columns are passed over."""

        def column(values: list[Any]) -> Any:
            return np.array(values) if isinstance(values[0], float) else Coded.of(values)

        ids = lists["id_texts"]
        rest = {f.name: lists[f.name] for f in fields(Batch)[1:] if f.name in lists}
        return Batch(ids, row_errors=RowErrors(len(ids)), **_each_column(rest, column))

    def _columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def _each_column(columns: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """Apply `change` to every column, including those in nested mappings. None stays None."""

    def changed(column: Any) -> Any:
        return _each_column(column, change) if isinstance(column, dict) else change(column)

    return {name: None if column is None else changed(column) for name, column in columns.items()}


def _concatenate(parts: Sequence[Any], sizes: Sequence[int]) -> Any:
    """Join the same column of several batches. A part that is None gives absent values."""
    first = next((part for part in parts if part is not None), None)
    if first is None:
        return None
    if isinstance(first, dict):
        names = dict.fromkeys(chain.from_iterable(parts))
        return {name: _concatenate([part.get(name) for part in parts], sizes) for name in names}
    pairs = zip(parts, sizes, strict=True)
    if isinstance(first, list):
        return list(chain.from_iterable(part or [None] * size for part, size in pairs))
    if isinstance(first, np.ndarray):
        return np.concatenate(
            [np.full(size, np.nan) if part is None else part for part, size in pairs]
        )
    if isinstance(first, Coded):
        parts = [Coded(np.zeros(size, np.uint8), [None]) if p is None else p for p, size in pairs]
    return first.concatenate(parts)
