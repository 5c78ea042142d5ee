"""Which models the overview puts first, and what it says of them."""

import numpy as np
import pytest

from monitor import Monitor
from monitor.queries.overview.quality import quality_of
from monitor.queries.overview.ranking import rank
from tests.support import delayed
from tests.support.basics import Clock
from tests.support.overview import MODEL, pairs

DAY = 86400
ONLY_LIFETIME = {"classes": [0, 1], "windows": {"total": {"lifetime": True}}}


def overview(monitor):
    snapshot = monitor._evaluated()
    qualities = {name: quality_of(model) for name, model in snapshot.models.items()}
    return [standing.to_dict("") for standing in rank(snapshot, qualities)]


def after_days(accuracies, model=ONLY_LIFETIME, size=400):
    """The standing of a model that had each of these accuracies for a day."""
    rng, clock = np.random.default_rng(0), Clock()
    monitor = Monitor({"models": {"m": model}, "alerts": []}, clock=clock)
    times = clock.now - DAY * np.linspace(len(accuracies), 0, size * len(accuracies))
    monitor.observe_many(pairs(rng, len(times), np.repeat(accuracies, size), timestamp=times))
    return overview(monitor)[0]


def test_a_fall_among_40_models_comes_first_though_no_rule_fires():
    rng, names = np.random.default_rng(0), [f"m{number:02}" for number in range(40)]
    monitor = Monitor({"models": dict.fromkeys(names, MODEL), "alerts": []}, clock=Clock())
    for name in names:
        monitor.observe_many(pairs(rng, 2000, 0.95), name)
        monitor.observe_many(pairs(rng, 500, 0.78 if name == "m27" else 0.95), name)
    first, *others = overview(monitor)
    assert (first["name"], first["status"]) == ("m27", "fallen")
    assert first["attention"][0]["text"].startswith(("Recall of 1 fell", "Precision of 1 fell"))
    recall = monitor.report("m27", "recent").to_dict()["per_class"]["1"]["recall"]
    assert first["headline"]["figures"]["recall"]["value"] == recall
    assert [(each["status"], each["attention"]) for each in others] == [("ok", [])] * 39


@pytest.mark.parametrize(
    ("accuracies", "status"),
    [
        pytest.param([0.95] * 30 + [0.78], "fallen", id="yesterday"),
        pytest.param([0.95] * 30 + [0.78] * 12, "fallen", id="long ago, and still down"),
        pytest.param([0.999] * 30 + [0.96] * 3, "fallen", id="many times the errors"),
        pytest.param([0.95] * 30 + [0.7] * 5 + [0.95] * 2, "ok", id="recovered"),
        pytest.param([0.78] * 30 + [0.95] * 3, "ok", id="risen"),
        pytest.param([0.8] * 30 + [0.78] * 30, "ok", id="too small to matter"),
        pytest.param([0.9, 0.95, 0.85, 0.75] * 10, "ok", id="as low as it often is"),
    ],
)
def test_history_shows_a_fall_that_no_window_does(accuracies, status):
    assert after_days(accuracies)["status"] == status


def test_without_history_a_window_shows_the_fall():
    windows = {"day": {"duration": "1d"}, "total": {"lifetime": True}}
    model = {"classes": [0, 1], "history": False, "windows": windows}
    [reason] = after_days([0.95] * 5 + [0.78], model)["attention"]
    assert "in the window day" in reason["text"]


def test_a_new_version_that_is_worse_than_the_last_has_fallen():
    rng = np.random.default_rng(0)
    monitor = Monitor({"models": {"m": MODEL}, "alerts": []}, clock=Clock())
    monitor.observe_many(pairs(rng, 1000, 0.95, version="v1"))
    monitor.observe_many(pairs(rng, 1000, 0.78, version="v2"))
    [reason] = overview(monitor)[0]["attention"]
    assert "in version v2 fell" in reason["text"] and "against version v1" in reason["text"]


@pytest.mark.parametrize("day", [20, 100])
@pytest.mark.parametrize("silent", [False, True], ids=["all reported", "assumed"])
@pytest.mark.parametrize("positive", ["fraud", None])
@pytest.mark.long(quick=2)
def test_outcomes_that_are_still_to_come_are_no_fall(day, silent, positive):
    model = delayed.MODEL | {"windows": {"recent": {"last": 1000}, "day": {"duration": "1d"}}}
    if not positive:  # and so accuracy is watched
        model |= {"classes": ["legit", "fraud", "other"], "positive": None}
    if silent:
        model["outcomes"] = {"assume": {"class": "legit", "after": "45d"}}
    monitor = Monitor(
        {"models": {"m": model}, "alerts": []}, clock=Clock(delayed.START + day * DAY)
    )
    monitor.observe_many(delayed.between(delayed.events(day, silent=silent), 0, day), backfill=True)
    reasons = overview(monitor)[0]["attention"]
    assert [reason["text"] for reason in reasons if reason["cause"] == "fallen"] == []


def test_each_cause_has_its_place_and_a_withheld_figure_is_no_number():
    names = ["fine", "quiet", "unreviewed", "rejected", "unweighed", "slipped", "crashed", "ruled"]
    models = dict.fromkeys(names, MODEL) | {"unweighed": MODEL | {"weight": "never_sent"}}
    rule = {"name": "Low", "model": "ruled", "metric": "accuracy", "window": "total", "below": 0.99}
    rng, monitor = np.random.default_rng(0), Monitor({"models": models, "alerts": [rule]})
    for name, later in {"fine": 0.95, "unweighed": 0.95, "slipped": 0.8, "crashed": 0.5}.items():
        monitor.observe_many(pairs(rng, 2000, np.repeat([0.95, later], [1500, 500])), name)
    monitor.observe_many(pairs(rng, 500, 0.95), "ruled")
    monitor.observe("unreviewed", id=1, prediction=1)
    monitor.observe_many([{"prediction": 7, "actual": 7}], "rejected")
    found = {each["name"]: each for each in overview(monitor)}
    assert [(name, each["status"]) for name, each in found.items()] == [
        ("ruled", "firing"),
        ("crashed", "fallen"),
        ("slipped", "fallen"),
        ("unweighed", "withheld"),
        ("rejected", "cannot_judge"),
        ("unreviewed", "cannot_judge"),
        ("quiet", "silent"),
        ("fine", "ok"),
    ]
    withheld = {"value": None, "interval": [0, 1], "withheld": True}
    assert found["unweighed"]["headline"]["figures"]["recall"] == withheld
    assert found["ruled"]["attention"][0]["text"].startswith("Low is firing.")
