"""The evidence that a database has every commit that was acknowledged.

RocksDB cannot tell a damaged last record from a torn one, and does not miss a log that is gone. So
commits are numbered, and the number is kept in two ways:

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
    """Mark a batch's present column family with its commit's number."""
    batch.put(keys.COMMIT + number.to_bytes(8), encode(time.time()))
    if first:
        batch.put(keys.COMMIT + bytes(8), encode(None))
    else:
        batch.delete(keys.COMMIT + (number - 1).to_bytes(8))


def last_commit(family: rocksdict.Rdict) -> Commit | None:
    """The commit that a column family is at, or None if it lacks some before that."""
    cursor, found = family.iter(), []
    cursor.seek(keys.COMMIT)
    while cursor.valid() and (key := cursor.key()).startswith(keys.COMMIT):
        found.append(Commit(int.from_bytes(key[-8:]), decode(cursor.value())))
        cursor.next()
    cursor.status()
    if not found:
        return Commit(0)
    return found[1] if len(found) == 2 and found[0].number == 0 else None


def line(number: int) -> bytes:
    """The contents of `COMMITS`. They have one length, so that one write replaces them."""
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
