"""History against a brute-force model: any range, across tiers, corrections and restarts."""

import random
from collections import Counter
from datetime import datetime

import pytest
from sklearn.metrics import roc_auc_score

from monitor import InputError, Monitor
from monitor.core.storage import keys
from monitor.core.storage.store import under
from monitor.counting.aggregators import history
from monitor.queries import reports
from monitor.queries.ranges import Range
from tests.support.alerting import START, Rig, pairs
from tests.support.fleet import Fleet
from tests.support.monitors import config

DAY = 86400
SETTINGS = {"classes": [0, 1], "segments": ["s"], "outcomes": {"horizon": "1000d"}}


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


class Truth:
    """Every prediction, with the outcome that stands."""

    def __init__(self, seed):
        self.chance, self.rows = random.Random(seed), []

    def step(self, now):
        chance, sent = self.chance, []
        for _ in range(30):
            age = chance.choice([100, 7200, 3 * DAY, 50 * DAY]) * chance.random()
            row = {"id": len(self.rows), "timestamp": round(now - age), "w": chance.randint(1, 3)}
            row |= {"score": chance.randrange(1, 20) / 20, "s": f"v{chance.randrange(12)}"}
            sent.append(dict(row))
            self.rows.append(row)
        for row in chance.sample(self.rows, 30):
            row["actual"] = chance.randrange(2)
            sent.append({"id": row["id"], "actual": row["actual"]})
        return sent

    def within(self, report, value=None):
        start, end = seconds(report["start"]), seconds(report["end"])
        rows = [row for row in self.rows if start <= row["timestamp"] < end]
        return [row for row in rows if "actual" in row and value in (None, row["s"])]

    def matrix(self, report, value=None, weight=None):
        found = Counter()
        for row in self.within(report, value):
            found[row["actual"], row["score"] >= 0.5] += row.get(weight, 1)
        return [[found[actual, predicted] for predicted in (0, 1)] for actual in (0, 1)]


def report_on(rig, start=None, end=None, value=None):
    span = Range(rig.engine.snapshot(rig.now).model("m"), "", start, end)
    return reports.range_report(span, value and "s", value)


@pytest.mark.parametrize(("seed", "durable"), [(0, True), (1, False)])
def test_any_range_agrees_with_a_brute_force_model(seed, durable, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_MAX_JOURNAL_CELLS", 100)
    monkeypatch.setattr(history, "_MAX_JOURNAL_PARTS", 2)
    rig = Rig(
        config(**SETTINGS, weight="w", history={"keep": "60d"}), tmp_path if durable else None
    )
    truth, chance = Truth(seed), random.Random(seed)
    for step in range(24):
        rig.wait(chance.choice([30, 5000, DAY, 12 * DAY]))
        rig.apply(truth.step(rig.now))
        if durable and step % 5 == 0:
            rig.restart()
        ages = [chance.choice([4000, 3 * DAY, 70 * DAY]) * chance.random() for _ in "ab"]
        start, end = rig.now - max(ages), chance.choice([None, rig.now - min(ages)])
        value = chance.choice([None, chance.choice(truth.rows)["s"]])
        report = report_on(rig, start, end, value)
        assert report["matrix"] == truth.matrix(report, value)
        assert report["adjusted_matrix"] == truth.matrix(report, value, "w")
        assert seconds(report["start"]) <= max(start, rig.now - 60 * DAY)
        assert seconds(report["end"]) >= (end or rig.now)
    report = report_on(rig, (rig.now // DAY - 40) * DAY)
    actual, scores, weights = zip(
        *((r["actual"], r["score"], r["w"]) for r in truth.within(report)), strict=True
    )
    assert report["roc_auc"] == pytest.approx(roc_auc_score(actual, scores, sample_weight=weights))


def test_a_snapshot_counts_nothing_twice_after_the_journal_is_filed(tmp_path):
    rig = Rig(config(), tmp_path)
    rig.apply(pairs(hits=1))
    rig.apply(pairs(hits=2))
    before = rig.engine.snapshot(rig.now).model("m")
    rig.wait(DAY)
    assert reports.range_report(Range(before, ""))["pairs"] == 3


def test_the_store_levels_off_and_retired_versions_leave_it(tmp_path):
    rig, sizes = Rig(config(history={"keep": "5d"}, retire_after="1d"), tmp_path), []
    for day in range(40):
        rig.apply(pairs(hits=1, version=f"v{min(day // 2, 5)}"))
        rig.wait(DAY)
        sizes.append(len(under(rig.state.database, keys.aggregator("m", "history"))))
    assert sizes[-1] == sizes[-10] < max(sizes)


@pytest.mark.parametrize("duration", ["1h", "1d", "7d", "30d"])
def test_a_new_window_is_filled_and_stays_exact(duration, tmp_path):
    rig, truth = Rig(config(**SETTINGS), tmp_path), Truth(2)
    for _ in range(4):
        rig.wait(4000)
        rig.apply(truth.step(rig.now))
    rig.reload(config(**SETTINGS, windows={"new": {"duration": duration}}))
    for pause in (0, 700, 2000, DAY // 2, 3 * DAY, 20 * DAY):
        rig.restart(pause)
        rig.apply(truth.step(rig.now - 1))
        model = rig.engine.snapshot(rig.now).model("m")
        report = model.report("new")
        assert report["matrix"] == truth.matrix(report) and not report["warming"]
        assert (model.versions[""].window("new").counts.values > 0).all()


@pytest.mark.parametrize("window", [{"duration": "10m"}, {"duration": "1d", "by": "outcome_time"}])
def test_a_window_that_history_cannot_fill_is_warming(window):
    rig = Rig(config())
    rig.apply(pairs(hits=3))
    rig.reload(config(windows={"new": window}))
    report = rig.engine.snapshot(rig.now).model("m").report("new")
    assert (report["pairs"], report["warming"]) == (0, True)


def test_history_that_was_turned_on_later_says_where_it_begins():
    rig = Rig(config(history=False))
    rig.apply([{"id": "early", "prediction": 1}])
    with pytest.raises(InputError, match="keeps no history"):
        report_on(rig, "1d")
    rig.wait(7200)
    rig.reload(config())
    rig.apply([{"id": "early", "actual": 1}, *pairs(misses=1)])
    report = report_on(rig, "1d")
    assert report["pairs"] == 1 and seconds(report["history_start"]) == START + 7200
    assert "before_history" in [warning["code"] for warning in report["warnings"]]


def test_history_and_examples_come_through_workers():
    from monitor.config.load import validate
    from monitor.queries.examples import examples

    fleet, truth = Fleet(validate(config(**SETTINGS, examples=500))), Truth(3)
    for _ in range(4):
        fleet.send(*truth.step(fleet.now))
        fleet.wait(50)
    report = reports.range_report(Range(fleet.model(), ""))
    assert report["matrix"] == truth.matrix(report)
    missed = {str(r["id"]): r["score"] for r in truth.rows if r.get("actual") and r["score"] < 0.5}
    assert {e["id"]: e["score"] for e in examples(fleet.model(), "1", "0")} == missed


def test_examples_are_the_newest_wrong_pairs_as_they_stand():
    monitor = Monitor(config(examples=2, segments=["s"]), clock=lambda: START)
    for number in range(4):
        monitor.observe(
            id=number, score=0.1234 + number / 100, s="<b>", timestamp=START - 9 + number, actual=1
        )
    monitor.observe(id=0, score=0.9, version="b", actual=1)
    assert [pair["id"] for pair in monitor.examples(actual=1, predicted=0)] == ["3", "2"]
    monitor.observe(id=3, actual=0)
    (only,) = monitor.examples()
    assert (only["id"], only["segments"], only["score"]) == ("2", {"s": "<b>"}, 0.1234 + 0.02)
    assert monitor.report(version="b").to_dict()["activity"]["corrections"] == 1
