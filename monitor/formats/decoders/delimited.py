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
from monitor.formats import review_sheets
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
        yield marks.settled(review_sheets.unescaped(table))


def _tables_as_written(
    source: Iterator[bytes], options: ParseOptions
) -> Iterator[tuple[Header, Columns]]:
    """Find the header, and yield each block's rows with their numbers still as they are written."""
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
            rest = yield from _row_by_row(block, header, limits, more_follows=True)
    if header and rest:
        yield from _row_by_row(rest, header, limits, more_follows=False)


def _parse_with_polars(block: bytes, header: Header, limits: Limits) -> pl.DataFrame | None:
    """Fast path: a block's rows, or None if polars might not read them as `_row_by_row` does."""
    separator, width = header.dialect.separator, len(header.cells)
    if (
        text.has_long_line(block, limits.record_bytes)
        or (width * len(block) > 16 * _MAX_CELLS and _is_sparse(block, width))
        or not _quotes_are_plain(block, separator, limits.record_bytes)
    ):
        return None
    # Polars guesses from the first line, and would even decompress one that looked like gzip. So
    # the block gets a harmless header.
    plain_header = separator.join(b"c%d" % index for index in range(width)) + b"\n"
    try:
        frame = pl.read_csv(plain_header + block, separator=separator.decode(), infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    if header.needs_every_cell and (
        any(column.has_nulls() for column in frame) or _has_tabs_or_escapes(block, header)
    ):
        return None
    return _without_empty_rows(frame, header)


def _has_tabs_or_escapes(block: bytes, header: Header) -> bool:
    """Whether polars would read a block of space-separated cells differently."""
    return header.dialect.separator == b" " and (b"\t" in block or b'\\"' in block)


def _is_sparse(block: bytes, width: int) -> bool:
    """Whether a block's rows are so short that, at full width, they would take too much memory."""
    rows = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    return bool(rows * width > max(len(block), _MAX_CELLS))


def _quotes_are_plain(block: bytes, separator: bytes, limit: int) -> bool:
    """Whether each quote begins a cell, ends one or is doubled, and no row is too long."""
    if b'"' not in block:
        return True
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    may_touch_quote = np.zeros(256, bool)
    may_touch_quote[list(separator + b'\n"')] = True
    # The block ends with a line feed, which stands in for the one before its first byte.
    if len(quotes) % 2 or not may_touch_quote[data[quotes[::2] - 1]].all():
        return False
    ends = np.flatnonzero(data == ord("\n"))
    ends = ends[quotes.searchsorted(ends) % 2 == 0]
    return bool(
        may_touch_quote[data[quotes[1::2] + 1]].all()
        and np.diff(ends, prepend=-1).max() <= limit + 1
    )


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
    block: bytes, header: Header, limits: Limits, more_follows: bool
) -> Generator[tuple[Header, Columns], None, bytes]:
    """Yield a block's rows, and return the text that is left over.

    If `more_follows`, a last row with an open quote is left over, for the next block to complete.
    """
    width, start = len(header.cells), 0
    too_wide = RowError("bad_record", f"the row has more cells than the header's {width}")
    too_short = RowError(
        "bad_record", f"the row has fewer than {width} cells, and any could be missing"
    )
    too_long = text.too_long(limits)
    rows: list[list[str | None]] = []
    errors: dict[int, RowError] = {}
    while next_text := headers.NOT_BLANK.search(block, start):
        start = max(start, block.rfind(b"\n", start, next_text.start()) + 1)
        cells, end = header.dialect.row(block, start)
        if cells is None and more_follows and len(block) - start <= limits.record_bytes:
            break
        size, start = end - start - 1, end
        if size > limits.record_bytes or cells is None:
            errors[len(rows)] = too_long if size > limits.record_bytes else _BAD_QUOTE
            cells = []
        elif not b"".join(cells).strip(b" \t\n") or header.is_repeated_by(cells):
            continue
        elif b"".join(cells[width:]).strip():
            errors[len(rows)], cells = too_wide, []
        elif len(cells) < width and header.needs_every_cell:
            errors[len(rows)], cells = too_short, []
        rows.append([*map(bytes.decode, cells[:width]), *[None] * (width - len(cells))])
        if len(rows) * (width + 8) >= _MAX_CELLS // 4:
            yield header, _from_rows(rows, header, errors)
            rows, errors = [], {}
    yield header, _from_rows(rows, header, errors)
    return block[start:] if next_text else b""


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
