"""Validation of whole columns.

Each function reads the ordinary values with vectorised operations, and hands the others one by one
to `values`, which defines what a value means.
"""

from collections.abc import Callable
from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.events import values
from monitor.events.coded import SAMPLE_ROWS, read_each
from monitor.events.fields import iso_times
from monitor.events.row_errors import RowErrors
from monitor.events.schema import MAX_QUANTITY
from monitor.events.table import Column
from monitor.events.values import RowError

Floats = NDArray[np.float64]

# An id that has only these characters needs no normalising.
_PLAIN_IN_ID = bytes(set(range(ord("!"), ord("~") + 1)) - set(b".,+"))
_OUTSIDE = (
    f"{values.SCALE_HINT} 0 and 1: for percentages, log-probabilities or logits, set `score_is`"
)
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d")
_ISO_SHAPE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-5][0-9]|$)"


def scores(column: Column, field: str, row_errors: RowErrors) -> Floats:
    """A column of probabilities, with NaN where there is none."""
    result = logits(column, field, row_errors)
    if str(getattr(column, "dtype", "")).lower() == "float32":
        # As a 32-bit float, 0.29 is slightly under 0.29, and would miss that threshold.
        rounded = result.round(3)
        result = np.where(rounded.astype(np.float32) == result, rounded, result)
    outside = (result < 0) | (result > 1)
    if outside.any():
        row_errors.reject(outside, RowError("bad_score", f"{field} {_OUTSIDE}"))
        return np.where(outside, np.nan, result)
    return result


def logits(column: Column, field: str, row_errors: RowErrors) -> Floats:
    """A column of scores of any size, with NaN where there is none."""
    result, remaining = _plain_numbers(column)
    return _read_remaining(result, column, remaining, lambda v: values.number(v, field), row_errors)


def percentages(column: Column, field: str, row_errors: RowErrors) -> Floats:
    """A column of scores out of 100, in which 91 and 91% are the same."""

    def read(value: Any) -> float:
        return values.number(value.strip().rstrip("%") if isinstance(value, str) else value, field)

    result, remaining = _plain_numbers(column)
    return _read_remaining(result, column, remaining, read, row_errors)


def numbers(column: Column, field: str, row_errors: RowErrors) -> Floats:
    """A column of numbers of any size, with NaN where there is none."""
    result, remaining = _plain_numbers(column)
    if str(getattr(column, "dtype", "")) == "String":
        remaining = remaining | column.str.contains(",", literal=True).fill_null(False).to_numpy()
    return _read_remaining(
        result, column, remaining, lambda v: values.quantity(v, field), row_errors
    )


def quantities(column: Column, field: str, row_errors: RowErrors) -> Floats:
    """A column of finite numbers that are not negative, with NaN where there is none."""
    result = numbers(column, field, row_errors)
    outside = (result < 0) | (result > MAX_QUANTITY)
    reason = f"{field} must be finite and not negative, up to {MAX_QUANTITY:g}"
    row_errors.reject(outside, RowError("bad_value", reason))
    return np.where(outside, np.nan, result)


def instants(column: Column, pattern: str | None, row_errors: RowErrors) -> Floats:
    """A column of timestamps as Unix seconds, with NaN where there is none."""
    if isinstance(column, np.ndarray):
        if column.dtype.kind == "M":
            micros = column.astype("datetime64[us]").astype(np.int64)
            return np.where(np.isnat(column), np.nan, micros / 1e6)
    elif not isinstance(column, list) and str(column.dtype).startswith("Date"):
        return _unix_seconds(column)
    elif (
        isinstance(column, list)
        and not pattern
        and (seconds := iso_times.parse_uniform(column)) is not None
    ):
        return seconds
    if pattern:
        result, remaining = np.full(len(column), np.nan), np.ones(len(column), bool)
    else:
        result, remaining = _plain_numbers(column)
        magnitude = np.abs(result)
        millis = (magnitude >= values.UNIX_SECONDS_BELOW) & (
            magnitude < values.UNIX_SECONDS_BELOW * 1e3
        )
        remaining |= magnitude >= values.UNIX_SECONDS_BELOW * 1e3
        for first, end in values.COMPACT_TIMES:
            remaining |= (result >= first) & (result < end)
        result = np.where(millis, result / 1e3, result)
        if remaining.any() and str(getattr(column, "dtype", "")) == "String":
            from_iso = _plain_iso(column)
            result = np.where(np.isnan(from_iso), result, from_iso)
            remaining &= np.isnan(from_iso)
    return _read_remaining(
        result, column, remaining, lambda v: values.instant(v, pattern), row_errors
    )


def _unix_seconds(column: Any) -> Floats:
    return np.asarray(column.dt.epoch("us").to_numpy() / 1e6)


def _plain_iso(column: Any) -> Floats:
    """Parse the timestamps in a text Series that have the first one's format. Others are NaN."""
    sample = (
        column.drop_nulls().head(SAMPLE_ROWS).str.extract("^([0-9].*)").drop_nulls().first() or ""
    )
    pattern = _ISO_FORMATS[0 if "T" in sample else 1 if " " in sample else 2]
    zone = "Z" if sample.endswith("Z") else "%:z" if sample[19:][-6:-5] in ("+", "-") else ""
    seconds = _unix_seconds(column.str.to_datetime(pattern + zone, time_unit="us", strict=False))
    return np.where(column.str.contains(_ISO_SHAPE).fill_null(False).to_numpy(), seconds, np.nan)


def _plain_numbers(column: Column) -> tuple[Floats, NDArray[np.bool_]]:
    """The values that are plainly numbers, and a mask of those that need a closer look."""
    no_rows = np.zeros(len(column), bool)
    if isinstance(column, list):
        if set(map(type, column)) <= {float, int, np.float64, NoneType}:
            with suppress(OverflowError):
                return np.array(column, np.float64), no_rows
    elif isinstance(column, np.ndarray):
        if column.dtype.kind in "iuf":
            return column.astype(np.float64, copy=False), no_rows
    elif column.dtype.is_numeric() or str(column.dtype) == "String":
        numbers = column.cast(float, strict=False)
        if numbers.null_count() > column.null_count() and str(column.dtype) == "String":
            spellings = column.str.strip_chars(" ").str.replace(",", ".", literal=True)
            numbers = spellings.cast(float, strict=False)
        if numbers.null_count() == column.null_count():
            return numbers.to_numpy(), no_rows
        return numbers.to_numpy(), (numbers.is_null() & column.is_not_null()).to_numpy().copy()
    return np.full(len(column), np.nan), ~no_rows


def _read_remaining(
    result: Floats,
    column: Column,
    remaining: NDArray[np.bool_],
    read: Callable[[Any], float],
    row_errors: RowErrors,
) -> Floats:
    """A copy of `result` in which `read` has filled in the `remaining` rows, one by one."""
    if not remaining.any():
        return result
    result, raw, rows = result.copy(), as_list(column), np.flatnonzero(remaining).tolist()
    numbers, errors = read_each(map(raw.__getitem__, rows), read)
    result[rows] = np.array(numbers, np.float64)
    row_errors.reject_rows({rows[index]: error for index, error in errors.items()})
    return result


def identifiers(column: Column, limit: int, row_errors: RowErrors) -> Column:
    """A column of ids as text. A polars Series whose ids need no change stays a Series."""
    if isinstance(column, list | np.ndarray):
        column = as_list(column)
        kinds = set(map(type, column))
        with suppress(ValueError):  # a lone surrogate, or an integer too long to print
            texts = list(map(str, column)) if kinds == {int} else column
            given = [text for text in texts if text is not None] if NoneType in kinds else texts
            if kinds == {int} or kinds <= {str, NoneType}:
                longest = max(map(len, given), default=0)
                if longest <= limit and all(given) and _are_plain_ids("|".join(given)):
                    return texts
    elif column.dtype.is_integer() or str(column.dtype) == "String":
        column = column.cast(str)
        sizes = column.str.len_bytes()
        if (
            sizes.min() != 0
            and (sizes.max() or 0) <= limit
            and _are_plain_ids(column.str.join("|").item())
        ):
            return column
    ids, errors = read_each(as_list(column), lambda value: values.identifier(value, limit))
    row_errors.reject_rows(errors)
    return ids


def _are_plain_ids(joined: str) -> bool:
    """Whether some ids, joined by `|`, can all be used just as they are."""
    # Look for the first letter of NaN before the word. That is far quicker, and it settles ids that
    # are decimal or hexadecimal.
    absent = any(word[0] in joined and f"|{word}|" in f"|{joined}|" for word in values.NOT_A_NUMBER)
    return not absent and not joined.encode().translate(None, _PLAIN_IN_ID)


def as_list(column: Column) -> list[Any]:
    """A column's values."""
    if isinstance(column, list):
        return column
    return list(column.tolist() if isinstance(column, np.ndarray) else column.to_list())
