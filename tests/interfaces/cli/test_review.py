"""`evalmon review`, on files and against a running monitor."""

import csv
import json

import numpy as np
import polars as pl
import pytest

from tests.support.basics import run
from tests.support.monitors import config
from tests.support.review_streams import MONDAY, cases
from tests.support.servers import Service, ServiceInThread

AWKWARD = ["=1+1", "+49", "@a", "-b", "007", "1234567890123456", "1e5", "'=x", "'tis", 'é,"\n.']
YEAR = 365 * 86400


def ok(*arguments):
    done = run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill(path, label, column="actual"):
    """Write what `label` gives each row into a CSV file, as a spreadsheet would."""
    rows = [row | {column: label(row)} for row in rows_of(path)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def recall(*arguments):
    report = json.loads(ok("report", *arguments, "--format", "json"))
    assert report["adjusted_by"] == ["review"]
    return report["per_class"]["1"]["recall"], report


@pytest.fixture(scope="module")
def frame():
    columns = pl.DataFrame(cases(np.random.default_rng(0), MONDAY - 5 * YEAR + np.arange(6000)))
    return columns.with_columns(prediction=(pl.col("score") >= 0.5).cast(int))


def drawn(frame, folder, *flags):
    frame.write_csv(predictions := folder / "predictions.csv")
    ok("review", predictions, "--budget", 800, "--out", sheet := folder / "sheet.csv", *flags)
    return predictions, sheet


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_report_honours_the_weights_with_or_without_the_predictions(frame, tmp_path, has_ids):
    # Users have reported every miss, and nothing else.
    reports = pl.when(pl.col("truth") > pl.col("prediction")).then(1)
    given = frame.with_columns(actual=reports).drop([] if has_ids else ["id"])
    predictions, sheet = drawn(given, tmp_path, "--guide", "judge")
    rows = rows_of(sheet)
    assert len(rows) == 800
    assert set(rows[0]) == {*given.columns, "review_order", "review_weight"}
    assert {row["actual"] for row in rows} == {""}
    fill(sheet, lambda row: row["truth"] if int(row["review_order"]) <= 500 else "")
    value, report = recall(predictions, sheet, "--guide", "judge")
    low, high = report["per_class"]["1"]["recall_interval"]
    assert low < frame.filter(truth=1)["prediction"].mean() < high < low + 0.2
    assert report["review"]["guide"]["reviews"] == 500
    assert recall(sheet)[0] == pytest.approx(value, abs=0.02)
    assert "The guide agrees with the reviewers on 0.9" in ok("report", sheet, "--guide", "judge")


def test_reviewing_only_the_highest_scores_withholds_recall(frame, tmp_path):
    predictions, sheet = drawn(frame, tmp_path)
    fill(sheet, lambda row: row["truth"] if float(row["score"]) > 0.1 else "")
    assert recall(predictions, sheet)[0] is None


def test_the_draw_follows_from_the_ids_and_the_seed(frame, tmp_path):
    def ids(given, *flags):
        return [row["id"] for row in rows_of(drawn(given, tmp_path, *flags)[1])]

    assert ids(frame) == ids(pl.concat([frame.reverse(), frame[:500]])) != ids(frame, "--seed", 1)


def test_labels_are_not_overwritten(frame, tmp_path):
    predictions, sheet = drawn(frame, tmp_path, "--field", "actual=verdict")
    fill(sheet, lambda row: row["truth"], "verdict")
    for out in (sheet, predictions):
        before = out.read_bytes()
        again = run("review", predictions, "--budget", 9, "--field", "actual=verdict", "--out", out)
        assert (again.returncode, out.read_bytes()) == (2, before)


def test_the_plan_narrows_with_the_budget(frame, tmp_path):
    frame.write_csv(path := tmp_path / "predictions.csv")
    lines = [line.split() for line in ok("review", path, "--plan").splitlines() if "±" in line]
    assert [budget for budget, _ in lines] == ["100", "300", "1,000", "3,000", "6,000"]
    margins = [float(margin[1:]) for _, margin in lines]
    assert margins == sorted(set(margins), reverse=True)


def test_text_stays_text_in_a_spreadsheet_and_comes_back_unchanged(tmp_path):
    settings = config(
        classes=["-", "=ok"],
        review={"per_day": 300},
        score_is="logit",
        positive="=ok",
        segments=["shop", {"name": "usd", "bins": [10]}],
    )
    with ServiceInThread(tmp_path, settings) as service:
        service.post([{"id": text, "score": 2, "shop": text, "usd": 3} for text in AWKWARD])
        (case,) = service.http.get("/api/v1/models/m/review?limit=1").json()["cases"]
        assert list(case) == ["id", "timestamp", "version", "prediction", "score", "segments"]
        address, sheet = ("--url", service.url), tmp_path / "cases.csv"
        ok("review", *address, "--out", sheet)
        cells = [cell for row in rows_of(sheet) for cell in row.values()]
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@")) or cell == "007"]
        fill(sheet, lambda row: row["prediction"] if row["review_order"] != "10" else "")
        assert run("review", *address, "--out", sheet).returncode == 2
        assert ok("send", sheet, *address) == "accepted 9, rejected 0, ignored 1\n"
        report = service.report("m", "total")
        assert report["matrix"] == [[0, 0], [0, 9]]
        assert (
            report["activity"]["held_outcomes"] == report["activity"]["duplicate_predictions"] == 0
        )
        assert "Wrote 1 case " in ok("review", *address, "--out", sheet)
        assert "reviews a week" in ok("review", *address, "--plan")


def test_the_round_trip_through_label_studio(tmp_path):
    with ServiceInThread(tmp_path, config(review={"per_day": 300})) as service:
        service.post([{"id": text, "score": 0.9} for text in AWKWARD])
        ok("review", "--url", service.url, "--out", tasks := tmp_path / "tasks.json")
        # Label Studio numbers the tasks itself, and keeps what was imported under `data`.
        result = {"from_name": "verdict", "type": "choices", "value": {"choices": ["1"]}}
        export = [
            {"id": n, "data": task, "annotations": [{"result": [result]}], "predictions": []}
            for n, task in enumerate(json.loads(tasks.read_text()))
        ]
        (path := tmp_path / "export.json").write_text(json.dumps(export))
        label = "actual=annotations.0.result.0.value.choices.0"
        ok("send", path, "--url", service.url, "--field", "id=data.id", "--field", label)
        assert service.report("m", "total")["matrix"] == [[0, 0], [0, len(AWKWARD)]]


def test_the_queue_and_its_weights_survive_a_kill(frame, tmp_path):
    rows = frame.select("id", "score").to_dicts()
    truth = dict(frame.select("id", "truth").iter_rows())
    with Service(tmp_path, config(review={"per_day": 300})) as service:

        def state():
            waiting = service.http.get("/api/v1/models/m/review").json()["cases"]
            return waiting, service.report("m", "total")["adjusted_matrix"]

        service.post(rows).raise_for_status()
        service.post([{"id": c["id"], "actual": truth[c["id"]]} for c in state()[0][:100]])
        before = state()
        service.kill()
        service.start()
        assert state() == before
        assert len(before[0]) == 200
