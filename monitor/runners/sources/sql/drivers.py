"""What each database's connections need so that an ordinary table reads right.

A column can hold values that Python's type cannot, such as PostgreSQL's `infinity`. A driver that
raises for one loses the whole page with it. Here such a value arrives as it is spelt, so that only
its row is rejected. MySQL's drivers do that by themselves.
"""

from contextlib import closing
from typing import Any

import sqlalchemy as sa

_POSTGRES_TIME_TYPES = ("date", "timestamp", "timestamptz", "time", "timetz", "interval")


def engine_for(url: sa.URL) -> sa.Engine:
    """An engine that opens a new connection for each scan."""
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    if engine.driver == "psycopg":
        sa.event.listen(engine, "connect", _prepare_postgres)
    elif engine.name in ("mysql", "mariadb"):
        sa.event.listen(engine, "connect", _prepare_mysql)
    elif engine.name == "sqlite":
        sa.event.listen(engine, "connect", _prepare_sqlite)
    return engine


def _prepare_postgres(connection: Any, _record: object) -> None:
    import psycopg
    from psycopg.adapt import Loader

    class TimeOrText(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            default: Any = psycopg.adapters.get_loader(oid, self.format)
            self._load_time = default(oid, context).load

        def load(self, data: Any) -> Any:
            try:
                return self._load_time(data)
            except psycopg.DataError:
                return bytes(data).decode()

    for name in _POSTGRES_TIME_TYPES:
        connection.adapters.register_loader(name, TimeOrText)


def _prepare_mysql(connection: Any, _record: object) -> None:
    with closing(connection.cursor()) as cursor:
        # A TIMESTAMP is sent in the session's zone, with nothing to say which that is.
        cursor.execute("set time_zone = '+00:00'")
        # In these modes MySQL refuses to compare with a zero date, so no page could follow one.
        cursor.execute(
            "set sql_mode = replace(replace(@@sql_mode, 'NO_ZERO_IN_DATE', ''), 'NO_ZERO_DATE', '')"
        )


def _prepare_sqlite(connection: Any, _record: object) -> None:
    connection.text_factory = _text_or_bytes


def _text_or_bytes(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
