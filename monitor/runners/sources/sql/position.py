"""Tracks which of a query's rows have been counted.

The *floor* is a cursor value up to which every row has been counted, so those rows are not asked
for again. Past the floor, rows may still appear. Each scan reads all of those, and a checksum of
each row tells the new ones from the counted ones.

The join alone could not do that. It forgets an id at the horizon, and it would count a row that is
read again as a duplicate, or reject it a second time.
"""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.core.storage import codec
from monitor.core.storage.rocks import Database
from monitor.core.storage.store import under
from monitor.events import values

Checksums = NDArray[np.uint64]
# A cursor is stored as its type's name and its text, and goes back to the database as it came.
_PARSERS: dict[str, Callable[[str], Any]] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "Decimal": Decimal,
    "float": float,
    "int": int,
    "str": str,
}
_StoredCursor = tuple[str, str]
_encode_lines = msgspec.json.Encoder(enc_hook=str).encode_lines
_EPOCH = datetime(1970, 1, 1)
UNREADABLE = math.inf
"""The rank of a cursor that is no number or time. The floor never passes it."""
DEFAULT_OVERLAP = 600.0
"""How many seconds a transaction may take to commit, unless the source gives an `overlap`."""


class SqlPosition:
    """The floor, and the checksums of the rows past it, in one chunk for each batch."""

    def __init__(self, key: bytes, overlap: float | None) -> None:
        self._key, self._overlap = key, overlap
        self.floor: Any = None
        self._chunks: dict[int, tuple[Any, Checksums]] = {}  # with the rank of the last row
        self._seen: Checksums = np.zeros(0, np.uint64)
        self._final_below: Any = -math.inf
        self._sightings: deque[tuple[float, Any]] = deque()
        """For a cursor that is no time: when each recent scan began, and the highest it saw."""

    @property
    def overlap(self) -> float:
        """How many seconds after it got its cursor a row may be committed."""
        return DEFAULT_OVERLAP if self._overlap is None else self._overlap

    def restore(self, database: Database) -> None:
        """Read what `advance` gave to be stored."""
        for suffix, stored in under(database, self._key).items():
            if suffix:
                last, checksums = codec.decode(stored, tuple[_StoredCursor, np.ndarray])
                self._chunks[int.from_bytes(suffix)] = self.rank(_from_stored(last)), checksums
            else:
                self.floor = _from_stored(codec.decode(stored, _StoredCursor))

    def is_time(self, cursor: Any) -> bool:
        """Whether a cursor is a time. A number is taken as one if the source has an `overlap`."""
        return self._overlap is not None or not isinstance(cursor, int | float | Decimal)

    def rank(self, cursor: Any) -> Any:
        """A cursor as a number: Unix seconds, if it is a time. Otherwise `UNREADABLE`."""
        try:
            rank = values.instant(cursor) if self.is_time(cursor) else cursor
            if math.isfinite(rank) and type(cursor).__name__ in _PARSERS:
                return rank
        except values.RowError:
            pass
        return UNREADABLE

    def ranks(self, cursors: list[Any]) -> list[Any]:
        """The `rank` of each, and quickly for a column of timestamps."""
        if set(map(type, cursors)) != {datetime}:
            return list(map(self.rank, cursors))
        if cursors[0].tzinfo:
            return list(map(datetime.timestamp, cursors))
        return [(cursor - _EPOCH).total_seconds() for cursor in cursors]

    def begin_scan(self, newest: Any, now: float, far_behind: Callable[[], Any]) -> None:
        """Work out how far this scan may raise the floor.

        `newest` is the highest cursor, read before any row of the scan. `now` is a monotonic time.

        Rows more than the overlap behind `newest` had then been committed, so the scan will meet
        them all. A cursor met during the scan proves nothing about the pages already read.

        A serial number does not tell its age, so the highest that an earlier scan saw stands for
        that scan's time. Until one is old enough, `far_behind` gives a cursor that is many rows
        behind the highest, or None if there are not that many.
        """
        if newest is None:
            self._final_below = -math.inf
        elif self.is_time(newest):
            self._final_below = self.rank(newest) - self.overlap
        else:
            sightings, long_ago = self._sightings, now - self.overlap
            sightings.append((now, newest))
            while len(sightings) > 1 and sightings[1][0] <= long_ago:
                sightings.popleft()
            settled = sightings[0][1] if sightings[0][0] <= long_ago else far_behind()
            self._final_below = -math.inf if settled is None else min(settled, newest)
        self._seen = np.concatenate(
            [self._seen[:0], *(checksums for _, checksums in self._chunks.values())]
        )
        self._seen.sort()

    def advance(
        self, rows: Sequence[tuple[Any, ...]], cursors: list[Any], ranks: list[Any], whole: bool
    ) -> tuple[NDArray[np.intp], dict[bytes, bytes | None]]:
        """Move past a page. Returns its new rows' indices, and metadata to store with their counts.

        `whole` is false if the next page may have more rows with this page's last cursor.
        """
        lines = _encode_lines(rows).splitlines()
        digests = [blake2b(line, digest_size=8).digest() for line in lines]
        checksums, new = np.frombuffer(b"".join(digests), "<u8"), np.arange(len(rows))
        if len(self._seen):
            new = new[self._seen.take(self._seen.searchsorted(checksums), mode="clip") != checksums]
        stored: dict[bytes, bytes | None] = {}
        # The first `final` rows go under the floor. The others' checksums must be kept.
        readable = np.fromiter((rank != UNREADABLE for rank in ranks), bool, len(ranks))
        ordered = np.flatnonzero(readable).tolist()
        passed = bisect_left(ordered, self._final_below, key=ranks.__getitem__) if whole else 0
        final = ordered[passed - 1] + 1 if passed else 0
        for kept in (new[readable[new] & (new >= final)], new[~readable[new]]):
            if len(kept):
                number = next(reversed(self._chunks), 0) + 1
                self._chunks[number] = ranks[kept[-1]], checksums[kept]
                last = cursors[kept[-1]] if readable[kept[-1]] else UNREADABLE
                chunk = _to_stored(last), checksums[kept]
                stored[self._key + number.to_bytes(8)] = codec.encode(chunk)
        if final:
            self.floor = cursors[final - 1]
            stored[self._key] = codec.encode(_to_stored(self.floor))
            for number in [n for n, (last, _) in self._chunks.items() if last <= ranks[final - 1]]:
                del self._chunks[number]
                stored[self._key + number.to_bytes(8)] = None
        return new, stored


def _to_stored(cursor: Any) -> _StoredCursor:
    return type(cursor).__name__, str(cursor)


def _from_stored(stored: _StoredCursor) -> Any:
    return _PARSERS[stored[0]](stored[1])
