import json
import random
from collections import Counter

import httpx
import pandas as pd
import pytest

from monitor import ConfigError, InputError
from tests.support.basics import Clock, run
from tests.support.monitors import config, figures, monitor_of, scrape
from tests.support.servers import Service, sample

SEGMENTS = [
    "country",
    {"name": "size", "field": "usd", "bins": [-0.5, 100, 1000]},
    {"name": "market", "cross": ["country", "channel"]},
    {"name": "spend", "cross": ["size", "country"]},
]
RULE = {"name": "Low", "metric": "recall", "window": "total", "below": 0.5, "segment": "market"}


def events(count):
    chance = random.Random(0)
    choices = {
        "country": ["US", "BR", None],
        "channel": ["web", "app", None],
        "usd": [-3, 0, 99.99, 100, "250", 1000, 1e9, None],
    }
    rows = [{key: chance.choice(own) for key, own in choices.items()} for _ in range(count)]
    return [row | {"actual": 1, "prediction": int(row["channel"] != "app")} for row in rows]


def expected(rows):
    found = Counter()
    for row in rows:
        size, country = None, row["country"]
        if row["usd"] is not None:
            names = ["under -0.5", "-0.5 to 100", "100 to 1000", "1000 and over"]
            size = names[sum(float(row["usd"]) >= edge for edge in (-0.5, 100, 1000))]
        found["size", size] += 1
        found["market", country and row["channel"] and f"{country} & {row['channel']}"] += 1
        found["spend", size and country and f"{size} & {country}"] += 1
    return {key: count for key, count in found.items() if key[1]}


@pytest.mark.parametrize("together", [False, True])
def test_rows_are_counted_in_their_bins_and_crosses(together):
    monitor, rows = monitor_of(segments=SEGMENTS), events(300)
    if together:
        monitor.observe_many({key: [row[key] for row in rows] for key in rows[0]})
    else:
        for row in rows:
            monitor.observe(**row)
    text = scrape(monitor).splitlines()
    assert (
        sum(line.startswith("evalmon_segment_pairs{") for line in text) == len(expected(rows)) + 2
    )
    for (segment, value), count in expected(rows).items():
        assert figures(monitor, segment=segment, value=value)["pairs"] == count


def test_a_value_that_is_no_number_is_refused_also_after_good_ones():
    monitor = monitor_of(Clock(), segments=SEGMENTS)
    monitor.observe(prediction=1, actual=1, usd=5)
    for bad in ("lots", True, "1,000"):
        with pytest.raises(InputError, match="usd"):
            monitor.observe(prediction=1, actual=1, usd=bad)


def test_a_binned_field_may_be_mapped_or_be_the_score():
    segments = [{"name": "usd", "bins": [10]}, {"name": "band", "field": "score", "bins": [0.9]}]
    monitor = monitor_of(segments=segments, fields={"usd": "price", "score": "p"})
    monitor.observe(p=0.95, actual=1, price=12)
    assert figures(monitor, segment="usd", value="10 and over")["pairs"] == 1
    assert figures(monitor, segment="band", value="0.9 and over")["pairs"] == 1


def test_they_work_in_send_serve_the_scrape_rules_and_replay(tmp_path):
    rows = [row | {"timestamp": 1_700_000_000 + 60 * i} for i, row in enumerate(events(400))]
    path = tmp_path / "events.csv"
    pd.DataFrame(rows).to_csv(path, index=False)
    text = json.dumps(config({"alerts": [RULE]}, segments=SEGMENTS))
    with Service(tmp_path, text) as service:
        assert run("send", path, "--url", service.url).returncode == 0
        metrics = httpx.get(f"{service.url}/metrics").text
    for (segment, value), count in expected(rows).items():
        assert sample(metrics, "evalmon_segment_pairs", segment=segment, value=value) == count
    (tmp_path / "replay.yaml").write_text(text)
    done = run("replay", path, "--config", tmp_path / "replay.yaml", "--format", "json")
    fired = {t["labels"]["value"] for t in json.loads(done.stdout)["transitions"]}
    assert fired == {"US & app", "BR & app"}


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ([{"name": "a", "bins": [5, 5]}], "bins must rise"),
        ([{"name": "a", "bins": []}], "bins"),
        ([{"name": "a", "bin": [1]}], "did you mean 'bins'"),
        ([{"name": "a", "cross": ["x"]}], "cross"),
        ([{"name": "a", "cross": ["x", "x"]}], "crossed with itself"),
        ([{"name": "a", "cross": ["x", "y"], "bins": [1]}], "takes no field or bins"),
        ([{"name": "a", "cross": ["a", "y"]}], "is itself a cross"),
        (["a", {"name": "a", "bins": [1]}], "listed twice"),
    ],
)
def test_a_mistake_is_named(segments, message):
    with pytest.raises(ConfigError, match=message):
        monitor_of(segments=segments)
