import numpy as np
import pytest

from monitor.metrics.catalog import find
from tests.support import reviews


@pytest.mark.parametrize(("sigma", "recall", "times"), [(0.5, 0.9, 1), (2, 0.6, 1), (1.5, 0.9, 7)])
def test_recall_by_amount_covers_the_truth_when_amounts_are_skewed(sigma, recall, times):
    random, trials = np.random.default_rng(0), 500
    counts = random.poisson([200, 20, 100 * (1 - recall), 100 * recall], (trials, 4))
    trial, cell = np.divmod(np.arange(counts.size).repeat(counts.ravel()), 4)
    actual, predicted = np.divmod(cell, 2)
    amount = random.lognormal(4, sigma, len(trial)) * np.where(actual, times, 1)
    stats = reviews.of_rows(trials, trial, actual, predicted, amount=amount)
    covered, width = reviews.coverage(find("amount_recall"), stats, recall)
    assert covered >= 0.93 and width < 1.4
