"""A file's rows as JSON records, for `evalmon send`.

Only the monitor knows which columns its config reads, so every column goes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.events import columns
from monitor.events.fields.score_lists import SCORES
from monitor.events.reader import BatchReader
from monitor.events.row_errors import RowErrors
from monitor.events.schema import FIELDS, SCORE_PREFIX
from monitor.events.table import Column, Columns, Records, Table, fold
from monitor.interfaces.client import normalize


def lines(
    table: Table, reader: BatchReader, row_errors: RowErrors
) -> tuple[list[bytes], NDArray[np.bool_]]:
    """Write each row as a JSON record, with the reader's renamed and converted fields.

    Also returns a mask of the rows that are to be ignored. Bad rows are noted in `row_errors`.
    """
    fields, timestamp_format = reader.fields, reader.timestamp_format
    row_errors.reject_rows(table.decode_errors)
    # Looking a field up refuses two columns that could both be it.
    found = {field: table.column(field) for field in FIELDS}
    taken = set(FIELDS).intersection(map(fold, fields.values()))
    mapped = {field: reader.column(table, field) for field in fields}
    overrides = {field: column for field, column in mapped.items() if column is not None}
    listed = (
        reader.class_scores.listed(overrides.pop(SCORES), row_errors) if SCORES in overrides else {}
    )
    overrides |= {SCORE_PREFIX + name: column for name, column in listed.items()}
    ignored = np.zeros(len(table), bool)
    if reader.classes.respells or reader.sets or reader.score_is != "probability":
        changed, ignored = normalize.rewritten(table, reader, listed, row_errors)
        overrides |= changed
    # A column that has one field's name and is mapped to another must not be read as both.
    displaced = {
        fold(field) for field in (*overrides, *fields) if field in overrides or not fields[field]
    }
    displaced |= taken
    overrides = {field: column for field, column in overrides.items() if column is not None}
    stamps = overrides.get("timestamp", None if "timestamp" in displaced else found["timestamp"])
    if timestamp_format and stamps is not None:
        overrides["timestamp"] = columns.instants(stamps, timestamp_format, row_errors)
        displaced.add("timestamp")
    kept = [name for name in table.names if fold(name) not in displaced]
    if isinstance(table, Records):
        whole = not overrides and len(kept) == len(table.names)
        return _from_records(table.records, None if whole else set(kept), overrides), ignored
    assert isinstance(table, Columns)
    data = {name: table.columns[name] for name in kept if name not in table.repeated} | overrides
    # A list may have values of several types, which no column of polars can hold.
    list_columns = {name: data.pop(name) for name in list(data) if isinstance(data[name], list)}
    written = _from_columns(data) or [b"{}"] * len(table)
    if list_columns:
        written = _from_records(list(map(msgspec.json.decode, written)), None, list_columns)
    return written, ignored


def _from_columns(data: Mapping[str, Column]) -> list[bytes]:
    import polars as pl
    import polars.selectors as cs

    # JSON cannot hold bytes. An object is sent instead, which the monitor rejects if it reads it.
    frame = pl.DataFrame(dict(data))
    binary = [column.name for column in frame if "Binary" in str(column.dtype)]
    frame = frame.with_columns(pl.struct(bytes=pl.lit(None)).alias(name) for name in binary)
    # Unix time is read whatever `timestamp_format` the monitor has.
    frame = frame.with_columns(cs.datetime().dt.epoch("us") / 1e6)
    frame = frame.with_columns(cs.float().replace([np.inf, -np.inf], [1e38, -1e38]))
    return frame.write_ndjson().encode().split(b"\n")[:-1]


def _from_records(
    records: Sequence[Any], kept: set[str] | None, overrides: Mapping[str, Column]
) -> list[bytes]:
    """Encode records with the columns in `overrides` added, and only the `kept` fields.

    If `kept` is None, every field is kept and the records are changed in place.
    """
    if kept is not None:
        records = [{k: v for k, v in record.items() if k in kept} for record in records]
    for field, column in overrides.items():
        for record, value in zip(records, columns.as_list(column), strict=True):
            record[field] = value
    return list(map(msgspec.json.encode, records))
