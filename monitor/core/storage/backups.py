"""Backups: a checkpoint of the database as a tar file, verified when it is saved and restored."""

import os
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from monitor.core.errors import CorruptionError, InputError, StorageError, quoted
from monitor.core.storage import commits, integrity
from monitor.core.storage.directory import DATABASE, FORMAT_FILE, Directory, read_format
from monitor.core.storage.keys import FORMAT
from monitor.core.storage.owner import keeping_owner

_MEMBER = re.compile(rf"{FORMAT_FILE}|{commits.FILE}|{DATABASE}/\w[\w.-]*")


def archive(checkpoint: Path, commit: int) -> Iterator[bytes]:
    """A checkpoint of the database at a commit, as a tar stream."""
    for file in sorted(checkpoint.iterdir()):
        with file.open("rb") as source:
            chunks = iter(partial(source.read, 1 << 20), b"")
            yield from _member(f"{DATABASE}/{file.name}", file.stat().st_size, chunks)
    # These two files come last, so an archive that lacks them is known to be cut short.
    last_files = {commits.FILE: commits.line(commit), FORMAT_FILE: b"evalmon %d\n" % FORMAT}
    for name, content in last_files.items():
        yield from _member(name, len(content), [content])
    yield bytes(2 * tarfile.BLOCKSIZE)


def _member(name: str, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The bytes of one file in a tar stream: its header, contents and padding."""
    header = tarfile.TarInfo(name)
    header.size = size
    yield header.tobuf()
    yield from chunks
    yield bytes(-size % tarfile.BLOCKSIZE)


def verify(backup: Path) -> None:
    """Raise unless a backup can be restored. It is unpacked into a temporary folder beside it."""
    with tempfile.TemporaryDirectory(prefix=f".{backup.name}-", dir=backup.parent) as folder:
        try:
            _unpack(backup, Path(folder))
        except InputError as error:
            raise InputError(
                f"{error}. No backup was kept. If it happens again, the service's own data is "
                "corrupt: stop it, and run `evalmon repair --dry-run` on its --data"
            ) from None


def restore(backup: Path, path: Path) -> None:
    """Unpack a backup into a directory that holds no data."""
    if (path / DATABASE).exists():
        raise InputError(
            f"{path} already holds data: move {path / DATABASE} away, or choose another --data"
        )
    with keeping_owner(path), closing(Directory(path)) as directory:
        try:
            format, commit = _unpack(backup, directory.scratch)
            # The database comes last, so that an interrupted restore never looks complete.
            commits.write(path, commit)
            directory.state_format(format)
            directory.install(directory.scratch / DATABASE)
        except OSError as error:
            raise StorageError(f"cannot restore {backup}: {error.strerror or error}") from None
        finally:
            shutil.rmtree(directory.scratch, ignore_errors=True)


def _unpack(backup: Path, folder: Path) -> tuple[int, int]:
    """Unpack a backup and check every block. Returns its data format and last commit number."""
    (database := folder / DATABASE).mkdir(parents=True)
    (folder / FORMAT_FILE).touch()
    try:
        with tarfile.open(backup) as tar:
            for member in tar:
                source = tar.extractfile(member) if member.isfile() else None
                if source is None or not _MEMBER.fullmatch(member.name):
                    raise tarfile.TarError(f"it holds {quoted(member.name)}")
                with (folder / member.name).open("wb") as target:
                    shutil.copyfileobj(source, target)
                    target.flush()
                    os.fsync(target.fileno())
        format = read_format((folder / FORMAT_FILE).read_text(errors="replace"), backup)
        commit = commits.read(folder) if format != 1 else 0
        if format is None or commit is None:
            raise CorruptionError(f"it has no valid {FORMAT_FILE} and {commits.FILE} at its end")
        tables = integrity.check(database, commit, every_block=True)
        # A checkpoint's manifest lists all its tables. In format 1, which does not number its
        # commits, an unlisted table is the only sign that the manifest was cut short.
        if unlisted := {table.name for table in database.glob("*.sst")} - tables:
            raise CorruptionError(f"its manifest does not list {min(unlisted)}")
    except (tarfile.TarError, EOFError, zlib.error, CorruptionError) as error:
        reason = str(error).splitlines()[0].replace(f"{folder}/", "").rstrip(":")
        raise InputError(f"{backup} is not a whole evalmon backup: {reason}") from None
    return format, commit
