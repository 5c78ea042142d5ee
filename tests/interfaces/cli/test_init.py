"""`evalmon init` on logs of many shapes: its config, with no edit, counts each one rightly."""

import json
import os
import pty
import shlex
import subprocess
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import yaml
from sklearn.metrics import accuracy_score, recall_score

from tests.support.advice import advised
from tests.support.basics import EVALMON, run
from tests.support.servers import ServiceInThread

ROWS, START = 1200, 1_700_000_000


def log(seed=0):
    """A fraud model's events under evalmon's names, with one useful segment and some useless."""
    random = np.random.default_rng(seed)
    is_fraud = random.random(ROWS) < 0.2
    score = (0.35 * is_fraud + 0.65 * random.random(ROWS)).round(3)
    frame = pl.DataFrame(
        {
            "id": [f"t{n}" for n in range(ROWS)],
            "timestamp": pl.from_epoch(pl.Series(START + 600 * np.arange(ROWS))),
            "prediction": np.where(score >= 0.5, "fraud", "ok"),
            "score": score,
            "actual": np.where(is_fraud, "fraud", "ok"),
            "country": random.choice(["DE", "FR", "<b>: #x"], ROWS),
            "customer": [f"c{n}" for n in random.integers(900, size=ROWS)],
        }
    )
    return frame.with_columns(correct=pl.col("prediction") == pl.col("actual"))


LOG = log()
PLAIN = LOG.drop("correct")
ACCURACY = accuracy_score(LOG["actual"], LOG["prediction"])


def csv(frame, name="log.csv", **options):
    return {name: frame.write_csv(**options)}


def jsonl(records, name="log.jsonl"):
    return {name: "\n".join(json.dumps(record, default=str) for record in records)}


def outcomes(id_name, time_name):
    later = pl.col("timestamp") + pl.duration(hours=3)
    return LOG.select(pl.col("id").alias(id_name), later.alias(time_name), label="actual")


def as_intents(column):
    return pl.format("{}_{}", column, pl.int_range(pl.len()) % 20)


def opinions():
    """Three reviewers of each case, of whom the last to speak is always wrong."""
    wrong = pl.col("actual").replace({"fraud": "ok", "ok": "fraud"})
    said = {"r1": pl.col("actual"), "r2": pl.col("actual"), "r3": wrong}
    return pl.concat(LOG.select("id", annotator=pl.lit(n), actual=c) for n, c in said.items())


# Each has its files, and the flags to take from the message that `init` first gives.
SHAPES = {
    "evalmon's names": (csv(LOG),),
    "other names": (
        csv(
            LOG.rename(
                {"id": "Request ID", "timestamp": "created_at", "score": "proba"}
                | {"prediction": "y_pred", "actual": "y_true"}
            )
        ),
    ),
    "a spreadsheet's export": (
        csv(
            PLAIN.rename({"timestamp": "Date"}),
            separator=";",
            decimal_comma=True,
            datetime_format="%d.%m.%Y %H:%M",
        ),
        "--field timestamp=Date",
        "--timestamp-format",
    ),
    "outcomes apart": (
        csv(PLAIN.drop("actual").rename({"id": "request_id", "timestamp": "predicted_at"}))
        | jsonl(outcomes("request_id", "labeled_at").to_dicts(), "outcomes.jsonl"),
    ),
    "outcomes apart, with another name for the id": (
        csv(PLAIN.drop("actual").rename({"id": "txn_id"}))
        | csv(outcomes("transaction_id", "timestamp"), "outcomes.csv"),
    ),
    "nested JSON": (
        jsonl(
            {
                "ts": row["timestamp"],
                "request": {"country": row["country"]},
                "response": {"prediction": row["prediction"], "probability": row["score"]},
                "feedback": {"ground_truth": row["actual"]},
            }
            for row in LOG.to_dicts()
        ),
    ),
    "scores only": (csv(PLAIN.drop("prediction").rename({"score": "p_fraud"})),),
    "two scores": (
        csv(PLAIN.drop("prediction", "score").with_columns(old=LOG["score"] / 2, new=LOG["score"])),
        "--field score=new",
    ),
    "a score for each class": (
        csv(
            PLAIN.drop("prediction", "score").with_columns(
                prob_fraud=LOG["score"] + 1e-4, prob_ok=1 - LOG["score"]
            )
        ),
    ),
    "percentages": (
        csv(PLAIN.drop("prediction").with_columns(score=(pl.col("score") * 100).round(1))),
        "--score-is",
    ),
    "many classes": (
        csv(
            LOG.select(
                "timestamp",
                "country",
                intent=as_intents("actual"),
                predicted_intent=as_intents("prediction"),
            )
        ),
    ),
    "no time": (csv(PLAIN.drop("timestamp", "id")),),
    "several reviewers": (csv(PLAIN.drop("actual")) | csv(opinions(), "reviews.csv"),),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return list(files)


def initialised(folder, files, *advice):
    """Run `init`, with the advised flags if it asks. Gives its output and the model's settings."""
    names, flags = write(folder, files), []
    if advice:
        asked = run("init", *names, cwd=folder)
        assert asked.returncode == 2 and not (folder / "monitor.yaml").exists()
        flags = [word for start in advice for word in advised(asked.stderr, start)]
    done = run("init", *names, *flags, cwd=folder)
    assert done.returncode == 0, done.stderr
    ((name, settings),) = yaml.safe_load((folder / "monitor.yaml").read_text())["models"].items()
    return SimpleNamespace(output=done.stdout, name=name, settings=settings)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.long(quick=4)
def test_the_printed_commands_give_the_right_figures(shape, tmp_path):
    found = initialised(tmp_path, *SHAPES[shape])
    assert [name.rpartition(".")[2] for name in found.settings["segments"]] == ["country"]
    serve, send = (shlex.split(line) for line in found.output.splitlines() if "  evalmon" in line)
    assert serve == ["evalmon", "serve", "--config", "monitor.yaml"]
    with ServiceInThread(tmp_path, (tmp_path / "monitor.yaml").read_text()) as service:
        sent = run(*send[1:], "--url", service.url, cwd=tmp_path)
        assert (sent.returncode, sent.stderr) == (0, "")
        report, day = (service.report(found.name, window) for window in ("total", "day"))
    assert (report["pairs"], report["accuracy"]) == (ROWS, pytest.approx(ACCURACY))
    assert day["pairs"] == (ROWS if shape == "no time" else 0)
    assert report["positive"] == (None if shape == "many classes" else "fraud")


def test_all_open_questions_come_in_one_message(tmp_path):
    frame = PLAIN.select("actual", old="score", new="score", start="timestamp", end="timestamp")
    message = run("init", *write(tmp_path, csv(frame)), cwd=tmp_path).stderr
    for flag in ("score=old", "score=new", "--positive fraud", "timestamp=start", "timestamp=end"):
        assert flag in message


def test_at_a_terminal_it_asks(tmp_path):
    write(tmp_path, SHAPES["two scores"][0])
    ours, its = pty.openpty()
    os.write(ours, b"9\n2\n")
    subprocess.run([*EVALMON, "init", "log.csv"], stdin=its, stderr=its, cwd=tmp_path, check=True)
    assert b"Which column is the model's score?" in os.read(ours, 10_000)
    assert "score: new" in (tmp_path / "monitor.yaml").read_text()
    os.close(ours), os.close(its)


def test_it_asks_how_outcomes_come_if_flags_are_reviewed_more_often(tmp_path):
    is_reviewed = (pl.col("prediction") == "fraud") | (pl.int_range(pl.len()) % 5 == 0)
    files = csv(PLAIN.with_columns(actual=pl.when(is_reviewed).then("actual")))
    found = initialised(tmp_path, files, "--sampled-by")
    assert found.settings["outcomes"] == {"sampled_by": "prediction"}
    done = run("report", "log.csv", "--config", "monitor.yaml", "--format=json", cwd=tmp_path)
    low, high = json.loads(done.stdout)["per_class"]["fraud"]["recall_interval"]
    assert low < recall_score(LOG["actual"], LOG["prediction"], pos_label="fraud") < high


def test_several_models_share_one_entry(tmp_path):
    both = pl.concat(PLAIN.with_columns(model=pl.lit(name)) for name in ("cards", "loans"))
    assert initialised(tmp_path, csv(both)).name == "*"


def test_a_config_is_never_overwritten(tmp_path):
    write(tmp_path, csv(PLAIN) | {"monitor.yaml": "mine"})
    assert "exists already" in run("init", "log.csv", cwd=tmp_path).stderr
    assert (tmp_path / "monitor.yaml").read_text() == "mine"


@pytest.mark.parametrize("has_times", [True, False])
def test_init_and_check_say_when_a_fall_would_have_paged(tmp_path, has_times):
    frame = pl.concat([log(seed) for seed in range(12)]).drop("id", "correct", "score")
    row = pl.int_range(pl.len())
    is_missed = (row > 11_000) & (pl.col("country") == "FR")
    frame = frame.with_columns(
        prediction=pl.when(is_missed).then(pl.lit("ok")).otherwise("prediction"),
        timestamp=START + 600 * row,
    )
    found = initialised(tmp_path, csv(frame if has_times else frame.drop("timestamp")))
    checked = run("check", "--config", "monitor.yaml", "log.csv", cwd=tmp_path).stdout
    for output in (found.output, checked):
        first = next(line for line in output.splitlines() if "  firing" in line)
        assert first.startswith("2024-02-0" if has_times else "row 11,")
        assert "RecallFalling" in first and "'FR'" in output


def test_send_and_the_service_say_when_the_time_or_the_id_goes_unread(tmp_path):
    write(tmp_path, csv(PLAIN.rename({"timestamp": "created_at", "id": "request_id"})))
    with ServiceInThread(tmp_path, {"models": {"m": {}}}) as service:
        service.post([{"prediction": "ok", "time": 0.25, "user_id": 7}])
        assert "looks like" not in service.log
        assert service.post([{"prediction": "ok", "created_at": START}]).json()["warnings"]
        message = run("send", "log.csv", "--url", service.url, cwd=tmp_path).stderr
        assert "'created_at' looks like the timestamp" in service.log
        flags = advised(message, "--field")
        assert flags == ["--field", "timestamp=created_at", "--field", "id=request_id"]
        assert run("send", "log.csv", "--url", service.url, *flags, cwd=tmp_path).stderr == ""
