"""Files as a stream of tables, in bounded memory."""

import gzip
import os
import re
import shutil
import stat
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from monitor.config.schema import Config
from monitor.core.errors import InputError
from monitor.events.columns import as_list
from monitor.events.table import Column, Columns, Records, Table, fold
from monitor.formats import folders, parse
from monitor.formats.decoders import excel, text
from monitor.formats.options import FileLayout
from monitor.formats.parse import TextFormat

T = TypeVar("T")
STDIN = "-"
BLOCK = 2 << 20
_TABLE_ROWS = 200_000
_PARQUET, _ZIP = b"PAR1\x15", b"PK\x03\x04"
_DEFAULT_LAYOUT = FileLayout()
_JSON = re.compile(rb'\s*(\{\s*["}]|\[\s*([\[{]|\]\s*$))')
_SUFFIXES: dict[str, TextFormat] = {".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}


@dataclass(frozen=True)
class Chunk:
    """Some rows of a file. `table`'s row 0 is the file's row `first_row`, counted from 1."""

    file: str
    first_row: int
    table: Table
    fraction: float | None
    """How much of the file has been read, if its size is known."""


def name_of(path: str | Path) -> str:
    """What messages call a file."""
    return "standard input" if str(path) == STDIN else str(path)


def is_pipe(path: Path) -> bool:
    """Whether a path can be read only once."""
    return str(path) == STDIN or (os.path.exists(path) and not (path.is_file() or path.is_dir()))


@contextmanager
def rereadable(path: Path) -> Iterator[Path]:
    """A path that can be read more than once: for a pipe, that of a temporary copy."""
    if not is_pipe(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="evalmon-") as folder:
        try:
            with _open(path) as source, open(Path(folder, "copy"), "wb") as copy:
                shutil.copyfileobj(source, copy)
        except OSError as error:
            raise InputError(f"cannot copy {name_of(path)}: {error.strerror}") from None
        yield Path(folder, "copy")


def prefetched(chunks: Iterator[T]) -> Iterator[T]:
    """Yield the same chunks, while another thread prepares the next one."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, chunks, None)
        while chunk := coming.result():
            coming = thread.submit(next, chunks, None)
            yield chunk


def _open(path: str | Path) -> IO[bytes]:
    return open(0, "rb", closefd=False) if str(path) == STDIN else open(path, "rb")


def read(
    paths: Iterable[str | Path],
    config: Config,
    layout: FileLayout = _DEFAULT_LAYOUT,
    block: int = BLOCK,
) -> Iterator[Chunk]:
    """The rows of files, in order. No chunk is empty, unless its file has only a header."""
    for path in paths:
        yield from read_one(path, name_of(path), config, layout, block)


def read_one(
    path: str | Path, name: str, config: Config, layout: FileLayout, block: int = BLOCK
) -> Iterator[Chunk]:
    """The rows of the file at `path`, which the user knows as `name`."""
    row, partitions, constants = 1, folders.partitions(name), _constants(config, layout)
    try:
        with _open(path) as file:
            for table, fraction in _tables(file, name, config, layout, block):
                if len(table) or (row == 1 and table.names):
                    from_folders = {
                        key: value for key, value in partitions.items() if not table.has(key)
                    }
                    filled = with_constants(with_constants(table, from_folders), constants)
                    yield Chunk(name, row, filled, fraction)
                row += len(table)
    except text.EncodingError as error:
        hint = "save it as UTF-8, or name its encoding, such as --encoding cp1252 or utf-16"
        raise InputError(f"{name}: {error}: {hint}") from None
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name}: the gzip data is damaged: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror or error}") from None


def read_table(table: Table, name: str, config: Config, layout: FileLayout) -> Iterator[Chunk]:
    """The rows of a table that is in memory, in chunks as if it were a file."""
    for start in range(0, max(len(table), 1), _TABLE_ROWS):
        end = min(start + _TABLE_ROWS, len(table))
        part = table if end - start == len(table) else table.take(np.arange(start, end))
        filled = with_constants(part, _constants(config, layout))
        yield Chunk(name, start + 1, filled, end / max(len(table), 1))


def _constants(config: Config, layout: FileLayout) -> dict[str, str]:
    """The columns that `--set` gives, also under the names that models read those fields from."""
    constants = dict(layout.constants)
    for model in config.all_settings:
        constants |= {
            model.fields.get(field) or field: constant
            for field, constant in layout.constants.items()
        }
    return constants


def with_column(table: Table, name: str, column: Column) -> Table:
    """A table with one more column."""
    if isinstance(table, Records):
        pairs = zip(table.records, as_list(column), strict=True)
        rows = [row if value is None else {**row, name: value} for row, value in pairs]
        return Records(rows, table.decode_errors)
    assert isinstance(table, Columns)
    return Columns({**table.columns, name: column}, table.decode_errors, table.repeated)


def with_constants(table: Table, constants: Mapping[str, str | None]) -> Table:
    """A table with some columns set to one value in every row, replacing any that it had."""
    if not constants:
        return table
    replaced = set(map(fold, constants))
    kept = {name for name in table.names if fold(name) not in replaced}
    if isinstance(table, Records):
        rows = ({k: v for k, v in row.items() if k in kept} for row in table.records)
        return Records([{**row, **constants} for row in rows], table.decode_errors)
    assert isinstance(table, Columns)
    import polars as pl

    columns = {name: values for name, values in table.columns.items() if name in kept}
    for name, value in constants.items():
        columns[name] = pl.repeat(value, len(table), dtype=pl.String, eager=True)
    return Columns(columns, table.decode_errors, kept.intersection(table.repeated))


def _tables(
    file: Any, name: str, config: Config, layout: FileLayout, block: int
) -> Iterator[tuple[Table, float | None]]:
    """Detect a file's format and decode it. Yields each table with the share of the file read."""
    status = os.fstat(file.fileno())
    size = status.st_size if stat.S_ISREG(status.st_mode) else 0
    stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    magic = stream.peek(8)[:8]
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(
            "this is an .xls workbook, or has a password: save it as plain .xlsx or CSV"
        )
    with ExitStack() as stack:
        if magic.startswith((_PARQUET, _ZIP)) and not (size and stream is file):
            copy = stack.enter_context(tempfile.TemporaryFile())  # both are read from their end
            shutil.copyfileobj(stream, copy)
            stream = copy
        kind: TextFormat = "csv"
        if magic.startswith(_PARQUET):
            from monitor.formats.decoders import parquet  # loads polars

            stream.seek(0)
            yield from parquet.tables(stream)
            return
        if magic.startswith(_ZIP):
            size, blocks = 0, excel.blocks(stream, parse.known_names(config), config.limits)
        else:
            blocks = text.blocks(stream, layout.encoding, block)
            blocks = chain([first := next(blocks, b"")], blocks)
            suffix = Path(name.lower().removesuffix(".gz")).suffix
            kind = _SUFFIXES.get(suffix, "json" if _JSON.match(first) else "csv")
        options: dict[str, Any] = {
            "columns": layout.columns,
            "table_bytes": config.limits.body_bytes,
        }
        # A workbook's numbers have been written with a point, whatever it shows.
        options["decimal"] = (
            "point" if magic.startswith(_ZIP) and layout.decimal else layout.decimal
        )
        if layout.for_sending:
            options["quantities"] = None
        for table in parse.tables(blocks, kind, config, **options):
            yield table, file.tell() / size if size else None
