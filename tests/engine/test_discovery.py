"""Models that the config does not declare, and that events bring."""

import json

import pytest

from monitor import Monitor
from monitor.config.load import validate
from monitor.core.errors import ConfigError, InputError, StorageError
from monitor.engine.lifecycle import Target, forget, forget_selection, select
from monitor.engine.preview import declared_models, preview
from monitor.events.table import Records
from monitor.runners.workers.serving import orders
from tests.support.alerting import START, Rig, pairs
from tests.support.basics import run
from tests.support.fleet import Fleet
from tests.support.monitors import scrape

ANY = {"models": {"*": None}}


@pytest.fixture
def rig(tmp_path):
    rig = Rig(ANY | {"limits": {"models": 3}}, tmp_path)
    yield rig
    rig.state.close()


def counts(engine):
    models = engine.snapshot(engine.now).models
    return {name: model.report("total")["pairs"] for name, model in models.items()}


def test_models_keep_their_counts_through_a_restart_a_reload_and_being_declared(rig):
    assert counts(rig.engine) == {}
    rig.send(pairs(2, model="a") + pairs(3) + pairs(1, model=" b ") + pairs(4, model="b"))
    expected = {"a": 2, "default": 3, "b": 5}
    assert counts(rig.engine) == expected
    assert {alert.slice["model"] for alert in rig.engine.alerts.statuses} == set(expected)
    rig.restart()
    assert counts(rig.engine) == expected
    assert (list(preview(validate(ANY), rig.folder)), declared_models(rig.folder)) == ([], [])
    rig.reload({"models": {"a": {"classes": [0, 1]}}})
    assert (counts(rig.engine), declared_models(rig.folder)) == ({"a": 2}, ["a"])
    rig.reload(ANY)
    assert counts(rig.engine) == {"default": 3, "b": 5}
    rig.send(pairs(1, model="a"))
    assert counts(rig.engine) == expected | {"a": 3}


def test_a_rule_remembers_a_discovered_model_across_a_restart(tmp_path):
    rig = Rig(ANY | {"alerts": [{"name": "New", "new_class_after": "1h"}]}, tmp_path)
    rig.send(pairs(1, 1, model="a"))
    rig.wait(3601)
    rig.restart()
    rig.send([{"model": "a", "prediction": "odd", "actual": 1}])
    rig.state.close()
    assert [change.alert.slice["class"] for change in rig.transitions] == ["odd"]


@pytest.mark.parametrize(
    "row",
    [
        {"model": "a", "prediction": 1, "score": 7},
        {"model": "a", "actual": 1},
        {"model": "a", "prediction": "x", "actual": "y", "score_z": 0.1, "score_x": 0.9},
        {"model": "a*", "prediction": 1},
        {"model": "a" * 257, "prediction": 1},
    ],
)
def test_a_rejected_row_makes_no_model(tmp_path, row):
    rig = Rig(ANY | {"limits": {"classes": 2}}, tmp_path)
    rig.send([row])
    rig.restart()
    rig.state.close()
    assert (counts(rig.engine), sum(rig.engine.unrouted.values())) == ({}, 1)
    assert declared_models(tmp_path) == []


def test_a_model_past_the_limit_is_refused_until_one_is_forgotten(rig):
    rows = [{"model": "bad"}, *(row for name in "abcda" for row in pairs(1, model=name))]
    receipt = rig.engine.apply(Records(rows), rig.now).receipt()
    assert [error["row"] for error in receipt.errors] == [1, 5]
    assert "limits.models" in receipt.errors[1]["reason"]
    forget(rig.engine, "b", Target(all=True))
    rig.send(pairs(1, model="d") + pairs(1, model="b"))
    rig.restart()
    assert counts(rig.engine) == {"a": 2, "c": 1, "d": 1}
    assert "b" not in {alert.slice["model"] for alert in rig.engine.alerts.statuses}
    assert declared_models(rig.folder) == []


def test_a_model_whose_first_commit_failed_does_not_exist(rig):
    rig.engine.apply(Records(pairs(1, model="a")), rig.now)
    rig.state.undo(StorageError("the disk is full"))
    assert (rig.state.engine.models, rig.state.engine.config.alerts) == ({}, [])


def test_stored_counts_are_not_misread_under_a_patterns_settings(tmp_path):
    rig = Rig({"models": {"a": {"multilabel": True}}}, tmp_path)
    rig.send([{"prediction": ["x"], "actual": ["x"]}])
    rig.reload(ANY)
    (error,) = rig.engine.apply(Records(pairs(1, model="a")), rig.now).receipt().errors
    assert "`multilabel` cannot change" in error["reason"]
    rig.send(pairs(1, model="b"))
    with pytest.raises(ConfigError, match="`multilabel` cannot change"):
        rig.engine.check(validate({"models": {"*": {"multilabel": True}}}))
    rig.state.close()


def test_in_python_single_records_discover_models_and_raise_past_the_limit():
    monitor = Monitor({"models": {"*": {"classes": [0, 1]}}, "limits": {"models": 2}})
    assert monitor.alerts() == []
    with pytest.raises(InputError, match="no model yet"):
        monitor.report()
    for name in ["a", None] * 3:
        monitor.observe(name, prediction=1, actual=1)
    with pytest.raises(InputError, match=r"limits\.models"):
        monitor.observe("b", prediction=1, actual=1)
    assert monitor.report("default", "day").to_dict()["pairs"] == 3
    monitor.forget("a", all=True)
    monitor.observe("b", prediction=1, actual=1)
    with pytest.raises(InputError, match=r"limits\.models"):
        monitor.observe("a", prediction=1, actual=1)
    assert 'model="b"' in scrape(monitor) and 'model="a"' not in scrape(monitor)


def test_with_workers_ids_of_undeclared_models_fall_due_and_the_limit_holds():
    assume = {"assume": {"class": 0, "after": "1m"}, "horizon": "2m"}
    fleet = Fleet(validate({"models": {"*": {"outcomes": assume}}, "limits": {"models": 1}}))
    fleet.send({"model": "bad", "prediction": 1, "score": 7})
    fleet.send(*({"model": "a", "id": number, "prediction": 1} for number in range(9)))
    fleet.send({"model": "a", "prediction": 1, "score": 7}, *pairs(2, model="b"))
    fleet.wait(200)  # each tick comes from a new router, which has seen no model
    assert counts(fleet.engine) == {"a": 9}
    assert sum(fleet.engine.models["a"].record.activity.rejected.values()) == 1
    assert fleet.engine.unrouted["too_many_models"] == 2


def test_with_workers_a_forgotten_model_comes_back_only_with_new_events():
    fleet = Fleet(validate(ANY))
    fleet.send({"model": "a", "id": 1, "prediction": 1})
    fleet.publish(*pairs(5, model="a"))  # still on their way to `serve`
    selection = select(fleet.engine, "a", Target(all=True), workers=True)
    forget_selection(fleet.engine, selection, dry_run=False)
    fleet.orders.place(orders.erasure(fleet.engine.config, selection))
    fleet.send_orders()
    fleet.wait(1)
    assert (counts(fleet.engine), list(fleet.orders)) == ({}, [])
    fleet.send({"model": "a", "id": 1, "actual": 1}, *pairs(2, model="a"))
    assert counts(fleet.engine) == {"a": 2}


@pytest.mark.parametrize("command", ["replay", "report"])
def test_commands_on_files_discover_models(tmp_path, command):
    rows = pairs(40, model="risk_a") + pairs(misses=40, model="risk_b") + pairs(misses=40)
    rows += pairs(misses=40, model="other")
    lines = (json.dumps(row | {"timestamp": START - 1e8 + n}) for n, row in enumerate(rows))
    (tmp_path / "events.jsonl").write_text("\n".join(lines))
    (tmp_path / "c.yaml").write_text("""
        models: {"risk_*": {fields: {version: build}}, "*": }
        alerts: [{name: Low, model: [risk_*, default], metric: recall, window: total, below: 0.5}]
    """)
    ended = run(command, "events.jsonl", "--config", "c.yaml", cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    if command == "replay":
        fired = [
            name
            for name in ("risk_a", "risk_b", "default", "other")
            if f"'{name}' fired once" in ended.stdout
        ]
        assert fired == ["risk_b", "default"]
    else:
        assert all(name in ended.stdout for name in ("risk_a", "risk_b", "default", "other"))
