"""Real PostgreSQL and MariaDB servers on loopback, and a table of events in one or in SQLite."""

import getpass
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
MYSQL_TYPES = {
    "timestamptz": "timestamp(6) null",
    "timestamp": "datetime(6)",
    "numeric": "decimal(30, 9)",
    "float": "double",
}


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


class MariaDB:
    """A server whose time zone is five hours behind UTC. It has no accounts."""

    def __enter__(self):
        debian = Path("/usr/sbin/mariadbd")
        server = debian if debian.exists() else program("mariadbd")
        self.folder, port = Path(tempfile.mkdtemp(prefix="evalmon-maria-")), free_port()
        (self.folder / "shop").mkdir()
        options = [
            "--no-defaults",
            f"--datadir={self.folder}",
            f"--socket={self.folder}/socket",
            f"--user={getpass.getuser()}",
            "--bind-address=127.0.0.1",
            f"--port={port}",
            "--skip-grant-tables",
            "--default-time-zone=-05:00",
            "--innodb-log-file-size=4M",
            "--innodb-flush-log-at-trx-commit=0",
        ]
        self.process = subprocess.Popen([server, *options], stderr=subprocess.DEVNULL)
        self.url = f"mysql+pymysql://evalmon@127.0.0.1:{port}/shop"
        try:
            eventually(self._answers)
        except BaseException:
            self.__exit__()
            raise
        return self

    def _answers(self):
        try:
            with sa.create_engine(self.url, poolclass=sa.NullPool).connect():
                return True
        except sa.exc.OperationalError:
            return False

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait(60)
        shutil.rmtree(self.folder)


class EventTable:
    """A new table with a column for each field, and the cursor `at`."""

    def __init__(self, url, folder, cursor_type="timestamptz"):
        self.name, self.url_file = next(NAMES), folder / "url"
        self.url_file.write_text(url)
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        texts = ", ".join(f"{name} text" for name in COLUMNS[:-1])
        self.mysql = self.engine.name == "mysql"
        if self.mysql:
            cursor_type = MYSQL_TYPES.get(cursor_type, cursor_type)
        numbers = f"timestamp double precision, at {cursor_type}"
        self.run(f"create table {self.name} ({texts}, {numbers})")

    def run(self, statement):
        with self.engine.begin() as connection:
            self._use_utc(connection)
            connection.exec_driver_sql(statement)

    def _use_utc(self, connection):
        if self.mysql:
            # Without a strict mode, MariaDB takes a time that ends in +00:00 and drops that part.
            connection.exec_driver_sql("set time_zone = '+00:00', sql_mode = ''")

    def insert(self, rows, connection=None, **shared):
        """Commit rows, or add them to a connection's transaction. `at` is now by default."""
        blank = dict.fromkeys(COLUMNS) | {"at": datetime.now(UTC).isoformat()} | shared
        marks = ", ".join(f":{name}" for name in blank)
        statement = sa.text(f"insert into {self.name} values ({marks})")
        with self.engine.begin() as own:
            self._use_utc(own)
            (connection or own).execute(statement, [blank | row for row in rows])

    def sources(self, **more):
        """The `sources` of a config."""
        own = {"url": {"file": str(self.url_file)}, "query": f"select * from {self.name}"}
        return [{"sql": own | {"cursor": "at", "every": "10ms"} | more}]
