"""Request bodies as tables."""

import io
import re
import zlib
from functools import lru_cache

from monitor.config.schema import Config
from monitor.errors import InputError, LimitError, MediaTypeError, quoted
from monitor.events.table import Table
from monitor.formats import jsonl, parse, text
from monitor.formats.concat import concat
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
_BLOCK = 1 << 20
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


def decode(body: bytes, content_type: str, config: Config) -> Table:
    """The rows of a body, of which there is at least one."""
    kind, charset = _media(content_type)
    limits = config.limits
    if kind != "csv" and charset == "utf-8" and len(body) <= _BLOCK:
        table: Table | None = jsonl.at_once([body], limits, jsonl.OBJECT_OR_ARRAY)
        if table := table or (jsonl.lines_at_once(body, limits) if kind == "jsonl" else None):
            return table
    if body.startswith(b"\x1f\x8b"):
        raise InputError("the body is compressed: send it with Content-Encoding: gzip")
    blocks = text.blocks(io.BytesIO(body), charset, _BLOCK)
    try:
        return concat(parse.tables(blocks, kind, config), config)
    except text.EncodingError as error:
        hint = "send UTF-8, or name the encoding as in 'Content-Type: text/csv; charset=cp1252'"
        raise InputError(f"{error}: {hint}") from None


@lru_cache(64)
def _media(content_type: str) -> tuple[TextFormat, str]:
    spelling = content_type.lower()
    kind = _FORMATS.get(spelling.partition(";")[0].strip())
    if kind is None:
        raise MediaTypeError(
            "Content-Type must be application/json, application/x-ndjson or text/csv, "
            f"not {quoted(content_type)}"
        )
    charset = _CHARSET.search(spelling)
    return kind, charset[1] if charset else "utf-8"
