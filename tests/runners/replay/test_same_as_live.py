"""Replay skips evaluations and applies rows together. Neither may change a transition."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.load import validate
from monitor.engine.engine import Engine
from monitor.events.table import Records
from monitor.formats.checks import Rejections
from monitor.formats.files import Chunk
from monitor.runners.files.replay import event_log
from monitor.runners.files.replay.run import Replay
from tests.support.alerting import START, Rig, pairs, with_rules

WINDOWS = {
    "last": {"last": 150},
    "time": {"duration": "10m"},
    "arrivals": {"duration": "7m", "by": "outcome_time"},
    "settled": {"duration": "10m", "offset": "100s", "resolution": "25s"},
    "total": {"lifetime": True},
}
# The streams are too short to outlast the design effect that `auto` assumes at start-up.
FALLS = {"metric": "recall", "falls_below": 0.8, "false_alarm_every": 200, "design_effect": 1}
LOW = {"metric": "recall", "below": 0.65}
RULES = [
    FALLS,
    FALLS | {"segment": "country", "for": "45s", "min_support": 150},
    FALLS | {"metric": "f1", "window": "settled"},
    FALLS | {"class": "each", "versions": ["a"]},
    {"metric": "accuracy", "detector": "page_hinkley", "threshold": 8},
    LOW | {"window": "last", "for": "1m", "resolve_at": 0.75},
    LOW | {"window": "time", "min_support": 30},
    LOW | {"window": "arrivals", "metric": "f1", "below": 0.8, "confidence": True},
    LOW | {"window": "settled", "segment": "country", "min_support": 10},
    LOW | {"window": "time", "metric": "mcc", "below": 0.5},
    LOW | {"window": "time", "metric": "macro_f1", "below": 0.7, "for": "1m", "resolve_at": 0.8},
    LOW | {"window": "arrivals", "class": "each", "segment": "country", "for": "40s"},
    {"metric": "pairs", "window": "time", "below": 20, "for": "2m"},
    {"metric": "predicted_share", "window": "time", "shifts_by": 0.12, "compared_with": "total"},
    {"no_predictions_for": "3m"},
    {"no_outcomes_for": "100s", "for": "20s"},
    {"rejected_above": 0.03, "over": "2m", "min_support": 5},
]


def stream(seed, joined):
    """Healthy and bad spells, with gaps, a burst of bad rows and a change of version."""
    rng, records, now = np.random.default_rng(seed), [], START + 1
    for number in range(900):
        now += int(rng.choice([0, 1, 2, 7, 700], p=[0.2, 0.5, 0.2, 0.097, 0.003])) + 800 * (
            number == 450
        )
        actual = int(rng.random() < 0.7)
        right = rng.random() < (0.4 if number // 150 in (1, 4) else 0.95)
        record = {"timestamp": now, "prediction": actual if right else 1 - actual, "id": number}
        record["country"] = str(rng.choice(["DE", "FR", "IT"][: 2 + (number > 600)]))
        record["version"] = "a" if number < 280 or not seed % 2 else "b"
        if 500 < number < 540 and rng.random() < 0.3:
            record["prediction"] = 7
        if not joined or rng.random() < 0.2:
            records.append(record | {"actual": actual})
            continue
        records.append(record)
        for _ in range(rng.choice([0, 1, 2], p=[0.1, 0.8, 0.1])):
            delay = int(rng.choice([-5, 3, 20, 60, 590, 610], p=[0.1, 0.4, 0.3, 0.1, 0.05, 0.05]))
            outcome = actual if rng.random() < 0.95 else 1 - actual
            records.append({"timestamp": now + delay, "id": number, "actual": outcome})
    return [records[index] for index in rng.permutation(len(records))]


def live(config, records, judged=None):
    """Each event at its own time, and an evaluation at every multiple of the interval."""
    by_time = {}
    for record in sorted(records, key=lambda record: record["timestamp"]):
        by_time.setdefault(record["timestamp"], []).append(record)
    start, interval = min(by_time), config.evaluation_interval
    slots = range(math.ceil(start / interval), math.ceil(max(by_time) / interval) + 1)
    ticks = {slot * interval for slot in slots}
    engine = Engine(config, start)
    transitions = engine.evaluate(start)
    for now in sorted(ticks | by_time.keys()):
        if now in by_time:
            engine.apply(Records(by_time[now]), now)
        if now in ticks:
            transitions += engine.evaluate(now)
            if judged is not None:
                judged |= {s.name for s in engine.alerts.statuses if s.state != "no_data"}
    return transitions


def run_of(config, records, **options):
    rejections = Rejections()
    chunk = Chunk("events", 1, Records(records), None)
    logs = event_log.read([chunk], config, None, 2 * START, rejections)
    run = Replay(config, logs, rejections, **options)
    return run, len(list(run.run()))


def replayed(config, records, **options):
    run, batches = run_of(config, records, **options)
    return run.state_changes, batches


def essence(transitions, name):
    return [
        # How long ago the last row came is known only to within the batch that held it.
        (c.time, c.state, c.reopens, c.alert.slice, "version" in c.alert.slice and c.alert.value)
        for c in transitions
        if c.alert.name == name
    ]


@pytest.mark.parametrize(
    ("seed", "joined", "outcomes"),
    [
        (0, False, {}),
        (3, True, {"horizon": "10m"}),
        (4, True, {"horizon": "10m", "assume": {"class": 0, "after": "50s"}}),
    ],
)
@pytest.mark.long(quick=1)
def test_each_rule_gives_the_transitions_that_it_gives_live(seed, joined, outcomes):
    def config(*rules):
        model = {"windows": WINDOWS, "segments": ["country"], "outcomes": outcomes}
        return validate(
            with_rules(*rules, top={"evaluation_interval": 20}, retire_after="6m", **model)
        )

    rules = [rule | {"name": f"R{number}"} for number, rule in enumerate(RULES)]
    records = stream(seed, joined)
    expected = live(config(*rules), records)
    assert len({change.alert.name for change in expected}) >= len(rules) - 2
    # Alone, a rule gets no help from the evaluations that others ask for. Where outcomes come
    # later, nearly every slot of so short a stream is evaluated anyway, so one replay is enough.
    for chosen in [rules] if joined else [[rule] for rule in rules]:
        found, _ = replayed(config(*chosen), records)
        for rule in chosen:
            assert essence(found, rule["name"]) == essence(expected, rule["name"]), rule


@pytest.mark.parametrize("rule", [FALLS, LOW | {"window": "last"}, {"no_predictions_for": "2d"}])
def test_the_work_follows_neither_idle_time_nor_each_event(rule, monkeypatch):
    evaluations, evaluate = [], Engine.evaluate
    monkeypatch.setattr(Engine, "evaluate", lambda *args: evaluations.append(1) or evaluate(*args))
    records = [
        {"timestamp": START - 86400 * day, "prediction": 1, "actual": 1} for day in range(3000)
    ]
    _, batches = replayed(
        validate(with_rules(rule, windows=WINDOWS, retire_after="9999d")), records
    )
    assert max(len(evaluations), batches) < 400


@pytest.mark.parametrize("assumed", [False, True])
def test_the_work_follows_the_transitions_unless_a_figure_moves_with_the_clock(
    monkeypatch, assumed
):
    rule = LOW | {"window": "time", "for": "1h", "min_support": 1}
    outcomes = {"assume": {"class": 1, "after": "50s"}} if assumed else {}
    config = validate(with_rules(rule, windows=WINDOWS, outcomes=outcomes))
    hits = np.random.default_rng(0).random(600) < 0.7
    records = [
        {"id": n, "timestamp": START + 60.5 * n, "prediction": int(hit)}
        | ({} if assumed and n % 2 else {"actual": 1})
        for n, hit in enumerate(hits)
    ]
    evaluations, evaluate = [], Engine.evaluate
    monkeypatch.setattr(Engine, "evaluate", lambda *args: evaluations.append(1) or evaluate(*args))
    transitions, batches = replayed(config, records, looks=100)
    assert max(len(evaluations), batches) < (200 if assumed else 10 * (len(transitions) + 2))
    assert len(transitions) < 40


@pytest.mark.long
def test_skipped_evaluations_hide_no_spell_in_which_a_rule_could_judge():
    quiet = [LOW | {"below": 0.01, "window": window} for window in ("time", "settled")]
    kinds = [*quiet, FALLS | {"falls_below": 0.01}]
    rules = [kind | {"min_support": cases} for kind in kinds for cases in (120, 190, 230, 2000)]
    rules = [rule | {"name": f"R{number}"} for number, rule in enumerate(rules)]
    records, judged = stream(1, False), set()

    def config(*rules):
        return validate(with_rules(*rules, top={"evaluation_interval": 20}, windows=WINDOWS))

    live(config(*rules), records, judged)
    assert 3 <= len(judged) <= len(rules) - 3
    for rule in rules:
        assert bool(run_of(config(rule), records)[0].unjudged) == (rule["name"] not in judged)


def test_a_late_outcome_keeps_a_version_live_for_as_long_as_it_does_live():
    config = validate(with_rules(FALLS, retire_after="10m"))
    old = pairs(0, 20, version="old", timestamp=START)
    old += [{"id": 1, "version": "old", "prediction": 0, "timestamp": START}]
    late = [{"id": 1, "actual": 1, "timestamp": START + 100}]
    new = [pairs(1, version="new", timestamp=START + 10 * n)[0] for n in range(200)]
    found, _ = replayed(config, old + late + new)
    assert essence(found, "A") == essence(live(config, old + late + new), "A")
    assert found[-1].time == START + 705


@settings(max_examples=25)
@given(
    st.lists(st.integers(0, 400), min_size=3, max_size=3),
    st.sampled_from(["recall", "f1"]),
    st.integers(1, 99),
    st.fixed_dictionaries({}, optional={"confidence": st.just(True), "min_support": st.just(200)}),
)
def test_no_rows_within_a_readings_slack_change_its_verdict(counts, metric, percent, more):
    def read(hits, misses, false_alarms):
        rig = Rig(with_rules({"metric": metric, "window": "total", "below": percent / 100, **more}))
        rig.send(pairs(hits, misses) + [{"actual": 0, "prediction": 1}] * false_alarms)
        ((_, reading),) = rig.engine.alerts.results.values()
        return reading

    before = read(*counts)
    for move in np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)]) * before.rows_until_change:
        after = read(*np.maximum(counts + move, 0).tolist())
        assert (after.bad, after.recovered) == (before.bad, before.recovered)


def test_a_comparison_of_versions_gives_the_transitions_that_it_gives_live():
    rule = {"metric": "recall", "window": "w", "worse_than": "a"}
    windows = {"w": {"duration": "20m", "resolution": "5m"}}
    config = validate(with_rules(rule, top={"evaluation_interval": 20}, windows=windows))
    records = [
        row
        for minute in range(45)
        for version, hits in (("a", 18), ("b", 8 + minute % 3 if minute < 15 else 19))
        for row in pairs(hits, 20 - hits, version=version, timestamp=START + 60 * minute + 7)
    ]
    expected = essence(live(config, records), "A")
    assert [change[1] for change in expected] == ["firing", "resolved"]
    assert essence(replayed(config, records)[0], "A") == expected
