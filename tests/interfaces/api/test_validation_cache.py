"""`observe` takes a shortcut for familiar records. It must equal checking each one in full."""

import random

import pytest

from monitor import InputError, Monitor
from monitor.interfaces.api.validation_cache import ValidationCache
from tests.support.basics import Clock

WINDOWS = {"total": {"lifetime": True}, "recent": {"last": 20}, "minute": {"duration": "1m"}}
ODD_VALUES = [None, "", " ", True, 0, 1, 1.0, 0.5, -2, 1e300, float("nan"), "0.7", "1", "new", "NA"]
ODD_VALUES += ["x" * 300, "\ud800", [1], {}, 20240101.0, 4e9]
BITS, LETTERS, SCORES = [0, 1], ["a", "b", "c"], [0.1, 0.6, 0.9]
PAIR = {"prediction": BITS, "actual": BITS}
JOINED = [{"id": range(30), "score": SCORES}, {"id": range(30), "actual": BITS}]

# Each case is a model's config, and the shapes of its records with each field's usual values.
CASES = {
    "defaults": ({}, [PAIR, PAIR | {"score": SCORES, "version": ["v1", "v2"]}]),
    "join": ({"classes": BITS}, JOINED),
    "expiry": ({"classes": BITS, "outcomes": {"horizon": "1m"}}, JOINED),
    "timestamps": ({"classes": BITS}, [PAIR | {"timestamp": []}]),
    "segments": ({"segments": ["country"]}, [PAIR | {"country": LETTERS, "unread": LETTERS}]),
    "renamed fields": (
        {"classes": BITS, "fields": {"actual": "truth"}},
        [{"prediction": BITS, "truth": BITS}, PAIR],
    ),
    "class scores": ({}, [{"score_a": SCORES, "score_b": SCORES, "actual": LETTERS}]),
    "logits": ({"classes": BITS, "score_is": "logit"}, [{"score": [-3.0, 2.0], "actual": BITS}]),
    "weights": ({"classes": BITS, "weight": "w"}, [PAIR | {"w": [1, 2.5]}]),
    "multilabel": (
        {"classes": LETTERS, "multilabel": True},
        [dict.fromkeys(PAIR, (["a"], ["a", "b"], []))],
    ),
}


def random_record(chance, shapes, now):
    """A usual record, which now and then has one odd value."""
    shape = chance.choice(shapes)
    record = {name: chance.choice(usual or [now - 5, now - 90]) for name, usual in shape.items()}
    if chance.random() < 0.3:
        record[chance.choice(list(record))] = chance.choice(ODD_VALUES)
    return record


def reports(monitor, versions):
    found = {}
    for version in versions:
        for window in WINDOWS:
            try:
                found[version, window] = monitor.report("m", window, version=version).to_dict()
            except InputError as error:
                found[version, window] = str(error)
    return found


@pytest.mark.parametrize("case", CASES)
@pytest.mark.long(quick=3)
def test_the_shortcut_gives_the_errors_and_reports_of_a_full_check(case, monkeypatch):
    model, shapes = CASES[case]
    chance, clock, answers = random.Random(1), Clock(), []
    config = {"models": {"m": model | {"windows": WINDOWS}}, "limits": {"versions": 3}}
    cached, plain = Monitor(config, clock=clock), Monitor(config, clock=clock)
    is_valid = ValidationCache.is_valid

    def noting_answer(cache, record):
        answers.append(is_valid(cache, record))
        return answers[-1]

    monkeypatch.setattr(ValidationCache, "is_valid", noting_answer)
    # Records that wait arrive together, so the horizon's end is exact only to a second.
    steps = [0, 0, 0, 0, 0 if case == "expiry" else 0.25, 4]
    for _ in range(150):
        clock.now += chance.choice(steps)
        record, raised = random_record(chance, shapes, clock.now), []
        try:
            cached.observe(**record)
        except InputError as error:
            raised.append(str(error))
        assert raised == [error["reason"] for error in plain.observe_many([record]).errors], record
    versions = [None, "v1", "v2"]
    expected = reports(plain, versions)
    assert reports(cached, versions) == expected
    assert any(isinstance(report, dict) and report["pairs"] for report in expected.values())
    assert sum(answers) > 30  # the shortcut was taken
