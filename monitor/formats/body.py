"""Request bodies as tables."""

import io
import re
import zlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from monitor.config.schema import Config, Limits
from monitor.core.errors import InputError, LimitError, MediaTypeError, quoted
from monitor.events.table import Columns, Table
from monitor.formats import parse
from monitor.formats.decoders import frames, jsonl, text, wrapped
from monitor.formats.parse import TextFormat

_FORMATS: dict[str, TextFormat] = {
    "application/json": "json",
    "application/x-ndjson": "jsonl",
    "application/ndjson": "jsonl",
    "application/jsonl": "jsonl",
    "text/csv": "csv",
    "text/tab-separated-values": "csv",
}
_CHARSET = re.compile(r';\s*charset\s*=\s*"?([^\s";]+)')
SHORT_BYTES = 1 << 20
MAX_ROWS, MAX_CELLS, MAX_ERRORS = 2_000_000, 32_000_000, 100_000
_BLOCK = 1 << 18
_MAX_GZIP_MEMBERS = 32


def inflate(body: bytes, encoding: str, limit: int) -> bytes:
    """Undo a Content-Encoding, refusing a result longer than `limit`."""
    if (name := encoding.strip().lower()) in ("", "identity"):
        return body
    if name not in ("gzip", "x-gzip"):
        raise MediaTypeError(f"the only Content-Encoding is gzip, not {quoted(encoding)}")
    parts, room = [], limit + 1
    # Gzip files may be joined end to end. Each costs a copy of the rest, so only a few may be.
    for _ in range(_MAX_GZIP_MEMBERS):
        member = zlib.decompressobj(wbits=31)
        try:
            parts.append(member.decompress(body, room))
        except zlib.error as error:
            raise InputError(f"the body is not valid gzip: {error}") from None
        if not (room := room - len(parts[-1])):
            size = f"{limit:,} bytes (limits.body_bytes)"
            raise LimitError(f"the body, decompressed, is past the limit of {size}")
        if not member.eof:
            raise InputError("the body is not valid gzip: it is cut short")
        if not (body := member.unused_data):
            return b"".join(parts)
    raise LimitError(f"the body is past the limit of {_MAX_GZIP_MEMBERS} gzip members")


def decode_short_json(body: bytes, content_type: str, limits: Limits) -> Table | None:
    """Fast path for a short body of valid JSON: its rows, or None for any other body.

    This is quick enough to run on the server's event loop.
    """
    kind, charset = _format_and_charset(content_type)
    if kind == "csv" or charset != "utf-8" or len(body) > SHORT_BYTES:
        return None
    table = jsonl.decode_all([body], limits, jsonl.OBJECT_OR_ARRAY)
    if table and len(table) == 1:
        document = table.records[0]
        if frames.may_be_table(document) or wrapped.may_hold_table(document):
            return None
    return table or (jsonl.decode_lines(body, limits) if kind == "jsonl" else None)


def one_table(body: bytes, content_type: str, config: Config) -> Table | None:
    """The rows of a short body, or None if they do not come as one table."""
    first, *others = islice(decode(body, content_type, config, 2 * SHORT_BYTES), 2)
    return None if others else first


def decode(body: bytes, content_type: str, config: Config, block: int = _BLOCK) -> Iterator[Table]:
    """The rows of a body, in blocks. An error that spoils the whole body may come at any block.

    Very short rows take far more time than their size suggests, so the numbers of rows, cells and
    errors are limited too.
    """
    rows, errors, first_error = 0, 0, ""
    for table in filter(None, parse.tables(*blocks(body, content_type, block), config)):
        if table.decode_errors and not first_error:
            row, error = next(iter(table.decode_errors.items()))
            first_error = f"Row {rows + row + 1}: {error}"
        rows, errors = rows + len(table), errors + len(table.decode_errors)
        if errors > MAX_ERRORS:
            problem = f"over {MAX_ERRORS:,} rows cannot be decoded, so none is counted"
            raise InputError(f"{problem}. {first_error}")
        if rows > MAX_ROWS or (isinstance(table, Columns) and rows * len(table.names) > MAX_CELLS):
            limit = f"{MAX_ROWS:,} rows or {MAX_CELLS:,} cells"
            raise LimitError(f"the body is past the limit of {limit}: send it in parts")
        yield table
    if not rows:
        raise InputError("the body has no rows")


def blocks(
    body: bytes, content_type: str, size: int = _BLOCK
) -> tuple[Iterator[bytes], TextFormat]:
    """A body's text as blocks of UTF-8, and the format that its Content-Type names."""
    if body.startswith(b"\x1f\x8b"):
        raise InputError("the body is compressed: send it with Content-Encoding: gzip")
    kind, charset = _format_and_charset(content_type)
    hint = "send UTF-8, or name the encoding as in 'Content-Type: text/csv; charset=cp1252'"

    def decoded() -> Iterator[bytes]:
        try:
            yield from text.blocks(io.BytesIO(body), charset, size)
        except text.EncodingError as error:
            raise InputError(f"{error}: {hint}") from None

    return decoded(), kind


@lru_cache(64)
def _format_and_charset(content_type: str) -> tuple[TextFormat, str]:
    spelling = content_type.lower()
    kind = _FORMATS.get(spelling.partition(";")[0].strip())
    if kind is None:
        raise MediaTypeError(
            "Content-Type must be application/json, application/x-ndjson or text/csv, "
            f"not {quoted(content_type)}"
        )
    charset = _CHARSET.search(spelling)
    return kind, charset[1] if charset else "utf-8"
