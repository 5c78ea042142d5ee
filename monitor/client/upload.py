"""A file's rows as JSON records, for `evalmon send`.

Only the monitor knows which columns its config reads, so every column goes.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from monitor.events import columns
from monitor.events.batch import FIELDS
from monitor.events.row_errors import RowErrors
from monitor.events.table import Column, Columns, Records, Table, fold


def lines(
    table: Table, fields: Mapping[str, str], timestamp_format: str | None, row_errors: RowErrors
) -> list[bytes]:
    """One record a row, with `fields` applied. Rows that cannot be sent go in `row_errors`."""
    row_errors.reject_rows(table.faults)
    # Looking a field up refuses two columns that could both be it.
    found = {field: table.column(field) for field in FIELDS}
    taken = set(FIELDS).intersection(map(fold, fields.values()))
    mapped = {
        field: table.column(name) if field in taken else table.column(name, field)
        for field, name in fields.items()
    }
    own = {field: column for field, column in mapped.items() if column is not None}
    # A column that is named like one field and mapped to another must not be read as both.
    displaced = set(map(fold, own)) | taken
    stamps = own.get("timestamp", None if "timestamp" in displaced else found["timestamp"])
    if timestamp_format and stamps is not None:
        own["timestamp"] = columns.instants(stamps, timestamp_format, row_errors)
        displaced.add("timestamp")
    kept = [name for name in table.names if fold(name) not in displaced]
    if isinstance(table, Columns):
        return _from_columns(
            {name: table.columns[name] for name in kept if name not in table.repeated} | own
        )
    assert isinstance(table, Records)
    return _from_records(table, set(kept), own)


def _from_columns(data: Mapping[str, Column]) -> list[bytes]:
    import polars as pl
    import polars.selectors as cs

    # No field can be a list or bytes, so an empty list does as well, and is rejected alike.
    frame = pl.DataFrame(dict(data))
    odd = frame.select(cs.binary() | cs.nested()).columns
    frame = frame.with_columns(pl.lit([], pl.List(pl.Int8)).alias(name) for name in odd)
    # Unix time is read whatever `timestamp_format` the monitor has.
    frame = frame.with_columns(cs.datetime().dt.epoch("us") / 1e6)
    frame = frame.with_columns(cs.float().replace([np.inf, -np.inf], [1e38, -1e38]))
    return frame.write_ndjson().encode().split(b"\n")[:-1]


def _from_records(table: Records, kept: set[str], own: Mapping[str, Column]) -> list[bytes]:
    records: Any = table.records
    if own or len(kept) < len(table.names):
        records = [{k: v for k, v in record.items() if k in kept} for record in records]
        for field, column in own.items():
            values = column.tolist() if isinstance(column, np.ndarray) else column
            for record, value in zip(records, values, strict=True):
                record[field] = value
    return list(map(msgspec.json.encode, records))
