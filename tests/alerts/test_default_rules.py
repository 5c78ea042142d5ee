"""The default rules: whom they watch, how often they page, and accepting a new normal."""

import numpy as np
import pytest

from monitor.core.errors import InputError
from monitor.counting.counts.tiers import DAY, HOUR
from monitor.engine import lifecycle
from monitor.events.table import Records
from tests.support.alerting import Rig, pairs, trials
from tests.support.feeds import MONDAY, WEEK, every, in_office_hours

COUNTRIES = ["DE", "FR", "US"]


def with_defaults(**model):
    return {"models": {"m": model}}


def by_country(folder=None):
    """A model that has learned a recall of 0.9 in each country."""
    rig = Rig(with_defaults(classes=[0, 1], segments=["country"]), folder)
    rig.rng = np.random.default_rng(0)
    run(rig, 2500)
    return rig


def run(rig, each, recall=0.9, **by_name):
    """Send so many positives for each country, a hundred at a time."""
    for _ in range(each // 100):
        rig.now += 60
        failed = {name: rig.rng.random(100) > by_name.get(name, recall) for name in COUNTRIES}
        rows = [trials(failed[name], country=name) for name in COUNTRIES]
        rig.send([row for together in zip(*rows, strict=True) for row in together])


def pages(rig):
    fired = (change.alert for change in rig.transitions if change.state == "firing")
    return [" ".join([alert.name, alert.slice.get("value", "")]).strip() for alert in fired]


@pytest.mark.parametrize(
    ("model", "classes", "watched"),
    [
        ({"classes": ["no", "yes"], "positive": "yes"}, ["no", "yes"], {"Recall", "Precision"}),
        ({"classes": ["a", "b"]}, ["a", "b"], {"Accuracy"}),
        ({}, [0, 1], {"Recall", "Precision"}),
        ({}, [0, 1, 2], {"Accuracy"}),
        ({}, ["cat", "dog"], {"Accuracy"}),
        ({"multilabel": True}, [["a"], ["a", "b"]], {"Accuracy"}),
    ],
)
def test_each_kind_of_model_is_watched_by_the_metrics_that_suit_it(model, classes, watched):
    rig = Rig(with_defaults(**model))
    rig.send([{"prediction": name, "actual": name} for name in classes] * 600)
    falling = {name: state for name, state in rig.states("name").items() if "Falling" in name}
    assert falling == {f"{metric}Falling": "ok" for metric in watched}
    wrong = zip(classes, [*classes[1:], classes[0]], strict=True)
    rig.send([{"prediction": one, "actual": other} for one, other in wrong] * 100)
    assert set(pages(rig)) == set(falling)


def test_a_fall_in_a_small_segment_pages_once_and_names_it():
    rig = by_country()
    for recall in [0.9] * 26 + [0.7] * 35:
        run(rig, 100)
        rig.send(trials(rig.rng.random(20) > recall, country="IS"))
    assert pages(rig) == ["RecallFalling_country IS"]


def test_an_outage_of_the_whole_model_pages_once_and_not_for_each_segment(tmp_path):
    rig = by_country(tmp_path)
    run(rig, 300, recall=0.3)
    rig.restart()
    run(rig, 3000)
    assert pages(rig) == ["RecallFalling"]


def test_a_segment_that_stays_low_after_the_model_recovers_is_paged():
    rig = by_country()
    run(rig, 300, recall=0.3)
    run(rig, 1500, recall=1, FR=0.8)
    assert pages(rig) == ["RecallFalling", "RecallFalling_country FR"]


def test_an_accepted_level_is_the_new_normal_even_after_a_restart(tmp_path):
    rig = by_country(tmp_path)
    run(rig, 500, recall=0.7)
    assert (
        "evalmon accept --model m --alert RecallFalling" in rig.transitions[0].finding.description
    )
    assert lifecycle.accept(rig.engine, "m", "RecallFalling", {}, dry_run=True)["alerts"] == 1
    assert rig.wait(0) == "firing"
    lifecycle.accept(rig.engine, "m", "RecallFalling", {})
    rig.state.commit()
    rig.restart()
    assert rig.wait(0) == "ok"
    run(rig, 3000, recall=0.7)
    assert pages(rig) == ["RecallFalling"]
    assert rig.engine.alerts.statuses[0].floor == pytest.approx(0.7, abs=0.02)
    run(rig, 300, recall=0.5)
    assert pages(rig) == ["RecallFalling"] * 2


def test_a_gain_can_be_accepted_too():
    rig = by_country()
    run(rig, 700, recall=0.99)
    lifecycle.accept(rig.engine, "m", "RecallFalling", {})
    run(rig, 200)
    assert pages(rig) == ["RecallFalling"]


@pytest.mark.parametrize(
    ("alert", "labels", "message"),
    [
        ("RecalFalling", {}, "RecallFalling"),
        ("RowsRejected", {}, "no baseline"),
        ("RecallFalling_country", {"value": "XX"}, "XX"),
    ],
)
def test_accepting_what_has_no_baseline_is_an_error(alert, labels, message):
    rig = Rig(with_defaults(classes=[0, 1], segments=["country"]))
    rig.send(pairs(5, country="DE"))
    with pytest.raises(InputError, match=message):
        lifecycle.accept(rig.engine, "m", alert, labels)


def feed(rig, times):
    """One pair at each time, with an evaluation just before each that follows a pause."""
    for time in times.tolist():
        if time - rig.now > HOUR:
            rig.wait(time - rig.now)
        rig.now = time
        rig.engine.apply(Records(pairs(1)), time)
    rig.wait(0)


def test_a_stopped_feed_pages_once_and_nights_and_weekends_do_not():
    rig = Rig(with_defaults(classes=[0, 1]))
    rig.wait(MONDAY + 20 * WEEK - rig.now)  # a model that has never had a feed
    feed(rig, 20 * WEEK + in_office_hours(every(1800, weeks=2 + 1.45 / 7)))
    assert pages(rig) == []
    rig.wait(2 * DAY), rig.wait(WEEK)
    assert pages(rig) == ["PredictionsStopped"]
    rig.send(pairs(1))
    assert rig.changes == ["firing", "resolved"]


def test_outcomes_that_stop_alone_are_paged():
    rig = Rig(with_defaults(classes=[0, 1]))
    feed(rig, every(DAY, weeks=2))
    for _ in range(3):
        rig.now += DAY
        rig.send([{"prediction": 1}])
    assert pages(rig) == ["OutcomesStopped"]


def test_the_rhythm_of_a_backfill_is_used_and_kept_across_a_restart(tmp_path):
    rig = Rig(with_defaults(classes=[0, 1]), tmp_path)
    rig.wait(MONDAY + 2 * WEEK - rig.now)
    past = [pairs(1, timestamp=time)[0] for time in every(600, weeks=2).tolist()]
    rig.engine.apply(Records(past), rig.now, backfill=True)
    feed(rig, rig.now + 600 * np.arange(9))
    rig.restart()
    rig.wait(0), rig.wait(HOUR)
    assert pages(rig) == ["PredictionsStopped"]


@pytest.mark.parametrize(("down_for", "paged"), [(60, True), (20 * HOUR, False)])
def test_a_quick_restart_does_not_put_off_the_page_and_an_outage_does(tmp_path, down_for, paged):
    rig = Rig(with_defaults(classes=[0, 1]), tmp_path)
    feed(rig, every(DAY, weeks=2))
    rig.wait(2 * DAY)
    rig.restart(after=down_for)
    rig.wait(0), rig.wait(DAY)
    assert bool(pages(rig)) == paged
