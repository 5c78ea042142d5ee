import json
from urllib.parse import parse_qs, urlsplit

import pytest

from monitor.alerts.finding import Finding, SliceFigure
from monitor.alerts.notify import bodies
from monitor.alerts.notify.bodies import Notification
from monitor.queries.alert_status import AlertStatus
from tests.support.basics import HOSTILE

PAGE = "https://monitor.example/evalmon"


def notification(value="DE", ended=None, **annotations):
    where = {"model": "m", "version": "", "window": "w", "segment": "country", "value": value}
    alert = AlertStatus("Low", "firing", where, {"severity": "page"}, annotations, 0.5, 60)
    finding = Finding(f"It fell in {value}.", 0.9, 200, (SliceFigure("device", "tv", 0.1, 50),))
    return Notification(alert, finding, 60, ended)


def test_the_json_body_has_the_figures_as_well_as_the_words():
    body = json.loads(json.dumps(bodies.webhook(notification(ended=120), PAGE)))
    assert (body["state"], body["began"], body["time"]) == (
        "resolved",
        "1970-01-01T00:01:00Z",
        "1970-01-01T00:02:00Z",
    )
    assert (body["usual"], body["value"], body["cases"]) == (0.9, 0.5, 200)
    assert body["segments"] == [{"segment": "device", "value": "tv", "figure": 0.1, "cases": 50}]


def test_alertmanager_gets_an_end_four_minutes_ahead_until_the_alert_resolves():
    assert bodies.alertmanager(notification(), PAGE, 600)["endsAt"] == "1970-01-01T00:14:00Z"
    assert (
        bodies.alertmanager(notification(ended=300), PAGE, 600)["endsAt"] == "1970-01-01T00:05:00Z"
    )


def test_the_users_annotations_are_kept_and_so_is_the_finding():
    found = bodies.alertmanager(notification(summary="Mine", description="Too"), PAGE, 60)[
        "annotations"
    ]
    assert found == {"summary": "Mine", "description": "Too", "details": "It fell in DE."}


@pytest.mark.parametrize("value", [*HOSTILE, "<!channel> & <http://x|y>", "a&model=other"])
def test_users_text_stays_text_in_slack_and_in_the_link(value):
    body = bodies.slack(notification(value, runbook=value), PAGE)
    words, link = (block["text"] for block in body["blocks"])
    assert (words["type"], body["mrkdwn"]) == ("plain_text", False)
    assert not set("<>") & set(words["text"] + body["text"])
    url, label = link["text"][1:-1].split("|")
    query = parse_qs(urlsplit(url.replace("&amp;", "&")).query)
    assert query == {"model": ["m"], "window": ["w"], "segment": ["country"], "value": [value]}
    assert label == "Open in evalmon"


@pytest.mark.parametrize("shift", range(5))
def test_long_text_fits_slack_with_no_escape_cut_in_half(shift):
    text = bodies.slack(notification(note="x" * shift + "&" * 5000), PAGE)["blocks"][0]["text"][
        "text"
    ]
    assert len(text) <= 3000
    assert text.endswith("&amp;...")
