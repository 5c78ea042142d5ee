"""Reading what is left of a damaged database."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import rocksdict

from monitor.core.errors import CorruptionError
from monitor.core.storage.commits import Commit, last_commit
from monitor.core.storage.integrity import as_corruption, read_only

_END = b"\xff\xff\xff"  # past every key


class DamagedFamily:
    """A column family, with the ranges of keys that cannot be read."""

    def __init__(self, family: rocksdict.Rdict) -> None:
        self._family = family
        self.gaps: list[tuple[bytes, bytes]] = []
        """For each unreadable range, the last readable key before it and the first after it."""
        start = b""
        while start != _END and (last := self._last_before_error(start)) is not None:
            start = self._first_after(last)
            self.gaps.append((last, start))

    def _last_before_error(self, start: bytes) -> bytes | None:
        """The last readable key from `start` on, or None if all of them can be read."""
        last = start
        try:
            for last, _ in self.items(start):  # noqa: B007
                pass
        except CorruptionError:
            return last
        return None

    def _first_after(self, last: bytes) -> bytes:
        """Seek further and further past a bad block, then walk back to its edge."""
        stem = last + b"\0"
        for place in reversed(range(len(stem))):
            for byte in range(stem[place] + 1, 256):
                (cursor := self._family.iter()).seek(stem[:place] + bytes([byte]))
                first = None
                while cursor.valid() and (key := cursor.key()) > last:
                    first = key
                    cursor.prev()
                if first:
                    return bytes(first)
        return _END

    def items(self, start: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The keys and values from `start` on. At a gap it raises `CorruptionError`."""
        (cursor := self._family.iter()).seek(start)
        while cursor.valid():
            yield cursor.key(), cursor.value()
            cursor.next()
        with as_corruption():
            cursor.status()

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        """All that can be read, in order."""
        for start in (b"", *(after for _, after in self.gaps)):
            with suppress(CorruptionError):
                yield from self.items(start)

    def may_lack(self, prefix: bytes) -> bool:
        """Whether a key with this prefix may have been lost in a gap."""
        return any(before[: len(prefix)] <= prefix < after for before, after in self.gaps)


@dataclass(frozen=True)
class Salvage:
    """The latest state of a damaged database that has no commit missing in its middle."""

    commit: Commit
    metadata: DamagedFamily
    ids: DamagedFamily | None
    """None unless the ids are known to be at the same commit as the metadata."""


def _as_it_is(copy: Path, options: rocksdict.Options) -> None:
    """Read the log as far as its first bad record."""


def _without_bad_tables(copy: Path, options: rocksdict.Options) -> None:
    """Open despite a missing or unreadable table, so that only that table's keys are lost."""
    options.set_paranoid_checks(False)


def _with_a_new_manifest(copy: Path, options: rocksdict.Options) -> None:
    """Rebuild the manifest from the files that exist.

    RocksDB silently moves a table that does not open to `lost`, so this checks that it moved none.
    """
    tables = {table.name for table in copy.glob("*.sst")}
    with as_corruption():
        rocksdict.Rdict.repair(str(copy), options)
    if any((copy / "lost" / name).exists() for name in tables):
        raise CorruptionError("a table is damaged too")


def _without_logs(copy: Path, options: rocksdict.Options) -> None:
    """Go back to what the tables hold, if a log is missing before others."""
    for log in copy.glob("*.log"):
        log.unlink()


def salvage(database: Path, scratch: Path, stack: ExitStack) -> Salvage | None:
    """Try each way to open a copy of a database, and keep the best. `stack` closes the copies."""
    attempts = []
    ways: list[Callable[[Path, rocksdict.Options], None]]
    ways = [_as_it_is, _without_bad_tables, _with_a_new_manifest, _without_logs]
    for way in ways if database.is_dir() else ():
        copy = Path(shutil.copytree(database, scratch / way.__name__, copy_function=_copy))
        with suppress(CorruptionError):
            way(copy, options := rocksdict.Options(raw_mode=True))
            ids, metadata = stack.enter_context(read_only(copy, options))
            if commit := _commit(metadata):
                ids_commit = _commit(ids)
                ids_match = ids_commit is not None and ids_commit.number == commit.number
                attempts.append((commit, ids_match, metadata, ids))
    if not attempts:
        return None
    commit, ids_match, metadata, ids = max(
        attempts, key=lambda attempt: (attempt[0].number, attempt[1])
    )
    return Salvage(commit, DamagedFamily(metadata), DamagedFamily(ids) if ids_match else None)


def _commit(family: rocksdict.Rdict) -> Commit | None:
    with suppress(CorruptionError), as_corruption():
        return last_commit(family)
    return None


def _copy(source: str, target: str) -> None:
    # Tables are large, and RocksDB never changes one.
    (os.link if source.endswith(".sst") else shutil.copyfile)(source, target)
