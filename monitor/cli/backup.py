"""`evalmon backup` and `evalmon restore`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_DATA, DEFAULT_URL, CaFile, DataDirectory, TokenFile, Url
from monitor.cli.send import read_token

Archive = Annotated[Path, typer.Argument(metavar="FILE", help="The backup, a tar file.")]


def backup(
    file: Archive, url: Url = DEFAULT_URL, token_file: TokenFile = None, ca_file: CaFile = None
) -> None:
    """Save a running monitor's state to a file."""
    from monitor.client.transport import Transport

    with closing(Transport(url, token=read_token(token_file), tls=ca_file)) as transport:
        print(f"Wrote {transport.download_backup(file):,} bytes to {file}.")


def restore(file: Archive, data: DataDirectory = DEFAULT_DATA) -> None:
    """Unpack a backup into a data directory that is empty."""
    from monitor.storage import directory

    directory.restore(file, data)
    print(f"Restored {file} to {data}.")
