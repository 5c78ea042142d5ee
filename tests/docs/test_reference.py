"""The reference's Python examples run, its configs are valid, and all links lead somewhere."""

import re

import pytest

from monitor.config.load import parse
from tests.support.basics import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def test_python_examples_run():
    examples = blocks(ROOT / "docs/reference/python.md", "python")
    assert examples
    for example in examples:
        assert "assert " in example
        exec(example, {})


def test_whole_configs_in_the_docs_are_valid():
    configs = [b for page in PAGES for b in blocks(page, "yaml") if re.search("^models:", b, re.M)]
    assert [parse(text).models for text in configs]


def test_the_service_has_no_copy_of_the_runbooks():
    served = ROOT / "monitor/runners/service/routes/runbooks.md"
    assert served.samefile(ROOT / "docs/reference/runbooks.md")


def test_the_index_links_to_every_page():
    index = ROOT / "docs/README.md"
    linked = {index.parent / path for path in re.findall(r"\(([\w/-]+\.md)\)", index.read_text())}
    assert linked == set(ROOT.glob("docs/**/*.md")) - {index}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
