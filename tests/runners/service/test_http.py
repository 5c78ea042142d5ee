import gzip
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.basics import HOSTILE, eventually, program
from tests.support.servers import Prometheus, ServiceInThread

HIT = {"prediction": 1, "actual": 1}
MODELS = ["visible", "partial", "once", "crowd", "formats", "scraped", "a/b", "hostile", "open"]
NDJSON = {"Content-Type": "application/x-ndjson"}
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    model = {"classes": [0, 1], "segments": ["s"], "windows": {"w": {"duration": "1h"}}}
    models = dict.fromkeys(MODELS, model)
    models["hostile"] = models["open"] = {**model, "classes": None}
    rule = {
        "name": "Low",
        "model": "scraped",
        "metric": "recall",
        "window": "w",
        "below": 0.9,
        "min_support": 1,
    }
    config = {"evaluation_interval": "1s", "models": models, "alerts": [rule]}
    with ServiceInThread(tmp_path_factory.mktemp("service"), config) as running:
        yield running
        assert "Traceback" not in running.log


def test_a_200_is_visible_to_the_next_read(service):
    for pairs in range(1, 6):
        answer = service.post(HIT | {"model": "visible"})
        assert answer.json() == {"accepted": 1, "rejected": 0, "errors": []}
        assert service.report("visible", "w")["pairs"] == pairs


def test_a_bad_row_is_rejected_by_itself(service):
    rows = [HIT, {"prediction": 9}, HIT | {"model": "nope"}, HIT]
    answer = service.post(rows, params={"model": "partial"})
    assert (answer.status_code, [e["row"] for e in answer.json()["errors"]]) == (200, [2, 3])
    assert service.report("partial", "w")["pairs"] == 2
    assert service.metric("evalmon_rejected_events_total", model="partial") == 1
    assert service.post(rows[1], params={"model": "partial"}).status_code == 400


def test_a_repeated_key_gets_the_first_answer_and_counts_nothing(service):
    def post(rows):
        return service.post(rows, params={"model": "once"}, headers={"Idempotency-Key": "k"}).json()

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(post, [[HIT, {}]] * 16))
    assert answers == [post([HIT] * 5)] * 16
    assert service.report("once", "w")["pairs"] == 1


def test_requests_that_share_a_commit_each_get_their_own_receipt(service):
    def post(number):
        rows = [HIT] * (number % 4) + [{"prediction": f"bad{number}"}]
        return service.post(rows, params={"model": "crowd"}).json()

    with ThreadPoolExecutor(16) as pool:
        for number, answer in enumerate(pool.map(post, range(200))):
            [error] = answer["errors"]
            assert error["row"] == answer["accepted"] + 1 == number % 4 + 1
            assert f"'bad{number}'" in error["reason"]
    assert service.report("crowd", "w")["pairs"] == 300


def test_each_format_counts_plain_or_gzipped(service):
    bodies = {
        "application/json; charset=utf-8": json.dumps([HIT]),
        "application/x-ndjson": json.dumps(HIT) + "\n",
        "text/csv": "prediction,actual\n1,1\n",
    }
    for kind, text in bodies.items():
        packed = gzip.compress(text.encode())
        for body, more in ((text, {}), (packed, {"Content-Encoding": "gzip"})):
            headers = {"Content-Type": kind, **more}
            service.http.post("/api/v1/events?model=formats", content=body, headers=headers)
    assert service.report("formats", "w")["pairs"] == 6


@pytest.mark.parametrize(
    "method, path, options, status, message",
    [
        ("POST", "/api/v1/events", {"content": "{", "headers": JSON}, 400, "JSON"),
        (
            "POST",
            "/api/v1/events",
            {"content": "x", "headers": {"Content-Type": "a/b"}},
            415,
            "csv",
        ),
        ("POST", "/api/v1/events", {"json": HIT}, 400, "needs a model"),
        ("POST", "/api/v1/events?model=visble", {"json": HIT}, 400, "did you mean 'visible'"),
        ("GET", "/api/v1/events", {}, 405, "Not Allowed"),
        ("GET", "/api/v1/models/visble/windows/w", {}, 404, "did you mean 'visible'"),
        ("GET", "/api/v1/models/a%2Fb/windows/x", {}, 404, "no window 'x'"),
        ("GET", "/api/v1/models/a%2Fb/windows/w?version=%ff", {}, 404, "no version"),
        ("GET", "/api/v1/models/a%2Fb/windows/w?segment=s", {}, 400, "its value"),
        ("POST", "/-/reload", {}, 403, "--enable-reload"),
    ],
)
def test_a_bad_request_gets_its_status_and_a_reason(
    service, method, path, options, status, message
):
    answer = service.http.request(method, path, **options)
    assert (answer.status_code, message in answer.text) == (status, True), answer.text


def test_real_prometheus_scrapes_the_right_recall_and_the_alert(service, tmp_path):
    service.post([HIT, HIT, HIT, {"prediction": 0, "actual": 1}], params={"model": "scraped"})
    odd = [{"prediction": name, "actual": name, "s": name} for name in HOSTILE]
    service.post(odd, params={"model": "hostile"})
    with Prometheus(tmp_path, [service.address]) as prometheus:
        eventually(lambda: prometheus.query('evalmon_alert_firing{alert="Low"} == 1'))
        [recall] = prometheus.query('evalmon_recall_ratio{model="scraped",class="1"}')
        found = prometheus.query('evalmon_segment_recall_ratio{model="hostile"}')
    assert recall["value"][1] == "0.75"
    assert {(s["metric"]["class"], s["metric"]["value"]) for s in found} == {
        (n, n) for n in HOSTILE
    }
    assert "alert 'Low' firing" in service.log


def test_promtool_finds_nothing_wrong_with_the_scrape(service):
    rows = [HIT | {"score": 0.9, "s": "x"}, {"score": 0.2, "actual": 0}, {"score": 0.4, "id": 1}]
    service.post(rows, params={"model": "a/b"})
    command = [program("promtool"), "check", "metrics"]
    scrape = service.http.get("/metrics").text
    result = subprocess.run(command, input=scrape, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
