"""Explanations, series and usual ranges hold when outcomes are slow, or only a sample."""

import json

import numpy as np
import pytest

from monitor import Monitor
from monitor.events.values import instant
from monitor.queries.ranges import Range
from monitor.queries.series import series
from tests.support.alerting import START, with_rules
from tests.support.basics import run

DAY, DAYS = 86400, 70
ONSET = START - 16 * DAY
MODEL = {"windows": {"recent": {"duration": "14d"}}, "segments": ["country"]}
RULE = {"metric": "recall", "window": "recent", "below": 0.8}
SAMPLED = {"outcomes": {"sampled_by": "prediction"}}


def events(size, fallen=0.85, slow=None, reviewed=1.0):
    """Recall is 0.85, but `fallen` in BR from the onset. Half the cases are positive.

    The outcomes of the predicted class `slow` take about 10 days, and the others about 3 hours.
    Only the share `reviewed` of the passes ever gets one.
    """
    random = np.random.default_rng(0)
    times = np.sort(START - random.uniform(0, DAYS * DAY, size))
    country, actual = random.choice(["US", "DE", "BR"], size), random.integers(2, size=size)
    recall = np.where((country == "BR") & (times >= ONSET), fallen, 0.85)
    flagged = (random.random(size) < np.where(actual, recall, 0.1)).astype(int)
    delays = random.gamma(4, np.where(flagged == slow, 10 * DAY, DAY / 8) / 4)
    arrivals = times + delays * (slow is not None)
    known = (arrivals < START) & (random.random(size) < np.where(flagged, 1, reviewed))
    columns = (each.tolist() for each in (times, country, flagged, actual, arrivals, known))
    for n, (time, name, prediction, truth, arrival, came) in enumerate(zip(*columns, strict=True)):
        yield {"id": f"case-{n}", "timestamp": time, "country": name, "prediction": prediction}
        if came:
            yield {"id": f"case-{n}", "timestamp": arrival, "actual": truth}


def monitored(rows, **model):
    monitor = Monitor(with_rules(RULE, **MODEL | model), clock=lambda: START)
    monitor.observe_many(sorted(rows, key=lambda row: row["timestamp"]))
    return monitor


def daily(monitor, metric="recall"):
    return series(Range(monitor._snapshot().model(), ""), metric, None, DAY)


def assert_the_fall_is_found(answer, fallen, within):
    named = answer["slices"][0]
    assert (answer["finding"], named["value"], answer["recovered"]) == ("slice", "BR", None)
    assert instant(answer["onset"]) == pytest.approx(ONSET, abs=3 * DAY)
    assert (named["before"], named["after"]) == pytest.approx((0.85, fallen), abs=within)


@pytest.fixture(scope="module", params=[0, 1], ids=["slow misses", "slow hits"])
def steady(request):
    return monitored(events(30_000, slow=request.param))


@pytest.mark.parametrize("since", [None, "10d"])
@pytest.mark.long(quick=1)
def test_outcomes_still_to_come_are_no_change(steady, since):
    answer = steady.explain(since=since)
    assert (answer["finding"], answer["earlier"]) == ("none", [])
    assert (answer["before"], answer["after"]) == pytest.approx((0.85, 0.85), abs=0.035)


def test_a_series_neither_rises_nor_falls_towards_the_present(steady):
    answer = daily(steady)
    shown = [point for point in answer["points"][-14:] if point["value"] is not None]
    assert len(shown) >= 8
    assert sum(not low < 0.85 < high for low, high in (p["interval"] for p in shown)) <= 1
    assert np.median([point["value"] for point in shown]) == pytest.approx(0.85, abs=0.03)
    low, high = answer["usual"]
    assert 0.75 < low < 0.85 < high < 0.95


def test_a_report_on_the_latest_days_is_corrected(steady):
    recall = steady.report(start="10d").to_dict()["per_class"]["1"]
    assert recall["recall"] == pytest.approx(0.85, abs=0.035)
    assert recall["recall_usual"][0] < 0.85 < recall["recall_usual"][1]


def test_a_fall_under_slow_misses_is_found_and_its_alert_is_explained():
    monitor = monitored(events(30_000, fallen=0.45, slow=0))
    assert_the_fall_is_found(monitor.explain(), 0.45, within=0.06)
    alert = monitor.alerts()[0]
    assert alert["state"] == "firing"
    assert alert["explanation"].startswith("Recall of 1 fell from 0.8")
    assert "country=BR" in alert["explanation"]


@pytest.mark.parametrize(("slow", "fallen"), [(0, 0.45), (1, 0.85)])
def test_files_are_corrected_alike(tmp_path, slow, fallen):
    file = tmp_path / "events.jsonl"
    file.write_text("\n".join(map(json.dumps, events(30_000, fallen, slow))))
    answer = json.loads(run("explain", file, "--segment", "country", "--format", "json").stdout)
    if fallen < 0.85:
        assert_the_fall_is_found(answer, fallen, within=0.06)
    else:
        assert answer["finding"] == "none"


def test_a_fall_is_found_with_one_pass_in_a_hundred_reviewed():
    monitor = monitored(events(150_000, fallen=0.2, reviewed=0.01), **SAMPLED)
    assert_the_fall_is_found(monitor.explain(), 0.2, within=0.1)


def test_a_change_in_the_review_rate_is_no_change_in_recall():
    rows = [row for row in events(30_000, reviewed=0.05) if row["timestamp"] < ONSET]
    rows += [row for row in events(30_000, reviewed=0.5) if row["timestamp"] >= ONSET]
    answer = monitored(rows, **SAMPLED).explain(since=ONSET)
    assert answer["finding"] == "none"
    assert (answer["before"], answer["after"]) == pytest.approx((0.85, 0.85), abs=0.05)


def test_reviews_that_have_lately_become_a_sample_withhold_only_the_time_since():
    recent = START - 7 * DAY
    rows = [row for row in events(30_000) if row["timestamp"] < recent]
    rows += [row for row in events(30_000, reviewed=0.1) if row["timestamp"] >= recent]
    monitor = monitored(rows)
    answer = daily(monitor)
    assert all(point["value"] is None for point in answer["points"][-7:])
    assert all(point["value"] is not None for point in answer["points"][:-9])
    assert answer["usual"][1] < 0.95
    assert "uneven_coverage" in [warning["code"] for warning in answer["warnings"]]
    assert monitor.explain()["finding"] == "withheld"


@pytest.mark.long
def test_a_country_whose_misses_come_later_or_sooner_reads_neither_better_nor_worse():
    random, size = np.random.default_rng(1), 90_000
    times, country = START - random.uniform(0, 120 * DAY, size), random.integers(3, size=size)
    hit, names = random.random(size) < 0.7, np.array(["US", "DE", "BR"])
    arrivals = times + DAY * random.gamma(3, np.where(hit, 0.05, np.array([3, 1.5, 6])[country]))
    ids, came = np.arange(size), arrivals < START
    assume = {"assume": {"class": 0, "after": "60d", "when_predicted": [0]}}
    monitor = monitored([], outcomes=assume)
    monitor.observe_many(
        {"id": ids[came], "actual": 1 + 0 * ids[came], "timestamp": arrivals[came]}
    )
    passed = {"id": ids + size, "prediction": 0 * ids}  # which were right, and are never heard of
    for rows in ({"id": ids, "prediction": 1 * hit}, passed):
        monitor.observe_many(rows | {"timestamp": times, "country": names[country]})
    for name in names:
        own = monitor.report(segment="country", value=name).to_dict()["per_class"]["1"]
        low, high = own["recall_interval"]  # one curve for all reads 0.59 in DE, and 0.86 in BR
        assert own["recall"] == pytest.approx(0.7, abs=0.06) and low < 0.7 < high
    assert monitor.explain()["finding"] == "none"
