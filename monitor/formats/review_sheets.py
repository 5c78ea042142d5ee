"""Writing the cases that people are to review, and reading the file when it comes back.

A spreadsheet would run a cell such as `=1+1` as a formula, and turn `007` into 7. So in CSV such a
cell gets an apostrophe in front, which is taken off again when the sheet is read. A sheet is known
by its column `review_order`, and no other file is changed in this way.
"""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.core.errors import InputError
from monitor.events.columns import as_list
from monitor.events.schema import REVIEW_WEIGHT
from monitor.events.table import Column, Columns, Records, Table, fold

ORDER = "review_order"
Row = Mapping[str, Any]
_NEGATIVE_NUMBER = r"-[0-9.]+(?:[eE][-+]?[0-9]+)?\Z"
_FORMULA = rf"(?!{_NEGATIVE_NUMBER})\s*[-=+@]|[\t\r]"
_DIGITS_THAT_CHANGE = r"(?:0[0-9]+|[0-9]{12,}|[0-9]+[eE][0-9]+)\Z"
_NEEDS_APOSTROPHE = re.compile(rf"'*(?:{_FORMULA}|{_DIGITS_THAT_CHANGE})")
_SHOWN_TO_REVIEWERS = {"timestamp", "version", "prediction", "score"}
_encode = msgspec.json.Encoder(enc_hook=str).encode


def sheet(rows: Sequence[Row], names: Sequence[str], path: Path) -> bytes:
    """Numbered rows as JSON Lines, JSON or CSV, according to the suffix of `path`."""
    names = [ORDER, *(name for name in names if fold(name) != ORDER)]
    records = [{n: row.get(n) for n in names} | {ORDER: at} for at, row in enumerate(rows, 1)]
    match path.suffix.lower():
        case ".jsonl" | ".ndjson":
            return b"".join(_encode(record) + b"\n" for record in records)
        case ".json":
            return _encode(records) + b"\n"
        case ".csv" | "":
            text = io.StringIO()
            cells = (map(_cell, row) for row in (names, *(r.values() for r in records)))
            csv.writer(text).writerows(cells)
            # Without a byte order mark, Excel does not read the file as UTF-8.
            return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")
    raise InputError(f"--out {path}: end the name with .csv, .jsonl or .json")


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, date):
        return value.isoformat()
    text = value if isinstance(value, str) else _encode(value).decode().strip('"')
    return f"'{text}" if _NEEDS_APOSTROPHE.match(text) else text


def unescaped(table: Columns) -> Columns:
    """A table of text cells, without the apostrophes that `sheet` added, if it is a sheet."""
    if not table.has(ORDER):
        return table
    import polars as pl

    def plain(text: str | None) -> Any:
        return text[1:] if text and text[0] == "'" and _NEEDS_APOSTROPHE.match(text) else text

    columns = {
        plain(name): pl.Series([plain(text) for text in column], dtype=pl.String)
        for name, column in table.columns.items()
    }
    return Columns(columns, table.decode_errors, table.repeated)


def is_of_live_model(table: Table) -> bool:
    """Whether a table is a sheet of cases that a running monitor drew."""
    return table.has(ORDER) and not table.has(REVIEW_WEIGHT)


def as_outcomes(table: Table) -> Table:
    """A live model's sheet without the predictions, which it repeats only for people to read."""
    if isinstance(table, Records):
        rows = [
            {name: value for name, value in record.items() if fold(name) not in _SHOWN_TO_REVIEWERS}
            for record in table.records
        ]
        return Records(rows, table.decode_errors)
    assert isinstance(table, Columns)
    kept = {n: column for n, column in table.columns.items() if fold(n) not in _SHOWN_TO_REVIEWERS}
    return Columns(kept, table.decode_errors, table.repeated)


def filled_in(column: Column | None, rows: int) -> NDArray[np.bool_]:
    """Which cells of a column have more than white space."""
    values = [None] * rows if column is None else as_list(column)
    return np.array([value is not None and bool(str(value).strip()) for value in values], bool)
