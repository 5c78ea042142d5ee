"""`evalmon send`."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.core.errors import EvalmonError, InputError
from monitor.interfaces.cli import inputs
from monitor.interfaces.cli.options import DEFAULT_URL, CaFile, TokenFile, Url, option, read_token
from monitor.interfaces.cli.read_options import ReadOptions, expands_options

if TYPE_CHECKING:
    from monitor.config.sections.models import ModelConfig
    from monitor.interfaces.client.sender import FileSender


@expands_options
def send(
    files: inputs.Files,
    options: ReadOptions,
    config: Annotated[
        list[Path] | None,
        option("FILE", "The monitor's config, which names the columns.", "--config"),
    ] = None,
    url: Url = DEFAULT_URL,
    model: inputs.ModelOption = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    retry_for: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to keep trying one batch.")
    ] = 30,
    backfill: Annotated[
        bool,
        typer.Option(
            "--backfill", help="Old events: they fill history and teach the rules, and page nobody."
        ),
    ] = False,
    again: Annotated[
        bool, typer.Option("--again", help="Count the rows even if the file was sent before.")
    ] = False,
) -> None:
    """Send files of events to a running monitor. A file that is sent twice counts once."""
    from monitor.config.load import load
    from monitor.config.schema import Config
    from monitor.formats import checks
    from monitor.formats.files import Chunk, is_pipe, read
    from monitor.interfaces.client.sender import FileSender
    from monitor.interfaces.client.transport import Transport

    files, fields = inputs.data_files(files), options.fields
    layout = replace(options.layout, for_sending=True)
    known = options.applied_to(load(config), model) if config else None
    model = model or (known.only_model if known else None)
    model_config = _changes_to_rows(options, known.settings_of(model) if known and model else None)
    reading = known or Config(models={"any": model_config})
    # The start of each file is checked before anything is sent, so that a mistake counts nothing.
    # A pipe can be read only once, so it is checked below, as it is sent.
    first_chunks = [
        next(read([path], reading, layout), None) for path in files if not is_pipe(path)
    ]
    if len(first_chunks) == len(files):
        tables = (chunk.table for chunk in first_chunks if chunk)
        columns = (name for table in tables for name in checks.column_names(table, reading))
        checks.require_mapped(columns, fields)

    def chunks(sender: FileSender) -> Iterator[Chunk]:
        for path in files:
            sender.begin(path)
            yield from read([path], reading, layout)

    with closing(
        Transport(url, model, read_token(token_file), ca_file, backfill=backfill)
    ) as transport:
        sender = FileSender(transport, partial(_wait, retry_for), model_config, again)
        try:
            for chunk in inputs.with_progress(chunks(sender), "sending"):
                if len(files) == 1 and not first_chunks and chunk.first_row == 1:
                    checks.require_mapped(checks.column_names(chunk.table, reading), fields)
                sender.send(chunk)
        except EvalmonError as error:
            raise InputError(f"{error}\n{sender.progress()}") from None
    for warning in sender.warnings:
        if not any(f"{{{name}: null}}" in warning for name, column in fields.items() if not column):
            inputs.warn("".join(filter(str.isprintable, warning)))
    _print_summary(sender)


def _changes_to_rows(options: ReadOptions, settings: "ModelConfig | None") -> "ModelConfig":
    """What is done to the rows before they are sent: all that the options say.

    The monitor applies its own config, so of `settings` only the columns' names and the forms of
    times and ranked lists are taken. It does no harm to apply those twice.
    """
    from monitor.config.overrides import amend, bare_model
    from monitor.events.schema import FIELDS

    keys, renamed = options.model_keys(), {}
    if settings:
        keys |= {"timestamp_format": settings.timestamp_format, "top_k": settings.top_k}
        renamed = {
            name: columns
            for name, columns in settings.columns_of_fields.items()
            if name in FIELDS and all(each and each.casefold() not in FIELDS for each in columns)
        }
    # Not validated, since a name may be that of a segment which only the monitor knows.
    fields = {**renamed, **options.fields}
    return amend(bare_model(), **keys).model_copy(update={"field_entries": fields})


def _print_summary(sender: "FileSender") -> None:
    """Say what became of the rows, and fail if some were rejected as counting nowhere."""
    from monitor.interfaces.client.sender import COUNTS_NOWHERE

    inputs.conclude(sender.rejections)
    summary = f"accepted {sender.accepted:,}, rejected {sender.rejections.total:,}"
    if sender.ignored:
        summary += f", ignored {sender.ignored:,}"
    if sender.repeated:
        summary += f", already counted {sender.repeated:,}"
        inputs.warn(
            f"{sender.repeated:,} rows were sent before, and were not counted again. "
            "If they are new events that look the same, pass --again"
        )
    if sender.repeated and sender.rejections.total:
        inputs.warn("to retry rows that were rejected then, send them in a file of their own")
    print(summary)
    if sender.rejections.by_code[COUNTS_NOWHERE]:
        raise InputError("some rows were rejected because they would count nowhere: see above")


def _wait(retry_for: float, seconds: float, problem: str, elapsed: float) -> bool:
    """Sleep before the next attempt at a batch, and say whether to make that attempt.

    `elapsed` is the time since the batch first failed. Attempts end when it reaches `retry_for`.
    """
    if not elapsed:
        inputs.warn(f"{problem}: retrying for up to {retry_for:g}s")
    time.sleep(max(0, min(seconds, retry_for - elapsed)))
    return elapsed < retry_for
