"""Detectors when only a sample is reviewed, against the recall that made the stream."""

import numpy as np
import pytest

from monitor.events.table import Columns
from tests.support.alerting import Rig, with_rules
from tests.support.sampled_trials import SAMPLED, WEIGHTED, reviewed, transitions

FALLING = {"metric": "recall", "falls_below": 0.8}
SETTLED = {"settled": {"duration": "1h", "offset": "1m", "resolution": "1m"}}
EITHER_WAY = pytest.mark.parametrize("model", [SAMPLED, WEIGHTED], ids=["sampled_by", "weight"])


def stream(*spells, rate=0.05, seed=0):
    recall = np.concatenate([np.full(rows, recall) for rows, recall in spells])
    return reviewed(np.random.default_rng(seed), recall, rate)


def send(rig, columns, rows, model):
    own = {
        name: column[rows] for name, column in columns.items() if name != "w" or "weight" in model
    }
    rig.engine.apply(Columns(own), rig.now)


@EITHER_WAY
def test_a_fall_that_the_sample_hides_fires_and_then_resolves(model):
    columns = stream((40_000, 0.85), (30_000, 0.55), (60_000, 0.9))
    fired, resolved = transitions(columns, model)
    assert 40_000 < fired < 55_000
    assert resolved > 70_000
    assert not len(transitions(columns, {}))


@EITHER_WAY
def test_a_healthy_metric_that_the_sample_makes_look_bad_does_not_fire(model):
    columns, rule = stream((60_000, 0.8)), {"metric": "specificity", "falls_below": 0.93}
    assert not len(transitions(columns, model, **rule))
    assert len(transitions(columns, {}, **rule))


@EITHER_WAY
def test_a_baseline_is_the_true_figure_and_outlasts_a_change_of_review_rate(model):
    columns = stream((150_000, 0.8), (20_000, 0.55), rate=np.repeat([0.1, 0.5], [120_000, 50_000]))
    (fired,) = transitions(columns, model, falls_below="baseline")
    assert 150_000 < fired < 155_000


@EITHER_WAY
def test_buckets_are_weighed_too(model):
    r = Rig(with_rules(FALLING | {"window": "settled"}, windows=SETTLED, **model))
    columns, states = stream((50_000, 0.85), (30_000, 0.5)), []
    for start in range(0, 80_000, 10_000):
        send(r, columns, slice(start, start + 10_000), model)
        states.append(r.wait(180))
    assert states[:5] == ["ok"] * 5
    assert (states[-1], r.alert.value) == ("firing", pytest.approx(0.5, abs=0.1))


@EITHER_WAY
def test_neither_batches_nor_a_restart_change_the_evidence(model, tmp_path):
    columns, data = stream((6000, 0.75), rate=0.2), with_rules(FALLING, **model)
    whole, parts = Rig(data), Rig(data, tmp_path)
    send(whole, columns, slice(None), model)
    for rows in np.split(np.arange(6000), [1, 9, 700, 701, 3000]):
        send(parts, columns, rows, model)
        parts.wait(0)
        parts.restart()
    whole.wait(0), parts.wait(0)
    assert 0 < whole.alert.evidence == pytest.approx(parts.alert.evidence)
    assert whole.alert.value == pytest.approx(parts.alert.value)
    assert whole.alert.value == pytest.approx(0.75, abs=0.07)


def test_misses_from_classes_with_different_review_rates_keep_the_budget():
    rng = np.random.default_rng(1)
    predicted = rng.choice(3, 400_000, p=[0.1, 0.8, 0.1])
    chance = np.array([0.02, 0.25, 1])[predicted]
    actual = np.where(rng.random(len(chance)) < chance, 1, np.nan)
    columns = {"prediction": predicted, "actual": actual, "w": 1 / chance}
    model = WEIGHTED | {"classes": [0, 1, 2], "positive": 1}
    assert len(transitions(columns, model)[::2]) <= 1
    assert len(transitions(columns, model, falls_below=0.87))


def test_weights_that_are_amounts_are_refused_with_what_to_use():
    r, columns = Rig(with_rules(FALLING, **WEIGHTED)), stream((2000, 0.9), rate=1)
    send(r, columns | {"w": np.random.default_rng(0).lognormal(size=2000)}, slice(None), WEIGHTED)
    assert r.wait(0) == "no_data"
    ((_, result),) = r.engine.alerts.results.values()
    assert "Use `below` with `confidence: true`" in result.problem
