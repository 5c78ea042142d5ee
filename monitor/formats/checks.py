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
from monitor.events.fields import paths
from monitor.events.fields.score_lists import SCORES
from monitor.events.likely_columns import likely_columns
from monitor.events.row_errors import RowErrors
from monitor.events.schema import SCORE_PREFIX
from monitor.events.table import Table, fold
from monitor.events.values import DECIMAL_HINT, LOGIT_HINT, RowError
from monitor.formats.files import Chunk

_EXAMPLES, _MAX_LOOKED_INTO = 3, 30
_NUMBER = re.compile(r"-?[0-9]*[.,]?[0-9]+")
_MIN_COLUMN_ERRORS = 3
_COLUMN_ERRORS = {
    "ambiguous_timestamp": "the flag is --timestamp-format",
    "score_as_class": "the flag is --field score=COLUMN",
    "bad_score": "the flag is --score-is logit",
    "too_many_classes": "if the column holds scores or ids, say so with --field",
}


def column_names(table: Table, config: Config) -> dict[str, None]:
    """A table's columns, then the paths into them that are read, and a few that could be."""
    names = dict.fromkeys(table.names)
    read = (n for m in config.models.values() for n in m.named_columns)
    names |= {name: None for name in read if "." in name and table.has(name)}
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
    for model in config.models.values():
        found = names | {field for field, own in model.fields.items() if fold(own) in names}
        scored = any(name.startswith(SCORE_PREFIX) for name in found)
        scored |= SCORES in found and SCORES in model.fields
        if not names or scored or found & {"prediction", "score"} or found >= {"id", "actual"}:
            return
    raise missing("prediction", chunk.file, spellings)


def missing(field: str, where: str, names: Iterable[str]) -> InputError:
    """The error for a field that no column holds."""
    names, fields, other = list(names), [field], ""
    if field == "prediction":
        other = ", or give --field score=COLUMN"
        fields += [own for own in ("score", "actual") if own not in map(fold, names)]
        other += ". Outcomes need an id and --field actual=COLUMN" * ("actual" in fields)
    return InputError(
        f"{where}: there is no column {quoted(field)}. The columns are {listed(names, 30)}: "
        f"say which it is with --field {field}=COLUMN{other}{_hints(fields, names)}"
    )


def _hints(fields: list[str], names: list[str], close: list[str] | None = None) -> str:
    """Sentences on what the user may have meant. None of it is acted on."""
    flags = [
        " or ".join(f"--field {field}={_typed(name)}" for name in likely)
        for field in fields
        if (likely := close or likely_columns(field, names))
    ]
    hints = f". Did you mean {', and '.join(flags)}?" if flags else ""
    if not flags and any(_NUMBER.fullmatch(name) for name in names):
        hints = ". If the file has no header, name its columns, as in --columns actual,score"
    return hints


def _typed(name: str) -> str:
    return shlex.quote(name) if name.isprintable() and len(name) < 100 else quoted(name)


class Rejections:
    """How many rows were left out for each kind of error, and the first few of each."""

    def __init__(self) -> None:
        self.rows = 0
        self.by_code: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = {}
        self._outside, self._first_outside = 0, ""
        """The bad scores that are numbers, and so may be logits."""

    @property
    def total(self) -> int:
        """How many rows were left out."""
        return self.by_code.total()

    def add(self, chunk: Chunk, row_errors: RowErrors) -> None:
        """Record a chunk's rejected rows.

        An error that is the whole column's, not the row's, is an `InputError`.
        """
        self.rows += len(row_errors.good)
        # Such numbers are mostly the largest, so the other rows would give wrong figures.
        for index in row_errors.saying(DECIMAL_HINT)[:1].tolist():
            where = f"{chunk.file}, row {chunk.first_row + index}"
            raise InputError(f"{where}: {row_errors.fault(index)}")
        outside = row_errors.saying(LOGIT_HINT)
        kinds = (
            np.setdiff1d(row_errors.rejected_for(code), outside) for code in row_errors.by_code()
        )
        for rows in (*kinds, outside):
            for place, index in enumerate(rows[:_EXAMPLES].tolist(), 1):
                count = len(rows) - place + 1 if place == _EXAMPLES else 1
                self.note(chunk.file, chunk.first_row + index, row_errors.fault(index), count)
        self.stop_on_bad_column()

    def stop_on_bad_column(self) -> None:
        """Raise `InputError` if an error is so common that the other rows cannot be trusted."""
        for code, hint in _COLUMN_ERRORS.items():
            # One stray 0.99 is a bad row. In a column of scores, 0 and 1 would pass as classes.
            count, first = self.by_code[code], self._examples.get(code, [""])[0]
            if code == "bad_score":
                count, first = self._outside, self._first_outside
            if 2 * count > self.rows or (count >= _MIN_COLUMN_ERRORS and 20 * count > self.rows):
                raise InputError(f"{first} ({hint})")

    def note(self, file: str, row: int, error: RowError, count: int = 1) -> None:
        """Record a rejected row, which stands for `count` of its kind."""
        self.by_code[error.code] += count
        examples, said = self._examples.setdefault(error.code, []), f"{file}, row {row}: {error}"
        if len(examples) < _EXAMPLES:
            examples.append(said)
        if LOGIT_HINT in str(error):
            self._outside, self._first_outside = self._outside + count, self._first_outside or said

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
