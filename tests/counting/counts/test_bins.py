import numpy as np

from monitor.counting.counts.bins import EDGES, NO_SCORE, bins_of


def test_the_table_agrees_with_a_search_on_and_beside_every_edge():
    beside = [np.nextafter(EDGES[1:], 0), EDGES, np.nextafter(EDGES[:-1], 1)]
    scores = np.concatenate([*beside, np.random.default_rng(0).random(100_000)])
    assert (bins_of(scores) == np.searchsorted(EDGES, scores, "right")).all()


def test_every_thousandth_is_an_edge_and_nan_has_no_bin():
    assert {float(f"0.{step:03}") for step in range(1000)} <= set(EDGES)
    assert bins_of(np.array([np.nan])).tolist() == [NO_SCORE]
