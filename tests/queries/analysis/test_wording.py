import numpy as np
import pytest

from monitor.metrics.window_stats import Classes
from monitor.queries.analysis.explanation import describe
from tests.support.falls import Stream, countries

US_FELL = {"US": [(8100, 9000), (7200, 9000)], "BR": [(200, 1000), (200, 1000)]}


@pytest.mark.parametrize(
    ("counts", "text"),
    [
        (
            US_FELL,
            "Recall of fraud fell from 0.83 to 0.74, from about 2 March 2026 01:00 UTC. "
            "Nearly all of it is country=US: 0.90 to 0.80, 900 extra misses.",
        ),
        (
            {"US": [(810, 900), (450, 500)], "BR": [(20, 100), (100, 500)]},
            "Recall of fraud fell from 0.83 to 0.55, from about 2 March 2026 01:00 UTC. "
            "Traffic moved to country=BR, which was already at 0.20: from 10% to 50% of cases.",
        ),
        (
            {"US": [(810, 900), (675, 900)], "BR": [(200, 400), (100, 400)]},
            "Recall of fraud fell from 0.78 to 0.60, from about 2 March 2026 01:00 UTC. "
            "No slice stands out: 235 extra misses. The most are in country=US: 0.90 to 0.75.",
        ),
        (
            {"US": [(810, 900), (810, 900)], "BR": [(0, 0), (20, 100)]},
            "Recall of fraud fell from 0.90 to 0.83, from about 2 March 2026 01:00 UTC. "
            "Nearly all of it is country=BR, which is new: 0.20, 70 extra misses.",
        ),
        (
            {"US": [(800, 1000), (700, 1000)], "BR": [(700, 1000), (800, 1000)]},
            "Recall of fraud stayed at 0.75, from about 2 March 2026 01:00 UTC. "
            "It got worse in country=US: 0.80 to 0.70, 100 extra misses.",
        ),
        (
            {"US": [(801, 1000), (799, 1000)]},
            "Recall of fraud is no worse than usual: 0.801 to 0.799, "
            "from the first half of the time to the second.",
        ),
    ],
    ids=["slice", "mix", "everywhere", "new", "hidden", "none"],
)
def test_each_finding_has_its_sentence(counts, text):
    assert describe(countries(**counts).explain()) == text


def test_a_figure_that_is_better_low_rises_and_an_onset_that_was_given_is_exact():
    text = describe(countries(**US_FELL).explain("false_negative_rate", since=1))
    assert text.startswith("False negative rate of fraud rose from 0.17 to 0.26, from 2 March")


def test_confusions_are_named():
    before = np.eye(3, dtype=int) * 90 + 5
    after = before + np.array([[-40, 40, 0], [0, 0, 0], [0, 0, 0]])
    stream = Stream([{}], [[before], [after]], Classes(("cat", "dog", "fox"), (2, 3, 4)))
    text = describe(stream.explain("macro_f1", since=1))
    assert text.startswith("Macro F1 fell")
    assert text.endswith("More often confused: cat taken for dog, 0.05 to 0.43.")


def test_a_value_cannot_break_the_line_or_command_a_terminal():
    stream = countries(**{"a\n\x1b[2J": US_FELL["US"], "BR": US_FELL["BR"]})
    assert r"country='a\n\x1b[2J'" in describe(stream.explain())
