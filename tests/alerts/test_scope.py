"""Which versions and classes a rule judges."""

import numpy as np
import pytest

from monitor.output.prometheus import text
from monitor.output.prometheus.series import series_of
from tests.support.alerting import Rig, pairs, with_rules

LOW = {"metric": "recall", "window": "total", "below": 0.7}
FALLING = {"metric": "recall", "falls_below": 0.8, "design_effect": 1}
SETTLED = {"settled": {"duration": "1h", "offset": "1m", "resolution": "1m"}}
NEW = {"new_class_after": "1h"}


def labelled(*names, **fields):
    return [{"actual": name, "prediction": name, **fields} for name in names]


@pytest.mark.parametrize("rule", [LOW, FALLING])
def test_a_version_that_is_not_named_pages_nobody(rule):
    r = Rig(with_rules(rule | {"versions": [7]}))
    assert r.send(pairs(0, 99, version="shadow")) == "no_data"
    r.send(pairs(99, version=7))
    assert r.states("version") == {"7": "ok"}
    # Generated Prometheus rules forward these series, and judge nothing themselves.
    scrape = text.render(series_of(r.engine.snapshot(r.now))).decode().splitlines()
    assert not [line for line in scrape if "evalmon_alert" in line and "shadow" in line]
    assert r.send(pairs(0, 99, version=7)) == "firing"
    r.reload(with_rules(rule | {"versions": ["shadow"]}))
    assert r.states("version") == {"shadow": "firing"}


@pytest.mark.parametrize("segment", [None, "country"])
@pytest.mark.parametrize("metric", ["recall", "precision", "f1"])
@pytest.mark.parametrize("rule", [LOW, FALLING, FALLING | {"window": "settled"}])
def test_each_class_is_judged_as_by_a_rule_of_its_own(rule, metric, segment):
    rng, rule = np.random.default_rng(0), rule | {"metric": metric, "segment": segment}
    rules = [rule | {"name": name, "class": name} for name in ("each", "a", "b", "c", "d")]
    windows = {"total": {"lifetime": True}} | SETTLED
    r = Rig(with_rules(*rules, classes=None, segments=["country"], windows=windows))
    actual = rng.choice(list("abcd"), 900)
    predicted = np.where((actual == "c") & (rng.random(900) < 0.8), "a", actual)
    columns = actual.tolist(), predicted.tolist(), rng.choice(["DE", "FR"], 900).tolist()
    r.send([{"actual": a, "prediction": p, "country": c} for a, p, c in zip(*columns, strict=True)])
    r.wait(200)
    each, named = {}, {}
    for alert in r.engine.alerts.statuses:
        key = alert.slice["class"], alert.slice.get("value")
        (each if alert.name == "each" else named)[key] = alert.state, alert.value, alert.evidence
    assert each == named
    assert {state for state, _, _ in each.values()} == {"ok", "firing"}


def test_a_declared_class_named_each_is_that_class():
    r = Rig(with_rules(LOW | {"class": "each"}, classes=["each", "all"]))
    r.send(labelled("each", "all"))
    assert r.states("class") == {"each": "ok"}


def test_a_new_class_fires_once_after_the_classes_are_learned(tmp_path):
    r = Rig(with_rules(NEW, classes=None), tmp_path)
    assert r.wait(7200) == r.send(labelled("a")) == r.wait(3000) == "no_data"
    r.send(labelled("b"))
    r.restart(600)
    assert r.send(labelled("a", "b")) == "ok"
    r.send([{"actual": "refund", "prediction": "a"}])
    assert r.states("class") == {None: "ok", "refund": "firing"}
    assert "the class 'refund' has appeared" in r.transitions[0].finding.description
    r.restart(900)
    r.send(labelled("refund"))
    assert r.changes == ["firing", "resolved"]


def test_a_shadow_versions_new_class_waits_for_a_named_version():
    r = Rig(with_rules({"new_class_after": 0, "versions": ["live"]}, classes=None))
    r.send(labelled("a", version="live"))
    r.send(labelled("b", version="shadow"))
    assert r.changes == []
    r.send(labelled("b", version="live"))
    assert r.changes == ["firing"]
