"""Sums of real numbers in fixed point, so that adding and then subtracting leaves no residue.

A number is four 64-bit integers, its digits in base 2**36 from the lowest up. The unit is 2**-60.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.events.schema import MAX_QUANTITY

_BITS = 36
_PLACES = 2.0 ** (-60 + _BITS * np.arange(4))
_MAX_TERM = MAX_QUANTITY  # leaves the highest digit room for tens of millions of such terms


def digits(values: NDArray[np.float64]) -> NDArray[np.int64]:
    """A row of digits for each value."""
    result = np.floor(values.clip(-_MAX_TERM, _MAX_TERM)[:, None] / _PLACES)
    result[:, :-1] %= 1 << _BITS
    return np.asarray(result, np.int64)


def carried(sums: NDArray[np.int64]) -> NDArray[np.int64]:
    """Carry in place, after which equal numbers have equal digits."""
    for place in range(len(_PLACES) - 1):
        sums[:, place + 1] += sums[:, place] >> _BITS
        sums[:, place] &= (1 << _BITS) - 1
    return sums


def floats(sums: NDArray[np.int64]) -> NDArray[np.float64]:
    """The reverse of `digits`."""
    # From the top down, or a small negative number would be lost in cancellation.
    return np.asarray(sum(sums[:, place] * _PLACES[place] for place in (3, 2, 1, 0)))
