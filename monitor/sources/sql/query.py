"""The statements that evalmon builds around the user's query."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from monitor.errors import InputError, quoted, suggestion
from monitor.events.table import fold

PAGE_ROWS = 5000


class RowPage(NamedTuple):
    """Rows in cursor order."""

    rows: Sequence[tuple[Any, ...]]
    whole: bool = True
    """False if the next page may have more rows with the last one's cursor."""


class PagedQuery:
    """The user's query on one connection. `after` is a cursor value, or None for every row."""

    def __init__(self, connection: sa.Connection, text: str, cursor: str) -> None:
        self._connection = connection
        # A colon would begin a parameter, and a comment at the end would hide the bracket.
        inner = text.strip().rstrip(";").replace(":", r"\:")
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
        return self._cursor.is_not(None) if after is None else self._cursor > after

    def count(self, after: Any) -> tuple[int, int]:
        """How many rows are past a cursor, and how many have none."""
        counts = self._select(sa.func.count(self._cursor), sa.func.count())
        wanted = self._past(after) | self._cursor.is_(None)
        past, both = map(int, self._connection.execute(counts.where(wanted)).one())
        return past, both - past

    def newest(self) -> Iterator[Any]:
        """The cursors from the highest down. Taking only the first costs no sort."""
        if (highest := self._connection.scalar(self._select(sa.func.max(self._cursor)))) is None:
            return
        yield highest
        rest = self._select(self._cursor).where(self._cursor < highest)
        for rows in self._stream(rest.order_by(self._cursor.desc())):
            yield from (row[0] for row in rows)

    def pages(self, after: Any) -> Iterator[RowPage]:
        """Every row past a cursor, once. No transaction stays open while a page is counted.

        Pages end between cursor values, so nothing depends on the order of tied rows.
        """
        at = self.cursor_index
        while True:
            page = self._select().where(self._past(after)).order_by(self._cursor).limit(PAGE_ROWS)
            rows = list(map(tuple, self._connection.execute(page).all()))
            self._connection.rollback()
            if len(rows) < PAGE_ROWS:
                yield from [RowPage(rows)] if rows else []
                return
            last = rows[-1][at]
            while rows and rows[-1][at] == last:
                rows.pop()
            if rows:
                after = rows[-1][at]
                yield RowPage(rows)
            else:
                after = last
                yield from self._tied(last)

    def _tied(self, cursor: Any) -> Iterator[RowPage]:
        """More rows with one cursor than a page holds. They wait in a file, and hold no lock."""
        with tempfile.TemporaryFile() as spool:
            pages = 0
            for rows in self._stream(self._select().where(self._cursor == cursor)):
                pickle.dump(list(map(tuple, rows)), spool)
                pages += 1
            self._connection.rollback()
            spool.seek(0)
            for number in range(1, pages + 1):
                yield RowPage(pickle.load(spool), whole=number == pages)

    def _stream(self, statement: "sa.Select[Any]") -> Iterator[Sequence[Any]]:
        with self._connection.execute(statement.execution_options(yield_per=PAGE_ROWS)) as result:
            yield from result.partitions(PAGE_ROWS)
