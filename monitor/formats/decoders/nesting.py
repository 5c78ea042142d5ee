"""The brackets of JSON text, found without decoding it, so that depth costs no stack."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from monitor.core.errors import InputError

_BLOCK = 1 << 16
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1
_IS_MARK = bytes(byte in b'"[]{},' for byte in range(256))


class _Scanner:
    """Follows strings and depth from one block to the next."""

    def __init__(self) -> None:
        self.depth, self.in_string, self._escaping = 0, False, False

    def scan(self, block: bytes) -> tuple[NDArray[np.intp], NDArray[np.uint8], NDArray[np.int64]]:
        """Each bracket and comma outside strings: its place, itself, and the depth after it."""
        if self._escaping:
            block = b"_" + block[1:]
        block = block.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._escaping = block.endswith(b"\\")
        places = np.flatnonzero(np.frombuffer(block.translate(_IS_MARK), bool))
        marks = np.frombuffer(block, np.uint8)[places]
        quotes = marks == ord('"')
        outside = ~quotes & (np.logical_xor.accumulate(quotes) == self.in_string)
        self.in_string ^= bool(np.count_nonzero(quotes) % 2)
        places, marks = places[outside], marks[outside]
        depths = _STEP[marks].cumsum(dtype=np.int64) + self.depth
        self.depth = int(depths[-1]) if len(depths) else self.depth
        return places, marks, depths


def too_deep(data: bytes, records: int, limit: int) -> bool:
    """Whether any of the records in `data` is nested past `limit`. Mostly a count settles it."""
    if data.count(b"{") + (data.count(b"[") if b"[" in data else 0) - records < limit:
        return False
    scanner = _Scanner()
    steps = (data[start : start + _BLOCK] for start in range(0, len(data), _BLOCK))
    return any(scanner.scan(step)[2].max(initial=0) > limit for step in steps)


def records(source: Iterator[bytes], array: bool, limit: int) -> Iterator[list[bytes]]:
    """Block by block, the texts of objects that follow one another, or of an array's elements.

    The array's `[` is already read. A record far past `limit` bytes is cut, but stays past it.
    """
    scanner, rest = _Scanner(), b""
    for block in source:
        places, marks, depths = scanner.scan(block)
        closed = places[depths < 0][:1].tolist() if array else []
        ends = places[(depths == 0) & (marks == ord("," if array else "}"))].tolist() + closed
        if closed and (block[closed[0] :].strip() != b"]" or any(map(bytes.strip, source))):
            raise InputError("this is not valid JSON: something is amiss where the array ends")
        if ends:
            found = [block[a + 1 : b + (not array)] for a, b in pairwise([-1, *ends])]
            found[0], rest = rest + found[0], block[ends[-1] + 1 :]
            yield list(filter(None, map(bytes.strip, found)))
        elif len(rest) <= limit:
            rest = (rest + block).lstrip()
        if closed:
            return
    if array:
        raise InputError("this is not valid JSON: the array is never closed")
    yield [rest] if rest.strip() else []
