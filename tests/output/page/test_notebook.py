"""The example notebook runs in a real kernel, and its results show themselves with no network."""

import json

import pytest
from playwright.sync_api import expect

from monitor import report
from tests.support.basics import HOSTILE, ROOT
from tests.support.tiers import needs_another_process

NOTEBOOK = ROOT / "examples/notebook.ipynb"


@pytest.fixture
def executed(tmp_path, monkeypatch):
    """The notebook after it has run, as an HTML file. Jupyter's own scripts are left out."""
    needs_another_process()
    import nbclient
    import nbconvert
    import nbformat

    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbclient.execute(nbformat.read(NOTEBOOK, 4), cwd=tmp_path, timeout=300)
    body, _ = nbconvert.HTMLExporter(template_name="basic").from_notebook_node(notebook)
    (path := tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{body}", encoding="utf-8")
    return path


def test_the_notebook_is_kept_without_outputs():
    assert not any(cell.get("outputs") for cell in json.loads(NOTEBOOK.read_text())["cells"])


def test_the_notebook_shows_a_report_an_explanation_and_a_verdict(executed, page):
    page.context.set_offline(True)
    page.goto(executed.as_uri())
    reported, explained, compared = (page.frame_locator("iframe").nth(n) for n in range(3))
    expect(reported.locator("#figures")).to_contain_text("Recall", ignore_case=True)
    expect(reported.locator("#summary")).to_have_count(0)  # the page's script has run
    expect(explained.locator(".news")).to_contain_text("country=BR")
    expect(compared.locator(".news")).to_contain_text("new_model is better than score")
    expect(page.locator("body")).to_contain_text("aliases={'**yes**': 'yes', 'no.': 'no'}")
    page.wait_for_function(
        """[...document.querySelectorAll("iframe")].every((frame) =>
            Math.abs(frame.offsetHeight - frame.contentDocument.documentElement.offsetHeight) < 5
        )"""
    )


def test_a_class_name_stays_text_in_a_notebook(page, tmp_path):
    result = report({"actual": HOSTILE, "prediction": HOSTILE})
    (path := tmp_path / "cell.html").write_text(result._repr_html_(), encoding="utf-8")
    page.goto(path.as_uri())
    for view in (page.frame_locator("iframe").locator("body"), page.locator("pre")):
        expect(view).to_contain_text("<script>alert(1)</script>")
