"""Errors whose message is written for the user: shown as it is, with no traceback."""

import importlib.util
from collections.abc import Collection, Iterable
from difflib import get_close_matches


class EvalmonError(Exception):
    """The base of every error that evalmon raises on purpose."""


class ConfigError(EvalmonError, ValueError):
    """A config that cannot be used."""


class InputError(EvalmonError, ValueError):
    """Events, or a question about them, that cannot be used."""


class LimitError(InputError):
    """Input past a stated limit."""


class MediaTypeError(InputError):
    """A body in a format or encoding that evalmon does not read."""


class NotFoundError(InputError):
    """A model, version, window or segment that does not exist."""


class StorageError(EvalmonError):
    """The data directory cannot be read or written."""


class CorruptionError(StorageError):
    """Stored data is damaged or missing. Trying again will not help."""


def quoted(value: object) -> str:
    """A user's value made safe for a message: escaped, and cut short."""
    text = repr(value[:61] if isinstance(value, str) else value)
    return text if len(text) <= 62 else text[:60] + "..."


def listed(values: Iterable[object], most: int = 12) -> str:
    """The first few of a user's values, for a message."""
    all_values = list(values)
    rest = f" and {len(all_values) - most} more" if len(all_values) > most else ""
    return ", ".join(map(quoted, all_values[:most])) + rest


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A hint for a message: the choice that `word` likely misspells, or else all the choices."""
    folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word[:100].casefold(), folded, n=1):
        return f"did you mean {quoted(folded[close[0]])}?"
    return f"choose from {listed(folded.values(), 30)}" if folded else "there are none"


def one_of(name: str | None, choices: Collection[str], kind: str) -> str:
    """Check that `name` is one of `choices`. If it is None and there is one choice, return that."""
    if name is None:
        if len(choices) == 1:
            return next(iter(choices))
        if not choices:
            raise NotFoundError(f"there is no {kind} yet")
        raise InputError(f"name a {kind}: one of {listed(choices)}")
    if name not in choices:
        raise NotFoundError(f"there is no {kind} {quoted(name)}: {suggestion(name, choices)}")
    return name


def require(module: str, extra: str, user: str) -> None:
    """Raise `ConfigError` unless an optional library is installed. `user` names what needs it."""
    if importlib.util.find_spec(module) is None:
        raise ConfigError(f"{user} needs the {extra} extra: pip install '.[{extra}]'")
