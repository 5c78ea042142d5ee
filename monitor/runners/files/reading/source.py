"""Where the rows of a report come from, and what has been said about them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from monitor.config.schema import Config
from monitor.core.errors import InputError
from monitor.events.table import Table
from monitor.formats import checks, files, folders
from monitor.formats.files import Chunk
from monitor.formats.options import FileLayout
from monitor.runners.files.reading.provenance import Provenance

FileReader = Callable[[Config], Iterator[Chunk]]
"""Reads one file from its start."""
Progress = Callable[[Iterable[Chunk], str], Iterable[Chunk]]
"""Passes chunks on while it shows how far a reading is. The text says what the reading is for."""


@dataclass
class Source:
    """Rows that can be read any number of times, such as those of some files."""

    name: str
    """What messages and headings call the rows."""
    readers: list[FileReader]
    on_warning: Callable[[str], None]
    progress: Progress
    warnings: list[str] = field(default_factory=list)
    """Every warning so far, for a saved page to repeat."""
    provenance: Provenance = field(default_factory=Provenance)
    is_recognised: bool = False
    """Whether its columns have been recognised already."""

    def chunks(self, config: Config, purpose: str) -> Iterable[Chunk]:
        """Read all the rows. A file that holds no events is an `InputError`."""
        return self.progress(files.prefetched(self._checked_chunks(config)), purpose)

    def _checked_chunks(self, config: Config) -> Iterator[Chunk]:
        for read in self.readers:
            for chunk in read(config):
                if chunk.first_row == 1:
                    checks.require_events(chunk, config)
                yield chunk

    def first_tables(self, config: Config) -> list[Table]:
        """The first rows of each file that has any."""
        first_chunks = (next(read(config), None) for read in self.readers)
        return [chunk.table for chunk in first_chunks if chunk]

    def warn(self, message: str) -> None:
        """Give a warning about the rows."""
        self.warnings.append(message)
        self.on_warning(message)


@contextmanager
def open_files(
    paths: Sequence[Path], layout: FileLayout, on_warning: Callable[[str], None], progress: Progress
) -> Iterator[Source]:
    """The source for some files and folders. A pipe is copied, so that it can be read again."""
    source = Source(", ".join(map(files.name_of, paths)), [], on_warning, progress)
    with ExitStack() as stack:
        for path in folders.data_files(list(paths), source.warn):
            copy = stack.enter_context(files.rereadable(path))
            source.readers.append(partial(files.read_one, copy, files.name_of(path), layout=layout))
        yield source


def report_rejections(rejections: checks.Rejections, warn: Callable[[str], None]) -> None:
    """Say which rows were left out and why. If no row was usable, raise `InputError`."""
    if not rejections.rows:
        raise InputError("there are no rows")
    if rejections.total == rejections.rows:
        raise InputError(f"no row is usable: {rejections.summary()}")
    if rejections.total:
        warn(rejections.summary())
