"""A saved report's main figures as plain HTML, for mail previews and others that run no script."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

from monitor.core.figure_text import figure_text
from monitor.output.page.headline import RATES
from monitor.output.page.standalone import card, paragraph, table
from monitor.output.text.text import confusions
from monitor.output.text.withheld import NOTE, if_withheld, withholds

_MAX_MATRIX_CLASSES, _MAX_ROWS = 12, 20


def blocks(views: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """The HTML of each version's figures, matrix and chart. The heading has the findings."""
    for view in views:
        report, figure = view["report"], view["focuses"][0]["figures"]["recall"]
        if len(views) > 1:
            name = f"Model {report['model']}, version {report['version'] or '(unnamed)'}"
            yield f"<h2>{escape(name)}</h2>"
        title = f"{report['pairs']:,} pairs, with accuracy {_figure(report, 'accuracy')}"
        yield card(title, table(_class_rows(report)), paragraph(NOTE) * withholds(report))
        if report["matrix"] is not None:
            yield _matrix(report["classes"], report["matrix"])
        if chart := figure["findings"]["explanation"].get("chart") or figure["chart"]:
            yield card(f"{figure['title']} over time", chart)
    yield paragraph("Open this file in a browser for segments, thresholds and curves.")


def _figure(section: Mapping[str, Any], name: str) -> str:
    return if_withheld(section, name) or figure_text(section.get(name))


def _class_rows(report: Mapping[str, Any]) -> list[list[str]]:
    """The table of classes. If there are many, it has only those with the lowest F1."""
    classes = list(report["per_class"].items())
    if len(classes) > _MAX_ROWS:
        classes.sort(key=lambda item: (not item[1]["support"], item[1]["f1"] or 0))
    rows = [
        [name, *(_figure(figures, rate) for rate in RATES), f"{figures['support']:,}"]
        for name, figures in classes[:_MAX_ROWS]
    ]
    head = (
        "Class" if len(rows) == len(classes) else f"Weakest {len(rows)} of {len(classes):,} classes"
    )
    macro = ["Macro average", *(_figure(report["macro"], rate) for rate in RATES), ""]
    return [[head, "Precision", "Recall", "F1", "Support"], *rows, macro]


def _matrix(names: Sequence[str], matrix: Sequence[Sequence[int]]) -> str:
    """The confusion matrix or, if there are many classes, its most frequent confusions."""
    if len(names) <= _MAX_MATRIX_CLASSES:
        rows = [[name, *(f"{n:,}" for n in row)] for name, row in zip(names, matrix, strict=True)]
        head = ["Actual", *(f"as {name}" for name in names)]
        note = paragraph("Each row has the pairs of one actual class, by what was predicted.")
        return card("Confusion matrix", table([head, *rows]), note)
    worst = sorted(confusions(matrix), reverse=True)
    rows = [
        [names[actual], names[predicted], f"{pairs:,}"]
        for pairs, actual, predicted in worst[:_MAX_ROWS]
    ]
    cut = paragraph(f"{len(rows)} of the {len(worst):,} confusions are listed.")
    listing = table([["Actual", "Predicted", "Pairs"], *rows], 2)
    return card("Most frequent confusions", listing, cut * (len(rows) < len(worst)))
