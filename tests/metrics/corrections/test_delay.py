"""The correction for delay, the delays that it learns, and what it withholds."""

import numpy as np
import pytest

from monitor import ConfigError, Monitor
from monitor.config.load import validate
from monitor.engine.durable import DurableEngine
from monitor.events.table import Columns
from tests.support.basics import Clock
from tests.support.delayed import DAY, MODEL, START, WINDOWS, between, events
from tests.support.monitors import config, figures, scrape
from tests.support.servers import sample


def monitor_at(day, *streams, top=None, **model):
    """A monitor that was sent, all at once, what had happened by then."""
    clock = Clock()
    clock.now = START + DAY * day
    monitor = Monitor(config(top, **{**MODEL, "windows": WINDOWS, **model}), clock=clock)
    for stream in streams:
        assert not monitor.observe_many(between(stream, 0, day)).errors
    return monitor


def fraud(report):
    return report["per_class"]["fraud"]


def codes(report):
    return [warning["code"] for warning in report["warnings"]]


def test_a_backfill_teaches_the_delays_at_once():
    monitor = monitor_at(70, events(70))
    now, raw = figures(monitor, "now"), figures(monitor, "raw")
    assert (fraud(now)["recall"], fraud(now)["precision"]) == pytest.approx((0.8, 0.8), abs=0.015)
    assert fraud(raw)["recall"] is None and now["matrix"] == raw["matrix"]
    assert (now["adjusted_by"], codes(now)) == (["delay"], [])
    low, high = fraud(raw)["recall_interval"]
    assert codes(raw) == ["outcomes_still_arriving"] and low < 0.8 < 0.95 < high
    assert fraud(raw)["precision"] == pytest.approx(0.8, abs=0.015)
    # About 49 misses have come, so the interval is far wider than that of 1,400 cases.
    assert np.diff(fraud(now)["recall_interval"]) == pytest.approx(0.1, abs=0.02)
    assert now["accuracy"] == pytest.approx(0.75, abs=0.015)
    exported = sample(scrape(monitor), "evalmon_recall_ratio", window="now", **{"class": "fraud"})
    assert exported == pytest.approx(fraud(now)["recall"])


def test_a_weekly_batch_is_as_old_as_it_is_whatever_the_resolution():
    windows = {"now": WINDOWS["now"] | {"resolution": "7d"}}
    stream = events(140, nightly=True)
    weekly = {name: own[stream["id"] // 160 % 7 == 0] for name, own in stream.items()}
    report = figures(monitor_at(139.5, weekly, windows=windows))
    # The two batches are 6.5 and 13.5 days old, so a quarter of their misses should have come.
    assert report["adjusted_matrix"][1][0] / report["matrix"][1][0] == pytest.approx(4, rel=0.05)


def test_ratios_are_null_until_the_delays_are_learned():
    rule = {"name": "A", "metric": "recall", "window": "now", "below": 0.8, "confidence": True}
    monitor = monitor_at(30, events(30), top={"alerts": [rule]})
    report = figures(monitor, "now")
    assert fraud(report)["recall"] is None and fraud(report)["support"] > 1000
    assert "delay_unknown" in codes(report) and fraud(report)["precision"] is not None
    assert monitor.delays()["settled_after_seconds"] is None
    assert monitor.alerts()[0]["state"] == "no_data"


def test_a_window_too_short_for_any_miss_to_arrive_is_unknown():
    windows = {"now": {"duration": "6h"}}
    report = figures(monitor_at(70, events(70), windows=windows))
    assert (
        fraud(report)["recall"] is None and "longer `duration`" in report["warnings"][0]["message"]
    )


@pytest.mark.parametrize(("recall", "state"), [(0.8, "ok"), (0.6, "firing")])
def test_a_rule_sees_a_fall_that_plain_counts_hide(recall, state):
    rule = {"metric": "recall", "below": 0.75, "confidence": True}
    rules = [rule | {"name": name, "window": name} for name in WINDOWS]
    monitor = monitor_at(74, events(60), events(14, recall, first_day=60), top={"alerts": rules})
    assert [alert["state"] for alert in monitor.alerts()[:2]] == [state, "no_data"]


def test_the_delays_follow_a_change():
    streams = events(60), events(100, slowest=10, first_day=60)
    assert fraud(figures(monitor_at(160, *streams), "now"))["recall"] == pytest.approx(
        0.8, abs=0.01
    )


def test_a_new_version_and_a_new_segment_use_the_delays_that_are_known():
    old, new = events(66), events(4, 0.5, first_day=66)
    for stream, name in ((old, "old"), (new, "new")):
        stream["version"] = stream["s"] = np.full(len(stream["id"]), name)
    report = figures(monitor_at(70, old, new), "now", version="new")
    del old["version"], new["version"]
    sliced = figures(monitor_at(70, old, new, segments=["s"]), "now", segment="s", value="new")
    for own in (report, sliced):
        assert np.array(own["adjusted_matrix"][1]) == pytest.approx([200, 200], rel=0.2)


def test_assumptions_that_real_outcomes_will_replace_are_corrected_for():
    outcomes = {"assume": {"class": "legit", "after": "12h"}}
    monitor = monitor_at(70, events(70, silent=True), outcomes=outcomes)
    now = figures(monitor, "now")
    truth = np.array([[40, 20], [20, 80]]) / 160 * (now["pairs"] + now["awaiting_outcome"])
    assert np.array(now["adjusted_matrix"]) == pytest.approx(truth, rel=0.07)
    assert figures(monitor, "raw")["matrix"][0][0] > 1.3 * truth[0, 0]


def test_a_rare_confusion_borrows_the_delay_of_other_errors():
    stream, classes = events(70), ["legit", "fraud", "abuse"]
    stream["actual"] = np.where(
        (stream["id"] == 160 * 57 + 81) & (stream["actual"] == "fraud"), "abuse", stream["actual"]
    )
    kinds = monitor_at(70, stream, classes=classes)._snapshot().model().corrections("").timing.kinds
    assert kinds[2, 0] == kinds[1, 0] != kinds[1, 1]


def test_the_delays_can_be_read():
    found = fraud(monitor_at(100, events(100)).delays())
    assert found["hits"] == pytest.approx(80 * 99, abs=20)
    rows = {row.pop("after_seconds") / DAY: row for row in found["arrived"]}
    shares = {"hits": 0.5, "misses": 1 / 40, "false_positives": 0.5, "precision": 0.8}
    assert rows[1] == pytest.approx(shares | {"recall": 40 / 40.5}, abs=0.015)
    assert (rows[30]["misses"], rows[max(rows)]["recall"]) == pytest.approx((0.75, 0.8), abs=0.015)


def test_a_stream_that_was_cut_off_teaches_only_from_what_had_settled():
    found = fraud(monitor_at(200, between(events(70), 0, 70)).delays())
    assert found["arrived"][-1]["recall"] == pytest.approx(0.8, abs=0.005)


def test_the_delays_survive_a_restart(tmp_path):
    settings, stream = validate(config(**MODEL, windows=WINDOWS)), events(80)
    for first, last in ((0, 40), (40, 80), (80, 80)):
        state = DurableEngine(tmp_path, settings, now := START + DAY * last)
        if first < last:
            state.engine.apply(Columns(between(stream, first, last)), now)
        report = state.engine.snapshot(now).model().report("now")
        state.commit()
        state.close()
    assert fraud(report)["recall"] == pytest.approx(0.8, abs=0.015)
    assert report["delays"]["settled_after_seconds"] == pytest.approx(40 * DAY, rel=0.05)


def test_a_window_added_in_mid_stream_is_unknown_until_it_is_whole():
    monitor = monitor_at(70, events(70))
    monitor._engine.configure(
        validate(config(**MODEL, history=False, windows={"new": {"duration": "9d"}}))
    )
    monitor.observe_many(
        {"id": ["x", "y"], "prediction": ["fraud", "legit"], "actual": ["fraud", None]}
    )
    report = figures(monitor)
    assert fraud(report)["recall"] is None and "mid-stream" in report["warnings"][0]["message"]


def test_a_window_that_is_filled_from_history_is_corrected_at_once():
    monitor = monitor_at(70, events(70))
    model = MODEL | {"windows": {"new": {"duration": "15d"}}}
    monitor._engine.configure(validate(config(**model)))
    assert fraud(figures(monitor))["recall"] == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("window", [{"last": 1000}, {"duration": "7d", "by": "outcome_time"}])
def test_a_window_of_the_latest_outcomes_is_withheld_only_while_they_are_not_typical(window):
    steady = figures(monitor_at(100, events(100), windows={"w": window}))
    assert fraud(steady)["recall"] == pytest.approx(0.8, abs=0.02)
    # The traffic has stopped, so the quick hits have too, while the slow misses still come.
    ending = figures(monitor_at(105, events(100), windows={"w": window}))
    low, high = fraud(ending)["recall_interval"]
    assert fraud(ending)["recall"] is None and low < 0.8 < high


def test_outcomes_that_are_equally_late_are_neither_corrected_nor_withheld():
    for day in (1, 3, 70):
        report = figures(monitor_at(day, events(70, slowest=2)), "now")
        assert (report["adjusted_by"], codes(report)) == ([], [])


def test_a_pass_that_is_overturned_teaches_the_time_of_the_outcome_that_stands():
    stream = events(70, silent=True)
    passes = stream["prediction"] == "legit"
    first = {"id": stream["id"][passes], "timestamp": stream["timestamp"][passes] + 60}
    first["actual"] = np.full(passes.sum(), "legit")
    report = figures(monitor_at(70, first, stream), "now")
    assert fraud(report)["recall"] == pytest.approx(0.8, abs=0.02)
    assert report["delays"]["settled_after_seconds"] > 35 * DAY


def test_a_feed_of_outcomes_that_has_stalled_does_not_read_as_a_better_model():
    stream = events(80)
    late = (stream["timestamp"] > START + 70 * DAY) & np.isin(stream["id"] % 160, range(80, 100))
    kept = {name: own[~(late & (stream["actual"] == "fraud"))] for name, own in stream.items()}
    report = figures(monitor_at(80, kept), "now")
    low, high = fraud(report)["recall_interval"]
    assert fraud(report)["recall"] is None and low < 0.8 < high
    assert any("stopped coming" in own["message"] for own in report["warnings"])


@pytest.mark.parametrize(
    "rule", [{"falls_below": "baseline"}, {"falls_below": 0.75}, {"detector": "adwin"}]
)
@pytest.mark.parametrize(("recall", "state"), [(0.8, "ok"), (0.4, "firing")])
@pytest.mark.long(quick=2)
def test_a_detector_is_not_fooled_by_outcomes_still_to_come(rule, recall, state):
    top = {"alerts": [{"name": "A", "metric": "recall", **rule}]}
    # The traffic also falls away, which leaves mostly the slow misses arriving.
    later = events(20, recall, first_day=60)
    later = {name: own[later["id"] // 160 % 2 == 0] for name, own in later.items()}
    assert monitor_at(80, events(60), later, top=top).alerts()[0]["state"] == state


def test_a_detector_with_no_history_says_that_it_cannot_judge():
    top = {"alerts": [{"name": "A", "metric": "recall", "falls_below": 0.75}]}
    windows = {"total": {"lifetime": True}}
    alert = monitor_at(70, events(70), top=top, history=False, windows=windows).alerts()[0]
    assert alert["state"] == "no_data" and "history: false" in alert["reason"]


@pytest.mark.parametrize(("reviewed", "warned"), [(1, []), (3, ["uneven_coverage"])])
def test_the_correction_for_delay_does_not_hide_a_sample(reviewed, warned):
    stream = events(70)
    passed = np.isin(stream["id"], stream["id"][stream["prediction"] == "legit"])
    unseen = passed & (stream["prediction"] != "legit") & (stream["id"] % reviewed > 0)
    sampled = {name: own[~unseen] for name, own in stream.items()}
    assert codes(figures(monitor_at(70, sampled), "now")) == warned
    report = figures(monitor_at(70, sampled, outcomes={"sampled_by": "prediction"}), "now")
    assert fraud(report)["recall"] == pytest.approx(0.8, abs=0.02)


ALL = {"class": "legit", "after": "45d"}


@pytest.mark.parametrize(
    ("outcomes", "reason"),
    [
        ({"horizon": "90d", "settled_after": "91d"}, "lengthen the horizon"),
        ({"assume": ALL, "settled_after": "9d"}, "at least `assume.after`"),
        ({"assume": ALL, "sampled_by": "prediction"}, "leaves no sample"),
        ({"assume": ALL | {"when_predicted": ["legti"]}}, "not one of the"),
        (
            {"assume": ALL | {"when_predicted": MODEL["classes"]}, "sampled_by": "prediction"},
            "none is sampled",
        ),
    ],
)
def test_what_has_no_sound_meaning_is_refused(outcomes, reason):
    with pytest.raises(ConfigError, match=reason):
        validate(config(**MODEL, outcomes=outcomes))
