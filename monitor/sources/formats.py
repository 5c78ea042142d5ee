"""Blocks of text as tables, in each of the text formats."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Literal

from monitor.config.schema import Config
from monitor.events.batch import FIELDS
from monitor.events.table import Table, fold
from monitor.sources import jsonl, nesting, text

Format = Literal["csv", "json", "jsonl"]
_ONE_A_LINE = re.compile(rb"[^\n]*\}\s*\n\s*\{|\{[^\n]*\n\{")


def known_names(config: Config) -> set[str]:
    """The folded names of the columns that a config's models read."""
    own = (name for m in config.models.values() for name in (*m.fields.values(), *m.segments))
    return {*FIELDS, *map(fold, own)}


def tables(source: Iterator[bytes], kind: Format, config: Config) -> Iterator[Table]:
    """The rows of some text. JSON is an array, one object, or after all an object a line."""
    limits = config.limits
    if kind == "csv":
        from monitor.sources import delimited  # loads polars

        yield from delimited.tables(source, known_names(config), limits)
        return
    first = next(filter(None, map(bytes.lstrip, source)), b"")
    if first.startswith(b"[") and kind == "json":
        for texts in nesting.elements(chain([first[1:]], source), limits.record_bytes):
            yield jsonl.decode_messages(texts, config)
    elif kind == "jsonl" or _ONE_A_LINE.match(first):
        for block in text.whole_lines(chain([first], source), limits.record_bytes):
            yield jsonl.decode_lines(block, limits)
    elif first:
        while len(first) <= limits.record_bytes and (block := next(source, b"")):
            first += block
        yield jsonl.decode_messages([first], config)
