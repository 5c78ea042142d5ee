"""`adjust_for_delay`, the delays that it learns, and the warnings about late outcomes."""

import numpy as np
import pytest

from monitor import ConfigError, Monitor
from monitor.config.load import validate
from monitor.engine.durable import DurableEngine
from monitor.events.table import Columns
from tests.support.basics import Clock
from tests.support.delayed import DAY, MODEL, OUTCOMES, START, WINDOWS, between, events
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
    assert fraud(raw)["recall"] > 0.95 and now["matrix"] == raw["matrix"]
    assert (now["adjusted_by"], codes(now)) == (["delay"], [])
    assert "outcomes_still_arriving" in codes(raw)
    # About 49 misses have come, so the interval is far wider than that of 1,400 cases.
    assert np.diff(fraud(now)["recall_interval"]) == pytest.approx(0.1, abs=0.02)
    # Nobody ever confirms a true negative.
    assert now["accuracy"] is None and now["adjusted_matrix"][0][0] is None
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
    rule = {"name": "A", "metric": "recall", "window": "now", "below": 0.99, "confidence": True}
    monitor = monitor_at(40, events(40), top={"alerts": [rule]})
    report = figures(monitor, "now")
    assert fraud(report)["recall"] is None and fraud(report)["support"] > 1000
    assert codes(report) == ["delay_unknown"] and "there are 0" in report["warnings"][0]["message"]
    assert monitor.alerts()[0]["state"] == "no_data"


def test_a_window_too_short_for_any_miss_to_arrive_is_unknown():
    windows = {"now": {"duration": "6h", "adjust_for_delay": True}}
    report = figures(monitor_at(70, events(70), windows=windows))
    assert fraud(report)["recall"] is None and "Lengthen" in report["warnings"][0]["message"]


@pytest.mark.parametrize(("recall", "state"), [(0.8, "ok"), (0.6, "firing")])
def test_a_rule_sees_a_fall_that_the_raw_window_hides(recall, state):
    rule = {"metric": "recall", "below": 0.75, "confidence": True}
    rules = [rule | {"name": name, "window": name} for name in WINDOWS]
    monitor = monitor_at(74, events(60), events(14, recall, first_day=60), top={"alerts": rules})
    assert [alert["state"] for alert in monitor.alerts()] == [state, "ok"]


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
    outcomes = OUTCOMES | {"assume": {"class": "legit", "after": "12h"}}
    monitor = monitor_at(70, events(70), outcomes=outcomes)
    now = figures(monitor, "now")
    truth = np.array([[40, 20], [20, 80]]) / 160 * (now["pairs"] + now["awaiting_outcome"])
    assert np.array(now["adjusted_matrix"]) == pytest.approx(truth, rel=0.07)
    assert figures(monitor, "raw")["matrix"][0][0] > 1.3 * truth[0, 0]


def test_a_rare_confusion_borrows_the_delay_of_other_errors():
    stream, classes = events(70), ["legit", "fraud", "abuse"]
    stream["actual"] = np.where(
        (stream["id"] == 160 * 57 + 81) & (stream["actual"] == "fraud"), "abuse", stream["actual"]
    )
    curves = monitor_at(70, stream, classes=classes)._snapshot().model().stats("", "now")
    assert curves.scale.factor[0, 2, 0] == pytest.approx(curves.scale.factor[0, 1, 0], rel=0.01)


def test_the_delays_can_be_read():
    found = fraud(monitor_at(100, events(100)).delays())
    assert found["hits"] == pytest.approx(80 * 45, abs=80)
    rows = {row.pop("after_seconds") / DAY: row for row in found["arrived"]}
    shares = {"hits": 0.5, "misses": 1 / 40, "false_positives": 0.5, "precision": 0.8}
    assert rows[1] == pytest.approx(shares | {"recall": 40 / 40.5}, abs=0.015)
    assert (rows[30]["misses"], rows[45]["recall"]) == pytest.approx((0.75, 0.8), abs=0.015)


def test_a_stream_that_was_cut_off_teaches_only_from_what_had_settled():
    found = fraud(monitor_at(200, between(events(70), 0, 70)).delays())
    assert found["arrived"][-1]["recall"] == pytest.approx(0.8, abs=0.005)


def test_the_delays_survive_a_restart_and_skip_predictions_from_before_they_were_asked_for(
    tmp_path,
):
    plain = validate(
        config(**MODEL | {"outcomes": {"horizon": "90d"}}, windows={"now": WINDOWS["raw"]})
    )
    adjusted, stream = validate(config(**MODEL, windows=WINDOWS)), events(110)
    for own, first, last in ((plain, 0, 40), (adjusted, 40, 110), (adjusted, 110, 110)):
        state = DurableEngine(tmp_path, own, now := START + DAY * last)
        if first < last:
            state.engine.apply(Columns(between(stream, first, last)), now)
        model = state.engine.snapshot(now).model()
        report = model.report("now")
        state.commit()
        state.close()
    assert fraud(report)["recall"] == pytest.approx(0.8, abs=0.015)
    assert (fraud(report["delays"])["misses"], fraud(report["delays"])["hits"]) == pytest.approx(
        (20 * 24, 80 * 24), rel=0.1
    )


def test_a_window_added_in_mid_stream_is_unknown_until_it_is_whole():
    monitor = monitor_at(70, events(70))
    monitor._engine.configure(validate(config(**MODEL, windows={"new": WINDOWS["now"]})))
    monitor.observe(id="x", prediction="fraud", actual="fraud")
    report = figures(monitor)
    assert fraud(report)["recall"] is None and "mid-stream" in report["warnings"][0]["message"]


def test_a_window_that_is_filled_from_history_is_corrected_at_once():
    monitor = monitor_at(70, events(70), history={"keep": "400d"})
    model = MODEL | {"history": {"keep": "400d"}, "windows": {"new": WINDOWS["now"]}}
    monitor._engine.configure(validate(config(**model)))
    assert fraud(figures(monitor))["recall"] == pytest.approx(0.8, abs=0.02)


ASSUMED = {"assume": {"class": "legit", "after": "45d", "when_predicted": ["legit"]}}


@pytest.mark.parametrize(
    ("day", "slowest", "window", "outcomes", "warned"),
    [
        (70, 40, {"duration": "14d"}, {}, True),
        (70, 40, {"duration": "14d"}, ASSUMED, True),
        (12, 40, {"duration": "14d"}, ASSUMED, True),
        (7, 40, {"duration": "7d"}, {}, True),
        (70, 40, {"duration": "14d", "offset": "45d"}, {}, False),
        (70, 40, {"duration": "14d", "offset": "45d"}, ASSUMED, False),
        (70, 2, {"duration": "14d"}, {}, False),
        (12, 2, {"duration": "14d"}, {}, False),
        (70, 40, {"lifetime": True}, {}, False),
    ],
)
def test_a_window_whose_outcomes_are_mostly_to_come_says_so(day, slowest, window, outcomes, warned):
    own = {"windows": {"w": window}, "outcomes": {"horizon": "90d", **outcomes}}
    report = figures(monitor_at(day, events(day, slowest=slowest), **own))
    assert ("outcomes_still_arriving" in codes(report)) == warned and "delays" not in report
    assert not outcomes or "uneven_coverage" not in codes(report)


@pytest.mark.parametrize(("reviewed", "warned"), [(1, []), (4, ["uneven_coverage"])])
def test_the_correction_for_delay_does_not_hide_a_sample(reviewed, warned):
    stream = events(70)
    passed = np.isin(stream["id"], stream["id"][stream["prediction"] == "legit"])
    negatives = (stream["id"] % 160 >= 120) & (stream["id"] % reviewed == 0)
    confirmed = {name: stream[name][negatives] for name in ("id", "timestamp")}
    confirmed["actual"] = np.full(negatives.sum(), "legit")
    kept = ~(passed & (stream["actual"] == "fraud") & (stream["id"] % reviewed > 0))
    sampled = {name: own[kept] for name, own in stream.items()}
    assert codes(figures(monitor_at(70, sampled, confirmed), "now")) == warned


ADJUSTED = {"adjust_for_delay": True}
ALL = {"class": "legit", "after": "45d"}


@pytest.mark.parametrize(
    ("window", "outcomes", "rule", "reason"),
    [
        ({"last": 9} | ADJUSTED, {}, {}, "needs a `duration`"),
        ({"lifetime": True} | ADJUSTED, {}, {}, "needs a `duration`"),
        (WINDOWS["now"] | {"by": "outcome_time"}, {}, {}, "by prediction time"),
        (WINDOWS["now"] | {"offset": "45d"}, {}, {}, "already waits"),
        (WINDOWS["now"], {"settled_after": "91d"}, {}, "lengthen the horizon"),
        (WINDOWS["now"], {"assume": ALL, "settled_after": "9d"}, {}, "at least `assume.after`"),
        (WINDOWS["now"], {}, {"falls_below": 0.8}, "`below`, with `confidence"),
        (WINDOWS["raw"], {"assume": ALL, "sampled_by": "prediction"}, {}, "leaves no sample"),
        (WINDOWS["raw"], {"assume": ALL | {"when_predicted": ["legti"]}}, {}, "not one of the"),
        (
            WINDOWS["raw"],
            {"assume": ALL | {"when_predicted": MODEL["classes"]}, "sampled_by": "prediction"},
            {},
            "none is sampled",
        ),
    ],
)
def test_what_has_no_sound_meaning_is_refused(window, outcomes, rule, reason):
    rules = [{"name": "A", "metric": "recall", "window": "w", **rule}] if rule else []
    model = MODEL | {"windows": {"w": window}, "outcomes": OUTCOMES | outcomes}
    with pytest.raises(ConfigError, match=reason):
        validate(config({"alerts": rules}, **model))
