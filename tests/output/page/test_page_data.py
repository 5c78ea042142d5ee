"""What the live page is given to draw: versions, limits and rankings."""

import re

import pytest

from monitor.config.load import validate
from monitor.engine.engine import Engine
from monitor.events.table import Records
from monitor.events.values import iso
from monitor.output.page.headline import MAX_RANKED
from monitor.output.page.live_page import LivePage
from tests.support.scores import YES_NO

START = 1_800_000_000.0
HIT, MISS = {"prediction": "yes", "actual": "yes"}, {"prediction": "no", "actual": "yes"}


def engine_of(model=(), **more):
    windows = {"w": {"lifetime": True}, "other": {"last": 10}}
    model_config = {**YES_NO, "segments": ["s"], "windows": windows, **dict(model)}
    return Engine(validate({"models": {"m": model_config}, "alerts": [], **more}), START)


def data_of(engine, **query):
    return LivePage.from_query(engine.snapshot(engine.now), [], "m", query).data()


def figures_of(engine, **query):
    return data_of(engine, **query)["focuses"][0]["figures"]


def test_the_default_version_is_the_busiest_that_still_predicts():
    engine = engine_of()
    old = [{"id": str(n), "prediction": "yes", "version": "old"} for n in range(500)]
    engine.apply(Records(old), START)
    engine.apply(Records([HIT | {"version": "canary"}] + [HIT | {"version": "new"}] * 9), START + 5)
    engine.apply(Records([{"id": "1", "actual": "yes"}]), START + 60)
    assert data_of(engine)["report"]["version"] == "new"


def test_limits_are_those_of_the_rules_on_what_is_drawn():
    rules = [
        {"name": "Low", "metric": "recall", "window": "w", "below": 0.0004},
        {"name": "Each", "metric": "f1", "window": "w", "below": 0.4, "segment": "s"},
        {"name": "Falling", "metric": "precision", "falls_below": 0.8},
        {"name": "Learned", "metric": "recall", "falls_below": "baseline"},
        {"name": "Macro", "metric": "f1", "window": "w", "average": "macro", "below": 0.3},
        {"name": "Negative", "metric": "recall", "window": "w", "class": "no", "above": 0.99},
        {"name": "Elsewhere", "metric": "recall", "window": "other", "below": 0.1},
        {"name": "Other", "metric": "accuracy", "window": "w", "below": 0.2},
        {"name": "Silent", "no_predictions_for": "1h"},
    ]
    engine = engine_of(alerts=rules)
    engine.apply(Records([HIT, HIT, HIT, MISS] * 1000), START)
    engine.evaluate(START)

    def levels(**query):
        figures = figures_of(engine, **query).items()
        found = (
            (m, re.findall('class="level.*?<b>(.*?)<', figure["chart"])) for m, figure in figures
        )
        return {metric: labels for metric, labels in found if labels}

    found = levels(metric="accuracy")
    assert re.fullmatch(r"Learned: evidence gathers under 0\.7\d*", found["recall"].pop())
    assert found == {
        "recall": ["Low 0.0004"],
        "f1": ["Each, each s 0.4"],
        "precision": ["Falling: evidence gathers under 0.8"],
        "accuracy": ["Other 0.2"],
    }
    assert levels(metric="macro_f1") == {"f1": ["Macro 0.3"]}
    assert levels(**{"class": "no"}) == {"recall": ["Negative 0.99"]}


def test_of_very_many_segment_values_the_worst_are_kept():
    values = 3 * MAX_RANKED
    engine = engine_of(limits={"segment_values": values})
    rows = [HIT | {"s": f"v{index}"} for index in range(values)]
    engine.apply(Records([*rows, MISS | {"s": f"v{values - 1}"}]), START)
    found = figures_of(engine)["recall"]["segments"]["rows"]
    assert len(found) == MAX_RANKED
    assert [found[0][key] for key in ("name", "value", "cases")] == [f"v{values - 1}", 0.5, 2]


@pytest.mark.parametrize("model", [{}, {"history": False}, {"classes": None, "positive": None}])
@pytest.mark.parametrize("metric", ["roc_auc", "accuracy", "micro_f1", "pairs", "coverage"])
def test_any_rules_metric_can_be_linked_to_with_or_without_events(model, metric):
    engine = engine_of(model)
    for rows in ([], [HIT | {"score": 0.9}, MISS | {"score": 0.2}]):
        engine.apply(Records(rows), START)
        expected = "recall" if metric in ("pairs", "coverage") else metric
        assert data_of(engine, metric=metric)["metric"] == expected


def test_a_long_silence_is_told_in_days():
    engine = engine_of(alerts=[{"name": "Quiet", "no_predictions_for": "30d"}])
    engine.apply(Records([HIT]), START)
    for day in range(1, 33):
        engine.evaluate(START + day * 86400)
    assert data_of(engine)["alerts"]["shown"][0]["condition"] == "no predictions for 30 days"


def test_the_verdict_is_of_the_window_that_the_figures_are_of():
    engine = engine_of({"windows": {"w": {"duration": "1d"}}})
    for hour in range(24 * 5):
        # The new version was better until a day ago.
        hits = {"old": 70 + hour % 3, "new": (90 if hour < 24 * 4 - 1 else 40) + hour % 5}
        rows = [(HIT if n < hits[v] else MISS) | {"version": v} for v in hits for n in range(100)]
        engine.apply(Records(rows), START + 3600 * hour)

    def findings(**query):
        query |= {"version": "new"}
        return LivePage.from_query(engine.snapshot(engine.now), [], "m", query).findings()

    assert findings()["comparisons"][0]["verdict"] == "worse"
    assert findings()["explanation"]["finding"] == "everywhere"
    linked = data_of(engine, version="new", window="w", **{"from": "3d"})
    assert linked["report"]["per_class"]["yes"]["recall"] < 0.5
    assert linked["charted"][0] == iso(engine.now - 3 * 86400)
    (earlier,) = findings(to="2d")["comparisons"]
    assert (earlier["candidate_version"], earlier["verdict"]) == ("old", "worse")


def test_a_multilabel_model_has_figures_charts_and_an_example_that_fits():
    engine = engine_of({"multilabel": True, "positive": None, "classes": ["a", "b"]})
    sample = data_of(engine)["sample_event"]
    rows = [sample | {"s": "x"}, {"prediction": ["b"], "actual": ["a", "b"], "s": "y"}]
    assert engine.apply(Records(rows), START).clean
    for query in ({}, {"from": ""}):
        recall = figures_of(engine, **query, **{"class": "a"})["recall"]
        assert [(row["name"], row["value"]) for row in recall["segments"]["rows"]] == [
            ("y", 0),
            ("x", 1),
        ]
        assert (recall["value"], "0.500" in recall["chart"]) == (0.5, True)
