"""The evidence that a database has every commit that was acknowledged.

RocksDB cannot tell a damaged last record from one that a crash left half written, and it does not
notice that a whole log file is gone. So commits are numbered, and the number is kept in two ways:

- The file `COMMITS`, outside the database, has the last one. That shows a loss at the end.
- In each column family, commit n adds marker n and deletes marker n - 1, but never marker 0. Where
  commits are lost in the middle, the marker that they would have deleted is left over.
"""

import os
import re
import time
import zlib
from pathlib import Path
from typing import NamedTuple

import rocksdict

from monitor.core.storage import keys
from monitor.core.storage.codec import decode, encode

FILE = "COMMITS"


class Commit(NamedTuple):
    """One commit. Number 0 stands for a database that is new, or of format 1."""

    number: int
    time: float | None = None


def add_marker(batch: rocksdict.WriteBatch, number: int, first: bool = False) -> None:
    """Add a commit's marker to the batch's current column family, and delete the one before."""
    batch.put(keys.COMMIT + number.to_bytes(8), encode(time.time()))
    if first:
        batch.put(keys.COMMIT + bytes(8), encode(None))
    else:
        batch.delete(keys.COMMIT + (number - 1).to_bytes(8))


def last_commit(family: rocksdict.Rdict) -> Commit | None:
    """A column family's last commit, or None if some earlier commits are missing."""
    cursor, markers = family.iter(), []
    cursor.seek(keys.COMMIT)
    while cursor.valid() and (key := cursor.key()).startswith(keys.COMMIT):
        markers.append(Commit(int.from_bytes(key[-8:]), decode(cursor.value())))
        cursor.next()
    cursor.status()
    if not markers:
        return Commit(0)
    return markers[1] if len(markers) == 2 and markers[0].number == 0 else None


def line(number: int) -> bytes:
    """The contents of `COMMITS`, with a checksum. The length is fixed, so one write replaces it."""
    digits = b"%020d" % number
    return b"%s %08x\n" % (digits, zlib.crc32(digits))


def read(folder: Path) -> int | None:
    """The number in a folder's `COMMITS`, or None if that is missing or damaged."""
    try:
        stored = (folder / FILE).read_bytes()
    except FileNotFoundError:
        return None
    digits = re.match(rb"[0-9]{20}", stored)
    return int(digits[0]) if digits and stored == line(int(digits[0])) else None


def write(folder: Path, number: int) -> None:
    """Replace a folder's `COMMITS`, durably."""
    with (new := folder / f"{FILE}.new").open("wb") as file:
        file.write(line(number))
        file.flush()
        os.fsync(file.fileno())
    new.replace(folder / FILE)
    sync(folder)


def sync(path: Path) -> None:
    """Put a file's contents, or a folder's names, on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
