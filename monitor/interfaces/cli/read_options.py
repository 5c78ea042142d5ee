"""Turns the dataclasses of options that a command takes into its flags."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer

from monitor.interfaces.analysis.flags import Option, options_of
from monitor.interfaces.analysis.options import ReadOptions as ReadOptions


def expands_options(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each of a command's parameters that is a dataclass into one flag for each field.

    A field is annotated with a `Flag` if Python has it as a keyword, and otherwise as typer wants.
    The command is called with the flags' values gathered into the dataclasses again.
    """
    declared = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in declared if is_dataclass(p.annotation)}
    shared = {option.keyword: option for group in groups.values() for option in options_of(group)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    parameters = [
        _flag(shared[each.name]) if each.name in shared else each.replace(kind=each.KEYWORD_ONLY)
        for parameter in declared
        for each in members.get(parameter.name, {"": parameter}).values()
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        for keyword, option in shared.items():
            if given[keyword] is None or given[keyword] == []:
                del given[keyword]
            elif option.flag.parse:
                given[keyword] = option.flag.parse(option.flag, given[keyword])
        for name, group in groups.items():
            given[name] = group(**{key: given.pop(key) for key in members[name] if key in given})
        command(**given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _flag(option: Option) -> inspect.Parameter:
    """The parameter from which typer makes an option's flag."""
    flag, kind = option.flag, option.type
    if flag.repeats:
        kind = list[str] | None
    elif flag.parse or option.allows(str):
        kind = str | None
    text = f"{flag.help}, as in {flag.example}." if flag.example else f"{flag.help}."
    declaration = typer.Option(flag.name, metavar=flag.metavar, help=text, show_default=False)
    default = None if flag.parse else option.default
    return inspect.Parameter(
        option.keyword,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if option.default is MISSING else default,
        annotation=Annotated[kind, declaration],
    )
