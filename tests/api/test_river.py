import pytest
from river import datasets, evaluate, linear_model, metrics, preprocessing, tree, utils

from monitor import InputError, RiverMetric


def binary_model():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


@pytest.mark.parametrize("name, theirs", [("f1", metrics.F1), ("accuracy", metrics.Accuracy)])
def test_progressive_validation_gives_rivers_figure(name, theirs):
    ours = evaluate.progressive_val_score(datasets.Phishing(), binary_model(), RiverMetric(name))
    expected = evaluate.progressive_val_score(datasets.Phishing(), binary_model(), theirs())
    assert ours.get() == pytest.approx(expected.get())
    assert ours.report().to_dict()["pairs"] == 1250


def test_a_multiclass_average_gives_rivers_figure():
    def score(metric):
        data = datasets.ImageSegments().take(300)
        return evaluate.progressive_val_score(data, tree.HoeffdingTreeClassifier(), metric).get()

    assert score(RiverMetric("f1", average="macro")) == pytest.approx(score(metrics.MacroF1()))


def test_it_rolls_and_is_undefined_until_there_is_a_case():
    rolling = utils.Rolling(RiverMetric, window_size=2, metric="recall")
    figures = []
    for pair in [(0, 0), (1, 0), (1, 1), (1, 1)]:
        rolling.update(*pair)
        figures.append(rolling.get())
    assert figures == [None, 0, 0.5, 1]


def test_the_positive_class_is_never_guessed():
    metric = RiverMetric("recall")
    metric.update("cat", "dog")
    with pytest.raises(InputError, match="which class"):
        metric.get()
