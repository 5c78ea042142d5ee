"""`outcomes.assume`: for which predictions, and what a real outcome then does."""

import numpy as np
import pytest

from monitor.config.load import validate
from tests.support.alerting import START, Rig, with_rules
from tests.support.fleet import Fleet
from tests.support.monitors import config, figures, monitor_of, scrape
from tests.support.servers import sample

ASSUME = {"assume": {"class": 0, "after": "1h"}}
HOUR = 3600


def predictions(ids, predicted, **fields):
    return [{"id": number, "prediction": predicted, **fields} for number in ids]


def outcomes(ids, actual, **fields):
    return [{"id": number, "actual": actual, **fields} for number in ids]


def test_blocked_payments_are_sampled_and_passed_ones_assumed(clock):
    assume = ASSUME["assume"] | {"when_predicted": [0]}
    monitor = monitor_of(clock, outcomes={"assume": assume, "sampled_by": "prediction"})
    monitor.observe_many(predictions(range(1000), 1) + predictions(range(1000, 11_000), 0))
    monitor.observe_many(outcomes([*range(40), *range(1000, 1400)], 1) + outcomes(range(40, 50), 0))
    for wait, assumed_share in ((0, 0), (HOUR, 9600 / 10_050)):
        clock.now += wait
        report = figures(monitor)
        fraud = report["per_class"]["1"]
        assert (fraud["precision"], fraud["recall"]) == pytest.approx((0.8, 2 / 3))
        assert report["assumed_share"] == pytest.approx(assumed_share)
    assert report["matrix"] == [[9600, 10], [400, 40]]
    assert (report["awaiting_outcome"], report["warnings"]) == (950, [])
    assert sample(scrape(monitor), "evalmon_assumed_share_ratio") == pytest.approx(assumed_share)


def test_misses_that_are_reported_after_the_assumption_reach_detectors_and_windows():
    windows = {"news": {"duration": "1h", "by": "outcome_time"}, "last": {"last": 1000}}
    rule = {"metric": "recall", "falls_below": 0.8}
    rig = Rig(with_rules(rule, outcomes=ASSUME, windows=windows))
    hits = predictions(range(100), 1) + outcomes(range(100), 1)
    assert rig.send(hits + predictions(range(100, 5000), 0)) == "no_data"  # misses may yet come
    assert rig.wait(5 * HOUR) == "ok"
    assert rig.send(outcomes([*range(100, 900), *range(4900, 5000)], 1)) == "firing"
    model = rig.engine.snapshot(rig.now).model()
    assert model.report("news")["matrix"] == [[0, 0], [900, 0]]
    assert model.report("last")["matrix"] == [[100, 0], [900, 0]]


def backlog(size, precision=0.9):
    """Old predictions, each followed by its outcome. Half are flagged, 5% of the rest missed."""
    chance, rows = np.random.default_rng(1), []
    for number in range(size):
        flagged, time = number % 2, START - 9 * HOUR + number
        actual = int(chance.random() < (precision if flagged else 0.05))
        rows += predictions([number], flagged, timestamp=time)
        rows += outcomes([number], actual, timestamp=time + 1)
    return rows


METRICS = ("precision", "recall", "accuracy", "specificity")
DETECTORS = [{"name": metric, "metric": metric, "falls_below": 0.8} for metric in METRICS]


@pytest.mark.parametrize("size", [3000, 101])
@pytest.mark.parametrize("only_positives", [False, True])
@pytest.mark.long(quick=1)
def test_a_healthy_backlog_fires_nothing(size, only_positives, tmp_path):
    rig = Rig(with_rules(*DETECTORS, outcomes=ASSUME), tmp_path)
    rows = [row for row in backlog(1500) if not only_positives or row.get("actual") != 0]
    for start in range(0, len(rows), size):
        rig.send(rows[start : start + size])
        if start % 1010 == 0:
            rig.restart()
    assert rig.states("name") == dict.fromkeys(METRICS, "ok") and not rig.transitions
    window = rig.engine.snapshot(rig.now).model().report()
    for alert in rig.engine.alerts.statuses:
        assert alert.value == pytest.approx(window["per_class"]["1"][alert.name], abs=0.003)


def test_an_unhealthy_backlog_fires_on_its_assumptions():
    rig = Rig(with_rules(DETECTORS[0], outcomes=ASSUME))
    assert rig.send([row for row in backlog(1500, 0.5) if row.get("actual") != 0]) == "firing"


def test_workers_replace_assumptions_as_one_process_does():
    rules = with_rules(*DETECTORS, outcomes=ASSUME, windows={"last": {"last": 300}})
    fleet, rig, rows = Fleet(validate(rules), partitions=1), Rig(rules), backlog(400)
    fleet.send(*rows)
    rig.send(rows)
    fleet.engine.evaluate(fleet.now)
    found = [
        {a.name: (a.state, a.value) for a in own.engine.alerts.statuses} for own in (fleet, rig)
    ]
    assert found[0] == found[1] and found[0]["precision"][0] == "ok"
    assert fleet.model().report()["matrix"] == rig.engine.snapshot(START).model().report()["matrix"]


def test_the_last_pairs_are_exactly_the_latest_matched(clock):
    """A replaced assumption leaves no gap, and a later correction finds the pair's new place."""
    chance, expected = np.random.default_rng(2), {}
    monitor = monitor_of(clock, outcomes=ASSUME, windows={"last": {"last": 20}})
    for _ in range(60):
        rows = []
        for number in chance.integers(0, 150, chance.integers(1, 30)).tolist():
            if number not in expected:
                rows += predictions([number], 0, timestamp=clock.now - 2 * HOUR)
                expected[number] = None
            else:
                rows += outcomes([number], actual := int(chance.integers(2)))
                if expected[number] is None:
                    del expected[number]
                expected[number] = actual
        monitor.observe_many(rows)
        last, report = list(expected.values())[-20:], figures(monitor)
        assert report["matrix"] == [[len(last) - last.count(1), 0], [last.count(1), 0]]
        assert report["assumed_share"] == last.count(None) / len(last)


def test_when_predicted_takes_a_class_in_any_spelling():
    assume = {"class": "LEGIT", "after": "1h", "when_predicted": ["Legit"]}
    model = validate(config(classes=["legit", "fraud"], outcomes={"assume": assume})).models["m"]
    assert model.assumption == ("legit", HOUR, ["legit"])
