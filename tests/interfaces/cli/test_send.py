import json
import re
import shutil
import time
from functools import partial
from hashlib import sha256
from itertools import count

import pytest

from monitor.interfaces.client.transport import DeliveryError, Transport
from tests.support import saved
from tests.support.basics import dataset, free_port, run
from tests.support.servers import Service

BANK = [[11683, 294], [1032, 555]]
MODEL = {"segments": ["city"], "fields": {"actual": "y"}, "windows": {"total": {"lifetime": True}}}
NAMES = (f"m{number}" for number in count())


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("send")
    (folder / "token").write_text("s3cret-s3cret-s3cret\n")
    config = {"models": {f"m{n}": MODEL for n in range(80)}, "limits": {"body_bytes": 200_000}}
    config["models"]["recent"] = {"windows": {"day": {"duration": "1d"}}}
    with Service(folder, json.dumps(config), "--write-token-file", folder / "token") as running:
        yield running


@pytest.fixture
def model():
    return next(NAMES)


@pytest.fixture
def send(capfd, monkeypatch, service, model):
    flags = "--url", service.url, "--model", model, "--token-file", service.folder / "token"
    return partial(saved.command, capfd, monkeypatch, "send", *flags)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events"


def test_the_bank_data_gives_its_published_matrix(send, service, model):
    assert send(dataset("bank_marketing.csv"))[:2] == (0, "accepted 13,564, rejected 0\n")
    assert service.report(model, "total")["matrix"] == BANK


def test_a_backfill_that_is_run_again_counts_only_what_is_new(send, service, model, tmp_path):
    # Equal files are different rows, and each takes several requests.
    files = [tmp_path / f"{name}.csv" for name in "ab"]
    for file in files:
        file.write_text("timestamp,y,prediction\n" + "2020-01-01,1,1\n" * 6000)
    assert send("--backfill", files[0])[0] == 0
    status, printed, warned = send("--backfill", *files)
    assert (status, printed) == (0, "accepted 6,000, rejected 0, already counted 6,000\n")
    assert "6,000 rows were sent before" in warned
    assert service.report(model, "total")["pairs"] == 12_000


def test_a_file_that_is_sent_again_counts_once_unless_told_otherwise(send, service, model, path):
    path.write_text("timestamp,y,prediction\n" + f"{time.time()},1,1\n" * 3)
    assert send(path)[:2] == (0, "accepted 3, rejected 0\n")
    copy = shutil.copy(path, path.with_name("copy"))
    for arguments in ([path], [copy], [path, "--backfill"]):
        status, printed, warned = send(*arguments)
        assert (status, printed) == (0, "accepted 0, rejected 0, already counted 3\n")
        assert "--again" in warned
    assert service.report(model, "total")["pairs"] == 3
    assert send(path, "--again") == (0, "accepted 3, rejected 0\n", "")
    assert service.report(model, "total")["pairs"] == 6


def test_an_interrupted_run_is_finished_by_the_next(send, service, model, path, monkeypatch):
    path.write_text("y,prediction\n" + "1,1\n" * 12_000)
    deliver, batches = Transport.deliver, count(1)

    def lose_the_second_answer(*arguments):
        receipts = list(deliver(*arguments))
        if next(batches) == 2:
            raise DeliveryError("the connection broke")
        return receipts

    monkeypatch.setattr(Transport, "deliver", lose_the_second_answer)
    status, _, said = send(path)
    assert status == 2 and "no row will count twice" in said
    assert send(path)[:2] == (0, "accepted 2,000, rejected 0, already counted 10,000\n")
    assert service.report(model, "total")["pairs"] == 12_000


def test_files_that_only_begin_alike_and_other_readings_all_count(send, service, model, path):
    for last in ("1,0", "0,1"):
        path.write_text("y,prediction\n" + "0,0\n" * 5000 + last)
        assert send(path)[0] == 0
    assert send(path, "--set", "city=Bern")[0] == 0
    assert service.report(model, "total")["matrix"] == [[15_000, 2], [1, 0]]


def test_a_backfill_that_the_last_release_sent_is_still_known(send, service, model, path):
    path.write_text(row := json.dumps({"timestamp": 1e9, "y": 1, "prediction": 1}).replace(" ", ""))
    query = f"model={model}&backfill=true"
    headers = {
        "Idempotency-Key": sha256(f"{query} {row}".encode()).hexdigest() + "-1",
        "Content-Type": "application/x-ndjson",
        "Authorization": "Bearer s3cret-s3cret-s3cret",
    }
    service.http.post(f"/api/v1/events?{query}", content=row, headers=headers).raise_for_status()
    assert send(path, "--backfill")[:2] == (0, "accepted 0, rejected 0, already counted 1\n")


def test_rows_that_would_count_nowhere_fail_the_command(send, path):
    path.write_text(f"timestamp,actual,prediction\n2013-01-01,1,1\n{time.time()},1,1\n")
    status, printed, said = send(path, "--model", "recent", "--backfill")
    assert (status, printed) == (2, "accepted 1, rejected 1\n")
    assert "history.keep" in said


def test_shuffled_outcomes_sent_first_give_it_too(send, service, model, tmp_path):
    assert send(*saved.split_bank(dataset("bank_marketing.csv"), tmp_path)[::-1])[0] == 0
    assert service.report(model, "total")["matrix"] == BANK


def assert_clean_result(service, model):
    found = service.report(model, "total")
    assert (found["matrix"], found["roc_auc"]) == (saved.MATRIX, 0.6875)
    city = service.report(model, "total", segment="city", value="Zürich")
    assert city["matrix"] == [[3, 0], [1, 0]]


@pytest.mark.parametrize("content", (saved.FILES | saved.BOOLEAN_FILES).values(), ids=lambda _: "")
def test_each_way_of_saving_gives_the_same_result(send, service, model, path, content):
    path.write_bytes(content)
    assert send(path) == (0, "accepted 8, rejected 0\n", "")
    assert_clean_result(service, model)


@pytest.mark.parametrize("content", saved.CSV.values(), ids=saved.CSV)
def test_so_does_each_as_a_csv_body(service, model, content):
    headers = {"Content-Type": "text/csv", "Authorization": "Bearer s3cret-s3cret-s3cret"}
    service.http.post(f"/api/v1/events?model={model}", content=content, headers=headers)
    assert_clean_result(service, model)


@pytest.mark.parametrize("content", ["p;Y\n1;0\n", '{"p": 1, "Y": 0}'])
def test_columns_reach_the_monitors_own_fields_beside_the_flags(
    send, service, model, path, content
):
    path.write_text(content)
    assert send(path, "--field", "prediction=p")[0] == 0
    assert service.report(model, "total")["matrix"] == [[0, 1], [0, 0]]


def test_rejected_rows_are_numbered_as_in_the_file_across_batches(send, path):
    rows = ["1,1,0.5"] * 12_000
    rows[1], rows[11_000] = "1,1,0.5,9", "1,1,high"
    path.write_text("\n".join(["prediction,actual,score", *rows]))
    status, out, err = send(path)
    assert (status, out) == (0, "accepted 11,998, rejected 2\n")
    assert f"{path}, row 2: the row has more cells" in err
    assert f"{path}, row 11001: score 'high' is not a number" in err


def test_dates_need_their_format(send, service, model, path):
    path.write_text(saved.text(timestamp=lambda t: f"{t:%d/%m/%Y}"))
    status, _, err = send(path)
    assert status == 2
    assert "--timestamp-format" in err
    assert send(path, "--timestamp-format", "%d/%m/%Y")[0] == 0
    assert_clean_result(service, model)


def test_a_column_of_scores_stops_at_the_first_batch(send, service, model, path):
    path.write_text("prediction,actual\n" + "0.25,1\n" * 20_000)
    status, _, err = send(path)
    assert status == 2
    assert "looks like a score" in err
    assert service.report(model, "total")["activity"]["rejected"]["score_as_class"] <= 5000


def test_a_slip_in_a_later_file_sends_nothing(send, service, model, path):
    path.write_text(saved.CLEAN)
    assert send(path, path.with_name("missing.csv"))[0] == 2
    assert send(path, "--field", "actual=truth")[0] == 2
    assert service.report(model, "total")["pairs"] == 0


def test_a_refusal_is_shown(service):
    done = run("send", "-", "--url", service.url, input=saved.CLEAN)
    assert done.returncode == 2
    assert re.search("401.*No row was acknowledged", done.stderr, re.DOTALL)


def test_it_gives_up_on_a_monitor_that_is_down(capfd, monkeypatch, path):
    path.write_text(saved.CLEAN)
    flags = "--url", f"http://127.0.0.1:{free_port()}", "--retry-for", "0.2"
    status, _, err = saved.command(capfd, monkeypatch, "send", path, *flags)
    assert status == 2
    assert "cannot reach" in err


def test_many_lines_with_the_same_fields_keep_values_of_any_type(send, service, model, path):
    """Enough lines to be read by column."""
    rows = [
        {"prediction": 1, "y": "1", "city": "Bern", "more": {"a": 1}},
        {"prediction": "0", "y": 1.0, "city": 7, "more": ["b", 2]},
    ]
    for name in ("more", "absent"):
        kept = [{key: value for key, value in row.items() if key != name} for row in rows]
        path.write_text("".join(json.dumps(row) + "\n" for row in kept) * 200)
        assert send(path) == (0, "accepted 400, rejected 0\n", "")
    assert service.report(model, "total")["matrix"] == [[0, 0], [400, 400]]
    assert service.report(model, "total", segment="city", value="7")["pairs"] == 400
