"""What the commands that read files share: options, progress, and reports of rejected rows."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.interfaces.cli.read_options import ReadOptions

if TYPE_CHECKING:
    from monitor.formats.checks import Rejections
    from monitor.formats.files import Chunk
    from monitor.runners.files.reading.source import Source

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


def data_files(paths: list[Path]) -> list[Path]:
    """The paths, with each folder replaced by its data files."""
    from monitor.formats import folders

    return folders.data_files(paths, warn)


def open_source(paths: list[Path], options: ReadOptions) -> AbstractContextManager["Source"]:
    """The rows of some files, with warnings and progress on standard error."""
    from monitor.runners.files.reading.source import open_files

    return open_files(paths, options.layout, warn, with_progress)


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


def warn(message: str) -> None:
    """Print a warning on standard error."""
    print(f"warning: {message}", file=sys.stderr)


def conclude(rejections: "Rejections") -> None:
    """Say which rows were left out and why. If no row was usable, that is an `InputError`."""
    from monitor.runners.files.reading.source import report_rejections

    report_rejections(rejections, warn)
