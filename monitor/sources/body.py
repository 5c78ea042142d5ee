"""Request bodies as tables."""

import gzip

import msgspec

from monitor.config.schema import Config
from monitor.errors import InputError, LimitError, MediaTypeError
from monitor.events.table import Records, Table


def inflate(body: bytes, encoding: str, limit: int) -> bytes:
    """Undo a Content-Encoding, refusing a result longer than `limit`."""
    if encoding != "gzip":
        raise MediaTypeError("the only Content-Encoding is gzip")
    plain = gzip.decompress(body)
    if len(plain) > limit:
        raise LimitError("the body is too large")
    return plain


def decode(body: bytes, content_type: str, config: Config) -> Table:
    """The rows of a body."""
    try:
        if content_type.startswith("application/x-ndjson"):
            return Records(msgspec.json.Decoder().decode_lines(body))
        if content_type.startswith("application/json"):
            data = msgspec.json.decode(body)
            return Records(data if isinstance(data, list) else [data])
    except msgspec.DecodeError as error:
        raise InputError(str(error)) from None
    raise MediaTypeError("unsupported Content-Type")
