"""Parsing a point in time that a user gives in a flag or a query."""

import math
import re
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from monitor.config.types import Duration
from monitor.core.errors import InputError, quoted
from monitor.events import values

_YEAR = re.compile(r"(19|20)[0-9]{2}")


def moment(text: str, now: float, name: str) -> float:
    """ISO 8601, Unix seconds, or a duration ago, as Unix seconds. `name` is for the error.

    >>> moment("2026-03-02", 0, "--since"), moment("1h", 10_000, "--since")
    (1772409600.0, 6400.0)
    """
    text, seconds = text.strip(), math.nan
    with suppress(ValidationError, values.RowError):
        if text[-1:].casefold() in "smhdw":
            seconds = now - TypeAdapter(Duration).validate_python(text)
        elif not _YEAR.fullmatch(text):
            seconds = values.instant(text)
    if not math.isfinite(seconds):
        raise InputError(
            f"{name} {quoted(text)} is not a time: write a date such as 2026-03-02 or "
            "2026-03-02T14:00Z, Unix seconds, or how long ago, such as 7d"
        )
    return seconds
