"""Whole columns read at once.

Each function takes a vectorised path for the plain cases, and leaves the rest to `values`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.events import iso_times, values
from monitor.events.row_errors import MAX_REASONS, RowErrors, like
from monitor.events.schema import MAX_QUANTITY
from monitor.events.table import Column
from monitor.events.values import RowError

Floats = NDArray[np.float64]
_NONE = type(None)
_SAMPLE, _SHORT_TEXT = 2000, 100
MAX_DISTINCT = 20_000
# An id of these characters alone is already in its one spelling.
_PLAIN_IN_ID = bytes(set(range(ord("!"), ord("~") + 1)) - set(b".,+"))
_ABSENT_IDS = [f"|{word}|".encode() for word in values.NOT_A_NUMBER]
_OUTSIDE = f"{values.LOGIT_HINT}: if it is a logit, set `score_is: logit`"
_PACKED_FLOAT, _FLOAT_TAG = np.dtype([("tag", "u1"), ("value", ">f8")]), 0xCB
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d")
_ISO_SHAPE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-5][0-9]|$)"


@dataclass(frozen=True)
class Coded:
    """A dictionary-coded column: row i holds `names[codes[i]]`, and None means absent."""

    codes: NDArray[Any]
    names: list[str | None]

    @staticmethod
    def of(names: list[str | None]) -> "Coded":
        """A list of names, coded."""
        return Coded(*_number(names))

    @staticmethod
    def concatenate(parts: Sequence["Coded"]) -> "Coded":
        """The rows of several columns."""
        index: defaultdict[str | None, int] = defaultdict(count().__next__)
        codes = [np.array([index[name] for name in p.names], np.int32)[p.codes] for p in parts]
        return Coded(np.concatenate(codes), list(index))

    def __getitem__(self, rows: NDArray[np.intp] | slice) -> "Coded":
        codes = self.codes[rows]
        if len(codes) >= len(self.names):
            return Coded(codes, self.names)
        # Later steps look at every name, which a few rows of a long column must not pay for.
        return Coded(np.arange(len(codes)), [self.names[code] for code in codes.tolist()])

    def tolist(self) -> list[str | None]:
        """Each row's name."""
        return [self.names[code] for code in self.codes.tolist()]

    def used(self, rows: NDArray[np.bool_]) -> list[str]:
        """The names that some rows have."""
        codes = np.flatnonzero(np.bincount(self.codes if rows.all() else self.codes[rows]))
        return [name for code in codes.tolist() if (name := self.names[code])]

    def equals(self, name: str) -> NDArray[np.bool_]:
        """A mask of the rows that have this value."""
        return np.array([own == name for own in self.names], bool).take(self.codes)

    @property
    def present(self) -> NDArray[np.bool_]:
        """A mask of the rows that have a value."""
        known = np.array([name is not None for name in self.names], bool)
        if known.all() or not known.any():
            return np.full(len(self.codes), known.all())
        return known.take(self.codes)


def categories(
    column: Column | None,
    rows: int,
    read: Callable[[Any], str | None],
    row_errors: RowErrors,
    excess: RowError | None = None,
) -> Coded:
    """A column of few distinct values, with `read` called once for each.

    With `excess`, only the `MAX_DISTINCT` most frequent are read, and the rest get that error.
    """
    if column is None:
        return Coded(np.zeros(rows, np.intp), [None])
    codes, distinct = _factorize(column)
    if excess is None or len(distinct) <= MAX_DISTINCT:
        names, errors = _each(distinct, read)
    else:
        kept = np.argsort(-np.bincount(codes), kind="stable")[:MAX_DISTINCT]
        recoded = np.full(len(distinct), MAX_DISTINCT)
        recoded[kept] = np.arange(MAX_DISTINCT)
        names, errors = _each((distinct[code] for code in kept.tolist()), read)
        # If nearly all that were read have an error, it says more about the rest than `excess`.
        errors[MAX_DISTINCT] = errors[max(errors)] if len(errors) > MAX_REASONS else excess
        codes, names = recoded[codes], [*names, None]
    row_errors.reject_values(codes, errors)
    return Coded(codes, names)


def _each(raw: Iterable[Any], read: Callable[[Any], Any]) -> tuple[list[Any], dict[int, RowError]]:
    """Each value as it is read, or None and an error."""
    results: list[Any] = []
    errors: dict[int, RowError] = {}
    shared: dict[str, RowError] = {}
    for value in raw:
        try:
            results.append(read(value))
        except RowError as error:
            if len(errors) < MAX_REASONS:
                errors[len(results)] = RowError(error.code, str(error))
            else:
                errors[len(results)] = shared[error.code] = shared.get(error.code) or like(error)
            results.append(None)
    return results, errors


def _factorize(column: Column) -> tuple[NDArray[Any], list[Any]]:
    if isinstance(column, list):
        return _factorize_list(column)
    if not isinstance(column, np.ndarray):
        return _factorize_series(column)
    if column.dtype.kind in "iu" and len(column) and 0 <= column.min() <= column.max() < 64:
        return column, list(range(column.max() + 1))
    distinct, codes = np.unique(column, return_inverse=True)
    return codes, distinct.tolist()


def _factorize_list(column: list[Any]) -> tuple[NDArray[Any], list[Any]]:
    if _is_one_text(column):
        return np.zeros(len(column), np.uint8), column[:1]
    with suppress(TypeError):  # a list or a dict has no hash
        codes, distinct = _number(column)
        # Python holds 1, 1.0 and True equal, so only text needs no look at every value's type.
        if set(map(type, distinct)) <= {str, _NONE}:
            return codes, distinct
        if len(set(map(type, column)) - {str, _NONE}) == 1:
            return codes, distinct
    keys = [(type(v), v if isinstance(v, str | int | float) else id(v)) for v in column]
    return _number(keys)[0], list(dict(zip(keys, column, strict=True)).values())


def _is_one_text(column: list[Any]) -> bool:
    """Whether all rows hold one text, as a model's name mostly does. This needs no hashing."""
    with suppress(IndexError, TypeError):  # only text can be joined
        first, last = column[0], column[-1]
        if type(first) is type(last) is str and first == last and len(first) <= _SHORT_TEXT:
            return "\n" not in first and "\n".join([*column, ""]) == f"{first}\n" * len(column)
    return False


def _number(keys: list[Any]) -> tuple[NDArray[Any], list[Any]]:
    """Number the distinct keys, in one pass that runs no Python code."""
    index: defaultdict[Any, int] = defaultdict(count().__next__)
    codes = itemgetter(*keys)(index) if len(keys) > 1 else [index[key] for key in keys]
    if len(index) <= 256:
        return np.frombuffer(bytearray(codes), np.uint8), list(index)
    return np.array(codes, np.intp), list(index)


def _factorize_series(column: Any) -> tuple[NDArray[Any], list[Any]]:
    import polars as pl

    if column.dtype.is_integer() and not column.has_nulls() and "128" not in str(column.dtype):
        return _factorize(column.to_numpy())
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Boolean) and (
        not column.dtype.is_numeric()
    ):
        return _factorize_list(column.to_list())
    column = column.cast(pl.String)
    # A column's first rows mostly hold all of its values, which saves a pass over the rest.
    distinct = column.head(_SAMPLE).unique(maintain_order=True).drop_nulls()
    if len(distinct) == 2 and not column.has_nulls():
        first, second = ((column == value) for value in distinct)
        if (first | second).all():
            return second.to_numpy().view(np.uint8), distinct.to_list()
    codes = column.cast(pl.Enum(distinct), strict=False).to_physical()
    if codes.null_count() > column.null_count():
        distinct = column.unique(maintain_order=True).drop_nulls()
        codes = column.cast(pl.Enum(distinct)).to_physical()
    if codes.has_nulls():
        return codes.cast(pl.Int64).fill_null(len(distinct)).to_numpy(), [*distinct, None]
    return codes.to_numpy(), distinct.to_list()


def scores(column: Column, field: str, row_errors: RowErrors) -> Floats:
    """A column of probabilities, with NaN where there is none."""
    result = logits(column, field, row_errors)
    if str(getattr(column, "dtype", "")).lower() == "float32":
        # A 32-bit 0.29 is a shade under 0.29, and would miss that threshold.
        step = result.round(3)
        result = np.where(step.astype(np.float32) == result, step, result)
    outside = (result < 0) | (result > 1)
    if outside.any():
        row_errors.reject(outside, RowError("bad_score", f"{field} {_OUTSIDE}"))
        return np.where(outside, np.nan, result)
    return result


def logits(column: Column, field: str, row_errors: RowErrors) -> Floats:
    """A column of scores of any size, with NaN where there is none."""
    result, left = _plain_numbers(column)
    return _one_by_one(result, column, left, lambda v: values.number(v, field), row_errors)


def numbers(column: Column, field: str, row_errors: RowErrors) -> Floats:
    """A column of numbers of any size, with NaN where there is none."""
    result, left = _plain_numbers(column)
    if str(getattr(column, "dtype", "")) == "String":
        left = left | column.str.contains(",", literal=True).fill_null(False).to_numpy()
    return _one_by_one(result, column, left, lambda v: values.quantity(v, field), row_errors)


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
        return _seconds(column)
    elif (
        isinstance(column, list) and not pattern and (read := iso_times.at_once(column)) is not None
    ):
        return read
    if pattern:
        result, left = np.full(len(column), np.nan), np.ones(len(column), bool)
    else:
        result, left = _plain_numbers(column)
        size = np.abs(result)
        millis = (size >= values.UNIX_SECONDS_BELOW) & (size < values.UNIX_SECONDS_BELOW * 1e3)
        left |= size >= values.UNIX_SECONDS_BELOW * 1e3
        for first, end in values.COMPACT_TIMES:
            left |= (result >= first) & (result < end)
        result = np.where(millis, result / 1e3, result)
        if left.any() and str(getattr(column, "dtype", "")) == "String":
            written = _plain_iso(column)
            result = np.where(np.isnan(written), result, written)
            left &= np.isnan(written)
    return _one_by_one(result, column, left, lambda v: values.instant(v, pattern), row_errors)


def _seconds(column: Any) -> Floats:
    return np.asarray(column.dt.epoch("us").to_numpy() / 1e6)


def _plain_iso(column: Any) -> Floats:
    """The timestamps of a text Series that are spelt like the first of them."""
    sample = column.drop_nulls().head(_SAMPLE).str.extract("^([0-9].*)").drop_nulls().first() or ""
    form = _ISO_FORMATS[0 if "T" in sample else 1 if " " in sample else 2]
    zone = "Z" if sample.endswith("Z") else "%:z" if sample[19:][-6:-5] in ("+", "-") else ""
    seconds = _seconds(column.str.to_datetime(form + zone, time_unit="us", strict=False))
    return np.where(column.str.contains(_ISO_SHAPE).fill_null(False).to_numpy(), seconds, np.nan)


def _plain_numbers(column: Column) -> tuple[Floats, NDArray[np.bool_]]:
    """The values that are plainly numbers, and a mask of those that need a closer look."""
    nothing = np.zeros(len(column), bool)
    if isinstance(column, list):
        if (floats := _only_floats(column)) is not None:
            return floats, nothing
        if set(map(type, column)) <= {float, int, np.float64, _NONE}:
            with suppress(OverflowError):
                return np.array(column, np.float64), nothing
    elif isinstance(column, np.ndarray):
        if column.dtype.kind in "iuf":
            return column.astype(np.float64, copy=False), nothing
    elif column.dtype.is_numeric() or str(column.dtype) == "String":
        numbers = column.cast(float, strict=False)
        if numbers.null_count() > column.null_count() and str(column.dtype) == "String":
            spellings = column.str.strip_chars(" ").str.replace(",", ".", literal=True)
            numbers = spellings.cast(float, strict=False)
        if numbers.null_count() == column.null_count():
            return numbers.to_numpy(), nothing
        return numbers.to_numpy(), (numbers.is_null() & column.is_not_null()).to_numpy().copy()
    return np.full(len(column), np.nan), ~nothing


def _only_floats(column: list[Any]) -> Floats | None:
    """A list of nothing but floats. MessagePack tags and copies them far faster than numpy can."""
    with suppress(TypeError, ValueError, OverflowError, RecursionError):
        if column and type(column[0]) is float:
            data = msgspec.msgpack.encode(column)
            start = 1 if len(column) < 16 else 3 if len(column) < 1 << 16 else 5
            items = np.frombuffer(data, _PACKED_FLOAT, len(column), start)
            if (items["tag"] == _FLOAT_TAG).all():
                return items["value"].astype(np.float64)
    return None


def _one_by_one(
    result: Floats,
    column: Column,
    left: NDArray[np.bool_],
    read: Callable[[Any], float],
    row_errors: RowErrors,
) -> Floats:
    if not left.any():
        return result
    result, raw, rows = result.copy(), as_list(column), np.flatnonzero(left).tolist()
    numbers, errors = _each(map(raw.__getitem__, rows), read)
    result[rows] = np.array(numbers, np.float64)
    row_errors.reject_rows({rows[index]: error for index, error in errors.items()})
    return result


def identifiers(column: Column, limit: int, row_errors: RowErrors) -> Column:
    """A column of ids as text. A Series that needs no change stays one."""
    if isinstance(column, list | np.ndarray):
        column = as_list(column)
        kinds = set(map(type, column))
        with suppress(ValueError):  # a lone surrogate, or an integer too long to print
            texts = list(map(str, column)) if kinds == {int} else column
            given = [text for text in texts if text is not None] if _NONE in kinds else texts
            if kinds == {int} or kinds <= {str, _NONE}:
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
    ids, errors = _each(as_list(column), lambda value: values.identifier(value, limit))
    row_errors.reject_rows(errors)
    return ids


def _are_plain_ids(joined: str) -> bool:
    data = b"|%b|" % joined.encode()
    # One letter is far quicker to look for than a word, and digits and hex have no n.
    absent = any(word[1:2] in data and word in data for word in _ABSENT_IDS)
    return not absent and not data.translate(None, _PLAIN_IN_ID)


def as_list(column: Column) -> list[Any]:
    """A column's values."""
    if isinstance(column, list):
        return column
    return list(column.tolist() if isinstance(column, np.ndarray) else column.to_list())
