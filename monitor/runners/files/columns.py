"""Reading two models' predictions or scores that are side by side in one file, for `compare`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from monitor.core.errors import InputError, quoted, suggestion
from monitor.events import values
from monitor.events.columns import as_list
from monitor.events.fields.score_lists import SCORES
from monitor.events.schema import SCORE_PREFIX
from monitor.events.table import Table, fold
from monitor.runners.files.cases import CaseObserver, Cases
from monitor.runners.files.column_reviews import OtherColumn
from monitor.runners.files.reading.observers import Observer, TimeRange
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.read import read
from monitor.runners.files.reading.source import Source
from monitor.runners.files.versions import FileVersion

_ROWS_LOOKED_AT = 10_000


def read_columns(
    source: Source,
    tables: Sequence[Table],
    options: ReportOptions,
    names: Sequence[str],
    time_range: TimeRange | None,
) -> list[Cases]:
    """The cases of each of two columns. `tables` has the first rows of each file."""

    def read_column(name: str, *observers: Observer) -> Cases:
        cases, fields = CaseObserver(by_id=False), _fields_for(tables, name, options.fields)
        reading = read(source, replace(options, fields=fields), [*observers, cases], time_range)
        return cases.of(name, FileVersion.of(reading, options.version))

    first = read_column(names[0])
    if not first.version.model.config.outcomes.sampled_by:
        return [first, read_column(names[1])]
    # Each column's correction for sampling needs the other's predictions.
    second = read_column(names[1], OtherColumn(first))
    return [read_column(names[0], OtherColumn(second)), second]


def are_columns(tables: Sequence[Table], names: Sequence[str]) -> bool:
    """Whether each name is that of a column in some file."""
    return all(any(table.has(name) for table in tables) for name in names)


def require_versions(tables: Sequence[Table], names: Sequence[str], options: ReportOptions) -> None:
    """Refuse names that are not both columns, in files that have no versions either."""
    spellings = [
        spelling
        for model in options.base.models | options.base.patterns
        for spelling in options.reader(model).names_of("version")
    ]
    if tables and not any(table.has(*spellings) for table in tables):
        name = next(name for name in names if not are_columns(tables, [name]))
        hint = suggestion(name, (column for table in tables for column in table.names))
        raise InputError(f"there is no column 'version', and no column {quoted(name)}: {hint}")


def _fields_for(tables: Sequence[Table], name: str, given: Mapping[str, str]) -> dict[str, str]:
    """The field mapping under which only one column predicts: as a score, if it has fractions."""
    for field in sorted(given.keys() & {"prediction", "score", SCORES}):
        raise InputError(f"--baseline and --candidate name the columns: remove --field {field}")
    columns = (table.column(name) for table in tables if table.has(name))
    first_values = (value for column in columns for value in as_list(column)[:_ROWS_LOOKED_AT])
    scores = any(map(_is_fraction, first_values))
    others = {fold(n) for table in tables for n in table.names if fold(n).startswith(SCORE_PREFIX)}
    fields = dict.fromkeys(["prediction", "score", SCORES, *sorted(others)], "")
    fields["score" if scores else "prediction"] = name
    return {**given, **fields}


def _is_fraction(value: object) -> bool:
    with suppress(values.RowError):
        return values.number(value, "") % 1 > 0
    return False
