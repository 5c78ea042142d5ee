"""Each stated limit, passed tenfold or more, against a service with a cap on its memory."""

import json
import resource
import socket
import zlib

import pytest

from tests.support.basics import eventually
from tests.support.monitors import config
from tests.support.servers import Service, ServiceInThread

HIT = {"prediction": 1, "actual": 1}
MIB = 1 << 20


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    model = {"segments": ["s"], "windows": {"w": {"duration": "1h"}}}
    models = dict.fromkeys(["m", "prediction", "version", "s"], model)
    with Service(tmp_path_factory.mktemp("limits"), {"models": models}) as running:
        resource.prlimit(running.process.pid, resource.RLIMIT_DATA, (2048 * MIB, 2048 * MIB))
        yield running
        assert running.post(HIT | {"model": "m"}).status_code == 200
        assert running.http.get("/metrics").status_code == 200
        assert "Traceback" not in running.log


def post(service, body, kind="application/x-ndjson", model="m", **headers):
    headers = {"Content-Type": kind, **headers}
    return service.http.post(f"/api/v1/events?model={model}", content=body, headers=headers)


def connect(service, text=""):
    connection = socket.create_connection(("127.0.0.1", service.port), timeout=30)
    connection.sendall(text.encode())
    return connection


def head(length):
    return (
        "POST /api/v1/events?model=m HTTP/1.1\r\nHost: test\r\n"
        f"Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
    )


def test_a_gzip_bomb(service):
    packer = zlib.compressobj(1, wbits=31)
    bomb = b"".join(packer.compress(b"\n" * MIB) for _ in range(640)) + packer.flush()
    answer = post(service, bomb, **{"Content-Encoding": "gzip"})
    assert answer.status_code == 413 and "limits.body_bytes" in answer.text


def test_a_huge_body_is_refused_before_it_is_sent(service):
    with connect(service, head(640 * MIB)) as connection:
        assert b" 413 " in connection.recv(4096)


def test_a_huge_body_of_no_stated_length(service):
    answer = post(service, (b"\n" * MIB for _ in range(640)))
    assert answer.status_code == 413 and "limits.body_bytes" in answer.text


@pytest.mark.parametrize("kind", ["application/json", "application/x-ndjson"])
@pytest.mark.parametrize(
    "value, limit",
    [
        ("[" * 320 + "]" * 320, "limits.json_depth"),
        ("[" * 200_000 + "]" * 200_000, "limits.json_depth"),
        ('"' + "x" * 10 * MIB + '"', "limits.record_bytes"),
    ],
    ids=["nested", "very nested", "giant"],
)
def test_an_outsize_record(service, kind, value, limit):
    answer = post(service, f'{{"prediction": 1, "actual": 1, "note": {value}}}\n', kind)
    assert answer.status_code in (400, 413) and limit in answer.text


@pytest.mark.parametrize("field", ["id", "prediction", "version", "s"])
def test_long_text(service, field):
    answer = post(service, json.dumps(HIT | {field: "x" * 2560}))
    assert answer.status_code == 400 and "limits.text_bytes" in answer.text


@pytest.mark.parametrize(
    "field, accepted, limit",
    [("prediction", 1000, "limits.classes"), ("version", 20, "limits.versions"), ("s", 10**6, "")],
)
def test_a_million_distinct_values(service, field, accepted, limit, monkeypatch):
    monkeypatch.setattr(service.http, "timeout", 300)  # other tests share the cores
    other = "note" if field == "prediction" else "prediction"
    body = f"{field},{other}\n" + "".join(f"v{number},1\n" for number in range(10**6))
    answer = post(service, body, "text/csv", model=field)
    assert answer.json()["accepted"] == accepted and limit in answer.text
    [model] = (m for m in service.http.get("/api/v1/models").json()["models"] if m["name"] == field)
    assert len(model["segments"]["s"]) == (101 if field == "s" else 0)


def test_headers_without_end(service):
    with connect(service, "GET / HTTP/1.1\r\nX: " + "x" * 70_000) as connection:
        assert b" 431 " in connection.recv(4096)


def test_clients_that_stall_are_dropped_and_give_back_their_room(tmp_path):
    limits = {"request_timeout": "3s", "queue_bytes": 10_000}
    with ServiceInThread(tmp_path, config({"limits": limits})) as service:
        stalled = [connect(service, text) for text in ("", "POST /api", head(20_000) + " " * 9000)]
        eventually(lambda: service.metric("evalmon_queue_bytes") > 9000)
        full = service.post(HIT)
        assert (full.status_code, full.headers["Retry-After"]) == (429, "1")
        for connection in stalled:
            with connection:
                assert b"limits.request_timeout" in connection.recv(4096)
        eventually(lambda: service.post(HIT).status_code == 200)
        assert service.report("m", "total")["pairs"] == 1
