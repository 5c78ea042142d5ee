"""The entry point: the list of subcommands, and how errors reach the user."""

import gc
import io
import logging
import os
import sys
from typing import Annotated

import typer

from monitor.core.errors import EvalmonError
from monitor.core.version import VERSION
from monitor.interfaces.cli.commands import (
    backup,
    check,
    compare,
    demo,
    explain,
    generate,
    init,
    lifecycle,
    replay,
    report,
    review,
    send,
    serve,
    worker,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    init.init,
    serve.serve,
    check.check,
    report.report,
    explain.explain,
    compare.compare,
    review.review,
    send.send,
    replay.replay,
    worker.worker,
    lifecycle.accept,
    lifecycle.retire,
    lifecycle.retract,
    lifecycle.forget,
    backup.backup,
    backup.restore,
    backup.repair,
):
    app.command()(command)
app.add_typer(generate.app, name="generate")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"evalmon {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Streaming evaluation of classifiers in production."""


def main() -> None:
    """Run a command. Bad input or config is one message and exit status 2."""
    # Imports, and then each batch, make thousands of objects and few cycles. At Python's default
    # they would set off a collection several times a second.
    gc.set_threshold(50_000)
    # The matrices here are too small to gain from threads, and numpy's idle ones would use CPU.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("evalmon").setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="evalmon")
    except EvalmonError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # spares the exit a collection that takes a tenth of a second
