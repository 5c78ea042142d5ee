"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

DEFAULT_LISTEN = "127.0.0.1:8750"
DEFAULT_URL = f"http://{DEFAULT_LISTEN}"
DEFAULT_DATA = Path("evalmon-data")

ConfigFile = Annotated[
    list[Path],
    typer.Option("--config", metavar="FILE", help="The YAML config, or a folder. Several merge."),
]
DataDirectory = Annotated[Path, typer.Option("--data", metavar="DIR", help="Where state is kept.")]
Url = Annotated[str, typer.Option("--url", metavar="URL", help="The running monitor.")]
TokenFile = Annotated[
    Path | None,
    typer.Option(
        "--token-file", metavar="FILE", help="The write token. Or set EVALMON_WRITE_TOKEN."
    ),
]
CaFile = Annotated[
    Path | None, typer.Option("--ca-file", metavar="FILE", help="Trust this CA for HTTPS.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")
]


def option(metavar: str, text: str, *names: str) -> Any:
    """An option that does not print its default, since its help text says what that is."""
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def read_token(file: Path | None) -> str | None:
    """The first token in a `--token-file`, which may be one of the service's own token files."""
    from monitor.config.types import Secret

    lines = map(str.split, Secret(file=str(file)).reveal().splitlines()) if file else ()
    return next((words[0] for words in lines if words and not words[0].startswith("#")), None)
