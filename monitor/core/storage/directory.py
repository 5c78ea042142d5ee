"""The data directory: its format version, its lock, and whether it is whole."""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from monitor.core.errors import CorruptionError, StorageError
from monitor.core.storage import commits, integrity
from monitor.core.storage.keys import FORMAT

FORMAT_FILE, DATABASE = "FORMAT", "db"
_PROBE_BYTES = 1 << 20


class Directory:
    """A data directory, locked so that no other process can open it."""

    def __init__(self, path: Path) -> None:
        self.path, self.database, self.scratch = path, path / DATABASE, path / "scratch"
        self._corrupt_flag = path / "CORRUPT"
        self._commits_descriptor: int | None = None
        self._acknowledged = 0
        with self._as_storage_error():
            path.mkdir(parents=True, exist_ok=True)
            self._lock = (path / FORMAT_FILE).open("a+", errors="replace")
        try:
            with self._as_storage_error():
                self._claim()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _as_storage_error(self) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:
            message = "is in use by another evalmon: stop that one, or choose another --data"
            raise StorageError(f"{self.path} {message}") from None
        except OSError as error:
            raise StorageError(f"cannot use {self.path} for data: {error.strerror}") from None

    def _claim(self) -> None:
        """Lock the directory and read its format. A new directory gets the current format."""
        fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self._lock.seek(0)
        self.format = read_format(stated := self._lock.read(100), self.path)
        if not (stated or self.database.exists() or commits.read(self.path)):
            self.state_format()
        if self.format is None and commits.read(self.path) is None:
            raise StorageError(f"{self.path} is not evalmon's data: it has no valid FORMAT file")
        shutil.rmtree(self.scratch, ignore_errors=True)

    def state_format(self, number: int = FORMAT) -> None:
        """Write the data format's number. From then on, older releases refuse the directory."""
        with self._as_storage_error():
            if commits.read(self.path) is None:
                commits.write(self.path, 0)
            # In place and in one write, since the file is also the lock.
            with (self.path / FORMAT_FILE).open("r+") as file:
                file.write(f"evalmon {number}\n")
                file.truncate()
                os.fsync(file.fileno())
        self.format = number

    def acknowledged(self) -> int | None:
        """How many commits the database must have, or None if that is no longer known."""
        with self._as_storage_error():
            found = commits.read(self.path)
        return 0 if found is None and self.format == 1 else found

    def check(self, every_block: bool = False) -> None:
        """Raise `CorruptionError` unless the database has all that was acknowledged."""
        acknowledged = self.acknowledged()
        if self.format is None or acknowledged is None:
            name = FORMAT_FILE if self.format is None else commits.FILE
            raise CorruptionError(f"the file {name} is missing or damaged")
        if acknowledged or self.format == 1:
            integrity.check(self.database, acknowledged, every_block or self._corrupt_flag.exists())
        self.mark_corrupt(False)

    def mark_corrupt(self, corrupt: bool = True) -> None:
        """Make the next start check every block, so that a restart does not hide a damaged one."""
        with suppress(OSError):
            self._corrupt_flag.touch() if corrupt else self._corrupt_flag.unlink()

    def acknowledge(self, commit: int) -> None:
        """Record that a commit is on disk.

        If the recorded number lags behind, `check` can detect less, but nothing is lost. So the
        write is not synced, and its errors are ignored.
        """
        if commit != self._acknowledged:
            with suppress(OSError):
                if self._commits_descriptor is None:
                    self._commits_descriptor = os.open(self.path / commits.FILE, os.O_WRONLY)
                os.pwrite(self._commits_descriptor, commits.line(commit), 0)
                self._acknowledged = commit

    def install(self, database: Path) -> None:
        """Make a verified folder the database, in place of one that is missing."""
        commits.sync(database)
        database.rename(self.database)
        commits.sync(self.path)
        self.mark_corrupt(False)

    def probe(self) -> None:
        """Raise `StorageError` unless the disk has room for a small file."""
        try:
            with tempfile.TemporaryFile(dir=self.path) as file:
                file.write(bytes(_PROBE_BYTES))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise StorageError(error.strerror) from None

    def size(self) -> int:
        """Bytes in the database's files."""
        total = 0
        for file in self.database.glob("*"):
            with suppress(FileNotFoundError):  # compaction removes files at any moment
                total += file.stat().st_size
        return total

    def close(self) -> None:
        """Release the directory."""
        descriptor, self._commits_descriptor = self._commits_descriptor, None
        with suppress(OSError), self._lock:
            if descriptor is not None:
                with open(descriptor, "wb") as file:
                    os.fsync(file.fileno())


def read_format(stated: str, source: object) -> int | None:
    """The number in a `FORMAT` file's text, or None if it has none. A later format is refused."""
    found = re.fullmatch(r"evalmon ([1-9][0-9]*)\s*", stated)
    if found and int(found[1]) > FORMAT:
        raise StorageError(
            f"{source} has data format {found[1]}, and this evalmon reads up to {FORMAT}: "
            "upgrade evalmon. Nothing was changed"
        )
    return int(found[1]) if found else None
