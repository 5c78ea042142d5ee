"""Score metrics against scikit-learn, which sees every score where evalmon sees only bins."""

import json
import subprocess

import numpy as np
import polars as pl
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from sklearn import metrics as oracle

from monitor import Monitor
from monitor.config.load import validate
from monitor.engine.engine import Engine
from monitor.events.table import Columns
from monitor.metrics.formulas import scored
from tests.support.basics import dataset, program
from tests.support.scores import YES_NO, binary, multiclass, report_on, watching
from tests.support.servers import Service, sample

TEN = [f"c{index}" for index in range(10)]


def assert_ranks_like_sklearn(figures, happened, scores):
    auc = oracle.roc_auc_score(happened, scores)
    assert figures["roc_auc"] == pytest.approx(auc, abs=0.001)
    assert abs(figures["roc_auc"] - auc) <= figures["roc_auc_error_bound"] + 1e-12
    expected = oracle.average_precision_score(happened, scores)
    assert figures["average_precision"] == pytest.approx(expected, abs=0.002)


def test_the_bank_data_gives_the_published_figures():
    report = report_on(pl.read_csv(dataset("bank_marketing.csv")))
    rows = {
        row["threshold"]: [round(row[name], 3) for name in ("precision", "recall", "f1")]
        for row in report["thresholds"][:71]
    }
    assert rows[0.1] == [0.381, 0.857, 0.527]
    assert rows[0.2] == [0.506, 0.668, 0.576]
    assert rows[0.3] == [0.581, 0.537, 0.558]
    assert rows[0.5] == [0.654, 0.350, 0.456]
    assert rows[0.7] == [0.674, 0.200, 0.309]
    assert report["roc_auc"] == pytest.approx(0.90487, abs=0.001)
    assert report["average_precision"] == pytest.approx(0.54810, abs=0.002)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "reshape",
    [
        pytest.param(lambda s: s, id="calibrated"),
        pytest.param(lambda s: s**4 / (s**4 + (1 - s) ** 4), id="overconfident"),
        pytest.param(lambda s: s.round(2), id="rounded"),
        pytest.param(lambda s: s.round(1), id="eleven values"),
    ],
)
def test_a_binary_score_agrees_with_sklearn(seed, reshape):
    events = binary(np.random.default_rng(seed), 20_000)
    events["score"] = scores = reshape(events["score"])
    report, happened = report_on(events), events["actual"] == "yes"
    assert_ranks_like_sklearn(report, happened, scores)
    assert_ranks_like_sklearn(report["per_class"]["yes"], happened, scores)
    assert_ranks_like_sklearn(report["per_class"]["no"], ~happened, -scores)
    brier, loss = oracle.brier_score_loss(happened, scores), oracle.log_loss(happened, scores)
    assert report["brier_score"] == pytest.approx(brier, abs=0.0002)
    assert report["log_loss"] == pytest.approx(loss, abs=0.002)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("centre", "spread"), [(-6.7, 1.0), (-8.1, 2.0), (-12.4, 4.0)])
def test_scores_crowded_near_zero_agree_with_sklearn(seed, centre, spread):
    events = binary(np.random.default_rng(100 + seed), 100_000, centre, spread)
    happened = events["actual"] == "yes"
    assert 0.0015 < happened.mean() < 0.0028
    assert np.median(events["score"]) < 0.0015
    assert_ranks_like_sklearn(report_on(events), happened, events["score"])


@pytest.mark.parametrize("names", [TEN, ["a", "b"]])
def test_class_scores_agree_with_sklearn(names):
    events = multiclass(np.random.default_rng(7), 20_000, names)
    report, actual = report_on(events, {"classes": names}), events["actual"]
    scores = np.column_stack([events[f"score_{name}"] for name in names])
    truth = actual[:, None] == np.array(names)
    for index, name in enumerate(names):
        assert_ranks_like_sklearn(report["per_class"][name], truth[:, index], scores[:, index])
    assert_ranks_like_sklearn(report["macro"], truth, scores)
    assert report["roc_auc"] is None
    assert report["log_loss"] == pytest.approx(oracle.log_loss(actual, scores), abs=0.001)
    assert report["brier_score"] == pytest.approx(oracle.brier_score_loss(actual, scores), abs=2e-4)


def test_class_scores_speak_for_the_positive_class_at_the_top():
    events = multiclass(np.random.default_rng(8), 5000, TEN)
    report = report_on(events, {"classes": TEN, "positive": "c7"})
    assert_ranks_like_sklearn(report, events["actual"] == "c7", events["score_c7"])
    assert report["threshold_class"] == "c7"


def test_losses_are_undefined_when_a_true_class_has_no_score():
    rows = [{"score_a": 0.6, "score_b": 0.3, "actual": actual} for actual in "abc"]
    report = report_on(rows, {"classes": ["a", "b", "c"]})
    assert (report["log_loss"], report["brier_score"]) == (None, None)


def test_what_cannot_be_measured_is_undefined():
    unscored = report_on([{"prediction": "yes", "actual": "yes"}])
    for name in ("roc_auc", "average_precision", "brier_score", "log_loss", "curve", "estimated"):
        assert unscored[name] is None
    assert (unscored["thresholds"], unscored["threshold_advice"]) == ([], None)
    one_sided = report_on([{"score": 0.2, "actual": "no"}] * 3)
    assert (one_sided["roc_auc"], one_sided["average_precision"]) == (None, None)
    assert one_sided["brier_score"] == pytest.approx(0.04, abs=0.001)
    assert one_sided["threshold_advice"]["best_fbeta"] is None
    json.dumps(one_sided, allow_nan=False)


@pytest.mark.parametrize("score", [-0.001, 1.001, float("inf")])
def test_a_score_outside_0_to_1_rejects_its_row(score):
    monitor = watching()
    rows = [{"score": s, "prediction": "no", "actual": "no"} for s in (0, score, 1)]
    assert monitor.observe_many(rows).rejected == 1
    assert monitor.report().to_dict()["pairs"] == 2


def test_the_histogram_follows_corrections_and_a_restart(tmp_path):
    events = binary(np.random.default_rng(9), 400)
    ids = list(range(400))
    config = {"models": {"m": {**YES_NO, "windows": {"w": {"lifetime": True}}}}}
    with Service(tmp_path, config) as service:
        service.post([{"id": i, "score": events["score"][i], "actual": "no"} for i in ids])
        service.post([{"id": i, "actual": events["actual"][i]} for i in ids[:200]])
        service.kill()
        service.start().post([{"id": i, "actual": events["actual"][i]} for i in ids[200:]])
        found, expected = service.report("m", "w"), report_on(events)
    for name in ("roc_auc", "average_precision", "log_loss", "thresholds", "calibration"):
        assert found[name] == expected[name]
    assert found["roc_auc"] > 0.8


@pytest.mark.parametrize(
    ("model", "rule"),
    [
        (YES_NO, {}),
        (YES_NO, {"class": "yes"}),
        ({"classes": TEN}, {"class": "c3"}),
        ({"classes": TEN}, {"average": "macro"}),
    ],
)
def test_an_alert_on_roc_auc_fires_for_the_segment_that_ranks_by_chance(model, rule):
    rng = np.random.default_rng(10)
    limit = {"metric": "roc_auc", "window": "w", "segment": "region", "below": 0.7}
    monitor = watching(model | {"segments": ["region"]}, [{"name": "A", **limit, **rule}])
    for region in ("sound", "broken"):
        events = binary(rng, 2000) if model is YES_NO else multiclass(rng, 2000, TEN)
        if region == "broken":
            rng.shuffle(events["actual"])
        monitor.observe_many(events | {"region": [region] * 2000})
    found = {alert["labels"]["value"]: alert for alert in monitor.alerts()}
    assert (found["sound"]["state"], found["broken"]["state"]) == ("ok", "firing")
    assert found["broken"]["value"] == pytest.approx(0.5, abs=0.06)


def test_the_scrape_has_the_scalar_figures_and_passes_promtool():
    rng, windows = np.random.default_rng(11), {"windows": {"w": {"lifetime": True}}}
    monitor = Monitor({"models": {"two": YES_NO | windows, "ten": {"classes": TEN} | windows}})
    monitor.observe_many(binary(rng, 1000), "two")
    monitor.observe_many({"score": rng.random(100)}, "two")
    monitor.observe_many(multiclass(rng, 1000, TEN), "ten")
    registry = CollectorRegistry()
    registry.register(monitor.collector())
    scrape = generate_latest(registry).decode()
    subprocess.run([program("promtool"), "check", "metrics"], input=scrape, text=True, check=True)
    two, ten = (monitor.report(name).to_dict() for name in ("two", "ten"))
    for name in ("roc_auc", "roc_auc_error_bound", "average_precision", "estimated_recall"):
        assert sample(scrape, f"evalmon_{name}_ratio", model="two") == two[name] > 0
    for name in ("brier_score", "log_loss"):
        assert sample(scrape, f"evalmon_{name}", model="ten") == ten[name] > 0
    assert sample(scrape, "evalmon_macro_roc_auc_ratio", model="ten") == ten["macro"]["roc_auc"]
    of_class = sample(scrape, "evalmon_class_roc_auc_ratio", **{"class": "c2"})
    assert of_class == ten["per_class"]["c2"]["roc_auc"]
    assert sample(scrape, "evalmon_roc_auc_ratio", model="ten") is None


def test_scores_add_little_to_the_report_on_many_classes():
    names = [f"c{index}" for index in range(300)]
    events = multiclass(np.random.default_rng(12), 1500, names)
    rich, plain = (report_on(events, {"classes": names, "scores": on}) for on in (True, False))
    assert rich["macro"]["roc_auc"] > 0.9
    assert len(json.dumps(rich)) - len(json.dumps(plain)) < 100 * len(names)


def test_many_slices_at_once_equal_each_by_itself():
    rng, names = np.random.default_rng(13), ["a", "b", "c"]
    for model, events in (
        (YES_NO, binary(rng, 900)),
        ({"classes": names}, multiclass(rng, 900, names)),
    ):
        windows = {"w": {"lifetime": True}}
        config = validate({"models": {"m": model | {"segments": ["s"], "windows": windows}}})
        engine = Engine(config, 0)
        engine.apply(Columns(events | {"s": rng.choice(list("xyz"), 900)}), 0)
        snapshot = engine.snapshot(0).model()
        codes = list(snapshot.slices["s"].values())[::-1]
        for metric in scored.METRICS:
            apart = [metric.formula(snapshot.stats("", "w", [code]))[0] for code in codes]
            np.testing.assert_allclose(metric.formula(snapshot.stats("", "w", codes)), apart)
