"""The forecast of a rule says what the engine says when it evaluates every slot."""

from collections import defaultdict

import numpy as np
import pytest

from monitor.config.load import validate
from monitor.engine.engine import Engine
from monitor.events.table import Records
from monitor.formats.checks import Rejections
from monitor.formats.files import Chunk
from monitor.metrics.formulas import counted
from monitor.runners.files.replay import event_log
from monitor.runners.files.replay.forecast import Forecast, can_forecast
from monitor.runners.files.replay.schedule import USUAL_LOOKS, Schedule
from tests.support.alerting import START, with_rules

INTERVAL, SLOTS = 20, 30
WINDOWS = {
    "time": {"duration": "2m", "resolution": "20s"},
    "arrivals": {"duration": "90s", "by": "outcome_time", "resolution": "30s"},
    "settled": {"duration": "100s", "offset": "50s", "resolution": "25s"},
    "total": {"lifetime": True},
}
METRICS = [metric for metric in counted.METRICS if metric.needs != "adjustment"]
PER_CLASS = [metric for metric in METRICS if metric.per_class]
METRICS_BY_STREAM = {
    "pairs": METRICS[::2],
    "joined": METRICS[1::2],
    # Blank predictions put the other metrics in doubt, unless the config says that they are wrong.
    "blank": [metric for metric in METRICS if metric.unit == "count" or not metric.can_be_withheld],
    "blank is wrong": PER_CLASS[:6],
}


def stream(random, kind):
    """Four classes, the last of which comes late. Accuracy and traffic rise and fall."""
    for slot in range(SLOTS):
        accuracy, classes = random.uniform(0.1, 1), list("abcd"[: 3 + (slot > 8)])
        for number in range(random.integers(1, 25)):
            actual, guess = random.choice(classes, 2).tolist()
            time = START + INTERVAL * slot + int(random.integers(1, INTERVAL))
            row = {"timestamp": time, "s": "xy"[number % 2]}
            row["prediction"] = actual if random.random() < accuracy else guess
            if kind.startswith("blank") and random.random() < 0.2:
                row["prediction"] = ""
            if kind == "joined":
                yield row | {"id": (id := f"{slot} {number}")}
                yield {"id": id, "timestamp": time + int(random.integers(0, 3)), "actual": actual}
            else:
                yield row | {"actual": actual}


def rules(random, metrics):
    """A rule on each metric, with its other keys drawn at random."""
    for number, metric in enumerate(metrics):
        window = str(random.choice(["time", "arrivals", "settled"]))
        rule = {"name": f"{metric.key}_{number}", "metric": metric.key, "window": window}
        counts = metric.unit == "count"
        if not counts and random.random() < 0.2:
            rule |= {"shifts_by": 0.0503, "compared_with": "total"}
        else:
            rule["below"] = random.uniform(3, 15) if counts else random.uniform(0.6, 0.8)
        if metric.per_class:
            rule["class"] = str(random.choice(["each", "a", "d"]))
        options = {"segment": "s", "min_support": 5}
        if metric.interval:
            options["confidence"] = True
        yield rule | {name: value for name, value in options.items() if random.random() < 0.3}


def turns_in_the_engine(config, records, slots):
    """By rule, the slots in which a slice turns bad and in which one ceases to be."""
    engine, records = Engine(config, START), sorted(records, key=lambda row: row["timestamp"])
    starts, ends, drifting, was_bad = defaultdict(set), defaultdict(set), set(), {}
    for slot in slots:
        now = slot * INTERVAL
        if due := [row for row in records if now - INTERVAL < row["timestamp"] <= now]:
            engine.apply(Records(due), now)
        engine.evaluate(now)
        for key, (rule, result) in engine.alerts.results.items():
            if result.bad != was_bad.get(key, False):
                (starts if result.bad else ends)[rule.name].add(slot)
            was_bad[key] = result.bad
            if result.drifts:
                drifting.add(rule.name)
    return starts, ends, drifting


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(METRICS_BY_STREAM)))
def test_bad_spells_begin_and_end_in_the_slots_that_were_forecast(seed, kind, monkeypatch):
    random = np.random.default_rng(seed)
    records = list(stream(random, kind))
    model = {"windows": WINDOWS, "segments": ["s"], "classes": None, "positive": None}
    model |= {"unanswered": "wrong"} if kind == "blank is wrong" else {}
    alerts = rules(random, METRICS_BY_STREAM[kind])
    config = validate(with_rules(*alerts, top={"evaluation_interval": INTERVAL}, **model))
    first = int(START // INTERVAL)
    slots = range(first + 1, first + SLOTS)
    starts, ends, drifting = turns_in_the_engine(config, records, slots)

    def forecast(rule, *arguments):
        forecasts[rule.name] = Forecast(rule, *arguments)
        return forecasts[rule.name]

    forecasts, chunk = {}, Chunk("events", 1, Records(records), None)
    monkeypatch.setattr("monitor.runners.files.replay.schedule.Forecast", forecast)
    log = event_log.read([chunk], config, None, 2 * START, Rejections())["m"]
    list(Schedule(config, log, log.batch.time[0], log.batch.time[-1], USUAL_LOOKS).prepare())
    # A figure in doubt moves with the clock, and is evaluated on a schedule of its own.
    compared = [rule.name for rule in config.alerts if rule.name not in drifting]
    assert sum(len(ends[name]) for name in compared) > 3
    for name in compared:
        assert starts[name] <= set(forecasts[name].wakes), name
        assert ends[name] == set(forecasts[name].spell_ends) & set(slots), name


def test_a_per_class_rule_is_forecast_with_any_number_of_classes():
    config = validate(with_rules({"metric": "recall", "window": "total", "below": 0.5}))
    assert can_forecast(config.alerts[0], config.models["m"], classes=1000)
