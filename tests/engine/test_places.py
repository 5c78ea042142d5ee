"""A segment's busy values get places, idle and rare ones give theirs up, and totals stay exact."""

import random
from collections import Counter

import numpy as np
import pytest

from monitor.config.load import validate
from monitor.queries.ranges import Range
from tests.support.alerting import Rig, pairs, with_rules
from tests.support.fleet import Fleet
from tests.support.monitors import config

DAY = 86400
WINDOWS = {"total": {"lifetime": True}, "last": {"last": 100_000}, "month": {"duration": "30d"}}


def by_value(model, window="total"):
    return {value: model.report(window, None, "s", value) for value in model.slices["s"]}


def test_a_large_customer_who_comes_late_can_be_named_by_a_rule():
    rule = {"metric": "recall", "window": "total", "segment": "s", "below": 0.5}
    rig = Rig(with_rules(rule, segments=["s"]))
    rig.send([row for n in range(150) for row in pairs(3, s=f"small {n}")])
    for _ in range(20):
        rig.send(pairs(2, 8, s="large"))
    found = by_value(rig.engine.snapshot(rig.now).model())
    assert len(found) == 101 and found["large"]["pairs"] == 180
    assert sum(own["pairs"] for own in found.values()) == 650
    assert rig.states("value")["large"] == "firing"


def test_a_busy_value_keeps_its_place_until_it_is_idle():
    rig = Rig(config({"limits": {"segment_values": 2}}, segments=["s"]))
    rig.apply(pairs(1000, s="a") + pairs(500, s="b"))
    rig.apply(pairs(100, s="c"))
    assert set(by_value(rig.engine.snapshot(rig.now).model())) == {"a", "b", "__other__"}
    rig.wait(7 * DAY), rig.wait(3600)
    rig.apply(pairs(40, s="a") + pairs(100, s="c"))
    found = by_value(rig.engine.snapshot(rig.now).model())
    assert {v: own["pairs"] for v, own in found.items()} == {"a": 1040, "c": 100, "__other__": 600}


def test_values_that_never_repeat_take_no_place():
    rig = Rig(config({"limits": {"segment_values": 3}}, segments=["s"]))
    for batch in range(10):
        rig.apply([row for n in range(500) for row in pairs(1, s=f"{batch} {n}")])
    assert rig.engine.models["m"].vocabulary.slices.issued == 4


@pytest.mark.parametrize("way", ["restarted", "workers"])
def test_totals_stay_exact_while_outcomes_come_for_values_that_lose_and_regain_places(
    way, tmp_path
):
    settings = config({"limits": {"segment_values": 2}}, segments=["s"], windows=WINDOWS)
    rig = Fleet(validate(settings)) if way == "workers" else Rig(settings, tmp_path)
    chance, made, outcomes = random.Random(0), [], {}
    for value, size in zip("abcdab", (30, 30, 70, 150, 320, 700), strict=True):
        new = [
            {"id": len(made) + n, "prediction": chance.randrange(2), "s": value}
            for n in range(size)
        ]
        made += new
        known = {chance.randrange(len(made)): chance.randrange(2) for _ in range(100)}
        outcomes |= known
        rows = new + [{"id": id, "actual": actual} for id, actual in known.items()]
        rig.send(*rows) if way == "workers" else (rig.apply(rows), rig.restart())
    model = rig.engine.snapshot(rig.now).model()
    cells = Counter((actual, made[id]["prediction"]) for id, actual in outcomes.items())
    expected = [[cells[actual, predicted] for predicted in (0, 1)] for actual in (0, 1)]
    assert set(model.slices["s"]) == {"a", "b", "__other__"}
    assert len(rig.engine.models["m"].vocabulary.slices.forgotten) >= 3
    in_history = [
        Range(model, "").total(code, False).matrix() for code in model.slices["s"].values()
    ]
    in_windows = [[own["matrix"] for own in by_value(model, name).values()] for name in WINDOWS]
    for matrices in (in_history, *in_windows):
        assert np.min(matrices) >= 0 and np.sum(matrices, axis=0).tolist() == expected
    if way == "restarted":
        rig.state.close()
