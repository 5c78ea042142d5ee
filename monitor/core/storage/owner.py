"""Who owns the files of a data directory, and who may read them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def keep_new_files_private() -> None:
    """Close all that this process writes from now on to other users, since the data holds ids."""
    os.umask(os.umask(0o077) | 0o007)


@contextmanager
def keeping_owner(path: Path) -> Iterator[None]:
    """Afterwards, give a folder's files to its owner or, if it is new, to its parent's owner.

    Under systemd's `DynamicUser` there is no user to name, and only the folder tells who it is.
    """
    path = path.resolve()
    existing = next(folder for folder in (path, *path.parents) if folder.exists())
    owner = existing.stat()
    try:
        yield
    finally:
        if os.geteuid() == 0 and owner.st_uid != 0 and path.is_dir():
            created = [folder for folder in (path, *path.parents) if existing in folder.parents]
            for each in (*created, *path.rglob("*")):
                os.chown(each, owner.st_uid, owner.st_gid, follow_symlinks=False)
