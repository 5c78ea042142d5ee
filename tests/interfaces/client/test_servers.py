"""The client inside real web servers, which are stopped while events are still buffered."""

import subprocess
import sys
from contextlib import suppress

import httpx
import pytest

from tests.support.basics import eventually, free_port
from tests.support.monitors import config
from tests.support.servers import Service

APP = """
import asyncio, functools
from monitor import Client

@functools.cache
def client():
    return Client({url!r}, version={version!r}, flush_interval=600)

if {at_import}:
    client()

async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        await receive()
        await send({{"type": "lifespan.startup.complete"}})
        await receive()
        client().predict(prediction=0, actual=0)  # the last moment at which an application runs
        await send({{"type": "lifespan.shutdown.complete"}})
    if scope["type"] == "http":
        if scope["path"] == "/predict":
            await asyncio.to_thread(lambda: client().predict(prediction=1, actual=1))
        await send({{"type": "http.response.start", "status": 204}})
        await send({{"type": "http.response.body"}})
"""
GUNICORN = "gunicorn app:app -w 2 -k uvicorn_worker.UvicornWorker -b 127.0.0.1:{port}"
SERVERS = {
    "gunicorn": (GUNICORN, True),
    "preloaded": (f"{GUNICORN} --preload", True),
    "made_in_a_request": (GUNICORN, False),
    "uvicorn": ("uvicorn app:app --host 127.0.0.1 --port {port}", True),
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("servers"), config()) as running:
        yield running


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGTERM")
@pytest.mark.parametrize("name", SERVERS)
def test_a_graceful_stop_sends_every_buffered_event(service, tmp_path, name):
    (command, at_import), port = SERVERS[name], free_port()
    (tmp_path / "app.py").write_text(APP.format(url=service.url, version=name, at_import=at_import))
    arguments = [sys.executable, "-m", *command.format(port=port).split()]
    http = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"Connection": "close"})

    def answers():
        with suppress(httpx.TransportError):
            return http.get("/").is_success

    with http, subprocess.Popen(arguments, cwd=tmp_path) as server:
        try:
            eventually(answers)
            for _ in range(50):
                http.get("/predict").raise_for_status()
        finally:
            server.terminate()
    [[at_shutdown, _], [_, in_requests]] = service.report("m", "total", version=name)["matrix"]
    assert in_requests == 50
    assert at_shutdown >= 1  # a second worker may be stopped before it has started
