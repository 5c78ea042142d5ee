"""Some rows of each file, and what kind of values each column has in them."""

import math
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from monitor.core.caching import cached_property
from monitor.core.errors import InputError, listed
from monitor.events import columns, values
from monitor.events.columns import Floats
from monitor.events.fields import paths
from monitor.events.fields.booleans import TWINS
from monitor.events.row_errors import RowErrors
from monitor.events.table import Table, fold
from monitor.events.values import RowError
from monitor.events.vocabulary import MAX_CLASSES

_SAMPLE_ROWS = 2000
# Paths into nested values are looked for in this many of the sampled rows.
_ROWS_FOR_PATHS = 20
# A column has a kind of value if this share of its values are of that kind. The rest are bad rows.
_NEARLY_ALL = 0.98
# In fewer rows than this, it says nothing that values never repeat, or are in order.
ENOUGH_ROWS = 30
_YEAR_LAST = re.compile(r"[0-9]{1,2}([-/.])[0-9]{1,2}\1([0-9]{4}|[0-9]{2})")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


@dataclass(eq=False)
class ColumnSample:
    """One column, or one path into nested values, in the sampled rows of a file."""

    name: str
    file: "FileSample"

    @cached_property
    def raw(self) -> list[Any]:
        """The value in each row."""
        found: list[Any] = []
        for table in self.file.tables:
            column = None
            with suppress(InputError):  # two columns of one name
                column = table.column(self.name)
            found += [None] * len(table) if column is None else columns.as_list(column)
        return found

    @cached_property
    def is_nested(self) -> bool:
        """Whether the values are objects, or lists of objects or fractions."""
        value = paths.unpacked(next(filter(None, self.raw), None))
        inner = value[0] if isinstance(value, list) and value else None
        return isinstance(value, dict) or isinstance(inner, dict | float)

    @cached_property
    def texts(self) -> list[str | None]:
        """Each row's value as text, or None where it is absent or is no plain value."""

        def text(value: Any) -> str | None:
            with suppress(RowError):
                name = values.category(value, "value", 256)
                return None if (name or "").lower() in values.MISSING_WORDS else name
            return None

        return list(map(text, self.raw))

    @cached_property
    def given(self) -> list[str]:
        """The values that are not absent, as text."""
        return list(filter(None, self.texts))

    @cached_property
    def distinct(self) -> list[str]:
        """The different values, in order of appearance. A list of classes gives each of them."""
        labels = (label for value in self.raw if isinstance(value, list) for label in value)
        plain = (str(label) for label in labels if isinstance(label, str | int))
        return list(dict.fromkeys([*self.given, *plain]))

    @cached_property
    def classes(self) -> set[str]:
        """The different values, as `class_key` spells them. Empty if they cannot be classes."""
        count, rows = len(self.distinct), len(self.given)
        if self.is_nested or count > MAX_CLASSES or (rows >= ENOUGH_ROWS and count > 0.9 * rows):
            return set()
        if np.any(self.numbers % 1 > 0) or self.has_times:
            return set()
        return set(map(class_key, self.distinct))

    @cached_property
    def numbers(self) -> Floats:
        """Each row's value as a number, or NaN. All are NaN unless nearly all are numbers."""
        found = columns.logits(list(self.texts), "value", RowErrors(len(self.texts)))
        found = np.where(np.isfinite(found), found, math.nan)
        return found if self._nearly_all(~np.isnan(found)) else found * math.nan

    @cached_property
    def has_probabilities(self) -> bool:
        """Whether the values lie from 0 to 1, and not only at those ends."""
        inside = (self.numbers >= 0) & (self.numbers <= 1)
        return self._nearly_all(inside) and bool(np.any(self.numbers % 1 > 0))

    @cached_property
    def times(self) -> Floats:
        """The values that are plausible times of past events, as Unix seconds."""
        pattern = self.file.timestamp_format
        found = columns.instants(self.raw, pattern, RowErrors(len(self.raw)))
        plausible = (found >= values.YEAR_1990) & (found <= time.time() + values.CLOCK_SKEW)
        return found[plausible]

    @property
    def has_times(self) -> bool:
        """Whether the values can be read as timestamps."""
        return len(self.times) >= _NEARLY_ALL * len(self.given) > 0

    @cached_property
    def time_formats(self) -> list[str]:
        """For dates such as 03/04/2026, which need a pattern, the patterns that fit them all."""
        if not self.given or self.file.timestamp_format:
            return []
        if not (date := _YEAR_LAST.match(self.given[0])):
            return []
        mark, year = date[1], "%Y" if len(date[2]) == 4 else "%y"
        days = mark.join(["%d", "%m", year]), mark.join(["%m", "%d", year])
        patterns = [day + clock for day in days for clock in _CLOCKS]
        return [pattern for pattern in patterns if _all_match(self.distinct, pattern)]

    @property
    def distinct_share(self) -> float:
        """The number of different values, as a share of all values. For ids it is near 1."""
        return len(self.distinct) / max(1, len(self.given))

    @property
    def examples(self) -> str:
        """The first few values, for a message."""
        return listed(self.distinct[:3]) + ", ..." * (len(self.distinct) > 3)

    def shares_classes_with(self, other: "ColumnSample") -> bool:
        """Whether two columns have at least half of their classes in common."""
        return 2 * len(self.classes & other.classes) >= max(
            len(self.classes), len(other.classes), 1
        )

    def repeats(self, other: "ColumnSample") -> bool:
        """Whether this is a copy of another column in the same file."""
        pairs = zip(self.texts, other.texts, strict=False)
        return self.file is other.file and all(
            class_key(a or "") == class_key(b or "") for a, b in pairs
        )

    def _nearly_all(self, mask: np.ndarray) -> bool:
        return bool(mask.sum() >= _NEARLY_ALL * len(self.given) > 0)


class FileSample:
    """Rows from the start of one file, or of several that have the same columns."""

    def __init__(self, starts: Sequence[Table], timestamp_format: str | None) -> None:
        self.starts, self.timestamp_format = starts, timestamp_format
        self.tables = [_spread(table, _SAMPLE_ROWS // len(starts)) for table in starts]
        self._samples: dict[str, ColumnSample] = {}

    def __getitem__(self, name: str) -> ColumnSample:
        return self._samples.setdefault(fold(name), ColumnSample(name, self))

    def has(self, name: str) -> bool:
        """Whether there is such a column or path."""
        return any(table.has(name) for table in self.tables)

    @cached_property
    def columns(self) -> list[ColumnSample]:
        """Every column, and the paths into those that are nested."""
        names = dict.fromkeys(self.starts[0].names)
        first_rows = _spread(self.tables[0], _ROWS_FOR_PATHS)
        for name in first_rows.names:
            with suppress(InputError):  # two columns of one name
                for value in columns.as_list(first_rows.column(name)):
                    names |= dict.fromkeys(paths.examples(name, value))
        return list(dict.fromkeys(self[name] for name in names if name.strip()))


def file_samples(starts: Iterable[Table], timestamp_format: str | None) -> list[FileSample]:
    """A sample for each set of columns that some files have. `starts` has each one's first rows."""
    by_names: dict[frozenset[str], list[Table]] = {}
    for table in filter(len, starts):
        by_names.setdefault(frozenset(table.names), []).append(table)
    return [FileSample(tables, timestamp_format) for tables in by_names.values()]


def class_key(name: str) -> str:
    """One spelling for the values that are one class, such as `Yes` and `yes`, or 1 and true."""
    name = name.casefold()
    return TWINS[name] if name in ("true", "false") else name


def _all_match(dates: Iterable[str], pattern: str) -> bool:
    try:
        for date in dates:
            values.instant(date, pattern)
    except RowError:
        return False
    return True


def _spread(table: Table, count: int) -> Table:
    """At most `count` rows from all over a table, in order, and the same ones in every run."""
    if len(table) <= count:
        return table
    return table.take(np.sort(np.random.default_rng(0).choice(len(table), count, replace=False)))
