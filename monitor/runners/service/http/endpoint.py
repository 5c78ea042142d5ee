"""The declaration of an HTTP route, from which both the server and the OpenAPI document follow."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError, create_model

from monitor.config.load import describe
from monitor.core.errors import InputError, quoted, suggestion
from monitor.runners.service.http.access import Right


class Query(BaseModel, use_attribute_docstrings=True, extra="forbid"):
    """A route's query parameters. Any other is a 400, since it may be a slip for one of them."""


Q = TypeVar("Q", bound=Query)


def parse_query(kind: type[Q], query_string: bytes) -> Q:
    """Parse a request's query string into `kind`, or raise an `InputError` that names the fault."""
    known = [spec.alias or name for name, spec in kind.model_fields.items()]
    given: dict[str, str] = {}
    for name, value in parse_qsl(query_string.decode(errors="replace"), keep_blank_values=True):
        if name not in known:
            raise InputError(f"there is no parameter {quoted(name)}: {suggestion(name, known)}")
        if given.setdefault(name, value) != value:
            raise InputError(f"the parameter {quoted(name)} has two values: give one")
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise InputError(describe(error.errors()[0], lambda _: "the query")) from None


def record(title: str, /, **keys: Any) -> Any:
    """The type of a JSON object, for the OpenAPI document.

    Each keyword gives a key's type. A key that is given as `(type, default)` is optional.
    """
    specs: dict[str, Any] = {
        key: spec if isinstance(spec, tuple) else (spec, ...) for key, spec in keys.items()
    }
    return create_model(title, __config__={"defer_build": True}, **specs)


# mypy refuses `list[T]` where T is made by `record`, since that is a value and not a type.
List: Any = list
Dict: Any = dict
# `answer` is `record` with the optional key `warnings` added.
answer = partial(record, warnings=(List[record("Warning", code=str, message=str)], []))
ERROR = record("Error", error=str)


@dataclass
class Endpoint:
    """Decorates a handler in any module of `routes/`, which is all a route needs.

    The handler takes any of `runtime`, `request`, `query`, `grant` and the path's parameters, by
    name. It returns a response, or a dict to send as JSON. Its name and docstring go in the
    document.

    A token that is limited to some models reaches a route only if the path names one of them, or
    if the handler takes `grant`. Such a handler must leave the other models out of its answer.
    """

    method: str
    path: str
    right: Right | None
    answers: Mapping[int, Any]
    """For each status, the type of its JSON, or the name of another media type.

    A route with no answers is left out of the OpenAPI document.
    """
    query: type[Query] = Query
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Mapping[str, Any] = field(default_factory=dict)
    """The type of the request's body, for each media type."""
    handler: Callable[..., Awaitable[Any]] = field(init=False)

    def __call__(self, handler: Callable[..., Awaitable[Any]]) -> "Endpoint":
        self.handler = handler
        return self
