"""A body too large for one commit counts wholly or not at all, whatever happens meanwhile."""

import json
import resource
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.basics import EVALMON, eventually
from tests.support.monitors import config
from tests.support.servers import Service, ServiceInThread

ROWS = 30_000
KEY = {"Idempotency-Key": "k"}
# A bucket for each row makes counting slow enough to be interrupted.
CONFIG = config(
    windows={"total": {"lifetime": True}, "day": {"duration": "1d", "resolution": "1s"}}
)
MATRIX = [[ROWS // 2, 0], [ROWS // 2, 0]]


def slow_body():
    """`ROWS` pairs with no ids, so that a row counted twice shows, and then a bad row."""
    now = int(time.time())
    rows = (f"{now - age},0,{age % 2}" for age in range(ROWS))
    return "\n".join(["timestamp,prediction,actual", *rows, "never,0,0"])


def post(service, body, kind="text/csv", headers=KEY):
    headers = {"Content-Type": kind, **headers}
    return service.http.post("/api/v1/events", content=body, headers=headers)


def pairs(service):
    return service.report("m", "total")["pairs"]


def assert_whole_receipt(answer):
    receipt = answer.json()
    assert (answer.status_code, receipt["accepted"], receipt["rejected"]) == (200, ROWS, 1)
    assert [error["row"] for error in receipt["errors"]] == [ROWS + 1]


@pytest.fixture
def halfway(tmp_path):
    """A service that has counted part of a body, and the answer to come."""
    with ThreadPoolExecutor(1) as pool, Service(tmp_path, CONFIG, "--enable-reload") as service:
        answer = pool.submit(post, service, slow_body())
        while not (counted := pairs(service)):
            assert not answer.done()
        assert counted < ROWS
        yield service, answer


def test_other_requests_are_answered_meanwhile_and_a_reload_waits(halfway):
    service, answer = halfway
    assert service.post({"prediction": 1, "actual": 1}).json()["accepted"] == 1
    assert service.metric("evalmon_storage_healthy") == 1
    assert pairs(service) < ROWS
    with ThreadPoolExecutor(1) as pool:
        repeat = pool.submit(service.post, {"prediction": 1, "actual": 1}, headers=KEY)
        other = CONFIG["models"]["m"] | {"fields": {"version": "actual"}}
        service.write("monitor.yaml", {"models": {"m": other}})
        assert service.http.post("/-/reload").status_code == 200
    assert_whole_receipt(answer.result())
    assert_whole_receipt(repeat.result())
    assert service.report("m", "total")["matrix"] == [[ROWS // 2, 0], [ROWS // 2, 1]]


def test_the_rest_is_counted_before_ready_after_sigkill_and_from_a_backup(halfway, tmp_path):
    service, answer = halfway
    (tmp_path / "backup.tar").write_bytes(service.http.post("/api/v1/backup").content)
    service.kill()
    assert isinstance(answer.exception(), httpx.TransportError)
    assert service.start().report("m", "total")["matrix"] == MATRIX
    assert "counting the last" in service.log
    assert_whole_receipt(post(service, slow_body()))
    assert pairs(service) == ROWS
    restored = Service(tmp_path / "restored", CONFIG)
    command = [*EVALMON, "restore", tmp_path / "backup.tar", "--data", restored.data]
    subprocess.run(command, check=True)
    with restored:
        assert restored.report("m", "total")["matrix"] == MATRIX


def test_a_disk_that_fills_halfway_answers_202_and_the_rest_is_counted_later(halfway):
    service, answer = halfway
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (20_000, unlimited))
    for each in (answer.result(), service.post({"prediction": 1}, headers=KEY)):
        assert (each.status_code, each.json()["accepted"]) == (202, pairs(service))
        assert each.json()["pending"] == ROWS + 1 - pairs(service)
    assert post(service, slow_body(), headers={}).status_code == 503
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    eventually(lambda: pairs(service) == ROWS)
    assert_whole_receipt(post(service, slow_body()))
    assert service.report("m", "total")["matrix"] == MATRIX


def test_rows_that_a_new_config_cannot_read_are_rejected_and_block_nothing(tmp_path):
    with ThreadPoolExecutor(1) as pool, Service(tmp_path, CONFIG) as service:
        pool.submit(post, service, slow_body().replace("actual", "actual,city,city"))
        while not pairs(service):
            pass
        service.kill()
        service.write("monitor.yaml", config(segments=["city"]))
        receipt = post(service.start(), "prediction\n1").json()
        assert (receipt["accepted"], receipt["rejected"]) == (n := pairs(service), ROWS + 1 - n)
        assert "several columns" in receipt["errors"][0]["reason"]


def test_an_error_of_the_whole_body_counts_nothing_however_late_it_shows(tmp_path):
    models = config()["models"] | {"n": config(segments=["city"])["models"]["m"]}
    array = json.dumps([{"model": "m", "prediction": 1, "actual": 1}] * ROWS)
    rows = b"model,prediction,actual,city,city\n" + b"m,1,1,a,b\n" * ROWS
    with ServiceInThread(tmp_path, {"models": models}) as service:
        for body, kind, words in [
            (array[:-1], "application/json", "never closed"),
            (rows + b"m,1,1,\xe9,b", "text/csv", "not UTF-8"),
            (rows + b"n,1,1,a,b", "text/csv", "several columns"),
        ]:
            answer = post(service, body, kind)
            assert (answer.status_code, pairs(service)) == (400, 0)
            assert words in answer.json()["error"]
        assert post(service, array, "application/json").json()["accepted"] == pairs(service) == ROWS
