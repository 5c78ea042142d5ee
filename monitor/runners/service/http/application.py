"""The declared routes as an ASGI application."""

from functools import partial
from inspect import signature

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from monitor.core.errors import EvalmonError
from monitor.runners.service.http.endpoint import Endpoint, parse_query
from monitor.runners.service.http.responses import error_response, json_answer
from monitor.runners.service.routes import endpoints
from monitor.runners.service.routes.events import send_events
from monitor.runners.service.runtime import Runtime


def application(runtime: Runtime) -> ASGIApp:
    """The ASGI application that checks each request's token and query, and calls its handler."""

    async def answer(endpoint: Endpoint, request: Request) -> ASGIApp:
        grant = runtime.access.require(endpoint.right, request.scope)
        parameters = signature(endpoint.handler).parameters
        models = runtime.writer.config.models
        if "model" in request.path_params:
            grant.require(request.path_params["model"], models)
        elif grant.limited and "grant" not in parameters:
            raise HTTPException(403, "this route needs a token that is not limited to some models")
        query = parse_query(endpoint.query, request.scope["query_string"])
        if model := getattr(query, "model", None):
            grant.require(model, models)
        arguments = {"runtime": runtime, "request": request, "query": query, "grant": grant}
        arguments |= request.path_params
        result = await endpoint.handler(**{name: arguments[name] for name in parameters})
        return json_answer(result) if isinstance(result, dict) else result

    def route(endpoint: Endpoint) -> Route:
        # With `:path`, a parameter such as a model's name may have a slash in it.
        path = endpoint.path.replace("}", ":path}")
        return Route(path, partial(answer, endpoint), methods=[endpoint.method])

    routed = Starlette(
        routes=[route(endpoint) for endpoint in endpoints()],
        exception_handlers=dict.fromkeys((EvalmonError, HTTPException), _refuse),
    )

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        # Ingest answers its own errors, so it can skip the cost of middleware and routing.
        is_ingest = scope["path"] == send_events.path and scope["method"] == send_events.method
        await (runtime.ingest if is_ingest else routed)(scope, receive, send)

    return dispatch


async def _refuse(_: Request, error: Exception) -> Response:
    return error_response(error)
