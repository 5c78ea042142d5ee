"""What the page is given to draw: history, alert limits and segment rankings."""

import numpy as np
import pytest

from monitor.config.load import validate
from monitor.engine.engine import Engine
from monitor.events.table import Records
from monitor.metrics.goals import Goals
from monitor.views.page_data import MAX_SEGMENT_VALUES, PageData
from monitor.views.recent import MAX_LINES, MAX_SAMPLES, SPAN, RecentSamples
from tests.support.scores import YES_NO

START = 1_800_000_000.0
HIT, MISS = {"prediction": "yes", "actual": "yes"}, {"prediction": "no", "actual": "yes"}


def config_of(model=YES_NO, window=None, **more):
    windows = {"w": window or {"lifetime": True}, "other": {"last": 10}}
    return validate({"models": {"m": {**model, "windows": windows}}, **more})


def part_of(engine, focus="yes", history=None, **query):
    view = PageData.from_query(engine.snapshot(engine.now), "m", query)
    return view.to_dict([focus], Goals(), history or RecentSamples())["focuses"][0]


def test_history_has_a_gap_where_a_figure_was_undefined():
    engine, history = Engine(config_of(window={"duration": "1m"}), START), RecentSamples()
    for step, rows in enumerate([[HIT, MISS], [], [MISS]]):
        engine.apply(Records(rows), START + 100 * step)
        history.add(engine.snapshot(engine.now))
    engine.apply(Records([HIT] * 3), START + 201)
    chart = part_of(engine, history=history)["over_time"]
    assert chart["x"] == [START, START + 100, START + 200, START + 201]
    assert chart["recall"]["value"] == [0.5, None, 0, 0.75]
    assert chart["precision"]["value"] == [1, None, None, 1]
    assert chart["recall"]["low"][:2] == [pytest.approx(0.0945, abs=1e-4), None]


def test_history_is_bounded_and_keeps_a_day_with_the_latest_in_detail():
    engine, history = Engine(config_of(), START), RecentSamples()
    for step in range(1800):
        history.add(engine.snapshot(START + 60 * step))
    times = np.array(part_of(engine, history=history)["over_time"]["x"])
    assert len(times) == MAX_SAMPLES
    assert 0.95 * SPAN < times[-1] - times[0] <= SPAN
    assert set(np.diff(times[-30:])) == {60}
    assert np.diff(times).max() < 3600


def test_a_reshaped_window_starts_its_history_again():
    engine, history = Engine(config_of(), START), RecentSamples()
    history.add(engine.snapshot(START))
    engine.configure(config_of(window={"last": 5}))
    engine.advance(START + 1)
    assert part_of(engine, history=history)["over_time"]["x"] == [START + 1]
    assert len(part_of(engine, history=history, window="other")["over_time"]["x"]) == 2


def test_of_too_many_classes_history_follows_those_that_rules_name():
    names = [f"c{index}" for index in range(MAX_LINES // 2)]
    rule = {"name": "A", "metric": "f1", "window": "w", "class": "c7", "below": 0.5}
    config = config_of({"classes": names}, alerts=[rule], limits={"classes": len(names)})
    engine, history = Engine(config, START), RecentSamples()
    history.add(engine.snapshot(START))
    model = engine.snapshot(START + 1).model()
    kept = [focus for focus in (None, *names) if history.of(model, "", "w", focus)[0]]
    assert kept == [None, "c7"]


def test_limits_are_those_of_the_rules_on_what_is_drawn():
    rules = [
        {"name": "Low", "metric": "recall", "window": "w", "below": 0.7},
        {"name": "Each", "metric": "f1", "window": "w", "below": 0.4, "segment": "s"},
        {"name": "Falling", "metric": "precision", "falls_below": 0.8},
        {"name": "Learned", "metric": "recall", "falls_below": "baseline"},
        {"name": "Macro", "metric": "f1", "window": "w", "average": "macro", "below": 0.3},
        {"name": "Negative", "metric": "recall", "window": "w", "class": "no", "above": 0.99},
        {"name": "Elsewhere", "metric": "recall", "window": "other", "below": 0.1},
        {"name": "Undrawn", "metric": "mcc", "window": "w", "below": 0.2},
        {"name": "Silent", "no_predictions_for": "1h"},
    ]
    engine = Engine(config_of(YES_NO | {"segments": ["s"]}, alerts=rules), START)
    engine.apply(Records([HIT, HIT, HIT, MISS] * 1000), START)
    engine.evaluate(START)

    def limits(focus):
        return {(x["name"], x["metric"]): x["value"] for x in part_of(engine, focus)["limits"]}

    assert limits("yes") == {
        ("Low", "recall"): 0.7,
        ("Each, each s", "f1"): 0.4,
        ("Falling", "precision"): 0.8,
        ("Learned", "recall"): pytest.approx(0.75, abs=0.03),
    }
    assert limits(None) == {("Macro", "f1"): 0.3}
    assert limits("no") == {("Negative", "recall"): 0.99}


def test_of_very_many_segment_values_the_worst_are_kept():
    values = 3 * MAX_SEGMENT_VALUES
    engine = Engine(
        config_of(YES_NO | {"segments": ["s"]}, limits={"segment_values": values}), START
    )
    rows = [HIT | {"s": f"v{index}"} for index in range(values)]
    engine.apply(Records([*rows, MISS | {"s": f"v{values - 1}"}]), START)
    kept = {row["value"]: row for row in part_of(engine)["segments"]}
    assert len(kept) < values / 2
    assert (kept[f"v{values - 1}"]["recall"], kept[f"v{values - 1}"]["support"]) == (0.5, 2)
