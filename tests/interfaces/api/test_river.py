import pickle

import pytest
from river import (
    bandit,
    datasets,
    ensemble,
    evaluate,
    forest,
    linear_model,
    metrics,
    model_selection,
    optim,
    preprocessing,
    tree,
    utils,
)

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
        figures.append((rolling.value, rolling.get()))
    assert figures == [(None, 0), (0, 0), (0.5, 0.5), (1, 1)]


def test_the_positive_class_is_never_guessed():
    metric = RiverMetric("recall")
    metric.update("cat", "dog")
    with pytest.raises(InputError, match="which class"):
        metric.get()


def test_it_adds_to_rivers_metrics_on_either_side():
    both = RiverMetric("f1") + metrics.F1() + metrics.ROCAUC()
    other = metrics.Recall() + RiverMetric("recall")
    for combined in (both, other):
        evaluate.progressive_val_score(datasets.Phishing().take(200), binary_model(), combined)
        assert combined.get()[0] == pytest.approx(combined.get()[1])
        assert 0.5 < combined.get()[0] < 1


def test_a_pickle_keeps_the_counts_and_a_clone_only_the_settings():
    metric = RiverMetric("recall", positive="cat")
    metric.update("cat", "dog")
    copy, clone = pickle.loads(pickle.dumps(metric)), metric.clone()
    copy.update("cat", "cat")
    assert (metric.value, copy.value, clone.value) == (0, 0.5, None)
    assert (clone.metric, clone.positive) == ("recall", "cat")


def test_an_undefined_figure_is_never_the_better_one():
    for name in ("recall", "false_negative_rate"):
        known, undefined = RiverMetric(name), RiverMetric(name)
        known.update(1, 1)
        assert known.is_better_than(undefined)
        assert not undefined.is_better_than(known)


def test_rivers_metrics_can_compare_with_and_average_an_undefined_figure():
    known = metrics.Recall()
    known.update(True, True)
    assert known.is_better_than(RiverMetric("recall"))
    ours, theirs = map(metrics.multioutput.MacroAverage, (RiverMetric("recall"), metrics.Recall()))
    for average in (ours, theirs):
        average.update({"a": True, "b": False}, {"a": True, "b": False})
    assert ours.get() == theirs.get() == 0.5


def candidates():
    return [
        preprocessing.StandardScaler() | linear_model.LogisticRegression(optim.SGD(rate))
        for rate in (1e-6, 0.01, 0.1, 5)
    ]


SELECTORS = {
    "halving": lambda m: model_selection.SuccessiveHalvingClassifier(candidates(), m, budget=300),
    "race": lambda m: model_selection.HoeffdingRaceClassifier(candidates(), m),
    "greedy bandit": lambda m: model_selection.BanditClassifier(
        candidates(), m, bandit.EpsilonGreedy(0.2, burn_in=5, seed=1)
    ),
    "ucb bandit": lambda m: model_selection.BanditClassifier(
        candidates(), m, bandit.UCB(1, burn_in=5, seed=1)
    ),
}


@pytest.mark.parametrize("name", SELECTORS)
def test_model_selection_chooses_as_with_rivers_own_metric(name):
    def predictions(metric):
        model = SELECTORS[name](metric)
        return [
            (model.predict_one(x), model.learn_one(x, y)) for x, y in datasets.Phishing().take(150)
        ]

    assert predictions(RiverMetric("precision")) == predictions(metrics.Precision())


@pytest.mark.parametrize("kind", [forest.ARFClassifier, ensemble.SRPClassifier])
def test_an_ensemble_weighs_its_members_as_with_rivers_own_metric(kind):
    def accuracy(metric):
        model = kind(n_models=3, metric=metric, seed=1)
        data = datasets.Phishing().take(200)
        return evaluate.progressive_val_score(data, model, metrics.Accuracy()).get()

    assert accuracy(RiverMetric("f1")) == pytest.approx(accuracy(metrics.F1()), abs=0.02)
