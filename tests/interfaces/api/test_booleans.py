"""True and false beside 1 and 0 are two classes, under the spelling that came first."""

import random

import pytest
from sklearn.metrics import confusion_matrix

from monitor import ConfusionMatrix, InputError
from monitor.interfaces.api.river import RiverMetric
from tests.support.monitors import figures, monitor_of

ACTUAL, PREDICTED = [1, 1, 0, 0], [True, False, False, False]


def test_a_river_metric_counts_and_reverts_either_spelling():
    metric = RiverMetric("accuracy")
    for pair in zip(ACTUAL, PREDICTED, strict=True):
        metric.update(*pair)
    assert (metric.get(), metric.report().to_dict()["classes"]) == (0.75, ["0", "1"])
    metric.revert(True, 0)
    assert metric.get() == 1


@pytest.mark.parametrize("seed", range(10))
def test_any_mix_gives_two_classes_with_the_same_names_however_it_is_batched(seed):
    draw = random.Random(seed)
    actual, predicted = (draw.choices([0, 1, False, True, 1.0], k=20) for _ in range(2))
    many, single, monitor = ConfusionMatrix(), ConfusionMatrix(), monitor_of(classes=None)
    many.update_many(actual, predicted)
    monitor.observe_many({"actual": actual, "prediction": predicted})
    for pair in zip(actual, predicted, strict=True):
        single.update(*pair)
    names = ["false", "true"] if isinstance(actual[0], bool) else ["0", "1"]
    expected = confusion_matrix(list(map(int, actual)), list(map(int, predicted))).tolist()
    for report in (many.report().to_dict(), single.report().to_dict(), figures(monitor)):
        assert (report["classes"], report["matrix"]) == (names, expected)
        assert report["positive"] == names[1]


def test_matrices_of_each_spelling_add_up():
    numbers, booleans = ConfusionMatrix(), ConfusionMatrix()
    numbers.update(1, 1)
    booleans.update_many([True, False], [False, False])
    assert (numbers + booleans).report().to_dict()["matrix"] == [[1, 0], [1, 1]]


@pytest.mark.parametrize("classes", [[0, 1], [False, True]])
def test_declared_booleans_take_every_spelling(classes):
    matrix = ConfusionMatrix(classes)
    matrix.update_many(["t", "T", "f", 0], ["true", False, 0.0, "FALSE"])
    assert matrix.report().to_dict()["matrix"] == [[2, 0], [1, 1]]


def test_t_may_be_a_letter_beside_other_classes():
    with pytest.raises(InputError, match="not one of the classes"):
        ConfusionMatrix([True, False, "x"]).update("t", True)
