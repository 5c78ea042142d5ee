"""Values inside nested records, by a path such as `response.0.label`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
import numpy as np

_MAX_LISTED, _MAX_LISTED_DEPTH = 20, 4


def unpacked(value: Any) -> Any:
    """Decode a cell that holds a JSON object or list as text. Other values are unchanged."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(value)
    return value


def is_list(value: Any) -> bool:
    """Whether a value is a list, a tuple or an array."""
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def follow(column: Any, steps: Sequence[str]) -> Any:
    """What each value of a column holds at a path, or None for the column if none holds anything.

    >>> follow([[{"label": 1}], [], None], ["0", "label"])
    [1, None, None]
    """
    for step in steps:
        kind = type(getattr(column, "dtype", None)).__name__
        index = int(step) if step.isascii() and step.isdigit() and len(step) < 10 else None
        if kind == "Struct" and step in column.struct.fields:
            column = column.struct.field(step)
        elif kind == "List" and index is not None:
            column = column.list.get(index, null_on_oob=True)
        else:
            column = [_inside(unpacked(value), step, index) for value in as_values(column)]
    if isinstance(column, list):
        return column if any(value is not None for value in column) else None
    return column if column.count() else None


def first_given(columns: Sequence[Any]) -> Any:
    """For each row, the first value that any of some columns has. None if there are no columns.

    >>> first_given([[None, 1], [2, 3]])
    [2, 1]
    """
    if len(columns) < 2:
        return columns[0] if columns else None
    rows = zip(*map(as_values, columns), strict=True)
    return [next((value for value in row if value is not None), None) for row in rows]


def as_values(column: Any) -> Any:
    """A column as plain Python values. Looping over a Series would give a Series for each list."""
    return column.to_list() if hasattr(column, "to_list") else column


def _inside(value: Any, step: str, index: int | None) -> Any:
    """One step along a path: a mapping's value, in any letter case, or a list's element."""
    if isinstance(value, dict | Mapping):
        if step in value:
            return value[step]
        key = step.casefold()
        return next((inner for name, inner in value.items() if str(name).casefold() == key), None)
    return value[index] if is_list(value) and index is not None and index < len(value) else None


def examples(name: str, value: Any) -> list[str]:
    """Some of the paths into a field's value, to show in a message.

    >>> examples("response", [{"label": 1}, {"label": 0}])
    ['response.0.label']
    """

    def leaves(path: str, value: Any, depth: int) -> Iterator[str]:
        if depth < _MAX_LISTED_DEPTH and isinstance(value, dict | list):
            for step, inner in value.items() if isinstance(value, dict) else enumerate(value[:1]):
                yield from leaves(f"{path}.{step}", inner, depth + 1)
        elif depth:
            yield path

    return list(islice(leaves(name, unpacked(value), 0), _MAX_LISTED))
