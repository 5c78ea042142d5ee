"""Ambiguous data: a file is refused with flags that give the right figures, and live they wait."""

import json
from contextlib import closing

import numpy as np
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from monitor import ConfusionMatrix
from monitor.config.load import validate
from monitor.engine.durable import DurableEngine
from monitor.events.table import Columns
from tests.support import saved
from tests.support.advice import advised
from tests.support.monitors import config, figures, monitor_of, scrape

NOW = 1_700_000_000
PAIRS, SCORED = "actual,prediction", "actual,prediction,score"
FOLDS = "1,1,1 / 0,0,1 / 1,0,1 / 0,0,2 / 1,1,2 / 0,1,2"
CONFIDENCES = "1,1,.8 / 1,1,.7 / 0,0,.95 / 0,0,.9"


def times(*counted_rows):
    return " / ".join(row for count, row in counted_rows for _ in range(count))


# The fullest cell is a wrong one, so advice that went by it would swap the classes.
MOSTLY_FLAGGED = times((50, "ham,L1"), (40, "ham,L0"), (9, "spam,L1"), (1, "spam,L0"))
# Each has its header, its rows, the flag to follow, and the figures that this must give.
REFUSED = {
    "labels": (PAIRS, "spam,LABEL_1 / ham,LABEL_0", "--alias", {"accuracy": 1}),
    "labels with brackets": (PAIRS, "1,[1] / 0,[0]", "--alias", {"accuracy": 1}),
    "labels of a poor model": (PAIRS, MOSTLY_FLAGGED, "--alias", {"accuracy": 0.49}),
    "one label": (PAIRS, times((5, "a,a"), (20, "b,not b")), "--alias", {"accuracy": 1}),
    "NA among words": (PAIRS, "a,a / NA,a / b,b / na,b", "--ignore", {"accuracy": 1, "pairs": 2}),
    "-100": (PAIRS, "1,1 / -100,1 / 0,0", "--ignore", {"accuracy": 1, "awaiting_outcome": 1}),
    "NA predicted": (PAIRS, "1,1 / NA,NA / 0,0", "--ignore", {"pairs": 2}),
    "confidences": (SCORED, CONFIDENCES, "--score-is confidence", {"roc_auc": 1}),
    "no confidences": (SCORED, CONFIDENCES, "--score-is probability", {"roc_auc": 0}),
    "reversed": (SCORED, times((10, "1,1,.2"), (10, "0,0,.9")), "--positive", {"roc_auc": 1}),
    "folds": (PAIRS + ",id", FOLDS, "--field id=)", {"pairs": 6}),
    "predicted again": (PAIRS + ",id", FOLDS, "--field id=id", {"pairs": 2}),
    "a class's number as id": (
        PAIRS + ",id",
        times(*[(1, row) for row in ("1,1,1", "0,1,1", "0,0,0")] * 10),
        "--field id=)",
        {"pairs": 30},
    ),
}


@pytest.fixture
def run(capfd, monkeypatch, tmp_path):
    """Run any command on some rows, which get a timestamp and, for `compare`, two versions."""

    def run(verb, header, rows, *flags):
        separator, path = ";" if ";" in header else ",", tmp_path / "events.csv"
        lines = [separator.join([header, "timestamp", "version"])]
        for version in "ab" if verb == "compare" else "a":
            for number, row in enumerate(rows.split(" / ")):
                lines.append(separator.join([row, str(NOW + 60 * number), version]))
        path.write_text("\n".join(lines))
        rule = {"name": "Low", "metric": "accuracy", "window": "total", "below": 0.9}
        scored = {"name": "Auc", "metric": "brier_score", "window": "total", "above": 0.9}
        rules = {"alerts": [rule | {"min_support": 1}, scored]}
        (tmp_path / "config").write_text(yaml.safe_dump(config(rules, classes=None)))
        needed = {
            "report": [],
            "explain": ["--metric=accuracy"],
            "compare": ["--metric=accuracy", "--baseline=a", "--candidate=b"],
            "replay": ["--config", tmp_path / "config"],
        }[verb]
        status, out, err = saved.command(
            capfd, monkeypatch, verb, path, *needed, *flags, "--format=json"
        )
        return status, json.loads(out) if out else None, err

    return run


@pytest.mark.parametrize("name", REFUSED)
def test_following_the_advice_gives_the_right_figures(name, run):
    header, rows, flag, expected = REFUSED[name]
    status, report, err = run("report", header, rows)
    assert (status, report) == (2, None)
    status, report, err = run("report", header, rows, *advised(err, flag))
    assert status == 0, err
    assert {key: report[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize("verb", ["explain", "compare", "replay"])
@pytest.mark.parametrize("name", ["labels", "NA among words", "confidences", "folds"])
@pytest.mark.long(quick=3)
def test_every_command_refuses_and_takes_the_advice(verb, name, run):
    header, rows, flag, _ = REFUSED[name]
    rows = times((12, rows))  # enough to explain
    status, _, err = run(verb, header, rows)
    assert status == 2
    status, _, err = run(verb, header, rows, *advised(err, flag))
    assert status == 0, err


def test_declaring_the_classes_says_that_they_are_meant(run):
    report = run("report", PAIRS, "a,c / b,d / NA,c", "--classes=a,b,c,d,NA")[1]
    assert (report["accuracy"], report["pairs"]) == (0, 3)


def test_a_confidence_among_three_classes_is_not_advised_to_be_declared(run):
    rows = "a,a,.5 / b,b,.9 / c,c,.8"
    err = run("report", SCORED, rows, "--positive=a")[2]
    assert "--score-is confidence" not in err
    report = run("report", SCORED, rows, "--positive=a", *advised(err, "--field"))[1]
    assert (report["accuracy"], report["roc_auc"]) == (1, None)


def test_letter_case_makes_no_class_unless_both_are_declared(run):
    rows = "Yes,yes  / no,No / yes,yes / no,no"
    report = run("report", PAIRS, rows)[1]
    assert (report["classes"], report["accuracy"]) == (["Yes", "no"], 1)
    assert run("report", PAIRS, rows, "--classes=Yes,yes,No,no")[1]["accuracy"] == 0.5
    for classes, accuracy in ((None, 1), (["A", "a"], 0.5)):
        matrix = ConfusionMatrix(classes)
        matrix.update_many(["A", "a"], ["a", "a"])
        assert matrix.report().to_dict()["accuracy"] == accuracy


def test_a_confidence_and_an_alias_follow_any_letter_case(run):
    rows = "yes,YES,.8 / yes,y,.7 / no,no,.95 / no,No,.9"
    flags = "--positive=yes", "--score-is=confidence", "--alias=Y=yes"
    report = run("report", SCORED, rows, *flags)[1]
    assert (report["accuracy"], report["roc_auc"]) == (1, 1)


def test_scores_for_two_letter_cases_need_both_declared(run):
    header, rows = "actual,score_cat,score_Cat", "cat,.9,.1 / Cat,.8,.2"
    status, _, err = run("report", header, rows)
    assert status == 2 and "--classes" in err


def test_classes_stored_in_two_letter_cases_stay_whole(tmp_path):
    def opened(**keys):
        return closing(DurableEngine(tmp_path, validate(config(**keys)), NOW))

    with opened(classes=["Yes", "yes", "no"]) as state:
        rows = {"actual": ["Yes", "yes", "no"], "prediction": ["yes", "yes", "no"]}
        state.engine.apply(Columns(rows), NOW)
        state.commit()
    with opened(classes=None) as state:
        report = state.engine.snapshot(NOW).model("m").report()
    assert report["matrix"] == [[0, 0, 1], [0, 1, 0], [0, 0, 1]]
    assert report["accuracy"] is None and report["per_class"]["no"]["recall"] == 1
    with opened(classes=None, aliases={"Yes": "yes"}) as state:
        assert state.engine.snapshot(NOW).model("m").report()["accuracy"] == 1


@pytest.mark.parametrize("word", ["NA", "\\N", "null"])
def test_beside_numbers_a_missing_outcome_is_awaited(word, run):
    rows = f"1,1 / {word},1 / 0,0 / {word},0"
    report = run("report", PAIRS, rows)[1]
    assert (report["accuracy"], report["awaiting_outcome"]) == (1, 2)
    assert report["classes"] == ["0", "1"]
    status, replayed, err = run("replay", PAIRS, rows)
    assert (status, replayed["transitions"]) == (0, []), err


def test_live_only_the_figures_that_a_missing_value_moves_are_withheld():
    monitor = monitor_of(classes=None)
    monitor.observe_many({"actual": [1, "NA", 0, "NA"] * 50, "prediction": [1, 1, 0, 0] * 50})
    report = figures(monitor)
    low, high = report["accuracy_interval"]
    assert report["accuracy"] is None and low <= 0.5 and high == 1
    assert (report["per_class"]["1"]["recall"], report["per_class"]["1"]["precision"]) == (1, None)
    assert "evalmon_accuracy{" not in scrape(monitor)


def test_live_a_confidence_withholds_only_the_figures_of_scores():
    monitor = monitor_of()
    monitor.observe_many({"actual": [1, 0], "prediction": [1, 0], "score": [0.7, 0.9]})
    report = figures(monitor)
    assert (report["accuracy"], report["roc_auc"], report["log_loss"]) == (1, None, None)
    assert not report["thresholds"]


@pytest.mark.parametrize("key", ["weight", "amount"])
def test_a_file_with_an_empty_weight_or_amount_is_refused(key, run):
    status, _, err = run("report", PAIRS + ",x", "1,1, / 1,0,", f"--{key}=x")
    assert status == 2 and "No row has a value in 'x'" in err


@pytest.mark.parametrize("more", [{}, {"w": None, "usd": None}, {"id": "a"}])
def test_live_a_weight_or_amount_that_never_comes_is_not_one_or_zero(more):
    weighted, priced = monitor_of(weight="w"), monitor_of(amount="usd")
    for monitor in (weighted, priced):
        monitor.observe(actual=1, prediction=0, **more)
    assert figures(weighted)["accuracy"] is None
    assert figures(weighted)["warnings"][0]["code"] == "weight_never_sent"
    assert figures(priced)["per_class"]["1"]["amount_missed"] is None
    assert figures(priced)["warnings"][0]["code"] == "amount_never_sent"
    for monitor in (weighted, priced):
        monitor.observe(actual=1, prediction=1, w=1, usd=0)
        assert (figures(monitor)["accuracy"], figures(monitor)["warnings"]) == (0.5, [])


@pytest.mark.parametrize(
    "header, rows, as_comma, as_point",
    [
        ("actual;prediction;usd", "1;0;1.250 / 1;0;12,50", 1262.5, 13.75),
        ("actual;prediction;usd", "1;0;1.250 / 1;0;980", 2230, 981.25),
        ("actual;score;usd", "1;0,1;1.250 / 0;0,2;1", 1250, 1.25),
        ("actual,prediction,usd", '1,0,1.250 / 1,0,"2,000"', 1252, 2001.25),
    ],
)
def test_a_point_that_may_part_thousands_is_refused(header, rows, as_comma, as_point, run):
    status, _, err = run("report", header, rows, "--amount=usd")
    assert status == 2 and "'1.250'" in err
    for flag, missed in (("--decimal comma", as_comma), ("--decimal point", as_point)):
        report = run("report", header, rows, "--amount=usd", *advised(err, flag))[1]
        assert report["per_class"]["1"]["amount_missed"] == missed


@pytest.mark.parametrize(
    "header, rows",
    [
        ("actual,prediction,usd", "1,0,1.250 / 0,0,980"),
        ("actual;prediction;usd", "1;0;1.250 / 0;0;0.125"),
        ("actual;score;usd", "1;0.1;1.250 / 0;0.2;1"),
    ],
)
def test_a_point_is_a_decimal_mark_where_the_file_uses_it_so(header, rows, run):
    assert run("report", header, rows, "--amount=usd")[1]["per_class"]["1"]["amount_missed"] == 1.25


@pytest.mark.parametrize("usd, missed", [("1,250", 1.25), ("1.250,5", 1250.5), ("1.000.000", 1e6)])
def test_a_row_with_an_unclear_comma_is_not_left_out_of_a_file(usd, missed, run):
    header, rows = "actual;prediction;usd", f"1;0;{usd} / 1;1;12,5"
    status, _, err = run("report", header, rows, "--amount=usd")
    assert status == 2
    report = run("report", header, rows, "--amount=usd", *advised(err, "--decimal comma"))[1]
    assert report["per_class"]["1"]["amount_missed"] == missed


def test_numbers_for_bins_are_checked_too(run):
    header, rows = "actual;prediction;usd", "1;0;1.250,5 / 1;1;2.500 / 1;1;12,5"
    assert run("report", header, rows, "--bins=usd=100")[0] == 2
    report = run("report", header, rows, "--bins=usd=100", "--decimal=comma")[1]
    assert sorted(part["pairs"] for part in report["segments"]["usd"].values()) == [1, 2]


def scored_stream(rows=4000):
    random = np.random.default_rng(0)
    score = random.integers(0, 1000, rows) / 1000
    return random, (random.random(rows) < score).astype(int), score


def test_scores_that_are_missing_at_random_keep_their_figures():
    random, actual, score = scored_stream()
    kept, monitor = random.random(len(score)) < 0.4, monitor_of()
    given = np.where(kept, score, np.nan)
    monitor.observe_many({"actual": actual, "prediction": score >= 0.5, "score": given})
    assert figures(monitor)["roc_auc"] == pytest.approx(roc_auc_score(actual[kept], score[kept]))


def test_scores_sent_only_with_flags_are_withheld():
    _, actual, score = scored_stream()
    given, monitor = np.where(score >= 0.5, score, np.nan), monitor_of()
    monitor.observe_many({"actual": actual, "prediction": score >= 0.5, "score": given})
    report = figures(monitor)
    assert report["roc_auc"] is None and report["accuracy"] is not None
    assert [warning["code"] for warning in report["warnings"]] == ["scores_incomplete"]


def test_scores_of_only_the_likeliest_class_are_withheld():
    _, actual, score = scored_stream()
    monitor, names = monitor_of(classes=["a", "b", "c"]), np.array(["a", "b"])
    monitor.observe_many(
        {
            "actual": names[actual],
            "prediction": names[(score >= 0.5).astype(int)],
            "score_a": np.where(score < 0.5, 1 - score, np.nan),
            "score_b": np.where(score >= 0.5, score, np.nan),
        }
    )
    withheld = figures(monitor)["per_class"]["b"]["withheld"]
    assert {name.removesuffix("_error_bound") for name in withheld} == {
        "roc_auc",
        "average_precision",
    }


def test_a_stray_score_is_no_class_of_a_multilabel_model(run):
    header, rows = "actual,score_a,score_b,score_total", times((15, "a,.9,.1,1"), (15, "b,.1,.9,1"))
    status, _, err = run("report", header, rows, "--multilabel")
    assert status == 2
    assert (
        run("report", header, rows, "--multilabel", *advised(err, "--ignore"))[1]["accuracy"] == 1
    )
