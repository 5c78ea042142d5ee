"""Old events fill windows and teach detectors by their own timestamps, and page nobody."""

import numpy as np
import pytest

from monitor.alerts.detectors.backfill import QUIET
from monitor.events.table import Columns, Records
from tests.support.alerting import START, Rig, pairs, with_rules
from tests.support.sampled_trials import SAMPLED, reviewed

BASELINE = {"metric": "recall", "falls_below": "baseline"}
LOW = {"metric": "recall", "window": "total", "below": 0.7}
WINDOWS = {"total": {"lifetime": True}, "settled": {"duration": "1h", "offset": "1m"}}
OLD = START - 30 * 86400


def backfill(rig, table, batch=1500):
    for start in range(0, len(table), batch):
        piece = table.take(np.arange(start, min(start + batch, len(table))))
        errors = rig.engine.apply(piece, rig.now, backfill=True)
        rig.wait(0.1)
    return errors.receipt()


def clustered(rows=6000):
    """A recall of 0.9, with misses in runs of five."""
    missed = (np.random.default_rng(0).random(rows // 5) < 0.1).repeat(5)
    return {"timestamp": OLD + np.arange(rows) * 7, "prediction": ~missed * 1, "actual": [1] * rows}


@pytest.mark.parametrize("rule", [BASELINE, BASELINE | {"window": "settled"}])
def test_shuffled_old_events_teach_what_they_would_have_taught_live(rule, tmp_path):
    data, events = with_rules(rule, windows=WINDOWS), Columns(clustered())
    r = Rig(data, tmp_path)
    backfill(r, events.take(np.random.default_rng(1).permutation(len(events))))
    r.restart()
    assert r.wait(QUIET) == "ok"
    live = Rig(data)
    live.now, live.engine = OLD, type(live.engine)(live.engine.config, OLD)
    for rows in np.split(np.arange(len(events)), 750 if rule.get("window") else 1):
        live.engine.apply(events.take(rows), OLD + rows[-1] * 7)
    live.wait(86400)
    assert r.alert.floor == pytest.approx(live.alert.floor, abs=1e-9)
    assert r.alert.design_effect == pytest.approx(live.alert.design_effect)
    assert r.alert.design_effect > 2


def test_a_fall_in_the_past_pages_nobody_and_the_same_fall_live_does():
    rules = BASELINE, LOW | {"name": "Low"}, {"name": "Rejected", "rejected_above": 0}
    r = Rig(with_rules(*rules))
    good = [row | {"timestamp": OLD + n} for n, row in enumerate(pairs(9, 1) * 300)]
    bad = pairs(0, 2000, timestamp=OLD + 9000)
    assert backfill(r, Records([*good, *bad, *pairs(1)])).errors == [
        {"row": 501, "reason": "a backfilled row needs a timestamp"}
    ]
    r.wait(3600)
    assert (r.changes, set(r.states("name").values())) == ([], {"no_data"})
    assert r.engine.snapshot(r.now).model().report()["pairs"] == 5000
    r.send(pairs(0, 100))
    assert r.states("name") == {"A": "firing", "Low": "firing", "Rejected": "ok"}


def test_live_alerts_and_the_last_pairs_are_left_as_they_are():
    falling, last = BASELINE | {"falls_below": 0.8}, {"w": {"last": 50}}
    r = Rig(with_rules(falling, LOW | {"name": "Low", "window": "w"}, windows=last))
    r.send(pairs(0, 100))
    backfill(r, Records(pairs(3000, timestamp=OLD)))
    r.wait(QUIET)
    assert r.changes == ["firing", "firing"]


def test_old_classes_are_not_new_and_old_events_end_no_silence():
    rules = {"new_class_after": 0}, {"name": "Quiet", "no_predictions_for": "1m"}
    r = Rig(with_rules(*rules, classes=None))
    r.send(pairs(1)), r.wait(60)
    backfill(r, Records([{"prediction": "old", "timestamp": OLD}]))
    assert r.states("name") == {"A": "ok", "Quiet": "firing"}


def test_a_sample_of_outcomes_sent_much_later_teaches_the_true_baseline():
    r, rows = Rig(with_rules(BASELINE, **SAMPLED)), 40_000
    made = reviewed(np.random.default_rng(0), np.full(rows, 0.7), 0.3)
    ids, seen = np.arange(rows), ~np.isnan(made["actual"])
    predictions = {"id": ids, "timestamp": OLD + ids, "prediction": made["prediction"]}
    backfill(r, Columns(predictions), rows)
    r.wait(600)
    backfill(r, Columns({"id": ids[seen], "actual": made["actual"][seen]}), rows)
    r.wait(QUIET)
    assert r.alert.floor == pytest.approx(0.7, abs=0.03)


def test_a_past_with_more_versions_than_the_limit_is_taken_whole():
    r = Rig(with_rules(LOW, top={"limits": {"versions": 2}}))
    events = [pairs(1, version=number, timestamp=OLD + number)[0] for number in range(5)]
    backfill(r, Records(events), batch=1)
    assert r.engine.snapshot(r.now).model().live_versions == ["3", "4"]
