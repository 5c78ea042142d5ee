import json
import subprocess
import time
from operator import itemgetter

import numpy as np
import pytest
import yaml
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from tests.support.alerting import START, pairs, trials, with_rules
from tests.support.basics import dataset, eventually, program, run
from tests.support.servers import Prometheus, Service, Webhook

LOW = {"metric": "recall", "window": "w", "below": 0.5, "min_support": 1}
WINDOW = {"w": {"last": 2}}
ELECTRICITY = """
models:
  price: {classes: [down, up], positive: up, windows: {month: {duration: 30d}}}
alerts:
  - {name: RecallFalling, metric: recall, falls_below: 0.4}
"""


@pytest.fixture
def replay(tmp_path):
    def command(config, *files, flags=("--format", "json"), **options):
        """Each file is text, or records."""
        (tmp_path / "config").write_text(
            config if isinstance(config, str) else yaml.safe_dump(config)
        )
        paths = [tmp_path / f"file{number}" for number in range(len(files))]
        for path, content in zip(paths, files, strict=True):
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        return run("replay", *paths, "--config", tmp_path / "config", *flags, **options)

    return command


def timeline(done):
    assert done.returncode == 0, done.stderr
    return [(t["time"], t["state"]) for t in json.loads(done.stdout)["transitions"]]


def timed(records, start=START):
    return [record | {"timestamp": start + 60 * n} for n, record in enumerate(records)]


@pytest.mark.long
def test_the_defaults_stand_the_clustered_errors_of_real_data(replay):
    found = timeline(replay(ELECTRICITY, dataset("electricity.csv").read_text()))
    assert [state for _, state in found].count("firing") <= 3
    assert [state for when, state in found if when < "1997-08"][-1] == "firing"
    assert not [when for when, _ in found if "1997-08" <= when < "1998-05"]
    assert [state for when, state in found if when < "1998-09"][-1] == "resolved"


def test_unsorted_predictions_join_outcomes_from_another_file(replay):
    predictions = "key,timestamp,prediction\n2,2024-01-01T11:00,1\n1,2024-01-01T10:00,0\n"
    outcomes = "key;timestamp;truth\n2;2024-01-09T00:00:01;1\n1;2024-01-02T08:00:00;1\n"
    config = with_rules(LOW, windows=WINDOW, fields={"id": "key"}, retire_after="30d")
    done = replay(config, outcomes, predictions, flags=["--format=json", "--field=actual=truth"])
    assert timeline(done) == [
        ("2024-01-02T08:00:00Z", "firing"),
        ("2024-01-09T00:00:15Z", "resolved"),
    ]


def test_an_outcome_with_no_time_comes_with_its_prediction(replay):
    config = with_rules(LOW, windows=WINDOW)
    done = replay(
        config, "id,actual\n1,1\n", "id,timestamp,prediction\n0,2023-12-01,0\n1,2024-01-01,0\n"
    )
    assert timeline(done) == [("2024-01-01T00:00:00Z", "firing")]
    assert "1 outcome(s) have no timestamp" in done.stderr


def test_a_history_with_no_outcomes_does_not_pass_in_silence(replay):
    done = replay(with_rules(LOW, windows=WINDOW), "timestamp,prediction,truth\n2024-01-01,0,1\n")
    assert json.loads(done.stdout)["alerts"][0]["state"] == "no_data"
    assert "has no outcomes" in done.stderr


def test_a_model_that_the_files_never_mention_is_silent(replay):
    config = with_rules(
        LOW | {"model": "m"}, {"model": "idle", "no_predictions_for": "1m"}, windows=WINDOW
    )
    config["models"]["idle"] = {"windows": WINDOW}
    done = replay(config, timed(pairs(2, 2, model="m")))
    found = [(t["labels"]["model"], t["state"]) for t in json.loads(done.stdout)["transitions"]]
    assert found == [("idle", "firing"), ("m", "firing")]


def test_fail_on_alert_sets_the_exit_status_and_nobody_is_notified(replay):
    with Webhook() as hook:
        config = with_rules(LOW, windows=WINDOW, top={"notify": [{"webhook": hook.url}]})
        good = replay(config, timed(pairs(3)), flags=["--fail-on-alert"])
        bad = replay(config, timed(pairs(0, 2) + pairs(2)), flags=["--fail-on-alert"])
    assert (good.returncode, bad.returncode, hook.attempts) == (0, 1, 0)
    assert "A of model 'm' never fired and ends ok." in good.stdout
    assert "2023-11-14T22:15:00Z  firing    A" in bad.stdout


def test_bad_rows_are_left_out_by_themselves_and_reported(replay):
    rows = "timestamp,prediction,actual\n2024-01-01,1,1\n2024-01-02,7,1\n,0,1\n"
    rows += "2999-01-01,0,1\n2024-01-03,1,1"
    done = replay(with_rules(LOW, windows=WINDOW), rows)
    shown = json.loads(done.stdout)
    assert (shown["events"], shown["rejected"], shown["transitions"]) == (2, 3, [])
    assert shown["end"] == "2024-01-03T00:00:00Z"
    assert "row 2: prediction '7' is not one of the classes" in done.stderr


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("prediction,actual\n1,1\n", "--field timestamp=COLUMN"),
        ("timestamp,prediction,actual\n03/04/2024,1,1\n", "which of day and month"),
        ("timestamp,prediction,actual\n2024-01-01,7,1\n", "no row is usable"),
        ("id,actual\n1,1\n", "no prediction with a timestamp"),
        ("timestamp,prediction\n", "there are no rows"),
    ],
)
def test_files_that_cannot_be_replayed_are_refused(replay, rows, message):
    done = replay(with_rules(LOW, windows=WINDOW), rows)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.long
def test_promtool_loads_the_backfill_and_prometheus_answers_from_it(replay, tmp_path):
    start, file = time.time() // 300 * 300 - 6 * 3600, tmp_path / "history.om"
    config = with_rules(LOW, windows={"w": {"last": 10}}, segments=["s"])
    records = timed(pairs(100, 100, s='a"b\\c\nd'), start)
    assert replay(config, records, flags=["--openmetrics", file, "--step=1m"]).returncode == 0
    assert len(list(text_string_to_metric_families(file.read_text()))) > 30
    server = Prometheus(tmp_path / "prometheus")
    load = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", file, server.data]
    subprocess.run(load, check=True, capture_output=True)
    with server:

        def value(query, minute):
            (series,) = server.query(query, time=start + 60 * minute)
            return float(series["value"][1])

        recall = 'evalmon_recall_ratio{model="m",window="w",class="1"}'
        assert [value(recall, minute) for minute in (99, 102, 199)] == [1, 0.7, 0]
        assert [value("evalmon_alert_firing", minute) for minute in (104, 105)] == [0, 1]
        assert value('evalmon_events_total{kind="pair"}', 199) == 200
        assert value(r'evalmon_segment_pairs{value="a\"b\\c\nd"}', 199) == 10


def test_the_backfill_never_overwrites_an_input(replay, tmp_path):
    done = replay(with_rules(), timed(pairs(1)), flags=["--openmetrics", tmp_path / "file0"])
    assert done.returncode == 2
    assert json.loads((tmp_path / "file0").read_text()) == timed(pairs(1))


def test_a_running_service_and_a_replay_of_its_stream_agree(replay, tmp_path):
    rules = [LOW | {"below": 0.7}, {"name": "B", "metric": "recall", "falls_below": 0.8}]
    rng, records = np.random.default_rng(0), []
    with Webhook() as hook:
        top = {"evaluation_interval": "200ms", "notify": [{"webhook": hook.url}]}
        config = with_rules(*rules, top=top, windows={"w": {"last": 300}})
        with Service(tmp_path / "service", config) as service:
            for number, recall in enumerate([0.9, 0.5, 0.95, 0.4, 0.95]):
                batch = trials(rng.random(400) >= recall, timestamp=time.time())
                service.post(batch), records.extend(batch)
                eventually(lambda heard=2 * number: len(hook.bodies) >= heard)
                time.sleep(0.25)  # no two batches share an evaluation
    found = json.loads(replay(config, records).stdout)["transitions"]
    essence = itemgetter("state", "labels", "value", "description")
    for name in "AB":
        ours, theirs = (
            [essence(t) for t in own if t["alert"] == name] for own in (found, hook.bodies)
        )
        assert len(ours) == 4
        assert ours == theirs
