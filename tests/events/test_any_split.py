"""A row's result depends on the config and the rows before it, never on how they were batched."""

import random
from itertools import pairwise, product

import numpy as np
import pytest

from monitor import InputError, Monitor
from monitor.config.load import validate
from monitor.engine.engine import Engine
from monitor.events.batch import Batch
from monitor.events.table import Columns, Records
from monitor.events.values import RowError
from tests.support.monitors import figures, monitor_of

NOW = 1_800_000_000.0
WINDOWS = {"total": {"lifetime": True}, "recent": {"last": 7}}
CONFIG = {
    "limits": {"classes": 4, "versions": 2, "segment_values": 2},
    "models": {
        "learned": {"windows": WINDOWS, "segments": ["city"]},
        "logits": {"windows": WINDOWS, "score_is": "logit", "aliases": {"A": "a"}, "ignore": ["e"]},
        "sure": {"windows": WINDOWS, "score_is": "confidence", "ignore": ["c", "d"]},
        "two": {"windows": WINDOWS, "classes": ["a", "b"], "positive": "b", "threshold": 0.2},
        "three": {"windows": WINDOWS, "classes": ["a", "b", "c"], "fields": {"actual": "truth"}},
    },
}
CLASSES = [*"aaabbbcdeA", 1, True, 0, False, 0.5, None, "", [1]]
SCORES = [0.1, 0.3, 0.7, 0.9, 0.3, 0.7, "0.4", 7.2, None, "x", "NA"]
VALUES = {
    "model": ["learned", "learned", "learned", "two", "three", "logits", "sure", "other", None],
    "version": ["v1", "v2", "v3", "v4", None],
    "id": [*range(12), "3.0", "1.23457E+11", None],
    "timestamp": [NOW - 5, NOW - 50, NOW - 9, NOW + 999, "soon"],
    "city": [*"xyz", None, {}],
    # No prediction is blank: which version gave no answer goes by those that its batch makes known.
    "prediction": [name for name in CLASSES if name not in (None, "")],
    **dict.fromkeys(("actual", "Actual", "truth"), CLASSES),
    "score": [score for score in SCORES if score not in (None, "NA")],
    **dict.fromkeys(("score_a", "score_b", "SCORE_C", "score_f", "score_raw"), SCORES),
}


def stream(draw, rows=60):
    shares = {name: draw.choice([0, 0.2, 0.5, 1]) for name in VALUES} | {"model": 1}
    shapes = [[n for n, share in shares.items() if draw.random() < share] for _ in range(4)]
    return [{n: draw.choice(VALUES[n]) for n in draw.choice(shapes)} for _ in range(rows)]


def reports(snapshot):
    """Each version's whole report on one window, and the counts of every window and slice."""
    found = []
    for model in snapshot.models.values():
        codes = {None: 0, **model.slices.get("city", {})}
        for version in model.live_versions:
            found.append(model.report("total", version))
            for window, city in product(WINDOWS, codes):
                stats = model.stats(version, window, [codes[city]])
                scores = sorted(np.repeat(stats.cells().bin, stats.cells().count))
                found.append((city, stats.matrix().tolist(), stats.awaiting.tolist(), scores))
    return found


def counted(records, cuts, broken=(), default=None):
    engine, reasons = Engine(validate(CONFIG), NOW), []
    for start, stop in pairwise([0, *cuts, len(records)]):
        errors = {i - start: RowError("bad_record", "broken") for i in broken if start <= i < stop}
        receipt = engine.apply(Records(records[start:stop], errors), NOW, default).receipt()
        reasons += [(start + error["row"], error["reason"]) for error in receipt.errors]
    return reasons, engine.unrouted, reports(engine.snapshot(NOW))


def rejected_rows(records):
    receipt = Engine(validate(CONFIG), NOW).apply(Records(records), NOW).receipt()
    return [error["row"] for error in receipt.errors]


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.long(quick=10)
def test_any_split_gives_the_same_counts_and_rejections(seed):
    draw = random.Random(seed)
    records, broken, default = stream(draw), draw.sample(range(60), 2), draw.choice([None, "two"])
    records = [{} if row in broken else record for row, record in enumerate(records)]
    alone = counted(records, range(1, 60), broken, default)
    for cuts in ([], sorted(draw.sample(range(1, 60), 5))):
        assert counted(records, cuts, broken, default) == alone


@pytest.mark.parametrize("seed", [*range(12), 40, 73, 87])
@pytest.mark.long(quick=5)
def test_observe_raises_for_the_rows_that_the_plain_rule_rejects(seed):
    draw, monitor = random.Random(seed), Monitor(CONFIG, clock=lambda: NOW)
    records = stream(draw, 30)
    # Accepted records with one value changed are the ones that the cache could be wrong about.
    rejected = rejected_rows(records)
    accepted = [record for row, record in enumerate(records, 1) if row not in rejected]
    for record in draw.choices(accepted, k=70) if accepted else ():
        name = draw.choice(list(record))
        records.append(record | {name: draw.choice(VALUES[name])})
    records = [{k: v for k, v in record.items() if v is not None} for record in records]
    raised = []
    for row, record in enumerate(records, 1):
        try:
            monitor.observe(**record)
        except InputError:
            raised.append(row)
    assert raised == rejected_rows(records)


@pytest.mark.parametrize("seed", range(10))
def test_batches_can_be_cut_joined_and_serialised(seed):
    records = stream(random.Random(seed))
    read = validate(CONFIG).models["two"].reader(256).read
    whole = Batch.concatenate([read(Records(records[n : n + 9]), NOW) for n in range(0, 60, 9)])
    assert whole.row_errors.receipt() == read(Records(records), NOW).row_errors.receipt()
    copied, plain = Engine(validate(CONFIG), NOW), Engine(validate(CONFIG), NOW)
    if len(rows := whole.row_errors.good.nonzero()[0]):
        copied.count("two", Batch.from_lists(whole.take(rows).to_lists()), NOW)
        plain.count("two", read(Records(records).take(rows), NOW), NOW)
    assert reports(copied.snapshot(NOW)) == reports(plain.snapshot(NOW))


@pytest.mark.parametrize("others", [[], [{"score": 0.1}]])
def test_the_threshold_applies_to_the_positive_class_score_in_any_company(others):
    monitor = monitor_of(classes=["legit", "fraud"], positive="fraud", threshold=0.2)
    monitor.observe_many([{"score_fraud": 0.3, "score_legit": 0.7, "actual": "fraud"}, *others])
    assert figures(monitor)["matrix"] == [[0, 0], [0, 1]]


@pytest.mark.parametrize("others", [[], [{"score_a": 0.4, "score_b": 0.6, "actual": "a"}]])
def test_a_stray_score_is_no_class_in_any_company(others):
    monitor = monitor_of(classes=None)
    row = {"prediction": "a", "actual": "b", "score_raw": 7.2}
    assert monitor.observe_many([row, *others]).rejected == 0
    assert figures(monitor)["classes"] == ["a", "b"]


@pytest.mark.parametrize("classes", [("cat", "dog"), ("Cat", "Dog"), ("CAT", "DOG")])
def test_a_header_in_capitals_scores_the_classes_as_the_rows_spell_them(classes):
    engine = Engine(validate(CONFIG), NOW)
    table = {"SCORE_CAT": [0.8, 0.6], "SCORE_DOG": [0.2, 0.4], "ACTUAL": list(classes)}
    engine.apply(Columns(table), NOW, "learned")
    report = engine.snapshot(NOW).model("learned").report("total")
    assert (report["classes"], report["matrix"]) == (list(classes), [[1, 0], [1, 0]])


@pytest.mark.parametrize("stray", ["unknown", -100])
def test_a_stray_class_does_not_blind_a_rule(stray):
    rule = {"name": "Low", "metric": "recall", "window": "total", "below": 0.5}
    monitor = monitor_of(classes=None, top={"alerts": [rule]})
    monitor.observe_many({"prediction": [0, 1, 0], "actual": [0, 1, stray]})
    monitor.observe_many({"prediction": [0] * 90, "actual": [1] * 90})
    (alert,) = monitor.alerts()
    assert (alert["state"], alert["labels"]["class"]) == ("firing", "1")


def test_an_id_that_lost_its_digits_raises_after_a_good_one():
    monitor = monitor_of()
    monitor.observe(id="a", prediction=1)
    with pytest.raises(InputError, match="lost digits"):
        monitor.observe(id="1.23457E+11", prediction=1)


def test_a_version_that_lost_its_place_raises_though_it_was_once_accepted(clock):
    monitor = monitor_of(clock, top={"limits": {"versions": 1}, "retire_after": "1h"})
    monitor.observe(version="old", prediction=1)
    clock.now += 7200
    monitor.observe(version="new", prediction=1)
    with pytest.raises(InputError, match=r"limits\.versions"):
        monitor.observe(version="old", prediction=1)
