import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import saved
from tests.support.basics import program

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    executable = program("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable, args=[*QUIET, "--no-first-run"]
        )


@pytest.fixture
def page(browser):
    """A tab that fails its test if it has `complaints`, or asks a second host for anything."""
    with browser.new_context(viewport={"width": 1366, "height": 900}) as context:
        page, asked = context.new_page(), []
        page.complaints = []
        page.on(
            "console", lambda m: m.type in ("error", "warning") and page.complaints.append(m.text)
        )
        page.on("pageerror", lambda error: page.complaints.append(error.stack))
        page.on("dialog", lambda dialog: (page.complaints.append("a dialog"), dialog.dismiss()))
        page.on("request", lambda request: asked.append(request.url))
        yield page
    # The browser itself logs each request that fails, as some tests mean them to.
    assert [text for text in page.complaints if "Failed to load resource" not in text] == []
    assert len({url.split("/")[2] for url in asked if not url.startswith(("data:", "blob:"))}) == 1


@pytest.fixture
def save(capfd, monkeypatch, tmp_path):
    """Runs a command on some columns with `--format html`, and gives the file."""

    def run(command, events, *flags):
        pl.DataFrame(events).write_csv(data := tmp_path / "events.csv")
        status, out, errors = saved.command(
            capfd, monkeypatch, command, data, "--format=html", *flags
        )
        assert status == 0, errors
        (path := tmp_path / f"{command}.html").write_text(out, encoding="utf-8")
        return path

    return run


@pytest.fixture
def open_saved(page, save):
    """The same, and opens the file with no network."""
    page.context.set_offline(True)
    return lambda *arguments: page.goto(save(*arguments).as_uri())
