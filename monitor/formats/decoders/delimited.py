"""Delimited text, separated by commas, semicolons, tabs, bars or spaces.

Every cell is read as text, so `007` stays `007`. Polars parses a block whose rows are all plain;
any other block is taken row by row, so that a bad row is rejected by itself.
"""

from collections import Counter
from collections.abc import Generator, Iterator

import numpy as np
import polars as pl

from monitor.config.schema import Limits
from monitor.events.table import Columns
from monitor.events.values import RowError
from monitor.formats.decoders import header as headers
from monitor.formats.decoders import text
from monitor.formats.decoders.decimal_marks import DecimalMarks
from monitor.formats.decoders.header import Header
from monitor.formats.options import ParseOptions

_BAD_QUOTE = RowError("bad_record", "the row has a quote that is not closed at the end of its cell")
# Short rows under a wide header would otherwise take far more memory than their text does.
_MAX_CELLS = 4_000_000


def tables(source: Iterator[bytes], options: ParseOptions) -> Iterator[Columns]:
    """The rows under the header."""
    marks = None
    for header, table in _tables_as_written(source, options):
        marks = marks or DecimalMarks(options, semicolons=header.dialect.separator == b";")
        yield marks.settled(table)


def _tables_as_written(
    source: Iterator[bytes], options: ParseOptions
) -> Iterator[tuple[Header, Columns]]:
    header, rest, limits = None, b"", options.limits
    for block in text.whole_lines(source, limits.record_bytes):
        if header is None:
            if 4 * block.count(b"\0", 0, 1024) > min(len(block), 1024):
                raise text.EncodingError("the text has NUL characters, so it is binary or UTF-16")
            if (
                header := headers.find(block, options.known, limits.record_bytes, options.columns)
            ) is None:
                continue
            block = block[header.end :]
        block = rest + block
        if (frame := _parse_with_polars(block, header, limits)) is not None:
            rest = b""
            yield header, _table(frame, header, {})
        else:
            rest = yield from _row_by_row(block, header, limits, more=True)
    if header and rest:
        yield from _row_by_row(rest, header, limits, more=False)


def _parse_with_polars(block: bytes, header: Header, limits: Limits) -> pl.DataFrame | None:
    separator, width = header.dialect.separator, len(header.cells)
    if (
        text.has_long_line(block, limits.record_bytes)
        or (width * len(block) > 16 * _MAX_CELLS and _is_sparse(block, width))
        or not _quotes_are_plain(block, separator, limits.record_bytes)
    ):
        return None
    # Polars takes its cue from the first line, even to the point of decompressing it.
    first = separator.join(b"c%d" % index for index in range(width)) + b"\n"
    try:
        frame = pl.read_csv(first + block, separator=separator.decode(), infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    if header.needs_every_cell and (
        any(own.has_nulls() for own in frame) or _untidy(block, header)
    ):
        return None
    return _without_empty_rows(frame, header)


def _untidy(block: bytes, header: Header) -> bool:
    """Whether polars would read a block of space-separated cells differently."""
    return header.dialect.separator == b" " and (b"\t" in block or b'\\"' in block)


def _is_sparse(block: bytes, width: int) -> bool:
    rows = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    return bool(rows * width > max(len(block), _MAX_CELLS))


def _quotes_are_plain(block: bytes, separator: bytes, limit: int) -> bool:
    """Whether each quote begins a cell, ends one or is doubled, and no row is too long."""
    if b'"' not in block:
        return True
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    edge = np.zeros(256, bool)
    edge[list(separator + b'\n"')] = True
    # The block ends with a line feed, which stands in for the one before its first byte.
    if len(quotes) % 2 or not edge[data[quotes[::2] - 1]].all():
        return False
    ends = np.flatnonzero(data == ord("\n"))
    ends = ends[quotes.searchsorted(ends) % 2 == 0]
    return bool(edge[data[quotes[1::2] + 1]].all() and np.diff(ends, prepend=-1).max() <= limit + 1)


def _without_empty_rows(frame: pl.DataFrame, header: Header) -> pl.DataFrame:
    """Drop the rows that are blank, or that repeat the header, as files joined by `cat` do."""
    # Text that sorts before "!" is a cheap first filter for white space.
    first = frame.to_series()
    if not first.has_nulls() and not ((first < "!") | (first == header.cells[0].decode())).any():
        return frame
    blank = repeats = frame.with_row_index()
    for name, cell in zip(frame.columns, header.cells, strict=True):
        column = pl.col(name)
        if len(blank):
            blank = blank.filter((blank[name] < "!").fill_null(True))
            blank = blank.filter(column.str.strip_chars(" \t\n").fill_null("") == "")
        if len(repeats):
            spellings = repeats[name].fill_null("")
            repeats = repeats.filter(spellings == cell.decode())
    unwanted = pl.concat([blank["index"], repeats["index"]])
    if len(unwanted):
        wanted = np.ones(len(frame), bool)
        wanted[unwanted.to_numpy()] = False
        return frame.filter(pl.Series(wanted))
    return frame


def _row_by_row(
    block: bytes, header: Header, limits: Limits, more: bool
) -> Generator[tuple[Header, Columns], None, bytes]:
    """Yield a block's rows. If `more` is to come, return a last row that it may complete."""
    width, start = len(header.cells), 0
    wide = RowError("bad_record", f"the row has more cells than the header's {width}")
    short = RowError(
        "bad_record", f"the row has fewer than {width} cells, and any could be missing"
    )
    long = text.too_long(limits)
    rows: list[list[str | None]] = []
    errors: dict[int, RowError] = {}
    while filled := headers.NOT_BLANK.search(block, start):
        start = max(start, block.rfind(b"\n", start, filled.start()) + 1)
        cells, end = header.dialect.row(block, start)
        if cells is None and more and len(block) - start <= limits.record_bytes:
            break
        size, start = end - start - 1, end
        if size > limits.record_bytes or cells is None:
            errors[len(rows)], cells = long if size > limits.record_bytes else _BAD_QUOTE, []
        elif not b"".join(cells).strip(b" \t\n") or header.is_repeated_by(cells):
            continue
        elif b"".join(cells[width:]).strip():
            errors[len(rows)], cells = wide, []
        elif len(cells) < width and header.needs_every_cell:
            errors[len(rows)], cells = short, []
        rows.append([*map(bytes.decode, cells[:width]), *[None] * (width - len(cells))])
        if len(rows) * (width + 8) >= _MAX_CELLS // 4:
            yield header, _from_rows(rows, header, errors)
            rows, errors = [], {}
    yield header, _from_rows(rows, header, errors)
    return block[start:] if filled else b""


def _from_rows(
    rows: list[list[str | None]], header: Header, errors: dict[int, RowError]
) -> Columns:
    schema = {f"c{index}": pl.String for index in range(len(header.cells))}
    return _table(pl.DataFrame(rows, schema, orient="row"), header, errors)


def _table(frame: pl.DataFrame, header: Header, errors: dict[int, RowError]) -> Columns:
    names = header.names
    uses = Counter(names)
    columns = dict(zip(names, frame.get_columns(), strict=True))
    return Columns(columns, errors, [name for name in columns if uses[name] > 1])
