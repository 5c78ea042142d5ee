"""A multilabel model's `prediction` and `actual`: from what users write to sets of classes.

In a `Batch`, a whole set is stored as one name: a space, and then a JSON list. No class begins with
a space, so the two cannot be confused.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from monitor.core.errors import quoted
from monitor.events import columns
from monitor.events.coded import Coded, categories
from monitor.events.columns import Floats
from monitor.events.fields import paths
from monitor.events.fields.classes import ClassReader
from monitor.events.row_errors import RowErrors
from monitor.events.table import Column
from monitor.events.values import RowError

BRACKETS = ("[]", "{}", "()")
_QUOTED = r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)\""""
# Python, Spark and PostgreSQL put commas between items. numpy puts spaces, and quotes all text.
_ITEM = re.compile(
    rf"""\s*+(?:(?:{_QUOTED})\s*+,?|([^,'"\[\]{{}}():][^,"\[\]{{}}]*+)(?:,|$))\s*+"""
)
_SPACED_NUMBERS = re.compile(r"(?:\s*+(?:-?[0-9.]++|True|False))++\s*")
_SCALARS, _COLLECTIONS = (str, int, float), (list, set, frozenset)
# The spellings of 0 and 1 in a list that has a flag for each class.
_FLAGS: dict[object, bool] = {
    spelling: bool(n) for n in (0, 1) for spelling in (n, f"{n}", f"{n}.0", str(bool(n)))
}


def name_of(classes: Iterable[str]) -> str:
    """The name of a set of classes.

    >>> classes_in(name_of(["b", "a"])), is_set(name_of([])), is_set("a")
    (['a', 'b'], True, False)
    """
    return " " + msgspec.json.encode(sorted(set(classes))).decode()


def classes_in(name: str) -> list[str]:
    """The reverse of `name_of`."""
    return list(msgspec.json.decode(name))


def is_set(name: str) -> bool:
    """Whether a name in a `Batch` is that of a set."""
    return name.startswith(" ")


@dataclass(frozen=True)
class SetReader:
    """Reads the sets of one model.

    >>> read = SetReader(ClassReader(["a", "b", "c"], 256), lambda name: 0.5)
    >>> spellings = [["a", "c"], "c|A", "['a' 'c']", [1, 0, 1]]
    >>> set(read.column(spellings, 4, "actual", RowErrors(4)).tolist())
    {' ["a","c"]'}
    """

    classes: ClassReader
    threshold: Callable[[str], float]

    def column(self, column: Column | None, rows: int, field: str, errors: RowErrors) -> Coded:
        """A column of sets. Each distinct value is read once."""
        if column is not None and (isinstance(column, list) or str(column.dtype) != "String"):
            column = list(map(frozen, columns.as_list(column)))
        # Sets are many, but the classes in them are few.
        of_text = cache(partial(self.classes, field=field))

        def class_of(item: Any) -> str | None:
            return of_text(item) if type(item) is str else self.classes(item, field)

        return categories(column, rows, lambda v: self._set(v, field, class_of), errors)

    def _set(self, value: Any, field: str, class_of: Callable[[Any], str | None]) -> str | None:
        """The name of one value's set. An absent value gives None, and an ignored one `IGNORED`."""
        if isinstance(value, str):
            value = self._split(value.strip(), field)
        if not isinstance(value, tuple | list):
            name = class_of(value)
            return name and name_of([name])
        if value and all(isinstance(item, _SCALARS) and item in _FLAGS for item in value):
            flags = [_FLAGS[item] for item in value]
            declared = self.classes.declared
            # A list of classes would not name one twice, so a repeat shows that these are flags.
            repeats = len(set(flags)) < len(flags)
            if len(flags) == len(declared) and (repeats or not all(map(self.classes.find, value))):
                return name_of(compress(declared, flags))
            if repeats:
                reason = "looks like a 0 or 1 for each class: declare as many `classes`, in order"
                raise RowError("bad_value", f"{field} {quoted(list(value))} {reason}")
        return name_of(filter(None, map(class_of, value)))

    def _split(self, text: str, field: str) -> list[Any] | str:
        """The items of a set that is written as text, or the text if it is a single one."""
        if text in self.classes.declared:
            return text
        if isinstance(items := written_list(text, field), list):
            return items
        parts = [part.strip() for part in re.split("[,;]", text) if part.strip()]
        if self.classes.declared and parts and all(map(self.classes.find, parts)):
            return parts
        if "," in text or ";" in text or text.startswith(("[", "{")):
            reason = 'could be one class or several: write a|b or ["a", "b"], or declare `classes`'
            raise RowError("bad_value", f"{field} {quoted(text)} {reason}")
        return text

    def decide(self, given: Coded, scores: dict[str, Floats]) -> Coded:
        """Give each row that has scores and no prediction the classes that meet their threshold."""
        if not scores or not (undecided := ~given.present).any():
            return given
        unscored = np.all([np.isnan(column) for column in scores.values()], axis=0)
        rows = np.flatnonzero(undecided & ~unscored)
        met = np.column_stack(
            [column[rows] >= self.threshold(name) for name, column in scores.items()]
        )
        # Each row's set is packed into one value, so that numpy can find the distinct sets.
        bits = np.packbits(met, axis=1)
        packed = bits.view(f"V{bits.shape[1]}").ravel()
        _, first, index = np.unique(packed, return_index=True, return_inverse=True)
        codes = given.codes.astype(np.intp)
        codes[rows] = len(given.names) + index
        names = [name_of(compress(scores, row)) for row in met[first].tolist()]
        return Coded(codes, [*given.names, *names])


def frozen(value: Any) -> Any:
    """A list, set or array as a tuple, which is hashable. Anything else is left as it is."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return tuple(value) if isinstance(value, _COLLECTIONS) else value


def written_list(text: str, field: str) -> list[Any] | str:
    """The items of a list that is written in brackets or with `|`. Other text stays as it is."""
    if text[:1] + text[-1:] in BRACKETS:
        return items_in_brackets(text, field)
    return text.split("|") if "|" in text else text


def items_in_brackets(text: str, field: str) -> list[Any]:
    """The items of a list in brackets, as JSON, Python, numpy, Spark or PostgreSQL writes it."""
    if isinstance(decoded := paths.unpacked(text), list):
        return decoded
    if _SPACED_NUMBERS.fullmatch(inside := text[1:-1].strip()):
        return [item.removesuffix(".") for item in inside.split()]
    items, start = [], 0
    while found := _ITEM.match(inside, start):
        items.append(re.sub(r"""\\(['"\\])""", r"\1", found[found.lastindex or 0]))
        start = found.end()
    if start < len(inside):
        raise RowError("bad_value", f"{field} {quoted(text)} is not a list of classes")
    return items
