import os

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

from tests.support.basics import HOSTILE, dataset
from tests.support.falls import HOUR, START

OLD_NEW = ("--baseline", "old", "--candidate", "new", "--positive", "1")


def side_by_side(rows=4000, gain=0.3):
    """Two models' scores for the same cases."""
    random = np.random.default_rng(0)
    actual, noise = random.random(rows) < 0.4, random.normal(size=rows)

    def scores(skill):
        logits = skill * (2 * actual - 1) + noise + random.normal(0, 0.3, rows)
        return (1 / (1 + np.exp(-logits))).round(2).clip(0.01, 0.99) + 0.001

    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "timestamp": START + np.arange(rows) * 60,
            "country": random.choice(["US", "BR", "DE"], rows),
            "actual": actual.astype(int),
            "old": scores(1),
            "new": scores(1 + gain),
            "w": random.integers(1, 9, rows),
        }
    )


def stacked(frame):
    """The same as rows of two versions."""
    kept = [name for name in frame.columns if name not in ("old", "new")]
    return frame.unpivot(["old", "new"], index=kept, variable_name="version", value_name="score")


def codes(found):
    return [warning["code"] for warning in found["warnings"]]


ORACLES = {
    "recall": lambda y, s, **more: metrics.recall_score(y, s >= 0.5, **more),
    "macro_f1": lambda y, s, **more: metrics.f1_score(y, s >= 0.5, average="macro", **more),
    "mcc": lambda y, s, **more: metrics.matthews_corrcoef(y, s >= 0.5, **more),
    "roc_auc": metrics.roc_auc_score,
}


@pytest.mark.parametrize(("metric", "weighted"), [*((m, False) for m in ORACLES), ("recall", True)])
@pytest.mark.long(quick=2)
def test_the_interval_is_a_jackknife_of_scikit_learns_figures(answer, csv, metric, weighted):
    frame = side_by_side()
    more = ("--weight", "w") * weighted
    found = answer("compare", csv(frame), *OLD_NEW, "--metric", metric, *more)

    def gain(rows):
        weights = rows["w"].to_numpy() if weighted else None
        y, old, new = (rows[name].to_numpy() for name in ("actual", "old", "new"))
        oracle = ORACLES[metric]
        return oracle(y, new, sample_weight=weights) - oracle(y, old, sample_weight=weights)

    without = [gain(frame.filter(pl.col("id") // 200 != block)) for block in range(20)]
    unseen = 2 / found["cases"] ** 2
    radius = stats.t.ppf(0.975, 19) * np.sqrt(19 * np.var(without) + unseen)
    assert found["difference"] == pytest.approx(gain(frame), abs=1e-4)
    assert found["interval"][1] - found["difference"] == pytest.approx(radius, rel=0.02)
    assert (found["verdict"], found["blocks"], codes(found)) == ("better", 20, [])


def test_columns_and_versions_agree_even_if_the_candidate_scored_later(answer, csv):
    frame = side_by_side()
    expected = answer("compare", csv(frame), *OLD_NEW)
    later = pl.col("timestamp") + 999 * HOUR * (pl.col("version") == "new")
    rows = (
        stacked(frame).drop("actual").with_columns(later).sample(fraction=1, shuffle=True, seed=0)
    )
    files = csv(rows, "long.csv"), csv(frame.select("id", "actual"), "outcomes.csv")
    assert answer("compare", *files, *OLD_NEW) == expected


def test_only_the_two_columns_are_read_whatever_they_are_called(answer, csv):
    frame = side_by_side()
    expected = answer("compare", csv(frame), *OLD_NEW)["interval"]
    classes = {name: (pl.col(name) >= 0.5).cast(int) for name in ("old", "new")}
    for other, names in (
        (frame.with_columns(**classes, score=0.9), ("old", "new")),
        (frame.with_columns(prediction=0, score_0=0.9, score_1=0.1), ("old", "new")),
        (frame.rename({"old": "score", "new": "score_v2"}), ("score", "score_v2")),
        (frame.rename({"old": "score_0", "new": "score_1"}), ("score_0", "score_1")),
    ):
        found = answer("compare", csv(other), "--baseline", names[0], "--candidate", names[1])
        assert found["interval"] == expected


def test_a_pipe_is_read_once(answer, csv):
    file, (out, into) = csv(side_by_side(300)), os.pipe()
    os.write(into, file.read_bytes())
    os.close(into)
    assert answer("compare", f"/dev/fd/{out}", *OLD_NEW) == answer("compare", file, *OLD_NEW)
    os.close(out)


def test_without_times_blocks_go_by_id_and_keep_the_pairing(answer, csv):
    rows = stacked(side_by_side().drop("timestamp"))
    paired = answer("compare", csv(rows), *OLD_NEW)
    assert answer("compare", csv(rows.reverse()), *OLD_NEW) == paired
    unpaired = answer("compare", csv(rows.drop("id")), *OLD_NEW)
    assert (paired["start"], paired["difference"]) == (None, unpaired["difference"])
    assert np.ptp(paired["interval"]) < 0.8 * np.ptp(unpaired["interval"])


def test_a_few_rows_with_no_time_count_and_leave_the_blocks_by_time(answer, csv):
    frame = side_by_side(500)
    expected = answer("compare", csv(frame), *OLD_NEW)
    holed = frame.with_columns(timestamp=pl.when(pl.col("id") % 50 != 9).then("timestamp"))
    found = answer("compare", csv(holed), *OLD_NEW)
    assert all(found[key] == expected[key] for key in ("difference", "cases", "start"))


def test_a_candidate_gains_nothing_by_skipping_hard_cases(answer, csv):
    frame = side_by_side().with_columns(new="old")
    hard = (pl.col("old") < 0.5) & (pl.col("id") % 2 == 0)
    frame = frame.with_columns(new=pl.when(~hard).then("new"))
    for rows in (frame, stacked(frame).drop_nulls()):
        arguments = "compare", csv(rows.drop("id") if rows is frame else rows), *OLD_NEW
        found = answer(*arguments)
        assert found["difference"] is None and "--unanswered" in found["withheld"][0]["reason"]
        found = answer(*arguments, "--unanswered=skip")
        assert (found["difference"], set(codes(found))) == (0, {"rows_left_out"})
        assert "only cases that both answered" in found["warnings"][0]["message"]


def test_versions_that_ran_one_after_the_other_get_a_warning(answer, csv):
    rows = stacked(side_by_side()).filter((pl.col("version") == "new") == (pl.col("id") >= 2000))
    dated = rows.with_columns(timestamp=START + HOUR * (pl.col("id") >= 2000))
    for table in (rows, dated):
        found = answer("compare", csv(table), *OLD_NEW)
        assert (found["verdict"], codes(found)) == ("better", ["different_periods"])


@pytest.mark.parametrize(
    ("gain", "arguments", "status"),
    [
        (0.3, ("better",), 0),
        (0.3, ("not-worse",), 0),
        (0.3, ("better", "--metric", "false_negative_rate"), 0),
        (-0.3, ("not-worse", "--metric", "false_negative_rate", "--margin", 0.01), 1),
        (0, ("better",), 1),
        (0, ("not-worse",), 1),
        (0, ("not-worse", "--margin", 0.05), 0),
        (0, ("not-worse", "--margin", 0.05, "--to", START + 300), 1),
    ],
)
def test_the_gate(evalmon, csv, gain, arguments, status):
    file = csv(side_by_side(2000, gain))
    found, out, err = evalmon("compare", file, *OLD_NEW, "--fail-unless", *arguments)
    assert (found, "failed: " in err, "Verdict: " in out) == (status, bool(status), True)


def test_a_worse_slice_is_listed_as_text(evalmon, csv):
    inside = pl.col("id") % 8 == 0
    frame = side_by_side().with_columns(
        country=pl.when(inside).then(pl.lit(HOSTILE[2])).otherwise("country"),
        new=pl.when(inside).then(pl.col("old") * 0.8).otherwise("new"),
    )
    arguments = ("compare", csv(frame), *OLD_NEW, "--segment", "country")
    text, page = evalmon(*arguments)[1], evalmon(*arguments, "--format", "html")[1]
    assert "new is better than old" in text
    assert f"It is worse in country={HOSTILE[2]}." in text
    assert "<script" not in page
    assert ">&lt;script&gt;" in page


@pytest.mark.parametrize(
    ("long", "arguments", "message"),
    [
        (False, ("--candidate", "neww"), "no column 'neww': did you mean 'new'"),
        (True, ("--candidate", "neww"), "no version 'neww': did you mean 'new'"),
        (False, ("--candidate", "old"), "are both 'old'"),
        (False, ("--margin", "1"), "write 1% as 0.01"),
        (False, ("--margin", "nan"), "write 1% as 0.01"),
        (False, ("--field", "score=w"), "remove --field score"),
        (True, ("--version", "old"), "remove --version"),
        (False, ("--baseline", "guess", "--metric", "roc_auc"), "roc_auc is undefined for guess"),
    ],
)
def test_a_question_with_no_answer_is_refused(evalmon, csv, long, arguments, message):
    frame = side_by_side(100).with_columns(guess=1)
    status, out, err = evalmon(
        "compare", csv(stacked(frame) if long else frame), *OLD_NEW, *arguments
    )
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    ("metric", "verdict", "interval"),
    [("recall", "worse", [-0.0080, -0.0027]), ("precision", "undecided", [-0.0039, 0.0013])],
)
@pytest.mark.long
def test_the_flights(answer, metric, verdict, interval):
    models = ("--baseline", "linear", "--candidate", "boosted", "--positive", "late")
    found = answer("compare", dataset("flights.parquet"), *models, "--metric", metric)
    assert (found["verdict"], found["interval"]) == (verdict, pytest.approx(interval, abs=2e-4))
