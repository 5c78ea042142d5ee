import numpy as np
import pytest

from monitor.counting.review import draw


def test_weighted_totals_are_unbiased_even_in_a_tiny_sample():
    random, chances = np.random.default_rng(0), np.geomspace(0.2, 8, 40)
    values, order, totals = np.arange(40.0)[::-1], np.arange(40) / 40, []
    for _ in range(3000):
        ranks = random.random(40) / chances
        weights = draw.weights_of(ranks, chances, draw.cutoff(ranks, order, 8))
        assert np.count_nonzero(weights) == 8
        totals.append(weights @ values)
    assert np.mean(totals) == pytest.approx(values.sum(), abs=3 * np.std(totals) / 3000**0.5)


def test_predictions_of_one_case_count_once_towards_the_size():
    ranks, order = np.array([0.1, 0.2, 0.3, 0.4, 0.5]), np.array([0.7, 0.7, 0.1, 0.7, 0.9])
    assert [draw.cutoff(ranks, order, size) for size in (1, 2, 3)] == [0.3, 0.5, np.inf]


def test_lots_follow_from_the_id_and_the_seed():
    both, alone, reseeded = draw.lots_of("ab"), draw.lots_of("b"), draw.lots_of("b", 1)
    assert (both.draw[1], both.order[1]) == (alone.draw[0], alone.order[0])
    assert alone.draw[0] != reseeded.draw[0]
    assert abs(np.corrcoef(draw.lots_of(map(str, range(5000))))[0, 1]) < 0.05
