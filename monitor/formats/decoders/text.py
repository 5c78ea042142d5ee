"""From bytes to blocks of whole lines, in UTF-8 with plain line feeds."""

import codecs
import io
from collections.abc import Iterator
from typing import IO

from monitor.config.schema import Limits
from monitor.core.errors import InputError, MediaTypeError, quoted
from monitor.events.values import RowError

# Python lists these as text encodings, but no file is saved in them, and two are quadratic.
_NOT_FOR_FILES = {"idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape"}


class EncodingError(InputError):
    """Bytes that are not text in the encoding that they were read with."""


def codec(encoding: str) -> str:
    """The name of the codec to read with. The one for UTF-8 drops a byte-order mark."""
    try:
        name = codecs.lookup(encoding).name
        if name not in _NOT_FOR_FILES:
            "".encode(name)
            return "utf-8-sig" if name == "utf-8" else name
    except (LookupError, ValueError):
        pass
    raise MediaTypeError(f"{quoted(encoding)} is not a text encoding: try utf-8, cp1252 or utf-16")


def blocks(stream: IO[bytes], encoding: str, size: int) -> Iterator[bytes]:
    """A stream's text, about `size` characters at a time."""
    text = io.TextIOWrapper(stream, codec(encoding))
    try:
        while block := text.read(size):
            # Ending the last line here keeps a short text in one block of whole lines.
            yield (block if len(block) == size or block[-1] == "\n" else block + "\n").encode()
    except UnicodeError:
        raise EncodingError(f"the text is not {encoding.upper()}") from None
    finally:
        if not stream.closed:
            text.detach()  # leaves the stream open, for the caller to close


def whole_lines(source: Iterator[bytes], limit: int) -> Iterator[bytes]:
    """Regroup blocks so that each ends with a whole line.

    A line far over `limit` bytes is truncated to save memory, but stays over the limit.
    """
    rest = b""
    for block in source:
        end = block.rfind(b"\n") + 1
        if end:
            yield b"".join((rest, memoryview(block)[:end]))
            rest = block[end:]
        elif len(rest) <= limit:
            rest += block
    if rest:
        yield rest + b"\n"


def has_long_line(block: bytes, limit: int) -> bool:
    """Whether any line is longer than `limit` bytes. It searches once for each `limit` bytes."""
    start = 0
    while len(block) - start > limit:
        start = block.rfind(b"\n", start, start + limit + 1) + 1
        if not start:
            return True
    return False


def too_long(limits: Limits) -> RowError:
    """The error of a record past the limit on size."""
    limit = f"{limits.record_bytes:,} bytes (limits.record_bytes)"
    return RowError("too_long", f"the record is past the limit of {limit}")
