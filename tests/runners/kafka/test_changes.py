"""Workers' changes, against what one engine makes of the same events."""

import heapq
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.load import validate
from monitor.engine.engine import Engine
from monitor.events.table import Records
from monitor.runners.workers.messages import change_message
from monitor.runners.workers.shard import Shard
from monitor.runners.workers.store import StateStore
from tests.support.fleet import START, WINDOWS, Fleet, config_of, random_row, reports
from tests.support.kafka import State


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.long(quick=1)
def test_every_report_equals_one_process_s_through_crashes_and_replays(seed):
    assume = {"class": "b", "after": "60s", "when_predicted": ["a", "b"] if seed == 3 else None}
    outcomes = {"horizon": "200s", "settled_after": "90s", "assume": assume if seed % 2 else None}
    config = config_of({"classes": list("cab"), "outcomes": outcomes})
    chance, fleet, single = random.Random(seed), Fleet(config), Engine(config, START)
    sent, checkpoints = [], [(State(), 0)] * fleet.partitions
    for _ in range(40):
        single.advance(fleet.now + (pause := chance.randrange(40)))
        fleet.wait(pause)
        rows = [random_row(chance, fleet.now) for _ in range(chance.randrange(1, 30))]
        single.apply(Records(rows), fleet.now)
        # A router that restarts sends some records again, in a batch with new ones.
        first = max(0, len(sent) - chance.choice([0, 0, 7, 50]))
        sent += rows
        fleet.route(sent[first:], first)
        fleet.join()
        number = chance.randrange(fleet.partitions)
        if chance.random() < 0.5:
            checkpoints[number] = State(fleet.states[number]), fleet.done[number]
        else:
            state, fleet.done[number] = checkpoints[number]
            fleet.states[number] = State(state)
            fleet.join()
        fleet.serve()
    expected = single.snapshot(fleet.now).model("m")
    assert reports(fleet.model()) == reports(expected)
    assert expected.activity.join["corrections"] and expected.activity.rejected and fleet.repeats


def test_an_old_and_a_new_owner_may_publish_in_any_interleaving():
    fleet, chance = Fleet(config_of(), partitions=1), random.Random(1)
    for number in range(20):
        fleet.publish({"id": number // 2, "prediction": "a", "actual": "ab"[number % 2]})
    owners, fleet.changes = [fleet.changes[:15], fleet.changes[:]], []
    while any(owners):
        fleet.changes.append(chance.choice([unsent for unsent in owners if unsent]).pop(0))
    fleet.serve()
    assert (fleet.report()["matrix"], fleet.repeats) == ([[0, 0], [10, 0]], 15)


def test_a_recreated_input_topic_is_not_taken_for_repeats():
    fleet, hit = Fleet(config_of()), {"prediction": "a", "actual": "a"}
    # At first, as before an upgrade, messages name no id. Then each topic's records come twice.
    for topic_id, records, pairs in [("", 10, 10), ("x", 10, 10), ("y", 15, 25), ("y", 15, 25)]:
        fleet.topic_id, fleet.offset = topic_id, 0
        fleet.send(*[hit] * records)
        assert fleet.report()["pairs"] == pairs


def test_a_replay_under_a_new_config_gives_the_same_changes():
    fleet = Fleet(config_of({"outcomes": {"assume": {"class": "a", "after": "1s"}}}), partitions=1)
    fleet.publish({"id": 1, "prediction": "b", "timestamp": START - 5})
    first, fleet.changes = fleet.changes, []
    fleet.config, fleet.now, fleet.states, fleet.done = config_of(), START + 99, [State()], [0]
    fleet.join()
    assert fleet.changes == first


def test_names_learned_in_a_dropped_checkpoint_are_stored_by_the_replay():
    fleet = Fleet(config_of(), partitions=1)
    fleet.send({"id": 1, "prediction": "a"})
    fleet.states, fleet.done = [State()], [0]
    fleet.join()
    fleet.shards = [Shard("g", "by-id", 0)]
    fleet.send({"id": 1, "actual": "b"})
    assert fleet.report()["matrix"] == [[0, 0], [1, 0]]


def test_ids_are_assumed_and_expire_with_no_traffic_and_leave_no_state():
    fleet = Fleet(config_of({"outcomes": {"horizon": "1h", "assume": {"class": "a", "after": 60}}}))
    fleet.send(*({"id": f"id-{n}", "prediction": "b"} for n in range(30)))
    fleet.wait(59)
    assert fleet.report()["awaiting_outcome"] == 30
    fleet.wait(1)
    assert fleet.report()["matrix"] == [[0, 30], [0, 0]]
    fleet.wait(3600)
    assert not [key for state in fleet.states for key in state if b"id-" in key + state[key]]


def test_after_a_gap_older_predictions_stay_as_they_were():
    fleet = Fleet(config_of({"classes": ["a", "b"]}), partitions=1)
    fleet.send({"id": 1, "prediction": "a", "actual": "a"})
    fleet.publish({"id": 1, "actual": "b"}, {"id": 2, "prediction": "b"})
    fleet.changes.clear()
    fleet.send({"id": 1, "actual": "a"}, {"id": 2, "actual": "b"}, {"id": 3, "prediction": "b"})
    fleet.send({"id": 3, "actual": "a"})
    assert fleet.report()["matrix"] == [[1, 1], [0, 0]]


def test_records_lost_to_retention_are_reported_and_the_rest_are_joined():
    fleet = Fleet(config_of(), partitions=1)
    fleet.send({"id": 1, "prediction": "a"})
    fleet.logs[0] += [None, None]
    fleet.done[0] += 2
    fleet.publish({"id": 1, "actual": "a"})
    message = change_message.decode(fleet.changes[0])
    assert (message.topic, message.lost) == ("by-id", 2)
    fleet.serve()
    assert fleet.report()["matrix"] == [[1]]


def test_workers_that_start_afresh_are_not_taken_for_repeats():
    fleet = Fleet(config_of(), partitions=1)
    fleet.send({"prediction": "a", "actual": "a"})
    fleet.logs, fleet.states, fleet.done, fleet.now = [[]], [State()], [0], START + 1
    fleet.send({"prediction": "a", "actual": "a"})
    assert fleet.report()["pairs"] == 2


def test_a_refused_version_moves_nothing_even_once_it_is_admitted():
    fleet = Fleet(config_of(limits={"versions": 1}))
    fleet.send({"id": 1, "version": "1", "prediction": "a"})
    fleet.send({"id": 1, "version": "2", "prediction": "a"})
    fleet.engine.configure(config_of())
    fleet.send({"id": 1, "actual": "a"}, {"id": 2, "version": "2", "prediction": "a"})
    assert [fleet.report(version=v)["pairs"] for v in "12"] == [1, 0]
    assert fleet.report(version="2")["awaiting_outcome"] == 1
    assert fleet.model().activity.rejected == {"too_many_versions": 1}


def test_a_refused_outcome_leaves_the_pair_for_a_later_one_to_move():
    fleet = Fleet(config_of())
    fleet.engine.configure(config_of(limits={"classes": 2}))
    fleet.send({"id": 1, "prediction": "a", "actual": "b"}, {"id": 2, "prediction": "a"})
    fleet.send({"id": 1, "actual": "c"}, {"id": 2, "actual": "c"})
    assert (fleet.report()["matrix"], fleet.report()["awaiting_outcome"]) == ([[0, 0], [1, 0]], 1)
    fleet.engine.configure(config_of())
    fleet.send({"id": 1, "actual": "a"}, {"id": 2, "actual": "a"})
    for window in WINDOWS:
        assert np.sum(fleet.report(window)["matrix"]) == fleet.report(window)["matrix"][0][0] == 2


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.long(quick=1)
def test_no_count_goes_negative_as_limits_and_windows_change_and_changes_are_lost(seed):
    model = {"outcomes": {"horizon": "100s"}}
    chance, fleet = random.Random(seed), Fleet(config_of(model))
    for step in range(60):
        limits = {"classes": 2 + step // 15, "segment_values": 1 + step // 9}
        limits["versions"] = chance.choice([1, 2, 3])
        model["windows"] = WINDOWS | {"new": {"duration": f"{1 + step // 10}h"}}
        fleet.engine.configure(config_of(model, limits=limits, retire_after="30s"))
        rows = [random_row(chance, fleet.now) for _ in range(12)]
        for row in rows:
            row |= {"country": chance.randrange(9), "version": chance.randrange(1 + step % 4)}
        fleet.publish(*rows)
        if chance.random() < 0.1:
            fleet.changes.pop(0)
        fleet.wait(chance.randrange(20))
        fleet.model()
    assert {"too_many_versions", "too_many_classes"} <= fleet.model().activity.rejected.keys()


def test_a_model_that_only_workers_know_is_rejected_until_serve_has_it():
    fleet = Fleet(config_of(), partitions=1)
    fleet.engine = Engine(validate({"models": {"other": {"windows": WINDOWS}}}), START)
    fleet.send({"id": 1, "prediction": "a"}, {"model": "nobody's", "prediction": "a"})
    assert fleet.engine.unrouted == {"unknown_model": 2}
    fleet.engine.configure(config_of())
    fleet.send({"id": 1, "actual": "a"}, {"prediction": "a", "actual": "a"})
    assert fleet.report()["matrix"] == [[1]]


def test_a_row_too_old_to_count_anywhere_is_rejected():
    fleet = Fleet(config_of({"windows": {"hour": {"duration": "1h"}}, "history": False}))
    hit = {"prediction": "a", "actual": "a"}
    fleet.send(hit, hit | {"timestamp": START - 7200})
    assert (fleet.report("hour")["pairs"], fleet.model().activity.rejected) == (1, {"too_old": 1})


def test_a_segment_value_is_whole_whichever_partition_met_it_first():
    fleet = Fleet(config_of(limits={"segment_values": 2}))
    pair = {"prediction": "a", "actual": "a"}
    fleet.send({"id": "first", "country": "de", **pair})
    fleet.send(*({"id": n, "country": f"c{n}", **pair} for n in range(50)))
    fleet.send(*({"id": -n, "country": "de", **pair} for n in range(1, 50)))
    assert fleet.report(segment="country", value="de")["pairs"] == 50
    assert fleet.report(segment="country", value="__other__")["pairs"] == 49


def test_a_large_batch_is_cut_into_records_that_brokers_accept():
    fleet = Fleet(config_of(), partitions=1)
    ids = [f"{number:060}" for number in range(12_000)]
    fleet.send(*({"id": name, "version": v, "prediction": "a"} for v in "123" for name in ids))
    fleet.publish(*({"id": name, "actual": "a"} for name in ids))
    assert max(map(len, [*fleet.logs[0], *fleet.changes, *fleet.states[0].values()])) < 510_000
    fleet.serve()
    assert [fleet.report(version=v)["pairs"] for v in "123"] == [12_000] * 3
    assert sum(fleet.model().activity.delays) == 36_000


@given(st.lists(st.none() | st.integers(0, 9), max_size=80))
def test_a_queue_in_quix_state_gives_the_earliest_first(steps):
    store, expected = StateStore(State()), []
    for serial, time in enumerate(steps):
        if time is not None:
            store.enqueue(b"q", time, b"%d" % serial)
            heapq.heappush(expected, (time, serial))
        elif expected:
            assert store.dequeue(b"q") == b"%d" % heapq.heappop(expected)[1]
        assert store.earliest(b"q") == (expected[0][0] if expected else None)
