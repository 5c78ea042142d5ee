"""What `explain` and `compare` share: they read files or ask a monitor, and print one answer."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from monitor.core.errors import InputError, one_of
from monitor.interfaces.cli import inputs
from monitor.interfaces.cli.file_options import FileOptions
from monitor.interfaces.cli.options import option, read_token
from monitor.interfaces.cli.output import Format, print_html

if TYPE_CHECKING:
    from monitor.output.text.answer import Answer

OptionalFiles = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[FILE]...", help="As for report.", show_default=False),
]
MetricOption = Annotated[str, option("NAME", "Such as precision, roc_auc or macro_f1 (recall).")]
ClassOption = Annotated[
    str | None, option("CLASS", "The metric's class. By default, the positive one.", "--class")
]
MonitorUrl = Annotated[
    str | None, option("URL", "Ask this running monitor, in place of reading files.", "--url")
]
ReadTokenFile = Annotated[
    Path | None, option("FILE", "The read token. Or set EVALMON_READ_TOKEN.", "--token-file")
]


def require_one_source(files: Sequence[Path] | None, url: str | None, options: FileOptions) -> None:
    """Refuse files together with `--url`, and options that it would pass over."""
    if bool(files) == (url is not None):
        raise InputError("give either files, or the --url of a running monitor")
    defaults = asdict(FileOptions(model=options.model, version=options.version))
    for name, value in asdict(options).items():
        if url is not None and value != defaults[name]:
            flag = "--set" if name == "constant" else f"--{name.replace('_', '-')}"
            raise InputError(f"{flag} is for files: with --url, the monitor's config applies")


def ask(
    url: str,
    token_file: Path | None,
    ca_file: Path | None,
    model: str | None,
    route: str,
    query: Mapping[str, Any],
) -> tuple[dict[str, Any], str]:
    """The answer of one of a model's routes, and words for where it came from."""
    from monitor.interfaces.client.transport import Transport

    token = read_token(token_file) or os.environ.get("EVALMON_READ_TOKEN")
    with closing(Transport(url, token=token, tls=ca_file, timeout=120)) as transport:
        if model is None:
            names = [own["name"] for own in transport.get("models", "models")["models"]]
            model = one_of(None, names, "model with --model")
        given = {name: value for name, value in query.items() if value is not None}
        found = transport.get(f"models/{quote(model, safe='')}/{route}", "summary", given)
        return found, f"{model} at {transport.address}"


def show(
    found: Mapping[str, Any], answer: "Answer", format: Format, source: str, said: Sequence[str]
) -> None:
    """Print an answer. `said` has the warnings that reading the files has already printed."""
    warnings = [own["message"] for own in found.get("warnings", ())]
    for warning in warnings:
        inputs.warn(warning)
    if format == Format.json:
        print(json.dumps(found))
    elif format == Format.html:
        print_html(answer.html(source, dict.fromkeys([*said, *warnings])))
    else:
        print(answer.text())
