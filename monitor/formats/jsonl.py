"""JSON records, one a line or one a message.

A block of plain records is decoded in one call. Any other is taken record by record, so that a
bad one is rejected by itself.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec

from monitor.config.schema import Config, Limits
from monitor.events.table import Columns, Records, Table, fold
from monitor.events.values import RowError
from monitor.formats import text
from monitor.formats.nesting import deeper_than

_OBJECT = msgspec.json.Decoder(dict[str, Any])
_STRING_OR_CONSTANT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|NaN|-?Infinity')
# Python's json module writes these, though JSON has no such words.
_CONSTANTS = {b"NaN": b"null", b"Infinity": b'"inf"', b"-Infinity": b'"-inf"'}
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_NOTHING: dict[str, Any] = {}
_MANY_BYTES, _MAX_FIELDS = 1 << 14, 32
UNDECODABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


def decode_lines(block: bytes, limits: Limits) -> Records:
    """JSON Lines. An empty line is not a row."""
    plain = not text.has_long_line(block, limits.record_bytes) and plain_lines(block, limits)
    return plain or decode_each(filter(bytes.strip, block.split(b"\n")), limits)


def plain_lines(block: bytes, limits: Limits) -> Records | None:
    """JSON Lines that are known to be short, or None if any needs a closer look."""
    try:
        records = _OBJECT.decode_lines(block)
    except UNDECODABLE:
        return None
    return Records(records) if is_shallow(block, len(records), limits.json_depth) else None


def uniform_lines(block: bytes, limits: Limits) -> Columns | None:
    """Many short JSON Lines that all have the first one's fields, or None if they may not.

    Decoding them to structs takes half the time that dicts do.
    """
    if len(block) < _MANY_BYTES:
        return None
    try:
        names = tuple(_OBJECT.decode(block[: block.find(b"\n")]))
        if not 0 < len(names) <= _MAX_FIELDS or len(set(map(fold, names))) < len(names):
            return None
        rows = _decoder(names).decode_lines(block)
    except (*UNDECODABLE, ValueError):  # some names cannot be a struct's
        return None
    if not is_shallow(block, len(rows), limits.json_depth):
        return None
    return Columns({name: list(map(attrgetter(f"_{n}"), rows)) for n, name in enumerate(names)})


@lru_cache(16)
def _decoder(names: tuple[str, ...]) -> "msgspec.json.Decoder[Any]":
    fields = {f"_{n}": name for n, name in enumerate(names)}
    row = msgspec.defstruct("Row", fields, rename=fields, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(row)


def decode_messages(messages: list[bytes], config: Config) -> Table:
    """Messages that each hold one event, as a table with one row a message."""
    limits = config.limits
    if max(map(len, messages), default=0) <= limits.record_bytes:
        try:
            records = list(map(_OBJECT.decode, messages))
        except UNDECODABLE:
            pass
        else:
            if is_shallow(b"".join(messages), len(records), limits.json_depth):
                return Records(records)
    return decode_each(messages, limits)


def is_shallow(data: bytes, records: int, depth: int) -> bool:
    """Whether none of the records in `data` is nested past `depth`. Mostly a count settles it."""
    brackets = data.count(b"{") + (data.count(b"[") if b"[" in data else 0)
    return brackets - records < depth or not deeper_than(data, depth)


def decode_each(texts: Iterable[bytes], limits: Limits) -> Records:
    """One row for each text, with a fault for each that is not a record."""
    records: list[dict[str, Any]] = []
    faults: dict[int, RowError] = {}
    shared: dict[str, RowError] = {}
    for data in texts:
        try:
            records.append(_record(data, limits))
        except RowError as fault:
            fault.__context__ = None
            faults[len(records)] = shared.setdefault(str(fault), fault.with_traceback(None))
            records.append(_NOTHING)
    return Records(records, faults)


def _record(data: bytes, limits: Limits) -> dict[str, Any]:
    if len(data) > limits.record_bytes:
        raise text.too_long(limits)
    if not is_shallow(data, 1, limits.json_depth):
        limit = f"{limits.json_depth} levels (limits.json_depth)"
        raise RowError("too_deep", f"the record is nested past the limit of {limit}")
    if b"NaN" in data or b"Infinity" in data:
        data = _STRING_OR_CONSTANT.sub(lambda found: _CONSTANTS.get(found[0], found[0]), data)
    try:
        return _OBJECT.decode(data.removeprefix(_BYTE_ORDER_MARK))
    except UnicodeError:
        raise RowError("bad_record", "the record is not UTF-8 text") from None
    except msgspec.ValidationError as error:
        raise RowError("bad_record", f"the record is not a usable JSON object: {error}") from None
    except msgspec.DecodeError as error:
        problem = str(error).removeprefix("JSON is malformed: ")
        raise RowError("bad_record", f"the record is not valid JSON: {problem}") from None
