"""Makes a public function whose keywords are the fields of a dataclass of options."""

import inspect
import textwrap
import warnings
from collections.abc import Callable, Mapping, Set
from dataclasses import MISSING
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from monitor.core.errors import EvalmonError, InputError, listed, quoted, suggestion
from monitor.events.schema import FIELDS
from monitor.interfaces.analysis.flags import Option, as_keywords, options_of
from monitor.interfaces.analysis.inputs import Audience
from monitor.interfaces.analysis.options import Data
from monitor.interfaces.analysis.results import Result

Keywords = ParamSpec("Keywords")
Options = TypeVar("Options")
R = TypeVar("R", bound=Result)
# A pandas column may have a number as its name.
_LENIENT = ConfigDict(coerce_numbers_to_str=True)


def public(
    run: Callable[[Data, Options, Audience], R], options_class: Callable[Keywords, Options]
) -> Callable[Concatenate[Data, Keywords], R]:
    """The function that users call, in which all advice is in keywords and none in flags."""
    options = {option.keyword: option for option in options_of(options_class)}
    audience = Audience(reword=as_keywords(options_class))

    def call(data: Data, /, *extra: Any, **given: Any) -> R:
        try:
            if extra:
                raise InputError("give all the data as one list, and the options as keywords")
            checked: Any = _checked(options, given)
            result = run(data, options_class(*extra, **checked), audience)
            messages = result.warnings
        except EvalmonError as error:
            error.args = (audience.reword(str(error)),)
            raise error.with_traceback(None) from None
        for message in messages:
            warnings.warn(message, stacklevel=2)
        return result

    call.__name__ = call.__qualname__ = run.__name__
    call.__module__ = "monitor"
    call.__doc__ = "\n".join([inspect.getdoc(run) or "", "", "Keywords:"])
    call.__doc__ += "".join(f"\n{_described(option)}" for option in options.values())
    call.__signature__ = _signature(run, options)  # type: ignore[attr-defined]
    return call


def _described(option: Option) -> str:
    text = f"{option.keyword}: {option.flag.help}{option.example}."
    return textwrap.fill(text, 96, initial_indent=" " * 4, subsequent_indent=" " * 8)


def _signature(run: Callable[..., Any], options: Mapping[str, Option]) -> inspect.Signature:
    """The signature that `help` and a notebook's completion show."""
    make = inspect.Parameter
    parameters = [make("data", make.POSITIONAL_ONLY)]
    for keyword, kind, _, default in options.values():
        default = make.empty if default is MISSING else default
        parameters.append(make(keyword, make.KEYWORD_ONLY, default=default, annotation=kind))
    return inspect.signature(run).replace(parameters=parameters)


def _checked(options: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords with values of their declared types. None stands for a keyword's default."""
    for keyword in given.keys() - options.keys():
        raise InputError(f"there is no keyword {quoted(keyword)}: {_hint(keyword, options)}")
    given = {keyword: value for keyword, value in given.items() if value is not None}
    for keyword, option in options.items():
        if option.default is MISSING and keyword not in given:
            raise InputError(f"give the keyword `{keyword}`. {option.flag.help}")
    return {keyword: _valid(options[keyword], value) for keyword, value in given.items()}


def _hint(keyword: str, options: Mapping[str, Option]) -> str:
    if keyword in FIELDS:
        return f"to name that field's column, give fields={{{keyword!r}: 'COLUMN'}}"
    for option in options.values():
        if option.flag.name == "--" + keyword.strip("_").replace("_", "-"):
            return f"did you mean {option.keyword!r}?"
    return suggestion(keyword, options)


def _valid(option: Option, value: Any) -> Any:
    if option.type == Data | None:  # data is checked as it is read
        return value
    try:
        return TypeAdapter(option.type, config=_LENIENT).validate_python(_plain(value))
    except ValidationError:
        choices = f" It is one of {listed(option.choices)}." if option.choices else ""
        raise InputError(
            f"`{option.keyword}` cannot be {quoted(value)}. "
            f"{option.flag.help}{option.example}.{choices}"
        ) from None


def _plain(value: Any) -> Any:
    """A value with plain Python in place of numpy's and pandas' scalars and arrays.

    In a mapping, None becomes "", which in `fields` means that a field has no column.
    """
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, Mapping):
        return {_plain(key): "" if item is None else _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Set):
        return list(map(_plain, value))
    to_list = getattr(value, "tolist", None) or getattr(value, "to_list", None)
    return to_list() if to_list else value
