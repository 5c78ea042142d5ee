"""How an option is spelt on the command line, and how a flag is put as a keyword in Python.

Messages throughout evalmon advise flags, such as `--alias LABEL_1=spam`. `as_keywords` rewrites
them for a caller in Python, by parsing each flag as the command would.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields
from functools import partial
from typing import Any, Literal, NamedTuple, get_args, get_origin

from monitor.core.errors import InputError, quoted

_FLAG = re.compile(r"""(?<![\w'"-])--[a-z]+(?:-[a-z]+)*""")
_SHELL_WORD = re.compile(r""" (?!--)((?:'[^']*'|"[^"]*"|[^\s'"()])+)""")
# After a flag, these are the rest of the sentence, and not the flag's value.
_PROSE = re.compile(r" (?:(?:and|or)\b|[a-z]+ [\w'`])")


@dataclass(frozen=True)
class Flag:
    """The command line's side of an option. Its help also documents the keyword."""

    name: str
    metavar: str | None
    help: str
    example: str | None = None
    """A value as it is typed after the flag."""
    parse: Callable[["Flag", Any], Any] | None = None
    """Turns what was typed into the keyword's value, if that is more than one plain value."""
    repeats: bool = False
    """Whether the flag may be given several times. `parse` then gets a list of texts."""

    def misspelt(self, text: str) -> InputError:
        """The error for a value that does not have the flag's form."""
        return InputError(f"{self.name} {quoted(text)}: write {self.metavar}, as in {self.example}")


class Option(NamedTuple):
    """One field of a dataclass of options."""

    keyword: str
    type: Any
    flag: Flag
    default: Any
    """`dataclasses.MISSING` if the option is required."""

    @property
    def choices(self) -> tuple[str, ...]:
        """The only words that the option takes, if it has such a list."""
        literals = (each for each in get_args(self.type) if get_origin(each) is Literal)
        return get_args(next(literals, None))

    def allows(self, kind: type) -> bool:
        """Whether the keyword takes values of a type."""
        return kind in (self.type, *get_args(self.type))

    def value(self, typed: list[str]) -> Any:
        """The keyword's value, for the texts that were typed after each use of the flag."""
        if self.flag.parse:
            return self.flag.parse(self.flag, typed if self.flag.repeats else typed[-1])
        if self.allows(str) or self.choices:
            return typed[-1]
        return float(typed[-1]) if self.allows(float) else int(typed[-1])

    @property
    def example(self) -> str:
        """The end of a sentence that shows the keyword in use, or "" if it has no example."""
        example = self.flag.example
        return f", as in {self.keyword}={self.value([example])!r}" if example else ""


def options_of(options_class: Any) -> Iterator[Option]:
    """The fields of a dataclass that are annotated with a `Flag`."""
    for field in fields(options_class):
        kind, flag, *_ = (*get_args(field.type), None, None)
        if isinstance(flag, Flag):
            factory = field.default_factory
            yield Option(field.name, kind, flag, field.default if factory is MISSING else factory())


def several(flag: Flag, typed: list[str]) -> list[str]:
    """Parse a flag that gives one item each time."""
    return list(typed)


def pairs(flag: Flag, typed: list[str]) -> dict[str, str]:
    """Parse a flag that is written NAME=VALUE."""
    found: dict[str, str] = {}
    for pair in typed:
        # A name may hold a comparison, as the class <=50K does.
        name, *rest = (part.strip() for part in re.split("(?<![<>])=", pair, maxsplit=1))
        if not name or not rest:
            raise flag.misspelt(pair)
        if found.setdefault(name, rest[0]) != rest[0]:
            raise InputError(f"{flag.name} gives {quoted(name)} two meanings: remove one")
    return found


def names(flag: Flag, typed: str) -> list[str]:
    """Parse a list of names with commas between them."""
    return [name.strip() for name in typed.split(",")]


def whole_numbers(flag: Flag, typed: list[str]) -> list[int]:
    """Parse a flag that gives a whole number each time, or several with commas between them."""
    texts = [part for text in typed for part in names(flag, text)]
    for text in texts:
        if not (text.isdecimal() and len(text) < 10):
            raise flag.misspelt(text)
    return list(map(int, texts))


def bin_edges(flag: Flag, typed: list[str]) -> dict[str, list[float]]:
    """Parse a flag that is written COLUMN=EDGE,EDGE."""
    found = {}
    for text in typed:
        name, _, edges = text.rpartition("=")
        try:
            found[name.strip()] = [float(edge) for edge in edges.split(",")]
        except ValueError:
            raise flag.misspelt(text) from None
        if not name.strip():
            raise flag.misspelt(text)
    return found


def name_pairs(flag: Flag, typed: list[str]) -> list[tuple[str, ...]]:
    """Parse a flag that is written NAME,NAME."""
    for text in typed:
        if len(pair := names(flag, text)) != 2 or not all(pair):
            raise flag.misspelt(text)
    return [tuple(names(flag, text)) for text in typed]


def as_keywords(options_class: Any) -> Callable[[str], str]:
    """A function that rewrites a message's flags as the keywords of a dataclass of options."""
    return partial(_rewritten, {option.flag.name: option for option in options_of(options_class)})


def _rewritten(options: Mapping[str, Option], message: str) -> str:
    parts, position = [], 0
    while found := _FLAG.search(message, position):
        run, end = _run_of_flags(options, message, found.start())
        keywords = ", ".join(_keyword(options[name], typed) for name, typed in run.items())
        parts += [message[position : found.start()], keywords or found[0]]
        position = max(end, found.end())
    return "".join([*parts, message[position:]]).replace("the flag is", "the keyword is")


def _run_of_flags(
    options: Mapping[str, Option], message: str, start: int
) -> tuple[dict[str, list[str]], int]:
    """The flags that follow each other from `start`, with their values, and where they end."""
    run: dict[str, list[str]] = {}
    end = start
    while (found := _FLAG.match(message, start)) and found[0] in options:
        typed, end = run.setdefault(found[0], []), found.end()
        if word := _value_at(options[found[0]], message, end):
            typed += shlex.split(word)
            end += 1 + len(word)
        if not message.startswith(" ", end):
            break
        start = end + 1
    return run, end


def _value_at(option: Option, message: str, start: int) -> str | None:
    """The shell word after a flag, unless it is only the next word of the sentence."""
    if option.type is bool or not (found := _SHELL_WORD.match(message, start)):
        return None
    word = found[1] if message.startswith(")", found.end()) else found[1].rstrip(".,:;?")
    if option.choices:
        return word if word in option.choices else None
    if _PROSE.match(message, start):
        return None
    try:
        option.value(shlex.split(word))
    except (ValueError, IndexError):
        return None
    return word


def _keyword(option: Option, typed: list[str]) -> str:
    if option.type is bool:
        return f"{option.keyword}=True"
    return f"{option.keyword}={option.value(typed)!r}" if typed else f"`{option.keyword}`"
