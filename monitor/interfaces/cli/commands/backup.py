"""`evalmon backup`, `evalmon restore` and `evalmon repair`."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from monitor.core.storage.owner import keep_new_files_private
from monitor.interfaces.cli.options import (
    DEFAULT_DATA,
    DEFAULT_URL,
    CaFile,
    DataDirectory,
    DryRun,
    Url,
    option,
    read_token,
)

Archive = Annotated[Path, typer.Argument(metavar="FILE", help="The backup, a tar file.")]
AdminTokenFile = Annotated[
    Path | None, option("FILE", "The admin token. Or set EVALMON_ADMIN_TOKEN.", "--token-file")
]


def backup(
    file: Archive, url: Url = DEFAULT_URL, token_file: AdminTokenFile = None, ca_file: CaFile = None
) -> None:
    """Save a running monitor's state to a file, and verify it."""
    from monitor.core.storage.backups import verify
    from monitor.interfaces.client.transport import Transport

    token = read_token(token_file) or os.environ.get("EVALMON_ADMIN_TOKEN")
    with closing(Transport(url, token=token, tls=ca_file)) as transport:
        size = transport.download_backup(file, verify)
    print(f"Wrote {size:,} bytes to {file}, and verified them.")


def restore(file: Archive, data: DataDirectory = DEFAULT_DATA) -> None:
    """Unpack a backup into a data directory that is empty, and verify it."""
    from monitor.core.storage import backups

    keep_new_files_private()
    backups.restore(file, data)
    print(f"Restored {file} to {data}.")


def repair(data: DataDirectory = DEFAULT_DATA, dry_run: DryRun = False) -> None:
    """Check a stopped monitor's data. If it is corrupt, keep what is sound and say what is not."""
    from monitor.engine import repair

    keep_new_files_private()
    repair.repair(data, print, dry_run)
