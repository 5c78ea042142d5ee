"""The statements that evalmon builds around the user's query."""

import pickle
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from datetime import UTC, date, datetime
from typing import IO, Any, NamedTuple

import sqlalchemy as sa
from sqlparse import lexer, tokens

from monitor.core.errors import InputError, quoted, suggestion
from monitor.events.table import fold

PAGE_ROWS = 5000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# MySQL's zero date and PostgreSQL's -infinity sort before this, and no real cursor does.
_EARLIEST_DATE = date(1000, 1, 1)


class RowPage(NamedTuple):
    """Rows in cursor order."""

    rows: Sequence[tuple[Any, ...]]
    whole: bool = True
    """False if the next page may have more rows with the last one's cursor."""


def without_terminator(query: str) -> str:
    """A query without its closing semicolon, and any comments that follow that."""
    end, offset = len(query), len(query)
    parts = list(lexer.tokenize(query))  # type: ignore[no-untyped-call]
    for kind, text in reversed(parts):
        offset -= len(text)
        if text == ";":
            end = offset
        elif kind not in tokens.Comment and kind not in tokens.Whitespace:
            break
    return query[:end]


def _same(first: Any, second: Any) -> bool:
    """Whether two cursors are one value to the database, as far as Python can tell."""
    if isinstance(first, datetime) and isinstance(second, datetime) and first.tzinfo:
        # Python takes the hour that repeats when clocks go back to equal itself.
        return first - _EPOCH == second - _EPOCH
    return bool(first == second or (first != first and second != second))


def _bound(cursor: Any) -> Any:
    """A cursor as a parameter. Text gets no type, since it may spell a time such as `infinity`."""
    return sa.bindparam(None, cursor, sa.types.NULLTYPE) if isinstance(cursor, str) else cursor


class PagedQuery:
    """The user's query on one connection. `after` is a cursor value, or None for every row.

    A driver may round a cursor: nanoseconds to microseconds, or a 4-byte float to a few digits.
    The database then finds rows past `after` that read as `after` itself. So all rows that read as
    one value are taken together, and are passed over if they come again.
    """

    def __init__(self, connection: sa.Connection, text: str, cursor: str) -> None:
        self._connection = connection
        # A colon would begin a parameter, and a comment at the end would hide the bracket.
        inner = without_terminator(text).replace(":", r"\:")
        self._from = sa.text(f"({inner}\n) source_rows")
        self.names = list(connection.execute(self._select().where(sa.false())).keys())
        folded = list(map(fold, self.names))
        if repeated := [name for name in self.names if folded.count(fold(name)) > 1]:
            raise InputError(f"the query has several columns named {quoted(repeated[0])}")
        if fold(cursor) not in folded:
            hint = suggestion(cursor, self.names)
            raise InputError(f"the query must select its cursor {quoted(cursor)}: {hint}")
        self.cursor_index = folded.index(fold(cursor))
        self._cursor: sa.ColumnClause[Any] = sa.column(self.names[self.cursor_index])

    def _select(self, *columns: Any) -> "sa.Select[Any]":
        return sa.select(*columns or [sa.text("*")]).select_from(self._from)

    def _past(self, after: Any) -> "sa.ColumnElement[bool]":
        return self._cursor.is_not(None) if after is None else self._cursor > _bound(after)

    def count(self, after: Any) -> tuple[int, int]:
        """How many rows are past a cursor, and how many have none that a scan could reach."""
        unreachable: sa.ColumnElement[bool] = self._cursor.is_(None)
        if isinstance(after, date):
            unreachable |= self._cursor < _EARLIEST_DATE
        past = self._past(after)
        counts = self._select(sa.func.count(sa.case((past, 1))), sa.func.count())
        ahead, both = map(int, self._connection.execute(counts.where(past | unreachable)).one())
        return ahead, both - ahead

    def newest(self) -> Iterator[Any]:
        """The cursors from the highest down. Taking only the first costs no sort."""
        if (highest := self._connection.scalar(self._select(sa.func.max(self._cursor)))) is None:
            return
        yield highest
        rest = self._select(self._cursor).where(self._cursor < _bound(highest))
        for rows in self._stream(rest.order_by(self._cursor.desc())):
            yield from (row[0] for row in rows)

    def far_behind(self, after: Any) -> Any:
        """The cursor that is two pages behind the highest, or None if fewer are past `after`."""
        cursors = self._select(self._cursor).where(self._past(after)).order_by(self._cursor.desc())
        return self._connection.scalar(cursors.offset(2 * PAGE_ROWS).limit(1))

    def pages(self, after: Any) -> Iterator[RowPage]:
        """Every row past a cursor, once. No transaction stays open while a page is counted.

        Pages end between cursor values, so nothing depends on the order of tied rows.
        """
        cursor_index = self.cursor_index
        while True:
            rows = list(map(tuple, self._connection.execute(self._page(after, PAGE_ROWS)).all()))
            self._connection.rollback()
            start, stop = 0, len(rows)
            while start < stop and _same(rows[start][cursor_index], after):
                start += 1
            if len(rows) < PAGE_ROWS:
                yield from [RowPage(rows[start:])] if start < stop else []
                return
            while start < stop and _same(rows[stop - 1][cursor_index], rows[-1][cursor_index]):
                stop -= 1
            pages = [RowPage(rows[start:stop])] if start < stop else self._tied(after)
            page = None
            for page in pages:
                yield page
            if page is None:
                return
            after = page.rows[-1][cursor_index]

    def _page(self, after: Any, limit: int) -> "sa.Select[Any]":
        return self._select().where(self._past(after)).order_by(self._cursor).limit(limit)

    def _tied(self, after: Any) -> Iterator[RowPage]:
        """All the rows that share the next cursor value, however many.

        They are copied to a temporary file, so that the database holds no lock while they are
        counted.
        """
        with tempfile.TemporaryFile() as spool:
            # Some drivers cannot leave a result unread, so the query always has a limit.
            limit = 4 * PAGE_ROWS
            while (pages := self._spool_tied(after, limit, spool)) is None:
                limit *= 4
            self._connection.rollback()
            spool.seek(0)
            for number in range(1, pages + 1):
                yield RowPage(pickle.load(spool), whole=number == pages)

    def _spool_tied(self, after: Any, limit: int, spool: IO[bytes]) -> int | None:
        """Write the rows with the next cursor. Gives their pages, or None if the limit cut them."""
        cursor_index, cursor, pages, fetched = self.cursor_index, None, 0, 0
        spool.seek(0)
        with closing(self._stream(self._page(after, limit))) as stream:
            for rows in stream:
                fetched += len(rows)
                if not (unread := [row for row in rows if not _same(row[cursor_index], after)]):
                    continue
                cursor = unread[0][cursor_index] if cursor is None else cursor
                if tied := [tuple(row) for row in unread if _same(row[cursor_index], cursor)]:
                    pickle.dump(tied, spool)
                    pages += 1
                if len(tied) < len(unread):
                    return pages
        return pages if fetched < limit else None

    def _stream(self, statement: "sa.Select[Any]") -> Generator[Sequence[Any]]:
        with self._connection.execute(statement.execution_options(yield_per=PAGE_ROWS)) as result:
            yield from result.partitions(PAGE_ROWS)
