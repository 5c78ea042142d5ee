"""A `prediction` that is a ranked list of classes, the likeliest first, for top-k accuracy.

While it is read, a whole list is one name: a space, and then a JSON list, as in `label_sets`.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import msgspec

from monitor.events import columns
from monitor.events.coded import Coded, categories
from monitor.events.fields import label_sets
from monitor.events.fields.classes import ClassReader
from monitor.events.row_errors import RowErrors
from monitor.events.table import Column

MAX_K = 20
"""How many places of a ranking are kept. Stored counts depend on it."""
_FIELD = "prediction"


def read(column: Column | None, rows: int, classes: ClassReader, errors: RowErrors) -> Coded:
    """A column of predictions, each of which is a class or a ranked list.

    >>> read([["b", "a"], "b|a", "a", []], 4, ClassReader(None, 256), RowErrors(4)).tolist()
    [' ["b","a"]', ' ["b","a"]', 'a', None]
    """
    if column is not None and (isinstance(column, list) or str(column.dtype) != "String"):
        column = list(map(label_sets.frozen, columns.as_list(column)))
    # Lists are many, but the classes in them are few.
    of_text = cache(classes.find)

    def find(item: Any) -> str | None:
        return of_text(item) if type(item) is str else classes.find(item)

    return categories(column, rows, partial(_name, classes=classes, find=find), errors)


def _name(value: Any, classes: ClassReader, find: Callable[[Any], str | None]) -> str | None:
    """The name of one value's list or, if it is no list, its class."""
    if isinstance(value, str) and (text := value.strip()) not in classes.declared:
        value = label_sets.written_list(text, _FIELD)
    if not isinstance(value, tuple | list):
        return classes(value, _FIELD)
    if not (first := classes(value[0], _FIELD) if value else None):
        return first
    # A later entry that is no class keeps its place, and costs the row nothing.
    return " " + msgspec.json.encode([first, *map(find, value[1:MAX_K])]).decode()


def split(predictions: Coded) -> tuple[Coded, dict[str, Coded]]:
    """From what `read` gives: the predicted classes, and the class at each place of the lists."""
    lists = [
        label_sets.classes_in(name) if name and label_sets.is_set(name) else []
        for name in predictions.names
    ]

    def column(names: list[str | None]) -> Coded:
        distinct = Coded.of(names)
        return Coded(distinct.codes.take(predictions.codes), distinct.names)

    if not any(lists):
        return predictions, {}
    named = zip(lists, predictions.names, strict=True)
    places = {
        str(place + 1): column([ranked[place] if place < len(ranked) else None for ranked in lists])
        for place in range(max(map(len, lists)))
    }
    return column([ranked[0] if ranked else name for ranked, name in named]), places
