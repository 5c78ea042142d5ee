import math

import numpy as np
import pytest
from scipy import stats

from monitor.analysis.usual import usual_range
from monitor.metrics.catalog import find

RECALL = find("recall")


def test_it_is_the_prediction_interval_of_the_last_20_windows():
    past = np.random.default_rng(0).normal(0.7, 0.03, 50)
    recent = past[-20:]
    expected = stats.t.interval(0.95, 19, recent.mean(), recent.std(ddof=1) * math.sqrt(21 / 20))
    assert usual_range(past, RECALL) == pytest.approx(expected)


@pytest.mark.parametrize("windows", [5, 20])
def test_it_holds_the_next_window_95_times_in_100(windows):
    runs = np.random.default_rng(1).normal(0.7, 0.03, (2000, windows + 1)).tolist()
    ranges = [usual_range(run[:-1], RECALL) for run in runs]
    held = np.mean([low <= run[-1] <= high for run, (low, high) in zip(runs, ranges, strict=True)])
    assert 0.935 < held < 0.965


def test_undefined_windows_do_not_count_toward_the_five_that_it_needs():
    assert usual_range([0.8, None, 0.7, math.nan, 0.8, 0.7], RECALL) is None


def test_it_stays_within_what_the_metric_can_be():
    wild = [0.0, 1.0, 0.0, 1.0, 0.0]
    assert usual_range(wild, RECALL) == (0, 1)
    assert usual_range(wild, find("mcc")) == (-1, 1)
    assert usual_range(wild, find("log_loss"))[1] > 1
