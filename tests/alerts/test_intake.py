import pytest

from tests.support.alerting import Rig, pairs, with_rules

PREDICTION, OUTCOME, BAD = {"id": 1, "prediction": 1}, {"id": 2, "actual": 1}, {"prediction": 7}
SILENCE = {"no_predictions_for": "10m"}
HOUR = {"hour": {"duration": "1h"}, "total": {"lifetime": True}}


@pytest.mark.parametrize(
    ("key", "wanted", "other"),
    [("no_predictions_for", PREDICTION, OUTCOME), ("no_outcomes_for", OUTCOME, PREDICTION)],
)
def test_silence_fires_and_only_its_own_kind_of_row_resolves(key, wanted, other):
    r = Rig(with_rules({key: "10m"}))
    assert [r.send([wanted]), r.wait(599), r.wait(1)] == ["ok", "ok", "firing"]
    assert r.alert.value == 600
    assert r.transitions[0].finding.description.endswith("have arrived for 10m.")
    assert [r.send([other, BAD]), r.send([wanted])] == ["firing", "ok"]


def test_a_model_that_never_gets_data_fires_once_it_has_had_its_time():
    r = Rig(with_rules(SILENCE))
    assert [r.wait(599), r.wait(1)] == ["no_data", "firing"]


def test_the_monitors_own_downtime_is_not_silence(tmp_path):
    r = Rig(with_rules(SILENCE), tmp_path)
    r.send([PREDICTION])
    r.restart(after=3600)
    assert [r.wait(0), r.wait(599), r.wait(1)] == ["no_data", "no_data", "firing"]
    r.restart(after=5)
    assert r.wait(0) == "firing"


def test_rules_on_missing_data_hold_back_during_a_backlog():
    coverage = {"name": "B", "metric": "coverage", "window": "total", "below": 0.9}
    volume = {"name": "C", "metric": "pairs", "window": "total", "below": 5, "for": "1s"}
    recall = {"name": "D", "metric": "recall", "window": "total", "below": 0.5}
    r = Rig(with_rules(SILENCE, coverage, volume, recall))
    r.engine.alerts.catching_up = True
    r.send([*({"prediction": 1} for _ in range(4)), *pairs(0, 4)])
    r.wait(3600)
    assert r.states("name") == {"A": "no_data", "B": "no_data", "C": "no_data", "D": "firing"}
    r.engine.alerts.catching_up = False
    r.wait(1)
    assert r.states("name") == {"A": "no_data", "B": "firing", "C": "pending", "D": "firing"}
    r.wait(600)
    assert set(r.states("name").values()) == {"firing"}


def test_rejected_rows_are_a_share_of_the_recent_ones(tmp_path):
    r = Rig(with_rules({"rejected_above": 0.1, "over": "10m", "min_support": 10}), tmp_path)
    assert r.send([BAD]) == "no_data"
    assert r.send(pairs(9)) == "ok"
    r.restart(after=60)
    assert r.send([{"model": "misspelt", "prediction": 1}]) == "firing"
    assert r.alert.value == 2 / 11
    assert r.wait(700) == "firing"
    assert r.send(pairs(10)) == "ok"
    assert r.alert.value == 0


def test_a_new_rule_does_not_count_rows_rejected_long_ago():
    r = Rig(with_rules())
    r.send([BAD] * 5)
    assert r.reload(with_rules({"rejected_above": 0.1})) == "no_data"


@pytest.mark.parametrize(("flagged", "word"), [(400, "rose"), (0, "fell")])
def test_a_shift_in_predicted_share_needs_no_outcomes(flagged, word):
    def predictions(ones):
        return [{"prediction": 1}] * ones + [{"prediction": 0}] * (1000 - ones)

    shift = {"metric": "predicted_share", "window": "hour", "compared_with": "total"}
    r = Rig(with_rules(shift | {"shifts_by": 0.1, "confidence": True}, windows=HOUR))
    assert r.send(predictions(200) * 9) == "ok"
    r.wait(7200)
    assert r.send(predictions(flagged)) == "firing"
    usual = (1800 + flagged) / 10_000
    assert f"{word} from {usual} to {flagged / 1000:g}" in r.transitions[0].finding.description
    r.wait(7200)
    assert r.send(predictions(230)) == "ok"
