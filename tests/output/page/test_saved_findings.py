"""A saved page gives no false all-clear, and makes sense to someone who gets it by mail."""

import re
import subprocess

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from tests.support.basics import program
from tests.support.pages import overflowing
from tests.support.scores import falling

MARCH, DAY = 1_709_251_200, 86400
YES = ("--positive", "yes")
PHONE = {"width": 390, "height": 800}


@pytest.fixture
def fall():
    return falling(np.random.default_rng(0), MARCH)


def about(page):
    return " ".join(page.inner_text("#about").split())


def test_a_fall_in_any_version_comes_first_on_screen_and_on_paper(page, open_saved, tmp_path):
    random, row = np.random.default_rng(0), np.arange(30_000)
    is_hit = random.random(len(row)) < np.where(row < 24_000, 0.72, 0.51)
    events = {"timestamp": MARCH + 100 * row, "version": np.where(row < 12_000, "v1", "v2")}
    open_saved(
        "report", events | {"actual": "yes", "prediction": np.where(is_hit, "yes", "no")}, *YES
    )
    news = page.locator(".news").all_inner_texts()
    assert re.match(r"Version v2: Recall of yes fell from 0.7\d to 0.5\d", news[0])
    assert any(text.startswith("Version v1:") for text in news)
    assert page.input_value("#version") == "v2"
    page.pdf(path=(pdf := tmp_path / "report.pdf"), format="A4")
    first_page = subprocess.check_output([program("pdftotext"), "-l", "1", pdf, "-"], text=True)
    assert "Version v2: Recall of yes fell" in first_page


@pytest.mark.parametrize("command", ["report", "explain"])
def test_the_heading_has_the_settings_and_not_the_senders_folder(page, open_saved, fall, command):
    scores = np.where(fall.pop("prediction") == "yes", 0.9, 0.1)
    more = {"score": scores, "version": "v7", "model": "shop", "w": 2}
    flags = "--version=v7", "--model=shop", "--threshold=0.3", "--weight=w", "--classes=no,yes"
    open_saved(command, fall | more, *YES, *flags, "--segment=country")
    for fact in ("Model shop", "Version v7", "threshold: 0.3", "weight: w", "Rows read 12,000"):
        assert fact in about(page)
    assert re.search(r"Period 2024-03-01 .* UTC", about(page))
    assert not re.search(r"Finding: |blocks|the candidate|/tmp|pytest", page.inner_text("body"))


def test_rows_that_a_period_cannot_place_are_counted_once(page, open_saved, fall):
    times = [None if row % 10 == 0 else time for row, time in enumerate(fall["timestamp"].tolist())]
    open_saved("report", fall | {"timestamp": times}, *YES, "--from=2024-03-11")
    assert "Rows left out 1,200 (with no timestamp)" in about(page)
    assert "Figures rest on 5,400 pairs" in about(page)


def test_a_reference_has_its_own_period_and_rows(page, open_saved, fall, tmp_path):
    frame = pl.DataFrame(fall)
    frame[:8000].write_csv(earlier := tmp_path / "earlier.csv")
    open_saved("explain", frame[9000:], *YES, "--segment=country", "--reference", earlier)
    assert "events.csv against earlier.csv" in page.inner_text("h1")
    for fact in ("Period 2024-03-16", "Rows read 3,000", "Reference, period 2024-03-01"):
        assert fact in about(page)
    assert "Reference, rows read 8,000" in about(page)


def test_an_onset_among_several_years_has_its_year(page, open_saved):
    open_saved("explain", falling(np.random.default_rng(0), MARCH - 900 * DAY, days=1100), *YES)
    assert re.search(r"fell.* 202[34]\b", page.inner_text(".news"))


def test_on_a_phone_the_finding_comes_before_bad_rows(page, open_saved, fall):
    times = ["nonsense" if n % 250 == 0 else str(t) for n, t in enumerate(fall["timestamp"])]
    page.set_viewport_size(PHONE)
    open_saved("explain", fall | {"timestamp": times}, *YES, "--segment=country")
    expect(page.locator(".news")).to_be_in_viewport(ratio=1)
    expect(page.locator("footer")).not_to_be_in_viewport()
    assert "nonsense" in page.inner_text("footer") and overflowing(page) == []


def test_the_findings_follow_the_class_or_say_why_not(page, open_saved, fall):
    open_saved("report", fall, *YES, "--segment=country")
    expect(page.locator("#explanation")).to_contain_text("Recall of yes fell")
    for name, words in (("no", "Recall of no|cannot be said"), ("", "Macro recall")):
        page.select_option("#class", name)
        expect(page.locator("#explanation")).to_contain_text(re.compile(words))


def test_a_table_that_is_cut_says_so_on_paper(page, open_saved):
    names = [f"c{number}" for number in range(60)] * 20
    open_saved("report", {"actual": names, "prediction": names[1:] + names[:1]})
    page.emulate_media(media="print")
    expect(page.locator("#classes .cut")).to_contain_text("not printed")
