"""The threshold table, curves, calibration and advice, against the raw scores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve

from monitor.core.errors import InputError, NotFoundError
from monitor.metrics.goals import Goals
from tests.support.scores import binary, multiclass, report_on

COUNTS = ("true_positives", "false_positives", "false_negatives", "true_negatives")
ON_EDGES = st.lists(st.tuples(st.integers(0, 1000), st.booleans()), min_size=1, max_size=30)


def counts_at(threshold, scores, happened):
    flagged = scores >= threshold
    cells = (flagged & happened, flagged & ~happened, ~flagged & happened, ~flagged & ~happened)
    return [int(cell.sum()) for cell in cells]


def test_every_step_is_exact_for_scores_on_and_beside_it():
    steps = np.arange(101) / 100
    scores = np.concatenate([steps, np.nextafter(steps, 0), np.nextafter(steps, 1)])
    happened = np.random.default_rng(1).random(len(scores)) < 0.5
    rows = report_on({"score": scores, "actual": np.where(happened, "yes", "no")})["thresholds"]
    assert [row["threshold"] for row in rows] == steps.tolist()
    for row in rows:
        assert [row[name] for name in COUNTS] == counts_at(row["threshold"], scores, happened)


def test_precision_is_undefined_where_nothing_is_flagged():
    row = report_on([{"score": 0.4, "actual": "yes"}])["thresholds"][41]
    assert (row["precision"], row["recall"], row["f1"]) == (None, 0, 0)


@given(ON_EDGES, st.sampled_from([0.5, 1, 2]), st.floats(0, 1), st.integers(0, 20))
def test_advice_is_the_best_of_all_thresholds(cases, beta, required, cost):
    scores, happened = np.array([s / 1000 for s, _ in cases]), np.array([y for _, y in cases])
    advice = report_on(
        {"score": scores, "actual": np.where(happened, "yes", "no")},
        beta=beta,
        required_recall=required,
        required_precision=required,
        false_positive_cost=3,
        false_negative_cost=cost,
    )["threshold_advice"]

    def precision(tp, fp, *_):
        return tp / (tp + fp) if tp + fp else np.nan

    def recall(tp, _, fn, *__):
        return tp / (tp + fn) if tp + fn else np.nan

    def fbeta(tp, fp, fn, _):
        return (1 + beta**2) * tp / ((1 + beta**2) * tp + beta**2 * fn + fp) if tp else np.nan

    merits = {
        "best_fbeta": fbeta,
        "best_precision": lambda *c: precision(*c) if recall(*c) >= required else np.nan,
        "best_recall": lambda *c: recall(*c) if precision(*c) >= required else np.nan,
        "lowest_cost": lambda tp, fp, fn, tn: -(3 * fp + cost * fn),
    }
    tables = [counts_at(threshold, scores, happened) for threshold in {*scores, 1.0}]
    for key, merit in merits.items():
        possible = [value for table in tables if not np.isnan(value := merit(*table))]
        if not possible:
            assert advice[key] is None
            continue
        table = counts_at(advice[key]["threshold"], scores, happened)
        assert [advice[key][name] for name in COUNTS] == table
        assert merit(*table) == pytest.approx(max(possible))


def test_advice_reaches_below_the_first_step_for_a_rare_class():
    events = binary(np.random.default_rng(2), 50_000, -8.1, 2.0)
    best = report_on(events)["threshold_advice"]["best_precision"]
    assert 0 < best["threshold"] < 0.01
    assert 0.9 <= best["recall"] < 0.93


def assert_traces(curve, scores, happened):
    assert (curve["recall"][-1], curve["false_positive_rate"][-1]) == (1, 1)
    assert max(np.diff(curve["recall"])) < 0.1
    for threshold, precision, recall, rate in zip(*curve.values(), strict=True):
        tp, fp, fn, tn = counts_at(threshold, scores, happened)
        assert (recall, rate) == (tp / (tp + fn), fp / (fp + tn))
        assert precision == (tp / (tp + fp) if tp + fp else None)


def test_a_curve_is_a_few_exact_points():
    events = binary(np.random.default_rng(3), 20_000)
    curve = report_on(events)["curve"]
    assert 100 < len(curve["threshold"]) <= 400
    assert_traces(curve, events["score"], events["actual"] == "yes")


def test_each_class_has_its_curve_and_any_can_have_the_thresholds():
    names = ["a", "b", "c"]
    events = multiclass(np.random.default_rng(4), 3000, names)
    report = report_on(events, {"classes": names}, for_class="b")
    for name in names:
        curve = report["per_class"][name]["curve"]
        assert_traces(curve, events[f"score_{name}"], events["actual"] == name)
    expected = counts_at(0.3, events["score_b"], events["actual"] == "b")
    assert [report["thresholds"][30][name] for name in COUNTS] == expected
    with pytest.raises(NotFoundError, match="there is no class 'd'"):
        report_on(events, {"classes": names}, for_class="d")


def test_calibration_agrees_with_sklearn():
    events = binary(np.random.default_rng(5), 20_000, truth=0.5)
    rates, means = calibration_curve(events["actual"] == "yes", events["score"], n_bins=10)
    steps = report_on(events)["calibration"]
    assert [step["outcome_rate"] for step in steps] == pytest.approx(rates)
    assert [step["mean_score"] for step in steps] == pytest.approx(means, abs=0.0005)
    assert sum(step["pairs"] for step in steps) == 20_000


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("beta", "0"),
        ("beta", "nan"),
        ("required_recall", "90"),
        ("required_precision", "high"),
        ("false_negative_cost", "-1"),
    ],
)
def test_a_goal_out_of_range_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=f"{name} must be from"):
        Goals.read({name: value})
