import json
from dataclasses import replace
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


def slack_texts(body, kind):
    """The texts of one type in a Slack message, in order."""
    objects = (
        each for block in body["blocks"] for each in block.get("elements") or [block["text"]]
    )
    return [each["text"] for each in objects if each["type"] == kind]


def test_a_slack_message_has_a_heading_then_the_explanation_and_links():
    sent = notification(ended=120, runbook="https://wiki.example/a?b&c", owner="Ask risk")
    finding = Finding("It is all tv. Recall is 0.5.", explanation="It is all tv.")
    body = bodies.slack(replace(sent, finding=finding), PAGE)
    assert [block["type"] for block in body["blocks"]] == ["header", *["section"] * 4, "context"]
    heading, *paragraphs, labels = slack_texts(body, "plain_text")
    assert heading.endswith(" Resolved: Low on m")
    assert paragraphs == ["It is all tv.", "Recall is 0.5.", "owner: Ask risk"]
    assert "severity: page" in labels and "version" not in labels
    links, times = slack_texts(body, "mrkdwn")
    assert links.endswith("|Open in evalmon>  ·  <https://wiki.example/a?b&amp;c|runbook>")
    assert "<!date^60^" in times and "ended <!date^120^" in times


@pytest.mark.parametrize(
    "value", [*HOSTILE, "<!channel> & <http://x|y>", "a&model=other", "http://x|y><!here"]
)
def test_users_text_stays_text_in_slack_and_in_the_link(value):
    body = bodies.slack(notification(value, runbook=value), PAGE)
    assert body["mrkdwn"] is False
    assert not set("<>") & set("".join(slack_texts(body, "plain_text")) + body["text"])
    link, _ = slack_texts(body, "mrkdwn")
    url, label = link[1:-1].split("|")
    query = parse_qs(urlsplit(url.replace("&amp;", "&")).query)
    assert query.pop("incident")
    assert query == {"model": ["m"], "window": ["w"], "segment": ["country"], "value": [value]}
    assert label == "Open in evalmon"


@pytest.mark.parametrize("shift", range(5))
def test_long_text_fits_slack_with_no_escape_cut_in_half(shift):
    long = "x" * shift + "&" * 5000
    addresses = {f"link{number}": "https://wiki.example/" + "a" * 1000 for number in range(60)}
    sent = notification(long, note=long, **addresses)
    body = bodies.slack(replace(sent, alert=replace(sent.alert, name=long)), PAGE)
    heading, *texts = slack_texts(body, "plain_text")
    assert len(heading) <= 150 and len(body["blocks"]) <= 50
    assert all(0 < len(text) <= 3000 for text in texts + slack_texts(body, "mrkdwn"))
    assert all(text.endswith("&amp;...") for text in (heading, *texts))
