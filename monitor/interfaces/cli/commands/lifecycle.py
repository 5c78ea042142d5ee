"""`evalmon retire`, `evalmon accept`, `evalmon retract` and `evalmon forget`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from monitor.interfaces.analysis.flags import Flag, pairs
from monitor.interfaces.cli.admin_options import LifecycleOptions
from monitor.interfaces.cli.options import option
from monitor.interfaces.cli.read_options import ReadOptions, expands_options

_TIMEOUT_SECONDS = 3600.0  # `forget` answers only once the database's files have been rewritten


@expands_options
def retire(
    version: Annotated[str, option("V", "The version.", "--version")], options: LifecycleOptions
) -> None:
    """Take a version out of a running monitor's scrape, and resolve its alerts."""
    _post(options, "retire", {"version": version})


@expands_options
def accept(
    alert: Annotated[str, option("NAME", "A rule that has `falls_below: baseline`.", "--alert")],
    options: LifecycleOptions,
    version: Annotated[str | None, option("V", "Only in this version.", "--version")] = None,
    value: Annotated[str | None, option("X", "Only in this value of the rule's segment.")] = None,
    class_: Annotated[str | None, option("C", "Only for this class.", "--class")] = None,
) -> None:
    """Make the present level a rule's new normal, and resolve its alert."""
    _post(options, "accept", {"alert": alert, "version": version, "value": value, "class": class_})


@expands_options
def retract(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="Ids, one a line, or a file of events. - is stdin."),
    ],
    field: Annotated[list[str] | None, option("id=COLUMN", "The column that has the ids.")] = None,
    encoding: Annotated[str, option("NAME", "The encoding of a text file (utf-8).")] = "utf-8",
    *,
    options: LifecycleOptions,
) -> None:
    """Take ids out of a running monitor's counts, as if they had never been sent."""
    from monitor.formats.ids import read_ids

    fields = pairs(Flag("--field", "FIELD=COLUMN", "", "id=request_id"), field or [])
    reading = ReadOptions(fields=fields, encoding=encoding)
    _post(options, "retract", {"ids": read_ids(file, reading.fields, reading.layout)})


@expands_options
def forget(
    version: Annotated[str | None, option("V", "Forget this version.", "--version")] = None,
    segment: Annotated[str | None, option("S", "Forget a --value of this segment.")] = None,
    value: Annotated[str | None, option("X", "The segment's value.")] = None,
    every_value: Annotated[
        bool, typer.Option("--every-value", help="In place of --value: all the segment's values.")
    ] = False,
    class_: Annotated[str | None, option("C", "Forget this class.", "--class")] = None,
    all_: Annotated[bool, typer.Option("--all", help="Forget all that the model has.")] = False,
    *,
    options: LifecycleOptions,
) -> None:
    """Delete counts and their text from a running monitor. This cannot be undone."""
    target = {
        "version": version,
        "segment": segment,
        "value": value,
        "every_value": every_value,
        "class": class_,
        "all": all_,
    }
    _post(options, "forget", target)


def _post(options: LifecycleOptions, action: str, body: dict[str, Any]) -> None:
    """Ask the monitor to carry out an action, and print its summary."""
    # `-` stands for the monitor's only model. Looking up its name would need the read token.
    path = f"models/{quote(options.model or '-', safe='')}/{action}"
    with closing(options.connect(timeout=_TIMEOUT_SECONDS)) as transport:
        answer = transport.post(path, "summary", body | {"dry_run": options.dry_run})
    print(answer["summary"])
