import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as sk

from monitor import ConfusionMatrix

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def report_of(table, classes=None):
    classes = classes or list(range(len(table)))
    matrix = ConfusionMatrix(classes)
    for actual, row in zip(classes, table, strict=True):
        for predicted, pairs in zip(classes, row, strict=True):
            matrix.update_many([actual] * pairs, [predicted] * pairs)
    return matrix.report().to_dict()


def close(section, places=3, **expected):
    assert {key: round(section[key], places) for key in expected} == expected


def test_spam_table():
    report = report_of([[860, 40], [20, 80]])
    close(report, accuracy=0.94)
    close(report["per_class"]["1"], precision=0.667, recall=0.8, specificity=0.956, f1=0.727)
    close(report["per_class"]["1"], false_positive_rate=0.044, false_negative_rate=0.2)


def test_flagging_nothing_only_matches_the_majority_baseline():
    report = report_of([[900, 0], [100, 0]])
    assert report["accuracy"] == report["majority_baseline"] == 0.9
    spam = report["per_class"]["1"]
    assert (spam["recall"], spam["f1"], spam["precision"]) == (0, 0, None)


def test_second_binary_table():
    report = report_of([[32, 8], [15, 45]])
    close(report, accuracy=0.77)
    close(report["per_class"]["1"], precision=0.849, recall=0.75, specificity=0.8)


def test_three_animals():
    report = report_of([[42, 6, 2], [5, 22, 3], [2, 6, 12]], ["cat", "dog", "rabbit"])
    close(report["per_class"]["cat"], precision=0.857, recall=0.84)
    close(report["macro"], precision=0.737, recall=0.724)
    close(report["micro"], precision=0.76, recall=0.76)
    close(report["weighted"], precision=0.764, recall=0.76)


def test_four_classes():
    report = report_of([[52, 2, 5, 1], [3, 28, 2, 1], [7, 2, 25, 9], [2, 0, 12, 40]])
    close(report, 4, accuracy=0.7592)
    close(report["micro"], 4, f1=0.7592)
    close(report["macro"], 4, precision=0.76, recall=0.7531, f1=0.756)
    close(report["weighted"], 4, f1=0.7593)
    close(report["per_class"]["2"], 4, recall=0.5814)


def same(ours, theirs):
    assert ours == (None if math.isnan(theirs) else pytest.approx(theirs, abs=1e-12))


PAIRS = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=40)


@given(PAIRS, st.sampled_from([0.5, 2.0]))
def test_every_figure_equals_scikit_learns(pairs, beta):
    y, p = map(np.array, zip(*pairs, strict=True))
    labels = list(range(6))
    matrix = ConfusionMatrix(labels, beta=beta)
    matrix.update_many(y, p)
    report = matrix.report().to_dict()
    assert report["matrix"] == sk.confusion_matrix(y, p, labels=labels).tolist()
    for average in (None, "macro", "micro", "weighted"):
        options = {"labels": labels, "average": average, "zero_division": np.nan}
        precision, recall, fbeta, _ = sk.precision_recall_fscore_support(y, p, beta=beta, **options)
        f1 = sk.f1_score(y, p, **options)
        homes = [report[average]] if average else report["per_class"].values()
        for name, theirs in dict(precision=precision, recall=recall, f1=f1, fbeta=fbeta).items():  # noqa: C408
            for home, value in zip(homes, np.atleast_1d(theirs), strict=True):
                same(home[name], value)
    for label, table in enumerate(sk.multilabel_confusion_matrix(y, p, labels=labels)):
        ours = report["per_class"][str(label)]
        kinds = ("true_negatives", "false_positives", "false_negatives", "true_positives")
        assert [ours[kind] for kind in kinds] == table.ravel().tolist()
        precision_of_rest, recall_of_rest, *_ = sk.precision_recall_fscore_support(
            y != label, p != label, average="binary", zero_division=np.nan
        )
        same(ours["specificity"], recall_of_rest)
        same(ours["false_positive_rate"], 1 - recall_of_rest)
        same(ours["negative_predictive_value"], precision_of_rest)
        same(ours["accuracy"], sk.accuracy_score(y == label, p == label))
    same(report["accuracy"], sk.accuracy_score(y, p))
    same(report["balanced_accuracy"], sk.balanced_accuracy_score(y, p))
    same(report["majority_baseline"], np.bincount(y).max() / len(y))
    constant = len(set(y)) == 1 or len(set(p)) == 1
    same(report["mcc"], math.nan if constant else sk.matthews_corrcoef(y, p))
    same(report["kappa"], math.nan if len({*y, *p}) == 1 else sk.cohen_kappa_score(y, p))


@given(st.integers(0, 60), st.integers(1, 60), st.integers(1, 60))
def test_intervals_equal_scipys_wilson(tp, fp, fn):
    ours = report_of([[5, fp], [fn, tp]])["per_class"]["1"]

    def wilson(trials):
        return np.array(binomtest(tp, trials).proportion_ci(method="wilson"))

    assert ours["precision_interval"] == pytest.approx(wilson(tp + fp))
    assert ours["recall_interval"] == pytest.approx(wilson(tp + fn))
    jaccard = wilson(tp + fp + fn)
    assert ours["f1_interval"] == pytest.approx(2 * jaccard / (1 + jaccard))
