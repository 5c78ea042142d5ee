"""A message's flags are put as keywords for a caller in Python."""

import ast
import re

import pytest

from monitor.interfaces.analysis.flags import as_keywords
from monitor.interfaces.analysis.options import CompareKeywords, ExplainKeywords, ReportKeywords
from tests.support.basics import ROOT


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("(--alias '**a b**=a' --alias b.=b.)", "(aliases={'**a b**': 'a', 'b.': 'b.'})"),
        ("""(--ignore 'it'"'"'s' --ignore -100)""", """(ignore=["it's", '-100'])"""),
        ("--field id=, or --field id=id.", "fields={'id': ''}, or fields={'id': 'id'}."),
        ("--multilabel --classes a,b", "multilabel=True, classes=['a', 'b']"),
        (
            "  --field score=p --positive yes  # 0.1",
            "  fields={'score': 'p'}, positive='yes'  # 0.1",
        ),
        ("add --unanswered skip if so", "add unanswered='skip' if so"),
        ("--from and --to need times", "`start` and `end` need times"),
        ("--threshold applies only to some", "`threshold` applies only to some"),
        ("remove --field score", "remove `fields` score"),
        ("(the flag is --timestamp-format)", "(the keyword is `timestamp_format`)"),
        ("no class '--version', run --backfill", "no class '--version', run --backfill"),
    ],
)
def test_flags_become_keywords(message, expected):
    assert as_keywords(ReportKeywords)(message) == expected


def test_no_message_about_reading_files_has_a_flag_that_python_lacks():
    folders = ("events", "formats", "queries/warnings", "runners/files/reading")
    rewriters = list(map(as_keywords, (ReportKeywords, ExplainKeywords, CompareKeywords)))
    flags = {
        flag
        for folder in folders
        for path in (ROOT / "monitor" / folder).rglob("*.py")
        if path.name != "review_sheets.py" and "--" in (source := path.read_text())
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for flag in re.findall(r"(?<![\w-])--[a-z][a-z-]+", node.value)
    }
    assert len(flags) > 15
    assert [flag for flag in flags if all(flag == rewrite(flag) for rewrite in rewriters)] == []
