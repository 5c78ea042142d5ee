"""One messy stream gives the same answers by every way in, and they are the brute-force ones.

The stream has late, repeated and corrected outcomes, outcomes that come before their predictions,
repeated predictions, rows without ids, bad rows, and several spellings of each value.
"""

import csv
import gzip
import io
import json
import random
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from functools import partial
from itertools import pairwise, product

import openpyxl
import pandas as pd
import polars as pl
import pytest
import yaml
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from sklearn.metrics import brier_score_loss

from monitor import InputError, Monitor
from monitor.config.load import validate
from monitor.engine.engine import Engine
from monitor.runners.sources.kafka import table_of
from tests.support import bruteforce, saved, sources
from tests.support.basics import eventually
from tests.support.fleet import START, Fleet
from tests.support.servers import Service

CLASSES, VERSIONS, COUNTRIES = (0, 1), ("v1", "v2"), ("de", "côte d'ivoire")
FIELDS = ("id", "version", "timestamp", "prediction", "score", "actual", "country")
MODEL = {"classes": [*CLASSES], "segments": ["country"], "windows": {"total": {"lifetime": True}}}
CONFIG = {"models": {"m": MODEL}}
SLICES = list(product(VERSIONS, (None, *COUNTRIES)))
BAD_VALUES = [{"prediction": "cat"}, {"actual": 7}, {"score": 1.5}, {"timestamp": "soon"}]
IDS, SEEDS = 120, range(2)


def story_of_one_id(chance, event_id, made):
    """An id's clean events, each with the time at which it arrives."""
    events, country = [], chance.choice([*COUNTRIES, None])
    for version in VERSIONS[: chance.choice([1, 1, 2])]:
        score = chance.randrange(1, 20) / 20
        prediction = {"id": event_id, "version": version, "timestamp": made, "country": country}
        prediction |= {"score": score, "prediction": int(score >= 0.5)}
        arrival = made + chance.choice([0, 0, 300])
        events.append((arrival, prediction))
        if chance.random() < 0.2:
            events.append((arrival + 50, prediction))
        # The first prediction stands. Many such conflicts would have the figures withheld.
        if (event_id, version) == (5, "v1"):
            other = {"timestamp": made + 9, "score": 1 - score, "prediction": int(score <= 0.5)}
            events.append((arrival + 60, prediction | other))
    for delay in chance.sample(range(1, 200), chance.choice([0, 1, 1, 1, 2, 3])):
        outcome = {"id": event_id, "timestamp": made + delay, "actual": chance.choice(CLASSES)}
        for _ in range(chance.choice([1, 1, 2])):
            events.append((made + delay + chance.choice([0, 400]), outcome))
    if chance.random() < 0.3:
        pair = {key: value for key, value in prediction.items() if key != "id"}
        events.append((made, pair | {"actual": chance.choice(CLASSES)}))
    return events


def misspelt(chance, event):
    """An event with each value in one of the spellings that mean the same."""
    moment = datetime.fromtimestamp(event["timestamp"], UTC)
    spellings = {
        "id": lambda n: [n, str(n), f"{n}.0", f" {n} "],
        "prediction": lambda n: [n, str(n), float(n), bool(n), str(bool(n)).upper(), None],
        "actual": lambda n: [n, f" {n}", float(n), bool(n), str(bool(n))],
        "score": lambda p: [p, p, str(p), f"{round(100 * p)}%"],
        "country": lambda name: [name, f"{name} ", name.replace("ô", "o\u0302")],
        "version": lambda name: [name, f" {name}"],
        "timestamp": lambda seconds: [
            seconds,
            seconds * 1000,
            f"{moment:%Y-%m-%dT%H:%M:%SZ}",
            f"{moment:%Y/%m/%d %H:%M:%S}",
            moment.astimezone(timezone(timedelta(hours=5, minutes=30))).isoformat(),
        ],
    }
    given = {field: value for field, value in event.items() if value is not None}
    return {field: chance.choice(spellings[field](value)) for field, value in given.items()}


class Stream:
    """The `rows` in order of arrival, how many are `bad`, and the `expected` figures by slice."""

    def __init__(self, seed, now):
        chance, start = random.Random(seed), int(now) - 3000
        stories = (story_of_one_id(chance, number, start + 10 * number) for number in range(IDS))
        arrivals = sorted((pair for story in stories for pair in story), key=lambda pair: pair[0])
        self.rows = [misspelt(chance, event) for _, event in arrivals]
        for fault in BAD_VALUES * 2:
            # If a bad row were counted, it would change the outcome of a real id.
            row = {"id": chance.randrange(IDS), "version": "v1", "timestamp": start + 2000}
            row |= {"prediction": 1, "actual": 1} | fault
            self.rows.insert(chance.randrange(1, len(self.rows)), row)
        self.bad = 2 * len(BAD_VALUES)
        model = bruteforce.BruteForce(horizon=10**7)
        for arrival, event in arrivals:
            model.add(event, arrival)
        self.expected = {}
        for version, country in SLICES:
            rows = model.window({"lifetime": True}, version, now)
            rows = [row for row in rows if country in (None, row["country"])]
            figures = self.expected[version, country] = {
                "matrix": bruteforce.matrix(rows, CLASSES),
                "awaiting_outcome": bruteforce.awaiting(rows),
            }
            if country is None:  # scores are not kept by segment
                pairs = [(row["actual"], row["score"]) for row in rows if row["actual"] is not None]
                brier = brier_score_loss(*zip(*pairs, strict=True))
                figures["brier_score"] = pytest.approx(brier, abs=5e-4)  # it comes from bins
        self._chance = random.Random(seed)

    def batches(self):
        """The rows cut into a long batch, and then short ones of any size."""
        cuts = [0, 300, *sorted(self._chance.sample(range(301, len(self.rows)), 5)), None]
        return [self.rows[start:stop] for start, stop in pairwise(cuts)]

    def check(self, report, rejected):
        """`report` takes a version, and perhaps a segment and its value."""
        found = {}
        for (version, country), figures in self.expected.items():
            answer = report(
                version, **({"segment": "country", "value": country} if country else {})
            )
            found[version, country] = {key: answer[key] for key in figures}
        assert found == self.expected
        assert rejected == self.bad

    def check_model(self, report):
        """For a `report` that also has the model's activity."""
        self.check(report, sum(report("v1")["activity"]["rejected"].values()))


@pytest.fixture(scope="module", params=SEEDS)
def seed(request):
    return request.param


@pytest.fixture
def stream(seed):
    return Stream(seed, time.time())


def by_column(rows):
    return {field: [row.get(field) for row in rows] for field in FIELDS}


def as_text(rows):
    """The rows by column, for a format in which a column has one type."""
    columns = by_column(rows).items()
    return {field: [None if v is None else str(v) for v in values] for field, values in columns}


def polars_frame(rows):
    return pl.DataFrame(as_text(rows), dict.fromkeys(FIELDS, pl.String))


def delimited(rows, separator=","):
    writer = csv.DictWriter(text := io.StringIO(), FIELDS, delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def uniform_json_lines(rows):
    return json_lines(dict.fromkeys(FIELDS) | row for row in rows)


def parquet(rows):
    polars_frame(rows).write_parquet(file := io.BytesIO())
    return file.getvalue()


def workbook(rows):
    book = openpyxl.Workbook()
    for cells in (FIELDS, *zip(*by_column(rows).values(), strict=True)):
        book.active.append(cells)
    book.save(file := io.BytesIO())
    return file.getvalue()


TABLES = {
    "records": list,
    "lists": by_column,
    "pandas": lambda rows: pd.DataFrame(rows, dtype=object),
    "polars": polars_frame,
}
BODIES = {
    "json": ("application/json", lambda rows: json.dumps(rows).encode()),
    "jsonl": ("application/x-ndjson", json_lines),
    "uniform.jsonl": ("application/x-ndjson", uniform_json_lines),
    "csv": ("text/csv", delimited),
    "tsv": ("text/tab-separated-values", partial(delimited, separator="\t")),
}
FILES = {suffix: encode for suffix, (_, encode) in BODIES.items()} | {
    "csv.gz": lambda rows: gzip.compress(delimited(rows, ";")),
    "parquet": parquet,
    "xlsx": workbook,
}


def reports_of(monitor):
    return lambda version, **which: monitor.report("m", version=version, **which).to_dict()


def test_observe_one_by_one(stream):
    monitor, raised = Monitor(CONFIG), 0
    for row in stream.rows:
        try:
            monitor.observe(**row)
        except InputError:
            raised += 1
    stream.check(reports_of(monitor), raised)


@pytest.mark.parametrize("kind", TABLES)
def test_observe_many(stream, kind):
    monitor = Monitor(CONFIG)
    receipts = [monitor.observe_many(TABLES[kind](rows)) for rows in stream.batches()]
    stream.check(reports_of(monitor), sum(receipt.rejected for receipt in receipts))


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    models = {f"{kind}-{seed}": MODEL for kind in BODIES for seed in SEEDS}
    with Service(tmp_path_factory.mktemp("service"), json.dumps({"models": models})) as running:
        yield running


@pytest.mark.smoke
@pytest.mark.parametrize("kind", BODIES)
@pytest.mark.long(quick=5)
def test_http(service, stream, seed, kind):
    (content_type, encode), model, rejected = BODIES[kind], f"{kind}-{seed}", 0
    options = {"params": {"model": model}, "headers": {"Content-Type": content_type}}
    for rows in stream.batches():
        answer = service.http.post("/api/v1/events", content=encode(rows), **options)
        rejected += answer.json()["rejected"]

    def report(version, **which):
        return service.report(model, "total", version=version, **which)

    stream.check(report, rejected)


@pytest.fixture
def run(capfd, monkeypatch, tmp_path):
    """Run a command in a folder that has the config, and give its output as JSON."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "monitor.yaml").write_text(yaml.safe_dump(CONFIG))

    def run(*arguments):
        flags = "--config", "monitor.yaml", "--format", "json"
        status, output, errors = saved.command(capfd, monkeypatch, *arguments, *flags)
        assert status == 0, errors
        return json.loads(output)

    return run


@pytest.mark.parametrize("suffix", FILES)
@pytest.mark.long(quick=8)
def test_report_on_a_file(stream, run, tmp_path, suffix):
    (tmp_path / f"events.{suffix}").write_bytes(FILES[suffix](stream.rows))
    reports = {found["version"]: found for found in run("report", f"events.{suffix}")["reports"]}

    def report(version, segment=None, value=None):
        return reports[version]["segments"][segment][value] if segment else reports[version]

    stream.check_model(report)


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
@pytest.mark.long(quick=1)
def test_replay(stream, run, tmp_path, suffix):
    """The backfill is all that shows replay's counts. It has fewer figures for a segment."""
    (tmp_path / f"events.{suffix}").write_bytes(FILES[suffix](stream.rows))
    timeline = run("replay", f"events.{suffix}", "--openmetrics", "backfill", "--step", "15m")
    families = text_string_to_metric_families((tmp_path / "backfill").read_text())
    samples = [sample for family in families for sample in family.samples]

    def last(name, **labels):
        matching = (s for s in samples if s.name == name and labels.items() <= s.labels.items())
        return max(matching, key=lambda sample: float(sample.timestamp)).value

    for (version, country), expected in stream.expected.items():
        figure = partial(last, version=version, window="total")
        if country:
            figure = partial(figure, value=country, **{"class": "1"})
            (_, false_positives), (false_negatives, true_positives) = expected["matrix"]
            assert figure("evalmon_segment_true_positives") == true_positives
            assert figure("evalmon_segment_false_positives") == false_positives
            assert figure("evalmon_segment_false_negatives") == false_negatives
            continue
        cell = partial(figure, "evalmon_confusion_pairs")
        assert expected == {
            "matrix": [[cell(actual=row, predicted=column) for column in "01"] for row in "01"],
            "awaiting_outcome": figure("evalmon_awaiting_outcome"),
            "brier_score": figure("evalmon_brier_score"),
        }
    assert timeline["rejected"] == stream.bad


def test_a_sqlite_table(stream, tmp_path):
    # A SQL source needs an id in every row. SQLite's columns take values of any type.
    rows = [{"id": f"pair {number}"} | row for number, row in enumerate(stream.rows)]
    with closing(sqlite3.connect(tmp_path / "events.db")) as database, database:
        database.execute(f"create table events (serial integer primary key, {', '.join(FIELDS)})")
        insert = f"insert into events values (null{', ?' * len(FIELDS)})"
        database.executemany(insert, zip(*by_column(rows).values(), strict=True))
    source = {"url": f"sqlite:///{tmp_path}/events.db", "query": "select * from events"}
    source |= {"cursor": "serial", "every": "10ms"}
    with sources.session(tmp_path / "data", [{"sql": source}], CONFIG["models"]) as session:
        eventually(session.step)  # the table is less than one page
        stream.check_model(
            lambda version, **which: session.report("m", "total", version=version, **which)
        )


def test_kafka_records(stream):
    config, now = validate(CONFIG), time.time()
    engine = Engine(config, now)
    for rows in stream.batches():
        records = json_lines(rows).splitlines()
        engine.apply(table_of(records, [-1] * len(records), config), now)
    stream.check_model(partial(engine.snapshot(now).model("m").report, "total"))


def test_workers(seed):
    stream, fleet = Stream(seed, START), Fleet(validate(CONFIG))
    for rows in stream.batches():
        fleet.send(*rows)
    stream.check_model(lambda version, **which: fleet.report(version=version, **which))
