from dataclasses import replace

import numpy as np
import pytest

from monitor.metrics.window_stats import Doubt
from monitor.queries.comparison.blocks import VersionCounts
from monitor.queries.comparison.compare import compare_together, measures_for
from tests.support.falls import BINARY, Stream
from tests.support.versions import LIKE


def version(name, hits, false_alarms, like=LIKE):
    """20 buckets of 1,000 positives and 9,000 negatives."""
    hits, false_alarms = np.resize(hits, 20), np.resize(false_alarms, 20)
    matrices = np.array([[9000 - false_alarms, false_alarms], [1000 - hits, hits]])
    return VersionCounts(name, Stream([{}], matrices.transpose(2, 0, 1)[:, None]).buckets, like)


def judged(candidate, margin=0.01):
    measures = measures_for(None, BINARY, None)
    return compare_together(version("v6", 900, 100), candidate, measures, margin=margin)


@pytest.mark.parametrize(
    ("hits", "false_alarms", "verdict", "not_worse"),
    [
        (966, 1360, "mixed", False),
        (800, 10, "mixed", False),
        (954, 106, "better", True),
        (900, 50, "better", True),
        (900, 200, "worse", False),
        (900, 100, "equivalent", True),
        ([850, 950], 100, "undecided", False),
        (0, 0, "worse", False),  # it has no precision
        (920, [8000, *[100] * 19], "undecided", False),  # a large loss, which is not yet sure
    ],
)
def test_recall_and_precision_are_judged_together(hits, false_alarms, verdict, not_worse):
    comparison = judged(version("v7", hits, false_alarms))
    assert (comparison.verdict, comparison.not_worse) == (verdict, not_worse)


def test_a_mixed_verdict_gives_both_figures():
    answer = judged(version("v7", 966, 1360)).to_dict()
    figures = [(each["metric"], each["verdict"]) for each in answer["figures"]]
    assert figures == [("recall", "better"), ("precision", "worse")]
    assert "0.966 against 0.900" in answer["summary"]
    assert "0.415 against 0.900" in answer["summary"]


def test_with_no_class_to_judge_it_is_accuracy():
    classes = replace(BINARY, positive=None)
    (measure,) = measures_for(None, classes, None)
    assert (measure.metric.key, measure.class_name) == ("accuracy", None)
    assert [each.class_name for each in measures_for(None, classes, "legit")] == ["legit"] * 2


def test_one_withheld_figure_leaves_no_verdict_though_the_other_is_better():
    doubt = Doubt("test", "set `assume`", concerns=lambda key, scored: key == "recall")
    answer = judged(version("v7", 990, 10, replace(LIKE, doubts=(doubt,)))).to_dict()
    assert (answer["verdict"], answer["not_worse"]) == ("undecided", False)
    assert (answer["candidate"], answer["difference"]) == (None, None)
    assert answer["withheld"] == [{"version": "v7", "range": [0, 1], "reason": "set `assume`"}]
    assert answer["interval"] == pytest.approx([-0.9, 0.1], abs=0.01)
    assert "v7 is withheld, and lies between 0.000 and 1.000: set `assume`" in answer["summary"]
    assert answer["figures"][1]["verdict"] == "better"
