"""The options of every command that reads files: what their columns and values mean."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from monitor.core.errors import InputError, one_of, quoted
from monitor.interfaces.cli.options import option

if TYPE_CHECKING:
    from monitor.config.schema import Config
    from monitor.formats.options import FileLayout


@dataclass(frozen=True)
class ReadOptions:
    """Each field is an option of every command that `takes_file_options`."""

    field: Annotated[
        list[str] | None,
        option("FIELD=COLUMN", "Read a field from your column or path: actual=is_fraud."),
    ] = None
    classes: Annotated[
        str | None, option("A,B,C", "Declare the classes, in the order of a list of scores.")
    ] = None
    alias: Annotated[
        list[str] | None, option("VALUE=CLASS", "Another spelling of a class: LABEL_1=spam.")
    ] = None
    ignore: Annotated[
        list[str] | None, option("VALUE", "A value that stands for no class, such as NA.")
    ] = None
    score_is: Annotated[
        Literal["probability", "logit", "confidence"] | None,
        option("KIND", "What scores are: probability (the default), logit or confidence."),
    ] = None
    multilabel: Annotated[
        bool, typer.Option("--multilabel", help="Predictions and outcomes are lists of classes.")
    ] = False
    constant: Annotated[
        list[str] | None, option("NAME=VALUE", "Give every row this value: version=v7.", "--set")
    ] = None
    columns: Annotated[
        str | None, option("NAME,NAME", "The columns of a file that has no header.")
    ] = None
    encoding: Annotated[str, option("NAME", "The encoding of text files (utf-8).")] = "utf-8"
    decimal: Annotated[
        Literal["comma", "point"] | None,
        option("MARK", "The decimal mark in CSV: with comma 1.250 is 1250, with point 1,250 is."),
    ] = None
    timestamp_format: Annotated[
        str | None, option("PATTERN", "A strptime pattern, such as %d/%m/%Y.")
    ] = None

    @property
    def fields(self) -> dict[str, str]:
        """The user's column for each of evalmon's fields. An empty name means there is none."""
        return _pairs(self.field, "--field", "FIELD=COLUMN, as in actual=is_fraud")

    @property
    def layout(self) -> "FileLayout":
        """What must be known to decode the files, and cannot be told from their content."""
        from monitor.formats.options import FileLayout

        constants = _pairs(self.constant, "--set", "NAME=VALUE, as in version=v7")
        columns = _names(self.columns, "--columns", fold=str.casefold)
        return FileLayout(self.encoding, columns, constants, self.decimal)

    def model_keys(self) -> dict[str, Any]:
        """The keys of a model's config that these options override. None leaves one as it is."""
        return {
            "classes": _names(self.classes, "--classes") or None,
            "aliases": _pairs(self.alias, "--alias", "VALUE=CLASS, as in LABEL_1=spam") or None,
            "ignore": self.ignore or None,
            "score_is": self.score_is,
            "multilabel": self.multilabel or None,
            "timestamp_format": self.timestamp_format,
        }

    def applied_to(self, config: "Config", model: str | None) -> "Config":
        """The config with these options applied to every model. `model` must be one of them."""
        from monitor.config.overrides import amend

        if model is not None and not config.settings_of(model):
            one_of(model, config.models, "model")
        return config.amended(
            lambda each: amend(each, fields=each.fields | self.fields, **self.model_keys())
        )


def takes_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's parameter `options`, a dataclass, into one option for each of its fields.

    The command is called with those options gathered into the dataclass again.
    """
    declared = inspect.signature(command).parameters
    options_class = declared["options"].annotation
    shared = inspect.signature(options_class).parameters
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name in declared
        for parameter in (shared.values() if name == "options" else [declared[name]])
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        command(options=options_class(**{name: given.pop(name) for name in shared}), **given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _pairs(given: Iterable[str] | None, flag: str, usage: str) -> dict[str, str]:
    """Parse the values of a flag that is written NAME=VALUE. `usage` is for the error."""
    pairs: dict[str, str] = {}
    for pair in given or ():
        # A name may hold a comparison, as the class <=50K does.
        name, *rest = (part.strip() for part in re.split("(?<![<>])=", pair, maxsplit=1))
        if not name or not rest:
            raise InputError(f"{flag} {quoted(pair)}: write {usage}")
        if pairs.setdefault(name, rest[0]) != rest[0]:
            raise InputError(f"{flag} gives {quoted(name)} two meanings: remove one")
    return pairs


def _names(given: str | None, flag: str, fold: Callable[[str], str] = str) -> list[str]:
    """Parse a list of names with commas between them, which must differ after `fold`."""
    names = [] if given is None else [name.strip() for name in given.split(",")]
    if not all(names) or len(set(map(fold, names))) < len(names):
        raise InputError(f"{flag} {quoted(given)}: a name is empty, or is given twice")
    return names
