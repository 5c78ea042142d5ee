"""A whole table in one JSON object, as pandas' `to_json` writes it."""

from collections.abc import Collection, Mapping
from typing import Any

from monitor.core.errors import InputError
from monitor.events.table import Records, fold


def may_be_table(document: Mapping[str, Any]) -> bool:
    """A quick test, which no flat event passes."""
    if "data" in document and ("columns" in document or "schema" in document):
        return type(document["data"]) is list
    for value in document.values():
        if type(value) is not dict:
            return False
    return bool(document)


def table(document: dict[str, Any], known: Collection[str]) -> Records | None:
    """The rows in the orientation `columns`, `index`, `split` or `table`. None for one event.

    `known` holds the folded names of the columns that are read. Row labels become `index`.

    >>> table({"actual": {"0": 1}, "prediction": {"0": 0}}, {"actual"}).records
    [{'index': '0', 'actual': 1, 'prediction': 0}]
    """
    if not may_be_table(document):
        return None
    if type(data := document.get("data")) is list:
        return _split_or_table(document, data)
    inner = next(iter(document.values())).keys()
    if any(value.keys() != inner for value in document.values()):
        return None
    # An event that is nested all through has this shape too. The names say which way it lies.
    roots = {name.partition(".")[0] for name in known}
    outer, numbered = set(map(fold, document)), all(map(str.isdigit, inner))
    by_index = all(map(str.isdigit, document))
    if len(outer) > 1 and not by_index and (numbered or not outer.isdisjoint(known)):
        if not _is_event(document, known):
            rows = ({"index": row} | {k: own[row] for k, own in document.items()} for row in inner)
            return Records(list(rows))
    elif outer.isdisjoint(roots) and (by_index or not roots.isdisjoint(map(fold, inner))):
        return Records([{"index": row} | own for row, own in document.items()])
    return None


def _is_event(document: dict[str, Any], known: Collection[str]) -> bool:
    """Whether a path that is read leads straight to a value."""
    pairs = ((name, key, own[key]) for name, own in document.items() for key in own)
    return any("." in name for name in known) and any(
        fold(f"{name}.{key}") in known and not isinstance(value, dict | list)
        for name, key, value in pairs
    )


def _split_or_table(document: dict[str, Any], data: list[Any]) -> Records | None:
    if document.keys() == {"schema", "data"} and all(type(row) is dict for row in data):
        return Records(data)
    names, index = document.get("columns"), document.get("index")
    if not document.keys() <= {"columns", "index", "data"} or type(names) is not list:
        return None
    names = list(map(str, names))
    if len(set(names)) < len(names):
        raise InputError("several of the table's columns have the same name: rename one")
    if any(type(row) is not list or len(row) != len(names) for row in data):
        raise InputError(f"each row of `data` must be a list of {len(names)} values, one a column")
    records = [dict(zip(names, row, strict=True)) for row in data]
    for record, label in zip(records, index if type(index) is list else (), strict=False):
        record.setdefault("index", label)
    return Records(records)
