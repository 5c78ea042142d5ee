"""Fast path for a list of ISO 8601 timestamps that share one format.

It gives the same results as `values.instant`, which is the plain path.
"""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.events import values

_MIN_ROWS = 64
_SHAPE = re.compile(r"0000-00-00[T ]00:00:00(?:\.(0{1,9}))?(?:Z|[+-]00:00)?")
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_MINUTE_END = len("2026-03-04T10:00")
_EXACT_SECONDS = 2**53 // 10**6


def parse_uniform(column: list[Any]) -> NDArray[np.float64] | None:
    """Each timestamp as Unix seconds, or None if the list is short or any value is unusual.

    `values.instant` parses each distinct minute once, and the seconds are added with numpy.

    >>> parse_uniform(["1970-01-01T01:00:02.5+01:00", "1970-01-01T00:01:00Z"] * 50)[:2]
    array([ 2.5, 60. ])
    """
    if len(column) < _MIN_ROWS or type(column[0]) is not str:
        return None
    with suppress(TypeError, ValueError, values.RowError):
        data = np.frombuffer("\n".join([*column, ""]).encode("ascii"), np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        if len(ends) != len(column):
            return None
        widths, result = np.diff(ends, prepend=-1), np.empty(len(column))
        # Writers leave out a fraction that is zero, so there may be a few widths.
        for width in np.flatnonzero(np.bincount(widths)).tolist():
            rows = np.flatnonzero(widths == width)
            texts = np.lib.stride_tricks.sliding_window_view(data, width)[ends[rows] + 1 - width]
            result[rows] = _of_one_width(texts)
        return result
    return None


def _of_one_width(texts: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Parse timestamps of equal length, given as a matrix with a row of bytes for each.

    Raises `ValueError` if they differ in anything but their digits.
    """
    # With every digit made a zero, texts of one format are equal.
    shapes = texts.tobytes().translate(_AS_ZEROS)
    first_shape = shapes[: texts.shape[1]]
    if not (shape := _SHAPE.fullmatch(first_shape[:-1].decode())) or shapes != first_shape * len(
        texts
    ):
        raise ValueError("not spelt alike")
    second_digits = [_MINUTE_END + 1, _MINUTE_END + 2, *range(*shape.span(1))[:6]]
    micros = (texts[:, second_digits] - ord("0")) @ 10 ** np.arange(7, 7 - len(second_digits), -1)
    # Without their seconds, neighbouring rows are mostly equal, so each run is parsed once.
    texts[:, second_digits] = ord("0")
    minutes = texts.view(f"S{len(first_shape)}")[:, 0]
    run_starts = np.flatnonzero(np.append(True, minutes[1:] != minutes[:-1]))
    distinct, minute_of_run = np.unique(minutes[run_starts], return_inverse=True)
    seconds = np.array([values.instant(minute[:-1].decode()) for minute in distinct.tolist()])
    if micros.max() >= 60 * 10**6 or np.abs(seconds).max() >= _EXACT_SECONDS - 60:
        raise ValueError("out of range")
    minute_of_row = seconds.astype(np.int64)[minute_of_run].repeat(
        np.diff(run_starts, append=len(texts))
    )
    return np.asarray((minute_of_row * 10**6 + micros) / 1e6)
