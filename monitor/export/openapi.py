"""The HTTP API as an OpenAPI document. A test holds it to the real routes and answers."""

from dataclasses import fields
from typing import Any

from monitor import __version__
from monitor.export.openapi_schemas import SCHEMAS, TEXT, Json, list_of, record, ref
from monitor.metrics.goals import Goals

_ERRORS = {
    400: "A parameter or the config cannot be used.",
    401: "The token is missing or wrong.",
    403: "The service was started without --enable-reload.",
    404: "There is no such model, version, window, segment, value or class.",
    408: "The request did not arrive within limits.request_timeout.",
    413: "The body is past a limit.",
    415: "The Content-Type or Content-Encoding is not one that evalmon reads.",
    429: "Too many events are waiting. Nothing was counted: retry after Retry-After.",
    503: "The data directory cannot be written. Nothing was counted: retry after Retry-After.",
}


def _answer(about: str, schema: Json = TEXT, media: str = "application/json") -> Json:
    return {"description": about, "content": {media: {"schema": schema}}}


def _parameter(name: str, about: str, place: str = "query", kind: str = "string") -> Json:
    described = {"name": name, "in": place, "description": about, "schema": {"type": kind}}
    return described | {"required": place == "path"}


def _operation(
    name: str, summary: str, right: str | None, answer: Json, *errors: int, **more: Any
) -> Json:
    failures = {
        str(status): _answer(_ERRORS[status], ref("Error"))
        for status in sorted([*errors, *([401] if right else [])])
    }
    return {
        "operationId": name,
        "summary": summary,
        # The empty alternative: a right that has no token set is open to all.
        "security": [{right: []}, {}] if right else [],
        **more,
        "responses": {"200": answer, **failures, **more.get("responses", {})},
    }


def _events() -> Json:
    event = ref("Event")
    return _operation(
        "sendEvents",
        "Count events",
        "write",
        _answer("The accepted rows are on disk, and the next read has them.", ref("Receipt")),
        *(408, 413, 415, 429, 503),
        parameters=[
            _parameter("model", "The model of rows that name none."),
            _parameter(
                "Idempotency-Key", "A repeat gets the first answer and counts nothing.", "header"
            ),
            _parameter("Content-Encoding", "`gzip`, if the body is compressed.", "header"),
        ],
        requestBody={
            "required": True,
            "content": {
                "application/json": {"schema": {"oneOf": [event, list_of(event)]}},
                "application/x-ndjson": {"schema": TEXT},
                "text/csv": {"schema": TEXT},
            },
        },
        responses={"400": _answer("No row is usable.", {"anyOf": [ref("Receipt"), ref("Error")]})},
    )


def _report() -> Json:
    advice = [
        _parameter(goal.name, "Steers the threshold advice.", kind="number")
        for goal in fields(Goals)
        if goal.name != "for_class"
    ]
    return _operation(
        "getReport",
        "Report on one slice of one window",
        "read",
        _answer("The report.", ref("Report")),
        *(400, 404),
        parameters=[
            _parameter("model", "A model of the config.", "path"),
            _parameter("window", "One of its windows.", "path"),
            _parameter("version", "Needed when several versions are live."),
            _parameter("segment", "A segment, with `value`."),
            _parameter("value", "One of the segment's values."),
            _parameter("for_class", "Whose thresholds to give. By default, the positive class's."),
            *advice,
        ],
    )


def document() -> Json:
    """The document. What the live page loads from under /page/ is no part of the API."""

    def plain(about: str) -> Json:
        return _answer(about, media="text/plain")

    models = _answer("The models.", record(models=list_of(ref("Model"))))
    alerts = _answer("Each rule on each slice.", record(alerts=list_of(ref("Alert"))))
    unready = {"503": plain("The data directory cannot be written.")}
    page = _answer("The page. It asks for the read token to fetch its data.", media="text/html")
    reloaded = _answer("The new config runs.", record(reloaded={"const": True}))
    archive = _answer("What `evalmon restore` takes.", {}, "application/x-tar")
    reads = {
        "/api/v1/models": _operation("listModels", "List the models", "read", models),
        "/api/v1/models/{model}/windows/{window}": _report(),
        "/api/v1/alerts": _operation("listAlerts", "List the alerts", "read", alerts),
        "/metrics": _operation("scrape", "Scrape", "read", plain("Prometheus's text format.")),
        "/-/healthy": _operation("healthy", "Liveness", None, plain("The process runs.")),
        "/-/ready": _operation("ready", "Readiness", None, plain("Ready."), responses=unready),
        "/": _operation("page", "The live page", None, page),
    }
    writes = {
        "/api/v1/events": _events(),
        "/api/v1/backup": _operation("backUp", "Download the state", "write", archive, 503),
        "/-/reload": _operation("reload", "Reload the config", "write", reloaded, 400, 403, 503),
    }
    tokens = {
        right: {"type": "http", "scheme": "bearer", "description": f"The {right} token, if set."}
        for right in ("read", "write")
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "evalmon", "version": __version__},
        "servers": [{"url": "http://127.0.0.1:8750"}],
        "paths": {path: {"post": operation} for path, operation in writes.items()}
        | {path: {"get": operation} for path, operation in reads.items()},
        "components": {"securitySchemes": tokens, "schemas": SCHEMAS},
    }
