"""`evalmon backup`, `evalmon restore` and `evalmon repair`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from monitor.core.storage.owner import keep_new_files_private
from monitor.interfaces.cli.admin_options import AdminOptions
from monitor.interfaces.cli.options import DEFAULT_DATA, DataDirectory, DryRun
from monitor.interfaces.cli.read_options import expands_options

Archive = Annotated[Path, typer.Argument(metavar="FILE", help="The backup, a tar file.")]


@expands_options
def backup(file: Archive, options: AdminOptions) -> None:
    """Save a running monitor's state to a file, and verify it."""
    from monitor.core.storage.backups import verify

    with closing(options.connect()) as transport:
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
