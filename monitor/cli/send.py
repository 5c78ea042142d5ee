"""`evalmon send`."""

import time
from contextlib import closing
from functools import partial
from typing import Annotated

import typer

from monitor.cli import inputs
from monitor.cli.options import DEFAULT_URL, CaFile, TokenFile, Url, read_token
from monitor.cli.read_options import ReadOptions, takes_file_options
from monitor.errors import EvalmonError, InputError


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
) -> None:
    """Send files of events to a running monitor."""
    from monitor.client.sender import FileSender
    from monitor.client.transport import Transport
    from monitor.config.overrides import amend, bare_model
    from monitor.config.schema import Config
    from monitor.events.classes import case_clashes
    from monitor.formats import checks
    from monitor.formats.files import is_pipe, read

    files, fields, layout = inputs.data_files(files), options.fields, options.layout
    # The monitor has the real config. This one says only what the options do.
    own = amend(bare_model(), **options.model_keys()).model_copy(update={"fields": fields})
    config = Config(models={"any": own})
    # Each file's start is checked before anything is sent, so that a slip costs nothing.
    starts = [next(read([path], config, layout), None) for path in files if not is_pipe(path)]
    if len(starts) == len(files):
        checks.require_mapped(
            (n for s in starts if s for n in checks.column_names(s.table, config)), fields
        )
    with closing(
        Transport(url, model, read_token(token_file), ca_file, backfill=backfill)
    ) as transport:
        sender = FileSender(transport, partial(_wait, retry_for), own)
        try:
            for chunk in inputs.with_progress(read(files, config, layout), "sending"):
                if len(files) == 1 and not starts and chunk.first_row == 1:
                    checks.require_mapped(checks.column_names(chunk.table, config), fields)
                sender.send(chunk)
        except EvalmonError as error:
            raise InputError(f"{error}\n{sender.progress()}") from None
    inputs.conclude(sender.rejections)
    for warning in case_clashes(sender.classes):
        inputs.warn(f"if the monitor learns its classes, {warning}")
    if sender.repeated:
        inputs.warn(
            f"{sender.repeated:,} of the accepted rows were counted by an earlier run, and not "
            "again. To retry rows that it rejected, send them in a file of their own"
        )
    ignored = f", ignored {sender.ignored:,}" if sender.ignored else ""
    print(f"accepted {sender.accepted:,}, rejected {sender.rejections.total:,}{ignored}")


def _wait(retry_for: float, seconds: float, problem: str, elapsed: float) -> bool:
    """Sleep between attempts at one batch, until `retry_for` seconds after its first failure."""
    if not elapsed:
        inputs.warn(f"{problem}: retrying for up to {retry_for:g}s")
    time.sleep(max(0, min(seconds, retry_for - elapsed)))
    return elapsed < retry_for
