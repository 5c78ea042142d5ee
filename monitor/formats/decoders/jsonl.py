"""JSON records: one on each line, in each element of an array, or in each Kafka message.

The plain path is `decode_each`: each record is decoded alone, so a bad one is rejected alone.
`decode_all` and `decode_lines` are fast paths. They give the same rows if every record is valid,
and otherwise None.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from monitor.config.schema import Config, Limits
from monitor.core.errors import InputError, LimitError
from monitor.events.table import Records, Table
from monitor.events.values import RowError
from monitor.formats.decoders import frames, nesting, text, uniform_jsonl, wrapped
from monitor.formats.options import ParseOptions

OBJECT = msgspec.json.Decoder(dict[str, Any])
OBJECT_OR_ARRAY = msgspec.json.Decoder(dict[str, Any] | list[dict[str, Any]])
_UNDECODABLE = (ValueError, RecursionError)
_ARRAY = re.compile(rb"\[\s*[{\]]")
_TABLE_START = re.compile(rb'\{\s*"(?:[^"]*"\s*:\s*\{|columns"\s*:\s*\[|[^\[]*\[\s*\{)')
# The first line may be cut short, but one that opens or continues a list is part of a document.
_ONE_A_LINE = re.compile(rb"[^\n]*\}\s*\n\s*\{|\{[^\n]*(?<!\[)(?<!\},)\n\{")
_STRING_OR_CONSTANT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|NaN|-?Infinity')
# Python's json module writes these, though JSON has no such words.
_CONSTANTS = {b"NaN": b"null", b"Infinity": b'"inf"', b"-Infinity": b'"-inf"'}
_MIN_COLUMN_ROWS = 256


def tables(source: Iterator[bytes], one_a_line: bool, options: ParseOptions) -> Iterator[Table]:
    """The records in blocks of text. `one_a_line` is what the file's name or media type says."""
    limits = options.limits
    first = next(filter(None, map(bytes.lstrip, source)), b"")
    array = bool(_ARRAY.match(first)) if one_a_line else first.startswith(b"[")
    source = chain([first[1:] if array else first], source)
    if not array and (_ONE_A_LINE.match(first) or (one_a_line and not first.startswith(b"{\n"))):
        for block in text.whole_lines(source, limits.record_bytes):
            yield decode_lines(block, limits) or _decode(_nonblank_lines(block), limits)
        return
    # Only the first object of a plain JSON text may be a whole table, which has a higher limit.
    table_bytes = 0 if array or one_a_line else max(options.table_bytes, limits.record_bytes)
    for texts in nesting.records(source, array, table_bytes or limits.record_bytes):
        if table_bytes and texts and (table := _whole_table(texts[0], table_bytes, options)):
            yield table
            del texts[0]
        table_bytes = 0 if texts else table_bytes
        yield _named(texts, options) if options.columns else _decode(texts, limits)


def _nonblank_lines(block: bytes) -> list[bytes]:
    return list(filter(bytes.strip, block.split(b"\n")))


def _whole_table(data: bytes, limit: int, options: ParseOptions) -> Table | None:
    """The rows of a text's first object, if it is a table and not an event."""
    if len(data) > limit and _TABLE_START.match(data):
        key = "body_bytes" if limit > options.limits.record_bytes else "record_bytes"
        problem = f"a table in one JSON object is past the limit of {limit:,} bytes (limits.{key})"
        raise LimitError(f"{problem}: write it with orient='records'")
    # Its rows lie up to two levels down.
    wider_limits = {"record_bytes": limit, "json_depth": options.limits.json_depth + 2}
    document = decode_each([data], options.limits.model_copy(update=wider_limits)).records[0]
    found = wrapped.candidates(document, options)
    if table := wrapped.with_classes(found):
        return table
    table = frames.table(dict(document), options.known)
    return wrapped.longest(found) if table is None else table


def _named(texts: list[bytes], options: ParseOptions) -> Table:
    """Rows that are lists of values, under the names that the user gives."""
    names = options.columns
    # Each list is wrapped in an object, so that it gets the checks of any other record.
    rows = _decode([b'{"":%b}' % row for row in texts], options.limits)
    if any(
        type(record[""]) is not list or len(record[""]) != len(names)
        for record in rows.records
        if record
    ):
        raise InputError(f"with --columns, each row must be a list of {len(names)} values")
    records = [dict(zip(names, row.get("", ()), strict=False)) for row in rows.records]
    return Records(records, rows.decode_errors)


def decode_messages(messages: list[bytes], config: Config) -> Table:
    """A table with one row for each message."""
    return _decode(messages, config.limits)


def _decode(texts: list[bytes], limits: Limits) -> Records:
    return decode_all(texts, limits) or decode_each(texts, limits)


def decode_each(texts: list[bytes], limits: Limits) -> Records:
    """One row for each text, with an error for each that is not a valid record."""
    records: list[dict[str, Any]] = []
    errors: dict[int, RowError] = {}
    distinct: dict[str, RowError] = {}
    for data in texts:
        try:
            records.append(_record(data, limits))
        except RowError as error:
            error.__context__ = None
            errors[len(records)] = distinct.setdefault(str(error), error.with_traceback(None))
            records.append({})
    return Records(records, errors)


def _record(data: bytes, limits: Limits) -> dict[str, Any]:
    if len(data) > limits.record_bytes:
        raise text.too_long(limits)
    if nesting.too_deep(data, 1, limits.json_depth):
        limit = f"{limits.json_depth} levels (limits.json_depth)"
        raise RowError("too_deep", f"the record is nested past the limit of {limit}")
    if b"NaN" in data or b"Infinity" in data:
        data = _STRING_OR_CONSTANT.sub(lambda found: _CONSTANTS.get(found[0], found[0]), data)
    try:
        return OBJECT.decode(data.removeprefix(b"\xef\xbb\xbf"))  # a byte-order mark
    except UnicodeError:
        raise RowError("bad_record", "the record is not UTF-8 text") from None
    except msgspec.ValidationError as error:
        hint = ". Name a list's values with --columns" if str(error).endswith("`array`") else ""
        problem = f"the record is not a usable JSON object: {error}{hint}"
        raise RowError("bad_record", problem) from None
    except msgspec.DecodeError as error:
        problem = str(error).removeprefix("JSON is malformed: ")
        raise RowError("bad_record", f"the record is not valid JSON: {problem}") from None


def decode_all(texts: list[bytes], limits: Limits, decoder: Any = OBJECT) -> Records | None:
    """Fast path: decode the records, and check the limits once for all of them.

    With the decoder `OBJECT_OR_ARRAY`, a single text may be an array of records.
    """
    data = b"".join(texts)
    if len(data) > limits.record_bytes and max(map(len, texts)) > limits.record_bytes:
        return None
    try:
        records = list(map(decoder.decode, texts))
    except _UNDECODABLE:
        return None
    records = records[0] if records and isinstance(records[0], list) else records
    return None if nesting.too_deep(data, len(records), limits.json_depth) else Records(records)


def decode_lines(block: bytes, limits: Limits) -> Table | None:
    """Fast path for JSON Lines: one call decodes the block, if each line is exactly one object."""
    data = np.frombuffer(block.strip(b"\n"), np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    # A line break between "}" and "{" cannot be inside a record. If all breaks are such, and there
    # are as many records as lines, then each line is exactly one record.
    between_records = (data[ends - 1] == ord("}")) & (data[ends + 1] == ord("{"))
    if not between_records.all() or text.has_long_line(block, limits.record_bytes):
        return None
    table: Table | None = uniform_jsonl.columns(block) if len(ends) >= _MIN_COLUMN_ROWS else None
    with suppress(*_UNDECODABLE):
        if not table and not nesting.too_deep(block, len(ends) + 1, limits.json_depth):
            table = Records(OBJECT.decode_lines(block))
    return table if table and len(table) == len(ends) + 1 else None
