"""Errors whose message is written for the user: shown as it is, with no traceback."""

from collections.abc import Iterable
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


def quoted(value: object) -> str:
    """A user's value made safe for a message: escaped, and cut short."""
    text = repr(value[:61] if isinstance(value, str) else value)
    return text if len(text) <= 62 else text[:60] + "..."


def listed(values: Iterable[object], most: int = 12) -> str:
    """The first few of a user's values, for a message."""
    items = list(values)
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(quoted, items[:most])) + rest


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The likely spelling of `word` or, failing that, what there is to choose from."""
    folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word[:100].casefold(), folded, n=1):
        return f"did you mean {quoted(folded[close[0]])}?"
    return f"choose from {listed(folded.values(), 30)}" if folded else "there are none"
