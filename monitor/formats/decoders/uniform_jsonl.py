"""Fast path for JSON Lines that all have the same fields. `jsonl.decode_each` is the plain path.

Each line is decoded into a msgspec struct, which takes half the time of a dict. Most of the
remaining time goes to creating, hashing and freeing a string for each class and segment value. So a
field with few distinct texts is declared as a `Literal` of them, and msgspec reuses those strings.

Fields that no model reads are decoded too: msgspec takes as long to skip a number as to read it.
"""

from contextlib import suppress
from functools import lru_cache, reduce
from operator import iadd
from types import NoneType
from typing import Any, Literal

import msgspec

from monitor.events.table import Columns, fold

_MAX_FIELDS, _MAX_TEXTS, _MAX_TEXT_LENGTH = 32, 256, 100
_SCALAR = str | int | float | bool | None
# Values nest one level at most, which even the lowest `limits.json_depth` allows.
_VALUE = _SCALAR | list[_SCALAR] | dict[str, _SCALAR]


def columns(block: bytes) -> Columns | None:
    """The lines by column, or None unless each has the first one's fields, nested once at most.

    >>> columns(b'{"a": "x", "b": 1}\\n{"b": 2.5, "a": null}\\n').columns
    {'a': ['x', None], 'b': [1, 2.5]}
    """
    with suppress(ValueError, RecursionError):  # also raised for a name that no struct can have
        names = tuple(msgspec.json.decode(block[: block.find(b"\n")], type=dict[str, Any]))
        if len(set(map(fold, names))) == len(names) <= _MAX_FIELDS:
            return Columns(dict(zip(names, _reader(names).read(block), strict=True)))
    return None


class _Reader:
    """Reads lines that have the given fields. The texts it learns affect only its speed."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self._texts: list[set[str] | None] = [set() for _ in names]
        """Each field's distinct texts so far. None once it has had too many, or another type."""
        self._general_decoder = self._decoder([None] * len(names))
        self._learned_decoder = self._decoder(self._texts)

    def _decoder(self, texts: list[set[str] | None]) -> "msgspec.json.Decoder[Any]":
        rename = {f"_{index}": name for index, name in enumerate(self._names)}
        types = (_VALUE if known is None else Literal[(None, *known)] for known in texts)
        fields: Any = list(zip(rename, types, strict=True))
        row = msgspec.defstruct("Row", fields, rename=rename, forbid_unknown_fields=True, gc=False)
        return msgspec.json.Decoder(row)

    def read(self, block: bytes) -> list[list[Any]]:
        """Each field's values. A block with a new text is decoded again, and its texts learned."""
        with suppress(msgspec.ValidationError):
            return self._by_column(self._learned_decoder.decode_lines(block))
        by_field = self._by_column(self._general_decoder.decode_lines(block))
        self._texts = list(map(_few_texts, self._texts, by_field))
        self._learned_decoder = self._decoder(self._texts)
        return by_field

    def _by_column(self, rows: list[Any]) -> list[list[Any]]:
        values: list[Any] = reduce(iadd, map(msgspec.structs.astuple, rows), [])
        return [values[n :: len(self._names)] for n in range(len(self._names))]


_reader = lru_cache(16)(_Reader)


def _few_texts(known: set[str] | None, column: list[Any]) -> set[str] | None:
    """A field's known texts with a column's added, or None if they are not few and short."""
    if known is None or not set(map(type, column)) <= {str, NoneType}:
        return None
    texts = known.union(column) - {None}
    few = len(texts) <= _MAX_TEXTS and max(map(len, texts), default=0) <= _MAX_TEXT_LENGTH
    return texts if few else None
