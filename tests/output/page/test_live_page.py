"""The live page, in real Chromium against a real service."""

import re
import subprocess
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.basics import HOSTILE, eventually, program
from tests.support.pages import headline, matrix_at, numbers_of, rows_of, shown, tips
from tests.support.scores import YES_NO, binary, falling, multiclass, records
from tests.support.servers import Service

MARKUP = [*HOSTILE, "<a href='/x'>link</a>", "<img src=x>", "&lt;", "__proto__", "%{x}"]
MANY = [f"a_rather_long_intent_{index}" for index in range(200)]
WINDOWS = {"windows": {"all": {"lifetime": True}, "recent": {"last": 500}}}
DAY = {"day": {"duration": "1d"}}
RUNBOOK = "https://wiki.example/recall?a=1&b=2"
FALL = falling(np.random.default_rng(0), (time.time() // 86400 - 20) * 86400)
RULE = {"model": "shop", "metric": "recall", "window": "all"}
MISS = {"model": "rare", "score": 0.003, "actual": "yes"}
CONFIG = {
    "evaluation_interval": "1s",
    "models": {
        "shop": {**YES_NO, "segments": ["country"], **WINDOWS},
        "markup": {"classes": MARKUP, "segments": ["<i>"], **WINDOWS},
        "many": {"classes": [*MARKUP, *MANY], **WINDOWS},
        "fresh": {"fields": {"prediction": "label"}, **WINDOWS},
        "past": {**YES_NO, "segments": ["country"], "examples": 5, "windows": DAY},
        "old": {**YES_NO, "windows": DAY},
        "rare": {**YES_NO, "threshold": 0.004, "segments": ["shop"], **WINDOWS},
    },
    "alerts": [
        {"name": "RecallLow", **RULE, "below": 0.65},
        {**RULE, "name": "<b>x</b>", "model": "markup", "average": "macro", "below": 0.01},
        {
            **RULE,
            "name": "Unnamed",
            "model": "rare",
            "below": 0.999,
            "annotations": {"runbook": f"See {RUNBOOK}.", "other": "javascript:alert(1)"},
        },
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
            *records(FALL, model="past"),
            *records(binary(rng, 20), model="old", timestamp=time.time() - 90 * 86400),
            *[MISS | {"shop": f"single{index}"} for index in range(20)],
            *[MISS | {"shop": "faulty"}] * 40,
            *[MISS | {"score": 0.9, "shop": shop} for shop in ["faulty"] * 160 + ["fine"] * 2000],
            *[MISS | {"score": 0.9, "version": "v2"}] * 3000,
        ]
        assert service.post(events).json()["rejected"] == 0
        eventually(
            lambda: (
                {"RecallLow", "Unnamed"}
                <= {a["name"] for a in service.alerts() if a["state"] == "firing"}
            )
        )
        yield service


def visit(page, service, query="model=shop"):
    page.goto(f"{service.url}/?{query}")
    expect(page.locator("#view")).to_be_visible()


def assert_shows(page, report):
    own = report["per_class"]["yes"]
    expect(page.locator("#overall b").first).to_have_text(f"{report['pairs']:,}")
    for name in ("precision", "recall", "f1"):
        low, high = map(shown, own[f"{name}_interval"])
        assert headline(page, name).inner_text() == shown(own[name])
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
    assert facts == [shown(report[key]) for key in keys]
    roc = page.get_attribute("#roc-chart .line.tone0", "d")
    heights = [1 - int(y) / 1000 for y in re.findall(r" (\d+)", roc)]
    assert heights == pytest.approx(report["curve"]["recall"], abs=6e-4)
    assert page.locator("#coverage b").first.inner_text() == shown(report["coverage"])


def test_figures_equal_the_apis_for_each_choice(page, service):
    visit(page, service)
    report = service.report("shop", "all", version="v1")
    assert_shows(page, report)
    assert page.url.endswith("?model=shop&version=v1&window=all")
    assert page.locator("#recall .limit").all_inner_texts() == ["RecallLow 0.65"]
    assert page.locator("#estimated b").nth(1).inner_text() == shown(report["estimated_recall"])
    expect(page.locator("#estimated")).to_contain_text(report["estimated"]["blind_spot"])
    page.click("#scale >> text=By row")
    assert rows_of(page, "#matrix")[1][1] == f"{report['per_class']['yes']['recall']:.1%}"
    page.click("#scale >> text=Counts")
    other = service.report("shop", "all", version="v2")
    assert [row[2][:5] for row in rows_of(page, "#versions")] == [
        shown(r["per_class"]["yes"]["recall"]) for r in (report, other)
    ]

    page.select_option("#metric", "roc_auc")
    expect(headline(page, "roc_auc")).to_have_text(shown(report["roc_auc"]))
    assert [row[4][:5] for row in rows_of(page, "#versions")] == [
        shown(r["roc_auc"]) for r in (report, other)
    ]

    page.select_option("#version", "v2")
    assert_shows(page, other)
    page.select_option("#period", label="recent")
    assert_shows(page, service.report("shop", "recent", version="v2"))
    page.go_back()
    assert_shows(page, other)


def test_a_firing_alert_comes_first_and_leads_to_the_worst_segment(page, service):
    visit(page, service, "model=fresh")
    alert = page.locator("#view > :first-child > .firing", has_text="version v1")
    expect(alert).to_contain_text(re.compile("firing.*RecallLow.*recall is below 0.65.*version v1"))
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
    page.evaluate("load()")  # a refresh must leave the slider where it is
    assert page.inner_text("#threshold-value") == "0.29"
    assert numbers_of(page, "#what-if .matrix") == matrix_at(report["thresholds"][29])
    across = round(1000 * report["thresholds"][29]["recall"])
    assert page.get_attribute("#pr-chart .dots", "d").startswith(f"M{across} ")

    page.fill("[name=false_negative_cost]", "25")
    page.press("[name=false_negative_cost]", "Enter")
    cheapest = report["threshold_advice"]["lowest_cost"]
    row = page.locator("#advice tr", has_text=f"Lowest cost, {cheapest['cost']:,.0f}")
    row.get_by_role("button").click()
    assert numbers_of(page, "#what-if .matrix") == matrix_at(cheapest)


def test_hostile_names_stay_text(page, service):
    visit(page, service, "model=markup&metric=macro_recall")
    assert page.locator("#matrix tbody .name").all_text_contents() == MARKUP
    assert page.text_content("#version") == HOSTILE[2]
    assert "<b>x</b> 0.01" in page.text_content("#recall")
    page.click("#segments .more")
    assert set(page.locator("#segments .name").all_text_contents()) == {"<i>", *MARKUP}
    for name in (MARKUP[4], "__proto__"):
        page.select_option("#class", name)
        expect(page.locator("#scores-note b")).to_have_text(name)
        assert page.text_content("#roc-chart .line.tone0") == name
        assert page.get_attribute("#recall .plot", "aria-label").startswith(f"Recall of {name}")
    assert page.locator("#results :is(script, img, a)").count() == 0

    page.select_option("#model", "many")
    page.click("#extent >> text=All 209")
    pixels = page.eval_on_selector(
        "#heat-map",
        "canvas => [...canvas.getContext('2d').getImageData(0, 0, 209, 209).data].join()",
    )
    matrix = np.array(service.report("many", "all")["matrix"])
    assert ((np.array(pixels.split(",")[3::4], int).reshape(209, 209) > 0) == (matrix > 0)).all()
    assert page.locator("#results :is(script, img, a)").count() == 0


def test_nothing_is_wider_than_a_phone(page, service):
    page.set_viewport_size({"width": 375, "height": 800})
    visit(page, service)
    for model in ("shop", "markup", "many"):
        page.select_option("#model", model)
        expect(page.locator("#class option")).to_have_count(
            1 + len(CONFIG["models"][model]["classes"])
        )
        assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_the_empty_page_gives_a_command_that_counts_nothing(page, service):
    visit(page, service, "model=fresh")
    expect(page.locator("#empty")).to_contain_text("No events yet")
    assert program("curl")
    command = page.inner_text("#empty pre") + " --silent --fail --noproxy '*'"
    assert '"label"' in command
    assert b'"accepted":1' in subprocess.check_output(command, shell=True)
    wrong = service.post([{"model": "fresh", "score": 7}], params={"dry_run": "true"})
    assert (wrong.status_code, wrong.json()["rejected"]) == (400, 1)
    report = service.report("fresh", "all")
    assert (report["classes"], report["pairs"]) == ([], 0)

    service.post([{"model": "frsh", "prediction": "yes"}])
    expect(page.locator("#empty")).to_contain_text("Rows have come, but none for this model")
    expect(page.locator("#alerts")).to_contain_text("1 row named no known model")


def test_old_timestamps_are_said_to_be_outside_the_window(page, service):
    visit(page, service, "model=old")
    expect(page.locator("#empty")).to_contain_text("20 pairs have been counted, but their time")
    page.click("text=Show all history")
    expect(page.locator("#overall b").first).to_have_text("20")


def test_a_refresh_keeps_the_focus_and_a_click(page, service):
    visit(page, service, "model=many")
    page.focus("#confusions .link")
    page.evaluate("window.focused = document.activeElement")
    row = page.locator("#confusions tbody tr").first
    actual, predicted = rows_of(page, "#confusions")[0][:2]
    overtaking = {"model": "many", "actual": MANY[0], "prediction": MANY[1]}
    service.post([overtaking] * 50)
    page.evaluate("load()")
    expect(row).to_contain_text("50")
    assert page.evaluate("focused === document.activeElement")

    page.hover("#confusions tbody tr:nth-child(2) .link")
    page.mouse.down()
    service.post([overtaking | {"prediction": MANY[2]}] * 60)
    with page.expect_response("**/page/data*") as answer:
        page.evaluate("void load()")
    answer.value.finished()
    page.mouse.up()
    expect(page.locator("#examples h3")).to_have_text(
        f"Newest cases of {actual} taken for {predicted}"
    )


def test_no_figure_is_left_under_another_label_while_the_service_hangs(page, service):
    visit(page, service)
    page.route("**/page/data*", lambda route: None)
    page.select_option("#version", "v2")
    expect(page.locator("#loading")).to_be_visible()
    assert not re.search(r"0\.\d{3}", page.inner_text("#results"))
    page.unroute_all(behavior="ignoreErrors")
    page.evaluate("load()")
    assert_shows(page, service.report("shop", "all", version="v2"))


def test_show_leads_to_the_unnamed_version_whose_segments_are_ranked_by_evidence(page, service):
    visit(page, service, "model=rare")
    expect(page.locator("#version")).to_have_value("v2")
    alert = page.locator(".alert", has_text="Unnamed")
    assert [link.get_attribute("href") for link in alert.locator("a").all()] == [RUNBOOK]
    alert.get_by_text("Show").click()
    expect(page.locator("#overall b").first).to_have_text("2,220")
    assert rows_of(page, "#segments")[0][0].split() == ["shop", "faulty"]
    assert page.inner_text("#threshold-value") == "0.004"
    assert numbers_of(page, "#what-if .matrix") == numbers_of(page, "#matrix")


def test_history_leads_from_a_fall_to_its_slice_and_cases(page, service):
    visit(page, service, "model=past")
    expect(page.locator("#explanation .lead")).to_contain_text("country=BR")
    page.select_option("#period", label="All history")
    expect(page.locator("#overall b").first).to_have_text("12,000")
    page.click("#explanation >> text=BR >> nth=-1")
    hit, brazil = FALL["prediction"] == "yes", FALL["country"] == "BR"
    expect(headline(page, "recall")).to_have_text(shown(hit[brazil].mean()))
    days = np.arange(12_000) // 600
    daily = [shown(hit[brazil & (days == day)].mean()) for day in range(20)]
    assert [point[1][:5] for point in tips(page, "#recall")[:20]] == daily

    strips = page.locator("#recall .plot > i")
    strips.nth(15).drag_to(strips.nth(16))
    chosen = hit[brazil & np.isin(days, (15, 16))]
    for _ in ("now", "from the address"):
        expect(headline(page, "recall")).to_have_text(shown(chosen.mean()))
        expect(page.locator("#recall .warn")).to_contain_text("usually 0.8")
        page.reload()
    page.fill("[name=to]", "")
    page.press("[name=to]", "Enter")
    # Both periods' recalls round alike, so only the count shows that the new one has been drawn.
    expect(page.locator("#overall b").first).to_have_text(f"{(brazil & (days >= 15)).sum():,}")
    expect(headline(page, "recall")).to_have_text(shown(hit[brazil & (days >= 15)].mean()))

    page.click("#slice button")
    expect(headline(page, "recall")).to_have_text(shown(hit[days >= 15].mean()))
    page.click("#matrix .cell")
    expect(page.locator("#examples tbody tr")).to_have_count(5)
    newest = np.flatnonzero(~hit)[:-6:-1]
    assert [row[0] for row in rows_of(page, "#examples")] == [f"case{row}" for row in newest]


def test_files_are_compressed_cached_and_under_a_policy(service):
    for path in ("/", "/page/page.js", "/page/page.css"):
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
        ("metric=recal", 404, "did you mean 'recall'"),
        ("from=yesterday", 400, "is not a time"),
        ("class=maybe", 404, "no class"),
        ("segment=country", 400, "both a segment and its value"),
        ("required_recall=2", 400, "required_recall must be"),
    ],
)
def test_a_wrong_choice_gets_a_clear_error(service, query, status, message):
    answer = service.http.get(f"/page/data?{query}")
    assert answer.status_code == status
    assert message in answer.json()["error"]


def test_an_incident_is_still_there_after_a_restart(page, tmp_path):
    rule = {"name": "Low", "metric": "recall", "window": "w", "below": 0.5}
    model = YES_NO | {"windows": {"w": {"last": 10}}}
    config = {"evaluation_interval": "1s", "models": {"m": model}, "alerts": [rule]}
    with Service(tmp_path, config) as service:
        for prediction, state in (("no", "firing"), ("yes", "ok")):
            service.post([{"prediction": prediction, "actual": "yes"}] * 10)
            eventually(lambda state=state: service.alerts()[0]["state"] == state)
        service.stop()
        visit(page, service.start(), "")
        assert any("Low fired" in point for point in tips(page, "#recall"))
        page.click("text=Show 1 past incident")
        page.click("#incidents .alert >> text=Show")
        expect(headline(page, "recall")).to_have_text("0.500")
        expect(page.locator("#recall .incident")).to_be_visible()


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
        expect(headline(page, "recall")).to_have_text("1.000")
        page.reload()
        expect(headline(page, "recall")).to_have_text("1.000")
        assert "sesame" not in page.url
    page.evaluate("load()")
    expect(page.locator("#problem")).to_contain_text("These figures are from")
