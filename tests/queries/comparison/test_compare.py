from dataclasses import replace

import numpy as np
import pytest

from monitor.counting.counts import cells
from monitor.queries.analysis.jackknife import Difference
from monitor.queries.analysis.measure import Measure
from monitor.queries.comparison.blocks import VersionCounts, in_blocks
from monitor.queries.comparison.compare import compare
from tests.support.falls import BINARY, Stream, of_positives
from tests.support.versions import LIKE, RECALL, compared, first_verdicts, hits, streams


def simulated(shape=(20, 1), positives=500, seed=0, **kind):
    return streams(*hits(np.random.default_rng(seed), shape, positives, **kind), positives)


def codes(found):
    return [own["code"] for own in found.warnings]


@pytest.mark.parametrize(
    ("gain", "margin", "verdict", "not_worse"),
    [
        (0.03, 0, "better", True),
        (-0.03, 0, "worse", False),
        (0, 0, "undecided", False),
        (0, 0.02, "equivalent", True),
        (-0.015, 0.03, "equivalent", True),
        (-0.03, 0.01, "worse", False),
    ],
)
def test_verdicts_hold_whichever_way_the_metric_points(gain, margin, verdict, not_worse):
    for metric, sign in (("recall", 1), ("false_negative_rate", -1)):
        found = compared(simulated(gain=gain), measure=Measure.find(metric, BINARY), margin=margin)
        assert (found.verdict, found.not_worse, found.warnings) == (verdict, not_worse, [])
        assert found.overall.interval[0] < sign * gain < found.overall.interval[1]


@pytest.mark.parametrize("run", [1, 5])
def test_reading_after_every_block_gives_few_false_verdicts(run):
    random = np.random.default_rng(0)
    signs, _ = first_verdicts(*hits(random, (30, 120), 100, wobble=0.04, run=run), 100)
    assert np.mean(signs != 0) <= 0.05


def test_the_benchmarks_shortcut_gives_the_real_verdicts():
    both = hits(np.random.default_rng(1), (40, 2), 100, gain=0.04)
    for run, end in enumerate(first_verdicts(*both, 100)[1].astype(int)):
        own = streams(*(version[:, [run]] for version in both), 100)
        verdicts = [compared(own, slice(n), anytime=True).verdict for n in (end - 1, end)]
        assert verdicts == ["undecided", "better"]


def test_nine_blocks_or_a_few_equal_cases_decide_nothing():
    found = compared(simulated((9, 1), gain=0.1))
    assert (found.verdict, found.overall.interval) == ("undecided", None)
    assert "over 10 periods of time. So far they span 9" in found.describe()
    perfect = np.full((20, 1), 2)
    assert compared(streams(perfect, perfect, 2), margin=0.01).verdict == "undecided"
    assert compared(streams(perfect * 50, perfect * 50, 100), margin=0.01).verdict == "equivalent"


def test_a_difference_that_drifts_is_less_sure_than_the_same_blocks_shuffled():
    old, new = np.full((20, 1), 800), 800 + np.arange(-5, 15)[:, None]
    shuffled = np.random.default_rng(0).permutation(new)
    assert compared(streams(old, shuffled, 1000)).verdict == "better"
    assert compared(streams(old, new, 1000)).verdict == "undecided"


def test_blocks_that_are_all_the_same_are_not_taken_for_a_drift():
    assert compared(streams(np.full((12, 1), 7), np.full((12, 1), 9), 10)).verdict == "better"


def test_the_cases_that_are_said_to_be_needed_bring_a_verdict():
    def with_more(times):
        old = np.full((20, 1), round(800 * times))
        gains = 5 * times + np.resize([30, -30], old.shape) * np.sqrt(times)
        return compared(streams(old, old + gains.round().astype(int), round(1000 * times)))

    first = with_more(1)
    times = 1 + first.cases_needed / first.overall.cases
    assert [with_more(times * n).verdict for n in (0.9, 1.1)] == ["undecided", "better"]


def test_a_worse_slice_is_listed_though_the_candidate_wins_and_equal_ones_are_not():
    gain = np.array([-0.06, *[0.06] * 10, *[0] * 60])
    found = compared(simulated((20, len(gain)), 100, gain=gain), by_segment=True).to_dict()
    assert (found["verdict"], list(found["segments"]["country"])) == ("better", ["c0"])


def test_a_noisy_slice_that_loses_most_is_listed_before_a_steady_one_that_is_surer():
    old = np.full((20, 30), 800)
    new = old.copy()
    new[:, 0] -= 20 + np.resize([3, -3], 20)
    new[:, 1] -= 100 + np.resize([170, -170], 20)
    listed = compared(streams(old, new, 1000), by_segment=True).worse_slices
    assert [value for _, value in listed] == ["c1", "c0"]
    new[:, 0] = old[:, 0]
    assert compared(streams(old, new, 1000), by_segment=True).worse_slices == {}


def test_one_model_is_not_better_than_itself_for_having_had_the_easier_segment():
    def version(positives, gain=0.0):
        found = np.tile(np.array(positives) * (np.array([0.9, 0.6]) + gain), (20, 1))
        return streams(found.round().astype(int), found.astype(int), np.array(positives))[0]

    same = compared((version([500, 500]), version([900, 100])), by_segment=True)
    assert same.overall.difference == pytest.approx(0.12)
    assert (same.verdict, same.overall.interval[0]) == ("undecided", pytest.approx(0, abs=1e-3))
    assert (same.cases_needed, "different traffic" in same.describe()) == (None, True)
    better = compared((version([500, 500]), version([900, 100], 0.05)), by_segment=True)
    assert better.verdict == "better"


def test_a_canary_is_not_better_for_having_been_ramped_up_in_easy_hours():
    rates = np.repeat([0.6, 0.9], 60)[:, None]
    ramp = np.repeat([200, 1000], 60)[:, None]
    both = [streams(*[(n * rates).round().astype(int)] * 2, n)[0] for n in (ramp[::-1], ramp)]
    found = compared(both)
    assert found.overall.difference == pytest.approx(0.2)
    assert found.overall.interval[0] < 0


def test_precision_is_not_better_for_having_had_more_positives():
    def version(positives):
        matrix = [[900, 100], [positives // 5, positives * 4 // 5]]
        return Stream([{}], np.tile(matrix, (20, 1, 1, 1)))

    found = compared((version(100), version(300)), measure=Measure.find("precision", BINARY))
    assert found.overall.difference == pytest.approx(240 / 340 - 80 / 180)
    assert (found.verdict, codes(found)) == ("undecided", ["different_traffic"])


def test_a_canary_is_compared_only_while_it_ran():
    easy_then_hard = np.repeat([900, 600], 30)[:, None]
    old, new = streams(easy_then_hard, easy_then_hard, 1000)
    new.buckets = new.buckets[30:]
    found = compared((old, new))
    assert (found.overall.difference, codes(found)) == (0, ["different_periods"])
    assert found.span == (new.buckets[0].start, new.buckets[-1].end)


def test_a_share_of_traffic_that_changed_is_a_warning():
    ramp = np.repeat([100, 1000], 10)[:, None]
    both = [streams(n * 8 // 10, n * 8 // 10, n)[0] for n in (ramp, ramp[::-1])]
    assert codes(compared(both)) == ["different_periods"]


def test_other_traffic_or_fewer_outcomes_is_a_warning():
    def version(positives, negatives=0):
        matrices = of_positives(np.tile(positives, (20, 1)) * 8 // 10, np.array(positives))
        matrices[..., 0, 0] = negatives
        return Stream([{"country": "BR"}, {"country": "US"}], matrices)

    usual = version([100, 100], 900)
    (warning,) = compared((usual, version([100, 100], [400, 1400])), by_segment=True).warnings
    assert "country=BR is 50.0% for old and 25.0% for new" in warning["message"]
    assert codes(compared((usual, version([140, 140], 860)))) == ["different_traffic"]
    assert codes(compared((usual, version([10, 10], 90)), by_segment=True)) == []

    awaited, late = (
        cells.gather(cells.cell(np.array([0]), np.array([2])), np.array([500])),
        version([100, 100], 900),
    )
    late.buckets = [own._replace(counts=cells.total([own.counts, awaited])) for own in late.buckets]
    assert codes(compared((usual, late))) == ["unequal_coverage"]


def test_one_huge_bucket_leaves_every_block_filled():
    positives = np.full((45, 1), 10)
    positives[7] = 10**6
    own = VersionCounts("", streams(positives, positives, positives)[0].buckets, LIKE)
    sizes = [block.values.sum() for block in in_blocks((own, own), 20, True, 1)[0]]
    assert (len(sizes), sum(sizes), min(sizes) > 0) == (20, positives.sum(), True)


def test_a_version_with_no_counts_is_undecided():
    old = VersionCounts("old", simulated()[0].buckets, LIKE)
    for other in (old, replace(old, buckets=[])):
        found = compare(other, replace(old, name="new", buckets=[]), RECALL, anytime=True).to_dict()
        assert (found["verdict"], found["candidate"], found["cases"]) == ("undecided", None, 0)


def test_a_version_that_wins_every_block_of_a_file_wins_though_its_lead_steps_up():
    error = 0.055 / np.sqrt(19)  # leads of 0.15 in ten blocks, and of 0.26 in the next ten
    found = Difference(*(np.array([own]) for own in (0.205, error, 20.0, 0.85, 4750.0)))
    assert found.fixed_radius(0.05) < found.value
