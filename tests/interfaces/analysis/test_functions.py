"""`report`, `explain` and `compare` in Python give the commands' results, from any frame."""

import inspect
import json
import posixpath
import re
from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import precision_score, recall_score, roc_auc_score
from typer.main import get_command

import monitor
from monitor import InputError, compare, explain, report
from monitor.formats import files
from monitor.interfaces.cli.main import app
from tests.support.basics import HOSTILE, run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# These say where a command gets its answer and what it does with it, and not what the answer is.
ONLY_FLAGS = {"files", "format", "url", "token_file", "ca_file", "fail_unless"}
ROWS = 1200
PAIRS = {"actual": ["a", "a", "b"], "prediction": ["a", "b", "b"]}


@pytest.fixture(scope="module")
def frame():
    """Recall falls in the city `b` for the second half of the time, except in the column `new`."""
    random = np.random.default_rng(0)
    actual, city = random.integers(0, 2, ROWS), random.choice(["a", "b"], ROWS)
    is_broken = (city == "b") & (np.arange(ROWS) >= ROWS // 2)
    noise = random.random(ROWS) * 0.55
    return pd.DataFrame(
        {
            "id": [f"r{number}" for number in range(ROWS)],
            "timestamp": pd.date_range("2024-03-01", periods=ROWS, freq="10min"),
            "city": city,
            "score": (0.45 * actual * ~is_broken + noise).round(3),
            "new": (0.45 * actual + noise).round(3),
            "actual": actual,
        }
    )


def figures(result):
    """A report's JSON, without the time at which it was made."""
    return {key: value for key, value in dict(result).items() if key != "activity"}


@pytest.mark.parametrize("name", ["report", "explain", "compare"])
def test_the_keywords_are_the_commands_flags_and_each_is_documented(name):
    function = getattr(monitor, name)
    flags = {parameter.name for parameter in get_command(app).commands[name].params}
    keywords = inspect.signature(function).parameters.keys() - {"data"}
    assert keywords == flags - ONLY_FLAGS
    assert [key for key in keywords if f"\n    {key}: " not in function.__doc__] == []
    assert "--" not in function.__doc__


@pytest.mark.parametrize(
    ("function", "keywords", "flags"),
    [
        (report, {"bins": {"new": [0.5]}, "end": "2024-03-08"}, "--bins new=0.5 --to 2024-03-08"),
        (explain, {"for_class": 1}, "--class 1"),
        (compare, {"baseline": "score", "candidate": "new"}, "--baseline score --candidate new"),
    ],
    ids=["report", "explain", "compare"],
)
def test_the_result_is_the_commands(function, keywords, flags, frame, tmp_path):
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    command = function.__name__, path, "--segment=city", *flags.split()
    result = function(frame, segments="city", **keywords)
    assert figures(result.to_dict()) == figures(json.loads(run(*command, "--format=json").stdout))
    assert f"{result}\n" == run(*command).stdout


def with_other_types(frame):
    india = timezone(timedelta(hours=5, minutes=30))
    zoned = frame["timestamp"].dt.tz_localize("UTC").dt.tz_convert(india)
    types = {"city": "category", "actual": "Int8", "score": "Float32", "id": "string"}
    return frame.assign(timestamp=zoned).astype(types)


KINDS = {
    "categorical, nullable and zoned": with_other_types,
    "categories of numbers": lambda frame: frame.astype({"actual": "category"}),
    "objects": lambda frame: frame.astype(object),
    "pandas on Arrow": lambda frame: with_other_types(frame).convert_dtypes(
        dtype_backend="pyarrow"
    ),
    "an index": lambda frame: frame.set_index(["id", "timestamp"]),
    "polars": lambda frame: pl.from_pandas(frame.astype({"city": "category"})),
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "Arrow": lambda frame: pa.Table.from_pandas(with_other_types(frame)),
    "arrays": lambda frame: {name: frame[name].to_numpy() for name in frame},
    "records": lambda frame: frame.to_dict("records"),
    "a list": lambda frame: [frame[:500], pl.from_pandas(frame[500:])],
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_frame_gives_scikit_learns_figures(kind, frame, monkeypatch):
    monkeypatch.setattr(files, "_TABLE_ROWS", 700)
    start = pd.Timestamp("2024-03-03 01:00", tz="Europe/Berlin")
    metrics = report(KINDS[kind](frame), segments="city", start=start).to_metrics(segments=True)
    kept = frame[frame["timestamp"] >= "2024-03-03"]
    in_b = kept[kept["city"] == "b"]
    assert metrics["pairs"] == len(kept)
    assert metrics["roc_auc"] == pytest.approx(roc_auc_score(kept["actual"], kept["score"]))
    assert metrics["city.b.recall.1"] == recall_score(in_b["actual"], in_b["score"] >= 0.5)


@pytest.mark.parametrize("index", ["id", None])
def test_an_index_joins_predictions_to_outcomes_in_a_file(index, frame, tmp_path):
    rows = frame.set_index("id") if index else frame.drop(columns="id")
    outcomes = rows[["actual"]].sample(frac=1, random_state=0)
    outcomes.to_csv(tmp_path / "outcomes.csv", index_label=index or "index")
    data = [rows[["score"]], tmp_path / "outcomes.csv"]
    metrics = report(data, fields={} if index else {"id": "index"}).to_metrics()
    assert metrics["precision.1"] == precision_score(frame["actual"], frame["score"] >= 0.5)


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "boolean", "category", "string", object])
def test_a_missing_outcome_of_any_type_is_awaited(dtype):
    actual = pd.Series([1, None, 0, 1], dtype="Int64").astype(dtype)
    found = report(pd.DataFrame({"actual": actual, "prediction": [1, 1, 0, 0]})).to_dict()
    assert (found["matrix"], found["awaiting_outcome"]) == ([[1, 0], [1, 1]], 1)


def test_what_scikit_learn_and_pandas_return_can_be_given_as_it_is():
    scores, classes = np.array([[0.7, 0.2, 0.1], [0.1, 0.1, 0.8], [0.5, 0.4, 0.1]]), np.arange(3)
    rows = {"actual": np.array([0, 2, 1]), "proba": scores, "size": pd.cut([1, 5, 6], [0, 2, 9])}
    for data in (rows, pd.DataFrame(rows | {"proba": list(scores)})):
        found = report(data, fields={"scores": "proba"}, classes=classes, segments="size").to_dict()
        assert found["matrix"] == [[1, 0, 0], [1, 0, 0], [0, 0, 1]]
        assert found["segments"]["size"]["(2, 9]"]["pairs"] == 2
    zero = report({"actual": [0, None], "prediction": [0, 1]}, positive=np.int64(0), assume=0)
    assert (zero.to_dict()["positive"], zero.to_dict()["matrix"]) == ("0", [[1, 1], [0, 0]])


def test_the_tidy_frames_have_the_results_figures(frame):
    result = report(frame, segments="city")
    in_b = result.to_dict()["segments"]["city"]["b"]["per_class"]["1"]
    table = result.to_frame().set_index(["segment_value", "class", "metric"])
    assert table.index.is_unique
    row = table.loc["b", "1", "recall"]
    assert [row["value"], row["low"], row["high"]] == [in_b["recall"], *in_b["recall_interval"]]
    fall = explain(pl.from_pandas(frame), segments="city").to_frame()
    assert isinstance(fall, pl.DataFrame) and fall["segment_value"].to_list()[:2] == [None, "b"]
    late = frame[ROWS // 2 :]
    worse = compare(late, baseline="new", candidate="score", metric="recall", segments="city")
    assert worse.to_frame("polars").select("segment_value", "verdict").rows() == [
        (None, "worse"),
        ("b", "worse"),
    ]
    assert not worse.passes("not-worse")


def test_flat_metrics_follow_mlflows_rules_and_stay_distinct():
    names = [*HOSTILE, "<=50K", ">50K", "../..", "a/b", "a.b", "a_b", "é" * 100, "é" * 101]
    rows = {"actual": names, "prediction": names, "version": names[:2] * 6, "by": names}
    result = report(rows, classes=names, segments="by")
    metrics = result.to_metrics(segments=True)
    assert len(metrics) == result.to_frame()["value"].count()
    for name, value in metrics.items():
        assert re.fullmatch(r"[\w.\- ]{1,250}", name) and posixpath.normpath(name) == name
        assert not name.startswith("..") and type(value) is float and np.isfinite(value)


def test_a_withheld_figure_is_no_metric_and_every_view_advises_the_keyword():
    rows = {"prediction": ["a", "b", None, None], "actual": ["a", "b", "a", "b"]}
    with pytest.warns(UserWarning, match="unanswered='wrong'"):
        result = report(rows)
    assert "accuracy" not in result.to_metrics() and result.to_metrics()["pairs"] == 2
    row = result.to_frame().query("metric == 'accuracy' and `class`.isna()").iloc[0]
    assert row["withheld"] and np.isnan(row["value"]) and row["low"] <= 0.5
    for view in (repr(result), result.to_html(), json.dumps(result.to_dict())):
        assert "unanswered=" in view and "--unanswered" not in view
    assert report(rows, unanswered="wrong").to_metrics()["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("data", "keywords", "expected"),
    [
        (PAIRS, {"segment": "city"}, "did you mean 'segments'"),
        (PAIRS, {"actual": "y"}, "fields={'actual': 'COLUMN'}"),
        (PAIRS, {"classes": "a,b"}, "as in classes=['ham', 'spam']"),
        (PAIRS, {"unanswered": True}, "one of 'wrong', 'skip'"),
        (PAIRS, {"positive": "c"}, "`positive`: there is no class 'c'"),
        (PAIRS, {"start": "soon"}, "start='soon' is not a time"),
        (PAIRS, {"columns": ["x"]}, "`fields`"),
        (PAIRS | {"actual": ["a"]}, {}, "differ in length"),
        (pd.DataFrame([[1, 1, 0]], columns=["actual", "actual", "prediction"]), {}, "rename one"),
        (pd.DataFrame(PAIRS)[:0], {}, "no rows"),
        (np.zeros((2, 2)), {}, "{'actual': y_true, 'prediction': y_pred}"),
        (pd.Series([1]), {}, "not Series"),
        ([], {}, "empty"),
        ("absent.csv", {}, "cannot read absent.csv"),
    ],
)
def test_a_mistake_is_an_input_error_in_pythons_terms(data, keywords, expected):
    with pytest.raises(InputError, match=re.escape(expected)) as caught:
        report(data, **keywords)
    assert "--" not in str(caught.value)


def test_the_page_is_of_the_rows_that_the_figures_are_of(tmp_path):
    rows = pd.DataFrame({"actual": [1, 0], "prediction": [1, 0]})
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    of_frame, of_file = report(rows), report(path)
    rows.loc[:, "prediction"] = 1
    of_frame.save(tmp_path / "report.html")
    assert '"matrix":[[1,0],[0,1]]' in (tmp_path / "report.html").read_text()
    path.write_text("actual,prediction\n1,0\n")
    with pytest.raises(InputError, match="has changed"):
        of_file.to_html()
    with pytest.raises(InputError, match=r"should end in \.html"):
        of_frame.save(path)
