"""Fast path for JSON Lines that all have the same fields. The rule is in `jsonl`.

Structs take half the time that dicts do. Most of what is left goes to making, hashing and freeing a
string for each class and segment value, so a field's few texts are learned and then used again.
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
# No deeper, so that any `limits.json_depth` is met.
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
    """Reads lines with some fields. What it has learned changes its speed, and never its result."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self._texts: list[set[str] | None] = [set() for _ in names]
        """Each field's texts so far, or None once it has had too many, or anything else."""
        self._any = self._decoder([None] * len(names))
        self._learned = self._decoder(self._texts)

    def _decoder(self, texts: list[set[str] | None]) -> "msgspec.json.Decoder[Any]":
        rename = {f"_{n}": name for n, name in enumerate(self._names)}
        types = (_VALUE if own is None else Literal[(None, *own)] for own in texts)
        fields: Any = list(zip(rename, types, strict=True))
        row = msgspec.defstruct("Row", fields, rename=rename, forbid_unknown_fields=True, gc=False)
        return msgspec.json.Decoder(row)

    def read(self, block: bytes) -> list[list[Any]]:
        """Each field's values."""
        with suppress(msgspec.ValidationError):
            return self._by_column(self._learned.decode_lines(block))
        found = self._by_column(self._any.decode_lines(block))
        self._texts = list(map(_few_texts, self._texts, found))
        self._learned = self._decoder(self._texts)
        return found

    def _by_column(self, rows: list[Any]) -> list[list[Any]]:
        values: list[Any] = reduce(iadd, map(msgspec.structs.astuple, rows), [])
        return [values[n :: len(self._names)] for n in range(len(self._names))]


_reader = lru_cache(16)(_Reader)


def _few_texts(known: set[str] | None, column: list[Any]) -> set[str] | None:
    if known is None or not set(map(type, column)) <= {str, NoneType}:
        return None
    texts = known.union(column) - {None}
    few = len(texts) <= _MAX_TEXTS and max(map(len, texts), default=0) <= _MAX_TEXT_LENGTH
    return texts if few else None
