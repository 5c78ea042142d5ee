"""The main paths in real Firefox. Playwright cannot drive Debian's, so this uses Selenium."""

import time

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select

from tests.support.basics import eventually, program
from tests.support.scores import YES_NO, falling, records
from tests.support.servers import Service


@pytest.fixture(scope="module")
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr", "firefox")
    options.add_argument("-headless")
    service = webdriver.FirefoxService(program("geckodriver"))
    with webdriver.Firefox(options, service) as driver:
        driver.set_window_size(1366, 900)
        yield driver


def find(firefox, selector):
    return eventually(lambda: firefox.find_elements("css selector", selector))[0]


def reads(firefox, selector, text):
    script = "return document.querySelector(arguments[0])?.innerText ?? ''"
    eventually(lambda: text in firefox.execute_script(script, selector))


def recall_of(events, wanted=...):
    return f"{(events['prediction'] == 'yes')[wanted].mean():.3f}"


def test_the_live_page_leads_from_a_fall_to_its_cases(firefox, tmp_path):
    events = falling(np.random.default_rng(0), time.time() - 20 * 86400)
    model = YES_NO | {"segments": ["country"], "examples": 5, "windows": {"w": {"last": 9}}}
    with Service(tmp_path, {"models": {"m": model}}) as service:
        service.post(records(events))
        firefox.get(service.url)
        find(firefox, "#period option")
        Select(find(firefox, "#period")).select_by_visible_text("All history")
        reads(firefox, "#recall .fact > b", recall_of(events))
        reads(firefox, "#explanation", "country=BR")
        assert find(firefox, "#recall .line").size["width"] > 200
        find(firefox, "#explanation .link").click()
        reads(firefox, "#recall .fact > b", recall_of(events, events["country"] == "BR"))
        find(firefox, "#matrix .cell").click()
        reads(firefox, "#examples", "Newest cases of yes taken for no")
        assert firefox.switch_to.active_element == find(firefox, "#examples")
        assert "from=&segment=country&value=BR&actual=yes&predicted=no" in firefox.current_url


def test_a_saved_report_draws_itself(firefox, save):
    events = falling(np.random.default_rng(0), 1_700_000_000)
    scored = events | {"score": np.where(events["prediction"] == "yes", 0.8, 0.2)}
    firefox.get(save("report", scored, "--positive=yes", "--segment=country").as_uri())
    reads(firefox, "#recall .fact > b", recall_of(events))
    reads(firefox, "#explanation", "country=BR")
    find(firefox, "#threshold").send_keys(webdriver.Keys.HOME)
    reads(firefox, "#what-if .matrix", "12,000")
    assert find(firefox, "#sweep-chart .line.tone1").size["width"] > 100
