"""The live page opens on the worst news, and a link or an incident opens on its own period."""

import re
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.basics import eventually
from tests.support.pages import headline, overflowing
from tests.support.scores import YES_NO, records
from tests.support.servers import Service

HOUR, DAY = 3600, 86400
LONG = "a_version_with_a_very_long_name_as_a_pipeline_would_give_it_0123456789abcdef"
MODEL = YES_NO | {"examples": 20, "windows": {"w": {"last": 500}, "day": {"duration": "1d"}}}
CONFIG = {
    "evaluation_interval": "1s",
    "models": {"dip": MODEL, "canary": MODEL},
    "alerts": [
        {"name": "Low", "model": "dip", "metric": "recall", "window": "w", "below": 0.6},
        {"name": "Canary", "model": "canary", "metric": "recall", "window": "day"}
        | {"worse_than": "stable"},
    ],
    "external_url": "http://127.0.0.1:1",
}


def positives(prefix, recall, start, end, rows=1000, **more):
    is_hit = np.random.default_rng(rows).random(rows) < recall
    columns = {
        "id": [f"{prefix}{n}" for n in range(rows)],
        "timestamp": np.linspace(start, end, rows),
    }
    return records(columns | {"prediction": np.where(is_hit, "yes", "no")}, actual="yes", **more)


def alert(service, name, state):
    return next((a for a in service.alerts() if (a["name"], a["state"]) == (name, state)), None)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """`dip` was at 0.39 for an hour and has recovered. `link` is from while its alert fired."""
    now = time.time() // HOUR * HOUR
    with Service(tmp_path_factory.mktemp("findings"), CONFIG) as service:
        service.post(positives("early", 0.92, now - DAY, now - 3 * HOUR, 20_000, model="dip"))
        service.post(positives("bad", 0.39, now - 3 * HOUR, now - 2 * HOUR - 1, model="dip"))
        for version, recall, rows in (("stable", 0.9, 9000), (LONG, 0.6, 3000)):
            more = {"model": "canary", "version": version}
            service.post(positives(version[:3], recall, now - DAY / 2, now, rows, **more))
        eventually(lambda: alert(service, "Low", "firing") and alert(service, "Canary", "firing"))
        service.link = alert(service, "Low", "firing")["url"].partition("?")[2]
        service.post(positives("late", 0.92, now - 2 * HOUR, now, 2000, model="dip"))
        eventually(lambda: alert(service, "Low", "ok"))
        yield service


def visit(page, service, query):
    page.goto(f"{service.url}/?{query}")
    expect(page.locator("#view")).to_be_visible()


def test_a_resolved_alerts_link_and_its_incident_show_the_fall(page, service):
    visit(page, service, service.link)
    expect(headline(page, "recall")).to_have_text(re.compile(r"0\.(3[6-9]|4[0-2])"))
    expect(page.locator("#alerts")).to_contain_text("of this incident, not of the present")
    page.click("text=Show the present")
    expect(headline(page, "recall")).to_have_text(re.compile(r"0\.9"))
    page.click("text=Show 1 past incident")
    page.click("#incidents .alert >> text=Show")
    expect(headline(page, "recall")).to_have_text(re.compile(r"0\.(3[6-9]|4[0-2])"))


def test_the_cases_of_a_past_period_are_not_todays(page, service):
    visit(page, service, f"{service.link}&actual=yes&predicted=no")
    expect(page.locator("#examples")).to_contain_text(re.compile(r"None of the \d+ cases"))
    assert "late" not in page.inner_text("#examples")


def test_a_bad_canary_is_named_whichever_version_is_on_show(page, service):
    visit(page, service, "model=canary&version=stable")
    expect(page.locator("#verdicts b.bad")).to_contain_text("worse")
    expect(page.locator("#news")).to_contain_text("is worse than stable")
    expect(page.locator("#alerts .firing .words")).to_contain_text("a_version_with")
    expect(page.locator(".good")).to_have_count(0)


def test_the_focus_returns_to_the_cell_and_the_fields_follow_back(page, service):
    visit(page, service, "model=dip&from=20h")
    cell = page.locator("#matrix button.cell").first
    cell.press("Enter")
    expect(page.locator("#examples")).to_be_focused()
    page.keyboard.press("Escape")
    expect(cell).to_be_focused()
    field = page.locator("#range [name=from]")
    field.fill("5h")
    field.press("Enter")
    expect(page).to_have_url(re.compile("from=5h"))
    page.go_back()
    expect(field).to_have_value("20h")


def test_on_a_phone_cases_come_into_view_and_a_chart_can_be_dragged(browser, service):
    phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
    with browser.new_context(**phone) as context:
        visit(page := context.new_page(), service, f"model=canary&version={LONG}&window=day")
        expect(page.locator("#verdicts")).to_contain_text("worse")
        assert overflowing(page) == []
        page.locator("#matrix button.cell").first.tap()
        expect(page.locator("#examples h3")).to_be_in_viewport()
        (plot := page.locator("#recall .plot")).scroll_into_view_if_needed()
        box, session = plot.bounding_box(), context.new_cdp_session(page)
        for kind, share in (("touchStart", 0.2), *(("touchMove", s) for s in (0.3, 0.5, 0.8))):
            point = {"x": box["x"] + share * box["width"], "y": box["y"] + box["height"] / 2}
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        expect(page).to_have_url(re.compile("from=.*to="))
