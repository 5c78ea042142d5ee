"""The examples in the README and the docs run, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from monitor.config.load import parse
from tests.support.basics import ROOT, free_port, program

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def test_the_readmes_path_to_your_own_data(tmp_path):
    program("curl")
    readme, port = ROOT / "README.md", str(free_port())
    (tmp_path / "monitor.yaml").write_text(blocks(readme, "yaml")[0])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "text": True}
    _, _, report, serve, send = (b.replace("8750", port) for b in blocks(readme, "sh"))
    printed = subprocess.check_output(["sh", "-ec", report], **options)
    assert re.search(r"fraud +2 +1\n", printed), printed
    with subprocess.Popen(
        ["sh", "-c", f"exec {serve}"], stderr=subprocess.PIPE, **options
    ) as server:
        try:
            assert "listening" in server.stderr.readline()
            printed = subprocess.check_output(["sh", "-ec", send], **options)
        finally:
            server.terminate()
    assert 'window="hour",class="fraud"} 0.5\n' in printed


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "docs/python.md"], ids=lambda p: p.name
)
def test_python_examples_run(page):
    examples = blocks(page, "python")
    assert examples
    for example in examples:
        assert "assert " in example
        exec(example, {})


def test_whole_configs_in_the_docs_are_valid():
    configs = [b for page in PAGES for b in blocks(page, "yaml") if re.search("^models:", b, re.M)]
    assert [parse(text).models for text in configs]


def test_the_readmes_table_has_every_page():
    table = (ROOT / "README.md").read_text().partition("\n## Docs\n")[2]
    assert set(re.findall(r"\(docs/(\w+\.md)\)", table)) == {page.name for page in PAGES[1:]}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
