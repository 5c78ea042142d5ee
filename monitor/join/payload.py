"""A prediction's facts as bytes, so that the rule carries them without looking inside.

The layout is stored: `_HEAD`, then 16 bits for each class's score bin, then 16 bits for each
slice with the top bit set. Zeros at the end mean nothing, so rows written under different
configs can be padded to one width.
"""

from collections.abc import Sequence

import numpy as np

from monitor.counts.changes import Changes
from monitor.join.matcher import Move

_HEAD = [("mark", "<i8"), ("time", "<f8"), ("version", "<u4"), ("predicted", "<u2"), ("bin", "<u2")]
_HEAD_BYTES = np.dtype(_HEAD).itemsize
_SLICE_FLAG = 0x8000


def _layout(tail: int) -> np.dtype[np.void]:
    return np.dtype([*_HEAD, ("tail", "<u2", (tail,))])


def pack(rows: Changes) -> list[bytes]:
    """The facts of each row."""
    tail = np.hstack([rows.class_bins, rows.slices | _SLICE_FLAG])
    packed = np.empty(len(rows), _layout(tail.shape[1]))
    for name, _ in _HEAD:
        packed[name] = getattr(rows, name)
    packed["tail"] = tail
    return list(packed.view(f"V{packed.itemsize}").tolist())


def unpack(moves: Sequence[Move]) -> Changes:
    """The rule's moves as columns."""
    facts, before, actual, matched, outcome_time = zip(*moves, strict=True)
    width, joined = max(map(len, facts)), b"".join(facts)
    if len(joined) != width * len(facts):
        joined = b"".join(row.ljust(width, b"\0") for row in facts)
    packed = np.frombuffer(joined, _layout((width - _HEAD_BYTES) // 2))
    tail = packed["tail"]
    is_slice = tail >= _SLICE_FLAG
    class_bins = np.where(is_slice, 0, tail)
    scored = np.flatnonzero(class_bins.any(axis=0)).max(initial=-1) + 1
    return Changes(
        actual=np.array(actual, np.int32),
        slices=np.where(is_slice, tail ^ _SLICE_FLAG, 0)[:, is_slice.any(axis=0)],
        class_bins=class_bins[:, :scored],
        matched=np.array(matched, np.int64),
        before=np.array(before, np.int32),
        outcome_time=np.array(outcome_time, np.float64),
        **{name: packed[name].copy() for name, _ in _HEAD},
    )
