"""Who owns the files of a data directory, and who may read them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def keep_new_files_private() -> None:
    """Deny other users access to the files that this process creates, since the data holds ids."""
    os.umask(os.umask(0o077) | 0o007)


@contextmanager
def keeping_owner(path: Path) -> Iterator[None]:
    """After root has written to a folder, give its files back to the folder's owner.

    A new folder goes to the owner of its parent. The owner is read from the folder because, under
    systemd's `DynamicUser`, there is no user name to give.
    """
    path = path.resolve()
    existing = next(folder for folder in (path, *path.parents) if folder.exists())
    owner = existing.stat()
    try:
        yield
    finally:
        if os.geteuid() == 0 and owner.st_uid != 0 and path.is_dir():
            created = [folder for folder in (path, *path.parents) if existing in folder.parents]
            for entry in (*created, *path.rglob("*")):
                os.chown(entry, owner.st_uid, owner.st_gid, follow_symlinks=False)
