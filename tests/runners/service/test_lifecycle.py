import resource
import signal
import socket

import pytest

from tests.support.basics import eventually, run
from tests.support.crashes import crash_rounds
from tests.support.monitors import config
from tests.support.servers import Service, ServiceInThread

HIT = {"prediction": 1, "actual": 1}
WINDOWS = {"kept": {"duration": "1h"}, "changed": {"last": 10}, "removed": {"last": 5}}
EDITED = {"kept": {"duration": "60m"}, "changed": {"last": 2}}
RELOADED = "evalmon_config_last_reload_successful"


def test_a_bad_reload_leaves_the_old_config_running(tmp_path):
    with Service(tmp_path, config(), "--enable-reload") as service:
        service.write("monitor.yaml", "models: {m: {windos: {}}}")
        answer = service.http.post("/-/reload")
        assert answer.status_code == 400 and "monitor.yaml:1" in answer.text
        assert service.metric(RELOADED) == 0
        assert service.post(HIT).status_code == 200
        service.write("monitor.yaml", config())
        service.process.send_signal(signal.SIGHUP)
        eventually(lambda: service.metric(RELOADED) == 1)
        assert service.report("m", "total")["pairs"] == 1


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_an_edit_keeps_unchanged_windows_and_warms_changed_ones(tmp_path, how):
    with ServiceInThread(tmp_path, config(windows=WINDOWS), "--enable-reload") as service:
        service.post([HIT, HIT, {"prediction": 0, "actual": 1}])
        service.write("monitor.yaml", config(windows=EDITED, classes=[2, 1, 0], positive=1))
        if how == "reload":
            service.http.post("/-/reload").raise_for_status()
        else:
            service.stop()
            service.start()
        kept, changed = service.report("m", "kept"), service.report("m", "changed")
        assert (kept["matrix"][1], kept["warming"]) == ([0, 2, 1], False)
        assert (changed["pairs"], changed["warming"]) == (0, True)
        assert service.metric("evalmon_window_warming", window="changed") == 1
        assert "window 'changed' are set aside" in service.log
        assert "window 'removed' are set aside" in service.log
        service.post([HIT, HIT])
        assert service.report("m", "changed")["warming"] is False


def test_sigterm_finishes_a_request_in_flight_and_exits_0(tmp_path):
    body = b'{"prediction": 1, "actual": 1}'
    head = f"POST /api/v1/events HTTP/1.1\r\nHost: test\r\nContent-Length: {len(body)}\r\n"
    with Service(tmp_path, config()) as service:
        with socket.create_connection(("127.0.0.1", service.port), timeout=30) as connection:
            connection.sendall(head.encode() + b"Content-Type: application/json\r\n\r\n")
            eventually(lambda: service.metric("evalmon_queue_bytes"))
            service.process.terminate()
            eventually(lambda: not service.answers())
            connection.sendall(body)
            assert b" 200 " in connection.recv(4096)
        assert service.process.wait(30) == 0
        assert service.start().report("m", "total")["pairs"] == 1


def test_a_disk_that_takes_no_more_answers_503_and_recovers(tmp_path):
    """A limit on file size makes every write fail in the kernel, as a full disk does."""
    with Service(tmp_path, config()) as service:
        service.post([HIT | {"id": number} for number in range(2000)])
        unlimited = resource.RLIM_INFINITY
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (20_000, unlimited))
        refused = {"records": [HIT, {"id": 0, "actual": 0}], "headers": {"Idempotency-Key": "k"}}
        for _ in range(2):
            answer = service.post(**refused)
            assert (answer.status_code, answer.headers["Retry-After"]) == (503, "1")
        assert service.http.get("/-/ready").status_code == 503
        assert service.http.get("/-/healthy").status_code == 200
        assert service.metric("evalmon_storage_healthy") == 0
        assert service.report("m", "total")["matrix"] == [[0, 0], [0, 2000]]
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        eventually(service.answers)
        assert service.post(**refused).status_code == 200
        service.kill()
        assert service.start().report("m", "total")["matrix"] == [[0, 1], [0, 2000]]


def test_counts_are_exact_after_sigkill_under_load(tmp_path):
    found, expected = crash_rounds(tmp_path, rounds=3, seed=0)
    assert found == [expected] * len(found)


def test_a_second_process_is_refused_and_a_backup_restores(tmp_path):
    archive = tmp_path / "backup.tar"
    with Service(tmp_path / "first", config()) as service:
        service.post([HIT, {"id": "late", "prediction": 0}])
        second = run(
            "serve", "--config", service.config, "--data", service.data, "--listen", "127.0.0.1:0"
        )
        assert second.returncode == 2 and "in use by another evalmon" in second.stderr
        assert run("backup", archive, "--url", service.url).returncode == 0
        eventually(lambda: not list(service.data.glob("scratch/*")))
        assert "already holds data" in run("restore", archive, "--data", service.data).stderr
    restored = Service(tmp_path / "second", config())
    (tmp_path / "cut.tar").write_bytes(archive.read_bytes()[:-2048])
    assert run("restore", tmp_path / "cut.tar", "--data", restored.data).returncode == 2
    assert run("restore", archive, "--data", restored.data).returncode == 0
    written = [archive, *service.data.rglob("*"), restored.data, *restored.data.rglob("*")]
    assert [path for path in written if path.stat().st_mode & 0o007] == []
    with restored:
        restored.post({"id": "late", "actual": 1})
        assert restored.report("m", "total")["matrix"] == [[0, 0], [1, 1]]
