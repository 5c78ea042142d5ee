"""A table from names to integer codes, in which a name can be forgotten."""

from collections.abc import Iterable
from typing import TypeVar

Name = TypeVar("Name")


class Codes(dict[Name, int]):
    """Names, numbered in order from `first`.

    The code of a forgotten name is never reused, because stored ids may still refer to it.

    >>> codes = Codes(["a", "b"], first=2)
    >>> codes.forget("a")
    >>> codes.add("a"), codes.forgotten, codes.in_order()
    (4, {2}, [None, 'b', 'a'])
    """

    def __init__(self, names: Iterable[Name | None], first: int) -> None:
        """`names` has the name of each code in turn, with None for one that is forgotten."""
        numbered = list(enumerate(names, first))
        super().__init__((name, code) for code, name in numbered if name is not None)
        self.forgotten = {code for code, name in numbered if name is None}
        self._first = first

    @property
    def issued(self) -> int:
        """How many codes have been given, the forgotten ones too."""
        return len(self) + len(self.forgotten)

    def add(self, name: Name) -> int:
        """A name's code, which is a new one if it has none."""
        return self.setdefault(name, self._first + self.issued)

    def forget(self, name: Name) -> None:
        """Delete a name."""
        self.forgotten.add(self.pop(name))

    def in_order(self) -> list[Name | None]:
        """The name of each code, and None for one that is forgotten."""
        names = {code: name for name, code in self.items()}
        return [names.get(code) for code in range(self._first, self._first + self.issued)]
