"""With nothing configured, a figure is right, or withheld with a range that holds the truth."""

import numpy as np
import pytest

from monitor.config.load import validate
from tests.support.basics import Clock
from tests.support.monitors import config, figures, monitor_of, scrape

DAY, HOUR = 86400, 3600
SAMPLED = {"sampled_by": "prediction"}


def rule(limit, window="total", **more):
    return {"alerts": [{"name": "A", "metric": "recall", "window": window, "below": limit, **more}]}


def states(monitor):
    return {alert["name"]: alert["state"] for alert in monitor.alerts()}


def review_one_pass_in_a_hundred(monitor):
    actual = [1] * 101 + [0] * 99 + [None] * 9900
    monitor.observe_many({"prediction": [1] * 100 + [0] * 10_000, "actual": actual})
    return monitor


def test_uneven_review_withholds_recall_and_pages_about_the_blind_rule():
    monitor = review_one_pass_in_a_hundred(monitor_of(clock := Clock(), rule(0.7)))
    own = figures(monitor)["per_class"]["1"]
    low, high = own["recall_interval"]
    assert (own["recall"], own["precision"]) == (None, 1) and low < 0.5 and high > 0.99
    assert "sampled_by" in monitor.alerts()[0]["reason"]
    assert 'evalmon_recall_ratio{class="1"' not in scrape(monitor)
    assert states(monitor) == {"A": "no_data", "FigureWithheld": "pending"}
    clock.now += HOUR
    assert states(monitor) == {"A": "no_data", "FigureWithheld": "firing"}
    monitor._engine.configure(validate(config(rule(0.7), outcomes=SAMPLED)))
    assert states(monitor) == {"A": "firing", "FigureWithheld": "ok"}


@pytest.mark.parametrize(("limit", "state"), [(0.1, "ok"), (0.9999, "firing")])
def test_a_limit_outside_the_range_is_judged(limit, state):
    assert states(review_one_pass_in_a_hundred(monitor_of(top=rule(limit)))) == {"A": state}


def test_built_in_alerts_can_be_turned_off():
    monitor = review_one_pass_in_a_hundred(monitor_of(top=rule(0.7), built_in_alerts=False))
    assert states(monitor) == {"A": "no_data"}


@pytest.mark.parametrize(("misses", "state"), [(1, "no_data"), (5, "firing")])
def test_few_cases_fire_only_if_their_whole_interval_is_past_the_limit(misses, state):
    monitor = monitor_of(top=rule(0.7))
    monitor.observe_many({"prediction": [0] * misses, "actual": [1] * misses})
    assert states(monitor) == {"A": state}


def test_outcomes_for_errors_only():
    predicted = np.arange(10_000) % 2
    rows = {
        "prediction": predicted,
        "actual": np.where(np.arange(10_000) < 300, 1 - predicted, np.nan),
    }
    (plain := monitor_of()).observe_many(rows)
    low, high = figures(plain)["accuracy_interval"]
    assert figures(plain)["accuracy"] is None and low == 0 and high > 0.97
    (told := monitor_of(outcomes={"assume": {"class": "prediction", "after": 0}})).observe_many(
        rows
    )
    assert figures(told)["accuracy"] == pytest.approx(0.97)


@pytest.mark.parametrize("seed", range(5))
def test_a_third_missing_at_random_withholds_nothing(seed):
    random = np.random.default_rng(seed)
    score = random.beta(1, 3, 20_000)
    actual = np.where(random.random(20_000) < 1 / 3, np.nan, random.random(20_000) < score)
    (monitor := monitor_of()).observe_many({"score": score, "actual": actual})
    assert figures(monitor)["warnings"] == []


def chargebacks(clock, last_day=200, **outcomes):
    """200 days of recall 0.5. Flags are confirmed in a day, and misses after 45 to 90 days."""
    outcomes["assume"] = {"class": 0, "after": "45d"}
    windows = {"old": {"duration": "30d", "offset": "95d"}, "recent": {"duration": "60d"}}
    monitor = monitor_of(clock, rule(0.7, "old"), windows=windows, outcomes=outcomes)
    ids, start = np.arange(20_000), clock.now
    made, kind = ids / 100, ids % 20
    known = made + np.select([kind == 0, kind == 1], [1, 45 + 45 * (ids * 0.618 % 1)], np.inf)
    known[(kind == 1) & (known > last_day)] = np.inf
    for day in range(5, 201, 5):
        clock.now = start + day * DAY
        for field, own, days in (
            ("prediction", 1 * (kind == 0), made),
            ("actual", 0 * ids + 1, known),
        ):
            if len(rows := ids[(days >= day - 5) & (days < day)]):
                monitor.observe_many(
                    {"id": rows, field: own[rows], "timestamp": start + days[rows] * DAY}
                )
    return monitor


def test_chargebacks_that_take_months_count():
    monitor = chargebacks(Clock())
    assert figures(monitor, "old")["per_class"]["1"]["recall"] == pytest.approx(0.5, abs=0.01)
    low, high = figures(monitor, "recent")["per_class"]["1"]["recall_interval"]
    assert low < 0.5 < high and states(monitor) == {"A": "firing"}


def test_a_feed_of_chargebacks_that_stops_does_not_read_as_success():
    report = figures(chargebacks(Clock(), last_day=150), "old")
    low, high = report["per_class"]["1"]["recall_interval"]
    assert report["per_class"]["1"]["recall"] is None and low < 0.52 < high


def test_chargebacks_past_the_horizon_are_not_ignored():
    monitor = chargebacks(Clock(), horizon="45d")
    assert figures(monitor, "old")["per_class"]["1"]["recall"] is None
    assert states(monitor)["OutcomesUnmatched"] == "firing"


def test_blocked_cases_that_never_get_an_outcome_are_not_simply_assumed_wrong():
    monitor = monitor_of(outcomes={"assume": {"class": 0, "after": 0}})
    monitor.observe_many({"prediction": [1] * 80 + [0] * 920, "actual": [None] * 980 + [1] * 20})
    own = figures(monitor)["per_class"]["1"]
    assert own["recall"] is own["precision"] is None and own["recall_interval"][1] > 0.8
    assert "when_predicted" in figures(monitor)["warnings"][0]["message"]


def reviewed(chance, seed=0, size=100_000, **model):
    """A monitor with `sampled_by`, and the true recall. `chance` is that of a pass's review."""
    random, clock = np.random.default_rng(seed), Clock()
    age, country = random.uniform(0, 20, size), random.choice(["DE", "US"], size)
    score = random.beta(0.5, 3, size)
    actual = random.random(size) < score * np.where(country == "DE", 1, 0.4) * np.where(
        age < 10, 1, 0.5
    )
    rate = np.where(score >= 0.5, 1, chance(score, country, age))
    windows = {"total": {"lifetime": True}, "time": {"duration": "30d"}, "last": {"last": size}}
    monitor = monitor_of(clock, outcomes=SAMPLED, segments=["country"], windows=windows, **model)
    seen = np.where(random.random(size) < rate, actual, np.nan)
    rows = {"score": score, "actual": seen, "country": country, "timestamp": clock.now - age * DAY}
    monitor.observe_many(rows | {"w": 1 / rate.clip(min=0.001)})
    return monitor, np.mean(score[actual] >= 0.5)


CHANCES = {
    "by score": lambda score, country, age: np.where(score > 0.3, 0.3, 0.02),
    "smoothly by score": lambda score, country, age: 0.02 + score,
    "by segment": lambda score, country, age: np.where(country == "DE", 0.3, 0.03),
    "by time": lambda score, country, age: np.where(age < 10, 0.3, 0.03),
}


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("name", CHANCES)
@pytest.mark.long(quick=3)
def test_sampled_by_is_right_whatever_the_review_rate_depends_on(name, weight):
    monitor, truth = reviewed(CHANCES[name], weight=weight)
    for window in ("total", "time", "last"):
        own = figures(monitor, window)["per_class"]["1"]
        low, high = own["recall_interval"]
        assert (
            own["recall"] == pytest.approx(truth, abs=0.03) and low - 0.005 < truth < high + 0.005
        )


def test_traffic_that_is_never_reviewed_withholds_what_depends_on_it():
    monitor, truth = reviewed(lambda score, country, age: 0.3 * (score > 0.2))
    report = figures(monitor, "total")
    own = report["per_class"]["1"]
    low, high = own["recall_interval"]
    assert own["recall"] is None and low < truth < high and own["precision"] is not None
    assert "has had no review" in report["warnings"][0]["message"]


def test_reviews_drawn_by_one_version_are_no_handicap_to_another():
    random, clock, size = np.random.default_rng(1), Clock(), 60_000
    actual, luck = random.random(size) < 0.2, random.random((2, size))
    flags = {
        "old": luck[0] < np.where(actual, 0.7, 0.05),
        "new": luck[1] < np.where(actual, 0.82, 0.05),
    }
    monitor, ids = monitor_of(clock, outcomes=SAMPLED), np.arange(size)
    times = clock.now - 20 * DAY * (1 - ids / size)
    for version, own in flags.items():
        monitor.observe_many(
            {"id": ids, "prediction": 1 * own, "version": [version] * size, "timestamp": times}
        )
    seen = flags["old"] | (random.random(size) < 0.05)
    monitor.observe_many({"id": ids[seen], "actual": 1 * actual[seen], "timestamp": times[seen]})
    low, high = figures(monitor, version="new")["per_class"]["1"]["recall_interval"]
    assert 0.78 < low < 0.82 < high < 0.86
    assert monitor.compare(baseline="old", candidate="new", metric="recall")["verdict"] == "better"
