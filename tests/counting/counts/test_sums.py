"""Weights, amounts, ids and assumptions, from encoded rows through the join to counts."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.core.clock import Clock
from monitor.core.storage import codec
from monitor.core.storage.store import MemoryStore
from monitor.counting.aggregators.last import LastWindow
from monitor.counting.aggregators.windows import LifetimeWindow
from monitor.counting.counts import cells, exact
from monitor.counting.counts.changes import Changes
from monitor.counting.join.joiner import Joiner
from monitor.counting.join.matcher import Assumption

A, B = 2, 3  # class codes


def row(sequence, predicted=0, actual=0, **values):
    zero = np.zeros(1, np.uint16)
    arrays = dict.fromkeys(Changes.arrays(), zero) | {"sign": zero + 1, "assumed": zero > 0}
    arrays |= {"predicted": zero + predicted, "actual": zero + actual, "slices": zero[None] + 1}
    arrays |= {"class_bins": np.zeros((1, 0), np.uint16), "sequence": np.array([sequence])}
    return Changes(**arrays, optional={name: np.array([v], float) for name, v in values.items()})


@given(st.lists(st.floats(-1e20, 1e20).filter(lambda x: abs(x) > 0.01), min_size=1))
def test_sums_are_exact(values):
    total = exact.carried(exact.digits(np.array(values)).sum(axis=0, keepdims=True))
    assert exact.floats(total)[0] == pytest.approx(float(sum(map(Fraction, values))), rel=1e-15)


def test_a_correction_and_its_reverse_leave_no_residue():
    small, large = row(0, A, A, weight=0.1, amount=0.07), row(0, A, A, weight=3e5, amount=1e7 / 3)
    left = cells.total([cells.total([small.delta, large.delta]), -large.delta])
    assert not cells.total([left, -small.delta])


@pytest.mark.parametrize("seed", range(5))
def test_windows_sum_the_values_that_stand(seed):
    """An outcome's value replaces the prediction's, whichever comes first."""
    chance, joiner = random.Random(seed), Joiner(MemoryStore(), "m", 1e9, None, keep_ids=True)
    windows, predictions, outcomes = [LifetimeWindow(), LastWindow(99)], {}, {}
    for step in range(200):
        name = str(chance.randrange(30))
        values = {k: chance.random() * 99 for k in ("weight", "amount") if chance.random() < 0.4}
        if chance.random() < 0.4:
            predictions.setdefault(name, values)
            event = row(2 * step, predicted=A, **values)
        else:
            actual = chance.choice([A, B])
            outcomes[name] = outcomes.get(name, {}) | values | {"actual": actual}
            event = row(2 * step, actual=actual, **values)
        if made := joiner.join([name], event, Clock(0)).changes:
            changes = codec.decode(codec.encode(made), Changes)
            assert set(changes.optional["id"]) == {name}
            for window in windows:
                window.apply(changes)
    pairs = [predictions[name] | outcomes[name] for name in predictions.keys() & outcomes.keys()]
    weights = [(p.get("weight", 1), p.get("amount", 0)) for p in pairs if p["actual"] == B]
    for window in windows:
        for code in (0, 1):
            found = window.snapshot().counts.plane(cells.PREDICTIONS, code, code)
            found = found.take(found.actual == B)
            assert found.count.tolist() == [len(weights)]
            assert {name: found.sum(name)[0] for name in cells.SUMS} == pytest.approx(
                {
                    "weight": math.fsum(w for w, _ in weights),
                    "weight_squared": math.fsum(w * w for w, _ in weights),
                    "amount": math.fsum(w * a for w, a in weights),
                    "amount_squared": math.fsum((w * a) ** 2 for w, a in weights),
                }
            )


def test_an_assumed_outcome_is_counted_apart_until_a_real_one_comes():
    joiner, window = Joiner(MemoryStore(), "m", 100, Assumption(A, 10)), LifetimeWindow()
    for event, assumed in ((row(0, predicted=B), True), (row(2, actual=A), False)):
        window.apply(joiner.join(["1"], event, Clock(20)).changes)
        found = window.snapshot().counts.plane(cells.PREDICTIONS, 0, 0)
        assert (found.actual.tolist(), found.assumed.tolist()) == ([A], [assumed])


def test_rows_without_values_carry_none():
    changes = Joiner(MemoryStore(), "m", 9, None).join(["1"], row(0, A, A), Clock(0)).changes
    assert not changes.optional and not changes.delta.sums


@pytest.mark.parametrize("key_bits", [3, 49, 57, 62])
@pytest.mark.parametrize("value_bits", [0, 1, 5, 6, 13, 14, 55])
def test_cells_are_added_up_whether_or_not_a_value_fits_beside_its_key(key_bits, value_bits):
    random = np.random.default_rng(0)
    keys = random.choice([0, 1, 5, (1 << key_bits) - 2, (1 << key_bits) - 1], 40)
    values = random.integers(-(1 << value_bits), 1 << value_bits, 40)
    expected = {key: sum(values[keys == key].tolist()) for key in sorted(keys.tolist())}
    found = cells.gather(keys, values)
    assert list(zip(found.keys, found.values, strict=True)) == [
        (key, total) for key, total in expected.items() if total
    ]
