import numpy as np
import pytest

from monitor import ConfusionMatrix
from monitor.output.text.text import render
from tests.support.monitors import figures, monitor_of, scrape

# All 100 flags are reviewed, and 100 of the 10,000 that passed.
REVIEWED = {
    "prediction": [1] * 100 + [0] * 10_000,
    "actual": [1] * 101 + [0] * 99 + [None] * 9900,
}


def codes(report):
    return [warning["code"] for warning in report["warnings"]]


def test_reviewing_flags_more_often_than_the_rest_draws_a_warning_everywhere():
    monitor, matrix = monitor_of(), ConfusionMatrix()
    monitor.observe_many(REVIEWED)
    matrix.update_many(REVIEWED["actual"], REVIEWED["prediction"])
    report = figures(monitor)
    assert codes(report) == codes(matrix.report().to_dict()) == ["uneven_coverage"]
    message = report["warnings"][0]["message"]
    assert all(part in message for part in ("100.0%", "1.0%", "--sampled-by", "--weight"))
    text = render(report)
    assert text.index("uneven_coverage") < text.index("Confusion matrix")
    assert 'evalmon_warning{code="uneven_coverage",model="m"} 1' in scrape(monitor)


@pytest.mark.parametrize("classes, rows", [(2, 30), (2, 5000), (300, 3000)])
def test_outcomes_missing_at_random_draw_none(classes, rows):
    random = np.random.default_rng(rows)
    for coverage in np.linspace(0, 1, 30):
        predicted, matrix = random.integers(classes, size=rows), ConfusionMatrix()
        matrix.update_many(np.where(random.random(rows) < coverage, predicted, np.nan), predicted)
        assert matrix.report().to_dict()["warnings"] == []
