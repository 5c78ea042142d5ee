"""Finding a delimited file's header and separator."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from monitor.errors import InputError, LimitError
from monitor.events.table import fold

_SEPARATORS = b",;\t|"
_SAMPLE_ROWS = 60
_MAX_COLUMNS = 20_000
NOT_BLANK = re.compile(rb'[^\s,;|"]')


class Dialect:
    """The grammar of rows with one separator. A quote is special only where it begins a cell."""

    def __init__(self, separator: bytes) -> None:
        self.separator = separator
        quoted, bare = rb' *+"((?:[^"]++|"")*+)" *+', rb'(?! *+")([^%b\n]*+)' % separator
        self._cell = re.compile(rb"(?:%b|%b)[%b\n]" % (quoted, bare, separator))

    def row(self, block: bytes, start: int) -> tuple[list[bytes] | None, int]:
        """The cells of the row at `start`, or None if it is badly quoted, and where it ends."""
        line_end = block.index(b"\n", start)
        if block.find(b'"', start, line_end) < 0:
            return block[start:line_end].split(self.separator), line_end + 1
        cells = []
        while found := self._cell.match(block, start):
            cells.append(found[2] if found[1] is None else found[1].replace(b'""', b'"'))
            start = found.end()
            if block[start - 1] == ord("\n"):
                return cells, start
        return None, line_end + 1


@dataclass(frozen=True)
class Header:
    """A header's names, and the row as it is written, which ends at `end`."""

    dialect: Dialect
    cells: list[bytes]
    text: bytes
    end: int

    @property
    def names(self) -> list[str]:
        """The names, trimmed."""
        return [cell.decode().strip() for cell in self.cells]


def find(block: bytes, known: Collection[str], limit: int) -> Header | None:
    """The header among a block's first rows, or None if they are all empty.

    It is the row that names the most `known` fields. Where none names two, it is the first that is
    as wide as most rows are, which a title is not.
    """
    sample = block[: block.find(b"\n", limit) + 1 or None]
    best = max(
        (_candidate(sample, Dialect(bytes([mark])), known) for mark in _SEPARATORS),
        key=lambda candidate: candidate[0],
    )[1]
    if best and len(best.text) > limit + 1:
        raise LimitError(f"the header is past the limit of {limit:,} bytes (limits.record_bytes)")
    if best and len(best.cells) > _MAX_COLUMNS:
        raise LimitError(f"the header is past the limit of {_MAX_COLUMNS:,} columns")
    if best is None and NOT_BLANK.search(sample):
        raise InputError("the header has a quote that is not closed")
    return best


def _candidate(
    block: bytes, dialect: Dialect, known: Collection[str]
) -> tuple[tuple[int, ...], Header | None]:
    rows: list[Header] = []
    start = 0
    while len(rows) < _SAMPLE_ROWS and (found := NOT_BLANK.search(block, start)):
        start = block.rfind(b"\n", 0, found.start()) + 1
        cells, end = dialect.row(block, start)
        if cells:
            rows.append(Header(dialect, cells, block[start:end], end))
        start = end
    if not rows:
        return (), None
    names = [[fold(c.decode()) for c in islice(row.cells, _MAX_COLUMNS)] for row in rows]
    matches = [len(set(row).intersection(known)) for row in names]
    if max(matches) > 1:
        index = matches.index(max(matches))
    else:
        widths = [max((i for i, name in enumerate(row) if name), default=0) for row in names]
        usual = Counter(reversed(widths)).most_common(1)[0][0]
        index = next(i for i, width in enumerate(widths) if width >= usual)
    width = len(rows[index].cells)
    alike = sum(len(row.cells) == width for row in rows) if width > 1 else 0
    return (matches[index], alike, width), rows[index]
