"""Retire, retract and forget, against streams that never had what is taken back."""

import random
from collections import Counter

import pytest

from monitor import Monitor
from monitor.core.errors import InputError
from monitor.counting.counts import cells
from monitor.engine import lifecycle
from monitor.engine.lifecycle import Target
from tests.support.alerting import START, Rig, pairs, with_rules
from tests.support.monitors import config, scrape

WINDOWS = {
    "all": {"lifetime": True},
    "last": {"last": 10_000},
    "time": {"duration": 120, "resolution": 10},
    "arrivals": {"duration": 120, "resolution": 10, "by": "outcome_time"},
    "settled": {"duration": 60, "resolution": 10, "offset": 30},
}
OUTCOMES = {"horizon": 1000, "settled_after": 32}
MODEL = {"classes": None, "windows": WINDOWS, "segments": ["s"], "examples": 1000, "weight": "w"}
LOW_RECALL = {"metric": "recall", "window": "all", "below": 0.5, "min_support": 1}


def stream(seed, label=lambda chance: chance.choice("abc")):
    """Batches with predictions, outcomes that come early or late, corrections and duplicates."""
    chance = random.Random(seed)

    def row(step):
        own = {"id": chance.randrange(15 * step + 30), "timestamp": START + 10 * step}
        if chance.random() < 0.5:
            return own | {"actual": label(chance)}
        made = {"prediction": label(chance), "version": chance.choice(["v1", "v2"])}
        return own | made | {"s": chance.choice("xyz"), "w": chance.choice([0.5, 1, 3])}

    return [[row(step) for _ in range(40)] for step in range(16)]


def play(rig, batches, wanted=lambda row: True):
    for batch in batches:
        rig.apply(list(filter(wanted, batch)))
        rig.wait(10)


def counted(rig):
    """Every count of every window, of history and of the delays, and the examples: by name."""
    names, found = rig.engine.models["m"].vocabulary, Counter()
    classes = {0: "awaiting", 1: "expired"} | {code: n for n, code in names.classes.items()}
    slices = {0: None} | {code: value for (_, value), code in names.slices.items()}
    model = rig.engine.snapshot(rig.now).models["m"]
    for version, own in model.versions.items():
        edges = range(int(START) - 60, int(START) + 300, 60)
        held = {name: own.window(name).counts for name in WINDOWS}
        held |= dict(zip(edges, model.history(version).between(edges, None, False), strict=False))
        cohorts = [counts for part in own.aggregates["cohorts"].parts for _, counts in part]
        held["cohorts"] = cells.total(cohorts) if not model.config.multilabel else cells.EMPTY
        for place, counts in held.items():
            for plane in (cells.PREDICTIONS, cells.LABELS):
                c = counts.plane(plane, 0, 1000)
                assert (c.count > 0).all()
                columns = (c.slice, c.actual, c.column, c.bin, c.count, c.sum("weight"))
                for s, a, p, b, count, weight in zip(*(x.tolist() for x in columns), strict=True):
                    key = version, place, slices[s], classes[a], classes[p], plane, b
                    found[*key, "count"] += count
                    found[*key, "weight"] += weight
        for e in (e for cell in own.aggregates.get("examples", {}).values() for e in cell):
            for value in (None, *map(slices.get, e.slices)):
                found[version, "examples", value, classes[e.actual], classes[e.predicted], e.id] = 1
    return found


def do(rig, action, *arguments, **options):
    answer = action(rig.engine, "m", *arguments, **options)
    if rig.state:
        rig.state.commit()
    return answer


def some_classes(chance):
    return chance.sample("abc", chance.randrange(1, 3))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.long(quick=1)
def test_retracting_ids_gives_the_counts_of_a_stream_that_never_had_them(seed, tmp_path):
    multilabel, assume = seed == 3, {"assume": {"class": "a", "after": 25}} if seed % 2 == 0 else {}
    data = config(**MODEL, outcomes=OUTCOMES | assume)
    if multilabel:
        data = config(**MODEL | {"multilabel": True, "examples": 0}, outcomes={"horizon": 1000})
    batches = stream(seed, some_classes) if multilabel else stream(seed)
    ids = set(random.Random(seed).sample(range(200), 70))
    rig, never = Rig(data, tmp_path if seed < 2 else None), Rig(data)
    play(rig, batches[:12])
    play(never, batches[:12], lambda row: row["id"] not in ids)
    before = counted(rig)
    planned = do(rig, lifecycle.retract, ids, dry_run=True)
    assert counted(rig) == before != counted(never)
    done = do(rig, lifecycle.retract, ids)
    sent = [row for batch in batches[:12] for row in batch if row["id"] in ids]
    assert planned["ids"] == done["ids"] == len({row["id"] for row in sent})
    made = {(row["id"], row["version"]) for row in sent if "version" in row}
    assert planned["predictions"] == done["predictions"] == len(made)
    if rig.state:
        rig.restart()
    assert counted(rig) == counted(never)
    for each in (rig, never):  # the ids may be used again, and in the end all expire
        play(each, batches[12:])
    assert counted(rig) == counted(never)
    rig.wait(1000), never.wait(1000)
    assert counted(rig) == counted(never)
    assert rig.engine.models["m"].record.activity.join["held_outcomes"] == 0


def test_an_id_past_the_horizon_is_unknown_and_a_bad_one_changes_nothing():
    rig = Rig(config(**MODEL, outcomes=OUTCOMES))
    rig.apply([{"id": "old", "prediction": 1, "actual": 1}])
    rig.wait(1000)
    rig.apply([{"id": 7, "prediction": 1, "actual": 1}])
    for bad in ([7, ""], [7, {}], "7"):
        with pytest.raises(InputError):
            do(rig, lifecycle.retract, bad)
    done = do(rig, lifecycle.retract, ["old", "7.0", 7])
    assert (done["ids"], done["unknown_ids"], done["predictions"]) == (1, 1, 1)


@pytest.mark.parametrize(
    ("target", "name", "places", "durable"),
    [
        (Target(version="v1"), "v1", [0], True),
        (Target(segment="s", value="x"), "x", [2], False),
        (Target(class_="a"), "a", [3, 4], True),
    ],
)
def test_forgetting_deletes_just_that_and_waiting_ids_do_not_bring_it_back(
    target, name, places, durable, tmp_path
):
    data, batches = config(**MODEL, outcomes=OUTCOMES), stream(1)
    rig, control = Rig(data, tmp_path if durable else None), Rig(data)
    for each in (rig, control):
        play(each, batches[:12])
    before = counted(rig)
    planned = do(rig, lifecycle.forget, target, dry_run=True)
    assert counted(rig) == before
    assert do(rig, lifecycle.forget, target)["predictions"] == planned["predictions"]
    lifetime = [k for k in before if k[1:3] == ("all", target.value) and k[-1] == "count"]
    assert planned["predictions"] == sum(before[k] for k in lifetime if name in k)
    if durable:
        rig.restart()
    for wait in (0, 1000):
        rest = {k: n for k, n in counted(control).items() if all(k[i] != name for i in places)}
        assert counted(rig) == rest != counted(control)
        for each in (rig, control):
            play(each, batches[12:], lambda row: name not in row.values())
            each.wait(wait)
    assert counted(rig).keys() == {k for k in counted(control) if all(k[i] != name for i in places)}


def test_forgetting_reaches_a_version_that_is_only_in_the_store(tmp_path):
    rig = Rig(config(**MODEL, outcomes=OUTCOMES), tmp_path)
    play(rig, stream(2)[:4])
    do(rig, lifecycle.retire, "v1")
    rig.wait(100)
    assert rig.engine.models["m"].record.unloaded
    rest = {key: n for key, n in counted(rig).items() if key[2] is None}
    do(rig, lifecycle.forget, Target(segment="s", every_value=True))
    rig.restart()
    assert counted(rig) == rest


def test_forgetting_all_is_a_new_model(tmp_path):
    data, batches = config(**MODEL, outcomes=OUTCOMES), stream(3)
    rig, fresh = Rig(data, tmp_path), Rig(data)
    play(rig, batches[:8])
    fresh.wait(80)
    do(rig, lifecycle.forget, Target(all=True))
    assert not counted(rig)
    rig.restart()
    for each in (rig, fresh):
        play(each, batches[8:])
    assert counted(rig) == counted(fresh) != {}


def test_each_frees_its_place_under_the_limits():
    limits = {"versions": 1, "classes": 2, "segment_values": 1}
    monitor = Monitor(config({"limits": limits}, classes=None, segments=["s"]))
    row = {"id": 1, "version": "old", "prediction": "typo", "s": "ann@example.com"}
    monitor.observe_many([row, row | {"id": 2, "prediction": "ham"}])
    new = {"version": "new", "prediction": "spam", "actual": "ham", "s": "US"}
    for change in (lambda: monitor.forget(class_="typo"), lambda: monitor.retire(version="old")):
        assert monitor.observe_many([new]).rejected
        change()
    monitor.forget(segment="s", value="ann@example.com")
    monitor.observe(**new)
    monitor.observe(id=1, actual="ham")
    text = scrape(monitor)
    assert 'value="US"' in text and "typo" not in text and "example.com" not in text


def test_a_declared_class_starts_again_from_nothing():
    monitor = Monitor(config(classes=["a", "b"], windows={"all": {"lifetime": True}}))
    monitor.observe_many([{"id": 1, "prediction": "a"}, {"prediction": "b", "actual": "b"}])
    monitor.forget(class_="a")
    monitor.observe_many([{"id": 1, "actual": "b"}, {"prediction": "a", "actual": "a"}])
    assert monitor.report().to_dict()["matrix"] == [[1, 0], [0, 1]]


def test_a_retired_version_resolves_now_and_only_a_prediction_brings_it_back(tmp_path):
    rig = Rig(with_rules(LOW_RECALL, windows=WINDOWS), tmp_path)
    rig.send([*pairs(misses=5, version="v7"), {"id": 1, "prediction": 0, "version": "v7"}])
    assert do(rig, lifecycle.retire, "v7", dry_run=True)["alerts"] == 1
    assert rig.wait(1) == "firing"
    assert do(rig, lifecycle.retire, "v7")["alerts"] == 1
    rig.restart()
    assert rig.send([{"id": 1, "actual": 1}]) == "no_data"
    assert [own.end for own in rig.engine.alerts.incidents.newest_first()] == [START + 1]
    model = rig.engine.snapshot(rig.now).model()
    assert "v7" not in model.live_versions and model.report("all", "v7")["pairs"] == 6
    assert rig.send(pairs(misses=1, version="v7")) == "firing"


@pytest.mark.parametrize("rule", [LOW_RECALL, {"metric": "recall", "falls_below": 0.8}])
def test_a_forgotten_value_leaves_alerts_and_incidents_and_the_words_of_others(rule):
    now = START
    rules = rule | {"segment": "s"}, LOW_RECALL | {"name": "overall", "window": "last"}
    windows = WINDOWS | {"last": {"last": 500}}
    monitor = Monitor(with_rules(*rules, windows=windows, segments=["s"]), clock=lambda: now)
    for ann in (pairs(hits=400), pairs(misses=400)):
        now += 600
        monitor.observe_many([*pairs(hits=100, s="US"), *(r | {"s": "ann@x.org"} for r in ann)] * 2)
        monitor.alerts()
    monitor.observe_many(pairs(misses=50, s="ann@x.org"))
    assert ["ann@x.org" in own["explanation"] for own in monitor.incidents()] == [True, True]
    done = monitor.forget(segment="s", value="ann@x.org")
    assert (done["alerts"], done["incidents"]) == (1, 1)
    assert "x.org" not in str([monitor.incidents(), monitor.alerts()])
    assert [(own["alert"], own["end"]) for own in monitor.incidents()] == [("overall", None)]
    monitor.observe_many(pairs(hits=5, s="ann@x.org"))
    assert [own["name"] for own in monitor.alerts() if own["state"] == "firing"] == ["overall"]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({}, "forget one thing"),
        ({"version": "", "all": True}, "forget one thing"),
        ({"segment": "s"}, "its value or"),
        ({"all": True, "value": "x"}, "its value or"),
        ({"segment": "s", "value": "y"}, "no s value 'y'"),
        ({"version": "v9"}, "no version 'v9'"),
        ({"class_": "a"}, "multilabel model cannot"),
    ],
)
def test_what_cannot_be_forgotten_is_refused(target, message):
    monitor = Monitor(config(classes=None, multilabel=True, segments=["s"]))
    monitor.observe(prediction=["a"], actual=["a"], s="x")
    with pytest.raises(InputError, match=message):
        monitor.forget(**target)
    with pytest.raises(InputError, match="unnamed version"):
        monitor.retire(version="")
