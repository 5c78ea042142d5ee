"""Ids that make one pair skip the join. The report must be the one that the join gives."""

import json

import numpy as np
import pytest

from monitor.config.load import validate
from monitor.counting.join.joiner import Joiner
from monitor.events.table import Records
from monitor.formats.files import Chunk
from monitor.runners.files import reports
from monitor.runners.files.examples import WrongPairs
from monitor.runners.files.reading import count, ids
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.scores import ScoreKeeper

NOW = 1_700_000_000


def rows(seed, predicted=(0, 1), actual=(0, 1), versions=1):
    """Mostly simple pairs, among repeats, corrections, strays, bad rows and rows with no id."""
    rng, found = np.random.default_rng(seed), []

    def pick(choices):
        return choices[rng.integers(len(choices))]

    for id in range(300):
        for _ in range(pick([0, 2, *[1] * 10])):
            row = {
                "id": id,
                "score": pick([2, *rng.random(30).round(2).tolist()]),
                "w": pick([1, 3]),
            }
            row |= {"version": f"v{pick(range(versions))}", "country": pick("AB")}
            found.append(row | ({"prediction": pick(predicted)} if predicted else {}))
        for _ in range(pick([0, 2, *[1] * 10])):
            found.append({"id": id, "actual": pick(actual), "w": pick([5, *[None] * 9])})
            found[-1]["reviewer"] = (None, "ann", "bob")[len(found) % 3]
    found += [{"id": pick([None, 7, 900 + n]), "score": 0.7, "actual": actual[0]} for n in range(9)]
    times = [pick([None, NOW - 10 ** pick(range(6))]) for _ in found]
    return [found[n] | {"timestamp": times[n]} for n in rng.permutation(len(found))]


def apart(seed, outcomes_first=False, **more):
    """Outcomes in a file of their own. One prediction in three has none."""
    rng = np.random.default_rng(seed)
    predictions = [{"id": n, "prediction": n % 2, "score": rng.random()} | more for n in range(900)]
    outcomes = [{"id": n, "actual": n // 2 % 2} | more for n in rng.permutation(600).tolist()]
    return outcomes + predictions if outcomes_first else predictions + outcomes


def report(records, config, readings):
    def read(verb):
        readings.append(verb)
        for start in range(0, len(records), 200):
            yield Chunk("events", start + 1, Records(records[start : start + 200]), None)

    options = ReportOptions(config and validate(config), segments=["country"])
    scores, wrong = ScoreKeeper(segments=True), WrongPairs(3)
    counted = count.count(read, options, NOW, [wrong, scores])
    models = list(map(scores.attached_to, counted.snapshot().models.values()))
    examples = [wrong.of(model, version) for model in models for version in model.versions]
    found = reports.reports(models, None), counted.rejections.summary(), examples
    return json.loads(json.dumps(found), parse_float=lambda text: round(float(text), 9))


def model(limits=None, **keys):
    return {
        "models": {"m": {"windows": {"all": {"lifetime": True}}, **keys}},
        "limits": limits or {},
    }


@pytest.mark.parametrize(
    ("records", "config", "quick"),
    [
        (rows(0), None, True),
        (rows(1, predicted=None), None, True),
        (rows(2, versions=2), model(weight="w"), True),
        (rows(3, ("a", "b"), ("a", "b", "c")), model(classes=["a", "b"], positive="a"), True),
        (rows(4, actual=(True, False)), None, False),
        (rows(5, versions=4), model({"versions": 2}), False),
        (rows(6, "abc", "abc" * 30 + "def"), model({"classes": 4}), False),
        ([row | {"model": "ab"[n % 7 == 0]} for n, row in enumerate(rows(7))], None, True),
        (
            [r | {"model": [None, "a", "default"][n % 3]} for n, r in enumerate(rows(8))],
            None,
            False,
        ),
        (rows(9), model(outcomes={"assume": {"class": 0, "after": "1h"}}), False),
        (apart(0), None, True),
        (apart(1, outcomes_first=True), None, True),
        (apart(2, model="m", timestamp=NOW - 50), None, True),
        (apart(3) + rows(3), None, True),
        *((rows(seed, versions=1 + seed % 3), None, True) for seed in range(10, 22)),
    ],
)
@pytest.mark.long(quick=8)
def test_the_report_is_that_of_the_join(records, config, quick, monkeypatch):
    joined, join = [], Joiner.join
    monkeypatch.setattr(Joiner, "join", lambda *args: joined.extend(args[1]) or join(*args))
    found, with_shortcut = report(records, config, []), len(joined)
    joined.clear()
    monkeypatch.setattr(ids.FileIds, "joined", lambda _, __, batch, ___: batch)
    monkeypatch.setattr(ids.FileIds, "only_outcomes", lambda *_: False)
    monkeypatch.setattr(count, "MAX_KEPT_VALUES", 0)
    monkeypatch.setattr(ids.FileIds, "note", lambda *_: None)
    assert found == report(records, config, [])
    assert with_shortcut < 0.8 * len(joined) or not quick


@pytest.mark.parametrize(("room", "readings"), [(count.MAX_KEPT_VALUES, 0), (5000, 1)])
def test_files_are_read_again_only_if_their_rows_do_not_fit(room, readings, monkeypatch):
    monkeypatch.setattr(count, "MAX_KEPT_VALUES", room)
    (found,), *_ = report(apart(0, model="m"), None, verbs := [])
    assert (found["pairs"], verbs.count("counting")) == (600, readings)


@pytest.mark.parametrize("colliding", ["_hash", "_check"])
def test_ids_that_share_one_hash_make_no_pair(colliding, monkeypatch):
    records, add = [{"id": "a", "prediction": 1}, {"id": "b", "actual": 1}], ids.FileIds.add

    def add_colliding(self, *arguments):
        add(self, *arguments)
        getattr(self, colliding).first(2)[:] = 1 << 63

    monkeypatch.setattr(ids.FileIds, "add", add_colliding)
    (found,), *_ = report(records, None, [])
    assert (found["pairs"], found["activity"]["held_outcomes"]) == (0, 1)
