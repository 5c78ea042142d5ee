"""The join's fast path, for the usual life of an id: a prediction, and then its outcome.

It gives the same results as `Matcher`, which is the rule. Its entries are MessagePack like the
matcher's, but each number is written at its full width. So they all have one layout, and numpy can
write and read a batch of them at once.
"""

from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.counting.counts.changes import EFFECTIVE_TIME, OUTCOME, PREDICTION, UNTIMED, Changes
from monitor.counting.join import payload
from monitor.counting.join.matcher import REMOVED
from monitor.events.vocabulary import AWAITING

# MessagePack's markers: for each type of number, and for a short array, bytes and nil.
_TAGS = {">f8": b"\xcb", ">u2": b"\xcd", ">u4": b"\xce", ">u8": b"\xcf"}
_ARRAY, _BYTES, _NONE = 0x90, b"\xc5", b"\xc0"


class Matched(NamedTuple):
    """The rows that the fast path could take, and what came of them."""

    rows: NDArray[np.intp]
    entries: NDArray[np.object_]
    changes: Changes
    delays: NDArray[np.float64]


class _Layout:
    """The bytes of an `Entry` with one `Prediction`. Their last fields keep their defaults."""

    def __init__(self, payload_bytes: int, paired: bool, timed: bool = True) -> None:
        self._blank, self._fields = bytearray(), dict[str, tuple[str, int]]()
        self._blank.append(_ARRAY + (2 if not paired else 5 if timed else 7))
        self._add(">f8", "arrived")
        self._blank += bytes([_ARRAY + 1, _ARRAY + (6 if paired else 4)])
        self._add(">u4", "version")
        self._add(">f8", "time")
        self._add(f"V{payload_bytes}", "payload", _BYTES + payload_bytes.to_bytes(2))
        self._add(">u2", "actual")
        if paired:
            self._add(">u8", "matched")
            self._add(">f8", "outcome_time")
            self._add(">u2", "entry's actual")
            self._add(">f8", "entry's outcome_time")
            self._add(">f8", "first outcome_time")
        if not timed:
            self._add(">f8", EFFECTIVE_TIME, _NONE + _TAGS[">f8"])  # after `values`
        self.dtype = np.dtype(self._fields)  # type: ignore[call-overload]

    def _add(self, kind: str, name: str, tag: bytes = b"") -> None:
        self._blank += tag or _TAGS[kind]
        self._fields[name] = kind, len(self._blank)
        self._blank += bytes(np.dtype(kind).itemsize)

    def write(self, rows: int, columns: dict[str, Any]) -> NDArray[np.object_]:
        """The entries that have these values. A field takes the column named by its last word."""
        entries = np.frombuffer(self._blank * rows, self.dtype)
        for name in self._fields:
            entries[name] = columns[name.split()[-1]]
        return entries.view(f"V{entries.itemsize}").astype(object)

    def read(self, entries: list[bytes]) -> tuple[NDArray[np.void], NDArray[np.bool_]]:
        """Entries of this length as columns, and which of them do have this layout."""
        data, blank = b"".join(entries), np.frombuffer(self._blank, np.uint8)
        tags = np.ones(len(blank), bool)
        for kind, start in self._fields.values():
            tags[start : start + np.dtype(kind).itemsize] = False
        fits = np.frombuffer(data, np.uint8).reshape(-1, len(blank))[:, tags] == blank[tags]
        return np.frombuffer(data, self.dtype), fits.all(axis=1)


_layout = lru_cache(16)(_Layout)
_BESIDE_PAYLOAD = _Layout(1, False).dtype.itemsize - 1


def _entries(arrived: Any, packed: NDArray[np.void], paired: bool, **outcome: Any) -> Any:
    columns = {"version": packed["version"], "time": packed["time"], "arrived": arrived}
    columns["payload"] = packed.view(f"V{packed.itemsize}")
    layout = _layout(packed.itemsize, paired, EFFECTIVE_TIME not in outcome)
    return layout.write(len(packed), columns | outcome)


def new_ids(batch: Changes, wanted: NDArray[np.bool_], paired: bool, arrival: float) -> Matched:
    """Store the `wanted` predictions, whose ids are new.

    With `paired` each of them has its outcome in the same row, and otherwise none has.
    """
    rows = batch.take(wanted)
    outcome = {
        "actual": rows.actual,
        "matched": (rows.sequence + 1) * paired,
        "outcome_time": rows.time if paired else np.zeros(len(rows)),
    }
    packed, flags = payload.pack(rows), np.full(len(rows), PREDICTION, np.uint8)
    entries = _entries(arrival, packed, paired, **outcome)
    changes = payload.changes(packed, flags, **outcome)
    return Matched(wanted.nonzero()[0], entries, changes, np.zeros(0))


def first_outcomes(
    batch: Changes,
    wanted: NDArray[np.bool_],
    stored: list[Any],
    horizon: float,
    now: float,
    timed: bool,
) -> Matched | None:
    """Join the `wanted` outcomes whose id has one awaiting prediction, written by `new_ids`.

    With `timed` none of the outcomes is `UNTIMED`, and otherwise all are.
    """
    stored = _selected(stored, wanted)
    sizes = np.fromiter(map(len, stored), np.intp)
    # Payloads differ in width only across a change of config.
    if (width := int(np.bincount(sizes).argmax()) - _BESIDE_PAYLOAD) <= 0:
        return None
    usual_size = sizes == width + _BESIDE_PAYLOAD
    awaiting, fits = _layout(width, False).read(_selected(stored, usual_size))
    fits &= (awaiting["actual"] == AWAITING) & (now < awaiting["arrived"] + horizon)
    # A blank prediction beside the outcome counts for its version, unless that is the stored one.
    candidates = wanted.nonzero()[0][usual_size]
    fits &= (batch.predicted[candidates] == 0) | (batch.version[candidates] == awaiting["version"])
    if not fits.any():
        return None
    index = candidates[fits]
    packed = payload.of_width(awaiting["payload"][fits].tobytes(), width)
    time = batch.time[index]
    outcome = {
        "actual": batch.actual[index],
        "matched": batch.sequence[index] + 1,
        "outcome_time": time,
    }
    if not timed:
        outcome[EFFECTIVE_TIME] = np.full(len(index), UNTIMED)
    entries = _entries(awaiting["arrived"][fits], packed, True, **outcome)
    # Each prediction has two changes. The first takes it out of the cell in which it was awaiting,
    # and has 0 in each column of the outcome. The second adds it with its outcome.
    moves = {name: np.c_[np.zeros_like(column), column].ravel() for name, column in outcome.items()}
    if not timed:
        moves[EFFECTIVE_TIME][::2] = np.nan
    flags = np.tile(np.array([OUTCOME | REMOVED, OUTCOME], np.uint8), len(index))
    changes = payload.changes(packed.repeat(2), flags, **moves)
    return Matched(index, entries, changes, time - packed["time"])


def _selected(items: list[Any], wanted: NDArray[np.bool_]) -> list[Any]:
    return items if wanted.all() else list(compress(items, wanted.tolist()))
