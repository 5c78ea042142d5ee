"""The routes that read the past, on real data's shape, after a stop and after a kill."""

import random
import time

import pytest

from tests.support.monitors import config
from tests.support.servers import Service, ServiceInThread

DAY = 86400
TODAY = time.time() // DAY * DAY


def traffic():
    """Thirty days, in the last five of which recall in the US falls from 0.9 to 0.6."""
    chance = random.Random(0)
    for day in range(30, 0, -1):
        for number in range(300):
            country = ("US", "<BR>", "DE")[number % 3]
            recall = {"US": 0.6 if day <= 5 else 0.9, "<BR>": 0.3, "DE": 0.8}[country]
            row = {"id": f"{day}/{number}", "timestamp": TODAY - day * DAY + number, "actual": 1}
            yield row | {"country": country, "prediction": int(chance.random() < recall)}


ROWS = list(traffic())


@pytest.fixture(scope="module", params=[ServiceInThread, Service], ids=["stopped", "killed"])
def get(request, tmp_path_factory):
    settings = config(segments=["country"], examples=5, windows={"day": {"duration": "1d"}})
    with request.param(tmp_path_factory.mktemp("history"), settings) as service:
        service.post(ROWS)
        service.restart()
        yield lambda route, **query: service.http.get(f"/api/v1/models/m/{route}", params=query)


def test_a_range_has_its_exact_counts_and_the_usual_range(get):
    first, end = TODAY - 3 * DAY, TODAY - 2 * DAY
    report = get("report", to=end, segment="country", value="US", **{"from": first}).json()
    hits = sum(r["prediction"] for r in ROWS if r["id"].startswith("3/") and r["country"] == "US")
    assert report["matrix"][1] == [100 - hits, hits]
    low, high = report["per_class"]["1"]["recall_usual"]
    assert 0.6 < low < 0.9 < high
    assert get("report").json()["pairs"] == len(ROWS)
    assert "recall_usual" in get("windows/day").json()["per_class"]["1"]


def test_a_series_has_a_point_for_each_step(get):
    series = get("series", metric="recall", step="1d", to=TODAY).json()
    days = [ROWS[start : start + 300] for start in range(0, len(ROWS), 300)]
    expected = [sum(row["prediction"] for row in day) / 300 for day in days]
    assert [point["value"] for point in series["points"]] == pytest.approx(expected)
    assert all(p["interval"][0] < p["value"] < p["interval"][1] for p in series["points"])
    assert {point["cases"] for point in series["points"]} == {300} and series["usual"]
    assert sum(p["value"] for p in get("series", metric="pairs").json()["points"]) == len(ROWS)


def test_explain_names_the_slice_that_changed_and_since_when(get):
    found = get("explain", metric="recall").json()
    assert (found["finding"], found["slices"][0]["value"]) == ("slice", "US")
    assert found["onset"].startswith(time.strftime("%F", time.gmtime(TODAY - 5 * DAY)))
    assert get("explain", metric="recall", to="7d").json()["finding"] == "none"


def test_examples_are_the_newest_of_their_cell(get):
    found = get("examples", actual=1, predicted=0).json()["examples"]
    assert [own["id"] for own in found] == [r["id"] for r in ROWS if not r["prediction"]][:-6:-1]


@pytest.mark.parametrize(
    ("route", "query", "words"),
    [
        ("report", {"from": "yesterday"}, "is not a time"),
        ("report", {"from": "1d", "to": "2d"}, "must be before"),
        ("report", {"from": "2999-01-01"}, "in the future"),
        ("report", {"form": "1d"}, "form"),
        ("report", {"segment": "city", "value": "x"}, "city"),
        ("series", {}, "metric"),
        ("series", {"metric": "recal"}, "recall"),
        ("series", {"metric": "recall", "step": "90s"}, "whole number of minutes"),
        ("series", {"metric": "recall", "step": "0"}, "step"),
        ("series", {"metric": "roc_auc", "step": "1m"}, "whole number of hours"),
        ("series", {"metric": "recall", "step": "1m"}, "over 3,000 points"),
        ("explain", {"metric": "recall", "since": "100d"}, "cases"),
        ("examples", {"actual": "cat"}, "cat"),
    ],
)
def test_a_bad_query_is_a_400_that_says_why(get, route, query, words):
    answer = get(route, **query)
    assert (answer.status_code, words in answer.json()["error"]) == (400, True)
