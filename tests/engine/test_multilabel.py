"""Multilabel models, against scikit-learn, in every way of running evalmon."""

import json
import random
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics

from monitor import Client, Monitor
from monitor.config.load import validate
from monitor.core.errors import ConfigError, InputError
from monitor.engine.engine import Engine
from monitor.events.table import Records
from monitor.output.prometheus import series, text
from tests.support import saved
from tests.support.fleet import START, Fleet
from tests.support.monitors import config as any_config
from tests.support.servers import Service

CLASSES = ["d", "a", "c", "b"]
ACTUAL, PREDICTED = [["a", "b"], ["a"], [], ["c"]], [["a"], ["a", "c"], [], ["c"]]
CASE = {"actual": ACTUAL, "prediction": PREDICTED}
WINDOWS = {"total": {"lifetime": True}, "recent": {"last": 40}, "hour": {"duration": "1h"}}
RULE = {"name": "A", "window": "total", "below": 0.5}
config = partial(any_config, multilabel=True, classes=None)


def indicators(sets, classes):
    return np.array([[name in own for name in classes] for own in sets], int)


def check(report, actual, predicted, weights=None):
    """Every figure that scikit-learn has too."""
    true, said = (indicators(own, report["classes"]) for own in (actual, predicted))
    both = {"y_true": true, "y_pred": said, "sample_weight": weights}
    assert (report["matrix"], report["pairs"]) == (None, len(actual))
    assert report["accuracy"] == pytest.approx(metrics.accuracy_score(**both))
    assert report["hamming_loss"] == pytest.approx(metrics.hamming_loss(**both))
    per_class = list(report["per_class"].values())
    counts = ("true_negatives", "false_positives", "false_negatives", "true_positives")
    expected = metrics.multilabel_confusion_matrix(true, said).reshape(-1, 4).tolist()
    assert [[own[key] for key in counts] for own in per_class] == expected
    for average in (None, "micro", "macro", "weighted"):
        found = metrics.precision_recall_fscore_support(
            **both, average=average, zero_division=np.nan
        )
        for key, value in zip(("precision", "recall", "f1"), found, strict=False):
            ours = [own[key] for own in ([report[average]] if average else per_class)]
            np.testing.assert_allclose(np.array(ours, float), value)


def some(chance):
    return chance.sample(CLASSES, chance.choice([0, 1, 1, 2, 3]))


def stream(seed, size=150):
    """Predictions of two versions, pairs, early and late outcomes, corrections and repeats."""
    chance, rows = random.Random(seed), []
    for _ in range(size):
        row = {"id": chance.randrange(50), "weight": chance.choice([None, 0.3, 7])}
        if predicts := chance.random() < 0.6:
            row |= {"prediction": some(chance), "version": chance.choice("12")}
            row |= {"city": chance.choice("xy")}
        rows.append(
            row | ({"actual": some(chance)} if not predicts or chance.random() < 0.3 else {})
        )
    return rows


def joined(rows, version):
    """The version's predictions, and its pairs in the order they were matched."""
    made, outcomes, pairs = {}, {}, {}
    for row in rows:
        id = row["id"]
        if "actual" in row:
            given = {key: row[key] for key in ("actual", "weight") if row[key] is not None}
            outcomes[id] = outcomes.get(id, {}) | given
        if row.get("version") == version:
            made.setdefault(id, row)
        if id in made and id in outcomes:
            pairs[id] = made[id] | outcomes[id]
    return list(made.values()), list(pairs.values())


@pytest.mark.parametrize("seed", range(4))
def test_windows_the_join_and_segments_in_any_batches_and_through_workers(seed):
    weight, rows = "weight" if seed % 2 else None, stream(seed)
    more = {"segments": ["city"], "weight": weight, "classes": CLASSES if seed > 1 else None}
    settings = validate(config(windows=WINDOWS, fields={"id": "id"}, **more))  # ids repeat
    engine, fleet = Engine(settings, START), Fleet(settings)
    for start in range(0, len(rows), step := 1 + 30 * seed):
        assert engine.apply(Records(rows[start : start + step]), START).clean
        fleet.send(*rows[start : start + step])
    model = engine.snapshot(START).model()

    def same(report, pairs):
        weights = weight and [own["weight"] or 1 for own in pairs]
        check(report, [own["actual"] for own in pairs], [o["prediction"] for o in pairs], weights)

    for version in "12":
        made, pairs = joined(rows, version)
        for own in (model, fleet.model()):
            same(report := own.report("hour", version), pairs)
            same(own.report("total", version, "city", "x"), [p for p in pairs if p["city"] == "x"])
            assert report["awaiting_outcome"] == len(made) - len(pairs) > 0
            assert report["coverage"] == len(pairs) / len(made)
            share = np.mean(["a" in row["prediction"] for row in made])
            assert report["per_class"]["a"]["predicted_share"] == pytest.approx(share)
            assert [report[key] for key in ("mcc", "kappa", "balanced_accuracy")] == [None] * 3
        same(model.report("recent", version), pairs[-40:])


def test_a_class_past_the_limit_rejects_its_row_here_and_from_workers():
    settings = validate(config({"limits": {"classes": 3}}))
    rows = [
        {"id": n, "actual": a, "prediction": p}
        for n, (a, p) in enumerate(zip(*CASE.values(), strict=True))
    ]
    engine, fleet = Engine(settings, START), Fleet(settings)
    for part in (
        rows,
        [{"id": 0, "actual": ["a", "z"]}],
        [{"id": 9, "prediction": ["y"], "actual": []}],
    ):
        engine.apply(Records(part), START)
        fleet.send(*part)
    for report in (engine.snapshot(START).model().report(), fleet.report()):
        check(report, ACTUAL, PREDICTED)
        assert report["activity"]["rejected"] == {"too_many_classes": 2}


def test_a_set_that_is_past_the_limit_teaches_no_class():
    monitor = Monitor(config({"limits": {"classes": 3}}))
    assert monitor.observe_many([{"prediction": list("vwxyz")}]).rejected == 1
    assert not monitor.observe_many(CASE).rejected


@pytest.fixture
def run(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return partial(saved.command, capfd, monkeypatch)


def as_csv(spell):
    return pd.DataFrame({k: list(map(spell, own)) for k, own in CASE.items()}).to_csv


FILES = {
    "JSON Lines": pl.DataFrame(CASE).write_ndjson,
    "Parquet": pl.DataFrame(CASE).write_parquet,
    "pandas' JSON": pd.DataFrame(CASE).to_json,
    "bars": as_csv(lambda own: " | ".join(own) or "[]"),
    "JSON in a cell": as_csv(json.dumps),
    "Python": as_csv(str),
    "a Python tuple": as_csv(lambda own: str(tuple(own))),
    "numpy": as_csv(lambda own: str(np.array(own))),
    "PostgreSQL": as_csv(lambda own: "{" + ",".join(own) + "}"),
    "0s and 1s": as_csv(lambda own: str(indicators([own], "abc")[0].astype(float))),
}


@pytest.mark.parametrize("kind", FILES)
def test_lists_as_tools_write_them(run, kind):
    FILES[kind]("events")
    flags = ["--classes=a,b,c"] * (kind == "0s and 1s")
    status, out, errors = run("report", "events", "--multilabel", "--format=json", *flags)
    assert (status, errors) == (0, "")
    check(report := json.loads(out), ACTUAL, PREDICTED)
    found = report["micro"]["f1"], report["macro"]["f1"], report["hamming_loss"], report["accuracy"]
    assert (found, report["warnings"]) == (pytest.approx((0.75, 5 / 9, 1 / 6, 0.5)), [])


def test_the_text_report_and_the_hint(run):
    FILES["JSON Lines"]("events")
    out = run("report", "events", "--multilabel")[1]
    assert ["Hamming", "loss", "0.167"] in [line.split() for line in out.splitlines()]
    assert "matrix" not in out
    assert "--multilabel" in run("report", "events")[2]


@pytest.mark.parametrize(
    "value", ["a,b", "a; b", "[a, b", [0, 1, 1], {"a": 1}, [["a"]], [0.3, 0.7]]
)
def test_an_ambiguous_set_is_rejected(value):
    with pytest.raises(InputError):
        Monitor(config()).observe(prediction=value)


def test_no_class_is_a_pair_and_an_empty_cell_is_awaited_until_it_is_assumed():
    now = [START]
    outcomes = {"assume": {"class": [], "after": "1m"}}
    monitor = Monitor(config(outcomes=outcomes), clock=lambda: now[0])
    monitor.observe(id=1, prediction=["a", "b"], actual="")
    monitor.observe(id=2, prediction=[], actual=[])
    assert (monitor.report().to_dict()["pairs"], monitor.report().to_dict()["coverage"]) == (1, 0.5)
    now[0] += 61
    check(report := monitor.report().to_dict(), [[], []], [["a", "b"], []])
    assert report["assumed_share"] == 0.5
    monitor.observe(id=1, actual={"b"})
    check(monitor.report().to_dict(), [["b"], []], [["a", "b"], []])


def test_scores_meet_their_thresholds_and_rank_each_class():
    rng = np.random.default_rng(0)
    scores = rng.random((300, 4)).round(2)
    true = rng.random((300, 4)) < scores
    threshold = {"d": 0.2, "A": 0.9}
    monitor = Monitor(config(classes=CLASSES, threshold=threshold, fields={"scores": "proba"}))
    assert not monitor.observe_many({"actual": true, "proba": scores}).rejected
    sets = [[np.array(CLASSES)[r] for r in own] for own in (true, scores >= [0.2, 0.9, 0.5, 0.5])]
    check(report := monitor.report().to_dict(), *sets)
    found = [own["roc_auc"] for own in report["per_class"].values()]
    assert found == pytest.approx(metrics.roc_auc_score(true, scores, average=None))
    assert report["macro"]["roc_auc"] == pytest.approx(metrics.roc_auc_score(true, scores))
    assert (report["roc_auc"], report["log_loss"]) == (None, None)


def test_files_logits_aliases_and_ignored_values(run, tmp_path):
    rows = ["A|skip,3.001,2", "b,3.0,1", "skip,9,9", "[],-1,-2"]
    (tmp_path / "events").write_text("\n".join(["actual,score_a,score_b", *rows]))
    flags = "--multilabel", "--score-is=logit", "--alias=A=a", "--ignore=skip", "--format=json"
    report = json.loads(run("report", "events", *flags)[1])
    check(report, [["a"], ["b"], []], [["a", "b"], ["a", "b"], []])
    assert [own["roc_auc"] for own in report["per_class"].values()] == [1, 0.5]


@pytest.mark.parametrize(
    ("code", "events"),
    [
        ("disjoint_classes", {"actual": ["a|b", "a"], "prediction": ["x|y", "x"]}),
        ("uneven_coverage", {"actual": ["a", None] * 99, "prediction": ["a", "[]"] * 99}),
    ],
)
def test_warnings(code, events):
    (monitor := Monitor(config())).observe_many(events)
    assert [own["code"] for own in monitor.report().to_dict()["warnings"]] == [code]


def test_each_class_has_a_binary_models_figures_with_weights_and_amounts():
    chance, more = random.Random(2), {"weight": "w", "amount": "usd"}
    sets = {side: [some(chance) for _ in range(200)] for side in ("actual", "prediction")}
    numbers = {"w": [1 if own else 50 for own in sets["prediction"]], "usd": np.arange(200) / 3}
    (ours := Monitor(config(**more))).observe_many(sets | numbers)
    (binary := Monitor(any_config(**more))).observe_many(
        {side: indicators(own, "a")[:, 0] for side, own in sets.items()} | numbers
    )
    found, expected = (
        ours.report().to_dict()["per_class"]["a"],
        binary.report().to_dict()["per_class"]["1"],
    )
    assert found["amount_recall_interval"]
    assert found == {key: own and pytest.approx(own) for key, own in expected.items()}


def test_observe_keeps_no_hold_of_the_callers_list():
    monitor, labels = Monitor(config()), ["a"]
    for _ in range(3):
        monitor.observe(prediction=labels, actual=["b"])
    labels.append("b")
    check(monitor.report().to_dict(), [["b"]] * 3, [["a"]] * 3)


def test_the_scrape_has_the_reports_figures_and_no_matrix():
    engine = Engine(validate(config(windows=WINDOWS)), START)
    engine.apply(Records(pl.DataFrame(CASE).to_dicts()), START)
    lines = text.render(series.series_of(engine.snapshot(START))).decode().splitlines()
    own = {line.split("{")[0]: line.split()[-1] for line in lines if 'window="recent"' in line}
    names = "hamming_loss_ratio", "accuracy_ratio", "pairs", "micro_f1_ratio"
    figures = [own[f"evalmon_{name}"] for name in names]
    assert list(map(float, figures)) == pytest.approx([1 / 6, 0.5, 4, 0.75])
    assert not [name for name in own if "confusion" in name or "mcc" in name]


@pytest.mark.parametrize(
    ("kind", "flags"), [("Parquet", []), ("0s and 1s", ["--multilabel", "--classes=a,b,c"])]
)
def test_send_the_client_history_and_a_restart(run, tmp_path, kind, flags):
    FILES[kind]("events")
    with Service(tmp_path / "service", config(windows=WINDOWS)) as service:
        assert run("send", "events", "--url", service.url, *flags)[1] == "accepted 4, rejected 0\n"
        with Client(service.url) as client:
            client.predict(1, np.array(["b", "c"]))
    with Service(tmp_path / "service", config(windows=WINDOWS)) as service:
        with Client(service.url) as client:
            client.outcome(1, {"b"})
        past = service.http.get("/api/v1/models/m/report?from=1h").json()
        for report in (past, *(service.report("m", window) for window in WINDOWS)):
            check(report, [*ACTUAL, ["b"]], [*PREDICTED, ["b", "c"]])


def test_stored_counts_keep_a_model_to_its_kind():
    for multilabel in (False, True):
        engine = Engine(validate(config(multilabel=multilabel)), START)
        engine.apply(Records([{"prediction": "a"}]), START)
        with pytest.raises(ConfigError, match="`multilabel` cannot change"):
            engine.models["m"].check(validate(config(multilabel=not multilabel)).models["m"])


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (
            {"multilabel": False, "top": {"alerts": [RULE | {"metric": "hamming_loss"}]}},
            "needs `multilabel: true`",
        ),
        ({"examples": 5}, "`examples` does not apply"),
        ({"score_is": "confidence"}, "`score_is` does not apply"),
        ({"positive": "a"}, "`positive` does not apply"),
        ({"outcomes": {"sampled_by": "prediction"}}, "sampled_by` does not apply"),
        ({"outcomes": {"assume": {"class": "a", "after": "1d"}}}, r"which is `\[\]`"),
        ({"classes": CLASSES, "threshold": {"x": 0.2}}, "'x' is not one of"),
        ({"threshold": {"a": 20}}, "threshold"),
        ({"multilabel": False, "threshold": {"a": 0.2}}, "needs `multilabel: true`"),
        ({"multilabel": False, "outcomes": {"assume": {"class": [], "after": "1d"}}}, "no class"),
    ],
)
def test_what_does_not_apply_is_refused(model, words):
    with pytest.raises(ConfigError, match=words):
        validate(config(**model))


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"metric": "mcc"}, "does not apply"),
        ({"metric": "roc_auc"}, "add `class` or `average`"),
        ({"metric": "recall"}, "which class"),
        ({"metric": "micro_f1", "confidence": True}, "no interval"),
    ],
)
def test_a_rule_that_does_not_apply_is_refused(rule, words):
    with pytest.raises(ConfigError, match=words):
        validate(config({"alerts": [RULE | rule]}))


@pytest.mark.parametrize("window", [{}, {"window": "settled"}], ids=["pairs", "buckets"])
def test_detectors_read_each_class_as_a_binary_models_do(window):
    windows = {"settled": {"duration": "1h", "offset": "1m"}}
    wanted = [("recall", "each"), ("f1", "each"), ("specificity", "a"), ("precision", "b")]
    rules = [
        {"name": metric, "metric": metric, "class": name, "falls_below": 0.7, **window}
        for metric, name in wanted
    ]
    exact = {"name": "exact", "metric": "accuracy", "falls_below": 0.7, **window}
    chance, now = random.Random(1), [START]

    def monitor(rules, **model):
        return Monitor(config({"alerts": rules}, windows=windows, **model), clock=lambda: now[0])

    ours = monitor([*rules, exact], classes=CLASSES)
    binary = {
        name: monitor(
            [rule | {"class": 1} for rule in rules if rule["class"] in ("each", name)],
            classes=[0, 1],
            multilabel=False,
        )
        for name in CLASSES
    }
    matches = []
    for _ in range(4):
        actual = [some(chance) for _ in range(80)]
        predicted = [
            [name for name in own if name != "c"] + ["a"] * (chance.random() < 0.1)
            for own in actual
        ]
        matches += [set(a) == set(p) for a, p in zip(actual, predicted, strict=True)]
        ours.observe_many({"actual": actual, "prediction": predicted})
        for name, own in binary.items():
            sides = (indicators(sets, [name])[:, 0] for sets in (actual, predicted))
            own.observe_many(dict(zip(("actual", "prediction"), sides, strict=True)))
        now[0] += 130
    found = {(a["name"], a["labels"].get("class")): (a["state"], a["value"]) for a in ours.alerts()}
    assert found.pop(("exact", None))[1] == pytest.approx(np.mean(matches), abs=0.06)
    assert found == {
        (a["name"], name): (a["state"], a["value"])
        for name, own in binary.items()
        for a in own.alerts()
    }
    assert [key for key, (state, _) in found.items() if state == "firing"] == [
        ("recall", "c"),
        ("f1", "c"),
    ]


def test_replay_explain_and_compare_find_a_fall(run, tmp_path):
    chance, rows = random.Random(0), []
    for n in range(3000):
        actual, city = some(chance), chance.choice("xyz")
        old = [name for name in actual if chance.random() < 0.9]
        new = [name for name in old if name != "a" or city != "y" or n < 2000]
        rows.append(
            {
                "timestamp": 1.7e9 + n / 4,
                "city": city,
                "actual": actual,
                "old": old,
                "prediction": new,
            }
        )
        rows[-1]["weak"] = [name for name in old if chance.random() < 0.9]
    pl.DataFrame(rows).write_parquet("events")
    flags = "events", "--multilabel", "--format=json"
    for metric in (["--metric=recall", "--class=a"], ["--metric=accuracy"], ["--metric=micro_f1"]):
        found = json.loads(run("explain", *flags, "--segment=city", *metric)[1])
        assert (found["finding"], found["slices"][0]["value"]) == ("slice", "y"), metric
        sides = "--baseline=old", "--candidate=weak"
        assert json.loads(run("compare", *flags, *sides, *metric)[1])["verdict"] == "worse"
    assert "does not apply" in run("explain", *flags, "--metric=mcc")[2]
    rule = {"name": "Low", "metric": "micro_recall", "window": "w", "below": 0.85}
    settings = config({"alerts": [rule | {"min_support": 500}]}, windows={"w": {"last": 500}})
    (tmp_path / "c.yaml").write_text(json.dumps(settings))
    assert run("replay", "events", "--config=c.yaml", "--fail-on-alert")[0] == 1
    assert (
        run("replay", "events", "--config=c.yaml", "--fail-on-alert", "--field=prediction=old")[0]
        == 0
    )


def test_versions_are_compared_from_history():
    rule = {"name": "Canary", "metric": "micro_f1", "window": "total", "worse_than": "old"}
    settings = config({"alerts": [rule]}, windows={"total": {"lifetime": True}})
    monitor, chance = Monitor(settings, clock=lambda: START), random.Random(0)
    actual = [some(chance) for _ in range(1500)]
    predicted = {
        version: [[c for c in CLASSES if (c in own) == (chance.random() < right)] for own in actual]
        for version, right in (("old", 0.9), ("new", 0.7))
    }
    for version, own in predicted.items():
        times = {"timestamp": START - 10 * np.arange(1500.0), "version": [version] * 1500}
        monitor.observe_many({"actual": actual, "prediction": own} | times)
    for metric, oracle in {
        "accuracy": metrics.accuracy_score,
        "hamming_loss": metrics.hamming_loss,
        "micro_f1": partial(metrics.f1_score, average="micro"),
    }.items():
        found = monitor.compare(metric=metric, baseline="old", candidate="new")
        true = indicators(actual, CLASSES)
        expected = [oracle(true, indicators(own, CLASSES)) for own in predicted.values()]
        assert [found["baseline"], found["candidate"]] == pytest.approx(expected)
        assert found["verdict"] == "worse"
    assert [alert["state"] for alert in monitor.alerts()] == ["firing"]
