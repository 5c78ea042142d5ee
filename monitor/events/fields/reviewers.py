"""`reviewer`: whose opinion an outcome is."""

from functools import partial
from hashlib import blake2b

import numpy as np

from monitor.events import values
from monitor.events.coded import categories
from monitor.events.columns import Floats
from monitor.events.row_errors import RowErrors
from monitor.events.table import Column

REVIEWER = "reviewer"
UNNAMED = 0
"""The number of the one reviewer that all outcomes without a `reviewer` belong to."""


def number_of(name: str) -> int:
    """The number that stands for a reviewer, whatever the letter case of the name.

    It is the same in every worker, and small enough for a float to hold. Only this number is
    stored, so no table of reviewers grows, and the data has no names of people.

    >>> number_of("Ann") == number_of("ann") != number_of("Bob")
    True
    """
    return 1 + int.from_bytes(blake2b(name.casefold().encode(), digest_size=6).digest())


def numbers(column: Column, limit: int, errors: RowErrors) -> Floats | None:
    """Each row's reviewer as a number, with NaN for none. None if no row names a reviewer."""
    read = partial(values.category, field=REVIEWER, limit=limit)
    reviewers = categories(column, len(column), read, errors)
    if not any(reviewers.names):
        return None
    by_code = [number_of(name) if name else np.nan for name in reviewers.names]
    return np.array(by_code, np.float64).take(reviewers.codes)
