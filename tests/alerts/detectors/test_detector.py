import math

import msgspec
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import drift

from monitor.alerts.detectors import trials
from monitor.alerts.detectors.detector import Detector
from monitor.config.sections.alerts import AlertConfig
from monitor.core.storage import codec
from tests.support.basics import dataset

LAMBDAS = [0.1 * 32 ** (i / 7) for i in range(8)]


def rule(**keys):
    return AlertConfig(name="A", metric="recall", **keys)


def misses(seed, *stretches):
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.random(length) >= recall for length, recall in stretches])


def transitions(failed, **keys):
    return Detector(rule(**keys)).feed(trials.singles(failed))


def by_the_formula(steps, floor, every, effect):
    """The recursion one step at a time, with its mirror."""
    found, sums = [], [0.0] * 8
    for index, (m, n) in enumerate(steps):
        sign, q, limit = (-1, 1.025 - floor, 30_000) if len(found) % 2 else (1, 1 - floor, every)
        m, n = m / effect, n / effect
        sums = [
            (r + n) * math.exp(sign * lam * m) / (1 - q + q * math.exp(sign * lam)) ** n
            for r, lam in zip(sums, LAMBDAS, strict=True)
        ]
        if sum(sums) / 8 >= limit:
            found, sums = [*found, index], [0.0] * 8
    return found


@pytest.mark.parametrize(("seed", "effect"), [(0, 1), (1, 1), (2, 2.5)])
def test_alarms_come_where_the_plain_recursion_puts_them(seed, effect):
    failed = misses(seed, *[(3000, 0.82), (1500, 0.65)] * 3)
    expected = by_the_formula([(m, 1) for m in failed], 0.8, 2000, effect)
    assert len(expected) >= 5
    assert (
        transitions(failed, falls_below=0.8, false_alarm_every=2000, design_effect=effect)
        == expected
    )


def test_buckets_follow_the_same_recursion():
    rng = np.random.default_rng(3)
    sizes = rng.integers(1, 120, 300)
    buckets = list(
        zip(rng.binomial(sizes, np.tile([0.18] * 70 + [0.35] * 30, 3)), sizes, strict=True)
    )
    detector = Detector(rule(falls_below=0.8, design_effect=1), takes_buckets=True)
    found = [i for i, (m, n) in enumerate(buckets) if detector.feed(trials.bucket(m, n))]
    assert len(found) >= 5
    assert found == by_the_formula(buckets, 0.8, 100_000, 1)


def test_huge_buckets_do_not_overflow():
    detector = Detector(rule(falls_below=0.8, design_effect=1), takes_buckets=True)
    sent = [detector.feed(trials.bucket(m, 10**9)) for m in (0, 10**8, 10**9, 10**9, 0)]
    assert sent == [[], [], [0], [], [0]]


@given(
    st.sampled_from(
        [
            {"falls_below": 0.8},
            {"falls_below": "baseline"},
            {"detector": "adwin"},
            {"detector": "page_hinkley"},
        ]
    ),
    st.integers(0, 99),
    st.sampled_from([1, 3]),
    st.lists(st.integers(1, 8999), max_size=8),
)
def test_neither_cuts_nor_restarts_change_the_result(keys, seed, repeat, cuts):
    failed = misses(seed, (5000 // repeat, 0.85), (1000 // repeat, 0.4), (3000, 0.9)).repeat(repeat)
    whole, parts, found = Detector(rule(**keys)), Detector(rule(**keys)), []
    expected = whole.feed(trials.singles(failed))
    for rows in np.split(np.arange(len(failed)), sorted({*cuts, *(cut + 1 for cut in cuts)})):
        found += rows[parts.feed(trials.singles(failed[rows]))].tolist()
        parts = Detector(parts.rule, parts.stored())
    assert len(expected) >= 2
    assert found == expected
    assert parts.state.log_r == pytest.approx(whole.state.log_r)
    assert (parts.healthy, parts.design_effect) == (whole.healthy, whole.design_effect)
    assert codec.encode(parts.state.recent) == codec.encode(whole.state.recent)


@pytest.mark.parametrize("floor", [0.8, "baseline"])
def test_false_alarms_are_rare_and_a_fall_is_found_soon(floor):
    alarms = sum(
        len(transitions(misses(s, (100_000, 0.8)), falls_below=floor)[::2]) for s in range(20)
    )
    assert alarms <= 30
    runs = [transitions(misses(s, (5000, 0.8), (3000, 0.7)), falls_below=floor) for s in range(100)]
    sound = [run for run in runs if run[0] >= 5000]
    assert np.mean([run[0] - 5000 for run in sound]) < 1.45 * 226  # the oracle's mean delay
    assert sum(len(run) > 1 for run in sound) <= 10


def test_clustered_errors_raise_the_design_effect_and_not_false_alarms():
    rng = np.random.default_rng(0)
    failed = misses(1, (100_000, 0.8)).repeat(rng.geometric(1 / 3, 100_000))
    detector = Detector(rule(falls_below=0.8))
    assert len(detector.feed(trials.singles(failed))[::2]) <= 6
    assert 4.5 < detector.design_effect < 6  # the mean squared size over the mean size is 5
    assert len(transitions(failed, falls_below=0.8, design_effect=1)[::2]) > 300


def test_independent_trials_leave_the_design_effect_at_one():
    detector = Detector(rule(falls_below=0.7))
    assert detector.design_effect == 5
    detector.feed(trials.singles(misses(0, (20_000, 0.8))))
    assert detector.design_effect == 1


def test_a_baseline_is_lenient_until_2000_trials_and_does_not_follow_a_fall():
    detector = Detector(rule(falls_below="baseline"))
    healthy = trials.singles(misses(0, (1999, 0.9)))
    detector.feed(healthy[:499])
    assert detector.healthy is None
    detector.feed(healthy[499:])
    assert detector.healthy == pytest.approx(0.15, abs=0.01)
    detector.feed(trials.singles(misses(1, (3001, 0.9), (50_000, 0.7))))
    assert detector.firing
    assert detector.healthy == pytest.approx(0.1, abs=0.01)


def test_clustered_errors_do_not_page_before_the_design_effect_is_learned():
    def pages(**keys):
        sizes = (np.random.default_rng([9, s]).geometric(1 / 4, 1000) for s in range(200))
        runs = (misses(s, (1000, 0.8)).repeat(own)[:1000] for s, own in enumerate(sizes))
        return sum(bool(transitions(run, falls_below=0.8, **keys)) for run in runs)

    assert pages() <= 4
    assert pages(design_effect=1) > 100


def test_a_model_that_starts_broken_fires_soon():
    assert transitions(misses(0, (1000, 0.3)), falls_below=0.8)[0] < 150


def test_a_good_spell_does_not_raise_the_baseline():
    detector = Detector(rule(falls_below="baseline"))
    failed = misses(0, (5000, 0.8), (50_000, 0.9), (10_000, 0.8))
    assert detector.feed(trials.singles(failed)) == []
    assert 0.19 < detector.healthy < 0.25
    assert detector.feed(trials.singles(misses(1, (3000, 0.65))))


def test_an_incident_does_not_hide_the_next_one():
    failed = misses(0, (5000, 0.8), *[(10_000, 0.72), (5000, 0.82)] * 3)
    fired = np.array(transitions(failed, falls_below="baseline")[::2])
    assert ((fired - 5000) // 1500).tolist() == [0, 10, 20]


def test_a_slow_decline_does_not_widen_the_usual_range():
    recall = np.linspace(0.8, 0.7, 100_000)
    runs = (np.random.default_rng(s).random(len(recall)) >= recall for s in range(5))
    assert all(transitions(run, falls_below="baseline")[0] < 45_000 for run in runs)


def test_a_baseline_learns_day_to_day_variation_and_still_finds_a_fall():
    rng = np.random.default_rng(0)
    failed = rng.random(60_000) >= rng.normal(0.8, 0.05, 240).repeat(250)
    found = transitions(np.append(failed, misses(1, (3000, 0.55))), falls_below="baseline")
    assert np.diff(found)[::2].sum() < 6000
    assert len(found) % 2
    assert 60_000 < found[-1] < 61_000


def test_a_baseline_stored_without_a_usual_range_holds_and_goes_on_learning():
    detector = Detector(rule(falls_below="baseline"))
    detector.feed(trials.singles(misses(0, (5200, 0.8))))
    stored = msgspec.msgpack.decode(detector.stored())
    del stored["learned"]["usual_range"]
    restored = Detector(detector.rule, msgspec.msgpack.encode(stored))
    assert restored.healthy == detector.healthy
    assert restored.feed(trials.singles(misses(1, (3000, 0.8), (2000, 0.6))))[0] > 3000


@pytest.mark.parametrize("model", ["linear", "boosted"])
@pytest.mark.parametrize("metric", ["recall", "precision"])
def test_a_baseline_is_quiet_for_most_of_the_flights_year(model, metric):
    flights = pl.read_parquet(dataset("flights.parquet"))
    late, predicted = pl.col("actual") == "late", pl.col(model) >= 0.5
    own = flights.filter(late if metric == "recall" else predicted)
    found = transitions(
        own.select(late != predicted).to_series().to_numpy(), falls_below="baseline"
    )
    days = own["timestamp"].dt.epoch("d").to_numpy()[[*found, -1]]
    assert np.diff(days)[::2].sum() < 33


@pytest.mark.parametrize("floor", [0.4, "baseline"])
def test_the_electricity_drift_is_the_only_alert(floor):
    ups = pl.read_csv(dataset("electricity.csv")).filter(actual="up")
    fired, resolved = ups["timestamp"][
        transitions(ups["score"].to_numpy() < 0.5, falls_below=floor)
    ]
    assert "1997-03" < fired < "1997-08"
    assert resolved > "1998-06"


@pytest.mark.parametrize(
    ("keys", "peer"),
    [
        ({"detector": "adwin"}, drift.ADWIN()),
        ({"detector": "adwin", "delta": 1e-9}, drift.ADWIN(delta=1e-9)),
        ({"detector": "page_hinkley"}, drift.PageHinkley(mode="up")),
        ({"detector": "page_hinkley", "threshold": 90}, drift.PageHinkley(mode="up", threshold=90)),
    ],
)
def test_rivers_detectors_fire_where_river_does_and_resolve_on_recovery(keys, peer):
    failed = misses(0, (3000, 0.9), (3000, 0.6), (6000, 0.9))
    expected = next(
        i for i, x in enumerate(failed.tolist()) if peer.update(x) or peer.drift_detected
    )
    fired, resolved = transitions(failed, **keys)
    assert 3000 < fired == expected
    assert resolved > 6000


@pytest.mark.parametrize("name", ["adwin", "page_hinkley"])
def test_rivers_detectors_ignore_a_change_for_the_better(name):
    assert transitions(misses(0, (3000, 0.7), (3000, 0.95)), detector=name) == []


def test_what_is_stored_for_river_stays_small():
    detector = Detector(rule(detector="adwin"))
    detector.feed(trials.singles(misses(0, (200_000, 0.9))))
    assert len(detector.stored()) < 14_000
    assert detector.feed(trials.singles(misses(1, (1000, 0.5))))
