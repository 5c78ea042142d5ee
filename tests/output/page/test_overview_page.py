"""The overview, from a real service: in the API, in the scrape and in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.basics import HOSTILE
from tests.support.overview import MODEL, pairs
from tests.support.pages import headline, overflowing
from tests.support.scores import records
from tests.support.servers import ServiceInThread

MODELS = {
    "ads": MODEL | {"labels": {"team": HOSTILE[2]}},
    "risk_eu": MODEL | {"labels": {"team": "risk"}, "weight": "never_sent"},
    "risk_us": MODEL | {"labels": {"team": "risk"}},
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("overview"), np.random.default_rng(0)
    (folder / "tokens").write_text("all\nrisk models=risk_*\nads models=ads\n")
    config, flags = {"models": MODELS, "alerts": []}, ("--read-token-file", folder / "tokens")
    with ServiceInThread(
        folder, config, *flags, headers={"Authorization": "Bearer all"}
    ) as service:
        for name in MODELS:
            accuracy = np.repeat([0.95, 0.78 if name == "risk_us" else 0.95], [1000, 500])
            service.post(records(pairs(rng, 1500, accuracy), model=name))
        yield service


def test_the_api_and_the_scrape_rank_alike_within_what_a_token_may_read(service):
    def listed(token):
        answer = service.http.get("/api/v1/models", headers={"Authorization": f"Bearer {token}"})
        return [(model["name"], model["status"]) for model in answer.json()["models"]]

    assert listed("all") == [("risk_us", "fallen"), ("risk_eu", "withheld"), ("ads", "ok")]
    assert listed("risk") == listed("all")[:2]
    ranks = [service.metric("evalmon_attention_rank", model=name) for name in MODELS]
    assert ranks == [None, 2, 1]
    assert service.metric("evalmon_fallen_to_ratio") == pytest.approx(0.78, abs=0.05)


def sign_in(page, service, token):
    page.goto(service.url)
    page.fill("#token", token)
    page.press("#token", "Enter")


def test_the_page_opens_on_the_overview_and_leads_to_the_fall_and_back(page, service):
    page.set_viewport_size({"width": 390, "height": 800})
    sign_in(page, service, "all")
    names, rows = page.locator(".standing .title > a"), page.locator(".standing:not(.columns)")
    expect(names).to_have_text(["risk_us", "risk_eu", "ads"])
    expect(rows.nth(1).locator(".cell .withheld")).to_have_text(["withheld 0.000 to 1.000"] * 3)
    expect(rows.nth(2)).to_contain_text(f"team={HOSTILE[2]}")
    assert overflowing(page) == []
    page.click("text=team=risk")
    page.reload()
    expect(names).to_have_text(["risk_us", "risk_eu"])
    page.click(".reason.fallen >> text=Show")
    recall = service.report("risk_us", "recent")["per_class"]["1"]["recall"]
    expect(headline(page, "recall")).to_have_text(f"{recall:.3f}")
    page.click("text=All models")
    expect(names).to_have_count(3)


def test_a_reader_of_one_model_opens_on_that_model(page, service):
    sign_in(page, service, "ads")
    expect(page.locator("#model")).to_have_value("ads")
    expect(page.locator("#all-models")).to_be_hidden()


def test_a_service_with_no_models_says_so_and_then_shows_those_that_it_discovers(page, tmp_path):
    with ServiceInThread(tmp_path, {"models": {"*": {"labels": {"team": "new"}}}}) as service:
        page.goto(service.url)
        expect(page.locator("#overview-title")).to_have_text("No models yet")
        service.post([{"model": name, "prediction": 1, "actual": 1} for name in "ab"])
        expect(page.locator(".standing .title")).to_have_text(["a team=new", "b team=new"])
