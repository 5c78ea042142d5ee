"""No view shows a number, a percentage, a point or a curve for a figure that is withheld."""

import time

import polars as pl
from playwright.sync_api import expect

from tests.support import saved
from tests.support.pages import headline, numbers_of, overflowing, rows_of, tips
from tests.support.servers import Service

RULE = {"name": "RecallLow", "metric": "recall", "window": "day", "below": 0.7}
MODEL = {"classes": [0, 1], "segments": ["shop"], "windows": {"day": {"duration": "1d"}}}


def reviewed_unevenly(start):
    """Every flag is reviewed, and 1 pass in 100: recall counts as 0.99, and may be 0.5."""
    cases = [(0.9, 1)] * 100 + [(0.1, 1)] + [(0.1, 0)] * 99 + [(0.1, None)] * 9900
    return [
        {"id": n, "score": score, "actual": actual, "shop": "ab"[n % 2], "amount": 3}
        | {"timestamp": start + n * 7919 % 3600}
        for n, (score, actual) in enumerate(cases)
    ]


def check_page(page):
    expect(headline(page, "recall")).to_contain_text("withheld")
    low, high = map(float, page.inner_text("#recall .range").split(" to "))
    assert low < 0.5 < 0.99 <= high
    assert page.inner_text("#precision .fact > b") == "1.000"
    assert "uneven coverage" in page.inner_text("#recall")
    assert "uneven coverage" not in page.inner_text("#precision")
    assert "sampled_by" in page.inner_text("body")
    # In the shop that has no miss, every reading gives a recall of 1.
    assert sorted(row[1][:5] for row in rows_of(page, "#segments")) == ["1.000", "withh"]
    assert len(rows_of(page, "#segments")) == 2
    assert any(tip[1:] and tip[1].startswith("withheld (") for tip in tips(page, "#recall"))
    assert "are withheld" in page.inner_text("#scores-note")
    assert not page.is_visible("#scored")
    assert numbers_of(page, "#matrix") == [[99, 0], [1, 100]]
    page.get_by_role("button", name="By row").click()
    assert rows_of(page, "#matrix")[1] == ["-", "-"]
    assert "0.990" not in page.inner_text("#recall") + page.inner_text("#segments")
    page.set_viewport_size({"width": 390, "height": 800})
    assert overflowing(page) == []


def test_the_saved_page(page, open_saved):
    open_saved("report", reviewed_unevenly(1e9), "--segment", "shop")
    check_page(page)


def test_the_live_page(page, tmp_path):
    config = {"evaluation_interval": "1s", "models": {"m": MODEL}, "alerts": [RULE]}
    with Service(tmp_path, config) as service:
        service.post(reviewed_unevenly(time.time() - 4000))
        page.goto(f"http://{service.address}/")
        expect(page.locator("#alerts .alert.no_data .words")).to_contain_text("sampled_by")
        check_page(page)
        page.goto("about:blank")


def test_the_text_report(capfd, monkeypatch, tmp_path):
    pl.DataFrame(reviewed_unevenly(1e9)).write_csv(file := tmp_path / "events.csv")
    flags = ("--segment", "shop", "--amount", "amount")
    status, text, _ = saved.command(capfd, monkeypatch, "report", file, *flags)
    assert status == 0
    figures, amounts = [line for line in text.splitlines() if line.startswith("  1  ")][1:3]
    assert figures.split()[1] == "1.000"
    assert figures.count("withheld [") == amounts.count("withheld [") == 2
    assert "--sampled-by" in text
    assert "Thresholds and advice are withheld" in text
    assert "0.990 [" not in figures + amounts
