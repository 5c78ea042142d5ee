"""The contract of `Aggregator`, for every kind that is registered."""

import random
from dataclasses import fields, is_dataclass, replace
from functools import cache

import msgspec
import numpy as np
import pytest

from monitor.config.load import validate
from monitor.core.clock import Clock
from monitor.core.storage.store import MemoryStore
from monitor.counting.aggregators.aggregator import Aggregator, Chunks
from monitor.counting.aggregators.cohorts import Cohorts
from monitor.counting.aggregators.history import HistorySnapshot
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import buckets, cells
from monitor.counting.counts.changes import Changes
from monitor.counting.counts.forgotten import Forgotten
from monitor.engine import aggregators
from monitor.engine.engine import Engine
from monitor.engine.versions import Versions
from monitor.events.table import Records
from tests.support.alerting import START, with_rules

CONFIG = validate(
    with_rules(
        {"name": "floor", "metric": "recall", "falls_below": 0.8, "segment": "s"},
        {"name": "river", "metric": "accuracy", "detector": "page_hinkley"},
        segments=["s"],
        examples=3,
        outcomes={"horizon": 100, "assume": {"class": 0, "after": 40}},
        windows={
            "last": {"last": 20},
            "time": {"duration": 60, "resolution": 10},
            "arrivals": {"duration": 60, "resolution": 10, "by": "outcome_time"},
            "settled": {"duration": 40, "resolution": 10, "offset": 30},
        },
    )
)


def random_row(chance, now):
    row = {"id": chance.randrange(60), "timestamp": now - chance.randrange(50)}
    if chance.random() < 0.5:
        return row | {"actual": chance.randrange(2)}
    return row | {"score": chance.random(), "s": chance.choice("xy")}


@cache
def stream(seed):
    """A model's vocabulary, and the changes that the join gives its aggregators, with the time."""
    chance, engine, found = random.Random(seed), Engine(CONFIG, START), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Versions, "apply", lambda _, __, changes, ___: found.append((engine.now, changes))
        )
        for step in range(20):
            now = START + 9 * step
            engine.apply(Records([random_row(chance, now) for _ in range(25)]), now)
    return engine.models["m"].vocabulary, found


def plain(value):
    """A snapshot as data that can be compared."""
    if isinstance(value, Contents):
        found = value.counts.plane(cells.PREDICTIONS, 0, 1000)
        assert (found.count > 0).all()
        return value.start, value.end, plain(value.counts.keys), plain(value.counts.values)
    if isinstance(value, Cohorts):
        edges = value.edges
        ranked = [replace(p, numbers=edges.searchsorted(p.numbers, "right")) for p in value.parts]
        whole = buckets.total(
            [*ranked, buckets.single(0, cells.EMPTY), buckets.single(1, cells.EMPTY)]
        )
        return plain(value.times), plain(whole)
    if isinstance(value, HistorySnapshot):
        edges = range(int(START) - 60, int(START) + 300, 60)
        return [plain(Contents((own,))) for own in value.between(edges, None, False)]
    if is_dataclass(value):
        return [plain(getattr(value, field.name)) for field in fields(value)]
    if isinstance(value, msgspec.Struct):
        return plain(msgspec.structs.asdict(value))
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind != "f":
        return value.tolist()
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(each) for each in value]
    return f"{value:.9g}" if isinstance(value, float) else value


def snapshots(name, seed, one_by_one=False, restart=False, gone=None, forget_at=0):
    vocabulary, steps = stream(seed)
    build, store = aggregators.specs(CONFIG, "m", vocabulary)[name].build, MemoryStore()

    def restored(now):
        aggregator, chunks = build(now), Chunks(store, b"k")
        aggregator.restore(chunks)
        return aggregator, chunks

    (aggregator, chunks), found = restored(START), []
    for step, (now, changes) in enumerate(steps):
        aggregator.advance(Clock(now))
        if gone and step == forget_at:
            aggregator.forget(gone)
        changes = gone.changes(changes) if gone and step >= forget_at else changes
        rows = range(len(changes))
        for part in [changes.take(slice(n, n + 1)) for n in rows] if one_by_one else [changes]:
            aggregator.apply(part)
        if restart:
            aggregator.store(chunks)
            aggregator, chunks = restored(now)
        found.append(aggregator.snapshot())
    return [plain(each) for each in found]  # last, to show that later changes left them alone


NAMES = list(aggregators.specs(CONFIG, "m", None))
each_aggregator = pytest.mark.parametrize("name", NAMES)


@each_aggregator
def test_a_batch_equals_its_rows_one_by_one(name):
    whole = snapshots(name, 1)
    assert whole == snapshots(name, 1, one_by_one=True)
    assert whole[0] != whole[-1]


@each_aggregator
def test_storing_and_restoring_changes_nothing(name):
    assert snapshots(name, 2) == snapshots(name, 2, restart=True)


@each_aggregator
def test_forgetting_a_slice_leaves_what_never_having_it_would(name):
    late = snapshots(name, 3, restart=True, gone=Forgotten(slices=[1]), forget_at=15)
    never, kept = snapshots(name, 3, gone=Forgotten(slices=[1])), snapshots(name, 3)
    assert late[15:] == never[15:]
    assert late[:15] == kept[:15] or name == "history"  # whose snapshots read the store


@each_aggregator
def test_a_slice_that_gives_up_its_place_is_as_if_it_had_always_been_the_other(name):
    late = snapshots(name, 3, restart=True, gone=Forgotten(into={1: 2}), forget_at=15)
    always = snapshots(name, 3, gone=Forgotten(into={1: 2}))
    assert late[15:] == always[15:] or name == "rule floor"  # whose evidence cannot be added up


@each_aggregator
def test_forgetting_a_class_leaves_none_of_its_pairs(name):
    late = snapshots(name, 3, restart=True, gone=Forgotten(classes=[2]), forget_at=15)
    assert late[15:] == snapshots(name, 3, gone=Forgotten(classes=[2]), forget_at=15)[15:]
    # No older pair comes back into a last-N window, and detectors keep the evidence that they used.
    if name != "window last" and not name.startswith("rule"):
        last, never = late[-1], snapshots(name, 3, gone=Forgotten(classes=[2]))[-1]
        assert last[-1] == never[-1] if name == "cohorts" else last == never


def test_the_contract_covers_every_kind():
    specs = aggregators.specs(CONFIG, "m", None).values()
    assert {type(spec.build(START)) for spec in specs} == set(Aggregator.__subclasses__())


def test_the_stream_has_every_cause_of_a_change():
    changes = Changes.concatenate([changes for _, changes in stream(1)[1]])
    assert set(changes.cause.tolist()) >= {0, 1, 2} and changes.assumed.any()
