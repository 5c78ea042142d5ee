"""An alert explains the fall that fired it, whatever fell and recovered before."""

import re
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
import yaml

from monitor import Monitor
from monitor.events.values import instant
from monitor.interfaces.demo.service import CONFIG
from monitor.interfaces.demo.traffic import Traffic
from tests.support.alerting import pairs, with_rules

MODEL = {"windows": {"recent": {"duration": "15m"}}, "segments": ["country"]}
RULE = {"metric": "recall", "window": "recent", "below": 0.8}


def at(time):
    return datetime.fromisoformat(f"2026-03-02T{time}").replace(tzinfo=UTC).timestamp()


class Shop:
    """Ten frauds a minute in each country, with a recall of 0.9 but for some falls."""

    def __init__(self, *falls):
        self.falls, self.now, self.random = falls, at("12:00"), np.random.default_rng(0)
        self.monitor = Monitor(with_rules(RULE, **MODEL), clock=lambda: self.now)

    def run_until(self, time):
        events = []
        for minute in np.arange(self.now, at(time), 60).tolist():
            for country in ("US", "DE", "BR"):
                lows = (
                    low
                    for name, start, end, low in self.falls
                    if name == country and at(start) <= minute < at(end)
                )
                hits = self.random.binomial(10, next(lows, 0.9))
                events += pairs(hits, 10 - hits, country=country, timestamp=minute)
        self.now = at(time)
        self.monitor.observe_many(events)
        (alert,) = self.monitor.alerts()
        return alert


@pytest.mark.parametrize("dip", [("22:01", "22:31"), ("19:00", "20:00"), ("18:30", "19:30")])
def test_an_earlier_dip_is_not_blamed(dip):
    alert = Shop(("DE", *dip, 0.3), ("BR", "23:41", "23:59", 0.3)).run_until("23:51")
    fall, _, earlier = alert["explanation"].partition(" Earlier")
    assert fall.startswith("Recall of 1 fell from 0.9")
    assert "from about 2 March 2026 23:41 UTC. " in fall
    assert "country=BR" in fall
    assert ("country=DE" in earlier) == (dip[0] != "18:30"), "the search begins at about 18:50"


def test_of_two_falls_that_stand_the_one_that_fired_the_alert_is_explained():
    alert = Shop(("DE", "21:00", "23:59", 0.65), ("BR", "23:41", "23:59", 0.5)).run_until("23:51")
    assert re.search(r"from about 2 March 2026 23:4[012] UTC\. ", alert["explanation"])
    assert "country=BR" in alert["explanation"]


def test_an_alert_that_has_fired_for_hours_still_explains_the_fall_that_fired_it():
    shop = Shop(("BR", "14:00", "23:59", 0.3))
    assert shop.run_until("14:10")["state"] == "firing"
    explanation = shop.run_until("23:00")["explanation"]
    assert "from about 2 March 2026 14:00 UTC. " in explanation
    assert "country=BR" in explanation


def test_what_is_usual_for_a_slice_leaves_out_its_incident():
    shop = Shop(("BR", "17:00", "23:00", 0.3))
    for time in ("22:59", "23:30"):
        shop.run_until(time)
        report = shop.monitor.report(window="recent", segment="country", value="BR")
        low, high = report.to_dict()["per_class"]["1"]["recall_usual"]
        assert 0.8 < low < 0.9 < high


class Events(list):
    """Stands in for the client that the demo sends with."""

    def predict(self, **event):
        self.append(event)

    outcome = predict


@pytest.mark.parametrize("second_of_the_minute", [0, 25, 47])
@pytest.mark.long(quick=1)
def test_the_demo_explains_its_second_fault(second_of_the_minute):
    traffic, start = Traffic(), at("12:00") + second_of_the_minute
    now, config = start, yaml.safe_load(CONFIG.read_text()) | {"external_url": "https://a.example"}
    monitor = Monitor(config, clock=lambda: now)
    monitor.observe_many(traffic.past(3600, 36_000, now))

    def run(seconds, faulty, step=1):
        nonlocal now
        for _ in range(0, seconds, step):
            now += step
            traffic.send(events := Events(), 200 * step, faulty, now)
            monitor.observe_many(events)
        return monitor.alerts()[0]

    run(8, False, 4), run(20, True, 4), run(150, False, 10)
    assert run(10, False)["state"] == "ok"
    onset, alert = now, run(16, True)
    assert alert["state"] == "firing"
    fall, _, earlier = alert["explanation"].partition(" Earlier")
    window = monitor.report(window="recent", segment="client", value="mobile")
    size = float(fall.partition("client=mobile: ")[2].split()[2].rstrip(",."))
    assert size == pytest.approx(window.to_dict()["per_class"]["phishing"]["recall"], abs=0.08)
    minutes = {f"{datetime.fromtimestamp(time, UTC):%H:%M}" for time in (onset, now - 8)}
    assert any(f"2 March 2026 {minute} UTC." in fall for minute in minutes)
    assert "client=mobile" in earlier

    run(4, True)
    assert run(12, False)["state"] == "ok"
    link = dict(parse_qsl(urlsplit(alert["url"]).query))
    incident = monitor.explain(start=link["from"], end=now)
    assert (incident["finding"], incident["slices"][0]["value"]) == ("slice", "mobile")
    assert onset - 60 < instant(incident["onset"]) < onset + 20
