"""Grafana itself is not run. `Viewer` fills in variables as it does, and asks real Prometheus."""

import json
import subprocess
import sys
import time
from itertools import combinations
from urllib.parse import parse_qsl

import httpx
import pytest
import yaml

from monitor.config.load import load
from monitor.output import grafana as dashboards
from tests.deploy.tools import EXAMPLE, TRICKY, node_modules, pairs, tool
from tests.deploy.viewer import Viewer
from tests.support.basics import ROOT, eventually, free_port, run
from tests.support.databases import EventTable
from tests.support.kafka import Cluster
from tests.support.servers import Prometheus, Service

# It names a model too, and a star would make that name a pattern.
ODD = "".join(text for text in TRICKY if "\n" not in text).replace("*", "")
RULE = {"model": ODD, "name": ODD, "metric": "recall", "window": ODD, "below": 0.25}
CANARY = {"model": "canary", "name": "C", "metric": "recall", "window": "hour", "worse_than": "v6"}
SHOP = {"segments": ["shop"], "outcomes": {"assume": {"class": 0, "after": "1h"}}}
FALL = {"model": "shops", "name": "Fall", "metric": "recall", "window": "short", "below": 0.8}
SETTLED = {"duration": "1h", "offset": "2h", "resolution": "1s"}


def scored():
    return [
        *pairs(hits=60, false_alarms=10, score=0.9, country="de"),
        *pairs(misses=20, passes=300, score=0.2, country="de"),
        *pairs(hits=4, false_alarms=1, score=0.8, country="fr"),
        *pairs(misses=16, passes=100, score=0.1, country="fr"),
    ]


def about_to_settle():
    when = time.time() - 2 * 3600 + 3  # time enough for a busy machine to take them in
    return [{"model": "fraud", "version": "v1", "timestamp": when, **row} for row in scored()] * 5


def events():
    rows = scored()
    rows += [{"id": number, "score": 0.9 - number % 2 * 0.7} for number in range(10)]
    rows += [{"id": 0, "actual": "fraud"}, {"id": 1, "actual": "legit"}, {"score": 7}]
    return [
        *({"model": "fraud", "version": "v1", **row} for row in rows),
        *pairs(misses=5, passes=5, model="fraud", version="v2"),
        *pairs(3, 1, classes=("no", ODD), model=ODD, version=ODD),
        *pairs(1, 1, classes=("no", ODD), model=ODD, version="two\nlines"),
        *pairs(1, classes=("no", ODD), model=ODD, version="back`tick"),
        *pairs(3, 1, 0, 4, classes=("cat", "dog"), model="pets", usd=5),
        {"model": "shops", "score": 7},
        *pairs(3, 1, 1, 4, classes=("cat", "dog"), model="unweighed", usd=5),
        {"model": "tags", "prediction": ["a"], "actual": ["a", "b"]},
        *(
            {"model": "shops", "shop": shop, "timestamp": time.time() - age, **row}
            for age in range(0, 1800, 120)
            for shop, hits in (("a", 18), (ODD, 18 if age > 400 else 4))
            for row in pairs(hits, 20 - hits, classes=(0, 1))
        ),
        *(
            row
            for when in range(int(time.time()) - 900, int(time.time()), 60)
            for version, hits in (("v6", 9), ("v7", 5))
            for row in pairs(
                hits, 10 - hits, classes=(0, 1), model="canary", version=version, timestamp=when
            )
        ),
    ]


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    """The example config, with a receiver, a source and more models, and a few seconds' scrapes."""
    folder = tmp_path_factory.mktemp("dashboards")
    config = yaml.safe_load(EXAMPLE.read_text()) | {"evaluation_interval": "1s"}
    config["models"]["fraud"]["windows"]["settled"] = SETTLED
    config["models"]["pets"] = {"amount": "usd", "windows": {"hour": {"duration": "1h"}}}
    config["models"][ODD] = {"classes": ["no", ODD], "positive": ODD, "windows": {ODD: {"last": 9}}}
    config["alerts"][0]["for"] = "0s"
    config["models"]["canary"] = {"windows": {"hour": {"duration": "1h"}}}
    config["models"]["shops"] = SHOP | {"windows": {"short": {"duration": "10m"}}}
    doubted = {"weight": "never_sent", "amount": "usd", "windows": {"hour": {"duration": "1h"}}}
    config["models"]["unweighed"] = doubted
    config["models"]["tags"] = {
        "multilabel": True,
        "classes": ["a", "b"],
        "windows": {"all": {"lifetime": True}},
    }
    config["alerts"] += [RULE, CANARY, FALL]
    config["notify"] = [{"webhook": f"http://127.0.0.1:{free_port()}"}]
    empty = EventTable(f"sqlite:///{folder}/events.db", folder)
    slow = {"global": {"scrape_interval": "3s"}}  # which is also a scrape's timeout
    with Cluster() as cluster:
        cluster.send("events", pairs(passes=4, model="fraud", version="v2"))
        config["sources"] = cluster.source("events") + empty.sources(model="fraud", every="1m")
        with (
            Service(folder / "evalmon", config) as service,
            Prometheus(folder / "prometheus", [service.address], **slow) as prometheus,
        ):
            boards = {
                kind: json.loads(dashboards.document(load(service.config), kind))
                for kind in dashboards.BUILDERS
            }
            eventually(lambda: prometheus.query("sum(evalmon_kafka_records_total) == 4"))
            assert service.post(events()).json()["rejected"] == 2
            # Estimates and a learned floor both rest on pairs that have settled.
            floor = 'evalmon_alert_floor_ratio{alert="PrecisionFalling"'
            eventually(
                lambda: (
                    service.post(about_to_settle()) and floor in service.http.get("/metrics").text
                )
            )
            ready = [
                floor + "}",
                'evalmon_alert_firing{alert="RecallLow"} == 1',
                'evalmon_alert_info{alert="Fall"}',
                "evalmon_alert_difference_lower",
            ]
            # Every test reads this one scrape, since a later one may time out on a busy machine.
            query = " and on () ".join(["timestamp(up)", *ready])
            when = float(eventually(lambda: prometheus.query(query))[0]["value"][1]) + 0.001
            yield lambda kind, **chosen: Viewer(prometheus, boards[kind], when, **chosen)


@pytest.mark.parametrize("kind", dashboards.BUILDERS)
def test_every_query_returns_data(view, kind):
    # A limit shows only on the slice that its rule judges.
    viewers = [view(kind), view(kind, window="settled"), view(kind, model=ODD, **{"class": ODD})]
    viewers += [view(kind, model=name, **{"class": "1"}) for name in ("canary", "shops", "tags")]
    viewers += [view(kind, model=name, **{"class": "dog"}) for name in ("pets", "unweighed")]
    assert set.intersection(*(viewer.empty() for viewer in viewers)) == set()
    assert {"job", "model", "version", "window"} <= set(viewers[0].values)
    assert all(viewers[0].options(name) for name in viewers[0].values)


def test_the_figures_are_those_of_the_events(view):
    viewer = view("quality", version="v1")
    assert viewer.read("Recall", 0) == {(): 65 / 101}
    assert viewer.read("Confusion", 0, "actual", "predicted") == {
        ("v1: fraud", "fraud"): 65,
        ("v1: fraud", "legit"): 36,
        ("v1: legit", "fraud"): 11,
        ("v1: legit", "legit"): 401,
    }
    worst = viewer.read("Lowest recall", 0, "value")
    assert (worst["fr",], worst["de",]) == (0.2, 0.75)


def test_a_limit_shows_only_on_the_slice_that_it_judges(view):
    def limits(**chosen):
        viewer = view("quality", **chosen)
        targets = range(3, len(viewer.panel("Recall of")["targets"]))
        return {k[0]: v for i in targets for k, v in viewer.read("Recall of", i, "alert").items()}

    assert limits() == {"RecallLow": 0.7}
    assert limits(window="settled") == {"RecallFalling": 0.8}
    assert limits(window="total") == limits(**{"class": "legit"}) == {}
    assert limits(model=ODD, **{"class": ODD}) == {ODD: 0.25}


def test_a_canary_shows_its_difference_within_its_interval(view):
    viewer = view("quality", model="canary")
    middle, low, high = (viewer.read("Difference in recall", i, "version")["v7",] for i in range(3))
    assert low < middle == pytest.approx(-0.4)
    assert middle < high < 0


def test_undefined_is_a_gap_and_zero_is_zero(view):
    viewer = view("quality", version="v2")
    assert viewer.read("Precision", 0) == viewer.read("Precision of", 0) == {}
    assert viewer.read("Recall", 0) == viewer.read("F1", 0) == {(): 0}
    assert viewer.panel("Precision of")["fieldConfig"]["defaults"]["custom"]["spanNulls"] is False
    assert viewer.panel("Precision")["targets"][0]["instant"] is True


def test_a_withheld_figure_is_a_range_and_a_cause_and_never_a_number(view):
    viewer = view("quality", model="unweighed", **{"class": "dog"})
    for title in ("Precision", "Recall", "F1", "Accuracy", "Recall of", "Per class"):
        assert viewer.read(title, 0) == {}
    assert (viewer.read("Recall of", 1), viewer.read("Recall of", 2)) == ({(): 0}, {(): 1})
    assert viewer.read("Pairs", 0) == {(): 9}
    for tables in (viewer.tables(), view("fleet").tables()):
        ranges = {(row["figure"], row["class"]): row for row in tables["Withheld figures"]}
        assert len(ranges) == 7
        assert (ranges["recall", "dog"]["At least"], ranges["recall", "dog"]["At most"]) == (0, 1)
        assert [row["code"] for row in tables["Why they are withheld"]] == ["weight_never_sent"]
    assert view("quality", model="pets").read("Withheld figures", 0) == {}


def test_the_fleet_has_the_positive_class_or_else_the_macro_average(view):
    viewer = view("fleet")
    recall = {("fraud", "v1"): 65 / 101, ("fraud", "v2"): 0, ("pets", ""): (0.75 + 1) / 2}
    recall |= {("canary", "v6"): 0.9, ("canary", "v7"): 0.5}
    assert viewer.read("Recall", 0, "model", "version") == recall


def test_grafanas_transformations_make_the_tables(view):
    tables = view("quality").tables()
    matrix = tables["Confusion matrix: rows are actual, columns predicted"]
    assert {row.pop("actual\\predicted"): row for row in matrix} == {
        "v1: fraud": {"fraud": 65, "legit": 36},
        "v1: legit": {"fraud": 11, "legit": 401},
        "v2: fraud": {"fraud": 0, "legit": 5},
        "v2: legit": {"fraud": 0, "legit": 9},
    }
    versions = sorted(tables["Versions compared on ${class}"], key=lambda row: row["version"])
    columns = ["version", "Precision", "Recall", "F1", "Support", "Accuracy", "Pairs"]
    assert [list(row) for row in versions] == [columns] * 2
    assert [list(row.values()) for row in versions] == [
        pytest.approx(["v1", 65 / 76, 65 / 101, 130 / 177, 101, 466 / 513, 513]),
        pytest.approx(["v2", None, 0, 0, 5, 9 / 14, 14]),
    ]
    assert len(tables["Per class"]) == 4
    worst = {row["value"]: list(row.values())[3:] for row in tables["Lowest recall of ${class}"]}
    assert worst == {"fr": [0.2, 4, 16], "de": [0.75, 60, 20]}


def test_the_fleets_table_has_one_row_for_each_version(view):
    table = view("fleet").tables()["Models"]
    rows = {(row["model"], row["version"]): row for row in table}
    assert len(rows) == len(table) == 11
    assert (rows["fraud", "v1"]["Recall"], rows["fraud", "v1"]["Pairs"]) == (65 / 101, 513)
    assert (rows["pets", ""]["Recall"], rows["pets", ""]["Warnings"]) == (0.875, None)
    shops = rows["shops", ""]  # which lacks the chosen window
    assert (shops["Alerts firing"], shops["Warnings"], shops["Recall"]) == (1, 1, None)


def test_the_fleet_opens_on_the_models_that_need_attention(view):
    viewer = view("fleet")
    rows = sorted(viewer.tables()["Needs attention"], key=lambda row: row["Rank"])
    assert viewer.board["panels"][1]["title"] == "Needs attention"
    assert rows[0]["causes"].startswith("firing")
    found = {row["model"]: row for row in rows}
    assert len(found) == len(rows) and "pets" not in found
    assert (found["unweighed"]["causes"], found["unweighed"]["Fell to"]) == ("withheld", None)
    assert (found["canary"]["Fell from"], found["canary"]["Fell to"]) == pytest.approx((0.9, 0.5))


def opened(address):
    """The view that a link asks of the live page, which must answer there."""
    assert "<title>evalmon" in httpx.get(address, trust_env=False, timeout=60).text
    return dict(parse_qsl(address.partition("?")[2]))


def test_a_firing_alert_has_its_explanation_and_a_link_to_its_slice(view):
    viewer = view("quality", model="shops")
    tables = viewer.tables()
    assert tables["Warnings"] == [{"code": "rows_left_out"}]
    [alert] = tables["Firing alerts"]
    assert "0.90 to 0.20, 56 extra misses" in alert["explanation"]
    asked = opened(viewer.link("Firing alerts", "page_query", alert["page_query"]))
    assert (asked["model"], asked["segment"], asked["value"]) == ("shops", "shop", ODD)
    assert view("quality", model="canary").read("Firing", 0, "alert", "explanation") == {
        ("C", ""): 1
    }


def test_links_open_the_live_page_at_the_chosen_slice(view):
    own = {"model": ODD, "window": ODD, "class": ODD}
    viewer = view("quality", **own)
    assert opened(viewer.address(viewer.board["links"][0]["url"])) == own
    assert opened(viewer.link("Versions compared", "version", ODD)) == own | {"version": ODD}


def test_names_stay_text_in_variables(view):
    for version, recall in ((ODD, 0.75), ("two\nlines", 0.5)):
        viewer = view("quality", model=ODD, version=version, **{"class": ODD})
        assert viewer.read("Recall", 0, "version") == {(version,): recall}
    assert "back`tick" not in viewer.options("version")
    everything = view("quality", model=ODD, **{"class": ODD})
    assert everything.read("Recall", 0, "version")["back`tick",] == 1


@pytest.mark.parametrize("kind", dashboards.BUILDERS)
def test_panels_fit_the_grid(kind):
    panels = json.loads((ROOT / f"deploy/grafana/{kind}.json").read_text())["panels"]
    places = [panel["gridPos"] for panel in panels]
    assert all(place["x"] + place["w"] <= 24 for place in places)
    for a, b in combinations(places, 2):
        assert a["x"] + a["w"] <= b["x"] or a["y"] + a["h"] <= b["y"]
    assert len({panel["id"] for panel in panels}) == len(panels)


def test_the_json_type_checks_against_grafanas_schema(tmp_path):
    def check(*texts, **options):
        source = [
            'import type { AnnotationQuery, Dashboard } from "@grafana/schema";',
            # The package leaves a data source's own keys on an annotation undeclared.
            "type Keys = { expr: string; step: string; titleFormat: string; tagKeys: string };",
            "type Board = Omit<Dashboard, 'annotations'>",
            "  & { annotations: { list: (AnnotationQuery & Keys)[] } };",
            *(f"export const board{n}: Board = {text};" for n, text in enumerate(texts)),
        ]
        (tmp_path / "boards.ts").write_text("\n".join(source))
        flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "preserve"]
        return tool("tsc", *flags, "boards.ts", cwd=tmp_path, **options)

    (tmp_path / "node_modules").symlink_to(node_modules("@grafana/schema"))
    shipped = [file.read_text() for file in sorted(ROOT.glob("deploy/grafana/*.json"))]
    check(*shipped)
    assert "gridPoss" in check(shipped[0].replace("gridPos", "gridPoss"), fails=True)


def test_the_command_prints_one_dashboard_or_writes_all(tmp_path):
    command = ("generate", "dashboard", "--config", EXAMPLE)
    printed = run(*command)
    assert (json.loads(printed.stdout)["uid"], printed.stderr) == ("evalmon-quality", "")
    fleet = json.loads(
        run(*command, "--kind", "fleet", "--external-url", "https://a.test/$b/").stdout
    )
    assert fleet["uid"] == "evalmon-fleet"
    assert fleet["links"][0]["url"].startswith("https://a.test/%24b/?window=")
    assert run(*command, "--folder", tmp_path / "new").stdout == ""
    assert {file.stem for file in tmp_path.glob("new/*.json")} == set(dashboards.BUILDERS)
    refused = run(*command, "--folder", tmp_path / "new/fleet.json")
    assert (refused.returncode, refused.stderr[:22]) == (2, "error: cannot write to")


def test_without_the_extra_the_command_says_how_to_install_it():
    script = "import sys; sys.modules['grafana_foundation_sdk'] = None; import monitor.__main__"
    script += "; monitor.interfaces.cli.main.main()"
    command = [sys.executable, "-c", script, "generate", "dashboard", "--config", EXAMPLE]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (2, "")
    assert "pip install '.[grafana]'" in done.stderr
