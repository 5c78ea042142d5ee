import numpy as np
import pytest

from monitor import Monitor
from monitor.config.load import validate
from monitor.core.errors import ConfigError
from tests.support.alerting import Rig, pairs, trials, with_rules
from tests.support.basics import Clock
from tests.support.monitors import scrape
from tests.support.servers import sample

WINDOWS = {
    "week": {"duration": "7d"},
    "hour": {"duration": "1h"},
    "total": {"lifetime": True},
    "last": {"last": 100},
}
CANARY = {"metric": "recall", "window": "week", "worse_than": "v6", "margin": 0.01}


def run(rig, minutes, seed=0, **miss_rates):
    """Each minute, every version meets the same 100 positives."""
    random = np.random.default_rng(seed)
    for _ in range(minutes):
        luck = random.random(100)
        rig.apply([row for v, rate in miss_rates.items() for row in trials(luck < rate, version=v)])
        rig.wait(60)
    return rig.states("version")


def rig_of(folder=None, **rule):
    return Rig(with_rules(CANARY | rule, windows=WINDOWS), folder)


@pytest.mark.parametrize(
    ("rule", "sign"), [({}, -1), ({"metric": "false_negative_rate", "window": "total"}, 1)]
)
def test_only_a_version_that_is_surely_worse_fires(rule, sign):
    rig, rates = rig_of(**rule), {"v6": 0.2, "v7": 0.4, "v8": 0.1, "v9": 0.205}
    assert set(run(rig, 9, **rates).values()) == {"no_data"}
    assert run(rig, 4, seed=1, **rates) == {"v7": "firing", "v8": "ok", "v9": "ok"}
    (change,) = rig.transitions
    assert change.alert.interval[0] < sign * 0.2 < change.alert.interval[1]
    assert "v7 is worse than v6" in change.finding.description


def test_a_sure_loss_within_the_margin_pages_nobody():
    assert run(rig_of(margin=0.25), 14, v6=0.2, v7=0.4) == {"v7": "ok"}


def test_it_outlives_a_restart_and_a_silence_and_resolves_on_a_recovery(tmp_path):
    rig = rig_of(tmp_path, window="hour")
    assert run(rig, 12, v6=0.2, v7=0.5) == {"v7": "firing"}
    rig.restart()
    assert rig.wait(0) == "firing"
    assert rig.alert.interval[1] < 0
    assert (rig.wait(7200), rig.alert.value) == ("firing", None)
    assert run(rig, 12, v6=0.2, v7=0.2) == {"v7": "ok"}
    assert rig.changes == ["firing", "resolved"]
    rig.state.close()


def test_with_nothing_to_compare_it_has_no_data():
    assert run(rig_of(), 11, v6=0.2) == {None: "no_data"}
    assert run(rig_of(), 11, v7=0.9) == {"v7": "no_data"}
    assert run(rig_of(min_support=5000), 11, v6=0.2, v7=0.9) == {"v7": "no_data"}


def test_it_judges_each_class_of_the_chosen_versions():
    rig = rig_of(versions=["v7"], **{"class": "each"})
    assert list(run(rig, 12, v6=0.2, v7=0.6, shadow=0.9)) == ["v7"]
    assert rig.states("class") == {"0": "no_data", "1": "firing"}


@pytest.mark.parametrize(
    ("rule", "model", "message"),
    [
        ({"window": "last"}, {}, "name a window with no `last`"),
        ({"metric": "support"}, {}, "support cannot be compared"),
        ({"versions": ["v6"]}, {}, "worse than itself"),
        ({"below": 0.5}, {}, "does not go with"),
        ({"margin": 1}, {}, "margin"),
        ({}, {"history": False}, "remove `history: false`"),
    ],
)
def test_a_rule_that_could_not_judge_is_refused(rule, model, message):
    with pytest.raises(ConfigError, match=message):
        validate(with_rules(CANARY | rule, windows=WINDOWS, **model))


def test_the_scrape_has_the_difference_and_its_interval():
    clock = Clock()
    monitor = Monitor(with_rules(CANARY, windows=WINDOWS), clock=clock)
    for minute in range(1, 16):
        for version, hits in (("v6", 9), ("v7", 4 + minute % 3)):
            when = clock.now - 60 * minute
            monitor.observe_many(pairs(hits, 10 - hits, version=version, timestamp=when))
    clock.now += 60
    expected = monitor.compare(baseline="v6", candidate="v7", metric="recall")
    names = ("value", "difference_lower", "difference_upper", "firing")
    found = [sample(scrape(monitor), f"evalmon_alert_{name}", version="v7") for name in names]
    assert found == pytest.approx([-0.4, *expected["interval"], 1])
