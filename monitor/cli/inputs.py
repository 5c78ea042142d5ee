"""What the commands that read files share: options, progress, and the word on rejected rows."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.errors import InputError, quoted, suggestion

if TYPE_CHECKING:
    from monitor.config.schema import Config
    from monitor.formats.checks import Rejections
    from monitor.formats.files import Chunk

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="CSV, TSV, JSON, JSON Lines or Parquet, gzipped or not. - is standard input.",
    ),
]
Encoding = Annotated[
    str, typer.Option("--encoding", metavar="NAME", help="The encoding of text files.")
]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--field", metavar="FIELD=COLUMN", help="Read a field from your column: actual=is_fraud."
    ),
]
TimestampFormat = Annotated[
    str | None,
    typer.Option(
        "--timestamp-format", metavar="PATTERN", help="A strptime pattern, such as %d/%m/%Y."
    ),
]
Model = Annotated[
    str | None, typer.Option("--model", metavar="NAME", help="The model of rows that name none.")
]

_QUIET_SECONDS = 1.0
_LOG_EVERY_SECONDS = 5.0


def parse_fields(pairs: Iterable[str] | None) -> dict[str, str]:
    """The `--field` options, from evalmon's names to the user's."""
    fields: dict[str, str] = {}
    for pair in pairs or ():
        field, _, column = (part.strip() for part in pair.partition("="))
        if not field or not column:
            raise InputError(f"--field {quoted(pair)}: write FIELD=COLUMN, as in actual=is_fraud")
        if fields.setdefault(field, column) != column:
            raise InputError(f"--field gives {quoted(field)} two columns: remove one")
    return fields


def with_options(
    config: "Config", fields: dict[str, str], timestamp_format: str | None, model: str | None = None
) -> "Config":
    """A config with `--field` and `--timestamp-format` in every model. It checks `--model`."""
    from monitor.config.models import ModelConfig
    from monitor.config.overrides import amend

    if model is not None and model not in config.models:
        raise InputError(f"there is no model {quoted(model)}: {suggestion(model, config.models)}")

    def amended(own: ModelConfig) -> ModelConfig:
        return amend(own, fields=own.fields | fields, timestamp_format=timestamp_format)

    return config.model_copy(update={"models": {n: amended(m) for n, m in config.models.items()}})


def read(
    paths: Iterable[Path], config: "Config", encoding: str, fields: dict[str, str]
) -> Iterator["Chunk"]:
    """The files' chunks, with progress shown. A missing column is an `InputError`."""
    from monitor.formats import checks, files

    names: dict[str, None] = {}
    for chunk in with_progress(files.read(paths, config, encoding)):
        if chunk.first_row == 1:
            checks.require_events(chunk, config)
        names |= dict.fromkeys(chunk.table.names if fields else ())
        yield chunk
    checks.require_mapped(names, fields)


def with_progress(chunks: Iterable["Chunk"], verb: str = "reading") -> Iterator["Chunk"]:
    """Pass chunks on. Long work shows as a bar on a terminal, and as lines in a log."""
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
    """Say something on standard error."""
    print(f"warning: {message}", file=sys.stderr)


def conclude(rejections: "Rejections") -> None:
    """Say which rows were left out and why. If no row was usable, that is an `InputError`."""
    if not rejections.rows:
        raise InputError("there are no rows")
    if rejections.total == rejections.rows:
        raise InputError(f"no row is usable: {rejections.summary()}")
    if rejections.total:
        warn(rejections.summary())
