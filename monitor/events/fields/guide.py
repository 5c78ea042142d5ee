"""A guide: a cheap second opinion on a prediction, such as an LLM's label."""

from zlib import crc32

import numpy as np

from monitor.events.coded import Coded
from monitor.events.columns import Floats

GUIDE = "guide"
_BOOLEANS = {"false": "0", "true": "1"}


def fingerprint(name: str) -> float:
    """A number that stands for a class in all its spellings.

    A guide travels through the join as this number, which is the same in every worker. So it takes
    no place among the model's classes, and a guide that names no class adds none.
    """
    folded = name.casefold()
    return float(crc32(_BOOLEANS.get(folded, folded).encode()))


def fingerprints(guides: Coded) -> Floats:
    """Each row's guide as a number, or NaN if it has none."""
    numbers = [fingerprint(name) if name else np.nan for name in guides.names]
    return np.array(numbers).take(guides.codes)
