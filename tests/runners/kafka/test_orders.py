"""`retract` and `forget` with workers, against what they do in one process."""

import random

import pytest

from monitor.core.storage.store import under
from monitor.engine import lifecycle
from monitor.engine.engine import Engine
from monitor.engine.lifecycle import Target
from monitor.events.table import Records
from monitor.runners.workers import step
from monitor.runners.workers.serving import orders
from tests.support.fleet import START, Fleet, config_of, random_row, reports
from tests.support.kafka import State

SECRET = "ann@example.test"


def retract(fleet, ids, dry_run=False):
    fleet.orders.place(order := orders.retraction(fleet.config, "m", ids, dry_run))
    return order.id


def forget(fleet, **target):
    selection = lifecycle.select(fleet.engine, "m", Target(**target), workers=True)
    lifecycle.forget_selection(fleet.engine, selection, False)
    fleet.orders.place(order := orders.erasure(fleet.config, selection))
    return order.id


def finish(fleet, order):
    fleet.send_orders()
    fleet.join()
    fleet.serve()
    return fleet.orders.take_result(order)


def is_stored(fleet, text):
    stores = [*fleet.states, under(fleet.store, b"w")]
    return any(text.encode() in key + value for store in stores for key, value in store.items())


ACTIONS = [
    None,
    {"version": "2"},
    {"segment": "country", "value": "fr"},
    {"segment": "country", "every_value": True},
    {"all": True},
]


def matrices(model):
    return {
        (version, window): model.report(window, version)["matrix"]
        for version in model.versions
        for window in ("total", "hour", "arrivals")
    }


# A pair of a forgotten class that is in flight is never counted, so it has no place in a `last`
# window for a correction to fill, and leaves no scores behind. See docs/reference/lifecycle.md.
@pytest.mark.parametrize(
    ("target", "in_flight", "figures"),
    [
        *((target, True, reports) for target in ACTIONS),
        ({"class_": "b"}, False, reports),
        ({"class_": "b"}, True, matrices),
    ],
)
@pytest.mark.long(quick=2)
def test_the_counts_equal_one_process_s_through_crashes(target, in_flight, figures):
    config = config_of({"classes": list("abc"), "outcomes": {"horizon": "200s"}})
    chance, fleet, single = random.Random(5), Fleet(config), Engine(config, START)

    def both_get_rows():
        rows = [random_row(chance, fleet.now) for _ in range(40)]
        # One process learns a name even from a duplicate, which a worker does not pass on.
        rows += [{"prediction": "a", "version": "2", "country": name} for name in ("de", "fr")]
        single.apply(Records(rows), fleet.now)
        fleet.publish(*rows)

    for _ in range(4):
        both_get_rows()
        fleet.serve()
        if in_flight:
            both_get_rows()  # their changes reach `serve` only after the request
        if target:
            lifecycle.forget(single, "m", Target(**target))
            order = forget(fleet, **target)
        else:
            ids = [str(number) for number in chance.sample(range(30), 12)]
            answer = lifecycle.retract(single, "m", ids)
            order = retract(fleet, ids)
        checkpoint = [State(state) for state in fleet.states], list(fleet.done)
        fleet.send_orders()
        both_get_rows()
        fleet.send_orders()  # as after a kill of `serve`: this must not touch the newer rows
        fleet.states, fleet.done = checkpoint
        fleet.join()
        both_get_rows()
        fleet.serve()
        result = fleet.orders.take_result(order)
        assert not list(fleet.orders)
        if not target:
            assert (result.ids, result.predictions) == (answer["ids"], answer["predictions"])
        single.advance(fleet.now + 60)
        fleet.wait(60)
    assert figures(fleet.model()) == figures(single.snapshot(fleet.now).model("m"))


def test_a_dry_run_counts_the_workers_ids_and_changes_nothing():
    fleet = Fleet(config_of())
    fleet.send(*({"id": n, "prediction": "a", "actual": "a"} for n in range(9)))
    for _ in range(2):
        result = finish(fleet, retract(fleet, ["1", "2", "never"], dry_run=True))
        assert (result.ids, result.predictions, fleet.report()["pairs"]) == (2, 2, 9)


def test_a_retraction_too_large_for_one_record_is_whole():
    fleet, ids = Fleet(config_of(), partitions=1), [f"{number:060}" for number in range(12_000)]
    fleet.send(*({"id": name, "prediction": "a", "actual": "a"} for name in ids))
    assert finish(fleet, retract(fleet, ids[1:])).ids == 11_999
    assert fleet.report()["pairs"] == 1 and max(map(len, fleet.logs[0])) < 510_000


def test_a_retraction_takes_out_what_serve_counted_and_not_what_it_refused():
    fleet = Fleet(config_of(), partitions=1)
    fleet.engine.configure(config_of(limits={"classes": 2}))
    fleet.send({"id": 0, "prediction": "b", "actual": "b"})
    fleet.send({"id": 1, "prediction": "a", "actual": "b"}, {"id": 2, "prediction": "c"})
    fleet.send({"id": 1, "actual": "c"})
    finish(fleet, retract(fleet, ["1", "2"]))
    assert (fleet.report()["pairs"], fleet.report()["awaiting_outcome"]) == (1, 0)


def test_a_value_that_only_workers_know_by_name_is_forgotten_and_other_stays_exact():
    fleet = Fleet(config_of())
    fleet.send({"id": 1, "country": "de", "prediction": "a"})
    fleet.engine.configure(config_of(limits={"segment_values": 1}))
    fleet.send({"id": 2, "country": SECRET, "prediction": "a"})
    assert is_stored(fleet, SECRET)
    finish(fleet, forget(fleet, segment="country", value=SECRET))
    fleet.send({"id": 2, "actual": "a"})
    other = fleet.report(segment="country", value="__other__")
    assert (other["pairs"], other["awaiting_outcome"]) == (1, 0)
    assert not is_stored(fleet, SECRET)


def test_forgetting_all_deletes_the_ids_a_few_at_a_time_and_spares_new_ones(monkeypatch):
    monkeypatch.setattr(step, "_MAX_IDS", 1)
    fleet = Fleet(config_of(), partitions=1)
    for number in range(5):
        fleet.send({"id": f"{SECRET}{number}", "country": SECRET, "prediction": "a"})
    finish(fleet, forget(fleet, all=True))
    fleet.send({"id": "new", "prediction": "b"})
    assert is_stored(fleet, SECRET)
    for _ in range(4):
        fleet.tick()
    fleet.send({"id": "new", "actual": "b"})
    assert not is_stored(fleet, SECRET) and fleet.report()["matrix"] == [[1]]
