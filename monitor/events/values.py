"""What a single value means.

These functions are the definition: every source and every fast path must give the same results.
"""

import math
import re
import shlex
import unicodedata
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import numpy as np

from monitor.core.errors import InputError, quoted

# A whole number with a zero fraction. `1,0` is one, but `1,000` may be a thousand.
_WHOLE = re.compile(r"(-?[0-9]+)(?:\.0+|,00?)")
# A long id that a spreadsheet has rounded, such as 1.2E+18.
_ROUNDED = re.compile(r"-?[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+")
_FRACTION = re.compile(r"\+?[0-9]*[.,]?[0-9]+(?:[eE]-[0-9]+)?")
# A number such as 1,250, whose marks could be either decimal marks or thousands separators.
_AMBIGUOUS_MARKS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3}|(\.[0-9]{3})+(,[0-9]+|\.[0-9]{3}))")
# A number whose thousands are clearly grouped. Points are not accepted as the separator: a column
# with 1.250,5 would also have values such as 15.000, which would be misread as fifteen.
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([, '\xa0\u202f])[0-9]{3}(\1[0-9]{3})*((?!\1)[.,][0-9]+)?")
NOT_A_NUMBER = ("NaN", "nan")
# How R, pandas, SQL, SAS and spreadsheets write a missing value, in lower case. Where a number or a
# time is due, each means absent. Where a class is due it may be a real one, so that depends on
# the model's other classes.
MISSING_WORDS = frozenset(
    {"na", "n/a", "#n/a", "<na>", "null", "(null)", "\\n", "none", "nil", "nat", "-", "?", "."}
)
_BOOLEANS = ("true", "false")
# `evalmon send` looks for these words in a receipt, to tell that a whole column is wrong.
SCORE_HINT = "looks like a score, not a class"
DATE_HINT = "does not say which of day and month comes first"
YEAR_1990 = 631152000.0
"""A smaller number in a column of unknown meaning is a duration or a count, and not Unix time."""
SCALE_HINT = "must be between"
DECIMAL_HINT = "may have a decimal comma or a thousands separator"
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?![0-9])")
_YEAR_LAST = re.compile(r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4}")
_EPOCH = datetime(1970, 1, 1)
_EXACT_FLOATS = 2**53
MAX_TEXT_BYTES = 65_536
# How far ahead of the clock a timestamp may be.
CLOCK_SKEW = 300.0
# Numbers in these ranges are dates such as 20260304, 202603041000 and 20260304100000. As Unix time
# they would all be in August 1970, in 1976, or after the year 2500.
COMPACT_DATES = (19000101, 20991232)
COMPACT_TIMES = [[day * scale for day in COMPACT_DATES] for scale in (1, 10**4, 10**6)]
# Earlier times are placeholders, such as 0001-01-01, or pandas' NaT as a number.
YEAR_1800 = -5364662400.0
# A Unix time this large is not in seconds: it would be after the year 5000.
UNIX_SECONDS_BELOW = 1e11


class RowError(InputError):
    """Why a row is rejected. `code` comes from a small fixed set, so it can be a label."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


def text(value: Any, field: str, limit: int) -> str | None:
    """A value as trimmed text, or None when it is absent."""
    try:
        result = (value if type(value) is str else _as_text(value, field)).strip()
        size = len(result.encode())
    except RowError:
        raise
    except ValueError:
        raise RowError("bad_value", f"{field} is not valid Unicode text") from None
    if size > limit:
        raise RowError("too_long", f"{field} is longer than {limit} bytes (limits.text_bytes)")
    return result or None


def _as_text(value: Any, field: str) -> str:
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float | Decimal | UUID | date):
        return str(value)
    several = field in ("prediction", "actual") and isinstance(value, list | set)
    hint = ": for several classes in a row, set `multilabel` (--multilabel)" * several
    hint += ", or `top_k` (--top-k) if they are ranked" * (several and field == "prediction")
    kind = type(value).__name__
    raise RowError("bad_value", f"{field} must be text or a number, not {kind}{hint}")


def category(value: Any, field: str, limit: int = MAX_TEXT_BYTES) -> str | None:
    """A class or segment value in its normal form: `1.0` becomes `1`, and `TRUE` becomes `true`."""
    result = text(value, field, limit)
    if result is None or result in NOT_A_NUMBER:
        return None
    if result.lower() in _BOOLEANS:
        return result.lower()
    if result.isascii():
        return _without_zero_fraction(result)
    # Text that looks the same: an accent as a code point of its own, or a no-break space.
    return unicodedata.normalize("NFC", result).replace("\xa0", " ")


def identifier(value: Any, limit: int) -> str | None:
    """An id as text: `7`, `7.0` and `"7"` are one id, and `"007"` is another."""
    if isinstance(value, float | np.floating) and abs(float(value)) >= _EXACT_FLOATS:
        raise RowError("bad_value", f"id {value} has lost digits as a float: send it as text")
    result = text(value, "id", limit)
    if result is None or result in NOT_A_NUMBER:
        return None
    if "+" in result and _ROUNDED.fullmatch(result):
        raise RowError("bad_value", f"id {result} has lost digits: save the column as text")
    return _without_zero_fraction(result)


def _without_zero_fraction(spelling: str) -> str:
    whole = spelling[-1] == "0" and _WHOLE.fullmatch(spelling)
    return whole[1] if whole else spelling


def looks_like_score(name: str) -> bool:
    """Whether a class name is a fraction between 0 and 1."""
    if len(name) > 64 or not _FRACTION.fullmatch(name):
        return False
    return 0 < float(name.replace(",", ".")) < 1


def number(value: Any, field: str) -> float:
    """A number as a float, NaN when it is absent. A comma is a decimal mark."""
    if value is None or _is_missing(value):
        return math.nan
    try:
        if isinstance(value, str):
            spelling = value.strip().replace(",", ".") or "nan"
            return float(spelling[:-1].rstrip() + "e-2" if spelling.endswith("%") else spelling)
        if not isinstance(value, bool | np.bool_):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    code = "bad_score" if field.startswith("score") else "bad_value"
    raise RowError(code, f"{field} {quoted(value)} is not a number")


def _is_missing(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() in MISSING_WORDS


def quantity(value: Any, field: str) -> float:
    """A number that may be large, so that a comma could be a thousands separator."""
    if isinstance(value, str) and _AMBIGUOUS_MARKS.fullmatch(value.strip()):
        reason = (
            f"{DECIMAL_HINT}: write it with a decimal point and no separator, or for a CSV file "
            "give --decimal comma or --decimal point"
        )
        raise RowError("bad_value", f"{field} {quoted(value)} {reason}")
    if isinstance(value, str) and (grouped := _GROUPED.fullmatch(value.strip())):
        value = value.replace(grouped[1], "")
    return number(value, field)


def instant(value: Any, pattern: str | None = None) -> float:
    """A timestamp as Unix seconds, NaN when it is absent. No zone means UTC."""
    if isinstance(value, str):
        if not pattern and value[4:8:3] == "--":
            try:
                return _since_1970(datetime.fromisoformat(value))
            except ValueError:
                pass  # it may be spelt more loosely
        value = value.strip() or None
    if value is None or _is_missing(value):
        return math.nan
    try:
        if pattern and isinstance(value, str | int):
            value = _parse_with_pattern(str(value), pattern)
        elif isinstance(value, str):
            value = _parse_time_text(value)
        if isinstance(value, datetime):
            return _since_1970(value)
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp()
        if not isinstance(value, bool):
            return _from_time_number(float(value))
    except RowError:
        raise
    except (TypeError, ValueError, OverflowError):
        pass
    raise RowError(
        "bad_timestamp",
        f"timestamp {quoted(value)} is not ISO 8601 or Unix time; "
        "for another spelling, set timestamp_format",
    )


def _since_1970(moment: datetime) -> float:
    return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()


def _parse_with_pattern(value: str, pattern: str) -> datetime:
    try:
        return datetime.strptime(value, pattern)
    except (ValueError, re.error):
        reason = f"timestamp {quoted(value)} does not match timestamp_format {quoted(pattern)}"
        raise RowError("bad_timestamp", reason) from None


def _parse_time_text(value: str) -> datetime | float:
    """Parse a loosely written ISO 8601 date, or a number. Day-first or month-first is an error."""
    if start := _YEAR_FIRST.match(value):
        clock = re.sub(r"^ +([0-9]):", r" 0\1:", value[start.end() :].upper())
        day = f"{start[1]}-{start[2]:0>2}-{start[3]:0>2}"
        return datetime.fromisoformat(day + re.sub(r" ?UTC$", "Z", clock))
    if _YEAR_LAST.match(value):
        raise RowError(
            "ambiguous_timestamp",
            f"timestamp {quoted(value)} {DATE_HINT}: "
            "set timestamp_format, for example '%d/%m/%Y %H:%M'",
        )
    try:
        return float(value.replace(",", "."))
    except ValueError:
        return datetime.fromisoformat(value)


def _from_time_number(value: float) -> float:
    """Unix seconds from a date such as 20260304, or from Unix time in s, ms, µs or ns."""
    if value.is_integer() and any(first <= value < end for first, end in COMPACT_TIMES):
        digits = f"{int(value):0<14}"
        return _since_1970(datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}"))
    for unit in (1, 1e3, 1e6, 1e9):
        if math.isnan(value) or abs(value) < UNIX_SECONDS_BELOW * unit:
            return value / unit
    raise ValueError(value)


def shell_word(text: str) -> str:
    """Quote a user's text as one shell word, for a command that a message suggests."""
    return shlex.quote(text if text.isprintable() else repr(text)[1:-1])


def iso(seconds: float) -> str:
    """Unix seconds as ISO 8601 in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")
