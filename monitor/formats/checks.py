"""Errors that make a whole file unusable, and a summary of the rejected rows."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches

import numpy as np

from monitor.config.schema import Config
from monitor.core.errors import InputError, listed, quoted
from monitor.events import columns
from monitor.events.column_names import Fit, fit
from monitor.events.fields import paths
from monitor.events.fields.score_lists import SCORES
from monitor.events.row_errors import RowErrors
from monitor.events.schema import SCORE_PREFIX
from monitor.events.table import Table, fold
from monitor.events.values import DECIMAL_HINT, SCALE_HINT, RowError
from monitor.formats.files import Chunk

_EXAMPLES, _MAX_LOOKED_INTO = 3, 30
_NUMBER = re.compile(r"-?[0-9]*[.,]?[0-9]+")
_MIN_COLUMN_ERRORS = 3
# The errors that may mean that a whole column is wrong, each with its remedy.
_COLUMN_ERRORS = {
    "ambiguous_timestamp": "the flag is --timestamp-format",
    "score_as_class": "the flag is --field score=COLUMN",
    "bad_score": "the flag is --score-is",
    "too_many_classes": "if the column holds scores or ids, say so with --field",
}


def column_names(table: Table, config: Config) -> dict[str, None]:
    """The names that a user could give to `--field`, in order, as the keys of a dict.

    They are the table's columns, the nested paths that the config reads, and some other paths that
    the first row has.
    """
    names = dict.fromkeys(table.names)
    configured = (column for model in config.all_settings for column in model.named_columns)
    names |= {name: None for name in configured if "." in name and table.has(name)}
    first = table.take(np.arange(min(1, len(table))))
    for name in first.names[:_MAX_LOOKED_INTO]:
        with suppress(InputError):  # two columns of one name
            for value in columns.as_list(first.column(name)):
                names |= dict.fromkeys(paths.examples(name, value))
    return names


def require_mapped(names: Iterable[str], fields: Mapping[str, str]) -> None:
    """Refuse a `--field` that names none of the columns found in all the files."""
    names = list(dict.fromkeys(names))
    for field, column in fields.items():
        if column and fold(column) not in map(fold, names):
            raise InputError(
                f"there is no column {quoted(column)} for {quoted(field)}. "
                f"The columns are {listed(names, 30)}: check --field {field}=COLUMN"
                + _hints([field], names, get_close_matches(column[:100], names, 1, 0.75))
            )


def require_events(chunk: Chunk, config: Config) -> None:
    """Refuse a file whose columns can make neither a prediction nor an outcome for any model."""
    spellings = column_names(chunk.table, config)
    names = set(map(fold, spellings))
    for model in config.all_settings:
        mapped = model.columns_of_fields.items()
        fields = names | {field for field, given in mapped if names.intersection(map(fold, given))}
        scored = any(name.startswith(SCORE_PREFIX) for name in fields)
        scored |= SCORES in fields and SCORES in model.fields
        if not names or scored or fields & {"prediction", "score"} or fields >= {"id", "actual"}:
            return
    raise missing("prediction", chunk.file, spellings)


def missing(field: str, where: str, names: Iterable[str]) -> InputError:
    """The error for a field that no column holds."""
    names, fields, alternatives = list(names), [field], ""
    if field == "prediction":
        alternatives = ", or give --field score=COLUMN"
        fields += [name for name in ("score", "actual") if name not in map(fold, names)]
        alternatives += ". Outcomes need an id and --field actual=COLUMN" * ("actual" in fields)
    return InputError(
        f"{where}: there is no column {quoted(field)}. The columns are {listed(names, 30)}: "
        f"say which it is with --field {field}=COLUMN{alternatives}{_hints(fields, names)}"
    )


def _hints(fields: list[str], names: list[str], close: list[str] | None = None) -> str:
    """Sentences for a message that suggest which columns the user may have meant."""
    flags = [
        " or ".join(f"--field {field}={_as_argument(name)}" for name in likely)
        for field in fields
        if (likely := close or [name for name in names if fit(field, name) > Fit.NONE][:3])
    ]
    hints = f". Did you mean {', and '.join(flags)}?" if flags else ""
    if not flags and any(_NUMBER.fullmatch(name) for name in names):
        hints = ". If the file has no header, name its columns, as in --columns actual,score"
    return hints


def looks_like_data(names: Iterable[str]) -> bool:
    """Whether a header is all numbers, so that it is probably the first row of data."""
    return all(map(_NUMBER.fullmatch, names))


def _as_argument(name: str) -> str:
    return shlex.quote(name) if name.isprintable() and len(name) < 100 else quoted(name)


def is_common(count: int, rows: int) -> bool:
    """Whether so many of a column's values are wrong that the column itself must be."""
    return 2 * count > rows or (count >= _MIN_COLUMN_ERRORS and 20 * count > rows)


class Rejections:
    """How many rows were left out for each kind of error, and the first few of each."""

    def __init__(self) -> None:
        self.rows = 0
        self.by_code: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = {}
        self._out_of_range, self._first_out_of_range = 0, ""
        """How many scores were numbers outside the range of their scale, and the first error."""

    @property
    def total(self) -> int:
        """How many rows were left out."""
        return self.by_code.total()

    def add(self, chunk: Chunk, row_errors: RowErrors) -> None:
        """Record a chunk's rejected rows.

        Raises `InputError` if the errors show that a whole column is wrong.
        """
        self.rows += len(row_errors.good)
        # One number with an ambiguous separator stops the run. Such numbers tend to be the largest,
        # so leaving them out would give wrong figures.
        for index in row_errors.saying(DECIMAL_HINT)[:1].tolist():
            where = f"{chunk.file}, row {chunk.first_row + index}"
            raise InputError(f"{where}: {row_errors.fault(index)}")
        out_of_range = row_errors.saying(SCALE_HINT)
        rows_by_kind = (
            np.setdiff1d(row_errors.rejected_for(code), out_of_range)
            for code in row_errors.by_code()
        )
        for rows in (*rows_by_kind, out_of_range):
            for place, index in enumerate(rows[:_EXAMPLES].tolist(), 1):
                # The last example stands for all the remaining rows of its kind.
                count = len(rows) - place + 1 if place == _EXAMPLES else 1
                self.note(chunk.file, chunk.first_row + index, row_errors.fault(index), count)
        self.stop_on_bad_column()

    def stop_on_bad_column(self) -> None:
        """Raise `InputError` if an error is so common that the other rows cannot be trusted."""
        for code, hint in _COLUMN_ERRORS.items():
            # One stray 0.99 among classes is just a bad row. Many show a column of scores, whose
            # exact 0s and 1s would be miscounted as classes.
            count, first = self.by_code[code], self._examples.get(code, [""])[0]
            if code == "bad_score":
                count, first = self._out_of_range, self._first_out_of_range
            if is_common(count, self.rows):
                raise InputError(f"{first} ({hint})")

    def note(self, file: str, row: int, error: RowError, count: int = 1) -> None:
        """Record a rejected row, which stands for `count` of its kind."""
        self.by_code[error.code] += count
        examples, message = self._examples.setdefault(error.code, []), f"{file}, row {row}: {error}"
        if len(examples) < _EXAMPLES:
            examples.append(message)
        if SCALE_HINT in str(error):
            self._out_of_range, self._first_out_of_range = (
                self._out_of_range + count,
                self._first_out_of_range or message,
            )

    def summary(self) -> str:
        """What was left out and why, or "" if nothing was."""
        lines = [f"left out {self.total:,} of {self.rows:,} rows"] if self.total else []
        for code, count in self.by_code.most_common():
            examples = self._examples.get(code, [])
            lines.append(f"  {count:,} {code}")
            lines += [f"    {example}" for example in examples]
            if count > len(examples):
                lines.append(f"    and {count - len(examples):,} more")
        return "\n".join(lines)
