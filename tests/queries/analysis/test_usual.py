import math

import numpy as np
import pytest
from scipy import stats

from monitor.metrics.catalog import find
from monitor.queries.analysis.usual import usual_range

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


@pytest.mark.parametrize("metric", [RECALL, find("false_negative_rate")], ids=lambda m: m.key)
@pytest.mark.parametrize(("low", "since"), [(3, 4), (30, 0), (30, 2), (80, 10)])
def test_it_leaves_out_an_incident_while_it_lasts_and_after_it(metric, low, since):
    recall = np.repeat([0.91, 0.3, 0.91], [25, low, since])
    past = np.random.default_rng(0).binomial(300, recall) / 300
    past, healthy = (past, 0.91) if metric is RECALL else (1 - past, 0.09)
    ends = usual_range(past, metric, np.full(len(past), 300.0))
    assert healthy - 0.06 < ends[0] < healthy < ends[1] < healthy + 0.06


def test_a_fall_that_never_ends_becomes_usual():
    past = np.random.default_rng(0).normal(np.repeat([0.9, 0.6], [50, 120]), 0.01)
    assert usual_range(past, RECALL) == pytest.approx((0.58, 0.62), abs=0.01)


def test_neither_chance_in_small_windows_nor_a_daily_cycle_is_an_incident():
    small = np.array([1, 1, 1, 0.8] * 10)
    assert usual_range(small, RECALL, np.full(40, 5.0))[0] < 0.8
    cycle = 0.7 + 0.1 * np.sin(np.arange(120) * 2 * np.pi / 24)
    assert usual_range(cycle, RECALL)[0] < 0.6
