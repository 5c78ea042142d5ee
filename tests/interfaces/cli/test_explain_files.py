import numpy as np
import polars as pl
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from tests.support.basics import HOSTILE, dataset
from tests.support.falls import HOUR, START

ONSET = "2026-03-04T00:00:00Z"
BY = ("--positive", "fraud", "--segment", "country", "--segment", "channel")


def stream(where, countries=("US", "BR", "DE"), rows=9000):
    """Three days of pairs. On the third, recall falls by 0.4 `where` that holds."""
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "id": np.arange(rows),
            "timestamp": START + np.sort(random.integers(72 * HOUR, size=rows)),
            "country": random.choice(countries, rows),
            "channel": random.choice(["web", "app"], rows),
            "actual": random.choice(["fraud", "legit"], rows, p=[0.7, 0.3]),
            "luck": random.random(rows),
        }
    )
    fallen = (pl.col("timestamp") >= START + 48 * HOUR) & where
    skill = pl.when(pl.col("actual") == "fraud").then(0.4 - 0.4 * fallen).otherwise(-0.4)
    score = ((pl.col("luck") + skill + 0.5) / 2).round(2)
    return frame.with_columns(score=score + 0.001).drop("luck")


def recall(frame):
    return recall_score(frame["actual"] == "fraud", frame["score"] >= 0.5)


def halves(frame):
    later = pl.col("timestamp") >= START + 48 * HOUR
    return frame.filter(~later), frame.filter(later)


US = pl.col("country") == "US"


def test_the_onset_and_the_slice_are_found(answer, csv):
    found = answer("explain", csv(stream(US)), *BY)
    assert (found["finding"], found["warnings"]) == ("slice", [])
    assert (found["slices"][0]["segment"], found["slices"][0]["value"]) == ("country", "US")
    assert "2026-03-03T22" <= found["onset"] <= "2026-03-04T02"


def test_a_cross_is_searched_without_being_declared(answer, csv):
    first = answer("explain", csv(stream(US & (pl.col("channel") == "app"))), *BY)["slices"][0]
    assert (first["segment"], first["value"]) == ("country & channel", "US & app")


def test_a_steady_stream_has_no_finding(answer, csv):
    found = answer("explain", csv(stream(pl.lit(False))), *BY)
    assert (found["finding"], found["onset"]) == ("none", None)


def test_figures_are_scikit_learns_however_the_rows_come(answer, csv):
    frame = stream(US)
    before, after = halves(frame)
    outcomes = frame.select("id", "actual").sample(fraction=1, shuffle=True, seed=0)
    apart = csv(outcomes, "outcomes.csv"), csv(frame.drop("actual").reverse(), "predictions.csv")
    # The reference meets its classes and countries in another order, so its codes differ.
    earlier = csv(before.sort("country", "actual").drop("timestamp"), "before.csv")
    for arguments in (
        (csv(frame), "--since", ONSET),
        (*apart, "--since", ONSET),
        (csv(after, "after.csv"), "--reference", earlier),
    ):
        found = answer("explain", *arguments, *BY)
        first = found["slices"][0]
        assert (found["before"], found["after"]) == pytest.approx((recall(before), recall(after)))
        expected = [recall(half.filter(US)) for half in (before, after)]
        assert (found["finding"], first["value"]) == ("slice", "US")
        assert [first["before"], first["after"]] == pytest.approx(expected)


def test_a_figure_of_scores_is_explained(answer, csv):
    frame = stream(US)
    found = answer("explain", csv(frame), *BY, "--since", ONSET, "--metric", "roc_auc")
    expected = [roc_auc_score(half["actual"] == "fraud", half["score"]) for half in halves(frame)]
    assert [found["before"], found["after"]] == pytest.approx(expected, abs=1e-3)
    assert found["slices"][0]["value"] == "US"


def test_values_stay_text(evalmon, csv):
    script = HOSTILE[2]
    file = csv(stream(pl.col("country") == script, (script, "a\x1b[2Jb", "DE")))
    _, page, _ = evalmon("explain", file, *BY, "--format", "html")
    assert "<script" not in page
    assert "country=&lt;script&gt;alert(1)" in page
    assert "<svg" in page
    _, text, _ = evalmon("explain", file, *BY)
    assert f"country={script}" in text
    assert "\x1b" not in text


def test_what_the_search_could_not_see_is_a_warning(answer, csv):
    frame = stream(US).with_columns(timestamp=pl.when(pl.col("id") >= 100).then("timestamp"))
    found = answer("explain", csv(frame), "--positive", "fraud")["warnings"]
    assert [warning["code"] for warning in found] == ["rows_left_out", "not_searched"]
    assert "100 predictions" in found[0]["message"]


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda f: f.drop("timestamp"), (), "--field timestamp=COLUMN"),
        (lambda f: f.with_columns(version=pl.col("channel")), (), "name a version with --version"),
        (None, ("--since", "2030-01-01"), "and 0 from then on"),
        (None, ("--since", "soon"), "is not a time"),
        (None, ("--metric", "recal"), "did you mean 'recall'"),
        (None, ("--metric", "support"), "cannot be explained"),
        (None, ("--class", "frad"), "did you mean 'fraud'"),
        (None, ("--url", "http://127.0.0.1:1"), "either files, or the --url"),
    ],
)
def test_a_question_with_no_answer_is_refused(evalmon, csv, change, arguments, message):
    frame = stream(US, rows=300)
    status, out, err = evalmon("explain", csv(change(frame) if change else frame), *BY, *arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_a_report_on_a_range_counts_by_the_predictions_time(answer, csv):
    frame = stream(US, rows=600)
    outcomes = csv(frame.select("id", "actual", pl.col("timestamp") + 99 * HOUR), "outcomes.csv")
    files = csv(frame.drop("actual")), outcomes
    for flag, part in zip(("--to", "--from"), halves(frame), strict=True):
        found = answer("report", *files, "--positive", "fraud", flag, ONSET)
        assert found["pairs"] == len(part)
        assert found["per_class"]["fraud"]["recall"] == pytest.approx(recall(part))


def test_an_empty_range_says_what_the_files_cover(evalmon, csv):
    status, _, err = evalmon("report", csv(stream(US, rows=50)), *BY, "--from", "2027-01-01")
    assert status == 2
    assert "they run from 2026-03-02" in err


def test_july_in_the_flights(answer):
    options = ("--field", "score=linear", "--positive", "late", "--classes", "on_time,late")
    month = ("--from", "2013-07-01", "--to", "2013-08-01")
    found = answer("report", dataset("flights.parquet"), *options, *month)
    assert found["matrix"] == [[18062, 1054], [2378, 6786]]


def test_the_newest_wrong_pairs_are_shown_as_they_stand_after_corrections(answer, csv):
    frame = stream(US, rows=600)
    misses = frame.filter(pl.col("actual") == "fraud", pl.col("score") < 0.5).reverse()
    corrected = misses.head(1).select("id", actual=pl.lit("legit"))
    found = answer("report", csv(frame), csv(corrected, "later.csv"), *BY, "--show", 3)["examples"]
    assert [pair["actual"] for pair in found] == ["fraud"] * 3 + ["legit"] * 3
    shown = [
        (pair["id"], pair["score"], pair["segments"]["country"], pair["row"]) for pair in found[:3]
    ]
    rows = misses[1:4].select("id", "score", "country").iter_rows()
    assert shown == [(str(id), score, country, id + 1) for id, score, country in rows]
