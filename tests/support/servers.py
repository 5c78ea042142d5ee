"""Real servers on loopback. Each is a context manager that stops what it started."""

import asyncio
import json
import logging
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import httpx
import uvloop
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.basics import EVALMON, eventually, free_port, program, usual_umask


class Server:
    """A process that answers /-/ready. It keeps its port and folder across restarts."""

    scheme = "http"

    def __init__(self, folder, **client):
        self.folder, self.port, self.process, self.popen = folder, free_port(), None, {}
        folder.mkdir(parents=True, exist_ok=True)
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{self.scheme}://{self.address}"
        if self.scheme == "http":
            client["verify"] = False  # or each client would load every certificate authority
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False, **client)

    def command(self):
        raise NotImplementedError

    def write(self, name, content):
        text = content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
        (self.folder / name).write_text(text)
        return self.folder / name

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def start(self):
        with (self.folder / "log").open("ab") as log:
            command = list(map(str, self.command()))
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self.popen)
        try:
            eventually(self._ready)
        except BaseException:
            self.kill()
            raise
        return self

    def _ready(self):
        assert self.process.poll() is None, self.log
        return self.answers()

    def answers(self):
        try:
            return self.http.get("/-/ready").status_code == 200
        except httpx.TransportError:
            return False

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        """End as abruptly as possible, and start again on the same data."""
        self.kill()
        return self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.http.close()


class Service(Server):
    """`evalmon serve`. `config` is YAML text or plain data."""

    def __init__(self, folder, config, *flags, **client):
        super().__init__(folder, **client)
        self.config, self.flags = self.write("monitor.yaml", config), flags
        self.data = folder / "data"

    def command(self):
        places = ["--config", self.config, "--listen", self.address, "--data", self.data]
        return [*EVALMON, "serve", *places, *self.flags]

    def post(self, records, **options):
        return self.http.post("/api/v1/events", json=records, **options)

    def report(self, model, window, **query):
        path = f"/api/v1/models/{model}/windows/{window}"
        return self.http.get(path, params=query).raise_for_status().json()

    def alerts(self):
        return self.http.get("/api/v1/alerts").raise_for_status().json()["alerts"]

    def metric(self, name, **labels):
        return sample(self.http.get("/metrics").raise_for_status().text, name, **labels)


class ServiceInThread(Service):
    """`evalmon serve` in a thread of the test's process, and so in the quick tier.

    It answers real HTTP, but it has no `process` to signal or to limit, and cannot be killed.
    """

    def start(self):
        from monitor.interfaces.cli.main import app

        self._undo = ExitStack()
        self._undo.enter_context(usual_umask())
        log = self._undo.enter_context(closing(logging.FileHandler(self.folder / "log")))
        logging.root.addHandler(log)
        self._undo.callback(logging.root.removeHandler, log)
        logging.getLogger("evalmon").setLevel(logging.INFO)
        self._loop, self._thread = _LoopWithoutSignals(), ThreadPoolExecutor(1)
        arguments = [*map(str, self.command()[len(EVALMON) :])]
        with mock.patch("signal.signal"), mock.patch("uvloop.run", self._run_on_loop):
            self._serving = self._thread.submit(app, arguments, standalone_mode=False)
            try:
                eventually(self._ready)
            except BaseException:
                self.stop()
                raise
        return self

    def _run_on_loop(self, coroutine):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            return runner.run(coroutine)

    def _ready(self):
        assert not self._serving.done(), self._serving.result()
        return self.answers()

    def stop(self):
        """Do what SIGTERM does. Raises what the service raised."""
        if not self._serving.done():
            self._loop.call_soon_threadsafe(self._loop.signal_handlers[signal.SIGTERM])
        self._thread.shutdown()
        self._undo.close()
        self._serving.result()

    def kill(self):
        raise NotImplementedError("a thread cannot be killed: use `Service`")

    def restart(self):
        self.stop()
        return self.start()

    def __exit__(self, *_):
        self.http.close()
        self.stop()


class _LoopWithoutSignals(uvloop.Loop):
    """Only the main thread may handle signals, so this keeps the handlers to be called by hand."""

    def __init__(self):
        super().__init__()
        self.signal_handlers = {}

    def add_signal_handler(self, number, callback, *arguments):
        self.signal_handlers[number] = partial(callback, *arguments)


def sample(scrape, name, /, **labels):
    """The value of the one series with this name and these labels, or None if there is none."""
    found = [
        series.value
        for family in text_string_to_metric_families(scrape)
        for series in family.samples
        if series.name == name and labels.items() <= series.labels.items()
    ]
    assert len(found) <= 1, f"{len(found)} series match"
    return found[0] if found else None


class Prometheus(Server):
    """Scrapes `targets` each second, as the job `evalmon`. `more` adds to its config."""

    def __init__(self, folder, targets=(), flags=(), **more):
        super().__init__(folder)
        job = {"job_name": "evalmon", "static_configs": [{"targets": list(targets)}]}
        every = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        self.config = self.write("config.yml", {"global": every, "scrape_configs": [job], **more})
        self.data, self.flags = folder / "data", flags

    def command(self):
        return [
            program("prometheus"),
            f"--config.file={self.config}",
            f"--storage.tsdb.path={self.data}",
            f"--web.listen-address={self.address}",
            *self.flags,
        ]

    def query(self, expression, **more):
        answer = self.http.get("/api/v1/query", params={"query": expression, **more})
        assert answer.status_code == 200, answer.text
        return answer.json()["data"]["result"]


class Alertmanager(Server):
    """Passes every alert, and its resolution, straight to one webhook."""

    def __init__(self, folder, webhook_url):
        super().__init__(folder)
        route = {
            "receiver": "hook",
            "group_by": ["..."],
            "group_wait": "0s",
            "group_interval": "1s",
        }
        hook = {"name": "hook", "webhook_configs": [{"url": webhook_url, "send_resolved": True}]}
        self.config = self.write("config.yml", {"route": route, "receivers": [hook]})

    def command(self):
        return [
            program("prometheus-alertmanager", "alertmanager"),
            f"--config.file={self.config}",
            f"--storage.path={self.folder / 'data'}",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
        ]


class Webhook:
    """Keeps the JSON bodies that it accepts. Set `status` to make it refuse them."""

    def __init__(self):
        self.bodies, self.headers, self.attempts, self.status = [], [], 0, 200
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.attempts += 1
                if (status := hook.status) == 200:
                    hook.headers.append(self.headers)
                    hook.bodies.append(body)
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
