"""Outcome delay on the command line: the table of delays, and a replay of a corrected window."""

import json
import re

import polars as pl
import pytest

from tests.support.delayed import MODEL, WINDOWS, between, events
from tests.support.monitors import config


@pytest.fixture
def files(tmp_path):
    """Sixty days of recall 0.8 and twenty of 0.6, and a config with one rule."""
    streams = (between(stream, 0, 80) for stream in (events(60), events(20, 0.6, first_day=60)))
    tables = [pl.DataFrame({name: column.tolist() for name, column in s.items()}) for s in streams]
    pl.concat(tables).write_csv(tmp_path / "events.csv")
    rule = {"metric": "recall", "below": 0.75, "confidence": True}
    top = {"alerts": [rule | {"name": "now", "window": "now"}]}
    windows = {"now": WINDOWS["now"] | {"resolution": "7d"}}
    (tmp_path / "monitor.yaml").write_text(json.dumps(config(top, **MODEL, windows=windows)))
    return tmp_path / "events.csv", tmp_path / "monitor.yaml"


def test_a_report_shows_the_delays(evalmon, files):
    for options in (["--positive", "fraud"], ["--config", files[1]]):
        printed = evalmon("report", files[0], *options)[1]
        assert re.search(r"Outcome delay of fraud, from", printed)
        assert re.search(r"\n +30d +1.000 +0.7\d\d +1.000 +0.[78]\d\d +0.8\d\d$", printed, re.M)


@pytest.mark.long
def test_a_replay_fires_soon_after_the_fall(answer, files):
    found = answer("replay", files[0], "--config", files[1])["transitions"]
    # Until the delays are learned, the rule cannot judge.
    assert [change["alert"] for change in found] == ["FigureWithheld"] * (len(found) - 1) + ["now"]
    fired = found[-1]
    assert (fired["alert"], fired["state"]) == ("now", "firing")
    assert "2024-12-08" < fired["time"] < "2024-12-18"  # five to fifteen days after the fall
