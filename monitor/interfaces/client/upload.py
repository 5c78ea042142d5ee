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
from monitor.interfaces.client import normalize as meanings


def lines(
    table: Table, reader: BatchReader, row_errors: RowErrors
) -> tuple[list[bytes], NDArray[np.bool_]]:
    """One record a row, as the reader understands it, and a mask of the rows that it ignores.

    `row_errors` takes the rows that fail.
    """
    fields, timestamp_format = reader.fields, reader.timestamp_format
    row_errors.reject_rows(table.faults)
    # Looking a field up refuses two columns that could both be it.
    found = {field: table.column(field) for field in FIELDS}
    taken = set(FIELDS).intersection(map(fold, fields.values()))
    mapped = {field: reader.column(table, field) for field in fields}
    own = {field: column for field, column in mapped.items() if column is not None}
    listed = reader.class_scores.listed(own.pop(SCORES), row_errors) if SCORES in own else {}
    own |= {SCORE_PREFIX + name: column for name, column in listed.items()}
    ignored = np.zeros(len(table), bool)
    if reader.classes.respells or reader.sets or reader.score_is != "probability":
        changed, ignored = meanings.rewritten(table, reader, listed, row_errors)
        own |= changed
    # A column that is named like one field and mapped to another must not be read as both.
    displaced = {fold(field) for field in (*own, *fields) if field in own or not fields[field]}
    displaced |= taken
    own = {field: column for field, column in own.items() if column is not None}
    stamps = own.get("timestamp", None if "timestamp" in displaced else found["timestamp"])
    if timestamp_format and stamps is not None:
        own["timestamp"] = columns.instants(stamps, timestamp_format, row_errors)
        displaced.add("timestamp")
    kept = [name for name in table.names if fold(name) not in displaced]
    if isinstance(table, Records):
        whole = not own and len(kept) == len(table.names)
        return _from_records(table.records, None if whole else set(kept), own), ignored
    assert isinstance(table, Columns)
    data = {name: table.columns[name] for name in kept if name not in table.repeated} | own
    # A list may have values of several types, which no column of polars can hold.
    loose = {name: data.pop(name) for name in list(data) if isinstance(data[name], list)}
    written = _from_columns(data) or [b"{}"] * len(table)
    if loose:
        written = _from_records(list(map(msgspec.json.decode, written)), None, loose)
    return written, ignored


def _from_columns(data: Mapping[str, Column]) -> list[bytes]:
    import polars as pl
    import polars.selectors as cs

    # JSON has no bytes. An object does as well, and is rejected if it is read.
    frame = pl.DataFrame(dict(data))
    odd = [own.name for own in frame if "Binary" in str(own.dtype)]
    frame = frame.with_columns(pl.struct(bytes=pl.lit(None)).alias(name) for name in odd)
    # Unix time is read whatever `timestamp_format` the monitor has.
    frame = frame.with_columns(cs.datetime().dt.epoch("us") / 1e6)
    frame = frame.with_columns(cs.float().replace([np.inf, -np.inf], [1e38, -1e38]))
    return frame.write_ndjson().encode().split(b"\n")[:-1]


def _from_records(
    records: Sequence[Any], kept: set[str] | None, own: Mapping[str, Column]
) -> list[bytes]:
    """`own` is added to the records: in place, unless `kept` chooses among their fields."""
    if kept is not None:
        records = [{k: v for k, v in record.items() if k in kept} for record in records]
    for field, column in own.items():
        for record, value in zip(records, columns.as_list(column), strict=True):
            record[field] = value
    return list(map(msgspec.json.encode, records))
