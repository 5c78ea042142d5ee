"""Each recipe of docs/guides/recipes.md, run as written on data whose true figures are known."""

import os
import re
import shlex
import sqlite3
import time
from contextlib import closing
from unittest import mock

import numpy as np
import polars as pl
import pytest
import yaml

from tests.support import saved
from tests.support.basics import ROOT, eventually
from tests.support.servers import ServiceInThread

RECIPES = (ROOT / "docs/guides/recipes.md").read_text().split("\n## ")[1:]
NOW, DAY = int(time.time()), 86400


def block(recipe, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", recipe, re.M | re.S))


def execute(service, statement):
    with closing(sqlite3.connect(service.folder / "warehouse.db")) as database, database:
        database.execute(statement)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """One service has all the recipes' models, since a start takes longer than any of them."""
    merged = {"evaluation_interval": "1s", "models": {}, "alerts": [], "sources": []}
    for own in filter(None, (yaml.safe_load(block(recipe, "yaml")) for recipe in RECIPES)):
        [model] = own["models"]
        merged["models"] |= own["models"]
        merged["alerts"] += [rule | {"model": model} for rule in own["alerts"]]
        merged["sources"] += [{"sql": s["sql"] | {"every": "1s"}} for s in own.get("sources", ())]
    service = ServiceInThread(tmp_path_factory.mktemp("recipes"), merged)
    columns = "score_id, scored_at, score, churned, plan, updated_at"
    execute(service, f"create table churn_scores ({columns})")
    with (
        mock.patch.dict(os.environ, WAREHOUSE_URL=f"sqlite:///{service.folder}/warehouse.db"),
        service,
    ):
        yield service


@pytest.fixture
def follow(service, tmp_path, monkeypatch, capfd):
    """Runs a recipe's commands. Gives each one's status, output and errors, or curl's JSON."""
    monkeypatch.chdir(tmp_path)

    def run(program, *words):
        if program == "curl":
            [address] = words
            return (
                service.http.get(address.removeprefix("localhost:8750")).raise_for_status().json()
            )
        url = ["--url", service.url] * (words[0] == "send")
        return saved.command(capfd, monkeypatch, *words, *url)

    def follow(title):
        [recipe] = (recipe for recipe in RECIPES if recipe.startswith(title))
        (tmp_path / "monitor.yaml").write_text(block(recipe, "yaml"))
        lines = block(recipe, "sh").replace("\\\n", "").splitlines()
        return [run(*shlex.split(line)) for line in lines]

    return follow


def firing(service, model):
    alerts = (alert for alert in service.alerts() if alert["labels"]["model"] == model)
    return {alert["name"] for alert in alerts if alert["state"] == "firing"}


def test_fraud(follow):
    random, size = np.random.default_rng(0), 30_000
    fraud, when = random.random(size) < 0.5, NOW - random.uniform(0, 95 * DAY, size)
    blocked = random.random(size) < np.where(fraud, 0.8, 0.2)
    known = when + DAY * np.where(blocked, random.random(size), random.uniform(0, 40, size))
    heard = np.where(blocked, random.random(size) < 0.3, fraud) & (known < NOW)
    payments = {"timestamp": when, "decision": np.where(blocked, "block", "pass"), "country": "US"}
    payments["usd"] = np.where(blocked, 10, 40)
    pl.DataFrame(payments).with_row_index("id").write_csv("payments.csv")
    verdicts = pl.DataFrame({"timestamp": known, "actual": np.where(fraud, "fraud", "legit")})
    verdicts.with_row_index("id").filter(heard).write_csv("verdicts.csv")
    _, report = follow("Fraud")
    figures, [_, [missed, found]] = report["per_class"]["fraud"], report["matrix"]
    assert found / (found + missed) > 0.87, "the counts alone would mislead"
    for name, truth in {"recall": 0.8, "precision": 0.8, "amount_recall": 0.5}.items():
        low, high = figures[f"{name}_interval"]
        assert truth - 0.15 < low < truth < high < truth + 0.15
    assert report["warnings"] == []


def test_moderation(follow, service):
    random, size = np.random.default_rng(0), 30_000
    abuse = random.random(size) < 0.2
    flagged = random.random(size) < np.where(abuse, 0.5, 0.02)
    decisions = {"timestamp": NOW - DAY, "score": np.where(flagged, 0.9, 0.6), "language": "en"}
    pl.DataFrame(decisions).with_row_index("id").write_csv("decisions.csv")
    actual = np.where(random.random(size) < 0.05, "unsure", np.where(abuse, "abuse", "fine"))
    reviews = pl.DataFrame({"actual": actual}).with_row_index("id")
    reviews.filter(flagged | (random.random(size) < 0.02)).write_csv("reviews.csv")
    (_, printed, _), _, report = follow("Moderation")
    figures = report["per_class"]["abuse"]
    assert figures["true_positives"] / figures["support"] > 0.95, "the counts alone would mislead"
    assert 0.4 < figures["recall_interval"][0] < 0.5 < figures["recall_interval"][1] < 0.65
    assert f"{figures['recall']:.3f}" in printed
    assert eventually(lambda: firing(service, "moderation")) == {"AbuseMissed"}


def test_intents(follow):
    random, size = np.random.default_rng(0), 12_000
    actual, days = np.arange(size) % 300, np.linspace(0, 2, size)
    predicted = np.where(random.random(size) < 0.9, actual, random.integers(0, 300, size))
    predicted[(actual == 7) & (days > 0.8)] = 8
    actual[-1000] = 300
    rows = pl.DataFrame({"days": days, "predicted": predicted, "actual": actual})
    rows.select(
        timestamp=NOW - (4 - pl.col("days")) * DAY,
        nlu=pl.struct(intent=pl.format("intent_{}", "predicted")),
        resolved_as=pl.format("intent_{}", "actual"),
    ).write_ndjson("conversations.jsonl")
    [(_, replayed, _)] = follow("An intent")
    fired = re.findall(r"firing +(\w+).*?(intent_\d+)", replayed, re.S)
    assert fired == [("IntentWeak", "intent_7"), ("NewIntent", "intent_300")], replayed


@pytest.mark.parametrize(("size", "loss", "status"), [(8000, 0, 0), (8000, 0.1, 1), (100, 0, 1)])
def test_the_guides_gate_for_ci(size, loss, status, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    fraud = random.random(size) < 0.5
    signal = np.where(fraud, 0.65, 0.35) + random.normal(0, 0.15, size)
    pl.DataFrame(
        {
            "actual": np.where(fraud, "fraud", "legit"),
            "current": (signal + random.normal(0, 0.04, size)).clip(0, 1),
            "new": (signal + random.normal(-loss, 0.04, size)).clip(0, 1),
        }
    ).write_csv("holdout.csv")
    sections = (ROOT / "docs/guides/explain-and-compare.md").read_text().split("\n## ")
    [gate] = (section for section in sections if section.startswith("Stop a worse model"))
    _, *words = shlex.split(block(gate, "sh").replace("\\\n", ""))
    compared = saved.command(capfd, monkeypatch, *words)
    assert compared[0] == status, compared


def test_nightly_table(follow, service):
    def matrix():
        [report] = follow("A nightly")
        return report["awaiting_outcome"], report["matrix"]

    night = "datetime('now', '-33 days')"
    rows = (f"({n}, {night}, {0.9 if n < 40 else 0.1}, null, 'pro', {night})" for n in range(200))
    execute(service, f"insert into churn_scores values {', '.join(rows)}")
    eventually(lambda: service.metric("evalmon_sql_rows_total") == 200)
    assert matrix()[0] == 200
    execute(service, "update churn_scores set churned = score_id < 100, updated_at = datetime()")
    assert eventually(lambda: firing(service, "churn")) == {"RecallLow"}
    assert matrix() == (0, [[100, 0], [60, 40]])
