import json
from itertools import product

import numpy as np
import pytest
from sklearn import metrics as sk

from monitor.core.errors import InputError
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts.bins import bins_of
from monitor.counting.counts.changes import Rows
from monitor.metrics.catalog import CATALOG, refusal
from monitor.metrics.window_stats import Classes, WindowStats
from monitor.queries.analysis.explain import explain
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.timeline import Bucket
from tests.support.falls import (
    BINARY,
    HOUR,
    KINDS,
    START,
    Stream,
    countries,
    is_right,
    of_positives,
    simulated,
)


def test_the_slice_that_changed_is_named_and_not_the_one_that_was_always_weak():
    stream = countries(US=[(8100, 9000), (7200, 9000)], BR=[(200, 1000), (200, 1000)])
    slice_keys = ("segment", "value", "before", "after", "cases", "extra_errors")
    assert json.loads(json.dumps(stream.explain(since=1).to_dict())) == {
        "metric": "recall",
        "class": "fraud",
        "before": 0.83,
        "after": 0.74,
        "onset": "2026-03-02T01:00:00Z",
        "recovered": None,
        "earlier": [],
        "finding": "slice",
        "slices": [
            dict(zip(slice_keys, ("country", "US", 0.9, 0.8, 9000, 900), strict=True)),
            dict(zip(slice_keys, ("country", "BR", 0.2, 0.2, 1000, 0), strict=True)),
        ],
        "summary": "Recall of fraud fell from 0.83 to 0.74, from 2 March 2026 01:00 UTC. "
        "Nearly all of it is country=US: 0.90 to 0.80, 900 extra misses.",
    }


@pytest.mark.parametrize(
    ("us", "br", "finding", "first"),
    [
        ([(810, 900), (720, 900)], [(10, 50), (10, 50)], "everywhere", "US"),
        ([(810, 900), (450, 500)], [(20, 100), (100, 500)], "mix", "BR"),
        ([(810, 900), (675, 900)], [(200, 400), (100, 400)], "everywhere", "US"),
        ([(810, 900), (805, 900)], [(200, 400), (200, 400)], "none", "US"),
        ([(700, 900), (700, 900)], [(200, 400), (390, 400)], "none", "US"),
        ([(900, 900), (800, 900)], [(400, 400), (400, 400)], "slice", "US"),
    ],
    ids=["too few to set apart", "mix", "everywhere", "steady", "the rest rose", "from perfect"],
)
def test_findings(us, br, finding, first):
    found = countries(US=us, BR=br).explain(since=1)
    assert (found.finding, found.slices[0].value) == (finding, first)


def test_a_weak_slice_that_is_new_is_named():
    found = countries(US=[(810, 900), (810, 900)], BR=[(0, 0), (20, 100)]).explain(since=1)
    first = found.slices[0]
    assert (found.finding, first.value, first.before, first.extra_errors) == (
        "slice",
        "BR",
        None,
        70,
    )


def test_a_segment_that_was_not_sent_before_does_not_make_its_values_new():
    groups = [{}, {"country": "US"}, {"country": "BR"}]
    matrices = of_positives([[830, 0, 0], [0, 810, 20]], np.array([[1000, 0, 0], [0, 900, 100]]))
    assert Stream(groups, matrices).explain(since=1).finding == "none"


def test_a_fall_among_the_cases_that_have_no_value_is_found():
    groups = [{}, {"country": "US"}]
    found = Stream(groups, of_positives([[900, 900], [700, 900]], 1000)).explain(since=1)
    first = found.slices[0]
    assert (found.finding, first.value, first.extra_errors) == ("slice", None, 200)


def test_a_speck_of_a_fall_that_is_everywhere_is_not_named():
    stream = countries(US=[(9000, 10000), (8000, 10000)], BR=[(45, 50), (5, 50)])
    assert stream.explain(since=1).finding == "everywhere"


@pytest.mark.parametrize(("elsewhere", "named"), [(90, "R & D & web"), (70, "R & D")])
def test_a_cross_is_named_unless_the_rest_of_its_parent_fell_too(elsewhere, named):
    groups = [{"team": t, "channel": c} for t, c in product(["R & D", "R", "ops"], ["web", "app"])]
    hits = np.array([[90] * 6, [50, elsewhere, 90, 90, 90, 90]]) * 10
    stream = Stream(groups, of_positives(hits, 1000), crosses={"both": ("team", "channel")})
    assert stream.explain(since=1).slices[0].value == named


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.long(quick=2)
def test_simulated_falls_are_found_with_their_onset(kind):
    random, right = np.random.default_rng(0), 0
    for _ in range(6):
        stream, onset, named = simulated(kind, random)
        found = stream.explain()
        near = found.onset is None or abs(found.onset - START - onset * HOUR) <= 3 * HOUR
        right += is_right(kind, found, named) and near
    assert right >= 5


def test_slices_that_always_wandered_are_not_named():
    random = np.random.default_rng(0)
    streams = [simulated("none", random, wobble=0.6)[0] for _ in range(30)]
    assert [stream.explain(since=70).finding for stream in streams].count("none") >= 27


def test_a_fall_in_the_last_of_many_buckets_is_found():
    hits = np.random.default_rng(0).binomial(200, [[0.9, 0.7]] * 999 + [[0.5, 0.7]])
    found = Stream([{"a": "x"}, {"a": "y"}], of_positives(hits, 200)).explain()
    assert (found.finding, found.onset) == ("slice", START + 999 * HOUR)


def test_a_search_that_finds_nothing_has_no_onset_and_compares_the_halves():
    found = countries(US=[(80, 100), (82, 100), (79, 100), (81, 100)]).explain()
    assert (found.finding, found.onset, found.before, found.after) == ("none", None, 0.81, 0.8)


def test_the_confusions_that_grew_are_named_for_the_class_asked_about():
    before = np.array([[900, 50, 50], [50, 900, 50], [50, 50, 900]])
    after = np.array([[700, 250, 50], [50, 900, 50], [150, 50, 800]])
    classes = Classes(("cat", "dog", "fox"), (2, 3, 4))
    stream = Stream([{}], [[before], [after]], classes)
    grown = [
        {"actual": "cat", "predicted": "dog", "before": 0.05, "after": 0.25, "extra_errors": 200},
        {"actual": "fox", "predicted": "cat", "before": 0.05, "after": 0.15, "extra_errors": 100},
    ]
    assert stream.explain("macro_f1", since=1).to_dict()["confusions"] == grown
    assert stream.explain("recall", "cat", since=1).to_dict()["confusions"] == grown[:1]
    assert stream.explain("precision", "cat", since=1).to_dict()["confusions"] == grown[1:]
    with pytest.raises(InputError, match="name a class"):
        stream.explain("recall")


@pytest.fixture(scope="module")
def scored():
    """Ten buckets of three slices. From the seventh, the second's scores are nearly noise."""
    random = np.random.default_rng(0)
    bucket, group = np.repeat(np.arange(10), 3000), random.integers(1, 4, 30_000)
    actual = random.random(30_000) < 0.3
    skill = np.where((bucket >= 6) & (group == 2), 0.2, 1.5)
    score = (
        (1 / (1 + np.exp(-random.normal(skill * (2 * actual - 1), 1.2)))).round(2).clip(0.01, 0.99)
    )
    columns = actual + 2, (score >= 0.5) + 2, bins_of(score), group[:, None], np.zeros((30_000, 0))
    rows = Rows(columns[0], np.zeros(30_000, bool), *columns[1:], matched=bucket)
    buckets = [Bucket(b, b + 1, rows.take(bucket == b).count()) for b in range(10)]

    def run(measure):
        like = WindowStats(Contents(()), BINARY)
        return explain(buckets, measure, like, {"s": {"a": 1, "b": 2, "c": 3}})

    fallen = (bucket >= 6) & (group == 2)
    return run, actual[fallen], score[fallen]


def test_every_metric_that_can_be_explained_leads_to_the_slice_and_the_onset(scored):
    metrics = [m for m in CATALOG if not refusal(m) and not m.needs and m.key != "unanswered_share"]
    assert len(metrics) > 40
    for metric in metrics:
        found = scored[0](Measure(metric, "fraud" if metric.per_class else None))
        assert (found.finding, found.slices[0].value, found.onset) == ("slice", "b", 6), metric.key
        assert (found.after > found.before) == (metric.better == "lower")
        assert found.slices[0].extra_errors > 0


def test_a_slices_figures_are_scikit_learns(scored):
    run, actual, score = scored
    for name, expected in {
        "precision": sk.precision_score(actual, score >= 0.5),
        "macro_f1": sk.f1_score(actual, score >= 0.5, average="macro"),
        "mcc": sk.matthews_corrcoef(actual, score >= 0.5),
        "roc_auc": sk.roc_auc_score(actual, score),
    }.items():
        assert run(Measure.find(name, BINARY)).slices[0].after == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("false_negatives", "a count moves with the traffic"),
        ("predicted_share", "neither a rise nor a fall"),
        ("coverage", "while outcomes arrive"),
        ("estimated_recall", "Choose recall"),
        ("roc_auc", "rests on 0 cases.*with scores"),
    ],
)
def test_a_metric_that_cannot_be_explained_says_why(metric, message):
    with pytest.raises(InputError, match=message):
        countries(US=[(80, 100), (60, 100)]).explain(metric)


def test_too_few_cases_are_an_error_and_not_a_finding_of_none():
    with pytest.raises(InputError, match="0 cases before 2026-03-02T00:00:00Z and 200 from"):
        countries(US=[(80, 100), (60, 100)]).explain(since=0)
    with pytest.raises(InputError, match="100 cases in the first half of the time and 5"):
        countries(US=[(80, 100), (0, 5)]).explain()
    with pytest.raises(InputError, match="too short a time"):
        countries(US=[(80, 100)]).explain()
