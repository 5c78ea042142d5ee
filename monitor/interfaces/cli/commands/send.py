"""`evalmon send`."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.core.errors import EvalmonError, InputError
from monitor.interfaces.cli import inputs
from monitor.interfaces.cli.options import DEFAULT_URL, CaFile, TokenFile, Url, read_token
from monitor.interfaces.cli.read_options import ReadOptions, takes_file_options

if TYPE_CHECKING:
    from monitor.interfaces.client.sender import FileSender


@takes_file_options
def send(
    files: inputs.Files,
    options: ReadOptions,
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
    from monitor.config.overrides import amend, bare_model
    from monitor.config.schema import Config
    from monitor.formats import checks
    from monitor.formats.files import Chunk, is_pipe, read
    from monitor.interfaces.client.sender import FileSender
    from monitor.interfaces.client.transport import Transport

    files, fields = inputs.data_files(files), options.fields
    layout = replace(options.layout, for_sending=True)
    # Only the monitor has the real config. This one holds just what the options say.
    model_config = amend(bare_model(), **options.model_keys()).model_copy(update={"fields": fields})
    config = Config(models={"any": model_config})
    # The start of each file is checked before anything is sent, so that a mistake counts nothing.
    # A pipe can be read only once, so it is checked below, as it is sent.
    first_chunks = [next(read([path], config, layout), None) for path in files if not is_pipe(path)]
    if len(first_chunks) == len(files):
        tables = (chunk.table for chunk in first_chunks if chunk)
        columns = (name for table in tables for name in checks.column_names(table, config))
        checks.require_mapped(columns, fields)

    def chunks(sender: FileSender) -> Iterator[Chunk]:
        for path in files:
            sender.begin(path)
            yield from read([path], config, layout)

    with closing(
        Transport(url, model, read_token(token_file), ca_file, backfill=backfill)
    ) as transport:
        sender = FileSender(transport, partial(_wait, retry_for), model_config, again)
        try:
            for chunk in inputs.with_progress(chunks(sender), "sending"):
                if len(files) == 1 and not first_chunks and chunk.first_row == 1:
                    checks.require_mapped(checks.column_names(chunk.table, config), fields)
                sender.send(chunk)
        except EvalmonError as error:
            raise InputError(f"{error}\n{sender.progress()}") from None
    _print_summary(sender)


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
