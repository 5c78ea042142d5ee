"""Files as a stream of tables, in bounded memory."""

import gzip
import os
import re
import shutil
import stat
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

from monitor.config.schema import Config
from monitor.errors import InputError
from monitor.events.table import Columns, Table
from monitor.formats import parse, text
from monitor.formats.parse import TextFormat

STDIN = "-"
BLOCK = 2 << 20
_PARQUET_ROWS, _PARQUET_CELLS = 200_000, 2_000_000
_JSON = re.compile(rb'\s*(\{\s*["}]|\[\s*(\{|\]\s*$))')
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


def ahead(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The same chunks, with the next one decoded on another core while this one is in use."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, chunks, None)
        while chunk := coming.result():
            coming = thread.submit(next, chunks, None)
            yield chunk


def _open(path: str | Path) -> IO[bytes]:
    return open(0, "rb", closefd=False) if str(path) == STDIN else open(path, "rb")


def read(
    paths: Iterable[str | Path], config: Config, encoding: str = "utf-8", block: int = BLOCK
) -> Iterator[Chunk]:
    """The rows of files, in order. No chunk is empty, unless its file has only a header."""
    for path in paths:
        yield from read_one(path, name_of(path), config, encoding, block)


def read_one(
    path: str | Path, name: str, config: Config, encoding: str, block: int = BLOCK
) -> Iterator[Chunk]:
    """The rows of the file at `path`, which the user knows as `name`."""
    row = 1
    try:
        with _open(path) as file:
            for table, fraction in _tables(file, name, config, encoding, block):
                if len(table) or (row == 1 and table.names):
                    yield Chunk(name, row, table, fraction)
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


def _tables(
    file: Any, name: str, config: Config, encoding: str, block: int
) -> Iterator[tuple[Table, float | None]]:
    status = os.fstat(file.fileno())
    size = status.st_size if stat.S_ISREG(status.st_mode) else 0
    stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    start = stream.peek(8)[:8]
    if start.startswith(b"PAR1\x15"):
        yield from _parquet(stream, direct=bool(size) and stream is file)
        return
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError("this is a workbook or a zip archive: export it as CSV, or unpack it")
    blocks = text.blocks(stream, encoding, block)
    first = next(blocks, b"")
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    kind = _SUFFIXES.get(suffix, "json" if _JSON.match(first) else "csv")
    for table in parse.tables(chain([first], blocks), kind, config):
        yield table, file.tell() / size if size else None


def _parquet(stream: IO[bytes], direct: bool) -> Iterator[tuple[Table, float | None]]:
    import polars as pl

    with ExitStack() as stack:
        if not direct:  # Parquet is read from its end
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            copy.flush()
            stream = copy
        try:
            stream.seek(0)
            scan = pl.scan_parquet(stream)
            rows, done = scan.select(pl.len()).collect().item(), 0
            step = min(_PARQUET_ROWS, _PARQUET_CELLS // max(1, len(scan.collect_schema())))
            for frame in scan.collect_batches(chunk_size=step) if rows else [scan.collect()]:
                done += len(frame)
                yield Columns(frame.to_dict()), done / rows if rows else 1.0
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"this is not readable Parquet: {str(error)[:200]!r}") from None
