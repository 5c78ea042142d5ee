"""`evalmon retire`, `evalmon retract` and `evalmon forget`."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from monitor.interfaces.cli.options import DEFAULT_URL, CaFile, DryRun, Url, option, read_token
from monitor.interfaces.cli.read_options import ReadOptions

_TIMEOUT = 3600.0  # `forget` answers once the database's files have been rewritten
ModelOption = Annotated[
    str | None, option("NAME", "The model, if the monitor has several.", "--model")
]
AdminTokenFile = Annotated[
    Path | None,
    option(
        "FILE", "The admin token. Or set EVALMON_ADMIN_TOKEN.", "--token-file", "--admin-token-file"
    ),
]


def retire(
    version: Annotated[str, option("V", "The version.", "--version")],
    model: ModelOption = None,
    url: Url = DEFAULT_URL,
    token_file: AdminTokenFile = None,
    ca_file: CaFile = None,
    dry_run: DryRun = False,
) -> None:
    """Take a version out of a running monitor's scrape, and resolve its alerts."""
    _post(url, token_file, ca_file, model, "retire", {"version": version, "dry_run": dry_run})


def retract(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="Ids, one a line, or a file of events. - is stdin."),
    ],
    model: ModelOption = None,
    field: Annotated[list[str] | None, option("id=COLUMN", "The column that has the ids.")] = None,
    encoding: Annotated[str, option("NAME", "The encoding of a text file (utf-8).")] = "utf-8",
    url: Url = DEFAULT_URL,
    token_file: AdminTokenFile = None,
    ca_file: CaFile = None,
    dry_run: DryRun = False,
) -> None:
    """Take ids out of a running monitor's counts, as if they had never been sent."""
    from monitor.formats.ids import read_ids

    options = ReadOptions(field, encoding=encoding)
    ids = read_ids(file, options.fields, options.layout)
    _post(url, token_file, ca_file, model, "retract", {"ids": ids, "dry_run": dry_run})


def forget(
    version: Annotated[str | None, option("V", "Forget this version.", "--version")] = None,
    segment: Annotated[str | None, option("S", "Forget a --value of this segment.")] = None,
    value: Annotated[str | None, option("X", "The segment's value.")] = None,
    every_value: Annotated[
        bool, typer.Option("--every-value", help="In place of --value: all the segment's values.")
    ] = False,
    class_: Annotated[str | None, option("C", "Forget this class.", "--class")] = None,
    all_: Annotated[bool, typer.Option("--all", help="Forget all that the model has.")] = False,
    model: ModelOption = None,
    url: Url = DEFAULT_URL,
    token_file: AdminTokenFile = None,
    ca_file: CaFile = None,
    dry_run: DryRun = False,
) -> None:
    """Delete counts and their text from a running monitor. This cannot be undone."""
    body = {"version": version, "segment": segment, "value": value, "every_value": every_value}
    rest = {"class": class_, "all": all_, "dry_run": dry_run}
    _post(url, token_file, ca_file, model, "forget", body | rest)


def _post(
    url: str,
    token_file: Path | None,
    ca_file: Path | None,
    model: str | None,
    action: str,
    body: dict[str, Any],
) -> None:
    from monitor.interfaces.client.transport import Transport

    token = read_token(token_file) or os.environ.get("EVALMON_ADMIN_TOKEN")
    with closing(Transport(url, token=token, tls=ca_file, timeout=_TIMEOUT)) as transport:
        # Listing the models takes the read token, so `-` asks for the only one.
        path = f"models/{quote(model or '-', safe='')}/{action}"
        print(transport.post(path, "summary", body)["summary"])
