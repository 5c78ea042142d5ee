import doctest
import json
import os
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from monitor import Client, ConfigError
from monitor.interfaces.client import background
from monitor.interfaces.client.transport import Transport
from tests.support.basics import eventually, free_port, program
from tests.support.monitors import config
from tests.support.servers import Service


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    settings = config(segments=["city"], threshold=0.29)
    with Service(tmp_path_factory.mktemp("client"), settings) as running:
        yield running


@pytest.fixture
def flaky():
    """Answers with each of `statuses` in turn, where None hangs up, and then accepts."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            lines = self.rfile.read(int(self.headers["Content-Length"])).splitlines()
            server.seen.append((self.headers, list(map(json.loads, lines))))
            if status := server.statuses.pop(0) if server.statuses else 200:
                self.send_response(status)
                self.send_header("Retry-After", "7" if status == 429 else "0")
                self.end_headers()
                receipt = {"accepted": len(lines), "rejected": 0, "errors": []}
                self.wfile.write(json.dumps(receipt if status == 200 else {"error": "no"}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.statuses = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout


def test_predictions_and_outcomes_from_many_threads_are_all_counted(service):
    with Client(service.url, version="threads", batch_size=50) as client:

        def serve(id):
            client.predict(np.int64(id), score=np.float32(0.29), city="Bern")
            client.outcome(id, np.bool_(id % 4 == 0) * 1)

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(serve, range(1000)))
        client.predict(prediction="neither")
    assert (client.accepted, client.rejected, client.dropped, client.pending) == (2000, 1, 0, 0)
    found = service.report("m", "total", version="threads", segment="city", value="Bern")
    assert found["matrix"] == [[0, 750], [0, 250]]


def test_retries_keep_their_key_and_honour_retry_after(flaky):
    flaky.statuses[:], pauses = [None, 503, 429], []
    with closing(Transport(flaky.url)) as transport:
        for _ in range(2):
            (answer,) = transport.deliver([b"{}"], lambda wait, *_: not pauses.append(wait))
            assert answer.accepted == 1
    keys = [headers["Idempotency-Key"] for headers, _ in flaky.seen]
    assert keys[:4] == keys[:1] * 4
    assert keys[4] != keys[0]
    assert pauses[0] <= pauses[1] < 1
    assert pauses[2] == 7


def test_events_go_without_a_flush_and_carry_the_time_they_were_made(flaky):
    flaky.statuses[:] = [503]
    with Client(flaky.url, token="abc", flush_interval=0.01) as client:
        before = time.time()
        client.predict("a", scores={"cat": 0.5})
        after = time.time()
        eventually(lambda: client.accepted)
    headers, (event,) = flaky.seen[-1]
    assert before <= event.pop("timestamp") <= after
    assert (event, headers["Authorization"]) == ({"id": "a", "score_cat": 0.5}, "Bearer abc")


def test_a_refused_batch_is_counted_as_dropped_and_the_next_goes(flaky):
    flaky.statuses[:] = [415]
    with Client(flaky.url) as client:
        client.predict(1, 1)
        assert not client.flush()
        client.predict(2, 1)
        assert client.flush()
    assert (client.accepted, client.dropped) == (1, 1)


@pytest.mark.parametrize("status", [401, 403])
def test_a_batch_waits_for_its_token_to_be_put_right(flaky, status):
    flaky.statuses[:] = [status]
    with Client(flaky.url) as client:
        client.predict(1, 1)
        assert client.flush()
    assert (client.accepted, client.dropped) == (1, 0)


def test_with_the_monitor_down_the_buffer_is_bounded_and_nothing_raises():
    client = Client(f"http://127.0.0.1:{free_port()}", buffer_size=10)
    for id in range(25):
        client.predict(id, 1)
    client.predict(object(), scores=3)
    client.outcome("\ud800", 1)
    assert not client.flush(0.05)
    assert (client.pending, client.dropped) == (10, 17)
    client.close(0)
    client.predict(1, 1)
    assert (client.pending, client.dropped) == (0, 28)


@pytest.mark.long
def test_events_wait_for_a_monitor_that_starts_late(tmp_path):
    late = Service(tmp_path, config())
    with Client(late.url, flush_interval=0.01) as client:
        client.predict(prediction=1, actual=1)
        with late:
            assert client.flush(60)
            assert late.report("m", "total")["pairs"] == 1


def test_events_wait_for_a_certificate_that_is_trusted(tmp_path, caplog):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", cert]
    subprocess.run(command, check=True, capture_output=True)

    class Secure(Service):
        scheme = "https"

    flags, trust = ("--tls-cert", cert, "--tls-key", key), ssl.create_default_context(cafile=cert)
    with Secure(tmp_path, config(), *flags, verify=trust) as secure:
        for tls in (cert, trust):
            with Client(secure.url, tls=tls) as client:
                client.predict(prediction=1)
                assert client.flush(60) and client.accepted == 1
        with Client(secure.url, tls=(doubting := ssl.create_default_context())) as client:
            client.predict(prediction=1)
            eventually(lambda: "CERTIFICATE_VERIFY_FAILED" in caplog.text)
            assert (client.pending, client.accepted, client.dropped) == (1, 0, 0)
            doubting.load_verify_locations(cert)
            assert client.flush(60) and client.accepted == 1


FORKING = """
import os, sys
from monitor import Client
client = Client(sys.argv[1], version="fork", flush_interval=60)
client.predict(prediction=0, actual=0)
client.flush()
client.predict(prediction=0, actual=1)
if os.fork():
    os.wait()
else:
    client.predict(prediction=1, actual=1)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_a_fork_each_process_sends_its_own_events_at_exit(service):
    python(FORKING, service.url)
    assert service.report("m", "total", version="fork")["matrix"] == [[1, 0], [1, 1]]


def test_the_docstrings_example_runs(flaky):
    failed, attempted = doctest.testmod(background, extraglobs={"monitor_url": flaky.url})
    assert attempted and not failed


def test_it_loads_no_heavy_library():
    loaded = python("import sys; from monitor import Client; print(*sys.modules)").split()
    assert not {"numpy", "polars", "pydantic", "starlette"}.intersection(loaded)


@pytest.mark.parametrize(
    "options", [{"url": "host:1"}, {"token": "a\nb"}, {"tls": "missing.pem"}, {"batch_size": 0}]
)
def test_a_bad_setting_fails_when_the_client_is_made(flaky, options):
    with pytest.raises(ConfigError):
        Client(**{"url": flaky.url, **options})
