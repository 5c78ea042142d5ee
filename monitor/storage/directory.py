"""The data directory: its format version, its lock, and backups of it."""

import fcntl
import os
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from monitor.errors import InputError, StorageError, quoted
from monitor.storage.keys import FORMAT

_FORMAT_FILE, _DATABASE, _SCRATCH = "FORMAT", "db", "scratch"
_PROBE_BYTES = 1 << 20
_MEMBER = re.compile(rf"{_FORMAT_FILE}|{_DATABASE}/\w[\w.-]*")


class Directory:
    """A data directory that this process alone has open."""

    def __init__(self, path: Path) -> None:
        self.path, self.database, self.scratch = path, path / _DATABASE, path / _SCRATCH
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = (path / _FORMAT_FILE).open("a+", errors="replace")
        except OSError as error:
            raise StorageError(f"cannot use {path} for data: {error.strerror}") from None
        try:
            self._claim()
        except BaseException:
            self.close()
            raise

    def _claim(self) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._lock.seek(0)
            stated = self._lock.read(100)
            if not stated and not self.database.exists():
                stated = self.state_format()
        except BlockingIOError:
            message = "is in use by another evalmon: stop that one, or choose another --data"
            raise StorageError(f"{self.path} {message}") from None
        except OSError as error:
            raise StorageError(f"cannot use {self.path} for data: {error.strerror}") from None
        _check_format(stated, self.path)
        shutil.rmtree(self.scratch, ignore_errors=True)

    def state_format(self) -> str:
        """Write the present format's number, after which an older evalmon refuses the data."""
        stated = f"evalmon {FORMAT}\n"
        try:
            # In place and in one write, since the file is also the lock.
            with (self.path / _FORMAT_FILE).open("r+") as file:
                file.write(stated)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise StorageError(f"cannot use {self.path} for data: {error.strerror}") from None
        return stated

    def probe(self) -> None:
        """Raise unless there is some room to write."""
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
        with suppress(OSError):
            self._lock.close()


def _check_format(stated: str, source: object) -> None:
    found = re.fullmatch(r"evalmon ([0-9]+)\s*", stated)
    if not found:
        raise StorageError(f"{source} is not evalmon's data: it has no valid {_FORMAT_FILE} file")
    if int(found[1]) > FORMAT:
        raise StorageError(
            f"{source} has data format {found[1]}, and this evalmon reads up to {FORMAT}: "
            "upgrade evalmon. Nothing was changed"
        )


def archive(checkpoint: Path) -> Iterator[bytes]:
    """A checkpoint of the database as a tar stream, which `restore` reads."""
    stated = f"evalmon {FORMAT}\n".encode()
    for file in sorted(checkpoint.iterdir()):
        with file.open("rb") as source:
            chunks = iter(partial(source.read, 1 << 20), b"")
            yield from _member(f"{_DATABASE}/{file.name}", file.stat().st_size, chunks)
    # Last, so that an archive that was cut short is known by its absence.
    yield from _member(_FORMAT_FILE, len(stated), [stated])
    yield bytes(2 * tarfile.BLOCKSIZE)


def _member(name: str, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    header = tarfile.TarInfo(name)
    header.size = size
    yield header.tobuf()
    yield from chunks
    yield bytes(-size % tarfile.BLOCKSIZE)


def restore(backup: Path, path: Path) -> None:
    """Unpack a backup into a directory that holds no data."""
    if (path / _DATABASE).exists():
        raise InputError(f"{path} already holds data: move it away, or choose another --data")
    with closing(Directory(path)) as directory:
        try:
            (directory.scratch / _DATABASE).mkdir(parents=True)
            (directory.scratch / _FORMAT_FILE).touch()
            with tarfile.open(backup) as tar:
                for member in tar:
                    source = tar.extractfile(member) if member.isfile() else None
                    if source is None or not _MEMBER.fullmatch(member.name):
                        raise tarfile.TarError(f"it holds {quoted(member.name)}")
                    with (directory.scratch / member.name).open("wb") as target:
                        shutil.copyfileobj(source, target)
                        target.flush()
                        os.fsync(target.fileno())
            _check_format((directory.scratch / _FORMAT_FILE).read_text(errors="replace"), backup)
            (directory.scratch / _DATABASE).rename(directory.database)
        except (tarfile.TarError, EOFError) as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"{backup} is not a whole evalmon backup: {reason}") from None
        except OSError as error:
            raise StorageError(f"cannot restore {backup}: {error.strerror or error}") from None
        finally:
            shutil.rmtree(directory.scratch, ignore_errors=True)
