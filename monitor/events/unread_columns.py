"""Warnings about a column that looks like the time or the id, and is not read as that."""

from collections.abc import Iterator

import numpy as np

from monitor.core.errors import quoted
from monitor.events import values
from monitor.events.column_names import Fit, fit
from monitor.events.columns import as_list
from monitor.events.reader import BatchReader
from monitor.events.table import Table, fold

# For each field, how well a name must fit it, and what follows if the field is not read.
_FIELDS = {
    "timestamp": (Fit.POSSIBLE, "so every row is counted at the time when it arrives"),
    "id": (Fit.USUAL, "so no outcome finds its prediction, and a repeated row counts twice"),
}


def warnings(table: Table, reader: BatchReader) -> Iterator[str]:
    """A sentence for each of the two fields that a table seems to have under another name."""
    for field, (least, consequence) in _FIELDS.items():
        if not (names := reader.names_of(field)) or table.has(*names):
            continue
        for name in table.names:
            if fit(field, name) < least or fold(name) in map(fold, reader.named_columns):
                continue
            if field == "id" or _starts_with_time(table, name):
                yield (
                    f"{quoted(name)} looks like the {field} but is not read, {consequence}. Name "
                    f"it under `fields` (--field {values.shell_word(f'{field}={name}')}), or else "
                    f"set `fields: {{{field}: null}}`."
                )
                break


def _starts_with_time(table: Table, name: str) -> bool:
    first = table.take(np.arange(1)).exactly([name])
    try:
        return first is not None and values.instant(as_list(first)[0]) >= values.YEAR_1990
    except values.RowError as error:
        return error.code == "ambiguous_timestamp"
