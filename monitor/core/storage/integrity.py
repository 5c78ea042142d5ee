"""Read-only checks of a database.

When RocksDB opens a database for writing, it deletes the files that the manifest does not list. A
damaged manifest would then cost the tables too, so these checks run first.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import rocksdict

from monitor.core.errors import CorruptionError, StorageError
from monitor.core.storage.commits import last_commit
from monitor.core.storage.keys import METADATA_FAMILY


class Families(NamedTuple):
    """The two column families of a database."""

    ids: rocksdict.Rdict
    metadata: rocksdict.Rdict


@contextmanager
def as_corruption() -> Iterator[None]:
    """Turn RocksDB's errors into `CorruptionError`.

    An I/O error on a file that exists, such as a lack of permission, is a plain `StorageError`.
    """
    try:
        yield
    except StorageError:
        raise
    except Exception as error:  # rocksdict raises nothing narrower
        refused = "IO error" in str(error) and "No such file" not in str(error)
        raise (StorageError if refused else CorruptionError)(str(error).rstrip(".")) from error


@contextmanager
def read_only(path: Path, options: rocksdict.Options) -> Iterator[Families]:
    """A database's column families, open for reading."""
    if not (path / "CURRENT").is_file():
        missing = f"{path.name}/CURRENT" if path.exists() else f"{path.name}/"
        raise CorruptionError(f"{missing} is missing")
    families = {"default": options, METADATA_FAMILY: options}
    with as_corruption():
        ids = rocksdict.Rdict(str(path), options, families, rocksdict.AccessType.read_only())
        metadata = ids.get_column_family(METADATA_FAMILY)
    try:
        yield Families(ids, metadata)
    finally:
        for family in (metadata, ids):
            with suppress(Exception):
                family.close()


def check(path: Path, acknowledged: int, every_block: bool = False) -> set[str]:
    """Raise `CorruptionError` unless a database has all its commits. Returns its tables' names."""
    options = rocksdict.Options(raw_mode=True)
    # By default RocksDB silently drops the log from its first bad record on. That is safe only if
    # commit numbers can show the loss, so without them a stricter mode is used.
    if not acknowledged:
        options.set_wal_recovery_mode(rocksdict.DBRecoveryMode.tolerate_corrupted_tail_records())
    with read_only(path, options) as families, as_corruption():
        ids, metadata = map(last_commit, families)
        if ids is None or metadata is None or ids.number != metadata.number:
            raise CorruptionError("some commits are missing: a log or the manifest is damaged")
        if metadata.number < acknowledged:
            raise CorruptionError(
                f"it has {metadata.number:,} of {acknowledged:,} acknowledged commits: "
                "the write-ahead log or the manifest is damaged, cut short or missing"
            )
        if not acknowledged and not any(path.glob("*.log")):
            raise CorruptionError("the write-ahead log is missing")
        for family in families if every_block else ():
            cursor = family.iter()
            cursor.seek_to_first()
            while cursor.valid():
                cursor.next()
            cursor.status()
        return {Path(table["name"]).name for table in families.ids.live_files()}
