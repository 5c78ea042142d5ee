"""`evalmon replay` as whole processes, with a window and a rule of each kind."""

import math
import time
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import yaml

from benchmarks import harness
from benchmarks.bench_report import timed, turns
from benchmarks.harness import Result, scratch
from monitor.config.load import load, validate
from monitor.engine.engine import Engine
from monitor.events.table import Records
from monitor.formats.checks import Rejections
from monitor.formats.files import Chunk
from monitor.runners.files.replay import event_log, schedule
from monitor.runners.files.replay.run import Replay

DAY, START = 86400, 1_700_000_000
SPARSE_ROWS, SAMPLE = 40_000, 2000
EXAMPLE = Path(__file__).parent.parent / "tests/support/every_kind.yaml"


def write(path, rows, days, answered=0.8):
    """Predictions at random times, and outcomes by id a day later on average. Recall falls once."""
    random, count = np.random.default_rng(0), round(rows / (1 + answered))
    times = np.sort(random.uniform(0, days * DAY, count))
    fraud = random.random(count) < 0.1
    worse = (times > 0.5 * days * DAY) & (times < 0.6 * days * DAY)
    score = np.clip(random.normal(0.2 + fraud * np.where(worse, 0.3, 0.5), 0.15), 0, 1).round(4)
    ids = pl.Series(random.permutation(count)).cast(pl.String)
    countries = pl.Series(["DE", "FR", "GB", "IT", "US"]).gather(random.integers(0, 5, count))
    predictions = {"id": ids, "timestamp": START + times, "score": score, "country": countries}
    outcomes = {
        "id": ids,
        "timestamp": START + times + random.exponential(DAY, count),
        "actual": pl.Series(["legit", "fraud"]).gather(fraud.astype(int)),
    }
    parts = [pl.DataFrame(predictions), pl.DataFrame(outcomes).sample(rows - count, seed=0)]
    pl.concat(parts, how="diagonal").sort("timestamp").write_csv(path, float_precision=4)
    return path


def replay(path, config=EXAMPLE):
    return "-m", "monitor", "replay", path, "--config", config, "--format", "json"


def row_by_row(path):
    """The engine's time with one evaluation after each row, scaled up from the first rows."""
    config, rows = load(EXAMPLE), pl.read_csv(path).head(SAMPLE).to_dicts()
    engine, interval = Engine(config, START), config.evaluation_interval
    start = time.perf_counter()
    for row in rows:
        engine.apply(Records([row]), row["timestamp"])
        engine.evaluate(math.ceil(row["timestamp"] / interval) * interval)
    return (time.perf_counter() - start) * SPARSE_ROWS / SAMPLE


def sparse(folder, rounds=3):
    path = write(folder / "sparse.csv", SPARSE_ROWS, days=60)
    runs = [(timed(*replay(path))[0], row_by_row(path)) for _ in range(rounds)]
    (ours, theirs), ratios = map(min, zip(*runs, strict=True)), [b / a for a, b in runs]
    detail = f"{ours:.1f} s and {theirs:.0f} s; rounds {min(ratios):.1f} to {max(ratios):.1f}"
    return Result("replay of sparse rows / row by row", theirs / ours, detail, at_least=20)


def assuming(folder, rows=200_000, rounds=3):
    path, config = write(folder / "dense.csv", rows, days=30, answered=0.2), folder / "assume.yaml"
    assume = "outcomes:\n      assume: {class: legit, after: 2d}\n"
    config.write_text(EXAMPLE.read_text().replace("outcomes:\n", assume))
    assert load(config).models["fraud"].outcomes.assume
    ratio, detail, *_ = turns(replay(path), replay(path, config), rounds)
    return Result("replay's time with assume / without", ratio, detail, at_most=2)


def write_classes(path, rows, classes):
    """30 days of pairs. For five days, the recall of class c0 falls from 0.9 to 0.4."""
    random = np.random.default_rng(0)
    times, actual = np.sort(random.uniform(0, 30 * DAY, rows)), random.integers(0, classes, rows)
    worse = (actual == 0) & (times > 15 * DAY) & (times < 20 * DAY)
    wrong = random.random(rows) < np.where(worse, 0.6, 0.1)
    predicted = np.where(wrong, (actual + random.integers(1, classes, rows)) % classes, actual)
    frame = pl.DataFrame({"timestamp": START + times, "actual": actual, "prediction": predicted})
    names = (pl.format("c{}", column).alias(column) for column in ("actual", "prediction"))
    frame.with_columns(names).write_csv(path, float_precision=3)
    return path


def each_class(folder, kind, rule, rows=200_000, rounds=3):
    path, commands = write_classes(folder / "classes.csv", rows, 100), []
    for class_ in ("c0", "each"):
        alert = {"name": "Recall", "metric": "recall", "class": class_} | rule
        models = {"m": {"windows": {"day": {"duration": "1d"}}}}
        config = folder / f"{class_}.yaml"
        config.write_text(yaml.safe_dump({"models": models, "alerts": [alert]}))
        commands.append(replay(path, config))
    ratio, detail, *results = turns(*commands, rounds)
    assert all(result["transitions"] for result in results)
    return Result(f"replay's time, {kind} on 100 classes / on one", ratio, detail, at_most=3)


def forecast_gain(folder, rows=20_000, rounds=3):
    """CPU time in this process for a limit on recall, with the forecast and without it."""
    alert = {"name": "Low", "metric": "recall", "class": "c0", "window": "day", "below": 0.8}
    config = validate(
        {"models": {"m": {"windows": {"day": {"duration": "1d"}}}}, "alerts": [alert]}
    )
    path = write_classes(folder / "two.csv", rows, 2)
    chunk = Chunk(path.name, 1, Records(pl.read_csv(path).to_dicts()), None)
    logs = event_log.read([chunk], config, None, time.time(), Rejections())

    def cpu_seconds():
        start = time.process_time()
        list(Replay(config, logs, Rejections()).run())
        return time.process_time() - start

    without = mock.patch.object(schedule, "can_forecast", lambda *_: False)(cpu_seconds)
    times = [(without(), cpu_seconds()) for _ in range(rounds)]
    return harness.ratio("replay's time without the forecast / with", times, "s", at_least=1.4)


def run():
    with scratch() as folder:
        yield sparse(folder)
        yield assuming(folder)
        yield forecast_gain(folder)
        yield each_class(folder, "a detector", {"falls_below": 0.8})
        yield each_class(folder, "a limit", {"window": "day", "below": 0.6, "min_support": 30})
