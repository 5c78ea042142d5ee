"""A row is accepted only if history or a window will hold it."""

import pytest

from monitor import Monitor
from monitor.core.errors import InputError

NOW, DAY = 1_800_000_000.0, 86400
HOUR = {"hour": {"duration": "1h"}}


def monitor_of(windows=HOUR, **model):
    return Monitor({"models": {"m": {"windows": windows, **model}}}, clock=lambda: NOW)


def pair(days_ago):
    return {"prediction": 1, "actual": 1, "timestamp": NOW - days_ago * DAY}


@pytest.mark.parametrize("backfill", [False, True])
def test_every_accepted_row_is_in_history_and_the_rest_are_rejected(backfill):
    monitor = monitor_of()
    rows = [pair(hours / 24) for hours in range(398 * 24, 402 * 24)]
    receipt = monitor.observe_many(rows, backfill=backfill)
    assert receipt.accepted == monitor.report(start=0).to_dict()["pairs"] > 48
    assert receipt.rejected > 24
    assert "would count nowhere" in receipt.errors[0]["reason"]
    assert "history.keep" in receipt.errors[0]["reason"]


def test_without_history_every_accepted_row_is_in_a_window():
    monitor = monitor_of(history=False)
    receipt = monitor.observe_many([pair(seconds / DAY) for seconds in range(3500, 3800)])
    assert receipt.accepted == monitor.report().to_dict()["pairs"] >= 100
    assert "history: false" in receipt.errors[0]["reason"]


@pytest.mark.parametrize("window", [{"lifetime": True}, {"last": 5}, {"duration": "600d"}])
def test_a_window_that_holds_an_old_row_lets_it_in(window):
    monitor = monitor_of({"w": window})
    assert monitor.observe_many([pair(500)]).accepted == 1 == monitor.report().to_dict()["pairs"]


def test_a_last_window_does_not_excuse_a_backfill_that_history_would_drop():
    assert monitor_of({"w": {"last": 5}}).observe_many([pair(500)], backfill=True).rejected == 1


def test_an_old_prediction_may_wait_for_a_window_by_outcome_time():
    monitor = monitor_of({"w": {"duration": "1h", "by": "outcome_time"}})
    monitor.observe(id=1, prediction=1, timestamp=NOW - 500 * DAY)
    monitor.observe(id=1, actual=1)
    assert monitor.report().to_dict()["pairs"] == 1
    assert monitor.observe_many([pair(500)]).rejected == 1


def test_an_outcome_with_an_old_timestamp_still_reaches_a_recent_prediction():
    monitor = monitor_of()
    monitor.observe(id=1, prediction=1)
    monitor.observe(id=1, actual=1, timestamp=NOW - 500 * DAY)
    assert monitor.report().to_dict()["pairs"] == 1


def test_observe_raises_even_after_records_of_the_same_shape():
    monitor = monitor_of()
    monitor.observe(**pair(1))
    with pytest.raises(InputError, match="would count nowhere"):
        monitor.observe(**pair(500))
