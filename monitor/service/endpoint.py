"""The declaration of an HTTP route, from which both the server and the OpenAPI document follow."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError, create_model

from monitor.config.load import describe
from monitor.errors import InputError, quoted, suggestion
from monitor.service.access import Right


class Query(BaseModel, use_attribute_docstrings=True, extra="allow"):
    """A route's query parameters. An unknown one draws a warning in a JSON answer."""

    @classmethod
    def likely(cls, name: str) -> str:
        """Which parameter an unknown one may have been meant for."""
        return suggestion(name, [spec.alias or own for own, spec in cls.model_fields.items()])

    def warnings(self) -> list[dict[str, str]]:
        """One for each unknown parameter, of the first ten."""
        return [
            {
                "code": "unknown_parameter",
                "message": f"the parameter {quoted(name)} was ignored: {self.likely(name)}",
            }
            for name in list(self.model_extra or ())[:10]
        ]


Q = TypeVar("Q", bound=Query)


def parse_query(kind: type[Q], query_string: bytes) -> Q:
    """The typed parameters of a request. Where `kind` has `extra="forbid"`, no other may come."""
    given = dict(parse_qsl(query_string.decode(errors="replace"), keep_blank_values=True))
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "extra_forbidden":
            name = str(first["loc"][0])
            raise InputError(f"there is no parameter {quoted(name)}: {kind.likely(name)}") from None
        raise InputError(describe(first, lambda _: "the query")) from None


def record(title: str, /, **keys: Any) -> Any:
    """The type of a JSON object, for the document. A key given as `(type, default)` is optional."""
    specs: dict[str, Any] = {k: v if isinstance(v, tuple) else (v, ...) for k, v in keys.items()}
    return create_model(title, __config__={"defer_build": True}, **specs)


# `list[T]` and `dict[str, T]` for a record, which mypy does not take for a type.
List: Any = list
Dict: Any = dict
# An answer is a record that may carry warnings.
answer = partial(record, warnings=(List[record("Warning", code=str, message=str)], []))
ERROR = answer("Error", error=str)


@dataclass
class Endpoint:
    """Decorates a handler in any module of `monitor.service.routes`, which is all a route needs.

    The handler takes any of `runtime`, `request`, `query` and the path's parameters, by name. It
    returns a response, or a dict to send as JSON. Its name and docstring go in the document.
    """

    method: str
    path: str
    right: Right | None
    answers: Mapping[int, Any]
    """For each status, the type of its JSON or another media type. Empty: no part of the API."""
    query: type[Query] = Query
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Mapping[str, Any] = field(default_factory=dict)
    """The type of the request's body, for each media type."""
    handler: Callable[..., Awaitable[Any]] = field(init=False)

    def __call__(self, handler: Callable[..., Awaitable[Any]]) -> "Endpoint":
        self.handler = handler
        return self
