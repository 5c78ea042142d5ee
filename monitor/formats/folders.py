"""A folder's data files, and the columns that `key=value` folder names stand for."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from monitor.core.errors import InputError, listed

_DATA = re.compile(
    r"(.*\.(csv|tsv|json|jsonl|ndjson|parquet|parq|pq|xlsx)|part-[\w-]+|\d+_\d+)(\.gz)?", re.I
)
# Markers, checksums, unfinished work and Excel's lock files.
_NOT_DATA = ("_", ".", "~$")
# What marks a folder as a table format that keeps deleted rows and old versions among its files.
_VERSIONED = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_NULL = "__HIVE_DEFAULT_PARTITION__"


def data_files(paths: Iterable[Path], warn: Callable[[str], None]) -> list[Path]:
    """The paths, with each folder replaced by the data files under it, in order of name."""
    files = []
    for path in paths:
        if not os.path.isdir(path):
            files.append(path)
            continue
        found = list(_files_under(path, {path.resolve()}))
        if skipped := [str(file) for file in found if not _DATA.fullmatch(file.name)]:
            warn(f"not read, because the name is not that of a data file: {listed(skipped)}")
        if len(skipped) == len(found):
            raise InputError(f"{path}: the folder has no CSV, JSON, Parquet or .xlsx files")
        files += [file for file in found if _DATA.fullmatch(file.name)]
    return files


def _files_under(folder: Path, seen: set[Path]) -> Iterator[Path]:
    try:
        for pattern, kind in _VERSIONED.items():
            if any(folder.glob(pattern)):
                problem = f"{folder} is a {kind} table, whose files may hold deleted rows"
                raise InputError(f"{problem}: export it as Parquet")
        for path in sorted(folder.iterdir()):
            # A link such as `latest` must not count its rows twice.
            if (path.name.startswith(_NOT_DATA) and "=" not in path.name) or path.resolve() in seen:
                continue
            seen.add(path.resolve())
            yield from _files_under(path, seen) if path.is_dir() else [path]
    except (OSError, RuntimeError) as error:  # the second is a loop of links
        raise InputError(f"cannot read {folder}: {error}") from None


def partitions(path: str | Path) -> dict[str, str | None]:
    """The columns that the folders directly above a file give it.

    >>> partitions("events/version=a/city=S%C3%A3o%20Paulo/part-0.parquet")
    {'version': 'a', 'city': 'São Paulo'}
    """
    folders = takewhile(lambda name: "=" in name[1:], reversed(Path(path).parent.parts))
    pairs = (map(unquote, name.split("=", 1)) for name in reversed(list(folders)))
    return {key: None if value == _NULL else value for key, value in pairs}
