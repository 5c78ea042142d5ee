import numpy as np
import pytest
from sklearn import metrics

from monitor.core.storage import keys
from monitor.core.storage.store import under
from monitor.output.prometheus import text
from monitor.output.prometheus.series import series_of
from tests.support.alerting import Rig, pairs, trials, with_rules
from tests.support.servers import sample

FALLING = {"metric": "recall", "falls_below": 0.8}
SETTLED = {"settled": {"duration": "1h", "offset": "10m"}}


def misses(length, recall, seed=0):
    return np.random.default_rng(seed).random(length) >= recall


def test_fires_holds_through_silence_and_resolves_on_evidence():
    r = Rig(with_rules(FALLING))
    assert (r.alert.state, r.alert.evidence, r.alert.floor) == ("no_data", 0, 0.8)
    assert r.send(trials(misses(3000, 0.9))) == "ok"
    assert r.send(trials(fallen := misses(500, 0.5, seed=1))) == "firing"
    finding = r.transitions[0].finding
    assert (finding.usual, r.alert.value) == pytest.approx((0.9, 1 - fallen.mean()), abs=0.02)
    assert finding.cases == pytest.approx(500, abs=20)
    assert [r.wait(10**8), r.send(pairs(3)), r.send(pairs(100))] == ["firing", "firing", "ok"]


def test_a_fall_that_ends_between_evaluations_is_still_reported():
    r = Rig(with_rules(FALLING))
    assert [r.send(pairs(0, 50) + pairs(200)), r.wait(15)] == ["firing", "ok"]


def test_min_support_holds_a_detector_back():
    r = Rig(with_rules(FALLING | {"min_support": 100}))
    assert [r.send(pairs(0, 99)), r.send(pairs(0, 1))] == ["no_data", "firing"]


@pytest.mark.parametrize("window", [None, "settled"])
def test_each_metric_has_its_own_trials(window):
    actual, predicted = np.random.default_rng(0).integers(0, 3, (2, 600))
    expected = {
        "recall": metrics.recall_score(actual == 1, predicted == 1),
        "precision": metrics.precision_score(actual == 1, predicted == 1),
        "f1": metrics.f1_score(actual == 1, predicted == 1),
        "specificity": metrics.recall_score(actual != 1, predicted != 1),
        "accuracy": metrics.accuracy_score(actual, predicted),
    }
    rules = [{"name": n, "metric": n, "falls_below": 0.1, "window": window} for n in expected]
    rules.append(rules[-1] | {"name": "of_class", "class": 2})
    expected["of_class"] = metrics.accuracy_score(actual == 2, predicted == 2)
    r = Rig(with_rules(*rules, classes=[0, 1, 2], positive=1, windows=SETTLED))
    r.apply([{"actual": a, "prediction": p} for a, p in zip(actual, predicted, strict=True)])
    r.wait(660)
    assert {a.name: a.value for a in r.engine.alerts.statuses} == pytest.approx(expected)


def test_the_floor_of_f1_is_a_floor_on_f1():
    # F1 is 0.75 here, while the share of its trials that succeed is 0.6.
    stream = [*pairs(3, 1), {"actual": 0, "prediction": 1}] * 2000
    r = Rig(with_rules(*({"name": f, "metric": "f1", "falls_below": f} for f in (0.73, 0.8))))
    r.send(stream)
    assert r.states("name") == {"0.73": "ok", "0.8": "firing"}


def test_learned_classes_give_the_same_trials_however_the_stream_is_cut():
    stream = [{"actual": 0, "prediction": 0}] * 9 + [{"actual": 0, "prediction": 1}]
    r = Rig(with_rules({"metric": "specificity", "falls_below": 0.5}, classes=None))
    for record in stream:
        r.send([record])
    assert r.alert.value == 0.9


def test_runs_for_each_version_and_segment_value():
    r = Rig(with_rules(FALLING | {"segment": "country"}, segments=["device", "country"]))
    r.send(
        pairs(50, version="a", country="DE", device="x")
        + pairs(0, 50, version="a", country="FR", device="x")
        + pairs(50, version="b", country="FR")
        + pairs(0, 50, version="b", device="x")
    )
    found = {(a.slice["version"], a.slice["value"]): a.state for a in r.engine.alerts.statuses}
    assert found == {
        ("a", "DE"): "ok",
        ("a", "FR"): "firing",
        ("b", "DE"): "no_data",
        ("b", "FR"): "ok",
    }


def test_duplicates_and_corrections_are_not_new_trials():
    r = Rig(with_rules(FALLING))
    batch = [{"id": n, "prediction": 0} for n in range(4)] + [
        {"id": n, "actual": 1} for n in range(4)
    ]
    r.send(batch)
    evidence = r.alert.evidence
    assert 0 < evidence < 1
    for again in (batch, [{"id": 0, "actual": 0}], [{"id": 0, "actual": 1}], batch):
        r.send(again)
    assert r.alert.evidence == evidence


def test_with_an_offset_late_hits_do_not_look_like_a_fall():
    r = Rig(with_rules(FALLING, FALLING | {"name": "B", "window": "settled"}, windows=SETTLED))
    r.send([{"id": n, "prediction": int(n >= 50)} for n in range(500)])
    r.send([{"id": n, "actual": 1} for n in range(50)])
    assert r.states("name") == {"A": "no_data", "B": "no_data", "FigureWithheld": "pending"}
    r.wait(300)
    r.send([{"id": n, "actual": 1} for n in range(50, 500)])
    r.wait(359)
    assert r.states("name")["B"] == "no_data"
    r.wait(1)
    assert r.states("name")["B"] == "ok"
    r.send(pairs(0, 200))
    r.wait(660)
    assert r.states("name")["B"] == "firing"


@pytest.mark.parametrize(
    "rule",
    [
        FALLING | {"segment": "country"},
        FALLING | {"falls_below": "baseline"},
        FALLING | {"window": "settled"},
        {"metric": "recall", "detector": "adwin"},
        {"metric": "recall", "detector": "page_hinkley", "window": "settled"},
    ],
)
@pytest.mark.long(quick=2)
def test_restarts_lose_no_evidence_even_before_an_evaluation(rule, tmp_path):
    data = with_rules(rule, windows=SETTLED, segments=["country"])
    steady, restarted = Rig(data), Rig(data, tmp_path)
    for seed, recall in enumerate([0.9] * 4 + [0.5] * 2 + [0.95] * 4):
        for r in (steady, restarted):
            for part in np.split(misses(600, recall, seed), 12):
                r.apply(trials(part, country="DE"))
        restarted.restart()
        steady.wait(700), restarted.wait(700)
        assert restarted.alert == steady.alert
    assert restarted.changes == steady.changes == ["firing", "resolved"]


def test_a_reload_keeps_evidence_unless_the_rule_asks_another_question(tmp_path):
    r = Rig(with_rules(FALLING), tmp_path)
    r.send(pairs(0, 4))
    evidence = r.alert.evidence
    r.reload(with_rules(FALLING | {"labels": {"team": "risk"}, "for": "1m"}))
    assert r.alert.evidence == evidence > 0
    r.apply(pairs(0, 1))
    assert r.reload(with_rules(FALLING | {"falls_below": 0.5})) == "no_data"
    r.send(pairs(1))
    r.reload(with_rules())
    r.reload(with_rules(FALLING))
    assert r.alert.evidence > evidence  # that of the five misses, which was set aside
    r.reload(with_rules())
    r.wait(31 * 86400), r.wait(3600), r.wait(3600)
    assert not under(r.state.database, keys.CHUNK + keys.of("m") + keys.of("rule A"))


def test_the_evidence_the_floor_and_the_design_effect_are_exported():
    r = Rig(with_rules(FALLING | {"design_effect": 2}))
    r.send(pairs(0, 6))
    scrape = text.render(series_of(r.engine.snapshot(r.now))).decode()
    assert 0 < sample(scrape, "evalmon_alert_evidence_ratio", alert="A") == r.alert.evidence < 1
    assert sample(scrape, "evalmon_alert_floor_ratio", alert="A") == 0.8
    assert sample(scrape, "evalmon_alert_design_effect", alert="A") == 2


@pytest.mark.parametrize("rule", [FALLING, {"metric": "recall", "window": "w", "below": 0.8}])
def test_a_finding_says_what_moved(rule):
    r = Rig(with_rules(rule, windows={"w": {"last": 600}}, segments=["country"]))
    r.send((pairs(9, 1, country="DE") + pairs(9, 1, country="FR")) * 100)
    r.send((pairs(9, 1, country="DE") + pairs(2, 8, country="FR")) * 30)
    (change,) = r.transitions
    assert change.finding.usual == pytest.approx(0.9, abs=0.01)
    assert "recall of '1' fell from 0.9" in change.finding.description
    assert f"on {change.finding.cases} cases" in change.finding.description
