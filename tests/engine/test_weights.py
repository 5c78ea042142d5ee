"""Weights, amounts and review sampling, from events to every kind of window and to rules."""

import random

import pytest
from pytest import approx
from sklearn.metrics import recall_score

from monitor import ConfigError, InputError
from monitor.config.load import validate
from tests.support.alerting import Rig, pairs, with_rules
from tests.support.fleet import Fleet
from tests.support.monitors import config, figures, monitor_of

WINDOWS = {
    "total": {"lifetime": True},
    "last": {"last": 1000},
    "hour": {"duration": "1h"},
    "arrived": {"duration": "1h", "by": "outcome_time"},
}
SAMPLED = {"outcomes": {"sampled_by": "prediction"}}


def stream():
    """Predictions, outcomes and corrections in any order, and what stands for each id."""
    chance, events, predictions, outcomes = random.Random(0), [], {}, {}
    for _ in range(400):
        row = {key: chance.uniform(0, 50) for key in ("w", "usd") if chance.random() < 0.5}
        row["id"] = name = chance.randrange(120)
        if chance.random() < 0.55:
            row |= {"prediction": chance.randrange(2), "shop": chance.choice("ab")}
            predictions.setdefault(name, row)
        else:
            row["actual"] = chance.randrange(2)
            outcomes[name] = outcomes.get(name, {}) | row
        events.append(row)
    return events, [row | outcomes.get(name, {}) for name, row in predictions.items()]


@pytest.mark.parametrize("way", ["restarted", "workers"])
@pytest.mark.parametrize("sampled", [False, True])
def test_every_window_and_slice_has_the_figures_of_what_stands(way, sampled, tmp_path):
    model = {"weight": "w", "amount": "usd", "segments": ["shop"], "windows": WINDOWS}
    model["fields"] = {"id": "id"}  # ids repeat on purpose
    data, (events, rows) = config(**model, **SAMPLED if sampled else {}), stream()
    rig = Fleet(validate(data)) if way == "workers" else Rig(data, tmp_path)
    for start in range(0, len(events), 100):
        if way == "workers":
            rig.send(*events[start : start + 100])
        else:
            rig.apply(events[start : start + 100])
            rig.restart()
    snapshot = rig.engine.snapshot(rig.now).model()
    for shop in (None, "a", "b"):
        made = [row for row in rows if shop in (None, row["shop"])]
        seen = [row for row in made if "actual" in row]
        y, p = ([row[key] for row in seen] for key in ("actual", "prediction"))
        factors = [sum(row["prediction"] == k for row in made) / p.count(k) for k in (0, 1)]
        w = [row.get("w", 1) * (factors[row["prediction"]] if sampled else 1) for row in seen]
        amounts = [weight * row.get("usd", 0) for weight, row in zip(w, seen, strict=True)]
        for window in WINDOWS:
            report = snapshot.report(window, None, shop and "shop", shop)
            own = report["per_class"]["1"]
            assert report["pairs"] == len(seen)
            assert own["recall"] == approx(recall_score(y, p, sample_weight=w))
            assert own["amount_recall"] == approx(recall_score(y, p, sample_weight=amounts))
    if way == "restarted":
        rig.state.close()


def test_a_time_window_has_its_own_review_rates():
    rig = Rig(config(windows=WINDOWS, **SAMPLED))
    rig.apply(pairs(10, 1) + [{"prediction": 0}] * 99)
    rig.wait(7200)
    rig.apply(pairs(10, 1) + [{"prediction": 0}] * 9)
    assert rig.engine.snapshot(rig.now).model().report("hour")["per_class"]["1"]["recall"] == 0.5


@pytest.mark.parametrize("bad", [-1, float("inf"), "heavy", 1e300])
def test_a_bad_weight_rejects_its_row_even_after_good_ones(bad):
    monitor = monitor_of(weight="w")
    for weight in (2, 3.5, None):
        monitor.observe(actual=1, prediction=1, w=weight)
    with pytest.raises(InputError, match="weight"):
        monitor.observe(actual=1, prediction=1, w=bad)
    assert figures(monitor)["adjusted_matrix"] == [[0, 0], [0, 6.5]]


def test_thousands_separators_are_read_where_they_leave_no_doubt():
    monitor = monitor_of(amount="usd")
    clear, doubtful = (
        ["1,250.5", "1\xa0250,5", "2,000,000", "3 000"],
        ["1,250", "1,250,5", "1.250,5"],
    )
    receipt = monitor.observe_many(
        [*(row for usd in clear + doubtful for row in pairs(0, 1, usd=usd))]
    )
    assert receipt.rejected == len(doubtful)
    assert figures(monitor)["per_class"]["1"]["amount_missed"] == 2_005_501


def test_other_columns_named_weight_and_amount_are_the_users_own():
    model = {"weight": "w", "segments": ["weight", "amount"], "fields": {"amount": "band"}}
    monitor = monitor_of(**model)
    monitor.observe_many([*pairs(1, weight=40, band="large"), *pairs(0, 1, weight="light", w=3)])
    assert figures(monitor)["per_class"]["1"]["recall"] == 0.25
    assert figures(monitor, segment="weight", value="light")["pairs"] == 1
    assert figures(monitor, segment="amount", value="large")["pairs"] == 1


def test_a_rule_judges_the_adjusted_figure_and_counts_real_cases():
    rule = {"metric": "recall", "window": "total", "below": 0.7, "min_support": 20}
    rig = Rig(with_rules(rule, weight="w"))
    assert rig.send(pairs(10) + pairs(0, 1, w=100)) == "no_data"
    assert rig.send(pairs(90)) == "firing"
    assert rig.engine.alerts.statuses[0].value == 0.5


def test_a_rule_on_the_amount_missed():
    rig = Rig(
        with_rules({"metric": "amount_missed", "window": "total", "above": 500}, amount="usd")
    )
    assert rig.send(pairs(5, 1, usd=400)) == "ok"
    assert rig.send(pairs(0, 1, usd=101)) == "firing"


@pytest.mark.parametrize(
    "model, reason",
    [
        ({"weight": "usd", "amount": "USD"}, "cannot be both the weight and the amount"),
        ({"weight": "score"}, "cannot be both the score and the weight"),
        ({"fields": {"weight": "w"}}, "name this column in `weight`"),
        ({"outcomes": {"sampled_by": "score"}}, "prediction"),
    ],
)
def test_a_model_with_no_sound_meaning_is_refused(model, reason):
    with pytest.raises(ConfigError, match=reason):
        validate(config(**model))


@pytest.mark.parametrize(
    "rule, model, reason",
    [
        ({"metric": "amount_recall"}, {"weight": "w"}, "needs amounts"),
        ({"metric": "roc_auc", "average": "macro"}, SAMPLED | {"classes": [0, 1, 2]}, "only the"),
    ],
)
def test_a_rule_that_could_never_judge_is_refused(rule, model, reason):
    with pytest.raises(ConfigError, match=reason):
        validate(with_rules(rule | {"window": "total", "below": 0.5}, **model))
