"""Files of the kinds that people publish, above all from language models.

Each gives the right figures at once, or is refused with advice that leads to them.
"""

import json
import math

import pytest

from tests.support import saved
from tests.support.advice import advised
from tests.support.basics import run

BLANKS = "id,prediction,actual / 1,a,a / 2,b,b / 3,,a / 4,,b"
BOTH_RIGHT = {"roc_auc": 1, "accuracy": 1}
PERCENT, LOGARITHM = "--score-is percent", "--score-is log_probability"
# Each has the file, the flags to start with, the advice to follow in turn, and the figures.
CASES = {
    "results under a key": (
        '{"run": "r1", "results": [{"prediction": "a", "actual": "a"},'
        ' {"prediction": "a", "actual": "b"}]}',
        *([], [], {"pairs": 2, "accuracy": 0.5}),
    ),
    "a list for each column": (
        '{"actual": ["cat", "dog"], "prediction": ["dog", "cat"]}',
        *([], [], {"pairs": 2, "accuracy": 0}),
    ),
    "percentages": ("actual,score / 1,91 / 0,42 / 1,66 / 0,38", [], [PERCENT], BOTH_RIGHT),
    "percentages with and without a sign": (
        "actual,score / 1,91% / 0,42 / 1,66 / 0,38 / 0,0.9",
        *([], [PERCENT], BOTH_RIGHT),
    ),
    "percentages under another name": (
        "y_true,probability / 1,91 / 0,42 / 1,66 / 0,38",
        *([], ["--field score", PERCENT], BOTH_RIGHT),
    ),
    "log-probabilities": ("actual,score / 1,-.105 / 0,-2.3", [], [LOGARITHM], BOTH_RIGHT),
    "logits": ("actual,score / 1,2.2 / 0,-2.3 / 1,.4", [], ["--score-is logit"], BOTH_RIGHT),
    "each class's percentage": (
        "actual,score_a,score_b,score_c / a,80,15,5 / b,20,60,20 / c,10,30,60",
        *([], [PERCENT], {"accuracy": 1, "log_loss": -math.log(0.8 * 0.6 * 0.6) / 3}),
    ),
    "each class's logit, all positive": (
        "actual,score_a,score_b / a,14.2,3 / b,2,12.5",
        *([], ["--score-is logit"], {"accuracy": 1}),
    ),
    "confidence in percent": (
        "actual,prediction,score / 1,1,80 / 1,1,70 / 0,0,95 / 0,0,90",
        *([], [PERCENT, "--score-is percent_confidence"], BOTH_RIGHT),
    ),
    "the answer's log-probability": (
        "actual,prediction,score / 1,1,-.2 / 1,1,-.3 / 0,0,-.05 / 0,0,-.1",
        *([], [LOGARITHM, "--score-is log_confidence"], BOTH_RIGHT),
    ),
    "marks out of five": (
        "actual,prediction,score / 1,1,5 / 1,1,4 / 0,0,2 / 0,0,3",
        *([], ["--field score="], {"accuracy": 1, "roc_auc": None}),
    ),
    "a sum beside the scores": (
        "actual,score_a,score_b,score_sum / a,.9,.1,1 / b,.2,.8,1",
        *([], ["--ignore"], {"accuracy": 1}),
    ),
    "lists with bars": ("actual,prediction / a|b,b|a / a,a", [], ["--multilabel"], {"accuracy": 1}),
    "lists as Python prints them": (
        """actual,prediction / "['a', 'b']","['b', 'a']" / ['a'],['a']""",
        *([], ["--multilabel"], {"accuracy": 1}),
    ),
    "lists with commas and semicolons": (
        'actual,prediction / "a,b","b,a" / a,a / a; b,b;a',
        *(["--multilabel", "--classes=a,b"], [], {"pairs": 3, "accuracy": 1}),
    ),
    "one class's score": (
        "actual,score_spam / spam,.9 / ham,.2",
        *(["--positive=spam"], [], BOTH_RIGHT),
    ),
    "the other class's score": (
        "actual,score_spam / spam,.9 / ham,.2",
        *(["--positive=ham"], ["--positive"], BOTH_RIGHT),
    ),
    "markup around answers": (
        "actual,prediction / yes,**yes** / fraud,fraud. / yes,yes / fraud,fraud",
        *([], ["--alias"], {"accuracy": 1}),
    ),
    "blanks as errors": (BLANKS, ["--unanswered=wrong"], [], {"accuracy": 0.5}),
    "blanks left out": (
        *(BLANKS, ["--unanswered=skip"], []),
        {"accuracy": 1, "unanswered_share": 0.5},
    ),
}


@pytest.fixture
def report(capfd, monkeypatch, tmp_path):
    def report(text, *flags):
        (path := tmp_path / "events").write_text(text.replace(" / ", "\n"))
        status, out, err = saved.command(
            capfd, monkeypatch, "report", path, *flags, "--format=json"
        )
        return json.loads(out) if status == 0 else None, err

    return report


@pytest.mark.parametrize("name", CASES)
def test_following_the_advice_gives_the_right_figures(name, report):
    text, flags, advice, expected = CASES[name]
    for start in advice:
        figures, message = report(text, *flags)
        assert figures is None
        flags = [*flags, *advised(message, start)]
    figures, message = report(text, *flags)
    assert figures, message
    assert {key: figures[key] for key in expected} == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("name", ["percentages", "log-probabilities", "marks out of five"])
def test_scores_that_are_no_logits_are_not_advised_to_be(name, report):
    assert "logit" not in report(CASES[name][0])[1].replace("no_logits", "")


def test_blank_predictions_withhold_the_figures_until_their_meaning_is_given(report):
    figures, _ = report(BLANKS)
    assert figures["accuracy"] is None
    assert "--unanswered" in figures["warnings"][0]["message"]


def test_a_figure_of_scores_says_how_many_pairs_it_covers(report):
    figures, _ = report("actual,prediction,score / 1,1,.9 / 0,0,.2 / 1,1, / 0,0, / 0,0,")
    assert "2 of 5 pairs" in figures["warnings"][0]["message"]


def test_a_candidate_cannot_pass_a_gate_by_leaving_its_errors_blank(tmp_path):
    rows = [f"a,{'a' if n % 5 else 'b'},{'a' * (n % 100 >= 38)}" for n in range(2000)]
    (path := tmp_path / "events.csv").write_text("\n".join(["actual,old,new", *rows]))
    done = run("compare", path, "--baseline=old", "--candidate=new", "--fail-unless=better")
    assert done.returncode == 1
