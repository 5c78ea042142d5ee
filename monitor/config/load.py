"""From a file to a valid `Config`, or to a message that gives file, line and fix."""

import os
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.config.document import MAX_BYTES, Document
from monitor.config.merge import MergedDocument
from monitor.config.schema import Config
from monitor.config.types import BadKeyError, Location
from monitor.core.errors import ConfigError, quoted

_MAX_ERRORS = 10
_PLAIN_WORDS = {
    "missing": "this key is required: add it",
    "model_type": "expected keys and values here",
    "dict_type": "expected keys and values here",
    "list_type": "expected a list here, such as [a, b]",
    "float_parsing": "expected a number, such as 0.7",
    "int_parsing": "expected a whole number, such as 10000",
    "bool_parsing": "expected true or false",
}
Paths = str | PathLike[str] | Sequence[str | PathLike[str]]


def load(paths: Paths) -> Config:
    """Read and validate a config: a file, a folder of them, or a list of those."""
    return validate_merged([read(file) for file in config_files(paths)])


def config_files(paths: Paths) -> list[Path]:
    """The paths, with each folder replaced by its YAML files, in order of name."""
    files: list[Path] = []
    for path in map(Path, [paths] if isinstance(paths, str | PathLike) else paths):
        try:
            names = sorted(os.listdir(path)) if os.path.isdir(path) else None
        except OSError as error:
            raise ConfigError(f"cannot read the config {path}: {error.strerror}") from None
        if names is None:
            files.append(path)
        elif yaml_names := list(filter(_is_visible_yaml, names)):
            files += [path / name for name in yaml_names]
        else:
            raise ConfigError(f"the config folder {path} has no .yaml or .yml file")
    return list(dict.fromkeys(files))


def _is_visible_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml")) and not name.startswith(".")


def read(path: Path) -> Document:
    """Parse one config file."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read the config {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    if len(text) > MAX_BYTES:
        raise ConfigError(f"{path} is past the limit of {MAX_BYTES >> 20} MiB for a config")
    return Document(text, str(path))


def validate_merged(documents: Sequence[Document]) -> Config:
    """Validate the config that some parsed files make together."""
    merged = MergedDocument(documents)
    return validate(merged.data, merged.where, merged.within_file)


def parse(text: str, source: str = "config") -> Config:
    """Validate a config's text."""
    return validate_merged([Document(text, source)])


def validate(
    data: Any,
    where: Callable[[Location], str] = lambda _: "config",
    shown_as: Callable[[Location], Location] = tuple,
) -> Config:
    """Validate a config given as plain data. `where` and `shown_as` are those of `describe`."""
    try:
        return Config.model_validate(data)
    except ValidationError as error:
        problems = [describe(details, where, shown_as) for details in error.errors()[:_MAX_ERRORS]]
        raise ConfigError("\n".join(problems)) from None


def describe(
    details: ErrorDetails,
    where: Callable[[Location], str],
    shown_as: Callable[[Location], Location] = tuple,
) -> str:
    """One of pydantic's errors as `file:line: key: problem`, in plain words.

    From the key's path, `where` gives `file:line`, and `shown_as` gives the path to print.
    """
    location, cause = details["loc"], details.get("ctx", {}).get("error")
    if isinstance(cause, BadKeyError):
        location += cause.location
    if cause is not None:
        message = str(cause)
    else:
        message = _PLAIN_WORDS.get(details["type"], details["msg"].replace("Input should", "must"))
        if isinstance(details["input"], str):
            message += f", not {quoted(details['input'])}"
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in shown_as(location))
    return f"{where(location)}: {path.lstrip('.') or 'the config'}: {message}"
