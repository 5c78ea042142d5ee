"""What the commands that read files share: options, progress, and reports of rejected rows."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.interfaces.cli.read_options import ReadOptions

if TYPE_CHECKING:
    from monitor.config.schema import Config
    from monitor.formats.checks import Rejections
    from monitor.formats.files import Chunk

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="CSV, JSON, JSON Lines, Parquet, .xlsx, or a folder of them. - is standard input.",
    ),
]
ModelOption = Annotated[
    str | None, typer.Option("--model", metavar="NAME", help="The model of rows that name none.")
]

_QUIET_SECONDS = 1.0
_LOG_EVERY_SECONDS = 5.0


def data_files(paths: list[Path], said: list[str] | None = None) -> list[Path]:
    """The paths, with each folder replaced by its data files. Warnings are added to `said`."""
    from monitor.formats import folders

    return folders.data_files(paths, lambda message: warn(message, said))


def read(paths: Iterable[Path], config: "Config", options: ReadOptions) -> Iterator["Chunk"]:
    """The files' chunks, with progress shown. A missing column is an `InputError`."""
    from monitor.formats import checks, files

    names: dict[str, None] = {}
    for chunk in with_progress(files.read(paths, config, options.layout)):
        if chunk.first_row == 1:
            checks.require_events(chunk, config)
        names |= checks.column_names(chunk.table, config) if options.fields else {}
        yield chunk
    checks.require_mapped(names, options.fields)


def with_progress(chunks: Iterable["Chunk"], verb: str = "reading") -> Iterator["Chunk"]:
    """Pass chunks on. If that takes long, show progress: a bar on a terminal, or else lines."""
    due, bar = time.monotonic() + _QUIET_SECONDS, None
    with ExitStack() as stack:
        for chunk in chunks:
            yield chunk
            if time.monotonic() < due:
                continue
            done = f"{verb} {chunk.file}: {chunk.first_row - 1 + len(chunk.table):,} rows"
            if sys.stderr.isatty():
                bar = bar or stack.enter_context(_bar())
                total = None if chunk.fraction is None else 1
                bar.update(bar.task_ids[0], description=done, total=total, completed=chunk.fraction)
            else:
                share = "" if chunk.fraction is None else f" ({chunk.fraction:.0%})"
                print(done + share, file=sys.stderr)
                due = time.monotonic() + _LOG_EVERY_SECONDS


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("", total=None)
    return bar


def warn(message: str, said: list[str] | None = None) -> None:
    """Print a warning on standard error, and add it to `said` for a saved page to repeat."""
    print(f"warning: {message}", file=sys.stderr)
    if said is not None:
        said.append(message)


def conclude(rejections: "Rejections") -> None:
    """Say which rows were left out and why. If no row was usable, that is an `InputError`."""
    from monitor.runners.files.reading.source import report_rejections

    report_rejections(rejections, warn)
