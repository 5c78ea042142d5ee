"""`report` has scikit-learn's ranking figures. Where bins stand in, their bounds hold."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from monitor.metrics import ranking
from monitor.output.text.text import render
from monitor.runners.files.reading import scores
from tests.support import saved
from tests.support.basics import dataset
from tests.support.monitors import figures, monitor_of

CLOSE = {"actual": [1, 1, 0, 0], "score": [0.5004, 0.5003, 0.5002, 0.5001]}
METRICS = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}


@pytest.fixture
def report(capfd, monkeypatch, tmp_path):
    def of(frames, *flags, form="json"):
        paths = [tmp_path / f"{number}.csv" for number in range(len(frames))]
        for path, frame in zip(paths, frames, strict=True):
            pl.DataFrame(frame).write_csv(path)
        status, out, err = saved.command(
            capfd, monkeypatch, "report", *paths, *flags, "--format", form
        )
        assert status == 0, err
        return json.loads(out) if form == "json" else out

    return of


def assert_exact(found, hit, score, weight=None):
    for name, oracle in METRICS.items():
        assert found[name] == pytest.approx(oracle(hit, score, sample_weight=weight), abs=1e-12)
        assert found[f"{name}_error_bound"] == 0


def crowded(seed, rows=600):
    random = np.random.default_rng(seed)
    actual = random.random(rows) < 0.3
    score = (0.5 + random.normal(actual, 1) / 2000).round(5)
    return pl.DataFrame(
        {
            "id": range(rows),
            "actual": actual.astype(int),
            "score": score,
            "w": random.choice([0, 0.5, 1, 7], rows),
            "city": random.choice(list("abc"), rows),
            "version": random.choice(["1", "2"], rows),
        }
    )


def test_scores_in_one_bin_are_exact_in_a_file_and_bounded_live(report, monkeypatch):
    assert_exact(report([CLOSE]), CLOSE["actual"], CLOSE["score"])
    assert '"roc_auc":1.0' in report([CLOSE], form="html").replace(" ", "")
    assert "bins" not in report([CLOSE], form="text")
    monitor = monitor_of()
    monitor.observe_many(CLOSE)
    assert "0.500   ± 0.5000 from bins" in render(figures(monitor))
    monkeypatch.setattr(scores, "MAX_SCORES", 3)
    assert "0.500   ± 0.5000 from bins" in report([CLOSE], form="text")


@pytest.mark.parametrize("weighted", [False, True])
def test_versions_slices_weights_and_corrected_outcomes(report, monkeypatch, weighted):
    monkeypatch.setattr(ranking, "_BLOCK", 16)
    frame = crowded(0)
    wrong = frame.select("id", actual=1 - pl.col("actual")).head(50)
    repeats = frame.drop("actual").with_columns(score=0.9).head(50)
    files = [frame.drop("actual"), wrong, repeats, frame.select("id", "actual").tail(-9).reverse()]
    frame = pl.concat([frame.head(9).with_columns(wrong["actual"][:9]), frame.tail(-9)])
    for found in report(files, "--segment=city", "--field=id=id", *["--weight=w"] * weighted)[
        "reports"
    ]:
        whole = frame.filter(version=found["version"])
        cities = found["segments"]["city"].items()
        for result, rows in [
            (found, whole),
            *((result, whole.filter(city=c)) for c, result in cities),
        ]:
            weight = rows["w"] if weighted else None
            assert_exact(result, rows["actual"], rows["score"], weight)
            assert_exact(result["per_class"]["0"], 1 - rows["actual"], -rows["score"], weight)


def test_a_sample_of_each_predicted_class(report):
    frame = crowded(1).drop("version", "id").with_columns(prediction=pl.col("score") > 0.5)
    reviewed = frame["prediction"] | (frame["city"] == "a")
    found = report(
        [frame.with_columns(pl.when(reviewed).then("actual"))], "--sampled-by=prediction"
    )
    rows, passed = frame.filter(reviewed), (~frame["prediction"]).sum()
    weight = np.where(rows["prediction"], 1, passed / (~rows["prediction"]).sum())
    assert_exact(found, rows["actual"], rows["score"], weight)


def test_class_scores_from_logits(report):
    random = np.random.default_rng(2)
    actual = random.integers(3, size=300)
    logits = random.normal(np.eye(3)[actual]) / 300
    shares = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    columns = {f"score_{n}": logits[:, n] for n in range(3)}
    found = report([{"actual": actual, **columns}], "--score-is=logit")
    for n in range(3):
        assert_exact(found["per_class"][str(n)], actual == n, shares[:, n])
    assert found["macro"]["roc_auc"] == pytest.approx(
        roc_auc_score(actual, shares, multi_class="ovr")
    )


@pytest.mark.parametrize("seed", range(20))
def test_live_figures_are_within_their_bounds(seed):
    frame, weight = crowded(seed, 30).drop("version"), "w" if seed % 2 else None
    monitor = monitor_of(weight=weight)
    monitor.observe_many(frame := frame.with_columns((pl.col("score") - 0.5) * (1 + seed) + 0.5))
    found = figures(monitor)
    for name, oracle in METRICS.items():
        true = oracle(frame["actual"], frame["score"], sample_weight=weight and frame[weight])
        assert abs(found[name] - true) <= found[f"{name}_error_bound"] + 1e-12


@pytest.mark.parametrize(
    "name, positive, column",
    [
        ("bank_marketing.csv", "yes", "score"),
        ("electricity.csv", "up", "score"),
        ("flights.parquet", "late", "boosted"),
    ],
)
def test_real_data_is_exact_and_draws_no_warning(capfd, monkeypatch, name, positive, column):
    flags = f"--positive={positive}", f"--field=score={column}", "--format=json"
    flags += ("--segment=carrier",) * name.startswith("flights")
    found = json.loads(saved.command(capfd, monkeypatch, "report", dataset(name), *flags)[1])
    frame = (pl.read_csv if name.endswith("csv") else pl.read_parquet)(dataset(name))
    hit = frame["actual"] == positive
    for key, oracle in METRICS.items():
        assert found[key] == pytest.approx(oracle(hit, frame[column]), abs=1e-7)
    slices = found.get("segments", {}).get("carrier", {}).values()
    assert not any(result["warnings"] for result in (found, *slices))
