"""Patterns such as `risk_*`, in which a star stands for any text and nothing else is special."""

from collections.abc import Iterable

ANY = "*"
Patterns = str | Iterable[str]
"""A name or a pattern, or several of them."""


def is_pattern(text: str) -> bool:
    """Whether a text has a star in it."""
    return ANY in text


def as_list(patterns: Patterns) -> list[str]:
    """One name or pattern as a list of one, and several as they are."""
    return [patterns] if isinstance(patterns, str) else list(patterns)


def matches(patterns: Patterns, name: str) -> bool:
    """Whether a name is one of some names, or fits one of some patterns.

    >>> matches("risk_*", "risk_eu"), matches(["spam", "*_eu"], "risk_us")
    (True, False)
    """
    return any(_fits(pattern, name) for pattern in as_list(patterns))


def _fits(pattern: str, name: str) -> bool:
    if not is_pattern(pattern):
        return pattern == name
    first, *middle, last = pattern.split(ANY)
    if not name.startswith(first):
        return False
    rest = name[len(first) :]
    for part in middle:
        _, found, rest = rest.partition(part) if part else ("", ANY, rest)
        if not found:
            return False
    return rest.endswith(last)


def closest(patterns: Iterable[str], name: str) -> str | None:
    """The pattern that says most about a name: the longest that it fits, without its stars.

    >>> closest(["*", "risk_*"], "risk_eu"), closest(["risk_*"], "spam")
    ('risk_*', None)
    """
    fitting = (pattern for pattern in patterns if _fits(pattern, name))
    return max(fitting, key=lambda pattern: len(pattern.replace(ANY, "")), default=None)
