import numpy as np
import pytest
from sklearn.metrics import f1_score

from monitor.core.storage import keys
from monitor.core.storage.store import under
from tests.support.alerting import START, Rig, pairs, with_rules

LOW = {"metric": "recall", "window": "w", "below": 0.7, "min_support": 1}


def rig(*rules, window=None, folder=None, **more):
    return Rig(data(*rules, window=window, **more), folder)


def data(*rules, window=None, **more):
    return with_rules(*rules, windows={"w": window or {"last": 10}}, **more)


def test_fires_below_the_limit_and_resolves_at_it():
    r = rig(LOW | {"labels": {"severity": "page"}, "annotations": {"summary": "Misses"}})
    assert r.alert.state == "no_data"
    assert r.send(pairs(7, 3)) == "ok"
    assert r.send(pairs(0, 1)) == "firing"
    shown = r.alert.to_dict()
    assert shown["value"] == 0.6
    assert shown["annotations"] == {"summary": "Misses"}
    where = {"model": "m", "version": "", "window": "w", "class": "1"}
    assert shown["labels"] == where | {"severity": "page"}
    assert r.send(pairs(7)) == "ok"
    assert r.changes == ["firing", "resolved"]


def test_a_band_fires_on_either_side():
    r = rig(LOW | {"below": 0.3, "above": 0.7})
    states = [r.send(pairs(hits, 10 - hits)) for hits in (3, 2, 7, 8)]
    assert states == ["ok", "firing", "ok", "firing"]


def test_for_needs_an_unbroken_breach():
    r = rig(LOW | {"for": "1m"})
    assert r.send(pairs(0, 10)) == "pending"
    assert r.wait(59) == "pending"
    assert r.send(pairs(10)) == "ok"
    assert r.send(pairs(0, 10)) == "pending"
    assert r.wait(59) == "pending"
    assert r.wait(1) == "firing"
    assert [change.time for change in r.transitions] == [START + 119]


def test_too_few_cases_is_no_data_however_good_or_bad():
    r = rig(LOW | {"min_support": 5})
    assert r.send(pairs(2) + [{"actual": 0, "prediction": 0}] * 3) == "no_data"
    assert r.send(pairs(0, 2)) == "no_data"
    assert r.send(pairs(0, 1)) == "firing"


def test_confidence_waits_for_the_whole_interval():
    r = rig(LOW | {"confidence": True}, window={"lifetime": True})
    assert r.send(pairs(5, 5)) == "ok"  # the interval reaches 0.76
    assert r.send(pairs(15, 15)) == "firing"  # and now 0.65


@pytest.mark.parametrize(
    "rule",
    [
        LOW | {"resolve_at": 0.9},
        {
            "metric": "false_negative_rate",
            "window": "w",
            "above": 0.3,
            "resolve_at": 0.1,
            "min_support": 1,
        },
    ],
)
def test_resolve_at_holds_an_alert_between_the_two_limits(rule):
    r = rig(rule)
    states = [r.send(pairs(hits, 10 - hits)) for hits in (8, 6, 8, 9, 8)]
    assert states == ["ok", "firing", "firing", "ok", "ok"]


def test_a_class_and_an_average_are_scikit_learns_figures():
    actual, predicted = np.random.default_rng(0).choice(list("abc"), (2, 60)).tolist()
    f1 = {"metric": "f1", "window": "w", "below": 0.9, "min_support": 1}
    rules = [f1 | {"name": kind, "average": kind} for kind in ("macro", "micro", "weighted")]
    r = rig(f1 | {"class": "B"}, *rules, window={"last": 60}, classes=list("abc"))
    r.send([{"actual": a, "prediction": p} for a, p in zip(actual, predicted, strict=True)])
    expected = {rule["name"]: f1_score(actual, predicted, average=rule["name"]) for rule in rules}
    expected["A"] = f1_score(actual, predicted, average=None)[1]
    assert {a.name: a.value for a in r.engine.alerts.statuses} == pytest.approx(expected)


def test_each_segment_value_and_version_is_judged_by_itself():
    r = rig(LOW | {"segment": "country"}, segments=["country"])
    assert r.states("value") == {None: "no_data"}
    r.send(pairs(5, country="DE") + pairs(0, 2, country="FR"))
    assert r.states("value") == {"DE": "ok", "FR": "firing"}
    r = rig(LOW)
    r.send(pairs(5, version="a") + pairs(0, 1, version="b"))
    assert r.states("version") == {"a": "ok", "b": "firing"}


def test_recall_and_f1_alerts_fire_on_a_model_that_has_collapsed():
    r = rig(*(LOW | {"name": name, "metric": name} for name in ("recall", "f1", "precision")))
    r.send([{"actual": actual, "prediction": 0} for actual in (1, 1, 0, 0)])
    assert r.states("name") == {"recall": "firing", "f1": "firing", "precision": "no_data"}


def test_a_firing_alert_does_not_resolve_when_data_stops():
    r = rig(LOW, window={"duration": "2s"})
    r.send(pairs(0, 3))
    assert r.wait(4) == "firing"
    assert r.alert.value is None
    assert r.wait(365 * 86400) == "firing"
    assert r.send(pairs(1)) == "ok"


def test_an_alert_that_was_ok_or_pending_goes_to_no_data_when_data_stops():
    r = rig(LOW | {"for": "3s"}, window={"duration": "2s"})
    assert [r.send(pairs(3)), r.wait(4)] == ["ok", "no_data"]
    assert [r.send(pairs(0, 3)), r.wait(4)] == ["pending", "no_data"]


def test_a_retired_version_resolves_only_once_another_has_taken_over():
    r = rig(LOW, retire_after="1h")
    r.send(pairs(0, 3, version="old"))
    r.wait(7200)
    assert r.states("version")["old"] == "firing"
    r.send(pairs(3, version="new"))
    assert r.states("version") == {"new": "ok"}
    assert [(c.state, c.alert.slice["version"]) for c in r.transitions] == [
        ("firing", "old"),
        ("resolved", "old"),
    ]


def test_pending_and_firing_survive_a_restart(tmp_path):
    r = rig(LOW | {"for": "1m", "resolve_at": 0.9}, folder=tmp_path)
    r.send(pairs(0, 10))
    r.restart(after=40)
    assert [r.wait(0), r.wait(20)] == ["pending", "firing"]
    r.send(pairs(8, 2))
    r.restart(after=5)
    assert (r.wait(0), r.alert.since) == ("firing", START + 60)
    assert r.changes == ["firing"]


def test_a_reload_keeps_a_rules_state_and_resolves_one_that_is_gone(tmp_path):
    r = rig(LOW, folder=tmp_path)
    r.send(pairs(5, 5))
    r.wait(10)
    assert r.reload(data(LOW | {"below": 0.6, "for": "1h"})) == "firing"
    assert r.alert.since == START
    assert r.reload(data()) is None
    assert r.changes == ["firing", "resolved"]
    assert not under(r.state.database, keys.ALERT_STATUS)


def test_a_rule_on_estimates_leaves_a_measured_alert_alone():
    estimate = LOW | {"name": "Estimate", "metric": "estimated_recall"}
    r = rig(LOW, estimate, window={"duration": "1m"})
    r.send([{"score": 0.9, "actual": 1}] * 500 + [{"score": 0.1, "actual": 0}] * 500)
    r.now += 300
    r.send([{"score": 0.1, "actual": 1}] * 5)
    r.now += 300
    r.send([{"id": number, "score": 0.9} for number in range(500)])
    assert r.states("name") == {"A": "firing", "Estimate": "ok"}
