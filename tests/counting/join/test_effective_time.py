"""When each change takes effect, and what stands after outcomes that arrive in any order."""

import random
from collections import Counter
from itertools import permutations

import pytest

from monitor.config.load import validate
from monitor.counting.counts.changes import Changes
from monitor.engine.engine import Engine
from monitor.events.table import Records
from monitor.formats import files
from monitor.runners.files.reading import count, ids
from monitor.runners.files.reading.observers import Observer
from monitor.runners.files.reading.options import ReportOptions
from tests.support import monitors

START, NOW = 1_700_000_000, 1_700_001_000
PREDICTION = {"id": "x", "prediction": "a", "timestamp": START}


def outcome(actual, delay, **values):
    return {"id": "x", "actual": actual, "timestamp": START + delay, **values}


def joined(events, retract=False, **model):
    """The changes to pairs that some events make, each sent alone."""
    config = validate(monitors.config(classes=["a", "b"], **model))
    engine = Engine(config, NOW)
    parts = [
        engine.count("m", engine.pipeline.read(Records([event]), NOW).parts[0].batch, NOW)
        for event in events
    ]
    if retract:
        parts.append(engine.models["m"].joiner.retract(["x"], engine.clock, False)[0].changes)
    return Changes.together(parts).pairs


def timeline(changes):
    """The net change to each actual class at each age of the prediction."""
    net = Counter()
    ages = changes.effective_time - changes.time
    for age, actual, sign in zip(ages, changes.actual, changes.sign, strict=True):
        net[int(age), "ab"[actual - 2]] += int(sign)
    return {key: change for key, change in net.items() if change}


def test_a_correction_takes_effect_at_its_own_time_and_keeps_the_first_outcome_time():
    changes = joined([PREDICTION, outcome("a", 5), outcome("b", 70), outcome("b", 90)])
    assert timeline(changes) == {(5, "a"): 1, (70, "a"): -1, (70, "b"): 1}
    assert set(changes.outcome_time) == {START + 5}


def test_held_outcomes_take_effect_when_the_one_that_stands_was_first_given():
    events = [outcome("a", 5), outcome("b", 70), outcome("b", 90), PREDICTION]
    assert timeline(joined(events)) == {(70, "b"): 1}


@pytest.mark.parametrize(
    ("delay", "expected"),
    [(70, {(30, "a"): 1, (70, "a"): -1, (70, "b"): 1}), (10, {(10, "b"): 1})],
)
def test_a_real_outcome_ends_an_assumption_but_not_before_it_began(delay, expected):
    assume = {"assume": {"class": "a", "after": "30s"}}
    assert timeline(joined([PREDICTION, outcome("b", delay)], outcomes=assume)) == expected


def test_a_retraction_cancels_the_outcome_that_stands():
    assert timeline(joined([outcome("a", 5), outcome("b", 70), PREDICTION], retract=True)) == {}
    assert timeline(joined([PREDICTION, outcome("a", 5)], retract=True)) == {}


@pytest.mark.parametrize("seed", range(8))
def test_weight_and_amount_are_the_latest_given_in_every_order(seed):
    chance, stands = random.Random(seed), {"w": 3, "usd": 7}
    events = [PREDICTION | stands]
    for delay in (1, 2, 3):
        values = {name: chance.choice([10, 20]) for name in stands if chance.random() < 0.6}
        events.append(outcome(chance.choice("ab"), delay, **values))
        stands = stands | values
    for order in permutations(events):
        changes = joined(order, weight="w", amount="usd")
        assert "ab"[changes.actual[-1] - 2] == events[-1]["actual"]
        assert changes.sign.sum() == 1
        assert changes.sign @ changes.optional["weight"] == stands["w"]
        assert changes.sign @ changes.optional["amount"] == stands["usd"]


class Recorder(Observer):
    def start(self, now):
        self.parts = []

    def apply(self, model, changes):
        self.parts.append(changes)
        return changes


@pytest.mark.parametrize("simple_pairs", [True, False])
def test_in_files_a_pair_has_its_outcomes_time_or_no_delay(simple_pairs, tmp_path, monkeypatch):
    def finish(self, real=ids.FileIds.finish):
        assert self.simple_pairs
        real(self)
        self.simple_pairs = simple_pairs

    monkeypatch.setattr(ids.FileIds, "finish", finish)
    rows = [f"{n},{START + n},a," for n in range(3)] + [f"0,{START + 40},,a", "1,,,b"]
    (path := tmp_path / "rows.csv").write_text("\n".join(["id,timestamp,prediction,actual", *rows]))
    options = ReportOptions(outcomes={"settled_after": "1d"})
    count.count(lambda _: files.read([path], options.base), options, NOW, [recorder := Recorder()])
    changes = Changes.together(recorder.parts).pairs
    assert timeline(changes) == {(40, "a"): 1, (0, "b"): 1}
    assert sorted(changes.outcome_time) == [START + 40, NOW]
