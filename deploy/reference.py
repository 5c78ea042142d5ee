"""The reference pages that are made from the code: config keys, commands and routes."""

import ast
import inspect
import json
import re
from collections.abc import Iterable, Iterator
from enum import EnumType
from itertools import pairwise
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic import WithJsonSchema
from pydantic.fields import FieldInfo

from monitor.config.schema import Config
from monitor.config.types import Duration, Section, duration_text
from monitor.interfaces.cli.main import app
from monitor.runners.service.http import openapi

_MADE = "<!-- Made by `make generate`. To change it, edit the docstrings and help in the code. -->"
_DURATION = next(part for part in get_args(Duration) if isinstance(part, WithJsonSchema))


def key_descriptions(section: type[Section]) -> dict[str, str]:
    """The docstring under each key of one section of the config."""
    return {
        section.model_fields[key.target.id].alias or key.target.id: inspect.cleandoc(
            text.value.value
        )
        for key, text in pairwise(ast.parse(inspect.getsource(section)).body[0].body)
        if isinstance(key, ast.AnnAssign)
        and isinstance(text, ast.Expr)
        and key.target.id in section.model_fields
    }


def config_page() -> str:
    """Every key of the config, section by section."""
    headings: dict[type[Section], str] = {}
    for section, path in _sections(Config, ""):
        headings.setdefault(section, _heading(section, path))  # a section's first place stands
    parts = [
        "A config needs only a model's name under `models`. Every other key has a default. "
        "[Config files](config-files.md) has the syntax, and says how several files merge."
    ]
    for section, heading in headings.items():
        descriptions, rows = key_descriptions(section), []
        for name, field in section.model_fields.items():
            key = field.alias or name
            meaning, link = descriptions.get(key, ""), ""
            if inner := next(iter(_sections_in(field.annotation)), None):
                meaning = meaning or inspect.getdoc(inner)
                link = f" See [{headings[inner]}](#{_anchor(headings[inner])})."
            rows.append([f"`{key}`", _default(field), meaning + _choices(field) + link])
        parts += [f"## {heading}", inspect.getdoc(section)]
        parts.append(_table(["Key", "Default", "Meaning"], rows))
    return _page("Config keys", parts)


def _types_in(annotation: Any) -> Iterator[Any]:
    """A type, and all the types and annotations inside it."""
    yield annotation
    for inner in get_args(annotation):
        yield from _types_in(inner)


def _sections_in(annotation: Any) -> list[type[Section]]:
    classes = (kind for kind in _types_in(annotation) if isinstance(kind, type))
    return [kind for kind in classes if get_origin(kind) is None and issubclass(kind, Section)]


def _sections(section: type[Section], path: str) -> Iterator[tuple[type[Section], str]]:
    """A section and all those inside it, each with its path in the config."""
    yield section, path
    for name, field in section.model_fields.items():
        by_name = ".NAME" if get_origin(field.annotation) is dict else ""
        for inner in _sections_in(field.annotation):
            yield from _sections(inner, f"{path}.{field.alias or name}{by_name}".lstrip("."))


def _heading(section: type[Section], path: str) -> str:
    if section.__name__ == "Secret":
        return "A secret"
    return f"`{path}`" if path else "The top level"


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, Section | dict | list) or value is None:
        return ""
    if any(part is _DURATION for part in [*field.metadata, *_types_in(field.annotation)]):
        return f"`{duration_text(value)}`"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _choices(field: FieldInfo) -> str:
    literals = (kind for kind in _types_in(field.annotation) if get_origin(kind) is Literal)
    words = [f"`{word}`" for literal in literals for word in get_args(literal)]
    return f" It is one of {', '.join(words)}." if len(words) > 1 else ""


def commands_page() -> str:
    """Every command with its options. Those that many commands share are listed once."""
    commands = dict(_commands(typer.main.get_command(app), "evalmon"))
    rows = {name: list(_options(command)) for name, command in commands.items()}
    takers: dict[tuple[str, str], list[str]] = {}
    for name, options in rows.items():
        for option in options:
            takers.setdefault(option, []).append(name.removeprefix("evalmon "))
    shared = {row: names for row, names in takers.items() if len(names) > 3 and "--" in row[0]}
    parts = [
        "A command exits with status 0 when it succeeds, 1 when a gate or a test that you asked "
        "for fails, and 2 when its input or config cannot be used."
    ]
    for name, command in commands.items():
        parts += [f"## `{name}`", inspect.cleandoc(command.help)]
        if particular := [row for row in rows[name] if row not in shared]:
            parts.append(_table(["Option", "Meaning"], particular))
        if common := [re.search(r"--[\w-]+", row[0])[0] for row in rows[name] if row in shared]:
            listed = ", ".join(f"`{flag}`" for flag in common)
            parts.append(f"It takes these [shared options](#shared-options): {listed}.")
    shared_rows = [[*row, ", ".join(names)] for row, names in shared.items()]
    parts += ["## Shared options", _table(["Option", "Meaning", "Commands"], shared_rows)]
    return _page("Commands", parts)


def _commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _options(command: Any) -> Iterator[tuple[str, str]]:
    declared = inspect.signature(inspect.unwrap(command.callback, stop=_is_expanded)).parameters
    for parameter in command.params:
        kinds = list(_types_in(declared[parameter.name].annotation))
        words = [word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
        words += [member.value for kind in kinds if isinstance(kind, EnumType) for member in kind]
        yield _option(parameter, "|".join(words))


def _is_expanded(function: Any) -> bool:
    return "__signature__" in vars(function)


def _option(parameter: Any, choices: str) -> tuple[str, str]:
    value = parameter.metavar or choices or parameter.name.upper()
    meaning = parameter.help or ""
    if parameter.param_type_name == "argument":
        return f"`{value}`", meaning
    if parameter.is_flag:
        return f"`{parameter.opts[0]}`", meaning
    if parameter.required:
        meaning += " It is required."
    elif parameter.default not in (None, (), []):
        meaning += f" The default is `{getattr(parameter.default, 'value', parameter.default)}`."
    return f"`{parameter.opts[0]} {value}`", meaning + " It can be repeated." * parameter.multiple


def routes_page() -> str:
    """Every public route, with its token, parameters and statuses."""
    parts = [
        "[HTTP](http.md) explains tokens, retries and the report. [openapi.json](openapi.json) has "
        "the shape of every body and answer."
    ]
    statuses: dict[str, str] = {}
    for path, operations in openapi.document()["paths"].items():
        for method, operation in operations.items():
            right = next(iter(operation["security"][0])) if operation["security"] else None
            token = f"It takes the {right} token." if right else "It needs no token."
            answers = f"Its statuses are {', '.join(operation['responses'])}."
            parts += [f"## `{method.upper()} {path}`", inspect.cleandoc(operation["summary"])]
            parts.append(f"{token} {answers}")
            rows = [
                [
                    f"`{each['name']}`",
                    "required " * each["required"] + each["in"],
                    each["description"],
                ]
                for each in operation["parameters"]
                if each["in"] != "path"
            ]
            parts += [_table(["Parameter", "In", "Meaning"], rows)] * bool(rows)
            statuses |= {code: each["description"] for code, each in operation["responses"].items()}
    parts += ["## Statuses", _table(["Status", "Meaning"], sorted(statuses.items()))]
    return _page("Routes", parts)


def _anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def _table(heading: list[str], rows: Iterable[Iterable[str]]) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(" ".join(c.split()).replace("|", "\\|") for c in cells) + " |"

    return "\n".join(map(line, [heading, ["---"] * len(heading), *rows]))


def _page(title: str, parts: list[str]) -> str:
    return "\n\n".join([f"# {title}", _MADE, *parts]) + "\n"
