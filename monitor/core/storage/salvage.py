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
        """Each has the readable keys on both sides of it."""
        start = b""
        while start != _END and (last := self._last_before_error(start)) is not None:
            self.gaps.append((last, start := self._first_after(last)))

    def _last_before_error(self, start: bytes) -> bytes | None:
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
        """Whether a key that begins so may be in a gap."""
        return any(before[: len(prefix)] <= prefix < after for before, after in self.gaps)


@dataclass(frozen=True)
class Salvage:
    """The latest state of a damaged database that has no commit missing in its middle."""

    commit: Commit
    metadata: DamagedFamily
    ids: DamagedFamily | None
    """None if they are not known to be of the same commit."""


def _as_it_is(copy: Path, options: rocksdict.Options) -> None:
    """Read the log as far as its first bad record."""


def _without_bad_tables(copy: Path, options: rocksdict.Options) -> None:
    """Let a table that is missing or does not open spoil only its own keys."""
    options.set_paranoid_checks(False)


def _with_a_new_manifest(copy: Path, options: rocksdict.Options) -> None:
    """List the tables and logs that are there. One that does not open would go unnoticed."""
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
    found = []
    ways: list[Callable[[Path, rocksdict.Options], None]]
    ways = [_as_it_is, _without_bad_tables, _with_a_new_manifest, _without_logs]
    for way in ways if database.is_dir() else ():
        copy = Path(shutil.copytree(database, scratch / way.__name__, copy_function=_copy))
        with suppress(CorruptionError):
            way(copy, options := rocksdict.Options(raw_mode=True))
            ids, metadata = stack.enter_context(read_only(copy, options))
            if commit := _commit(metadata):
                in_step = (own := _commit(ids)) is not None and own.number == commit.number
                found.append((commit, in_step, metadata, ids))
    if not found:
        return None
    commit, in_step, metadata, ids = max(found, key=lambda each: (each[0].number, each[1]))
    return Salvage(commit, DamagedFamily(metadata), DamagedFamily(ids) if in_step else None)


def _commit(family: rocksdict.Rdict) -> Commit | None:
    with suppress(CorruptionError), as_corruption():
        return last_commit(family)
    return None


def _copy(source: str, target: str) -> None:
    # Tables are large, and RocksDB never changes one.
    (os.link if source.endswith(".sst") else shutil.copyfile)(source, target)
