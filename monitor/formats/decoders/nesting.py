"""Scanning the brackets of JSON text without decoding it, so deep nesting overflows no stack."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from monitor.core.errors import InputError

_BLOCK = 1 << 16
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1
_IS_MARK = bytes(byte in b'"[]{},' for byte in range(256))


class _Scanner:
    """Follows strings and depth from one block to the next."""

    def __init__(self) -> None:
        self.depth, self.in_string, self._escaping = 0, False, False

    def scan(self, block: bytes) -> tuple[NDArray[np.intp], NDArray[np.uint8], NDArray[np.int64]]:
        """For each bracket and comma outside strings: its offset, its byte, the depth after it."""
        if self._escaping:
            block = b"_" + block[1:]
        block = block.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._escaping = block.endswith(b"\\")
        offsets = np.flatnonzero(np.frombuffer(block.translate(_IS_MARK), bool))
        marks = np.frombuffer(block, np.uint8)[offsets]
        quotes = marks == ord('"')
        outside = ~quotes & (np.logical_xor.accumulate(quotes) == self.in_string)
        self.in_string ^= bool(np.count_nonzero(quotes) % 2)
        offsets, marks = offsets[outside], marks[outside]
        depths = _DEPTH_CHANGE[marks].cumsum(dtype=np.int64) + self.depth
        self.depth = int(depths[-1]) if len(depths) else self.depth
        return offsets, marks, depths


def too_deep(data: bytes, records: int, limit: int) -> bool:
    """Whether any of the `records` in `data` is nested past `limit`.

    Usually there are too few brackets for that, and the text need not be scanned.
    """
    if data.count(b"{") + (data.count(b"[") if b"[" in data else 0) - records < limit:
        return False
    scanner = _Scanner()
    blocks = (data[start : start + _BLOCK] for start in range(0, len(data), _BLOCK))
    return any(scanner.scan(block)[2].max(initial=0) > limit for block in blocks)


def records(source: Iterator[bytes], array: bool, limit: int) -> Iterator[list[bytes]]:
    """Split JSON text into records, and yield those that each block completes.

    The text is objects that follow one another or, with `array`, an array whose `[` is already
    read. A record far over `limit` bytes is truncated to save memory, but stays over the limit.
    """
    scanner, rest = _Scanner(), b""
    for block in source:
        offsets, marks, depths = scanner.scan(block)
        closed = offsets[depths < 0][:1].tolist() if array else []
        ends = offsets[(depths == 0) & (marks == ord("," if array else "}"))].tolist() + closed
        if closed and (block[closed[0] :].strip() != b"]" or any(map(bytes.strip, source))):
            raise InputError("this is not valid JSON: something is amiss where the array ends")
        if ends:
            # An object includes its closing brace, but an element does not include its comma.
            kept = 0 if array else 1
            texts = [block[previous + 1 : end + kept] for previous, end in pairwise([-1, *ends])]
            texts[0] = rest + texts[0]
            rest = block[ends[-1] + 1 :]
            yield list(filter(None, map(bytes.strip, texts)))
        elif len(rest) <= limit:
            rest = (rest + block).lstrip()
        if closed:
            return
    if array:
        raise InputError("this is not valid JSON: the array is never closed")
    yield [rest] if rest.strip() else []
