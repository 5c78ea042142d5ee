"""An explanation is of the fall that stands, and mentions those that recovered apart."""

import numpy as np
import pytest

from tests.support.falls import HOUR, START, Stream, of_positives

NAMES = ("US", "DE", "BR")


def stream(*falls, length=100):
    """Recall is 0.9, but for each fall: its country or None for all, its hours and its recall."""
    recall = np.full((length, len(NAMES)), 0.9)
    for country, first, end, low in falls:
        recall[first:end, slice(None) if country is None else NAMES.index(country)] = low
    hits = np.random.default_rng(0).binomial(100, recall)
    return Stream([{"country": name} for name in NAMES], of_positives(hits, 100))


def outline(fall):
    times = (time and (time - START) / HOUR for time in (fall.onset, fall.recovered))
    return fall.named and fall.named.value, *times


@pytest.mark.parametrize(
    "dips",
    [
        [("DE", 60, 80)],
        [("DE", 91, 94)],
        [("BR", 88, 92)],
        [(None, 20, 31)],
        [("DE", 10, 17), ("US", 40, 41), ("BR", 70, 83)],
    ],
)
@pytest.mark.parametrize("since", [None, 95])
def test_a_fresh_fall_is_told_apart_from_deeper_ones_that_recovered(dips, since):
    fall = stream(*((*dip, 0.3) for dip in dips), ("BR", 95, 100, 0.6)).explain(since=since)
    assert outline(fall) == ("BR", 95, None)
    assert (fall.named.before, fall.named.after) == pytest.approx((0.9, 0.6), abs=0.04)
    assert fall.before == pytest.approx(0.9, abs=0.01)
    assert [outline(dip) for dip in fall.earlier] == dips


def test_a_dip_within_the_fall_that_stands_does_not_take_the_blame():
    fall = stream(("BR", 60, 100, 0.75), ("DE", 70, 85, 0.2)).explain()
    assert outline(fall) == ("BR", 60, None)
    assert fall.named.cases == 4000
    assert [outline(dip) for dip in fall.earlier] == [("DE", 70, 85)]


def test_a_dip_with_which_the_time_begins_is_not_what_was_usual():
    fall = stream(("DE", 0, 20, 0.3), ("BR", 95, 100, 0.6)).explain()
    assert (outline(fall), fall.earlier) == (("BR", 95, None), ())
    assert fall.before == pytest.approx(0.9, abs=0.01)


def test_where_no_fall_stands_the_latest_is_explained_with_its_end():
    answer = stream(("DE", 10, 14, 0.3), ("BR", 30, 40, 0.5)).explain().to_dict()
    assert (answer["onset"], answer["recovered"]) == (
        "2026-03-03T06:00:00Z",
        "2026-03-03T16:00:00Z",
    )
    assert (
        "from about 3 March 2026 06:00 until 3 March 2026 16:00 UTC, when it recovered."
        in answer["summary"]
    )
    (earlier,) = answer["earlier"]
    assert earlier == {
        "onset": "2026-03-02T10:00:00Z",
        "recovered": "2026-03-02T14:00:00Z",
        "segment": "country",
        "value": "DE",
        "before": pytest.approx(0.9, abs=0.04),
        "after": pytest.approx(0.3, abs=0.04),
    }
    assert answer["summary"].endswith(
        f"Earlier, and since recovered: country=DE at {earlier['after']:.2f}, "
        "from about 2 March 2026 10:00 until 2 March 2026 14:00 UTC."
    )


def test_a_fall_that_eases_but_stays_has_not_recovered():
    fall = stream(("BR", 60, 80, 0.3), ("BR", 80, 100, 0.5)).explain()
    assert (outline(fall), fall.earlier) == (("BR", 60, None), ())


def test_a_rise_is_no_dip():
    fall = stream(("DE", 0, 60, 0.5)).explain()
    assert (fall.finding, fall.earlier) == ("none", ())


def test_a_slice_that_wanders_is_named_before_a_steady_one_that_it_overlaps():
    """JFK has most of B6's cases. Its recall swings by the day, so B6's fall is the surer one."""
    groups = [
        {"carrier": c, "origin": o} for c in ("B6", "DL", "UA") for o in ("JFK", "LGA", "EWR")
    ]
    positives = np.tile([30, 5, 5, 50, 60, 20, 20, 60, 100], (60, 1))
    random = np.random.default_rng(0)
    recall = np.full(positives.shape, 0.67)
    recall[:, [3, 6]] += np.repeat(random.normal(0, 0.1, (30, 1)), 2, axis=0)
    recall[40:, ::3] -= 0.14
    fall = Stream(groups, of_positives(random.binomial(positives, recall), positives)).explain()
    assert fall.named.value == "JFK"
