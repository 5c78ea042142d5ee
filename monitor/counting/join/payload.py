"""Converting between columns and the matcher's records.

The matcher carries most of a prediction's row as opaque bytes, called its payload. Payloads are
stored, so their layout is a format: `_HEAD`, then 16 bits for each class's score bin, then 16 bits
for each slice, with the top bit set. Zeros at the end mean nothing, so rows that were written under
different configs can be padded to one width.
"""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monitor.counting.counts.changes import EFFECTIVE_TIME, Changes
from monitor.counting.counts.multilabel import SETS
from monitor.counting.counts.ranks import RANK, RANKING, ranks_in
from monitor.counting.join.matcher import ASSUMED, REMOVED, Matcher, Prediction, Record, Values
from monitor.events.fields.rankings import MAX_K

_HEAD = {"sequence": "<i8", "time": "<f8", "version": "<u4", "predicted": "<u2", "bin": "<u2"}
_HEAD_BYTES = np.dtype(list(_HEAD.items())).itemsize
_SLICE_FLAG = 0x8000


def _layout(tail: int) -> np.dtype[np.void]:
    return np.dtype([*_HEAD.items(), ("tail", "<u2", (tail,))])


def pack(rows: Changes) -> NDArray[np.void]:
    """The payload of each row."""
    tail = np.hstack([rows.class_bins, rows.slices | _SLICE_FLAG])
    packed = np.empty(len(rows), _layout(tail.shape[1]))
    for name in _HEAD:
        packed[name] = getattr(rows, name)
    packed["tail"] = tail
    return packed


def of_width(joined: bytes, width: int) -> NDArray[np.void]:
    """Payloads of one width, from their bytes."""
    return np.frombuffer(joined, _layout((width - _HEAD_BYTES) // 2))


def records(rows: Changes) -> Iterator[Record]:
    """Each row as the matcher takes it. A row whose `predicted` is 0 is an outcome alone."""
    packed, times = pack(rows), rows.time.tolist()
    payloads = packed.view(f"V{packed.itemsize}").tolist()
    predictions: list[Prediction | None] = [
        *map(Prediction, rows.version.tolist(), times, payloads)
    ]
    for row in np.flatnonzero(rows.predicted == 0).tolist():
        predictions[row] = None
    actuals, sequences = rows.actual.tolist(), rows.sequence.tolist()
    effective = times
    if (marks := rows.optional.get(EFFECTIVE_TIME)) is not None:
        effective = np.fmin(marks, rows.time).tolist()
    return zip(predictions, actuals, _values_of(rows), times, sequences, effective, strict=True)


def _values_of(rows: Changes) -> Iterable[Values]:
    """The numbers and sets that each row has."""
    names = [name for name in rows.optional if name not in ("id", EFFECTIVE_TIME)]
    if not names:
        return repeat(None, len(rows))
    numbers = {name: rows.optional[name].tolist() for name in names if name != RANKING}
    if RANKING in rows.optional:  # as bytes, without the zeros at the end
        rankings = np.ascontiguousarray(rows.optional[RANKING], "<u2")
        numbers[RANKING] = rankings.view(f"S{2 * MAX_K}").ravel().tolist()
    return [
        {name: value for name, value in zip(numbers, row, strict=True) if value == value} or None
        for row in zip(*numbers.values(), strict=True)
    ]


def unpack(matcher: Matcher) -> Changes:
    """The changes that a matcher has collected, as columns. It must have at least one."""
    payloads, flag_list, actual, matched, outcome_time, values = zip(*matcher.changes, strict=True)
    width, joined = max(map(len, payloads)), b"".join(payloads)
    if len(joined) != width * len(payloads):
        joined = b"".join(row.ljust(width, b"\0") for row in payloads)
    optional: dict[str, NDArray[Any]] = {
        name: np.array(
            [row and row.get(name) for row in values],
            object if name in (*SETS, RANKING) else np.float64,
        )
        for name in set().union(*filter(None, values))
    }
    if RANKING in optional:
        optional[RANK] = _ranks(optional.pop(RANKING).tolist(), np.array(actual))
    if matcher.ids:
        optional["id"] = np.array(matcher.ids, object)
    if times := matcher.effective_times:
        optional[EFFECTIVE_TIME] = np.full(len(payloads), np.nan)
        optional[EFFECTIVE_TIME][list(times)] = list(times.values())
    flags = np.frombuffer(bytes(flag_list), np.uint8)
    return changes(of_width(joined, width), flags, actual, matched, outcome_time, **optional)


def _ranks(rankings: list[bytes | None], actual: NDArray[Any]) -> NDArray[np.float64]:
    """The ranks of some changes. A prediction from before `top_k` was set has None, and no rank."""
    codes = np.array([ranking or b"" for ranking in rankings], f"S{2 * MAX_K}").view("<u2")
    ranks = ranks_in(codes.reshape(-1, MAX_K), actual)
    return np.where([ranking is None for ranking in rankings], np.nan, ranks)


def changes(
    packed: NDArray[np.void],
    flags: NDArray[np.uint8],
    actual: ArrayLike,
    matched: ArrayLike,
    outcome_time: ArrayLike,
    **optional: NDArray[Any],
) -> Changes:
    """The changes that have these payloads, and these columns beside them."""
    is_slice = (tail := packed["tail"]) >= _SLICE_FLAG
    class_bins = np.where(is_slice, 0, tail)
    scored = np.flatnonzero(class_bins.any(axis=0)).max(initial=-1) + 1
    return Changes(
        sign=np.where(flags & REMOVED, -1, 1).astype(np.int8),
        cause=flags % REMOVED,
        assumed=flags & ASSUMED > 0,
        actual=np.array(actual, np.int16),
        slices=np.where(is_slice, tail ^ _SLICE_FLAG, 0)[:, is_slice.any(axis=0)],
        class_bins=class_bins[:, :scored],
        matched=np.array(matched, np.int64),
        outcome_time=np.array(outcome_time, np.float64),
        optional=optional,
        **{name: packed[name].copy() for name in _HEAD},
    )
