"""Two models' predictions or scores side by side in one file, as `compare` may be given them.

Each function takes the first rows of each file.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from monitor.core.errors import InputError, quoted, suggestion
from monitor.events import values
from monitor.events.columns import as_list
from monitor.events.fields.score_lists import SCORES
from monitor.events.schema import SCORE_PREFIX
from monitor.events.table import Table, fold
from monitor.runners.files.reading.options import ReportOptions

_ROWS_LOOKED_AT = 10_000


def has_both(tables: Sequence[Table], names: Sequence[str]) -> bool:
    """Whether the names are of columns."""
    return all(any(table.has(name) for table in tables) for name in names)


def require_versions(tables: Sequence[Table], names: Sequence[str], options: ReportOptions) -> None:
    """Refuse names that are not both columns, in files that have no versions either."""
    spellings = [
        n for model in options.base.models for n in options.reader(model).names_of("version")
    ]
    if tables and not any(table.has(*spellings) for table in tables):
        name = next(name for name in names if not has_both(tables, [name]))
        hint = suggestion(name, (own for table in tables for own in table.names))
        raise InputError(f"there is no column 'version', and no column {quoted(name)}: {hint}")


def mapping(tables: Sequence[Table], name: str, given: Mapping[str, str]) -> list[str]:
    """The `--field` options by which one column alone predicts. Fractions make it a score."""
    for field in sorted(given.keys() & {"prediction", "score", SCORES}):
        raise InputError(f"--baseline and --candidate name the columns: remove --field {field}")
    own = (table.column(name) for table in tables if table.has(name))
    scores = any(_is_fraction(value) for each in own for value in as_list(each)[:_ROWS_LOOKED_AT])
    others = {fold(n) for table in tables for n in table.names if fold(n).startswith(SCORE_PREFIX)}
    fields = dict.fromkeys(["prediction", "score", SCORES, *sorted(others)], "")
    fields["score" if scores else "prediction"] = name
    return [f"{field}={column}" for field, column in {**given, **fields}.items()]


def _is_fraction(value: object) -> bool:
    with suppress(values.RowError):
        return values.number(value, "") % 1 > 0
    return False
