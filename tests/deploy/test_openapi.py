"""docs/reference/openapi.json against the real service."""

import json
import time

import pytest
import yaml
from jsonschema import Draft202012Validator

from monitor.runners.service.routes import endpoints
from tests.deploy.tools import EXAMPLE, pairs
from tests.support.basics import ROOT, eventually
from tests.support.servers import ServiceInThread

DOCUMENT = json.loads((ROOT / "docs/reference/openapi.json").read_text())
OPERATIONS = {
    (method, path): operation
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
}
REPORT = "/api/v1/models/{model}/windows/{window}"
QUERIES = {
    "report": {"version": "v6"},
    "delays": {"version": "v6"},
    "series": {"metric": "recall", "version": "v6"},
    "explain": {"metric": "recall", "version": "v6"},
    "compare": {"baseline": "v6", "candidate": "v7"},
}
ACTIONS = {"retire": {"version": "v6"}, "retract": {"ids": ["a"]}, "forget": {"all": True}}
ACTIONS["accept"] = {"alert": "Drifting"}


def closed(schema):
    """The schema with every record closed, so that a key which it lacks fails too."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    return schema | {"additionalProperties": False} if schema.get("required") else schema


def validate(schema, value):
    Draft202012Validator(closed(schema | {"components": DOCUMENT["components"]})).validate(value)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("openapi")
    flags = ["--enable-reload", "--enable-admin"]
    for right in ("read", "write", "admin"):
        (folder / right).write_text(f"{right}-token")
        flags += [f"--{right}-token-file", folder / right]
    config = yaml.safe_load(EXAMPLE.read_text())
    config |= {"evaluation_interval": "1s", "limits": {"body_bytes": 100_000}}
    config["models"]["fraud"]["examples"] = 3
    config["alerts"].append({"name": "Drifting", "metric": "recall", "falls_below": "baseline"})
    config["models"]["fraud"].setdefault("outcomes", {})["settled_after"] = "1h"
    with ServiceInThread(folder, config, *flags) as running:
        yield running


@pytest.fixture
def ask(service):
    def request(method, path, status=200, window="hour", token=None, headers=None, **options):
        operation = OPERATIONS[method, path]
        token = token or next((name for way in operation["security"] for name in way), "no")
        headers = {"Authorization": f"Bearer {token}-token", **(headers or {})}
        url = path.format(model="fraud", window=window)
        answer = service.http.request(method, url, headers=headers, **options)
        assert answer.status_code == status, answer.text
        media = answer.headers["content-type"].partition(";")[0]
        schema = operation["responses"][str(status)]["content"][media]["schema"]
        if media == "application/json":
            validate(schema, answer.json())
        return answer

    return request


def test_the_document_lists_every_route_but_the_pages_own():
    served = {(endpoint.method.lower(), endpoint.path) for endpoint in endpoints()}
    assert {route for route in served if not route[1].startswith("/page/")} == set(OPERATIONS)


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_each_route_answers_as_described_and_needs_the_token_named(ask, method, path):
    body = {"json": pairs(hits=1)} if path.endswith("events") else {}
    if action := ACTIONS.get(path.rpartition("/")[2]):
        ask("post", "/api/v1/events", json=pairs(hits=1, version="v6"))
        eventually(lambda: '"v6"' in ask("get", "/api/v1/alerts").text)
        body = {"json": action | {"dry_run": True}}
    if query := QUERIES.get(path.rpartition("/")[2]):
        body = {"params": query}
        events = [
            row
            for hour in range(12)
            for version, hits in (("v6", 18), ("v7", 9))
            for row in pairs(
                hits, 20 - hits, version=version, country="de", timestamp=time.time() - 3600 * hour
            )
        ]
        ask("post", "/api/v1/events", json=events)
    ask(method, path, 400 if path.endswith("review") else 200, **body)  # `fraud` draws no cases
    ask(method, path, 401 if OPERATIONS[method, path]["security"] else 200, token="no", **body)


def test_the_cases_to_review_are_as_described(tmp_path):
    with ServiceInThread(tmp_path, {"models": {"m": {"review": {"per_day": 100}}}}) as service:
        service.post([{"id": "a", "prediction": 1, "score": 0.7}])
        answer = service.http.get("/api/v1/models/m/review").json()
    described = OPERATIONS["get", "/api/v1/models/{model}/review"]["responses"]["200"]
    validate(described["content"]["application/json"]["schema"], answer)
    assert [case["id"] for case in answer["cases"]] == ["a"]


def test_answers_with_data_are_as_described(ask):
    events = [
        *pairs(hits=60, false_alarms=9, score=0.9, country="de"),
        *pairs(misses=20, passes=200, score=0.2, country="fr"),
        *({"id": number, "score": 0.7, "timestamp": time.time()} for number in range(50)),
    ]
    body = OPERATIONS["post", "/api/v1/events"]["requestBody"]["content"]["application/json"]
    validate(body["schema"], events)
    assert ask("post", "/api/v1/events", json=[*events, {"score": 7}]).json()["rejected"] == 1
    for window in ("hour", "recent", "settled"):
        ask("get", REPORT, window=window)
    assert ask("get", REPORT, params={"segment": "country", "value": "de"}).json()["pairs"] == 69
    ask("get", "/api/v1/models")
    eventually(lambda: any(a["value"] for a in ask("get", "/api/v1/alerts").json()["alerts"]))


def test_every_parameter_of_the_report_is_read(ask):
    for parameter in OPERATIONS["get", REPORT]["parameters"]:
        if parameter["in"] == "query":
            status = 404 if parameter["name"] in ("version", "for_class") else 400
            ask("get", REPORT, status, params={parameter["name"]: "nonsense"})


def test_an_unknown_parameter_is_refused_with_the_likely_one(ask):
    assert "did you mean 'version'" in ask("get", REPORT, 400, params={"verison": "v7"}).text
    answer = ask("post", "/api/v1/events", 400, json=pairs(hits=1), params={"modle": "x"})
    assert "did you mean 'model'" in answer.text
    assert "two values" in ask("get", REPORT, 400, params={"version": ["v6", "v7"]}).text


def test_refusals_are_as_described(ask, service):
    events = ("post", "/api/v1/events")
    ask(*events, 400, json=[{"score": 7}])
    ask(*events, 400, json=pairs(hits=1), params={"model": "other"})
    ask(*events, 413, json=pairs(hits=5000))
    ask(*events, 415, content=b"<a/>", headers={"Content-Type": "text/xml"})
    ask("get", REPORT, 404, window="other")
    good = service.config.read_text()
    service.config.write_text("models: {}")
    ask("post", "/-/reload", 400)
    service.config.write_text(good)
