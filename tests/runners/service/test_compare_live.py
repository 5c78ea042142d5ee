"""`compare` over history: in Python, by HTTP, and from the command line with `--url`."""

import json
import time

import numpy as np
import pytest
from sklearn import metrics

from monitor.core.errors import InputError
from tests.support import saved
from tests.support.basics import Clock
from tests.support.monitors import config, monitor_of
from tests.support.servers import ServiceInThread

HOUR, DAY = 3600, 86400


def events(times, version, skill):
    """The same cases for any version. One with less than full skill has none in BR."""
    random = np.random.default_rng(0)
    actual, noise = random.random(len(times)) < 0.5, random.normal(size=len(times))
    country, weight = (
        random.choice(["US", "DE", "BR"], len(times)),
        random.integers(1, 5, len(times)),
    )
    logits = np.where(country == "BR", 1 / skill, skill**3) * (2 * actual - 1) + noise
    scores = (1 / (1 + np.exp(-logits))).round(2).clip(0.01, 0.99) + 0.001
    columns = {
        "timestamp": times,
        "actual": actual * 1,
        "score": scores,
        "country": country,
        "w": weight,
    }
    rows = zip(*(own.tolist() for own in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True), version=version) for row in rows]


def figure(oracle, rows, **more):
    actual, score, weight = (
        np.array([row[key] for row in rows]) for key in ("actual", "score", "w")
    )
    return oracle(
        actual,
        score if oracle is metrics.roc_auc_score else score >= 0.5,
        sample_weight=weight,
        **more,
    )


@pytest.mark.parametrize("span", [11 * HOUR, 60 * DAY])
def test_figures_are_scikit_learns_across_the_tiers(span):
    clock = Clock(1_800_001_234.0)
    monitor, times = monitor_of(clock, weight="w"), np.linspace(clock.now - span, clock.now, 3000)
    old, new = events(times, "v6", 1), events(times, "v7", 1.5)
    monitor.observe_many(old + new)
    for metric, oracle, more in [
        ("recall", metrics.recall_score, {}),
        ("macro_f1", metrics.f1_score, {"average": "macro"}),
        ("roc_auc", metrics.roc_auc_score, {}),
    ]:
        found = monitor.compare(baseline="v6", candidate="v7", metric=metric)
        expected = [figure(oracle, rows, **more) for rows in (old, new)]
        assert [found["baseline"], found["candidate"]] == pytest.approx(expected, abs=1e-4)
        assert (found["interval"] is not None, found["warnings"]) == (True, [])


def test_a_short_canary_is_compared_with_the_same_minutes_of_a_long_baseline():
    clock = Clock()
    monitor, minutes = monitor_of(clock), np.linspace(clock.now - 1200, clock.now - 1, 1000)
    earlier = events(np.linspace(clock.now - 90 * DAY, clock.now - 1201, 3000), "v6", 2)
    monitor.observe_many(earlier + events(minutes, "v6", 1) + events(minutes, "v7", 1))
    found = monitor.compare(baseline="v6", candidate="v7", margin=0.02)
    assert (found["difference"], found["verdict"], found["blocks"]) == (0, "equivalent", 20)
    assert [own["code"] for own in found["warnings"]] == ["different_periods"]
    assert monitor.compare(baseline="v6", candidate="v7", start="20m")["warnings"] == []
    assert monitor.compare(baseline="v6", candidate="v7", end="1d")["verdict"] == "undecided"
    with pytest.raises(InputError, match="no version 'v8'"):
        monitor.compare(baseline="v6", candidate="v8")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder, now = tmp_path_factory.mktemp("compare"), time.time()
    (folder / "token").write_text("secret\n")
    flags, times = ("--read-token-file", folder / "token"), np.linspace(now - DAY, now, 6000)
    headers = {"Authorization": "Bearer secret"}
    with ServiceInThread(folder, config(segments=["country"]), *flags, headers=headers) as running:
        fallen = events(times, "v8", 1)[:4000] + events(times, "v8", 3)[4000:]
        running.post(events(times, "v6", 1) + events(times, "v7", 1.6) + fallen).raise_for_status()
        yield running


@pytest.fixture
def ask(service, capfd, monkeypatch):
    def run(*arguments, token=("--token-file", service.folder / "token")):
        return saved.command(capfd, monkeypatch, *arguments, "--url", service.url, *token)

    return run


def test_the_command_prints_the_routes_answer_and_gates_on_it(service, ask):
    query = {"baseline": "v6", "candidate": "v7", "metric": "accuracy"}
    found = service.http.get("/api/v1/models/m/compare", params=query).raise_for_status().json()
    assert (found["verdict"], list(found["segments"]["country"])) == ("better", ["BR"])
    flags = ["compare", *(f"--{name}={value}" for name, value in query.items())]
    status, out, _ = ask(*flags, "--format", "json", "--fail-unless", "better")
    assert (status, json.loads(out)["interval"]) == (0, pytest.approx(found["interval"], abs=0.01))
    status, out, _ = ask(*flags, "--baseline=v7", "--candidate=v6", "--fail-unless", "not-worse")
    assert (status, "v6 is worse than v7" in out) == (1, True)


def test_explain_asks_the_monitor_too(ask):
    for format in ("text", "html"):
        status, out, err = ask("explain", "--version", "v8", "--since", "8h", "--format", format)
        assert (status, "country=BR" in out) == (0, True), err


def test_the_monitors_refusal_is_shown(ask):
    assert "needs the read token" in ask("explain", token=())[2]
    assert "name one of 'v6', 'v7', 'v8'" in ask("explain")[2]
    assert "no model 'a'" in ask("explain", "--model", "a")[2]
    assert "--segment is for files" in ask("explain", "--segment", "country")[2]


@pytest.mark.parametrize(
    "query",
    [
        {"candidate": "v9"},
        {"candidate": "v6"},
        {"metric": "recal"},
        {"metric": "pairs"},
        {"margin": "nan"},
        {"from": "soon"},
        {"segment": "country"},
    ],
)
def test_a_bad_query_is_refused(service, query):
    query = {"baseline": "v6", "candidate": "v7"} | query
    assert service.http.get("/api/v1/models/m/compare", params=query).status_code == 400
