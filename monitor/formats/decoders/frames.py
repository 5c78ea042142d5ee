"""A whole table in one JSON object, as pandas' `to_json` writes it."""

from collections.abc import Collection, Mapping
from typing import Any

from monitor.core.errors import InputError
from monitor.events.table import Records, fold


def may_be_table(document: Mapping[str, Any]) -> bool:
    """Whether a JSON object could be a whole table. This is quick, and no flat event passes."""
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
    inner_keys = next(iter(document.values())).keys()
    if any(inner.keys() != inner_keys for inner in document.values()):
        return None
    # This may be a mapping of columns, a mapping of rows, or one event whose fields are all nested.
    # The names decide which.
    known_roots = {name.partition(".")[0] for name in known}
    outer_keys = set(map(fold, document))
    outer_are_numbers = all(map(str.isdigit, document))
    outer_name_columns = all(map(str.isdigit, inner_keys)) or not outer_keys.isdisjoint(known)
    if len(outer_keys) > 1 and not outer_are_numbers and outer_name_columns:
        if _is_event(document, known):
            return None
        rows = [
            {"index": label} | {name: column[label] for name, column in document.items()}
            for label in inner_keys
        ]
        return Records(rows)
    inner_name_columns = not known_roots.isdisjoint(map(fold, inner_keys))
    if outer_keys.isdisjoint(known_roots) and (outer_are_numbers or inner_name_columns):
        return Records([{"index": label} | row for label, row in document.items()])
    return None


def _is_event(document: dict[str, Any], known: Collection[str]) -> bool:
    """Whether a dotted path in the config leads to a single value, which shows one nested event."""
    return any("." in name for name in known) and any(
        fold(f"{name}.{key}") in known and not isinstance(value, dict | list)
        for name, inner in document.items()
        for key, value in inner.items()
    )


def _split_or_table(document: dict[str, Any], data: list[Any]) -> Records | None:
    """The rows of pandas' `split` or `table` orientation, or None if it is neither."""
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
