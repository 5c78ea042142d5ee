"""A query's rows as a source: the database's address, and errors without its secrets."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import quote, quote_plus

from monitor.config.sections.sources import SqlConfig
from monitor.config.types import Secret
from monitor.core.errors import ConfigError, quoted, require

if TYPE_CHECKING:
    from sqlalchemy import URL

# With the system's settings, a server that vanishes holds a query for two hours.
_LIBPQ = {
    "application_name": "evalmon",
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
_PYMYSQL = {"connect_timeout": "10", "read_timeout": "600"}
_SECRET_OPTION = re.compile(r"pass|pwd|secret|token|key|credential|odbc_connect", re.IGNORECASE)


def url_of(source: SqlConfig) -> "URL":
    """The database's address, with its secret read, or a `ConfigError`. It connects nowhere."""
    for library in ("sqlalchemy", "sqlparse"):
        require(library, "sql", "a SQL source")
    from sqlalchemy import create_engine, make_url
    from sqlalchemy.exc import ArgumentError

    text = source.url.reveal() if isinstance(source.url, Secret) else source.url
    about, url = f"`url` of the source {quoted(source.label)}", None
    with suppress(ArgumentError, ValueError):
        text = re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", text)
        url = make_url(re.sub(r"^(mysql|mariadb)://", r"\1+pymysql://", text))
    # The rest of a password with a bare @ would be taken for the host, and logged as that.
    if url is None or re.match(r"[^:]*://[^:/]*:[^@]*@.*@", text):
        example = "postgresql://user:password@host/database, with %40 for any other @"
        raise ConfigError(f"{about} must be like {example}")
    if url.drivername == "postgresql+psycopg":
        url = url.set(query={**_LIBPQ, **url.query})
    elif url.drivername.endswith("+pymysql"):
        url = url.set(query={**_PYMYSQL, **url.query})
    elif url.drivername == "sqlite" and "uri" not in url.query:
        # Otherwise a misspelt path creates an empty database.
        options = {**url.query, "mode": "rw", "uri": "true"}
        url = url.set(database=f"file:{quote(url.database or '')}", query=options)
    try:
        create_engine(url)
    except ImportError as error:
        raise ConfigError(f"{about} needs its driver: install {error.name or error}") from None
    except (ArgumentError, ValueError) as error:
        raise ConfigError(f"{about}: {described(error, url)}") from None
    return url


def described(error: Exception, url: "URL") -> str:
    """A driver's error in one line, without any secret of the address."""
    text = str(getattr(error, "orig", error)) or type(error).__name__
    secrets = [url.password or ""]
    for option, values in url.normalized_query.items():
        secrets += values if _SECRET_OPTION.search(option) else ()
    for secret in filter(None, secrets):
        for spelling in (secret, quote(secret, safe=""), quote_plus(secret)):
            text = text.replace(spelling, "(secret)")
    return " ".join(text.split())[:500]
