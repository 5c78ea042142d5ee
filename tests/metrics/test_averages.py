import numpy as np
import pytest
from pytest import approx

from monitor import ConfusionMatrix
from monitor.metrics.catalog import CATALOG, find
from tests.support import reviews
from tests.support.alerting import Rig, with_rules
from tests.support.monitors import monitor_of, scrape

AVERAGES = [m for m in CATALOG if m.average in ("macro", "weighted") and m.interval]


@pytest.mark.parametrize(
    "shares, recalls, pairs",
    [
        ([1, 1], 0.97, 100),
        ([99, 1], [0.99, 0.7], 1000),
        ([6, 3, 1], [0.9, 0.8, 0.6], 100),
        (1 / np.arange(1, 11) ** 2, np.linspace(0.95, 0.6, 10), 1000),
    ],
)
def test_intervals_cover_the_truth_and_are_not_much_wider_than_they_must_be(shares, recalls, pairs):
    truth = reviews.confusions(shares, recalls)
    stats = reviews.of_matrices(reviews.drawn(np.random.default_rng(0), truth, pairs, 1500))
    assert len(AVERAGES) == 14
    for metric in AVERAGES:
        covered, width = reviews.coverage(metric, stats, reviews.true_value(metric, truth))
        assert covered >= 0.93 and width < 1.4, metric.key


@pytest.mark.parametrize("shares, pairs", [(np.ones(100), 500), (1 / np.arange(1, 101), 1000)])
def test_intervals_cover_the_truth_over_many_small_classes(shares, pairs):
    truth = reviews.confusions(shares, 0.8)
    stats = reviews.of_matrices(reviews.drawn(np.random.default_rng(0), truth, pairs, 200))
    for metric in map(find, ("macro_f1", "macro_recall", "weighted_precision")):
        covered, width = reviews.coverage(metric, stats, reviews.true_value(metric, truth))
        assert covered >= 0.93 and width < 2.2, metric.key


def test_with_many_pairs_they_are_the_bootstraps():
    counts = np.array([[52_000, 2000, 5000], [3000, 28_000, 2000], [700, 200, 2500]])
    drawn = reviews.drawn(np.random.default_rng(0), counts / counts.sum(), counts.sum(), 20_000)
    observed, resampled = reviews.of_matrices(counts[None]), reviews.of_matrices(drawn)
    for metric in AVERAGES:
        theirs = np.quantile(metric.formula(resampled), [0.025, 0.975])
        assert np.ravel(metric.interval(observed)) == approx(theirs, abs=np.ptp(theirs) / 25)


@pytest.mark.parametrize("actual, predicted", [([], []), ([1], [1]), ([1, 1], [0, 0]), ([0], [2])])
def test_an_interval_holds_its_figure_and_is_undefined_with_it(actual, predicted):
    matrix = ConfusionMatrix()
    matrix.update_many(actual, predicted)
    report = matrix.report().to_dict()
    for metric in AVERAGES:
        value, ends = (report[metric.average][metric.name + end] for end in ("", "_interval"))
        assert ends is None if value is None else 0 <= ends[0] <= value <= ends[1] <= 1, metric.key


def test_the_scrape_has_the_bounds():
    monitor = monitor_of()
    monitor.observe_many({"actual": [0, 0, 1, 1], "prediction": [0, 1, 1, 1]})
    low, _ = monitor.report("m", "total").to_dict()["macro"]["f1_interval"]
    assert f'evalmon_macro_f1_lower_ratio{{model="m",version="",window="total"}} {low}' in scrape(
        monitor
    )
    assert find("balanced_accuracy").interval


def test_a_rule_with_confidence_waits_for_the_whole_interval():
    rule = {"metric": "f1", "average": "macro", "window": "total", "below": 0.8, "confidence": True}
    rig = Rig(with_rules(rule))
    rows = [{"actual": y, "prediction": p} for y in (0, 1) for p in (y, y, 1 - y)]
    assert rig.send(rows) == "ok"
    assert rig.send(rows * 20) == "firing"
