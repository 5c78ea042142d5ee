"""The periods of a saved report's charts."""

import numpy as np
import pytest

from monitor.counting.counts import cells
from monitor.queries.analysis.timeline import Bucket
from monitor.queries.analysis.timestamp_outliers import main_run
from monitor.runners.files.periods import periods

ONE_PAIR = cells.count(cells.cell(np.array([2]), np.array([2])))


@pytest.mark.parametrize("width", [1, 60, 3600, 86400, 4 * 86400])
@pytest.mark.parametrize("apart", [1, 7, 500])
def test_periods_are_few_and_hold_every_pair(width, apart):
    buckets = [Bucket(n * apart * width, (n * apart + 1) * width, ONE_PAIR) for n in range(400)]
    found = periods(buckets, 60)
    assert 10 <= len(found) <= 61
    for period in found:
        assert period.counts.values.sum() == sum(
            period.start <= b.start < period.end for b in buckets
        )
    assert sum(period.counts.values.sum() for period in found) == 400


@pytest.mark.parametrize(
    ("days", "kept"),
    [
        ([-19_000, *range(9), 4000], range(9)),
        ([*range(9), *range(30, 39)], [*range(9), *range(30, 39)]),
        ([0, 1, 300], [0, 1, 300]),
    ],
)
def test_only_times_that_would_squeeze_a_chart_are_strays(days, kept):
    times = np.array(days, float)
    assert times[main_run(times, np.ones(len(times)))].tolist() == list(kept)
