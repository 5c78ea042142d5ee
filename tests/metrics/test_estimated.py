"""Estimates for predictions that await their outcome: what they see, and what they miss."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as oracle
from sklearn.isotonic import IsotonicRegression

from monitor.metrics.formulas.estimated import isotonic
from tests.support.scores import YES_NO, binary, watching

ROWS = 40_000
NAMES = ("precision", "recall", "f1")


def truth_of(events):
    happened, flagged = events["actual"] == "yes", events["score"] >= 0.5
    return oracle.precision_recall_fscore_support(happened, flagged, average="binary")[:3]


def estimates(monitor, window="w", **choice):
    report = monitor.report(window=window, **choice).to_dict()
    return [report[f"estimated_{name}"] for name in NAMES]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 5)), min_size=1, max_size=40))
def test_the_map_is_sklearns_isotonic_regression(bins):
    hits, misses = np.array(bins, float).T
    trials = hits + misses
    fitted = IsotonicRegression().fit_transform(
        range(len(bins)), hits / trials, sample_weight=trials
    )
    assert isotonic(hits, trials) == pytest.approx(fitted)


def test_the_estimate_follows_a_shift_in_the_inputs():
    rng, monitor = np.random.default_rng(1), watching()
    before, after = binary(rng, ROWS), binary(rng, ROWS, centre=-2.5, spread=1.5)
    # The scores are not probabilities, so the estimate has to learn what they mean.
    for events in (before, after):
        events["score"] **= 0.6
    monitor.observe_many(before)
    monitor.observe_many({"score": after["score"]})
    assert truth_of(before)[1] - truth_of(after)[1] > 0.3
    assert estimates(monitor) == pytest.approx(truth_of(after), abs=0.02)

    per_row = IsotonicRegression(out_of_bounds="clip").fit(
        before["score"], before["actual"] == "yes"
    )
    chances = per_row.predict(after["score"])
    recall = chances[after["score"] >= 0.5].sum() / chances.sum()
    assert estimates(monitor)[1] == pytest.approx(recall, abs=0.003)


def test_the_estimate_misses_a_changed_relation_and_resolves_no_alert(clock):
    rng = np.random.default_rng(2)
    windows = {"w": {"duration": "1h"}, "settled": {"duration": "1d", "offset": "1d"}}
    rule = {"name": "RecallLow", "metric": "recall", "window": "w", "below": 0.6}
    monitor = watching(YES_NO | {"windows": windows}, [rule], clock)
    monitor.observe_many(binary(rng, ROWS) | {"timestamp": [clock.now - 36 * 3600] * ROWS})
    monitor.observe_many(binary(rng, ROWS, truth=0.2))
    assert monitor.alerts()[0]["state"] == "firing"

    clock.now += 2 * 3600
    unanswered = binary(rng, ROWS, truth=0.2)
    monitor.observe_many({"score": unanswered["score"]})
    report = monitor.report(window="w").to_dict()
    assert truth_of(unanswered)[1] < 0.45 < 0.65 < report["estimated_recall"]
    assert report["per_class"]["yes"]["recall"] is None
    assert "blind" in report["estimated"]["blind_spot"]
    assert report["estimated"]["settled_pairs"] == report["estimated"]["predictions"] == ROWS
    assert monitor.alerts()[0]["state"] == "firing"


def test_each_segment_has_its_own_estimate_and_alert():
    rng = np.random.default_rng(3)
    rule = {"name": "A", "metric": "estimated_recall", "window": "w", "segment": "s", "below": 0.5}
    monitor = watching(YES_NO | {"segments": ["s"], "windows": {"w": {"last": ROWS}}}, [rule])
    monitor.observe_many(binary(rng, ROWS))
    for name, centre in (("same", -1.5), ("shifted", -6)):
        events = binary(rng, ROWS, centre)
        monitor.observe_many({"score": events["score"], "s": [name] * ROWS})
        found = estimates(monitor, segment="s", value=name)
        assert found == pytest.approx(truth_of(events), abs=0.04)
    states = {alert["labels"]["value"]: alert["state"] for alert in monitor.alerts()}
    assert states == {"same": "ok", "shifted": "firing"}


def test_there_is_no_estimate_until_both_classes_have_settled():
    monitor = watching()
    monitor.observe_many([{"score": 0.9}, {"score": 0.8, "actual": "yes"}])
    assert estimates(monitor) == [None] * 3
    monitor.observe(score=0.1, actual="no")
    assert estimates(monitor) == [1, 1, 1]
