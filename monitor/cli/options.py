"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_LISTEN = "127.0.0.1:8750"
DEFAULT_URL = f"http://{DEFAULT_LISTEN}"
DEFAULT_DATA = Path("evalmon-data")

ConfigFile = Annotated[Path, typer.Option("--config", metavar="FILE", help="The YAML config.")]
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
