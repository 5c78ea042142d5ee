"""A slip in the config can be undone, and `check --data` says beforehand what an edit will do."""

import json

import pytest

from monitor.engine.lifecycle import Target, forget
from tests.support.alerting import START, Rig, pairs
from tests.support.basics import run
from tests.support.monitors import config

DAY = 86400
WINDOWS = {
    "total": {"lifetime": True},
    "recent": {"last": 50},
    "news": {"duration": "9d", "by": "outcome_time"},
}
GOOD = config(windows=WINDOWS, segments=["s"], outcomes={"settled_after": "10d"})


def edited(**keys):
    return GOOD | {"models": {"m": GOOD["models"]["m"] | keys}}


SLIPS = {
    "windows removed": edited(windows={"other": {"duration": "1h"}}),
    "windows renamed": edited(windows={f"{name}2": own for name, own in WINDOWS.items()}),
    "windows resized": edited(
        windows={"total": {"last": 3}, "recent": {"last": 5}, "news": {"duration": "1h"}}
    ),
    "segment removed": edited(segments=[]),
    "model renamed": {"models": {"n": GOOD["models"]["m"]}},
    "no history": edited(history=False),
    "keep shortened": edited(history={"keep": "2d"}),
    "settled_after changed": edited(outcomes={"settled_after": "1d"}),
}


@pytest.fixture
def rig(tmp_path):
    rig = Rig(GOOD, tmp_path)
    for days in (100, 20, 0):
        rig.apply(pairs(7, 3, s="x", timestamp=START - days * DAY))
    rig.apply([{"id": "late", "prediction": 0, "s": "x"}])
    yield rig
    rig.state.close()


def counted(rig):
    model = rig.engine.snapshot(rig.now).model()
    found = {name: model.report(name, None, "s", "x")["matrix"] for name in WINDOWS}
    edges = [int(START // DAY + days) * DAY for days in (-200, 30)]
    (history,) = model.history("").between(edges, 0, False)
    return found, history.keys.tolist(), history.values.tolist()


@pytest.mark.parametrize("name", SLIPS)
def test_the_old_config_brings_back_all_that_was_counted(rig, name):
    before = counted(rig)
    rig.reload(SLIPS[name])
    for _ in range(4):
        rig.wait(DAY), rig.wait(600), rig.restart()
    rig.reload(GOOD)
    rig.restart()
    assert counted(rig) == before


@pytest.mark.parametrize("name", ["windows removed", "windows resized", "no history"])
def test_what_is_set_aside_follows_its_predictions_and_counts_on_afterwards(rig, name):
    rig.reload(SLIPS[name])
    rig.apply(
        [{"id": "late", "actual": 0}, {"id": "between", "prediction": 1, "actual": 1, "s": "x"}]
    )
    rig.restart()
    rig.reload(GOOD)
    rig.apply([{"id": "between", "actual": 0}, *pairs(1, s="x")])
    windows, _, history = counted(rig)
    # The prediction from between is either counted whole, with its correction, or not at all.
    assert windows["total"] == [[1, 1], [9, 22]]
    assert windows["recent"] == [[1, name == "no history"], [9, 22]]
    assert history == ([1, 9, 22] if name == "no history" else [1, 1, 9, 22])


def test_a_renamed_window_keeps_its_counts(rig):
    before = counted(rig)[0]
    rig.reload(SLIPS["windows renamed"])
    model = rig.engine.snapshot(rig.now).model()
    assert {name: model.report(f"{name}2")["matrix"] for name in WINDOWS} == before


def test_a_shorter_keep_does_delete_what_comes_after_it(rig):
    rig.reload(SLIPS["keep shortened"])
    before = START // DAY * DAY + 5 * DAY
    for day in range(10):
        rig.wait(DAY), rig.wait(600), rig.apply(pairs(1) if day == 5 else [])
    rig.reload(GOOD)
    history = rig.engine.snapshot(rig.now).model().history("")
    edges = [int(before) + days * DAY for days in (-200, 0, 5)]
    assert [own.values.sum() for own in history.between(edges, 0, False)] == [31, 0]


def test_forgetting_reaches_what_is_set_aside(rig):
    rig.reload(SLIPS["windows removed"])
    forget(rig.engine, "m", Target(class_="0"))
    rig.reload(GOOD)
    assert counted(rig)[0]["recent"] == [[0, 0], [0, 21]]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("windows removed", "The counts of window 'recent' are set aside"),
        ("windows renamed", "of window 'recent' go on as those of window 'recent2'"),
        ("segment removed", "Segment 's' takes no new predictions"),
        ("model renamed", "Model 'm': its counts are kept"),
        ("no history", "The counts of history are set aside"),
        ("keep shortened", "History shows only the last 2d"),
        ("settled_after changed", "It changes no counts"),
    ],
)
def test_check_says_what_an_edit_will_do_while_the_data_is_in_use(rig, check_data, name, words):
    before = counted(rig)
    assert words in check_data(SLIPS[name], rig.folder)
    assert counted(rig) == before


@pytest.fixture
def check_data(tmp_path_factory):
    def checked(settings, folder):
        (file := tmp_path_factory.mktemp("config") / "c.yaml").write_text(json.dumps(settings))
        return run("check", "--config", file, "--data", folder).stdout

    return checked


def test_check_refuses_what_the_service_would_and_a_folder_with_no_data(rig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("empty")
    (file := folder / "c.yaml").write_text(json.dumps(edited(multilabel=True)))
    for data, words in ((rig.folder, "`multilabel` cannot change"), (folder, "not evalmon's data")):
        ended = run("check", "--config", file, "--data", data)
        assert ended.returncode == 2 and words in ended.stderr
