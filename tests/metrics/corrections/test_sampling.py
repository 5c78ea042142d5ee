"""Weights, review sampling and amounts, against scikit-learn and cases with known answers."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from pytest import approx
from river import metrics as river
from sklearn import metrics as sk

from monitor import ConfusionMatrix, InputError, RiverMetric
from monitor.metrics.catalog import find
from tests.queries.test_warnings import REVIEWED, codes
from tests.support import reviews
from tests.support.basics import dataset
from tests.support.monitors import figures, monitor_of, scrape

SAMPLED = {"outcomes": {"sampled_by": "prediction"}}


def report_on(events, **model):
    monitor = monitor_of(**model)
    assert not monitor.observe_many(events).rejected
    report = figures(monitor)
    json.dumps(report, allow_nan=False)
    return report


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(4))
def test_weighted_figures_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    y, p = random.integers(3, size=(2, 60))
    w = random.lognormal(0, 2, 60) * (random.random(60) < 0.9) * 10.0 ** (4 * seed - 4)
    matrix = ConfusionMatrix()
    matrix.update_many(y[1:], p[1:], w[1:])
    matrix.update(y[0], p[0], sample_weight=w[0])
    live = report_on({"actual": y, "prediction": p, "w": w}, classes=None, weight="w")
    for report in (matrix.report().to_dict(), live):
        assert report["adjusted_by"] == ["weight"]
        assert report["matrix"] == sk.confusion_matrix(y, p).tolist()
        assert [own["support"] for own in report["per_class"].values()] == np.bincount(y).tolist()
        assert report["adjusted_matrix"] == approx(sk.confusion_matrix(y, p, sample_weight=w))
        for average in (None, "macro", "micro", "weighted"):
            homes = [report[average]] if average else report["per_class"].values()
            ours = [[home[name] for home in homes] for name in ("precision", "recall", "f1")]
            theirs = sk.precision_recall_fscore_support(y, p, average=average, sample_weight=w)
            assert np.squeeze(ours) == approx(np.array(theirs[:3]))
        for name, oracle in {
            "accuracy": sk.accuracy_score,
            "balanced_accuracy": sk.balanced_accuracy_score,
            "mcc": sk.matthews_corrcoef,
            "kappa": sk.cohen_kappa_score,
        }.items():
            assert report[name] == approx(oracle(y, p, sample_weight=w))


@pytest.mark.parametrize("by", ["weight", "sampling", "both"])
def test_curves_and_advice_equal_scikit_learns(by):
    random = np.random.default_rng(1)
    score = random.integers(1, 10, 20_000) / 10
    y, flagged = (random.random(len(score)) < score).astype(int), score >= 0.5
    seen = random.random(len(score)) < np.where(flagged, 0.9, 0.1)
    given = random.lognormal(size=len(score))
    rate = np.where(flagged, seen[flagged].mean(), seen[~flagged].mean())
    w = (1 / rate if by == "sampling" else given / rate)[seen]
    given = given / rate if by == "weight" else given
    model = ({} if by == "sampling" else {"weight": "w"}) | ({} if by == "weight" else SAMPLED)
    report = report_on({"actual": np.where(seen, y, np.nan), "score": score, "w": given}, **model)
    y, score = y[seen], score[seen]
    for name, oracle in {
        "roc_auc": sk.roc_auc_score,
        "average_precision": sk.average_precision_score,
        "brier_score": sk.brier_score_loss,
        "log_loss": sk.log_loss,
    }.items():
        assert report[name] == approx(oracle(y, score, sample_weight=w), abs=1e-3)
    for row in report["thresholds"][15:90:20]:
        kinds = ("true_negatives", "false_positives", "false_negatives", "true_positives")
        theirs = sk.confusion_matrix(y, score >= row["threshold"], sample_weight=w)
        assert [row[kind] for kind in kinds] == approx(theirs.ravel())
    best = max(sk.f1_score(y, score >= t, sample_weight=w) for t in np.unique(score))
    assert report["threshold_advice"]["best_fbeta"]["f1"] == approx(best)
    assert sum(step["pairs"] for step in report["calibration"]) == len(y)


def test_weighted_class_scores_equal_scikit_learns():
    random = np.random.default_rng(2)
    scores, w = random.dirichlet([2, 2, 2], 2000), random.lognormal(size=2000)
    y = (random.random(2000)[:, None] > scores.cumsum(axis=1)).sum(axis=1)
    events = {"actual": y, "w": w} | {f"score_{k}": scores[:, k] for k in range(3)}
    report = report_on(events, classes=[0, 1, 2], weight="w")
    theirs = sk.roc_auc_score(y, scores, multi_class="ovr", sample_weight=w)
    assert report["macro"]["roc_auc"] == approx(theirs, abs=1e-3)
    assert report["log_loss"] == approx(sk.log_loss(y, scores, sample_weight=w), abs=1e-3)


@pytest.mark.parametrize("column", ["linear", "boosted"])
def test_the_flights_by_distance(column):
    flights = pl.read_parquet(dataset("flights.parquet"))
    model = {"classes": ["on_time", "late"], "positive": "late", "fields": {"score": column}}
    events = flights.drop("timestamp")
    report = report_on(events, weight="distance", **model)
    by_amount = report_on(events, amount="distance", **model)["per_class"]["late"]
    y, score, w = flights["actual"] == "late", flights[column], flights["distance"]
    for name, oracle in (("recall", sk.recall_score), ("precision", sk.precision_score)):
        theirs = approx(oracle(y, score >= 0.5, sample_weight=w), abs=1e-12)
        assert report["per_class"]["late"][name] == theirs
        assert by_amount[f"amount_{name}"] == theirs
    theirs = sk.roc_auc_score(y, score, sample_weight=w)
    assert report["roc_auc"] == approx(theirs, abs=report["roc_auc_error_bound"])


@pytest.mark.parametrize("model", [SAMPLED, {"weight": "w"}])
@pytest.mark.parametrize("misses, recall, ends", [(1, 0.5, [0.149, 0.851]), (0, 1, [0.207, 1])])
def test_a_review_of_one_in_a_hundred(model, misses, recall, ends):
    actual = [1] * (100 + misses) + [0] * (100 - misses) + [None] * 9900
    report = report_on(REVIEWED | {"actual": actual, "w": [1] * 100 + [100] * 10_000}, **model)
    own = report["per_class"]["1"]
    assert (own["recall"], own["recall_interval"]) == (recall, approx(ends, abs=1e-3))
    assert (own["false_negatives"], own["adjusted_false_negatives"]) == (misses, 100 * misses)
    assert (report["pairs"], report["warnings"]) == (200, [])


def test_weights_that_leave_the_review_rates_uneven_still_draw_the_warning():
    assert codes(report_on(REVIEWED | {"w": [3] * 10_100}, weight="w")) == ["uneven_coverage"]


def test_a_class_that_was_never_reviewed_leaves_unknown_what_needs_it():
    monitor = monitor_of(**SAMPLED)
    monitor.observe_many({"score": [0.9, 0.8, 0.1], "actual": [1, 0, None]})
    report = figures(monitor)
    own = report["per_class"]["1"]
    assert (own["precision"], own["recall"]) == (0.5, None)
    assert own["recall_interval"][0] < 0.5 and own["recall_interval"][1] == 1
    assert report["accuracy"] is report["roc_auc"] is report["weighted"]["precision"] is None
    assert report["adjusted_matrix"] == [[None, 1], [None, 1]]
    assert "100% of the predictions of '0' are of a kind" in report["warnings"][0]["message"]
    assert "evalmon_recall_ratio{" not in scrape(monitor)


def test_weights_of_one_change_no_figure():
    events = {"actual": [0, 0, 1, 1, 1, 2, 2], "prediction": [0, 1, 1, 1, 0, 2, 1]}
    events["w"] = [1] * 7
    plain, weighted = (report_on(events, classes=None, **m) for m in ({}, {"weight": "w"}))
    assert (plain["adjusted_by"], plain["adjusted_matrix"]) == ([], None)
    for home in (lambda r: r["per_class"]["1"], lambda r: r["macro"], lambda r: r["weighted"]):
        for key, value in home(plain).items():
            assert value is None or home(weighted)[key] == approx(value), key


def test_amounts_stand_beside_the_counted_figures():
    monitor = monitor_of(amount="usd")
    monitor.observe_many({"actual": [1, 1, 1], "prediction": [1, 1, 0], "usd": [10, 20, 970]})
    own = figures(monitor)["per_class"]["1"]
    assert own["recall"] == approx(2 / 3)
    assert (own["amount_recall"], own["amount_precision"], own["amount_missed"]) == (0.03, 1, 970)
    assert 'evalmon_amount_missed{class="1",model="m",version="",window="total"} 970' in scrape(
        monitor
    )


def test_with_no_amount_on_any_pair_the_amount_missed_is_unknown():
    report = report_on({"actual": [1, 1], "prediction": [1, 0]}, amount="usd")
    assert report["per_class"]["1"]["amount_missed"] is None


def test_amounts_are_scaled_by_weights_and_review_rates():
    events = {"actual": [1, 1, None], "prediction": [1, 0, 0], "usd": [10, 5, 7], "w": [1, 3, 1]}
    report = report_on(events, amount="usd", weight="w", **SAMPLED)
    assert report["adjusted_by"] == ["weight", "sampling"]
    assert report["per_class"]["1"]["amount_missed"] == 5 * 3 * 2


def test_estimates_weigh_both_the_past_and_the_awaited():
    past = [{"score": 0.9, "actual": 1, "w": 3}, {"score": 0.9, "actual": 0}]
    past += [{"score": 0.1, "actual": 1}, {"score": 0.1, "actual": 0, "w": 9}]
    report = report_on([*past, {"score": 0.9, "w": 2}, {"score": 0.1, "w": 10}], weight="w")
    assert report["estimated_precision"] == approx(0.75)
    assert report["estimated_recall"] == approx(1.5 / (1.5 + 1))


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_intervals_cover_the_truth_under_review_sampling(rate):
    truth = reviews.confusions([98, 2], [0.99, 0.6])
    stats = reviews.reviewed(np.random.default_rng(0), truth, 50_000, [rate, 0.8], 2000)
    for metric in map(find, ("recall", "precision", "f1", "accuracy", "balanced_accuracy")):
        covered, width = reviews.coverage(metric, stats, reviews.true_value(metric, truth))
        assert covered >= 0.93 and width < 1.3, metric.key


def test_a_matrix_reverts_adds_and_pickles_its_weights_exactly():
    first, both = ConfusionMatrix(), ConfusionMatrix()
    first.update(1, 0, 0.1)
    both.update_many([1, True, 1], [0, False, 1], [0.1, 3e14, 1])
    assert both != first
    both.revert(1, 0, 3e14)
    both.revert(1, 1)
    assert pickle.loads(pickle.dumps(both)) == first
    assert (both + first).report().to_dict()["adjusted_matrix"] == [[0, 0], [0.2, 0]]
    for weight in (None, 0.2):
        with pytest.raises(InputError, match="had that weight"):
            both.revert(1, 0, weight)
    assert both == first


@pytest.mark.parametrize("bad", [-1, np.inf, np.nan, "heavy", 1e300])
def test_a_bad_weight_leaves_a_matrix_unchanged(bad):
    matrix = ConfusionMatrix()
    for call in (
        lambda: matrix.update(1, 1, bad),
        lambda: matrix.update_many([1, 0], [1, 1], [2, bad]),
    ):
        with pytest.raises(InputError, match="sample_weight"):
            call()
    matrix.update_many([], [], [])
    assert matrix == ConfusionMatrix()


def test_rivers_weight_gives_rivers_figure():
    ours, theirs, random = RiverMetric("f1"), river.F1(), np.random.default_rng(3)
    rows = [(y < 0.5, p < 0.5, 1 if w < 0.3 else 9 * w) for y, p, w in random.random((50, 3))]
    for metric in (ours, theirs):
        for row in rows:
            metric.update(*row)
        for row in rows[:20]:
            metric.revert(*row)
    assert ours.works_with_weights and ours.get() == approx(theirs.get())
