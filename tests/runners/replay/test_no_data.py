import json

import pytest
import yaml

from tests.support.alerting import START, pairs, with_rules
from tests.support.basics import run

LOW = {"metric": "recall", "window": "w", "below": 0.5}
BLIND = LOW | {"name": "Blind", "min_support": 100}


@pytest.fixture
def replay(tmp_path):
    """Five hits, and then a day in which the window has no case of the class."""

    def command(rules, *flags):
        events = pairs(5, timestamp=START + 1)
        events.append({"actual": 0, "prediction": 0, "timestamp": START + 86400})
        (tmp_path / "events").write_text(json.dumps(events))
        config = with_rules(*rules, windows={"w": {"duration": "1h"}})
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        return run("replay", tmp_path / "events", "--config", tmp_path / "config", *flags)

    return command


def test_a_rule_that_never_judged_draws_a_warning(replay):
    done = replay([BLIND], "--fail-on-alert")
    assert done.returncode == 0
    assert "alert 'Blind' of model 'm' never had enough data" in done.stderr
    assert "It never had enough data" in done.stdout


def test_one_such_rule_among_others_fails_on_no_data(replay):
    done = replay([LOW, BLIND], "--fail-on-no-data", "--format=json")
    assert done.returncode == 1
    assert [rule["judged"] for rule in json.loads(done.stdout)["alerts"]] == [True, False]


def test_a_rule_that_judged_and_ends_with_no_data_passes(replay):
    done = replay([LOW], "--fail-on-no-data")
    assert (done.returncode, "warning" in done.stderr) == (0, False)
    assert done.stdout.endswith("ends no_data.\n")


def test_a_config_with_no_rules_fails_on_no_data(replay):
    done = replay([], "--fail-on-no-data")
    assert done.returncode == 1
    assert "nothing was judged" in done.stderr
