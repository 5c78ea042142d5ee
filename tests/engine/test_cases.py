"""Small cases that other evaluation tools have got wrong. 1 is positive."""

import pytest

from monitor import InputError, Monitor
from tests.support.basics import HOSTILE
from tests.support.monitors import config, figures, monitor_of, scrape
from tests.support.servers import sample

HOUR, DAY = 3600, 86400
EVERY_KIND = {
    "last": {"last": 100},
    "hour": {"duration": "1h"},
    "arrivals": {"duration": "1h", "by": "outcome_time"},
    "total": {"lifetime": True},
}


def judged(y, p, **model):
    monitor = monitor_of(**model)
    monitor.observe_many({"actual": y, "prediction": p})
    return figures(monitor)


def positive(report):
    return tuple(report["per_class"]["1"][key] for key in ("precision", "recall", "f1"))


@pytest.mark.parametrize(
    "y, p, expected",
    [
        ([0] * 10, [0] * 10, (None, None, None)),
        ([1, 0, 0], [0, 1, 0], (0, 0, 0)),
        ([1, 1, 0, 0], [0, 0, 0, 0], (None, 0, 0)),
        ([0, 0], [0, 1], (0, None, 0)),
    ],
)
def test_undefined_is_not_zero_and_zero_is_not_undefined(y, p, expected):
    assert positive(judged(y, p)) == expected


def test_true_negatives():
    assert judged([0] * 10, [0] * 10)["per_class"]["1"]["true_negatives"] == 10
    assert judged(list("abc"), list("acb"), classes=None)["per_class"]["a"]["true_negatives"] == 2


@pytest.mark.parametrize("declared", [3, 8])
def test_unused_classes_do_not_dilute_an_average(declared):
    report = judged([2, 1, 0, 0], [2, 1, 0, 1], classes=list(range(declared)))
    assert report["macro"]["f1"] == pytest.approx(7 / 9)


@pytest.mark.parametrize("window", EVERY_KIND.values())
def test_a_missing_outcome_is_awaited_not_wrong(window):
    report = judged([1, None], [1, 1], windows={"w": window})
    assert (positive(report)[0], report["awaiting_outcome"], report["coverage"]) == (1, 1, 0.5)


def test_segments_are_judged_apart():
    monitor = monitor_of(segments=["s"])
    monitor.observe_many({"actual": [1, 0, 1, 0], "prediction": [1, 0, 0, 1], "s": list("AABB")})
    assert [positive(figures(monitor, segment="s", value=v))[1] for v in "AB"] == [1, 0]


def test_a_score_sent_as_a_class_is_rejected_with_a_hint():
    receipt = monitor_of().observe_many({"actual": [1], "prediction": [0.99]})
    assert "looks like a score" in receipt.errors[0]["reason"]


@pytest.mark.parametrize("score", [0.29, 0.57, 0.58])
def test_a_score_on_the_threshold_is_positive(score):
    monitor = monitor_of(threshold=score)
    monitor.observe(score=score, actual=1)
    assert figures(monitor)["matrix"] == [[0, 0], [0, 1]]


def test_an_old_miss_stays_out_of_the_window(clock):
    monitor = monitor_of(clock, windows={"w": {"duration": "1h"}})
    monitor.observe(prediction=1, actual=1)
    monitor.observe(prediction=0, actual=1, timestamp=clock.now - 5 * HOUR)
    assert positive(figures(monitor))[1] == 1


def test_the_future_is_rejected_and_windows_keep_expiring(clock):
    monitor = monitor_of(clock, windows={"w": {"duration": "2s"}})
    times = [clock.now + 299, clock.now + 365 * DAY]
    receipt = monitor.observe_many({"prediction": [1, 1], "actual": [1, 1], "timestamp": times})
    assert [error["row"] for error in receipt.errors] == [2]
    assert figures(monitor)["pairs"] == 1
    clock.now += 4
    assert figures(monitor)["pairs"] == 0
    assert sample(scrape(monitor), "evalmon_recall_ratio") is None
    assert sample(scrape(monitor), "evalmon_pairs") == 0


def test_a_time_window_gives_its_exact_span(clock):
    clock.now += 90
    window = {"duration": "10m", "resolution": "1m", "offset": "1h"}
    report = figures(monitor_of(clock, windows={"w": window}))
    assert (report["start"], report["end"]) == ("2027-01-15T06:51:00Z", "2027-01-15T07:02:00Z")


def test_a_corrected_pair_leaves_the_last_n_as_corrected():
    monitor = monitor_of(windows={"w": {"last": 3}})
    monitor.observe(id=0, prediction=1, actual=0)
    monitor.observe(id=0, actual=1)
    for number in (1, 2, 3):
        assert figures(monitor)["matrix"] == [[0, 0], [0, number]]
        monitor.observe(id=number, prediction=1, actual=1)
    monitor.observe(id=0, actual=0)
    assert figures(monitor)["matrix"] == [[0, 0], [0, 3]]


def test_outcomes_join_by_id_not_by_order():
    monitor = monitor_of()
    monitor.observe_many({"id": ["a", "b"], "prediction": [1, 0]})
    monitor.observe(id="b", actual=1)
    assert positive(figures(monitor))[1] == 0
    monitor.observe(id="a", actual=1)
    assert positive(figures(monitor))[1] == 0.5


def test_an_outcome_sent_again_does_not_undo_its_correction(clock):
    monitor = monitor_of(clock)
    monitor.observe(id=7, prediction=1)
    for actual, hours_ago in [(0, 2), (1, 1), (0, 2)]:
        monitor.observe(id="7", actual=actual, timestamp=clock.now - hours_ago * HOUR)
    report = figures(monitor)
    assert report["matrix"] == [[0, 0], [0, 1]]
    assert (report["activity"]["corrections"], report["activity"]["duplicate_outcomes"]) == (1, 1)


@pytest.mark.parametrize("window", EVERY_KIND)
def test_a_prediction_its_outcome_and_a_correction_may_share_a_batch(window):
    monitor = monitor_of(windows=EVERY_KIND)
    monitor.observe_many({"id": [1, 1, 1], "prediction": [1, None, None], "actual": [None, 0, 1]})
    assert figures(monitor, window)["matrix"] == [[0, 0], [0, 1]]


def test_a_retired_version_leaves_the_scrape_and_frees_its_place(clock):
    monitor = monitor_of(clock, {"retire_after": "1h", "limits": {"versions": 1}})
    receipt = monitor.observe_many({"version": ["old", "new"], "prediction": [1, 1]})
    assert "limits.versions" in receipt.errors[0]["reason"]
    assert 'version="old"' in scrape(monitor)
    clock.now += 2 * HOUR
    monitor.observe(version="new", prediction=1, actual=1)
    assert 'version="old"' not in scrape(monitor)
    assert figures(monitor, version="old")["awaiting_outcome"] == 1


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_names_stay_text_in_the_scrape(name):
    monitor = monitor_of(classes=None, segments=["s"])
    monitor.observe(prediction=name, actual=name, s=name, version=name)
    labels = {"class": name, "value": name, "version": name}
    assert sample(scrape(monitor), "evalmon_segment_recall_ratio", **labels) == 1


def test_a_lone_surrogate_rejects_only_its_row():
    monitor = monitor_of(classes=None)
    receipt = monitor.observe_many({"prediction": ["\ud800", "a"], "actual": ["a", "a"]})
    assert (receipt.accepted, receipt.rejected) == (1, 1)
    assert sample(scrape(monitor), "evalmon_rejected_events_total", reason="bad_value") == 1


def test_segment_values_past_the_limit_share_one_slice():
    monitor = monitor_of(top={"limits": {"segment_values": 2}}, segments=["s"])
    monitor.observe_many({"prediction": [1] * 5, "actual": [1] * 5, "s": list("dcbad")})
    pairs = [figures(monitor, segment="s", value=v)["pairs"] for v in ("d", "c", "__other__")]
    assert pairs == [2, 1, 2]


def test_delays_and_unmatched_outcomes_are_exported(clock):
    monitor = monitor_of(clock, outcomes={"horizon": "1h"})
    monitor.observe(id="late", prediction=1)
    clock.now += 30
    monitor.observe_many({"id": ["late", "stray"], "actual": [1, 1]})
    text = scrape(monitor)
    assert sample(text, "evalmon_outcome_delay_seconds_bucket", le="10.0") == 0
    assert sample(text, "evalmon_outcome_delay_seconds_bucket", le="60.0") == 1
    assert sample(text, "evalmon_held_outcomes") == 1
    clock.now += HOUR
    text = scrape(monitor)
    assert sample(text, "evalmon_held_outcomes") == 0
    assert sample(text, "evalmon_unmatched_outcomes_total") == 1


def test_a_table_that_one_model_cannot_read_counts_for_none():
    model = config()["models"]["m"]
    monitor = Monitor({"models": {"m": model, "n": model | {"segments": ["s"]}}})
    with pytest.raises(InputError, match="could be any of"):
        monitor.observe_many({"model": ["m", "n"], "prediction": [1, 1], "S": [1, 2], " s": [1, 2]})
    assert figures(monitor)["awaiting_outcome"] == 0


def test_an_assumption_that_would_fall_after_the_horizon_is_never_made(clock):
    monitor = monitor_of(clock, outcomes={"horizon": "10s", "assume": {"class": 0, "after": "8s"}})
    monitor.observe(id=1, prediction=1, version="early")
    clock.now += 5
    monitor.observe(id=1, prediction=1, version="late")
    clock.now += 60
    assert [figures(monitor, version=v)["pairs"] for v in ("early", "late")] == [1, 0]
