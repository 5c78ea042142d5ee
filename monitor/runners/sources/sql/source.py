"""The rows of a SQL query, as a source."""

import logging
import time
from collections.abc import Generator
from functools import partial
from typing import Any

import numpy as np
import sqlalchemy as sa

from monitor.config.schema import Config
from monitor.config.sections.sources import SqlConfig
from monitor.core.errors import InputError, quoted
from monitor.core.storage import keys
from monitor.core.storage.rocks import Database
from monitor.engine.durable import DurableEngine
from monitor.engine.pipeline import Pipeline
from monitor.events.row_errors import ERRORS_LISTED, RowErrors
from monitor.events.values import CLOCK_SKEW, RowError
from monitor.output.prometheus import names
from monitor.output.prometheus.series import Series
from monitor.runners.sources.backlog import STALL_SECONDS, Backlog
from monitor.runners.sources.source import ErrorCounter, Health, SourceBatch
from monitor.runners.sources.sql import described
from monitor.runners.sources.sql.drivers import engine_for
from monitor.runners.sources.sql.ledger import count_once, predictions_in
from monitor.runners.sources.sql.position import UNREADABLE, SqlPosition
from monitor.runners.sources.sql.query import PagedQuery, RowPage
from monitor.runners.sources.sql.table import table_of

log = logging.getLogger("evalmon")
_WAIT, _RETRY_EVERY = 0.05, 10.0


def _unreadable(cursor: Any) -> RowError:
    reason = f"the cursor {quoted(cursor)} is not a number or an ISO 8601 time"
    return RowError("bad_timestamp", reason)


class SqlSource:
    """Scans the rows past its position at intervals. It is up while the scans work."""

    def __init__(self, source: SqlConfig, url: sa.URL) -> None:
        self._source, self._url, self._errors = source, url, ErrorCounter("SQL", source.label)
        self._engine = engine_for(url)
        key = keys.SQL_POSITION + keys.of(source.label) + keys.of(source.cursor)
        self._position = SqlPosition(key, source.overlap)
        self.health, self._backlog = Health(), Backlog(time.monotonic())
        self._scan: Generator[SourceBatch | None] | None = None
        self._pipeline: Pipeline
        self._up, self._next_scan, self._polled = False, 0.0, time.monotonic()
        # Rows met by all scans so far: expected, fetched, and fetched but not yet committed.
        self._expected = self._fetched = self._writing = 0
        self._rows = self._rejected = self._without_cursor = 0

    def restore(self, database: Database) -> None:
        self._position.restore(database)

    def poll(self, config: Config) -> SourceBatch | None:
        self._polled = started = time.monotonic()
        if self._scan is None:
            if started < self._next_scan:
                time.sleep(min(_WAIT, self._next_scan - started))
                return None
            self._scan, self._next_scan = self._batches(), started + self._source.every
        self._pipeline = Pipeline(config)
        try:
            return next(self._scan)
        except StopIteration:
            self._fetched = self._expected = max(self._fetched, self._expected)
            self._up = True
        except Exception as error:  # drivers raise their own kinds, and some quote the address
            self._errors.add(type(error), described(error, self._url))
            self._up = False
            self._next_scan = time.monotonic() + min(self._source.every, _RETRY_EVERY)
        self._scan = None
        return None

    def _batches(self) -> Generator[SourceBatch | None]:
        """Run one scan. Yields a batch for each page, or None if a page has nothing to store."""
        with self._engine.connect() as connection:
            query = PagedQuery(connection, self._source.query, self._source.cursor)
            far_behind = partial(query.far_behind, self._position.floor)
            self._position.begin_scan(self._newest(query), time.monotonic(), far_behind)
            rows, self._without_cursor = query.count(self._position.floor)
            self._expected = self._fetched + rows
            for page in query.pages(self._position.floor):
                batch = self._batch(query, page)
                self._up = True
                yield batch

    def _newest(self, query: PagedQuery) -> Any:
        """The highest cursor that is not in the future: following one would skip the present."""
        position, unreadable, any_readable = self._position, None, False
        for cursor in query.newest():
            rank, floor = position.rank(cursor), position.floor
            if rank == UNREADABLE:
                unreadable = cursor
                continue
            any_readable = True
            if not position.is_time(cursor) and floor is not None and rank < position.rank(floor):
                raise InputError(
                    f"the highest cursor is {cursor}, but rows were read up to {floor}, so new "
                    "ones would be missed. If the table was recreated, give the source a new `name`"
                )
            if not position.is_time(cursor) or rank <= time.time() + CLOCK_SKEW:
                return cursor
            self._errors.add("future", f"the cursor {cursor} is in the future: is it in UTC?")
        if unreadable is not None and not any_readable:
            raise _unreadable(unreadable)  # the column is wrong, and not a few of its rows
        return None

    def _batch(self, query: PagedQuery, page: RowPage) -> SourceBatch | None:
        model, size = self._source.model or self._pipeline.config.default_model, len(page.rows)
        table, ids = table_of(page.rows, query.names, self._pipeline, model)
        cursors = table.columns[query.names[query.cursor_index]]
        ranks = self._position.ranks(cursors)
        unreadable = [row for row, rank in enumerate(ranks) if rank == UNREADABLE]
        table.decode_errors = {
            **table.decode_errors,
            **{row: _unreadable(cursors[row]) for row in unreadable},
        }
        readable = np.delete(np.arange(size), unreadable)
        if len(readable) and self._position.is_time(cursors[readable[0]]):
            table.stamps = np.array(ranks, np.float64)
            table.stamps[unreadable], times = time.time(), table.stamps[readable]
            if (np.maximum.accumulate(times) - times).max() > self._position.overlap:
                text = "the cursors do not sort by time, so rows may be missed: spell them alike"
                self._errors.add("order", text)
        # What is wrong with the whole table must be raised here, and not on the writer's thread.
        self._pipeline.read(table.take(np.arange(1)), time.time(), model)
        new, position = self._position.advance(page.rows, cursors, ranks, page.whole)
        self._fetched += size
        if not position:
            return None
        self._writing += size
        events, errors = table if len(new) == size else table.take(new), RowErrors(0)
        validated = self._pipeline.read(events, time.time(), model)
        predictions = predictions_in(validated, self._source.label)

        def apply(state: DurableEngine, now: float) -> None:
            nonlocal errors
            errors = count_once(state, events, predictions, now, model)

        def committed() -> None:
            rejected = errors.rejected().tolist()
            for row in rejected[:ERRORS_LISTED]:
                where = self._source.label, quoted(ids[new[row]]), cursors[new[row]]
                log.warning("SQL source %r rejected id %s at %s: %s", *where, errors.fault(row))
            self._rows, self._rejected = self._rows + len(new), self._rejected + len(rejected)
            self._writing -= size

        return SourceBatch(position, apply, committed)

    def check_health(self) -> None:
        now, label = time.monotonic(), self._source.label
        done, expected = self._fetched - self._writing, self._expected
        if stalled := now - self._polled > STALL_SECONDS:
            self._errors.add("stalled", "no progress for a minute: is the query slow, or blocked?")
        if up := self._up and not stalled:
            self._backlog.update({label: done}, {label: expected}, now)
        else:
            self._backlog.interrupt()
        if up and not self.health.up:
            log.info("SQL source %r is up", label)
        self.health = Health(up, self._backlog.catching_up(now), {label: max(0, expected - done)})

    def export(self, series: Series) -> None:
        for family, value in (
            (names.SQL_UP, self.health.up),
            (names.SQL_ERRORS, self._errors.total),
            (names.SQL_LAG, sum(self.health.lag.values())),
            (names.SQL_ROWS, self._rows),
            (names.SQL_REJECTED, self._rejected),
            (names.SQL_WITHOUT_CURSOR, self._without_cursor),
        ):
            series.add(family, (self._source.label,), value)

    def close(self) -> None:
        if self._scan:
            self._scan.close()
