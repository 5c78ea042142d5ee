"""Nested records, score lists, pandas' and R's files and folders give what the clean file gives."""

import json
import uuid
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import confusion_matrix

from monitor import Monitor
from monitor.config.load import validate
from monitor.core.errors import InputError
from monitor.engine.engine import Engine
from monitor.formats import files
from monitor.runners.sources.kafka import table_of
from tests.support import saved
from tests.support.monitors import config
from tests.support.servers import Service

CLEAN = pd.DataFrame(
    {
        "actual": ["not spam", "spam", "spam", "not spam", "spam"],
        "prediction": ["not spam", "spam", "not spam", "not spam", "spam"],
        "score": [0.1, 0.9, 0.25, 0.3, 0.75],
    }
)
ROWS = CLEAN.to_numpy().tolist()
SPAM = ["--positive", "spam"]
NAMES = ["--columns", "actual,prediction,score"]
CLASSES = ["dog", "cat", "bird"]  # not in order of name, as a silent sort would have them
SCORES = np.random.default_rng(0).dirichlet([1, 1, 1], 40).round(4)
TRUTH = [CLASSES[n % 3] for n in range(len(SCORES))]
MATRIX = confusion_matrix(TRUTH, np.take(CLASSES, SCORES.argmax(1)), labels=CLASSES).tolist()
NESTED = [{"truth": t, "out": [{"p": p}]} for t, p in zip(TRUTH, SCORES.tolist(), strict=True)]
PATHS = {"actual": "truth", "scores": "out.0.p"}
PATH_FLAGS = ["--field", "actual=truth", "--field", "scores=out.0.p", "--classes", "dog,cat,bird"]


@pytest.fixture
def run(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return partial(saved.command, capfd, monkeypatch)


@pytest.fixture
def report(run, tmp_path):
    def report(content, *flags):
        if content is not None:
            (tmp_path / "events").write_text(content)
        status, out, errors = run("report", "events", "--format", "json", *flags)
        assert status == 0 and "left out" not in errors, errors
        return json.loads(out)

    return report


def figures(report):
    return {key: value for key, value in report.items() if key not in ("start", "end")}


def r_table(separator=" ", names=("actual", "prediction", "score")):
    rows = ([f'"{n}"', f'"{a}"', f'"{p}"', str(s)] for n, (a, p, s) in enumerate(ROWS, 1))
    return "\n".join(map(separator.join, [[f'"{name}"' for name in names], *rows])) + "\n"


RENAMED = CLEAN.set_axis(["y", "p", "s"], axis=1)
MAPPED = ["--field", "actual=y", "--field", "prediction=p", "--field", "score=s"]
LAYOUTS = {
    **{o: (CLEAN.to_json(orient=o), []) for o in ("columns", "index", "split", "table", "records")},
    "columns, indented": (CLEAN.to_json(indent=2), []),
    "columns, by id": (CLEAN.set_axis(list("vwxyz")).to_json(), ["--field", "id=index"]),
    "index, by id": (RENAMED.set_axis(list("abcde")).to_json(orient="index"), MAPPED),
    "values": (CLEAN.to_json(orient="values"), NAMES),
    "write.table": (r_table(), []),
    "write.table, other names": (r_table(names="yps"), MAPPED),
    "write.table, tabs": (r_table("\t"), []),
    "write.table, commas": (r_table(","), []),
    "write.table, no quotes": (r_table("\t").replace('"', ""), []),
    "write.table, aligned": (" " + r_table("   ").replace("\n", " \n "), []),
    "spaces": (CLEAN.to_csv(sep=" ", index=False), []),
    "spaces, with an index": (RENAMED.to_csv(sep=" ", index_label=False), MAPPED),
    "no header": (CLEAN.to_csv(header=False, index=False), NAMES),
    "no header, spaces": (CLEAN.to_csv(header=False, index=False, sep=" "), NAMES),
    "no header, semicolons": (CLEAN.to_csv(header=False, index=False, sep=";", decimal=","), NAMES),
    "no header, a last separator": ("".join(f"{a},{p},{s},\n" for a, p, s in ROWS), NAMES),
    "a header after all": (CLEAN.to_csv(index=False).replace("score", "Score"), NAMES),
    "a title with spaces": ("Model score report\n" + RENAMED.to_csv(index=False), MAPPED),
    "names with spaces": (
        CLEAN.set_axis(["actual label", "prediction made", "spam score"], axis=1).to_csv(),
        [
            "--field=actual=actual label",
            "--field=prediction=prediction made",
            "--field=score=spam score",
        ],
    ),
    "nested": (
        "\n".join(json.dumps({"t": a, "r": [{"label": p, "score": s}]}) for a, p, s in ROWS),
        ["--field=actual=t", "--field=prediction=r.0.label", "--field=score=r.0.score"],
    ),
    "nested, in a cell": (
        CLEAN[["actual"]].assign(r=[json.dumps({"p": p, "s": s}) for _, p, s in ROWS]).to_csv(),
        ["--field=prediction=r.p", "--field=score=r.s"],
    ),
    "a column named as the path": (
        json.dumps([{"actual": a, "r.p": p, "r": {"p": "x"}, "score": s} for a, p, s in ROWS]),
        ["--field=prediction=r.p"],
    ),
}


@pytest.mark.parametrize(("content", "flags"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_layout_gives_the_clean_files_figures(report, content, flags):
    clean = report(CLEAN.to_csv(index=False), *SPAM)
    assert clean["matrix"] == [[2, 0], [1, 2]]
    assert figures(report(content, *SPAM, *flags)) == figures(clean)


def test_an_event_that_is_nested_all_through_is_not_taken_for_a_table(report):
    event = json.dumps({"truth": {"id": 7, "label": 1}, "model_said": {"id": 8, "label": 0}})
    flags = ["--field=actual=truth.label", "--field=prediction=model_said.label"]
    assert report(event, *flags)["matrix"] == [[0, 0], [1, 0]]


def test_a_table_in_one_object_may_be_larger_than_a_record(report, run, tmp_path):
    content = pd.DataFrame({"actual": [1] * 90_000, "prediction": 1}).to_json()
    assert report(content)["pairs"] == 90_000
    (tmp_path / "c.yaml").write_text(json.dumps(config({"limits": {"body_bytes": 1_500_000}})))
    assert "limits.body_bytes" in run("report", "events", "--config", "c.yaml")[2]


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        ("label,target,prediction\n1,0,1\n1,1,0\n0,0,0", [], "--field actual=target"),
        ('{"actual": 1, "response": [{"label": 1}]}', [], "prediction=response.0.label"),
        ('{"prediction": 1, "r": {"label": 1}}', ["--field=actual=r.labl"], "actual=r.label?"),
        ("1 0.9\n0 0.2", [], "--columns actual,score"),
        ("[[1, 0]]", [], "--columns"),
        ("1,0,1\n0,0,1", ["--columns=actual,prediction"], "--columns has 2 names"),
        ("y,p\n1,0\n0,0", ["--columns=actual,prediction"], "first row is a header"),
        ("1,0", ["--columns=actual,Actual"], "twice"),
        ("actual,prediction\n1,1", ["--set=version"], "NAME=VALUE"),
        ('{"actual": "a", "p": [0.5, 0.5]}', ["--field=scores=p"], "--classes"),
        ('{"actual": "a", "p": [0.5, 0.5]}', ["--field=scores=p", "--classes=a,b,c"], "2 scores"),
        (
            '{"actual": "a", "p": {"a": 1, "x": 0}}',
            ["--field=scores=p", "--classes=a,b"],
            "'x'",
        ),
        # An unquoted decimal comma must not pass for a row name, which would shift every cell.
        ("id,actual,score\n1,1,0,93\n2,0,0,15\n3,1,0,7", [], "more cells than the header"),
        ('"id","actual","score"\n"a",1,0,93\n"b",0,0,15', [], "more cells than the header"),
    ],
)
def test_what_is_missing_or_ambiguous_is_named_not_guessed(run, tmp_path, content, flags, words):
    (tmp_path / "events").write_text(content)
    status, out, errors = run("report", "events", *flags)
    assert (status, out) == (2, "")
    assert words in errors


def test_a_missing_cell_between_spaces_is_absent_or_rejects_its_row(tmp_path):
    (tmp_path / "events").write_text('id actual prediction\na  1\nb    1\nc 0 1\nd "5\\" x" 1\n')
    (chunk,) = files.read([tmp_path / "events"], validate(config()))
    assert chunk.table.column("actual").to_list() == ["", None, "0", '5" x']
    assert list(chunk.table.decode_errors) == [1]


def by_name(row):
    return dict(zip(CLASSES, row.tolist(), strict=True))


SCORE_CELLS = {
    "list": lambda row: row.tolist(),
    "mapping": by_name,
    "labels and scores": lambda row: [{"label": k, "score": v} for k, v in by_name(row).items()],
}


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "csv"])
@pytest.mark.parametrize("cell", SCORE_CELLS.values(), ids=SCORE_CELLS)
def test_scores_in_one_column_are_those_of_their_classes(report, kind, cell):
    frame = pl.DataFrame({"actual": TRUTH, "p": list(map(cell, SCORES))})
    if kind == "csv":
        frame = frame.with_columns(p=pl.Series(map(json.dumps, frame["p"].to_list())))
    getattr(frame, f"write_{kind.replace('jsonl', 'ndjson')}")("events")
    found = report(None, "--field=scores=p", "--classes=dog,cat,bird")
    assert (found["classes"], found["matrix"]) == (CLASSES, MATRIX)
    wide = pd.DataFrame(SCORES, columns=[f"score_{name}" for name in CLASSES]).assign(actual=TRUTH)
    assert figures(found) == figures(report(wide.to_csv(), "--classes=dog,cat,bird"))


def test_a_mapping_of_scores_needs_no_declared_classes_and_numpys_spelling_is_read(report):
    frame = pd.DataFrame({"actual": TRUTH, "p": list(map(by_name, SCORES))})
    found = report(frame.to_json(orient="records"), "--field=scores=p")
    assert found["matrix"] == [row[::-1] for row in MATRIX[::-1]]
    flags = ["--field=scores=p", "--classes=dog,cat,bird"]
    assert report(frame.assign(p=list(SCORES)).to_csv(), *flags)["matrix"] == MATRIX


def test_paths_and_score_lists_count_alike_in_python_and_from_kafka():
    settings = config(classes=CLASSES, fields=PATHS)
    for events in (NESTED, pd.DataFrame(NESTED), pl.DataFrame(NESTED), None):
        monitor = Monitor(settings)
        for record in NESTED if events is None else ():
            monitor.observe(**record)
        assert events is None or not monitor.observe_many(events).rejected
        assert monitor.report().to_dict()["matrix"] == MATRIX
    with pytest.raises(InputError, match="2 scores for 3 classes"):
        monitor.observe(truth="dog", out=[{"p": [0.5, 0.5]}])
    monitor = Monitor(config(classes=CLASSES, fields={"scores": "proba"}))
    monitor.observe_many({"actual": TRUTH, "proba": SCORES})
    assert monitor.report().to_dict()["matrix"] == MATRIX
    engine, values = Engine(validate(settings), 2e9), [json.dumps(r).encode() for r in NESTED]
    assert engine.apply(table_of(values, [0] * len(values), engine.config), 2e9).clean


def test_layouts_through_http_send_and_replay(run, tmp_path):
    models = {
        "paths": config(classes=CLASSES, fields=PATHS)["models"]["m"],
        "plain": config(classes=CLASSES)["models"]["m"],
        "spam": config(classes=["not spam", "spam"], positive="spam")["models"]["m"],
    }
    (tmp_path / "events" / "version=a").mkdir(parents=True)
    pl.DataFrame(NESTED).write_parquet("events/version=a/part-0.parquet")
    with Service(tmp_path / "service", {"models": models}) as service:
        service.post(NESTED, params={"model": "paths"}).raise_for_status()
        send = partial(run, "send", "events", "--url", service.url)
        assert send("--model=paths")[:2] == (0, "accepted 40, rejected 0\n")
        assert send("--model=plain", "--set=version=b", *PATH_FLAGS)[0] == 0
        for model, version in (("paths", ""), ("paths", "a"), ("plain", "b")):
            assert service.report(model, "total", version=version)["matrix"] == MATRIX
        for body, kind in ((CLEAN.to_json(), "application/json"), (r_table(), "text/csv")):
            headers = {"Content-Type": kind}
            service.http.post("/api/v1/events?model=spam", content=body, headers=headers)
        assert service.report("spam", "total")["matrix"] == [[4, 0], [2, 4]]
        refused = service.post({"y_true": 1, "y_pred": 1}, params={"model": "spam"}).json()
        assert "{prediction: y_pred, actual: y_true}" in refused["errors"][0]["reason"]
    (tmp_path / "c.yaml").write_text(json.dumps(config(classes=None, positive=None)))
    flags = ["--config=c.yaml", "--set=timestamp=2026-03-04", "--format=json", *PATH_FLAGS]
    status, out, errors = run("replay", "events", *flags)
    assert (status, json.loads(out)["events"]) == (0, 40), errors


def test_a_folders_partitions_are_columns(run, report, tmp_path):
    frame = pl.DataFrame({"version": list("aab"), "actual": [1, 0, 1], "prediction": 1})
    for (version,), part in frame.partition_by("version", as_dict=True, include_key=False).items():
        (folder := tmp_path / f"events/version={version}/city=S%C3%A3o").mkdir(parents=True)
        part.write_parquet(folder / "part-0.snappy.parquet")
        (folder / ".part-0.snappy.parquet.crc").write_bytes(b"\0")
    (tmp_path / "events/_SUCCESS").touch()
    (tmp_path / "events/version=latest").symlink_to("version=b")
    found = report(None, "--segment=city")["reports"]
    assert [(own["version"], own["pairs"]) for own in found] == [("a", 2), ("b", 1)]
    assert list(found[0]["segments"]["city"]) == ["São"]
    named = sorted(tmp_path.glob("events/version=?/*/*.parquet"))
    assert len(json.loads(run("report", *named, "--format=json")[1])["reports"]) == 2
    pooled = report(None, "--set=version=v7")
    assert (pooled["version"], pooled["pairs"]) == ("v7", 3)
    (tmp_path / "events/more.txt").touch()
    assert "not read" in run("report", "events")[2]
    (tmp_path / "events/_delta_log").mkdir()
    assert "Delta table" in run("report", "events")[2]


KEY = uuid.UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(
    ("key", "kind", "text"),
    [
        (KEY.bytes, pa.uuid(), str(KEY)),
        (b"order-7", pa.binary(), "order-7"),
        (b"\xff\x00", pa.binary(2), "ff00"),
    ],
)
def test_parquet_ids_zones_and_decimals(tmp_path, key, kind, text, wide):
    decimal = pa.decimal256(76, 38) if wide else pa.decimal128(20, 10)
    columns = {
        "id": pa.array([key], kind),
        "timestamp": pa.array([1772618400 * 10**6], pa.timestamp("us", "+05:30")),
        "prediction": pa.array([Decimal(0)], decimal),
        "score": pa.array([Decimal("0.29")], decimal),
    }
    pq.write_table(pa.table(columns), tmp_path / "events")
    settings = validate(config())
    (chunk,) = files.read([tmp_path / "events"], settings)
    batch = settings.models["m"].reader(256).read(chunk.table, 2e9)
    found = batch.ids, batch.time.tolist(), batch.predicted.tolist(), batch.score.tolist()
    assert found == ([text], [1772618400], ["0"], [0.29])
