"""Ids that make one pair skip the join. The report must be the one that the join gives."""

import json

import numpy as np
import pytest

from monitor.config.load import validate
from monitor.events.table import Records
from monitor.formats.files import Chunk
from monitor.join.joiner import Joiner
from monitor.offline import ids, reports
from monitor.offline.count import count
from monitor.offline.options import ReportOptions
from monitor.offline.scores import ScoreKeeper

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
    found += [{"id": pick([None, 7, 900 + n]), "score": 0.7, "actual": actual[0]} for n in range(9)]
    times = [pick([None, NOW - 10 ** pick(range(6))]) for _ in found]
    return [found[n] | {"timestamp": times[n]} for n in rng.permutation(len(found))]


def report(records, config):
    def read(_):
        for start in range(0, len(records), 200):
            yield Chunk("events", start + 1, Records(records[start : start + 200]), None)

    options = ReportOptions(config and validate(config), segments=["country"])
    counted = count(read, options, NOW, [scores := ScoreKeeper(segments=True)])
    models = list(map(scores.attached_to, counted.snapshot().models.values()))
    found = reports.reports(models, None), counted.rejections.summary()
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
    ],
)
def test_the_report_is_that_of_the_join(records, config, quick, monkeypatch):
    joined, join = [], Joiner.join
    monkeypatch.setattr(Joiner, "join", lambda *args: joined.extend(args[1]) or join(*args))
    found, with_shortcut = report(records, config), len(joined)
    joined.clear()
    monkeypatch.setattr(ids.FileIds, "joined", lambda _, batch, __: batch)
    monkeypatch.setattr(ids.FileIds, "note", lambda *_: None)
    assert found == report(records, config)
    assert with_shortcut < 0.8 * len(joined) or not quick


def test_ids_whose_first_hashes_collide_make_no_pair(monkeypatch):
    records, put = [{"id": "a", "prediction": 1}, {"id": "b", "actual": 1}], ids.FileIds._put

    def colliding(self, name, rows, values):
        put(self, name, rows, 1 << 63 if name == "hash" else values)

    monkeypatch.setattr(ids.FileIds, "_put", colliding)
    ((found,), _) = report(records, None)
    assert (found["pairs"], found["activity"]["held_outcomes"]) == (0, 1)
