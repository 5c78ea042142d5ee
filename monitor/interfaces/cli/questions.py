"""What `explain` and `compare` share: they read files or ask a monitor, and print one answer."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from monitor.core.errors import InputError, one_of
from monitor.interfaces.cli import inputs
from monitor.interfaces.cli.file_options import FileOptions
from monitor.interfaces.cli.options import CaFile, option, read_token
from monitor.interfaces.cli.output import Format, FormatOption, print_html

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


@dataclass(frozen=True)
class QuestionOptions(FileOptions):
    """The options of a question that is put either to files or to a running monitor."""

    format: FormatOption = Format.text
    url: Annotated[
        str | None, option("URL", "Ask this running monitor, in place of reading files.", "--url")
    ] = None
    token_file: Annotated[
        Path | None, option("FILE", "The read token. Or set EVALMON_READ_TOKEN.", "--token-file")
    ] = None
    ca_file: CaFile = None

    def require_one_source(self, files: Sequence[Path] | None) -> None:
        """Require either files or `--url`. With `--url`, refuse the options for reading files."""
        if bool(files) == (self.url is not None):
            raise InputError("give either files, or the --url of a running monitor")
        defaults = asdict(FileOptions(model=self.model, version=self.version))
        for name, default in defaults.items():
            if self.url is not None and getattr(self, name) != default:
                flag = "--set" if name == "constant" else f"--{name.replace('_', '-')}"
                raise InputError(f"{flag} is for files: with --url, the monitor's config applies")

    def ask(self, url: str, route: str, query: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
        """Get one of a model's routes. Returns its JSON, and a title that says where it is from."""
        from monitor.interfaces.client.transport import Transport

        token = read_token(self.token_file) or os.environ.get("EVALMON_READ_TOKEN")
        with closing(Transport(url, token=token, tls=self.ca_file, timeout=120)) as transport:
            if (model := self.model) is None:
                names = [entry["name"] for entry in transport.get("models", "models")["models"]]
                model = one_of(None, names, "model with --model")
            given = {name: value for name, value in query.items() if value is not None}
            result = transport.get(f"models/{quote(model, safe='')}/{route}", "summary", given)
            return result, f"{model} at {transport.address}"

    def show(
        self, result: Mapping[str, Any], answer: "Answer", title: str, printed: Sequence[str]
    ) -> None:
        """Print an answer. `printed` has the warnings that reading the files has already given."""
        warnings = [warning["message"] for warning in result.get("warnings", ())]
        for warning in warnings:
            inputs.warn(warning)
        if self.format == Format.json:
            print(json.dumps(result))
        elif self.format == Format.html:
            print_html(answer.html(title, dict.fromkeys([*printed, *warnings])))
        else:
            print(answer.text())
