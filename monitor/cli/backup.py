"""`evalmon backup` and `evalmon restore`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_DATA, DEFAULT_URL, CaFile, DataDirectory, TokenFile, Url

Archive = Annotated[Path, typer.Argument(metavar="FILE", help="The backup, a tar file.")]


def backup(
    file: Archive, url: Url = DEFAULT_URL, token_file: TokenFile = None, ca_file: CaFile = None
) -> None:
    """Save a running monitor's state to a file."""
    from monitor.client.backup import BackupClient
    from monitor.config.types import Secret

    token = Secret(file=str(token_file)).reveal().splitlines()[0] if token_file else None
    with closing(BackupClient(url, token=token, tls=ca_file)) as client:
        print(f"Wrote {client.download(file):,} bytes to {file}.")


def restore(file: Archive, data: DataDirectory = DEFAULT_DATA) -> None:
    """Unpack a backup into a data directory that is empty."""
    from monitor.storage import directory

    directory.restore(file, data)
    print(f"Restored {file} to {data}.")
