"""Parquet files, a batch of rows at a time."""

import os
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import polars as pl

from monitor.core.errors import InputError, require
from monitor.events.table import Columns

_MAX_ROWS, _MAX_CELLS = 200_000, 2_000_000
# Longer binary values are images or the like, which no field could hold.
_MAX_BINARY_BYTES = 256


def tables(file: IO[bytes]) -> Iterator[tuple[Columns, float]]:
    """Each batch, and the share of the file that has been read. The file must be seekable."""
    allow_zone_offsets()
    rows_read = 0
    try:
        for frame, total_rows in _frames(file):
            rows_read += len(frame)
            table = Columns({column.name: readable(column) for column in frame})
            yield table, rows_read / total_rows if total_rows else 1.0
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise _unreadable(error) from None


def allow_zone_offsets() -> None:
    """Let polars read a zone such as +05:30, which has no name. The instants are UTC anyway."""
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def _unreadable(error: BaseException) -> InputError:
    return InputError(f"this is not readable Parquet: {str(error)[:200]!r}")


def _frames(file: IO[bytes]) -> Iterator[tuple[pl.DataFrame, int]]:
    """Each batch of rows, with the number of rows in the whole file."""
    scan = pl.scan_parquet(file)
    try:
        scan.head(1).collect()
    except pl.exceptions.PolarsError as error:
        if "precision must be" not in str(error) and "Decimal128" not in str(error):
            raise
        yield from _with_wide_decimals(file)
        return
    rows = scan.select(pl.len()).collect().item()
    step = _batch_rows(len(scan.collect_schema()))
    for frame in scan.collect_batches(chunk_size=step) if rows else [scan.collect()]:
        yield frame, rows


def _batch_rows(columns: int) -> int:
    return min(_MAX_ROWS, _MAX_CELLS // max(1, columns))


def _with_wide_decimals(file: IO[bytes]) -> Iterator[tuple[pl.DataFrame, int]]:
    """Polars has no decimal of over 38 digits, so pyarrow reads these files. They become text."""
    require("pyarrow", "arrow", "Parquet with decimals of over 38 digits")
    import pyarrow as pa
    import pyarrow.parquet as pq

    def narrowed(column: Any) -> Any:
        if not pa.types.is_decimal256(column.type):
            return pl.Series(column)
        return pl.Series(
            [n if n is None else f"{n:f}" for n in column.to_pylist()], dtype=pl.String
        )

    try:
        source = pq.ParquetFile(file)
        for batch in source.iter_batches(_batch_rows(source.metadata.num_columns)):
            columns = dict(zip(batch.column_names, map(narrowed, batch.columns), strict=True))
            yield pl.DataFrame(columns), source.metadata.num_rows
    except pa.ArrowException as error:
        raise _unreadable(error) from None


def readable(column: pl.Series) -> pl.Series:
    """A column of a type that validation can read: extensions unwrapped, and binary as text."""
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if column.dtype != pl.Binary:
        return column
    return pl.Series(
        column.name, [v if v is None else _bytes_as_text(v) for v in column], pl.String
    )


def _bytes_as_text(value: bytes) -> str:
    """Bytes as the text that they hold, or else as a UUID, or in hexadecimal."""
    with suppress(UnicodeError):
        if (text := value.decode()).isprintable():
            return text
    return str(uuid.UUID(bytes=value)) if len(value) == 16 else value[: _MAX_BINARY_BYTES + 1].hex()
