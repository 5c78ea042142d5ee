"""Saved HTML, opened from disk in real Chromium."""

import json
import re
import subprocess

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from tests.support.basics import dataset, program
from tests.support.pages import headline, matrix_at, numbers_of, overflowing, rows_of, shown, tips
from tests.support.scores import YES_NO, binary, falling, multiclass, report_on

CLOSING = "</script><script>alert(1)</script><!--"
MARCH = 1_709_251_200  # 2024-03-01
YES, BY_COUNTRY = ("--positive", "yes"), ("--positive", "yes", "--segment", "country")


@pytest.fixture
def fall():
    return falling(np.random.default_rng(0), MARCH)


@pytest.fixture
def rules(tmp_path):
    """The flags for a replay of these rules."""

    def flags(*alerts):
        model = YES_NO | {"segments": ["country"], "windows": {"w": {"last": 500}}}
        config = {"evaluation_interval": "1h", "models": {"m": model}, "alerts": alerts}
        (tmp_path / "config").write_text(json.dumps(config))
        return "--config", tmp_path / "config", "--step", "12h"

    return flags


def test_the_file_has_the_same_views_with_its_periods_as_the_chart(page, open_saved):
    events = binary(np.random.default_rng(1), 3000)
    days = np.tile([day for day in range(1, 23) if not 10 < day <= 17], 200)
    stamps = [f"2024-03-{day:02}T00:00:00Z" for day in days]
    open_saved("report", events | {"timestamp": stamps}, *YES, "--required-recall", "0.75")
    report = report_on(events, required_recall=0.75)
    expect(headline(page, "recall")).to_have_text(shown(report["per_class"]["yes"]["recall"]))
    assert numbers_of(page, "#matrix") == report["matrix"]
    page.fill("#threshold", "0.57")
    assert numbers_of(page, "#what-if .matrix") == matrix_at(report["thresholds"][57])
    advised = report["threshold_advice"]["best_precision"]["threshold"]
    assert rows_of(page, "#advice")[1][:2] == ["Best precision at recall ≥ 0.75", str(advised)]

    points, first = tips(page, "#recall"), (days == 1) & (events["actual"] == "yes")
    assert points[0][0] == "2024-03-01 to 2024-03-02"
    assert points[0][1].startswith(shown((events["score"][first] >= 0.5).mean()))
    assert [len(point) for point in points] == [2] * 10 + [1] + [2] * 5
    # Finished pairs have no delay to show, and no server to configure.
    assert not re.search("delay|outcome|config|curl|send", page.inner_text("main"))


def test_it_names_the_slice_that_changed_and_shows_its_cases(page, open_saved, fall):
    open_saved("report", fall, *BY_COUNTRY, "--show", "3")
    expect(page.locator("#explanation .lead")).to_contain_text(
        re.compile("1[56] March.*country=BR")
    )
    assert rows_of(page, "#explanation")[0][0].split() == ["country", "BR"]
    assert rows_of(page, "#segments")[0][0].split() == ["country", "IN"]
    page.click("#matrix .cell")
    newest = np.flatnonzero(fall["prediction"] == "no")[:-4:-1]
    assert [row[0] for row in rows_of(page, "#examples")] == [f"case{row}" for row in newest]


def test_versions_get_a_verdict(page, open_saved, fall):
    version = np.tile(["v1", "v2"], 6000)
    missed = (version == "v1") & (np.arange(12_000) % 10 == 0)
    events = fall | {"version": version, "prediction": np.where(missed, "no", fall["prediction"])}
    open_saved("report", events, *YES)
    for shown_version in ("v1", "v2"):
        page.select_option("#version", shown_version)
        expect(page.locator("#verdicts")).to_contain_text("v2 is better than v1")


@pytest.mark.parametrize("command", ["report", "explain", "replay", "compare"])
def test_the_top_has_files_period_and_warnings_on_a_phone_with_scripts_off(
    browser, save, fall, rules, command
):
    flags = {
        "replay": rules({"name": "Low", "metric": "recall", "window": "w", "below": 0.6}),
        "compare": (*YES, "--baseline", "prediction", "--candidate", "actual2"),
    }.get(command, BY_COUNTRY)
    stamps = ["nonsense", *map(str, fall["timestamp"][1:])]
    path = save(command, fall | {"timestamp": stamps, "actual2": fall["actual"]}, *flags)
    for scripts in (False, True)[: 1 + (command == "report")]:
        size = {"width": 375, "height": 700}
        with browser.new_context(java_script_enabled=scripts, viewport=size) as context:
            (page := context.new_page()).goto(path.as_uri())
            top = " ".join(page.locator("header, #about, body > .notice").all_inner_texts())
            assert re.search(
                r"events\.csv.*Period 2024-03-01.* to 2024-03-2.*left out 1\b", top, re.S
            )
            assert overflowing(page) == []
            assert page.locator(".chart:visible").count() >= (command != "compare")
            if command == "report" and not scripts:
                misses = (fall["prediction"][1:] == "no").sum()
                assert ["yes", f"{misses:,}", f"{11_999 - misses:,}"] in rows_of(page, "#summary")
                assert "country=BR" in page.inner_text(".news")


def test_paper_has_every_column_and_its_colours(page, open_saved, tmp_path):
    names = [f"a_long_name_of_class_{index}" for index in range(12)]
    open_saved("report", multiclass(np.random.default_rng(0), 1500, names))
    page.emulate_media(media="print", color_scheme="dark")
    page.set_viewport_size({"width": 680, "height": 1000})
    assert overflowing(page) == []
    page.pdf(path=(pdf := tmp_path / "report.pdf"), format="A4")
    text = subprocess.check_output([program("pdftotext"), "-layout", pdf, "-"], text=True)
    assert re.search("Support +Missed +False alarms +ROC AUC", text)
    drawing = subprocess.check_output([program("pdftocairo"), "-svg", pdf, "-"], text=True)
    # Browsers leave backgrounds out unless told, and only the matrix has so many shades.
    assert len(set(re.findall(r'fill[=:]"?(rgb\(.*?\))', drawing))) > 30


def test_a_threshold_is_set_against_the_same_scored_pairs(page, open_saved):
    events = {
        "score": [0.9] * 50 + [None] * 50,
        "prediction": ["yes"] * 50 + ["no"] * 50,
        "actual": ["yes"] * 100,
    }
    open_saved("report", events, *YES)
    expect(page.locator("#scores-note")).to_contain_text("Only 50 of the 100 pairs")
    assert rows_of(page, "#what-if .list")[1] == ["Recall", "1.000", "1.000", "0.000"]


def test_the_worst_of_very_many_values_is_found(page, open_saved):
    shops = [f"shop{index}" for index in range(2000)] * 3 + ["broken"] * 30
    events = {"shop": shops, "actual": [1] * 6030, "prediction": [1] * 5990 + [0] * 40}
    open_saved("report", events, "--segment", "shop")
    assert rows_of(page, "#segments")[0][0].split() == ["shop", "broken"]


def test_rows_with_no_timestamp_or_one_from_1970_are_owned_up_to(page, open_saved, fall, rules):
    stamps = [0, None, None, *fall["timestamp"][3:].astype(int).tolist()]
    open_saved("report", fall | {"timestamp": stamps}, *BY_COUNTRY)
    said = " ".join(page.locator("body > .notice").all_inner_texts())
    assert re.search("2 predictions with no timestamp.*1 prediction with a timestamp far", said)
    points = tips(page, "#recall")
    assert (len(points), points[0][0][:10]) == (20, "2024-03-01")
    expect(page.locator("#overall b").first).to_have_text("12,000")

    open_saved("explain", fall | {"timestamp": stamps}, *BY_COUNTRY)
    expect(page.locator("body")).to_contain_text("leaves out timestamps that are far")
    assert {point[0][:7] for point in tips(page, "body")} == {"2024-03"}

    stamps[1:3] = MARCH, MARCH
    rule = {"name": "Low", "metric": "recall", "window": "w", "below": 0.6}
    open_saved("replay", fall | {"timestamp": stamps}, *rules(rule))
    expect(page.locator(".notice")).to_contain_text("some timestamps lie far outside")
    assert {point[0][:7] for point in tips(page, "body")} == {"2024-03"}


def test_a_replay_shows_the_evidence_that_made_a_rule_fire(page, open_saved, fall, rules):
    name = "<img src=x onerror=alert(1)>"
    open_saved("replay", fall, *rules({"name": name, "metric": "recall", "falls_below": 0.78}))
    expect(page.locator("h3").first).to_have_text(f"{name} (m): recall falls below 0.78")
    assert page.locator(".limit").all_inner_texts() == ["fires at 1"]
    fired = rows_of(page, "#transitions")[0]
    evidence = {
        when: float(rest[0].split()[-1]) for when, *rest in tips(page, ".chart:last-child") if rest
    }
    assert min(when for when, value in evidence.items() if value == 1) == fired[0]
    assert page.locator("img").count() == 0


def test_names_stay_text_and_upright_and_rows_stand_in_for_time(page, open_saved):
    names = [CLOSING, "b", "c", "正常", "詐欺"]
    events = multiclass(np.random.default_rng(2), 3000, names)
    open_saved("report", events)
    assert page.locator("#matrix tbody .name").all_text_contents() == names
    expect(page.locator("#matrix thead .name").last).to_have_css("transform", "none")
    page.select_option("#class", CLOSING)
    figures = report_on(events, {"classes": names})["per_class"][CLOSING]
    expect(headline(page, "f1")).to_have_text(shown(figures["f1"]))
    assert page.locator("#score-facts b").first.inner_text() == shown(figures["roc_auc"])
    assert tips(page, "#f1")[0][0] == "rows 1 to 300"


@pytest.mark.long
def test_a_report_on_the_flights_is_small_enough_to_mail(save):
    flights = pl.read_parquet(dataset("flights.parquet")).rename({"linear": "score"})
    path = save("report", flights, "--positive=late", "--segment=carrier", "--segment=origin")
    assert path.stat().st_size < 2_000_000


def test_a_multilabel_model_has_its_classes_and_no_matrix(page, open_saved):
    events = {"actual": ["a|b", "a", "[]", "b"], "score_a": [0.9, 0.8, 0.1, 0.6]}
    open_saved("report", events | {"score_b": [0.2, 0.1, 0.1, 0.7]}, "--multilabel")
    expect(page.locator("#overall")).to_contain_text("Hamming loss0.250")
    expect(page.locator("#matrix")).to_be_hidden()
    assert [row[0] for row in rows_of(page, "#classes")] == ["a", "b"]
    assert numbers_of(page, "#what-if .matrix") == [[2, 0], [1, 1]]
