"""A model's classes: which values are classes, their order, and which is positive."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from monitor.errors import listed, quoted
from monitor.events import values
from monitor.events.values import RowError

_INTEGER = re.compile(r"-?[0-9]{1,18}")
_SMALL_INTEGER = re.compile(r"-?[0-9]")


class ClassReader:
    """Turns a value into a class name, against the declared classes if there are any."""

    def __init__(self, declared: Sequence[str] | None, limit: int) -> None:
        self.declared = tuple(declared or ())
        self._limit = limit
        self._exact, self._listed = set(self.declared), listed(self.declared)
        self._folded: dict[str, list[str]] = {}
        for name in self.declared:
            self._folded.setdefault(name.casefold(), []).append(name)

    def __call__(self, value: Any, field: str) -> str | None:
        """The class, None when the value is absent, or a `RowError`."""
        name = values.category(value, field, self._limit)
        if name is None or name in self._exact:
            return name
        if self.declared and len(matches := self._folded.get(name.casefold(), [])) == 1:
            return matches[0]
        if values.looks_like_score(name):
            raise RowError(
                "score_as_class",
                f"{field} {quoted(name)} {values.SCORE_HINT}: send it as 'score', "
                "or declare it under classes",
            )
        if self.declared:
            reason = f"{field} {quoted(name)} is not one of the classes {self._listed}"
            raise RowError("unknown_class", reason)
        return name

    def is_absent(self, value: Any) -> bool:
        """Whether a value stands for no class at all."""
        try:
            return self(value, "class") is None
        except RowError as error:
            return error.code == "bad_value"

    def find(self, value: Any) -> str | None:
        """The class, or None if the value is none."""
        try:
            return self(value, "class")
        except RowError:
            return None


def in_order(names: Iterable[str]) -> list[str]:
    """Learned classes sorted: as numbers if all are integers, so that 10 follows 9."""
    ordered = sorted(names)
    return sorted(ordered, key=int) if all(map(_INTEGER.fullmatch, ordered)) else ordered


def default_positive(classes: Collection[str]) -> str | None:
    """The positive class where the classes leave no doubt.

    Beside both classes of a binary model, a stray word such as `unknown` raises none.

    >>> default_positive(["0", "1", "unknown"]), default_positive(["0", "1", "2"])
    ('1', None)
    """
    for negative, positive in (("0", "1"), ("false", "true")):
        others = set(classes) - {negative, positive}
        strays = negative in classes and not any(map(_SMALL_INTEGER.fullmatch, others))
        if positive in classes and (strays or not others):
            return positive
    return None


def case_clashes(classes: Iterable[str]) -> list[str]:
    """A warning for each set of learned classes that differ only in letter case."""
    alike: dict[str, list[str]] = {}
    for name in classes:
        alike.setdefault(name.casefold(), []).append(name)
    return [
        f"the classes {listed(names)} differ only in letter case, and are counted apart: "
        "to count them as one, declare `classes` in a config"
        for names in alike.values()
        if len(names) > 1
    ]
