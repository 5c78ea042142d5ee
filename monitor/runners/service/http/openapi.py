"""The declared routes as an OpenAPI document."""

import re
from http import HTTPStatus
from typing import Any, get_args

from pydantic import TypeAdapter
from pydantic.alias_generators import to_camel

from monitor.core.version import VERSION
from monitor.runners.service.http.access import Right
from monitor.runners.service.http.endpoint import ERROR, Endpoint
from monitor.runners.service.routes import endpoints

Json = dict[str, Any]
_STATUSES = {
    202: "A large body is stored, and will be counted once the data directory can be written.",
    400: "A parameter, the body or the config cannot be used.",
    401: "The token is missing or wrong.",
    403: "The token is limited to other models, or the service has this route turned off.",
    404: "There is no such model, version, window, segment, value or class.",
    408: "The request did not arrive within limits.request_timeout.",
    413: "The body is past a limit.",
    415: "The Content-Type or Content-Encoding is not one that evalmon reads.",
    429: "Too many events are waiting. Nothing was counted: retry after Retry-After.",
    503: "The data directory cannot be written. Nothing was counted: retry after Retry-After.",
}


def document() -> Json:
    """The contents of docs/reference/openapi.json."""
    paths: Json = {}
    schemas: Json = {}
    for endpoint in endpoints():
        if endpoint.answers:
            operation = _operation(endpoint, schemas)
            paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = operation
    tokens = {right: {"type": "http", "scheme": "bearer"} for right in get_args(Right)}
    return {
        "openapi": "3.1.0",
        "info": {"title": "evalmon", "version": VERSION},
        "servers": [{"url": "http://127.0.0.1:8750"}],
        "paths": paths,
        "components": {"securitySchemes": tokens, "schemas": schemas},
    }


def _parameter(name: str, place: str, required: bool, schema: Json) -> Json:
    return {
        "name": name,
        "in": place,
        "required": required,
        "schema": schema,
        "description": schema.get("description", ""),
    }


def _operation(endpoint: Endpoint, schemas: Json) -> Json:
    """The OpenAPI operation of one route. The types that it names are added to `schemas`."""

    def content(kind: Any, media: str = "application/json") -> Json:
        if isinstance(kind, str):
            kind, media = str, kind
        # Inside a list, a class is referred to by name instead of being spelled out.
        schema = TypeAdapter(list[kind]).json_schema(ref_template="#/components/schemas/{model}")
        schemas.update(schema.get("$defs", {}))
        return {media: {"schema": schema["items"]}}

    query = endpoint.query.model_json_schema()
    required, string = query.get("required", ()), {"type": "string"}
    in_path = re.findall(r"{(\w+)}", endpoint.path)
    parameters = [_parameter(name, "path", True, string) for name in in_path]
    for name, schema in query["properties"].items():
        parameters.append(_parameter(name, "query", name in required, schema))
    for name, description in endpoint.headers.items():
        parameters.append(_parameter(name, "header", False, string | {"description": description}))
    answers = dict.fromkeys((400, 401, 403) if endpoint.right else (400,), ERROR)
    answers |= endpoint.answers
    body = {media: content(kind, media)[media] for media, kind in endpoint.body.items()}
    return {
        "operationId": to_camel(endpoint.handler.__name__),
        "summary": endpoint.handler.__doc__,
        # The empty alternative: a right that has no token set is open to all.
        "security": [{endpoint.right: []}, {}] if endpoint.right else [],
        "parameters": parameters,
        **({"requestBody": {"required": True, "content": body}} if body else {}),
        "responses": {
            str(status): {
                "description": _STATUSES.get(status, HTTPStatus(status).phrase),
                "content": content(kind),
            }
            for status, kind in sorted(answers.items())
        },
    }
