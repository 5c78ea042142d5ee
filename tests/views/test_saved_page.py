"""The HTML report, opened from disk in real Chromium."""

import numpy as np
import polars as pl
from playwright.sync_api import expect

from tests.support.basics import run
from tests.support.pages import drawn, matrix_at, numbers_of, rows_of, shown
from tests.support.scores import binary, multiclass, report_on

CLOSING = "</script><script>alert(1)</script><!--"


def open_report(page, folder, events, *flags):
    pl.DataFrame(events).write_csv(folder / "events.csv")
    done = run("report", folder / "events.csv", "--format", "html", *flags)
    assert done.returncode == 0, done.stderr
    (folder / "report.html").write_text(done.stdout, encoding="utf-8")
    page.context.set_offline(True)
    page.goto((folder / "report.html").as_uri())
    expect(page.locator("#view")).to_be_visible()


def test_the_file_has_the_same_views_with_its_periods_as_the_chart(page, tmp_path):
    events = binary(np.random.default_rng(1), 3000)
    days = np.tile([day for day in range(1, 31) if not 10 < day <= 20], 150)
    stamps = [f"2024-03-{day:02}T00:00:00Z" for day in days]
    flags = ("--positive", "yes", "--required-recall", "0.75")
    open_report(page, tmp_path, events | {"timestamp": stamps}, *flags)
    report = report_on(events, required_recall=0.75)
    assert page.inner_text("#recall b") == shown(report["per_class"]["yes"]["recall"])
    assert numbers_of(page, "#matrix") == report["matrix"]
    page.fill("#threshold", "0.57")
    assert numbers_of(page, "#what-if .matrix") == matrix_at(report["thresholds"][57])
    advised = report["threshold_advice"]["best_precision"]["threshold"]
    assert rows_of(page, "#advice")[1][:2] == ["Best precision at recall ≥ 0.75", str(advised)]

    line = drawn(page, "recall-chart")[1]
    first = (days == 1) & (events["actual"] == "yes")
    assert (line["x"][0], line["y"][0]) == (
        "2024-03-01 00:00:00",
        (events["score"][first] >= 0.5).mean(),
    )
    assert [value is None for value in line["y"]] == [False] * 10 + [True] + [False] * 10
    assert "__period__" not in page.inner_text("main")


def test_hostile_names_stay_text_and_rows_stand_in_for_time(page, tmp_path):
    names = [CLOSING, "b", "c"]
    events = multiclass(np.random.default_rng(2), 3000, names)
    open_report(page, tmp_path, events)
    assert page.locator("#matrix tbody .name").all_text_contents() == names
    page.select_option("#class", CLOSING)
    own = report_on(events, {"classes": names})["per_class"][CLOSING]
    assert page.inner_text("#f1 b") == shown(own["f1"])
    assert page.locator("#score-facts b").first.inner_text() == shown(own["roc_auc"])
    rows = drawn(page, "f1-chart")[1]["x"]
    assert len(rows) > 1
    assert rows == sorted(rows)
    assert rows[-1] < 3000


def test_a_multilabel_model_has_its_classes_and_no_matrix(page, tmp_path):
    events = {"actual": ["a|b", "a", "[]", "b"], "score_a": [0.9, 0.8, 0.1, 0.6]}
    open_report(page, tmp_path, events | {"score_b": [0.2, 0.1, 0.1, 0.7]}, "--multilabel")
    expect(page.locator("#overall")).to_contain_text("Hamming loss0.250")
    expect(page.locator("#matrix")).to_be_hidden()
    assert [row[0] for row in rows_of(page, "#classes")] == ["a", "b"]
    assert numbers_of(page, "#what-if .matrix") == [[2, 0], [1, 1]]
