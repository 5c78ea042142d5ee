"""What `explain` and `compare` share: they read files or ask a monitor, and print one answer."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from monitor.core.errors import InputError, one_of
from monitor.interfaces.analysis.flags import options_of
from monitor.interfaces.analysis.options import FileOptions
from monitor.interfaces.cli import inputs
from monitor.interfaces.cli.options import CaFile, option, read_token
from monitor.interfaces.cli.output import Format, FormatOption, print_result

if TYPE_CHECKING:
    from monitor.interfaces.analysis.results import AnswerResult
    from monitor.output.page.standalone import Heading

OptionalFiles = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[FILE]...", help="As for report.", show_default=False),
]


@dataclass(frozen=True)
class Asking:
    """Whether a question is put to files or to a running monitor, and how its answer is printed."""

    format: FormatOption = Format.text
    url: Annotated[
        str | None, option("URL", "Ask this running monitor, in place of reading files.", "--url")
    ] = None
    token_file: Annotated[
        Path | None, option("FILE", "The read token. Or set EVALMON_READ_TOKEN.", "--token-file")
    ] = None
    ca_file: CaFile = None

    def require_one_source(self, files: Sequence[Path] | None, options: FileOptions) -> None:
        """Require either files or `--url`. With `--url`, refuse the options for reading files."""
        if bool(files) == (self.url is not None):
            raise InputError("give either files, or the --url of a running monitor")
        for keyword, _, flag, default in options_of(FileOptions) if self.url is not None else ():
            if keyword not in ("model", "version") and getattr(options, keyword) != default:
                raise InputError(
                    f"{flag.name} is for files: with --url, the monitor's config applies"
                )

    def ask(
        self, url: str, model: str | None, route: str, query: Mapping[str, Any]
    ) -> tuple[dict[str, Any], "Heading"]:
        """Get one of a model's routes. Returns its JSON, and a heading that says whose it is."""
        from monitor.interfaces.client.transport import Transport
        from monitor.output.page.standalone import Heading

        token = read_token(self.token_file) or os.environ.get("EVALMON_READ_TOKEN")
        with closing(Transport(url, token=token, tls=self.ca_file, timeout=120)) as transport:
            if model is None:
                names = [entry["name"] for entry in transport.get("models", "models")["models"]]
                model = one_of(None, names, "model with --model")
            given = {name: value for name, value in query.items() if value is not None}
            result = transport.get(f"models/{quote(model, safe='')}/{route}", "summary", given)
            return result, Heading("", f"{model} at {transport.address}")

    def show(self, result: "AnswerResult") -> None:
        """Print an answer, and the warnings about its figures."""
        found = result.to_dict()
        for warning in found.get("warnings", ()):
            inputs.warn(warning["message"])
        print_result(result, self.format)
