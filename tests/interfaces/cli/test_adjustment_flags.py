import json
from functools import partial

import pytest
import yaml

from monitor import Client
from tests.support import saved
from tests.support.alerting import START, pairs, with_rules
from tests.support.basics import eventually
from tests.support.monitors import config
from tests.support.servers import Service

REVIEWED = "actual,prediction,w,usd\n" + "1,1,1,2.5\n" * 100 + "1,0,100,7.5\n" + "0,0,100,1\n" * 99
REVIEWED += ",0,,\n" * 9900


@pytest.fixture
def evalmon(capfd, monkeypatch):
    return partial(saved.command, capfd, monkeypatch)


@pytest.fixture
def report(evalmon, tmp_path):
    def run(*flags, text=REVIEWED):
        (tmp_path / "events.csv").write_text(text)
        return evalmon("report", tmp_path / "events.csv", *flags)

    return run


def test_the_warning_is_in_text_and_json_until_its_advice_is_taken(report):
    assert "Warning (uneven_coverage)" in report()[1]
    assert json.loads(report("--format", "json")[1])["warnings"][0]["code"] == "uneven_coverage"
    for flags in (("--weight", "w"), ("--sampled-by", "prediction")):
        status, out, _ = report(*flags, "--amount", "usd")
        words = " ".join(out.split())
        assert status == 0 and "Warning" not in out
        assert "0 9,900 0 1 100 100" in words and "0.500 [0.149, 0.851]" in words
        assert "0.250 [" in words and words.count(" 750 ") == 1


def test_a_spreadsheets_numbers_give_the_clean_figures(report):
    flags = ("--weight", "W", "--amount", "usd", "--format", "json")
    german = REVIEWED.replace(",", ";").replace(".", ",")
    assert report(*flags, text=german)[1] == report(*flags)[1]


@pytest.mark.parametrize(
    "flags, message",
    [
        (("--weight", "ws"), "there is no column 'ws'"),
        (("--amount", "eur"), "there is no column 'eur'"),
        (("--field", "weight=w"), "--weight"),
        (("--weight", "w", "--amount", "w"), "cannot be both"),
    ],
)
def test_a_slip_is_refused(report, flags, message):
    status, out, err = report(*flags)
    assert (status, out) == (2, "") and message in err


def test_replay_sees_the_one_heavy_miss_that_trips_a_rule(evalmon, tmp_path):
    rule = {"metric": "recall", "window": "total", "below": 0.6}
    (tmp_path / "monitor.yaml").write_text(yaml.safe_dump(with_rules(rule, weight="w")))
    rows = pairs(1000, timestamp=START) + pairs(0, 1, w=1000, timestamp=START + 600)
    rows += pairs(1, w=9000, timestamp=START + 1200)
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = ("--config", tmp_path / "monitor.yaml", "--fail-on-alert")
    assert evalmon("replay", tmp_path / "events.jsonl", *flags)[0] == 1


def test_the_client_and_send_carry_weights_and_amounts(evalmon, tmp_path):
    (tmp_path / "events.csv").write_text("actual,prediction,w,usd\n1,1,2,15\n")
    with Service(tmp_path / "service", config(weight="w", amount="usd")) as service:
        assert evalmon("send", tmp_path / "events.csv", "--url", service.url)[0] == 0
        with Client(service.url) as client:
            client.predict("a", 0, w=1, usd=5)
            client.outcome("a", 1, w=6)
        eventually(lambda: service.report("m", "total")["pairs"] == 2)
        figures = service.report("m", "total")["per_class"]["1"]
    assert (figures["recall"], figures["amount_missed"]) == (0.25, 30)
