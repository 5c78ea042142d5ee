"""`Monitor` against river's rolling precision, recall and F1."""

import tracemalloc
from functools import partial

import numpy as np
from river import metrics, utils

from benchmarks.harness import Result, ratio, turns
from monitor import Monitor

WINDOWS = {"recent": {"last": 10_000}, "hour": {"duration": "1h"}, "total": {"lifetime": True}}
WITH_RULES = {"models": {"m": {"classes": [0, 1], "windows": WINDOWS}}}
CONFIG = WITH_RULES | {"alerts": []}  # river's metrics look for no fall either
BATCH, MANY, FEW, FEWEST = 100_000, 5_000_000, 300_000, 2000


def stream(rows):
    random = np.random.default_rng(0)
    actual = (random.random(rows) < 0.2).astype(np.int64)
    score = 1 / (1 + np.exp(-random.normal(3 * actual - 2, 1.5)))
    return {"actual": actual, "prediction": (score >= 0.5).astype(np.int64), "score": score}


def with_river(rows):
    kinds = (metrics.Precision, metrics.Recall, metrics.F1)
    rolling = [utils.Rolling(kind, window_size=10_000) for kind in kinds]
    for actual, prediction, _ in rows:
        for metric in rolling:
            metric.update(actual, prediction)
    return [metric.get() for metric in rolling]


def read(monitor, pairs):
    reports = [monitor.report("m", window).to_dict() for window in WINDOWS]
    assert reports[-1]["pairs"] == pairs


def in_batches(columns, config=CONFIG):
    monitor = Monitor(config)
    for start in range(0, MANY, BATCH):
        monitor.observe_many({name: c[start : start + BATCH] for name, c in columns.items()})
    read(monitor, MANY)


def one_by_one(rows, scores):
    monitor = Monitor(CONFIG)
    if scores:
        for actual, prediction, score in rows:
            monitor.observe(prediction=prediction, actual=actual, score=score)
    else:
        for actual, prediction, _ in rows:
            monitor.observe(prediction=prediction, actual=actual)
    read(monitor, FEW)


def validation_cache_gain(rows):
    """`observe` against the full check that it gives an unfamiliar record, on default settings."""
    records = [{"prediction": predicted, "actual": actual} for actual, predicted, _ in rows]

    def count(observe):
        monitor = Monitor({"models": {"m": {"windows": {"total": WINDOWS["total"]}}}})
        for record in records:
            observe(monitor, record)
        assert monitor.report().to_dict()["pairs"] == len(records)

    cached = partial(count, lambda monitor, record: monitor.observe(**record))
    plain = partial(count, lambda monitor, record: monitor.observe_many([record]))
    rates = len(records) / np.array(turns(cached, plain))
    return ratio("`observe` / without its validation cache", rates, "pairs/s", at_least=1.4)


def held_by_a_time_window(pairs_a_minute):
    now = [0.0]
    columns = stream(pairs_a_minute)
    del columns["score"]
    tracemalloc.start()
    config = {"models": {"m": {"classes": [0, 1], "windows": {"hour": WINDOWS["hour"]}}}}
    monitor = Monitor(config | {"alerts": []}, clock=lambda: now[0])
    for _ in range(90):
        now[0] += 60
        monitor.observe_many(columns)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return held


def run():
    columns = stream(MANY)
    rows = list(zip(*(column[:FEW].tolist() for column in columns.values()), strict=True))
    for scores in (False, True):
        label = ", with scores" if scores else ""
        given = {name: c for name, c in columns.items() if scores or name != "score"}
        works = (
            partial(with_river, rows),
            partial(in_batches, given),
            partial(one_by_one, rows, scores),
            partial(in_batches, given, WITH_RULES),
        )
        rates = np.array([FEW, MANY, FEW, MANY]) / turns(*works, rounds=5)
        for name, index, target in (("observe_many", 1, 100), ("observe", 2, 2)):
            rounds = rates[:, [index, 0]]
            yield ratio(f"`{name}`{label} / river", rounds, "pairs/s", at_least=target)
        title = f"`observe_many`{label}, under the default alerts / river"
        yield ratio(title, rates[:, [3, 0]], "pairs/s", at_least=100)
    yield validation_cache_gain(rows[:FEWEST])
    slow, fast = held_by_a_time_window(1000), held_by_a_time_window(100_000)
    detail = f"{fast / 1e3:.0f} against {slow / 1e3:.0f} kB"
    yield Result("time window's memory at 100 times the rate", fast / slow, detail, at_most=1.1)
