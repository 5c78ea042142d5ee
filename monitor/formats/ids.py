"""The ids in a file: one a line, or a column of a file of events."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from monitor.config.overrides import bare_model
from monitor.config.schema import Config
from monitor.core.errors import InputError, listed, quoted
from monitor.events import columns
from monitor.events.row_errors import RowErrors
from monitor.events.values import MAX_TEXT_BYTES
from monitor.formats.files import Chunk, name_of, read_one, rereadable
from monitor.formats.options import FileLayout


def read_ids(path: Path, fields: Mapping[str, str], layout: FileLayout) -> list[str]:
    """Each id once. A row that has none is passed over, and one that is unreadable is an error."""
    config = Config(models={"any": bare_model().model_copy(update={"fields": dict(fields)})})
    column, name = fields.get("id", "id"), name_of(path)
    with rereadable(path) as file:
        first = next(read_one(file, name, config, layout), None)
        if first and not first.table.has(column):
            if len(first.table.names) > 1 or fields:
                raise InputError(
                    f"{name} has no column {quoted(column)}, but {listed(first.table.names)}: "
                    "name the one that has the ids, as in --field id=request_id"
                )
            layout = replace(layout, columns=[column])
            try:
                next(read_one(file, name, config, layout), None)
            except InputError:
                raise InputError(
                    f"{name}: cannot tell whether {listed(first.table.names)} is an id or a "
                    "header: make the first line `id`, or name the column with --field id=NAME"
                ) from None
        chunks = read_one(file, name, config, layout)
        ids = dict.fromkeys(event_id for chunk in chunks for event_id in _ids_of(chunk, column))
    if not ids:
        raise InputError(f"{name} has no ids")
    return list(ids)


def _ids_of(chunk: Chunk, column: str) -> Iterator[str]:
    errors, given = RowErrors(len(chunk.table)), chunk.table.column(column)
    errors.reject_rows(chunk.table.decode_errors)
    ids = () if given is None else columns.identifiers(given, MAX_TEXT_BYTES, errors)
    for row in errors.rejected().tolist():
        raise InputError(f"{chunk.file}, row {chunk.first_row + row}: {errors.fault(row)}")
    return filter(None, ids)
