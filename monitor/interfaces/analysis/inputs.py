"""The frames and files that a call is about, as a source of rows."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from monitor.core.errors import InputError, listed
from monitor.events.table import Records, Table
from monitor.formats import files, folders
from monitor.formats.decoders import dataframes
from monitor.interfaces.analysis.options import Data, FileOptions
from monitor.runners.files.reading.source import Progress, Source, open_files


class Audience(NamedTuple):
    """How to speak to the caller, who is at a terminal or in Python."""

    warn: Callable[[str], None] = lambda message: None
    """Gets each warning about the rows as soon as it is known. Results list them in any case."""
    progress: Progress = lambda chunks, purpose: chunks
    reword: Callable[[str], str] = str
    """Puts the advice in a message into the caller's terms."""


class _Frame(NamedTuple):
    name: str
    table: Table


class Inputs:
    """Rows that can be opened more than once, and are the same each time."""

    def __init__(self, data: Data, options: FileOptions, audience: Audience) -> None:
        items: list[Any] = list(data) if isinstance(data, list | tuple | Iterator) else [data]
        if not items:
            raise InputError("there is no data: the list is empty")
        self._layout, self._audience = options.layout, audience
        self._parts: list[Path | _Frame]
        if not isinstance(data, Mapping) and _are_records(items, options.multilabel):
            self._parts = [_Frame("records", Records([dict(record) for record in items]))]
        else:
            named = (*options.fields.values(), *options.bins)
            numbers = (f" {n}" if len(items) > 1 else "" for n in range(1, len(items) + 1))
            self._parts = list(map(partial(_part, dataframes.INDEX in named), items, numbers))
        if options.columns and not any(isinstance(part, Path) for part in self._parts):
            raise InputError("--columns is for files with no header: name a column with --field")
        self._file_states: list[object] | None = None
        self.library = type(items[0]).__module__.partition(".")[0]
        """The package that the first of the data comes from, such as `polars`."""

    @contextmanager
    def open(self) -> Iterator[Source]:
        """The source of all the rows."""
        names = (files.name_of(p) if isinstance(p, Path) else p.name for p in self._parts)
        source = Source(", ".join(names), [], self._audience.warn, self._audience.progress)
        self._require_same_files()
        with ExitStack() as stack:
            for part in self._parts:
                if isinstance(part, Path):
                    opened = open_files([part], self._layout, source.warn, source.progress)
                    source.readers += stack.enter_context(opened).readers
                else:
                    read = partial(files.read_table, part.table, part.name, layout=self._layout)
                    source.readers.append(read)
            yield source

    @property
    def paths(self) -> list[Path]:
        """The files and folders among the data."""
        return [part for part in self._parts if isinstance(part, Path)]

    def _require_same_files(self) -> None:
        """Refuse to read files again if they would not give the rows that they gave before."""
        given = self.paths
        states = list(map(_state, folders.data_files(given, lambda message: None)))
        if self._file_states not in (None, states):
            raise InputError(
                f"{listed(map(str, given))} cannot be read again for the page, or has changed "
                "since the figures were computed: make the report again"
            )
        self._file_states = states


def _are_records(items: list[Any], multilabel: bool) -> bool:
    """Whether a list has a mapping for each row, and not mappings of whole columns."""
    if not all(isinstance(item, Mapping) for item in items):
        return False
    values = items[0].values()
    return multilabel or any(isinstance(v, str) or not hasattr(v, "__len__") for v in values)


def _part(with_row_numbers: bool, item: Any, number: str) -> Path | _Frame:
    if isinstance(item, str | PathLike):
        return Path(item).expanduser() if str(item).startswith("~/") else Path(item)
    if not dataframes.is_frame(item):
        raise InputError(
            "the data must be a pandas or polars frame, an Arrow table, a path, or a list of "
            f"those, not {type(item).__name__}. "
            "For arrays, give {'actual': y_true, 'prediction': y_pred}"
        )
    return _Frame(type(item).__name__ + number, dataframes.table(item, with_row_numbers))


def _state(path: Path) -> object:
    """A value that is equal for two looks at a file only if the file has not changed."""
    if files.is_pipe(path) or not os.path.exists(path):
        return object()
    status = path.stat()
    return path.resolve(), status.st_size, status.st_mtime_ns
