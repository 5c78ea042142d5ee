"""A real PostgreSQL server on loopback, and a table of events in it or in SQLite."""

import os
import shutil
import signal
import subprocess
import tempfile
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import sqlalchemy as sa

from tests.support.basics import eventually, free_port, program

PASSWORD = "tr0ub4dor"
NAMES = (f"events_{number}" for number in count())
COLUMNS = ["id", "version", "prediction", "actual", "country", "timestamp"]


class Postgres:
    """It keeps its port and data across restarts, and refuses to run as root."""

    def __enter__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self.programs = Path(debian[-1] if debian else program("initdb")).parent
        # Another user cannot enter pytest's own temporary folders.
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="evalmon-pg-")), free_port()
        self.popen = {"cwd": self.folder, "stdout": subprocess.DEVNULL}
        if os.getuid() == 0:
            shutil.chown(self.folder, self.popen.setdefault("user", "nobody"))
        (self.folder / "password").write_text(PASSWORD)
        options = ["-U", "evalmon", "--pwfile=password", "--auth=md5", "--no-sync"]
        initdb = [self.programs / "initdb", "--no-locale", "-E", "UTF8", *options, "data"]
        subprocess.run(initdb, check=True, **self.popen)
        self.url = f"postgresql+psycopg://evalmon:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        self.start()
        return self

    def start(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]
        command = [self.programs / "postgres", *options]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.popen)
        ready = [self.programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        eventually(lambda: subprocess.call(ready) == 0)

    def stop(self):
        """Cut every connection at once, as a crash does."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(60)

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class EventTable:
    """A new table with a column for each field, and the cursor `at`."""

    def __init__(self, url, folder, cursor_type="timestamptz"):
        self.name, self.url_file = next(NAMES), folder / "url"
        self.url_file.write_text(url)
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        texts = ", ".join(f"{name} text" for name in COLUMNS[:-1])
        self.run(f"create table {self.name} ({texts}, timestamp float, at {cursor_type})")

    def run(self, statement):
        with self.engine.begin() as connection:
            connection.exec_driver_sql(statement)

    def insert(self, rows, connection=None, **shared):
        """Commit rows, or add them to a connection's transaction. `at` is now by default."""
        blank = dict.fromkeys(COLUMNS) | {"at": datetime.now(UTC).isoformat()} | shared
        marks = ", ".join(f":{name}" for name in blank)
        statement = sa.text(f"insert into {self.name} values ({marks})")
        with self.engine.begin() as own:
            (connection or own).execute(statement, [blank | row for row in rows])

    def sources(self, **more):
        """The `sources` of a config."""
        own = {"url": {"file": str(self.url_file)}, "query": f"select * from {self.name}"}
        return [{"sql": own | {"cursor": "at", "every": "10ms"} | more}]
