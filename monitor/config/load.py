"""From a file to a valid `Config`, or to a message that gives file, line and fix."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.config.document import MAX_BYTES, Document
from monitor.config.schema import Config
from monitor.config.types import BadKeyError, Location
from monitor.errors import ConfigError, quoted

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


def load(path: str | PathLike[str]) -> Config:
    """Read and validate a config file."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read the config {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    if len(text) > MAX_BYTES:
        raise ConfigError(f"{path} is past the limit of {MAX_BYTES >> 20} MiB for a config")
    return parse(text, str(path))


def parse(text: str, source: str = "config") -> Config:
    """Validate a config's text."""
    document = Document(text, source)
    return validate(document.data, document.where)


def validate(data: Any, where: Callable[[Location], str] = lambda _: "config") -> Config:
    """Validate a config given as plain data."""
    try:
        return Config.model_validate(data)
    except ValidationError as error:
        problems = [describe(details, where) for details in error.errors()[:_MAX_ERRORS]]
        raise ConfigError("\n".join(problems)) from None


def describe(details: ErrorDetails, where: Callable[[Location], str]) -> str:
    """One of pydantic's errors in plain words, after its place and its key."""
    location, cause = details["loc"], details.get("ctx", {}).get("error")
    if isinstance(cause, BadKeyError):
        location += cause.location
    if cause is not None:
        message = str(cause)
    else:
        message = _PLAIN_WORDS.get(details["type"], details["msg"].replace("Input should", "must"))
        if isinstance(details["input"], str):
            message += f", not {quoted(details['input'])}"
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in location)
    return f"{where(location)}: {path.lstrip('.') or 'the config'}: {message}"
