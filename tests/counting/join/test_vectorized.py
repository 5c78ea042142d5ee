"""The join's fast path gives the changes and the entries that the matcher gives."""

import sys

import numpy as np
import pytest

from monitor.core.clock import Clock
from monitor.core.storage import codec, keys
from monitor.core.storage.store import MemoryStore
from monitor.counting.counts.changes import EFFECTIVE_TIME, NO_ANSWER, UNTIMED, Changes
from monitor.counting.join import joiner, vectorized
from monitor.counting.join.matcher import Entry
from monitor.events.fields.reviewers import REVIEWER

HORIZON, BATCHES, ROWS, IDS = 10, 30, 120, 900


def stream(seed):
    """Predictions, outcomes and pairs on a few ids, under a config that changes now and then."""
    random = np.random.default_rng(seed)
    for now in range(BATCHES):
        kind, zeros = random.choice(3, ROWS, p=[0.45, 0.45, 0.1]), np.zeros(ROWS, np.uint8)
        time, sequence = now - random.random(ROWS), 2 * (now * ROWS + np.arange(ROWS))
        classes = random.integers(2, 400, ROWS) * (kind != 1)
        rows = Changes(
            actual=random.integers(2, 400, ROWS) * (kind > 0),
            predicted=np.where(random.random(ROWS) < 0.2, NO_ANSWER, classes),
            bin=random.integers(0, 1800, ROWS),
            slices=random.integers(0, 9, (ROWS, now // 7 % 3), np.uint16),
            class_bins=random.integers(0, 9, (ROWS, now // 11 % 2 * 200), np.uint16),
            version=random.choice([0, 70_000], ROWS),
            time=time,
            outcome_time=time,
            sequence=sequence,
            matched=sequence,
            assumed=zeros > 0,
            sign=zeros + 1,
            cause=zeros,
        )
        if now % 3 == 0:
            untimed = (kind > 0) & (random.random(ROWS) < 0.5)
            rows.optional[EFFECTIVE_TIME] = np.where(untimed, UNTIMED, np.nan)
        if now % 5 < 2:
            rows.optional[REVIEWER] = random.choice([np.nan, np.nan, 1, 2], ROWS)
        yield now, list(map(str, random.integers(0, IDS, ROWS))), rows


def listed(changes):
    """Each prediction's changes in their order, without the zeros that only pad a row."""
    names = [*Changes.arrays(), "effective_time"]
    columns = (getattr(changes, name).tolist() for name in names)
    rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    for row in rows:
        row["slices"] = list(filter(None, row["slices"]))
        row["class_bins"] = np.trim_zeros(row["class_bins"], "b")
    return sorted(rows, key=lambda row: row["sequence"])


def results(seed):
    model_ids, sequence = joiner.Joiner(store := MemoryStore(), "m", HORIZON, None), 1 << 40
    for now, ids, rows in stream(seed):
        joined = model_ids.join(ids, rows, Clock(now))
        stored = store.get([keys.of("m") + id.encode() for id in ids])
        entries = [codec.decode(entry, Entry) for entry in stored]
        yield listed(joined.changes), joined.totals, joined.held, sorted(joined.delays), entries
        if now % 4 == 0:  # in between, rows meet ids that are past the horizon
            due, sequence = model_ids.sweep(Clock(now), sequence, IDS)
            yield due.changes and listed(due.changes), due.totals


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_the_matcher(seed, monkeypatch):
    def first_outcomes(*arguments, real=vectorized.first_outcomes):
        taken.append(found := real(*arguments))
        return found

    taken = []
    monkeypatch.setattr(vectorized, "first_outcomes", first_outcomes)
    fast = list(results(seed))
    assert sum(len(matched.rows) for matched in filter(None, taken)) > 50
    monkeypatch.setattr(joiner, "_MIN_VECTORIZED_ROWS", sys.maxsize)
    assert fast == list(results(seed))


@pytest.mark.parametrize(
    "spell", ["é{}".format, ("x" * 200 + "{}").format, lambda n: "a" + "\0" * int(n)]
)
def test_ids_that_begin_alike_stay_apart(spell):
    def changes(spell):
        model_ids = joiner.Joiner(MemoryStore(), "m", HORIZON, None)
        batches = ((list(map(spell, ids)), rows, Clock(now)) for now, ids, rows in stream(0))
        return [listed(model_ids.join(*batch).changes) for batch in batches]

    assert changes(spell) == changes(str)
