"""A model's classes: which values are classes, their order, and which is positive."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from monitor.core.errors import listed, quoted
from monitor.events import values
from monitor.events.fields.booleans import TWINS
from monitor.events.values import RowError

_INTEGER = re.compile(r"-?[0-9]{1,18}")
_SMALL_INTEGER = re.compile(r"-?[0-9]")
IGNORED = ""
"""What a `ClassReader` gives for a value that the model ignores."""
UNKNOWN_ACTUAL = r"\bactual .* is not one of the classes"
"""A pattern that matches the error for an actual that is not a declared class."""


class ClassReader:
    """Turns a value into a class name, against the declared classes if there are any.

    >>> read = ClassReader(["0", "1"], 256, aliases={"LABEL_1": "1"}, ignore=["NA"])
    >>> read("LABEL_1", "prediction"), read(False, "actual"), read("NA", "actual") == IGNORED
    ('1', '0', True)
    """

    def __init__(
        self,
        declared: Sequence[str] | None,
        limit: int,
        aliases: Mapping[str, str] | None = None,
        ignore: Iterable[str] = (),
    ) -> None:
        self.declared = tuple(declared or ())
        self._text_bytes = limit
        self._exact, self._choices_text = set(self.declared), listed(self.declared)
        # An alias for `1` also applies to `true`, and so on, unless that is a declared class.
        given = {**(aliases or {}), **dict.fromkeys(ignore, IGNORED)}
        twins = {TWINS[name]: target for name, target in given.items() if name in TWINS}
        twins = {name: target for name, target in twins.items() if name not in self._exact}
        self._aliases = twins | given
        self._aliases_folded = {name.casefold(): target for name, target in self._aliases.items()}
        self._folded: dict[str, list[str]] = {}
        """The declared classes that each lower-case spelling could mean."""
        for name in self.declared:
            self._folded.setdefault(name.casefold(), []).append(name)
        for name in self._exact.intersection(TWINS):
            self._folded.setdefault(TWINS[name], [name])
        # `t` and `f` mean true and false only if the model has no other classes.
        if self._exact <= TWINS.keys() and {"false", "true"} <= self._folded.keys():
            self._folded |= {"f": self._folded["false"], "t": self._folded["true"]}

    def __call__(self, value: Any, field: str) -> str | None:
        """A value's class: None if it is absent, and `IGNORED` if the model ignores it.

        Raises `RowError` for a value that cannot be a class.
        """
        name = values.category(value, field, self._text_bytes)
        if name in self._aliases:
            name = self._aliases[name]
        elif name and self._aliases and name.casefold() not in self._folded:
            name = self._aliases_folded.get(name.casefold(), name)
        if not name or name in self._exact:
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
            reason = f"{field} {quoted(name)} is not one of the classes {self._choices_text}"
            raise RowError("unknown_class", reason)
        return name

    @property
    def respells(self) -> bool:
        """Whether the model has aliases, or values to ignore."""
        return bool(self._aliases)

    def is_absent(self, value: Any) -> bool:
        """Whether a value stands for no class at all."""
        try:
            return not self(value, "class")
        except RowError as error:
            return error.code == "bad_value"

    def find(self, value: Any) -> str | None:
        """A value's class, or None if it is absent, ignored or invalid."""
        try:
            return self(value, "class") or None
        except RowError:
            return None


def in_order(names: Iterable[str]) -> list[str]:
    """Learned classes sorted: as numbers if all are integers, so that 10 follows 9."""
    ordered = sorted(names)
    return sorted(ordered, key=int) if all(map(_INTEGER.fullmatch, ordered)) else ordered


def sort_key(name: str) -> tuple[float, str]:
    """Sorts classes whatever others there are: integers by their value, and then text."""
    return int(name) if _INTEGER.fullmatch(name) else math.inf, name


def default_positive(classes: Collection[str]) -> str | None:
    """The positive class where the classes leave no doubt.

    That is 1 or true. If 0 or false is there too, a stray word such as `unknown` is overlooked.

    >>> default_positive(["0", "1", "unknown"]), default_positive(["0", "1", "2"])
    ('1', None)
    """
    for negative, positive in (("0", "1"), ("false", "true")):
        others = set(classes) - {negative, positive}
        others_are_stray = negative in classes and not any(map(_SMALL_INTEGER.fullmatch, others))
        if positive in classes and (others_are_stray or not others):
            return positive
    return None
