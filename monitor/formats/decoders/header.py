"""Finding a delimited file's header and separator."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import contains
from typing import NamedTuple

from monitor.core.errors import InputError, LimitError
from monitor.events.table import fold

# In a file with no header, the first of these that fits is taken. The comma is last because it may
# be a decimal mark.
_SEPARATORS = b"\t;|,"
_WORD = re.compile(rb'[ \t]*+(?:"((?:[^"\\\n]++|\\.|"")*+)"|([^ \t\n"][^ \t\n]*+))(?=[ \t\n])')
_NUMBER = re.compile(rb"\s*[-+]?[.,]?[0-9][0-9.,eE+-]*\s*")
_NAME = re.compile(rb"(?!(?i:n/?a|nan|null|none|inf)\s*$)\s*[A-Za-z_]")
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


class Spaces(Dialect):
    """Cells between runs of spaces, as R's `write.table` and aligned columns have them."""

    def __init__(self, width: int = 0) -> None:
        self.separator, self._width = b" ", width

    def row(self, block: bytes, start: int) -> tuple[list[bytes] | None, int]:
        end = block.index(b"\n", start) + 1
        if b'"' not in (line := block[start : end - 1]):
            # Between single spaces, pandas writes a missing value as nothing.
            cells, exact = line.split(), line.split(b" ")
            return exact if len(cells) < len(exact) == self._width else cells, end
        cells = []
        while found := _WORD.match(block, start, end):
            cells.append(found[2] or found[1].replace(b'\\"', b'"').replace(b'""', b'"'))
            start = found.end()
        return None if block[start:end].strip() else cells, end


@dataclass(frozen=True)
class Header:
    """A header row: its cells, its `text` as written, and the offset at which it ends."""

    dialect: Dialect
    cells: list[bytes]
    text: bytes
    end: int
    row_names: bool = False
    """Whether each row begins with a cell that has no name, which `cells` has as empty."""

    @property
    def needs_every_cell(self) -> bool:
        """Whether a short row is an error, since it cannot be told which cell is missing."""
        return self.row_names or isinstance(self.dialect, Spaces)

    def is_repeated_by(self, cells: list[bytes]) -> bool:
        """Whether a row is the header again, as in files joined by `cat`."""
        return cells == self.cells[self.row_names :]

    @property
    def names(self) -> list[str]:
        """The names, trimmed."""
        return [cell.decode().strip() for cell in self.cells]


def find(
    block: bytes, known: Collection[str], limit: int, columns: Sequence[str] = ()
) -> Header | None:
    """The header among a block's first rows, or None if they are all empty.

    It is the row that names the most `known` fields. If no row names two, it is the first that is
    as wide as most rows are, which skips a title. For a file with no header, `columns` has the
    names that the user gave.
    """
    sample = block[: block.find(b"\n", limit) + 1 or None]
    if not NOT_BLANK.search(sample):
        return None
    dialects = [Dialect(bytes([mark])) for mark in _SEPARATORS]
    best = (
        _given_header(sample, dialects, columns)
        if columns
        else _written_header(sample, dialects, known)
    )
    if len(best.text) > limit + 1:
        raise LimitError(f"the header is past the limit of {limit:,} bytes (limits.record_bytes)")
    if len(best.cells) > _MAX_COLUMNS:
        raise LimitError(f"the header is past the limit of {_MAX_COLUMNS:,} columns")
    if isinstance(best.dialect, Spaces):
        return replace(best, dialect=Spaces(len(best.cells)))
    return best


def _first_rows(block: bytes, dialect: Dialect) -> list[Header]:
    """The first rows that are not blank, each as a possible header."""
    rows: list[Header] = []
    start = 0
    while len(rows) < _SAMPLE_ROWS and (found := NOT_BLANK.search(block, start)):
        start = block.rfind(b"\n", 0, found.start()) + 1
        cells, end = dialect.row(block, start)
        if cells:
            rows.append(Header(dialect, cells, block[start:end], end))
        start = end
    return rows


def _given_header(block: bytes, dialects: list[Dialect], columns: Sequence[str]) -> Header:
    """A header of the user's names, with the separator that gives most rows as many cells."""
    cells = [name.encode() for name in columns]
    samples = [_first_rows(block, dialect) for dialect in (*dialects, Spaces(len(cells)))]

    def fitting(rows: list[Header]) -> int:
        size = len(cells)
        return sum(len(row.cells) >= size and not any(row.cells[size:]) for row in rows)

    if 2 * fitting(rows := max(samples, key=fitting)) <= len(rows):
        raise InputError(f"--columns has {len(cells)} names, which is not how many the rows have")
    first, header = rows[0].cells, Header(rows[0].dialect, cells, b"", 0)
    if [fold(cell.decode()) for cell in first] == list(map(fold, columns)):
        return replace(header, end=rows[0].end)
    columns_below = list(
        zip(*(row.cells for row in rows[1:] if len(row.cells) == len(first)), strict=True)
    )
    looks_like_names = all(map(_NAME.match, first)) and not any(map(contains, columns_below, first))
    if looks_like_names and any(all(map(_NUMBER.fullmatch, column)) for column in columns_below):
        raise InputError("the first row is a header: leave out --columns, and use --field")
    return header


class _Rank(NamedTuple):
    """How well a separator suits a text. Ranks compare field by field, and the highest wins."""

    known_names: int
    """How many known fields the header names."""
    rows_of_its_width: int
    width: int


def _written_header(block: bytes, dialects: list[Dialect], known: Collection[str]) -> Header:
    """The header that the text itself has, under the separator that suits the text best."""
    candidates = (_candidate(_first_rows(block, dialect), known) for dialect in reversed(dialects))
    rank, best = max(candidates, key=lambda candidate: candidate[0])
    # Names and values may hold spaces, so spaces are the separator only if the header has no other.
    rows = _first_rows(block, Spaces())
    spaced_rank, spaced = _candidate(rows, known)
    if spaced and spaced_rank.width > 1 and not any(mark in spaced.text for mark in _SEPARATORS):
        fits = [len(row.cells) == spaced_rank.width for row in rows if row.end > spaced.end]
        no_other_separator = best is None or len(best.cells) == 1
        names_more_fields = spaced_rank.known_names > max(1, rank.known_names)
        if names_more_fields and (no_other_separator or (fits and fits[0])):
            return spaced
        if no_other_separator and spaced.end == rows[0].end and 2 * sum(fits) > len(fits):
            return spaced
    if best is None:
        raise InputError("the header has a quote that is not closed")
    return best


def _candidate(rows: list[Header], known: Collection[str]) -> tuple[_Rank, Header | None]:
    """The likeliest header among rows that were split by one separator, with its rank."""
    if not rows:
        return _Rank(-1, 0, 0), None
    names = [[fold(cell.decode()) for cell in islice(row.cells, _MAX_COLUMNS)] for row in rows]
    matches = [len(set(row).intersection(known)) for row in names]
    if max(matches) > 1:
        index = matches.index(max(matches))
    elif _has_row_names(rows):
        index = 0
    else:
        widths = [max((i for i, name in enumerate(row) if name), default=0) for row in names]
        usual = Counter(reversed(widths)).most_common(1)[0][0]
        index = next(i for i, width in enumerate(widths) if width >= usual)
    header = rows[index]
    if _has_row_names(rows[index:]):
        header = replace(header, cells=[b"", *header.cells], row_names=True)
    width = len(header.cells)
    # Above row names, the header is written one cell short, but it still counts as fitting.
    fitting = sum(len(row.cells) == width for row in rows) + header.row_names
    return _Rank(matches[index], fitting if width > 1 else 0, width), header


def _has_row_names(rows: list[Header]) -> bool:
    """Whether the rows begin with a row name that has no cell in the header, as R writes them."""
    header, *others = rows
    width = len(header.cells)
    named = [row for row in others if len(row.cells) == width + 1 and row.cells[-1].strip()]
    if width < 2 or 2 * len(named) <= len(others):
        return False
    if all(row.text.startswith(b'"') for row in (header, *named)):
        # The extra cell may come from a decimal comma, in rows that merely begin with a quoted id.
        if header.dialect.separator == b"," and all(map(_may_be_split_number, named)):
            return False
    elif header.dialect.separator == b"," or len(named) < 2:
        return False
    return len({row.cells[0] for row in named}) == len(named) or any(
        row.cells == header.cells for row in others
    )


def _may_be_split_number(row: Header) -> bool:
    """Whether a row seems to have a score such as 0,75, which a comma separator would split."""
    return bool(re.search(rb",[01],[0-9]{2,}[,\n]|,0,[2-9][,\n]", row.text))
