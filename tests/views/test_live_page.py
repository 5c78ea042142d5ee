"""The live page, in real Chromium against a real service."""

import re
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.basics import HOSTILE, eventually, program
from tests.support.pages import drawn, matrix_at, numbers_of, rows_of, shown
from tests.support.scores import YES_NO, binary, multiclass, records
from tests.support.servers import Service

MARKUP = [*HOSTILE, "<a href='/x'>link</a>", "<img src=x>", "&lt;", "__proto__", "%{x}"]
MANY = [f"a_rather_long_intent_{index}" for index in range(200)]
WINDOWS = {"windows": {"all": {"lifetime": True}, "recent": {"last": 500}}}
RULE = {"model": "shop", "metric": "recall", "window": "all"}
CONFIG = {
    "evaluation_interval": "1s",
    "models": {
        "shop": {**YES_NO, "segments": ["country"], **WINDOWS},
        "markup": {"classes": MARKUP, "segments": ["<i>"], **WINDOWS},
        "many": {"classes": [*MARKUP, *MANY], **WINDOWS},
        "fresh": {**YES_NO, **WINDOWS},
    },
    "alerts": [
        {"name": "RecallLow", **RULE, "below": 0.65},
        {**RULE, "name": "<b>x</b>", "model": "markup", "average": "macro", "below": 0.01},
    ],
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    rng = np.random.default_rng(1)
    with Service(tmp_path_factory.mktemp("page"), CONFIG) as service:
        events = [
            *records(binary(rng, 2000), model="shop", version="v1", country="DE"),
            *records(binary(rng, 1000, truth=0.1), model="shop", version="v1", country="BR"),
            *records({"score": rng.random(300)}, model="shop", version="v1", country="US"),
            *records(binary(rng, 1500), model="shop", version="v2", country="DE"),
            *records(
                multiclass(rng, 900, MARKUP) | {"<i>": MARKUP * 100},
                model="markup",
                version=HOSTILE[2],
            ),
            *records(
                {field: rng.choice(MARKUP + MANY, 4000) for field in ("actual", "prediction")},
                model="many",
            ),
        ]
        assert service.post(events).json()["rejected"] == 0
        eventually(lambda: any(alert["state"] == "firing" for alert in service.alerts()))
        yield service


def visit(page, service, query=""):
    page.goto(f"{service.url}/?{query}")
    expect(page.locator("#view")).to_be_visible()


def assert_shows(page, report):
    own = report["per_class"]["yes"]
    expect(page.locator("#overall b").first).to_have_text(f"{report['pairs']:,}")
    for name in ("precision", "recall", "f1"):
        low, high = map(shown, own[f"{name}_interval"])
        assert page.inner_text(f"#{name} b") == shown(own[name])
        assert page.inner_text(f"#{name} small") == f"95%: {low} to {high}"
    assert numbers_of(page, "#matrix") == report["matrix"]
    for row, name in zip(rows_of(page, "#classes"), report["classes"], strict=True):
        figures = report["per_class"][name]
        assert [cell[:5] for cell in row[1:4]] == [
            shown(figures[key]) for key in ("precision", "recall", "f1")
        ]
        assert row[4] == f"{figures['support']:,}"
    facts = page.locator("#score-facts b").all_inner_texts()
    keys = ("roc_auc", "average_precision", "brier_score", "log_loss")
    assert [facts[0], *facts[2:]] == [shown(report[key]) for key in keys]
    assert drawn(page, "roc-chart")[1]["y"] == report["curve"]["recall"]
    assert page.locator("#coverage b").first.inner_text() == shown(report["coverage"])


def test_figures_equal_the_apis_for_each_choice(page, service):
    visit(page, service)
    report = service.report("shop", "all", version="v1")
    assert_shows(page, report)
    assert drawn(page, "recall-chart")[1]["y"][-1] == report["per_class"]["yes"]["recall"]
    assert [shape["y0"] for shape in drawn(page, "recall-chart", "layout.shapes")] == [0.65]
    assert page.locator("#estimated b").nth(1).inner_text() == shown(report["estimated_recall"])
    expect(page.locator("#estimated")).to_contain_text(report["estimated"]["blind_spot"])
    page.click("#scale >> text=By row")
    assert rows_of(page, "#matrix")[1][1] == f"{report['per_class']['yes']['recall']:.1%}"
    page.click("#scale >> text=Counts")
    other = service.report("shop", "all", version="v2")
    assert [row[2][:5] for row in rows_of(page, "#versions")] == [
        shown(r["per_class"]["yes"]["recall"]) for r in (report, other)
    ]

    assert [row[4] for row in rows_of(page, "#versions")] == [
        shown(r["roc_auc"]) for r in (report, other)
    ]

    page.select_option("#version", "v2")
    assert_shows(page, other)
    page.select_option("#window", "recent")
    assert_shows(page, service.report("shop", "recent", version="v2"))
    page.go_back()
    assert_shows(page, other)


def test_a_firing_alert_comes_first_and_leads_to_the_worst_segment(page, service):
    visit(page, service, "model=fresh")
    alert = page.locator("#view > :first-child > :first-child")
    expect(alert).to_contain_text(re.compile("firing.*RecallLow.*recall below 0.65.*version v1"))
    alert.get_by_text("Show").click()
    expect(page.locator("#segments tbody tr")).to_have_count(2)
    worst = service.report("shop", "all", version="v1", segment="country", value="BR")
    own, row = worst["per_class"]["yes"], rows_of(page, "#segments")[0]
    assert [*row[0].split(), row[1], row[3]] == [
        "country",
        "BR",
        shown(own["recall"]),
        str(own["support"]),
    ]
    page.click("#segments >> text=BR")
    assert_shows(page, worst)


def test_the_slider_and_the_goals_show_the_matrix_that_would_result(page, service):
    visit(page, service)
    report = service.report("shop", "all", version="v1", false_negative_cost=25)
    assert numbers_of(page, "#what-if .matrix") == report["matrix"]
    page.fill("#threshold", "0.28")
    page.press("#threshold", "ArrowRight")
    with page.expect_response("**/page/data*"):
        pass  # a refresh must leave the slider where it is
    assert page.inner_text("#threshold-value") == "0.29"
    assert numbers_of(page, "#what-if .matrix") == matrix_at(report["thresholds"][29])
    assert drawn(page, "pr-chart")[-1]["x"] == [report["thresholds"][29]["recall"]]

    page.fill("[name=false_negative_cost]", "25")
    page.press("[name=false_negative_cost]", "Enter")
    cheapest = report["threshold_advice"]["lowest_cost"]
    row = page.locator("#advice tr", has_text=f"Lowest cost, {cheapest['cost']:,.0f}")
    row.get_by_role("button").click()
    assert numbers_of(page, "#what-if .matrix") == matrix_at(cheapest)


def test_hostile_names_stay_text(page, service):
    visit(page, service, "model=markup")
    assert page.locator("#matrix tbody .name").all_text_contents() == MARKUP
    assert page.text_content("#version") == HOSTILE[2]
    assert "<b>x</b> 0.01" in page.text_content("#recall-chart")
    page.click("#segments .more")
    assert set(page.locator("#segments .name").all_text_contents()) == {"<i>", *MARKUP}
    for name in (MARKUP[4], "__proto__"):
        page.select_option("#class", name)
        expect(page.locator("#scores-note b")).to_have_text(name)
        page.evaluate("""Plotly.Fx.hover("roc-chart", [{curveNumber: 9, pointNumber: 5}])""")
        expect(page.locator("#roc-chart .hovertext")).to_contain_text(name)
    assert page.locator("main :is(script, img, a)").count() == 0

    page.select_option("#model", "many")
    page.click("#extent >> text=All 209")
    expect(page.locator("#heat-map .ytick text").first).to_have_text(MARKUP[0])
    right, wrong = (np.nan_to_num(np.array(t["z"], float)) for t in drawn(page, "heat-map"))
    assert (right + wrong).tolist() == service.report("many", "all")["matrix"]
    assert page.locator("main :is(script, img, a)").count() == 0


def test_nothing_is_wider_than_a_phone(page, service):
    page.set_viewport_size({"width": 375, "height": 800})
    visit(page, service)
    for model in ("shop", "markup", "many"):
        page.select_option("#model", model)
        expect(page.locator("#class option")).to_have_count(
            1 + len(CONFIG["models"][model]["classes"])
        )
        assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_the_empty_page_gives_a_command_and_then_refreshes_itself(page, service):
    visit(page, service, "model=fresh")
    expect(page.locator("#empty")).to_contain_text("No events yet")
    assert program("curl")
    command = page.inner_text("#empty pre") + " --silent --fail --noproxy '*'"
    subprocess.run(command, shell=True, check=True, capture_output=True)
    expect(page.locator("#precision b")).to_have_text("0.000")
    expect(page.locator("#empty")).to_be_hidden()
    assert page.inner_text("#recall b") == "-"
    assert set(drawn(page, "recall-chart")[1]["y"]) == {None}
    assert len(drawn(page, "precision-chart")[1]["y"]) > 1


def test_files_are_compressed_cached_and_under_a_policy(service):
    for path in ("/", "/page/page.js", "/page/page.css", "/page/plotly.js"):
        answer = service.http.get(path)
        assert answer.headers["content-encoding"] == "gzip"
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        plain = service.http.get(path, headers={"Accept-Encoding": "identity"})
        assert (plain.content, plain.headers.get("content-encoding")) == (answer.content, None)
        again = service.http.get(path, headers={"If-None-Match": answer.headers["etag"]})
        assert (again.status_code, again.content) == (304, b"")


@pytest.mark.parametrize(
    ("query", "status", "message"),
    [
        ("model=shops", 404, "did you mean 'shop'"),
        ("window=al", 404, "did you mean 'all'"),
        ("version=v9", 404, "no version"),
        ("class=maybe", 404, "no class"),
        ("segment=country", 400, "both a segment and its value"),
        ("required_recall=2", 400, "required_recall must be"),
    ],
)
def test_a_wrong_choice_gets_a_clear_error(service, query, status, message):
    answer = service.http.get(f"/page/data?{query}")
    assert answer.status_code == status
    assert message in answer.json()["error"]


def test_the_page_asks_for_the_read_token_and_owns_up_to_old_figures(page, tmp_path):
    (tmp_path / "token").write_text("open-sesame\n")
    config = {"models": {"secret": {**YES_NO, **WINDOWS}}}
    with Service(tmp_path, config, "--read-token-file", tmp_path / "token") as service:
        service.post([{"prediction": "yes", "actual": "yes"}])
        assert service.http.get("/page/data").status_code == 401
        page.goto(service.url)
        page.fill("#token", "wrong")
        page.press("#token", "Enter")
        expect(page.locator("#refused")).to_be_visible()
        assert "secret" not in page.content()
        page.fill("#token", "open-sesame")
        page.press("#token", "Enter")
        expect(page.locator("#recall b")).to_have_text("1.000")
        page.reload()
        expect(page.locator("#recall b")).to_have_text("1.000")
        assert "sesame" not in page.url
    page.select_option("#window", "recent")
    expect(page.locator("#problem")).to_contain_text("These figures are from")
    # The browser itself logs each request that fails.
    page.complaints[:] = [text for text in page.complaints if "Failed to load resource" not in text]
